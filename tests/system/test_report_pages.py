import json
import re
from datetime import datetime, timedelta, timezone
from pathlib import Path

from playwright.sync_api import expect
from support.samples import answered

from ragtide.language import translation


def test_the_first_screen_leads_to_documents_and_the_list_follows_the_address(project, console, page):
    names = [f"otter{number}" for number in range(24)]
    rows = [{"question": f"Where is {name}?", "gold_ids": [f"{name}.md"]} for name in names]
    rows[23]["question"] = "otter23 在 1991 年 4 月住哪裡？"
    for name in names:
        project.file(f"docs/{name}.md", f"# Home of {name}\n\n{name} lives near a river.")
    project.write(rows, ["mrr"], retriever={"path": "docs"}, gate={}).run()
    for name in names[:22]:
        project.file(f"docs/{name}.md", "Closed.")
    run = project.run()
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(Path(run["report"]).as_uri())
    expect(page.locator("#next")).to_contain_text("ragtide baseline")
    expect(page.locator("#documents tbody tr")).to_have_count(22)
    blamed = page.locator("#blamed").get_by_role("button", name="Home of otter").first
    expect(blamed).to_be_in_viewport()
    page.get_by_role("button", name="Detectable").click()
    expect(page.get_by_text("The smallest change that")).to_be_visible()
    page.keyboard.press("Escape")
    blamed.click()
    expect(page.locator("#found")).to_have_text("1 of 24 items, as chosen above")
    expect(page.get_by_role("link", name="Cost")).to_be_in_viewport()
    page.get_by_role("link", name="Cost").click()
    page.reload()
    expect(page.locator("#found")).to_contain_text("1 of 24")
    page.get_by_role("button", name="Clear").click()
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".item > summary").nth(15)).to_be_focused()
    page.get_by_label("Search").press_sequentially("1991年4月")
    expect(page.locator(".question mark")).to_have_text("1991 年 4 月")
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("")
    expect(page.locator("#found")).to_have_text("24 of 24 items")
    page.get_by_label("Search").fill("otter22")
    expect(page.locator(".item").nth(1)).to_be_visible()
    expect(page.locator(".item").first).to_contain_text("Where is otter22?")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.goto(f"{console()}/runs/{run['run_id']}")
    expect(page.locator(f"#next a[href='/runs/{run['run_id']}/manage']")).to_be_visible()
    expect(page.locator("#verdict")).not_to_contain_text("ragtide baseline")


def test_a_large_runs_bar_is_listed_from_the_store_or_counted_in_a_file(project, console, page):
    rows = [row | {"answer": row["reference"] if i < 30 else "No."} for i, row in enumerate(answered(1050))]
    run = project.write(rows, ["exact_match"], sample={"size": "all"}).run()
    page.goto(Path(run["report"]).as_uri())
    page.locator(".target").last.click()
    expect(page.locator("#found")).to_have_text("0 of 1,000 items · Not listed here: 30 more.")
    page.goto(f"{console()}/runs/{run['run_id']}")
    page.locator(".target").last.click()
    expect(page.locator("#found")).to_have_text("30 of 1,050 items")
    page.locator(".target").first.click()
    page.get_by_role("button", name="List the next items").click()
    expect(page.locator("#found")).to_contain_text("20 of 1,050 items")


def test_every_page_names_the_same_metrics_and_other_questions_show_no_change(project, console, page):
    rows, metrics = [row | {"answer": row["reference"]} for row in answered(12)], ["exact_match", "fuzzy"]
    old = project.write(rows, metrics, gate={"max_drop": 0.5}).run()["run_id"]
    rows = [row | {"answer": row["answer"].replace("Fact", "Fast")} for row in rows]
    new = project.write(rows, metrics, gate={"max_drop": 0.5}).run()["run_id"]
    other = project.write([row | {"question": f"{row['question']}!"} for row in rows], metrics).run()[
        "run_id"
    ]
    page.goto(f"{(address := console())}/runs/{new}")
    expect(page.locator(".verdict > p")).to_contain_text(
        re.compile("exact_match got worse.*Also worse.*fuzzy")
    )
    expect(page.locator("#metrics tr", has_text="fuzzy")).to_contain_text("worse, within max_drop")
    page.goto(f"{address}/compare?old={old}&new={new}")
    expect(page.locator(".verdict")).to_contain_text(
        re.compile("exact_match and fuzzy got worse.*here 0.5", re.S)
    )
    page.goto(f"{address}/compare?old={old}&new={other}")
    expect(page.locator(".histogram figcaption").first).to_have_text(re.compile(r"exact_match\s+0.000\s*$"))


def test_the_report_speaks_its_questions_language_and_nothing_else_does(project, monkeypatch):
    known = ["{metric} is {mean:.3f}, under the minimum of {limit:g}.", "{metrics} missed a limit"]
    monkeypatch.setattr(translation, "catalogue", lambda own: {m: f"譯{m}" for m in known if own != "en"})
    monkeypatch.setattr(translation, "_patterns", translation._patterns.__wrapped__)
    rows = [{"question": "退貨期限是幾天？", "answer": "不知", "reference": "七天"}]
    run = project.write(rows, ["exact_match"], gate={"min": {"exact_match": 0.5}}).run()
    text = Path(run["report"]).read_text("utf-8")
    assert '<html lang="zh-Hant">' in text
    assert "譯exact_match missed a limit" in text
    assert "譯exact_match is 0.000, under the minimum of 0.5." in text
    assert "譯" not in json.dumps([run, project.sql("select details from runs")], ensure_ascii=False)
    english = project.cli("report", "--lang", "en", "--json")["report"]
    assert '<html lang="en">' in Path(english).read_text("utf-8")
    chosen = project.run({"language": "zh-Hans"})
    assert '<html lang="zh-Hans">' in Path(chosen["report"]).read_text("utf-8")
    assert not chosen["trial"]


def test_refusals_are_listed_by_answerable_and_a_trend_is_local_and_not_led_by_a_trial(
    project, server, browser
):
    rows = [row | {"answer": "I don't know.", "answerable": i < 2} for i, row in enumerate(answered(3))]
    project.write(rows, ["refusal", "exact_match"], judge=server.section()).run()
    rows = [row | {"answer": row["reference"]} for row in rows]
    run = project.write(rows, ["refusal", "exact_match"], judge=server.section()).run(trial=True)
    assert run["metrics"]["exact_match"]["mean"] == 1
    with browser.new_context(timezone_id="Asia/Taipei") as context:
        page = context.new_page()
        page.goto(Path(run["report"]).as_uri())
        trend = page.locator("figure:has([data-time])", has_text="exact_match")
        expect(trend.locator("figcaption")).to_contain_text("0.000")
        local = datetime.fromisoformat(run["started_at"]).astimezone(timezone(timedelta(hours=8)))
        expect(trend.locator("circle").last).to_have_attribute("aria-label", re.compile(f"{local:%H:%M}; "))
        page.get_by_role("button", name="refusal, if answerable").click()
        expect(page.locator("#found")).to_have_text("2 of 3 items")
