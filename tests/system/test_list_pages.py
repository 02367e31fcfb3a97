"""The pages of runs, trends, sweeps and questions, in a browser."""

import json
import re
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.shop import Shop
from support.stand_in import error

from ragtide.errors import Stopped
from ragtide.web.differences import differences


@pytest.fixture(autouse=True)
def _short_pages(monkeypatch):
    for module in ("paging", "history", "questions", "sweeps"):
        monkeypatch.setattr(f"ragtide.web.{module}.PAGE", 2)


def link(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def test_runs_are_marked_and_back_keeps_the_choice_the_suite_and_the_page(project, console, page):
    page.goto(address := console())
    expect(page.get_by_role("link", name="Start an evaluation")).to_have_attribute("href", "/new")

    def run(answer, *options, name="test"):
        rows = [{"question": f"{n}?", "answer": answer, "reference": "yes", "category": n} for n in "ab"]
        project.write(rows, ["exact_match"], name=name)
        return project.cli("run", project.suite, "--direct", "--json", *options)["run_id"]

    run("no", name="other")
    first, second, trial = run("yes"), run("yes"), run("no", "--trial")
    project.cli("baseline", second)
    project.write([{"question": "a?", "answer": "yes", "reference": "yes"}], ["exact_match", "fuzzy"])
    again = project.cli("rescore", first, "--direct", "--json")["run_id"]
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    page.get_by_label("Suite").select_option("test")
    page.wait_for_url("**/?suite=test")
    expect(page.locator(f"#run-{trial} .badge").last).to_contain_text("trial")
    expect(page.locator(f"#run-{second} .badge").last).to_contain_text("baseline")
    expect(page.locator(".bar")).to_contain_text(f"{first} → {second}")
    expect(page.get_by_label(f"{trial} as the new run")).to_be_in_viewport(ratio=1)
    page.get_by_label(f"{trial} as the new run").check()
    link(page, "Next page")
    expect(page.locator(f"#run-{again}")).to_contain_text(f"rescoring of {first}")
    expect(page.locator(f"#run-{first}")).not_to_contain_text("baseline")
    page.get_by_label(f"{again} as the old run").check()
    page.get_by_role("button", name="Compare").click()
    page.wait_for_url(re.compile(f"/compare(?=.*old={again})(?=.*new={trial})"))
    page.go_back()
    expect(page.get_by_label(f"{again} as the old run")).to_be_checked()
    expect(page.locator(".bar")).to_contain_text(f"{again} → {trial}")
    page.go_back()
    expect(page.get_by_label(f"{trial} as the new run")).to_be_checked()
    expect(page.get_by_label("Suite")).to_have_value("test")
    page.go_back()
    expect(page.get_by_label("Suite")).to_have_value("")

    page.goto(f"{address}/trends")
    headline = page.locator("figure", has_text="exact_match").locator("figcaption")
    expect(headline).to_contain_text("1.000")
    page.get_by_label("Suite").select_option("other")
    expect(headline).to_contain_text("0.000")
    page.go_back()
    expect(page.get_by_label("Suite")).to_have_value("test")
    page.get_by_label("Slice").select_option(label="b")
    page.wait_for_url("**slice=*b")
    page.go_back()
    expect(page.get_by_label("Slice")).to_have_value("all")


def test_a_stopped_run_leads_to_its_progress(project, server, console, page):
    server.script = lambda _: error(401)
    project.write([{"question": "a?", "answer": "yes"}], ["helpfulness"], judge=server.section())
    with pytest.raises(Stopped):
        project.run()
    (stopped,) = project.cli("runs", "--json")
    page.goto(console())
    expect(page.get_by_role("link", name="Progress")).to_have_attribute("href", f"/jobs/{stopped['run_id']}")


def test_sweeps_are_listed_with_their_conclusions(project, console, page, monkeypatch):
    for module in ("paging", "sweeps"):
        monkeypatch.setattr(f"ragtide.web.{module}.PAGE", 1)
    project.file("docs.jsonl", [{"id": n, "text": f"第{n}號會議室在這裡。"} for n in range(6)])
    rows = [{"question": f"第{n}號會議室在哪裡？", "gold_ids": [str(n)]} for n in range(6)]
    project.write(rows, ["mrr"], retriever={"path": "docs.jsonl"})
    older, newer = (
        project.cli("sweep", project.suite, "--vary", vary, "--for", "mrr", "--direct", "--json")
        for vary in ("retriever.top_k=1,2", "retriever.top_k=3,4")
    )
    assert '<html lang="zh-Hant">' in Path(older["report"]).read_text()
    page.goto(console() + "/sweeps")
    expect(page.locator("article")).to_contain_text(newer["run_id"])
    link(page, "Next page")
    expect(page.locator("article")).to_contain_text(older["conclusion"])
    link(page, "test · retriever.top_k")
    expect(page.locator(".verdict")).to_contain_text(older["conclusion"])
    page.go_back()
    expect(page.locator("article")).to_contain_text(older["run_id"])


def test_a_person_sees_the_cost_then_accepts_one_repair_and_rejects_another(project, server, console, page):
    shop = Shop(project, server, prices={"openai/stand-in": {"input": 1, "output": 2}})
    shop.change()
    before, released = shop.file.read_text().splitlines(), threading.Event()
    server.script = lambda request: released.wait(30) and shop.reply(request)
    page.goto((address := console(project.suite)) + "/questions")
    expect(page.locator("article mark")).to_have_text(["31", "99"])
    expect(page.locator("article").last).to_contain_text("No document has these words")
    page.get_by_label("State").select_option("moved")
    expect(page.locator("article")).to_have_count(1)
    page.go_back()
    expect(page.get_by_label("State")).to_have_value("")

    link(page, "Repair the questions")
    expect(page.locator("#estimate")).to_contain_text(re.compile(r"Estimated cost: 0\.\d"))
    assert not server.requests
    page.get_by_role("button", name="Propose").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.go_back()
    expect(page.locator("article")).to_have_count(2)
    page.go_forward()
    released.set()
    move, rewrite, drop = (page.locator(f".{kind} input") for kind in ("move", "rewrite", "drop"))
    move.wait_for()
    expect(drop).not_to_be_checked()
    expect(page.locator("#repairs")).to_contain_text("hides a regression")
    with page.expect_response("**/reject"):
        rewrite.uncheck()
    page.reload()
    expect(move).to_be_checked()
    expect(rewrite).not_to_be_checked()
    paid, version = len(server.requests), page.locator("#repairs").get_attribute("data-version")
    unknown = {"suite": "test", "version": version, "ids": ["0" * 12]}
    assert "not proposed" in page.request.post(f"{address}/questions/apply", data=unknown).text()
    page.get_by_role("button", name="Make the accepted").click()
    expect(page.get_by_role("status")).to_contain_text("questions.jsonl.1")
    after = shop.file.read_text().splitlines()
    assert (json.loads(after[1])["gold_ids"], after[2:]) == (["renamed.md"], before[2:])

    link(page, "Repair the questions")
    expect(page.locator("#estimate")).to_contain_text("costs nothing")
    page.get_by_role("button", name="Propose").click()
    expect(rewrite).not_to_be_checked()
    rewrite.check()
    drop.check()
    shop.add(shop.names[3])
    page.get_by_role("button", name="Make the accepted").click()
    expect(page.get_by_role("alert")).to_contain_text("nothing was written")
    page.reload()
    expect(page.locator("#repairs")).to_contain_text("no longer applies")
    assert (shop.file.read_text().splitlines(), len(server.requests)) == (after, paid)


def test_differing_words_are_marked_whole_and_markup_stays_text():
    assert differences("<b> costs 1,200", "<b> cost 1,300") == (
        "&lt;b&gt; <mark>costs</mark> <mark>1,200</mark>",
        "&lt;b&gt; <mark>cost</mark> <mark>1,300</mark>",
    )
    assert differences("七天內退貨", "十天內退貨") == ("<mark>七</mark>天內退貨", "<mark>十</mark>天內退貨")
