import httpx
from playwright.sync_api import expect
from support.samples import answered
from support.stand_in import error

from ragtide.history.library import read_library
from ragtide.history.store import Store
from ragtide.metrics import text
from ragtide.suite import dimensions, library
from ragtide.web import dimension_words as words
from ragtide.web.dimension_form import FIELDS

PRICES = {"openai/stand-in": {"input": 1000, "output": 1000}}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_dimension_is_tried_edited_and_tried_again_before_it_is_saved(project, server, console, page):
    project.write(
        answered(14, reference="<b>Fact</b>"), ["fuzzy"], judge=server.section(), prices=PRICES
    ).run()
    page.goto(console(project.suite) + "/dimensions/edit")
    page.get_by_label("Prompt").fill("Polite?")
    press(page, "Try it")
    expect(page.locator("[data-field=prompt] [role=alert]")).to_contain_text("Use at least one variable")
    page.get_by_label("Prompt").fill("Polite? ${output}")
    press(page, "Try it")
    expect(page.get_by_role("status")).to_contain_text("This will cost about")
    assert not server.requests
    press(page, "Make the calls")
    expect(page.locator(".tried .badge")).to_have_text(["✓ Passes: Pass"] * 10)
    expect(page.get_by_role("status")).to_contain_text("This try cost 1.10.")
    first = page.locator(".tried").first
    expect(first).to_contain_text("<b>Fact</b>")
    expect(first).to_contain_text("Because.")
    answer = first.locator(".prose").nth(1).inner_text()
    server.script = lambda request: error(400, "no") if answer in request.text else request.verdict("Fail")
    page.get_by_label("Prompt").fill("Very polite? ${output}")
    expect(page.locator("#outdated")).to_be_visible()
    page.get_by_label("Judge").select_option("of:test")
    press(page, "Try it")
    press(page, "Make the calls")
    expect(page.locator(".tried .badge")).to_have_text(
        ["No score: the call failed", *["✗ Does not pass: Fail"] * 9]
    )
    expect(page.locator(".before")).to_have_text(["In the last try: Passes: Pass"] * 10)
    assert (len(project.sql("from runs")), read_library(Store(project.store))) == (1, {})
    page.get_by_label("Name").fill("tone")
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved tone.")
    assert read_library(Store(project.store))["tone"].definition["judge"] == server.section()


def test_the_form_loses_neither_typed_text_nor_a_newer_edit(project, console, page):
    store, address = Store(project.store), console()
    library.add(store, "", {"Zeal": {"preset": "sentiment"}, "apt": {"type": "string_match"}})
    page.goto(f"{address}/dimensions/edit")
    prompt = page.get_by_label("Prompt")
    prompt.fill("Mine ${output}")
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_label("Preset").select_option("sentiment")
    expect(page.get_by_label("Preset")).to_have_value("standard_match")
    page.get_by_label("Type").select_option("llm_score")
    page.get_by_role("link", name="Cancel").click()
    page.get_by_label("Sort").select_option("name")
    expect(page.locator("#library a")).to_have_text(["apt", "Zeal"])
    page.wait_for_url("**sort=name")
    page.go_back()
    expect(page.get_by_label("Sort")).to_have_value("newest")
    page.go_back()
    expect(page.get_by_label("Type")).to_have_value("llm_score")
    expect(prompt).to_have_value("Mine ${output}")
    expect(page.get_by_label("Pass labels")).to_be_hidden()
    page.get_by_label("Highest score").fill("2.5")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text(["A name cannot be empty", "two whole numbers"])

    page.goto(f"{address}/dimensions?search=zeal+")
    page.get_by_role("link", name="Zeal").click()
    expect(page.locator("[data-field=type]")).to_contain_text("The type is fixed once saved")
    page.get_by_label("Description").fill("mine")
    library.edit(store, "Zeal", {"prompt": "Theirs ${output}"})
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Someone changed this dimension")
    page.reload()
    expect(page.get_by_label("Description")).to_have_value("mine")
    press(page, "Drop my changes")
    expect(prompt).to_have_value("Theirs ${output}")
    assert read_library(store)["Zeal"].version == 2
    page.get_by_label("Description").fill("mine again")
    library.edit(store, "Zeal", {"description": "theirs"})
    press(page, "Save")
    press(page, "Replace theirs with mine")
    expect(page.locator("#library")).to_contain_text("mine again")
    page.go_back()
    expect(page.locator("main")).to_contain_text("This is version 4.")
    expect(page.locator("#conflict")).to_be_hidden()


def test_a_form_can_name_no_server_key_path_or_function(project, server, console, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "secret")
    project.write(answered(1), ["fuzzy"], judge=server.section()).run()
    store, own = Store(project.store), server.section(api_key_env="OWN_KEY")
    library.add(store, "", {"tone": {"preset": "sentiment", "judge": own}})
    before = read_library(store)
    client = httpx.Client(base_url=(address := console()) + "/dimensions", headers={"Origin": address})
    form = {"name": "tone", "was": "tone", "revision": before["tone"].revision, "run": "latest"}
    label = {"type": "llm_label", "preset": "sentiment"}
    for field, change in [
        ("judge", {"definition": label | {"judge": server.section()}}),
        ("judge", {"definition": label, "judge_of": "unknown"}),
        ("", {"definition": label | {"judge.api_key_env": "OTHER"}, "keeps_judge": True}),
        ("prompt", {"definition": label | {"prompt": "${output} ${env:OTHER}"}}),
        ("type", {"definition": {"type": "python", "function": "own:check"}}),
    ]:
        for action in ("/save", "/estimate", "/try"):
            assert list(client.post(action, json=form | change).json()["problems"]) == [field]
    # The library's judge has a key that no suite has.
    kept = client.post("/try", json=form | {"definition": label, "keeps_judge": True})
    assert "none of the suites has" in kept.json()["problems"]["judge"]
    assert (read_library(store), server.requests) == (before, [])
    client.post("/save", json=form | {"definition": label, "keeps_judge": True}).raise_for_status()
    assert read_library(store)["tone"].definition["judge"] == own
    assert client.post("/delete", json=form).status_code == 409
    client.close()


def test_every_choice_is_explained():
    assert (set(words.TYPES), set(words.PRESETS)) == (set(FIELDS), {"", *dimensions.PRESETS})
    assert (set(words.OPERATORS), set(words.ALGORITHMS)) == (set(dimensions.OPERATORS), set(text.NAMES))
    assert set(words.VARIABLES) == set(dimensions.VARIABLES)
