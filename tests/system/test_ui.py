import re

import httpx
from playwright.sync_api import expect
from support.samples import TONE, answered


def test_labelling_by_keyboard_hides_the_verdict_until_answered(project, server, serving, page):
    server.script = lambda request: request.verdict().replace("Because.", "The judge's reason.")
    project.write(answered(3, answer="<b>Bold</b>"), ["correctness"], judge=server.section()).run()
    with page.expect_response("**/next") as first:
        page.goto(serving("review", "--rater", "ana"))
    expect(page.locator("#item")).to_contain_text("<b>Bold</b>")
    assert "judge's reason" not in first.value.text() + page.content()
    question = page.locator("#item .prose").first.inner_text()

    def type_when_ready(keys):
        expect(page.locator("#skip")).to_be_enabled()
        page.keyboard.type(keys)

    type_when_ready("cUnsure, 1 of 2\n3")
    expect(page.locator("#progress")).to_have_text("1 of 3 labelled, 1 by you.")
    expect(page.locator("#previous")).to_contain_text(re.compile("incorrect.*The judge's reason."))
    (label,) = project.sql("select rater, label, value, comment, drawn from labels")
    assert label == {
        "rater": "ana",
        "label": "incorrect",
        "value": 0,
        "comment": "Unsure, 1 of 2",
        "drawn": "random",
    }
    type_when_ready("u")
    expect(page.locator("#item")).to_contain_text(question)
    assert not project.sql("from labels")
    for count in (1, 2, 3):
        type_when_ready("1")
        expect(page.locator("#progress")).to_contain_text(f"{count} of 3")
    expect(page.locator("#item")).to_have_text("You are done.")
    page.get_by_role("link", name="Results").click()
    expect(page.locator("main")).to_contain_text("the judge agrees with 100.0% of the labels")


def test_runs_comparisons_and_trends_show_the_labels(project, console, page):
    for answer in ("Fact 0.", "No."):
        project.write(answered(1, answer=answer), ["tone", "fuzzy"], dimensions=TONE).run()
    page.goto(console())
    page.get_by_role("link", name="Review").first.click()
    page.get_by_role("button", name="Label tone").click()
    page.get_by_label("Your name").fill("阿明")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Rude").click()
    expect(page.locator("#item")).to_have_text("You are done.")
    page.get_by_role("link", name="Runs").click()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#verdict")).to_contain_text("tone: Rude × 1")
    page.get_by_role("link", name="Trends").click()
    page.locator("figure", has_text="fuzzy").locator("circle").first.click()
    expect(page.locator("#metrics tr", has_text="fuzzy")).to_contain_text("1.000")


def test_a_dimension_is_created_edited_and_deleted_under_the_librarys_rules(project, server, console, page):
    page.goto(console() + "/dimensions")
    page.get_by_role("link", name="New dimension").click()
    page.get_by_label("Name").fill("x" * 21)
    page.get_by_label("Preset").select_option("sentiment")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("at most 20 characters")
    page.get_by_label("Name").fill("語氣/<i>")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="語氣/<i>").click()
    expect(page.get_by_label("Type")).to_be_disabled()
    page.get_by_label("Fail labels").fill("Negative\nCold")
    page.get_by_role("button", name="Save").click()
    page.get_by_label("Type").select_option("similarity")
    expect(page.locator("main")).to_contain_text("No dimension matches.")
    (saved,) = project.cli("dimensions", "list", "--json")
    assert (saved["preset"], saved["version"], saved["fail_labels"]) == ("sentiment", 2, ["Negative", "Cold"])
    assert (
        project.write(answered(1), ["語氣/<i>"], judge=server.section()).run()["metrics"]["語氣/<i>"]["mean"]
        == 1
    )
    page.get_by_role("link", name="Dimensions").click()
    page.get_by_role("link", name="語氣/<i>").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("alert")).to_contain_text("is in use by: test")
    page.get_by_label("test").check()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("main")).to_contain_text("The library is empty.")


def test_another_site_can_neither_read_nor_change_anything(project, server, console, page):
    address = console()
    page.goto(server.url)
    change = {"name": "planted", "definition": {"type": "string_match"}}
    read = page.evaluate(
        """async ([address, change]) => {
            const post = { method: "POST", mode: "no-cors", body: new Blob([JSON.stringify(change)]) };
            await fetch(`${address}/dimensions/save`, post).catch(() => {});
            return fetch(address).then((response) => response.text(), () => null);
        }""",
        [address, change],
    )
    assert read is None
    save = f"{address}/dimensions/save"
    assert httpx.post(save, json=change, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    assert httpx.get(address, headers={"Host": "rebound.example"}).status_code == 403
    assert "frame-ancestors 'none'" in httpx.get(address).headers["Content-Security-Policy"]
    assert project.cli("dimensions", "list", "--json") == []
    assert httpx.post(save, json=change, headers={"Origin": address}).status_code == 200


def test_beyond_loopback_a_password_is_required(project, serving):
    assert "RAGTIDE_UI_PASSWORD" in project.cli("ui", "--host", "0.0.0.0", status=2)
    address = serving("ui", env={"RAGTIDE_UI_PASSWORD": "密碼:1"})
    statuses = [httpx.get(address, auth=auth).status_code for auth in (None, ("a", "密碼"), ("a", "密碼:1"))]
    assert statuses == [401, 401, 200]
