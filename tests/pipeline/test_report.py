import random
import re
from pathlib import Path

from playwright.sync_api import expect
from support.paths import DOCS
from support.samples import answered

from ragtide.metrics.local.judge import LocalJudge
from ragtide.report.judges import PUBLISHED

MARKUP = "</script><img src=x onerror=alert(1)><!--<script>"


def two_runs(project, server):
    """Twelve of forty answers go wrong."""
    rows = [
        row | {"answer": row["reference"], "category": "退貨" if i < 20 else "b"}
        for i, row in enumerate(answered(40))
    ]
    rows[0] |= {"question": f"退貨期限是幾天？{MARKUP}", "contexts": [MARKUP], "conversation_id": "talk"}
    rows[30] |= {"conversation_id": "talk"}
    server.script = lambda r: r.verdict(-2 if "Wrong" in r.text.split("<answer")[-1] else 0).replace(
        "Because.", MARKUP
    )
    metrics, sections = ["correctness", "exact_match", "fuzzy"], {"judge": server.section(), "gate": {}}
    old = project.write(rows, metrics, **sections).run()
    for row in rows[:12]:
        row["answer"] = f"Wrong {MARKUP}"
    return old, project.write(rows, metrics, note=f"\x01{MARKUP}", **sections).run()


def test_a_bar_leads_to_its_conversations_with_both_answers(project, server, page):
    _, run = two_runs(project, server)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := Path(run["report"]).as_uri())
    expect(page.locator(".verdict > p")).to_contain_text(
        "Failed: correctness, exact_match and fuzzy got worse."
    )
    expect(page.locator("#metrics tr", has_text="correctness")).to_contain_text(
        re.compile(r"0.700.*-0.300.*worse", re.S)
    )
    chart = page.locator(".histogram", has_text="correctness")
    expect(chart).to_contain_text("1.000 → 0.700 (-30.0%)")
    chart.locator(".target").last.hover()
    expect(page.locator("#tip")).to_contain_text("28 in the new run, 40 in the old run")
    chart.locator(".target").first.click()
    expect(page.locator("#found")).to_have_text("12 of 40 items")
    page.get_by_label("Search").fill("退货期限")
    page.locator(".item > summary", has_text="幾天").click()
    turn = page.locator(".item .turn").first
    expect(turn).to_have_attribute("lang", "zh-Hant")
    expect(turn.locator(".side.old")).to_contain_text("Fact 0.")
    expect(turn.locator(".side.new")).to_contain_text(f"Wrong {MARKUP}")
    expect(turn.locator(".side.new li", has_text="correctness")).to_contain_text(MARKUP)
    expect(page.locator(".item[open]")).to_contain_text("Turn 2: Question 30?")
    assert page.locator("img").count() == 0
    assert requests == [address]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_comparison_works_by_keyboard(project, server, page):
    old, new = two_runs(project, server)
    page.goto(Path(project.cli("report", new["run_id"], old["run_id"], "--json")["report"]).as_uri())
    expect(page.locator(".verdict")).to_contain_text("correctness, exact_match and fuzzy got better")
    assert page.locator(".radar circle").count() == 6
    page.locator(".histogram .target").first.focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#found")).to_have_text("40 of 40 items")
    page.get_by_label("Sort").select_option("gain")
    page.locator("#found").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".item[open] .side.old").first).to_contain_text("Wrong")


def test_a_large_run_keeps_its_figures_and_lists_the_worst_and_most_changed(project, page):
    rows = [row | {"answer": row["reference"]} for row in answered(1300)]
    rows[1299]["answer"] = rows[1298]["answer"] = "No."
    project.write(rows, ["exact_match"], sample={"size": "all"}).run()
    rows[1298]["answer"] = rows[1298]["reference"]
    page.goto(Path(project.write(rows, ["exact_match"], sample={"size": "all"}).run()["report"]).as_uri())
    expect(page.locator("#conversations")).to_contain_text("lists 1,000 of the run's 1,300 items")
    expect(page.locator(".target").last).to_have_attribute("aria-label", re.compile("1,299 in the new run"))
    for sort, first in (("worst", "Question 1299?"), ("gain", "Question 1298?")):
        page.get_by_label("Sort").select_option(sort)
        expect(page.locator(".item").first).to_contain_text(first)


def test_a_thousand_long_items_stay_under_fifteen_megabytes(project):
    rng = random.Random(0)
    rows = [
        row | {"contexts": ["退<" + rng.randbytes(2000).hex() for _ in range(5)]} for row in answered(1000)
    ]
    report = Path(project.write(rows, ["exact_match"]).run()["report"])
    assert 10_000_000 < report.stat().st_size < 15_000_000
    assert "passages are cut at" in report.read_text("utf-8")


def test_the_report_gives_a_calibrated_judges_agreement(project, server):
    project.write(answered(4), ["correctness"], judge=server.section())
    assert "Not measured" in Path(project.run()["report"]).read_text("utf-8")
    project.file("people.jsonl", [row | {"label": i % 2} for i, row in enumerate(answered(4))])
    project.cli("calibrate", "people.jsonl", "--metric", "correctness")
    text = Path(project.run()["report"]).read_text("utf-8")
    assert re.search(r"<b>0.500</b>.* on 4 labels of people.jsonl", text)


def test_the_published_agreement_is_todays_judges_and_the_manuals():
    manual = (DOCS / "agreement.md").read_text("utf-8").replace("*", "")
    for metric, sets in PUBLISHED[LocalJudge().identity].items():
        for found in sets:
            figures = "{:.1f} [{:.1f}, {:.1f}]".format(
                *(100 * found[k] for k in ("balanced_accuracy", "low", "high"))
            )
            assert any(f"`{metric}`" in line and figures in line for line in manual.splitlines())


def test_a_document_leads_to_the_items_that_it_is_blamed_for(project, page):
    rows = [
        {"question": f"Where is {name}?", "gold_ids": [name]} for name in ("otter", "otter", "otters-den")
    ]
    for documents in (["otter", "otters-den"], ["otters-den"]):
        project.file("corpus.jsonl", [{"id": name, "text": name} for name in documents])
        run = project.write(rows, ["mrr"], retriever={"path": "corpus.jsonl"}).run()
    page.goto(Path(run["report"]).as_uri())
    page.locator("#documents").get_by_role("button", name="otter").click()
    expect(page.locator("#found")).to_contain_text("2 of 3 items")
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#found")).to_have_text("3 of 3 items")
