from playwright.sync_api import expect
from support.samples import TONE, answered


def question(tab):
    """Waits until the item takes a label."""
    expect(tab.locator("#skip")).to_be_enabled()
    return tab.locator("#item .prose").first.inner_text()


def test_two_raters_in_two_tabs_stay_themselves(project, console, page):
    run = project.write(answered(6), ["tone"], dimensions=TONE).run()["run_id"]
    address, tabs = console(), {"ana": page, "阿明": page.context.new_page()}
    for name, tab in tabs.items():
        tab.goto(f"{address}/review/{run}")
        tab.get_by_role("button", name="Label tone").click()
        tab.get_by_label("Your name").fill(name)
        tab.keyboard.press("Enter")
        tab.get_by_role("button", name="Rude").click()
        expect(tab.locator("#progress")).to_contain_text("1 by you")

    page.reload()
    page.get_by_role("link", name="Results").click()
    page.get_by_role("button", name="Label tone").click()
    expect(page.locator("#rater")).to_have_text("Labelling as ana")
    page.get_by_role("button", name="禮貌").click()
    expect(page.locator("#progress")).to_contain_text("2 by you")
    page.go_back()
    page.go_back()
    expect(page.locator("#progress")).to_contain_text("2 by you")

    # Nothing can be labelled beside a name that is only typed.
    page.get_by_role("link", name="Change rater").click()
    expect(page.get_by_label("Your name")).to_have_value("ana")
    page.get_by_label("Your name").fill("Bo")
    expect(page.get_by_role("button", name="Rude")).to_have_count(0)
    page.go_back()
    expect(page.locator("#rater")).to_have_text("Labelling as ana")
    page.get_by_role("button", name="Undo").dblclick(delay=100)
    expect(page.locator("#progress")).to_contain_text("1 by you")
    question(page)
    assert project.sql("select rater, label from labels order by rater") == [
        {"rater": name, "label": "Rude"} for name in tabs
    ]


def test_an_audit_labels_only_what_was_seen_and_loses_no_comment(project, server, console, page):
    server.script = lambda request: request.verdict().replace("Because.", "The judge's reason.")
    rows = answered(4, answer="<b>Bold</b> " + "and long " * 400)
    run = project.write(rows, ["correctness"], judge=server.section()).run()["run_id"]
    page.set_viewport_size({"width": 390, "height": 700})
    with page.expect_response("**/next") as reply:
        page.goto(f"{console()}/review/{run}/queue?metric=correctness&rater=ana")
    first = question(page)
    assert "judge's reason" not in reply.value.text() + page.content()
    expect(page.locator("#item")).to_contain_text("<b>Bold</b>")
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()
    for button in page.locator("aside button").all():
        expect(button).to_be_in_viewport(ratio=1)

    # The second click comes as soon as the next item shows.
    page.evaluate("""new MutationObserver((_, own) => {
        own.disconnect();
        document.querySelector("#labels button").click();
    }).observe(document.querySelector("#item"), { childList: true })""")
    page.keyboard.type("c<i>Wrong</i>, 1 of 2\n")
    page.keyboard.down("3")
    expect(page.locator("#item")).not_to_contain_text(first)
    second = question(page)
    page.keyboard.down("3")
    page.keyboard.up("3")
    assert question(page) == second
    assert project.sql("select label, comment from labels") == [
        {"label": "incorrect", "comment": "<i>Wrong</i>, 1 of 2"}
    ]
    expect(page.get_by_text("The judge's reason.")).to_be_hidden()
    page.locator("#previous summary", has_text=first).click()
    expect(page.get_by_text("The judge's reason.")).to_be_visible()

    page.get_by_label("Your comment").fill("Ask Bo.")
    page.reload()
    page.get_by_role("button", name="Skip").click()
    expect(page.locator("#item")).not_to_contain_text(second)
    page.reload()
    assert question(page) not in (first, second)
    page.get_by_role("link", name="Items that you skipped (1)").click()
    expect(page.locator("#item")).to_contain_text(second)
    expect(page.get_by_label("Your comment")).to_have_value("Ask Bo.")
    page.go_back()
    assert question(page) not in (first, second)

    page.get_by_role("link", name="Results").click()
    expect(page.locator("main")).to_contain_text("do not show that the judge is too strict or too lenient")
    expect(page.locator(".differences article")).to_contain_text([first])
    expect(page.locator(".differences")).to_contain_text("The judge's reason.")
    expect(page.locator(".comments article")).to_contain_text(["<i>Wrong</i>, 1 of 2", "Ask Bo."])
