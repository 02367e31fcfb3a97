import asyncio
import json
import os
import re
import sys
import threading
import time

import httpx
import pytest
from playwright.sync_api import expect
from support.samples import answered
from support.stand_in import error

from ragtide.errors import BadInput
from ragtide.files import resolve_path
from ragtide.history.store import Store
from ragtide.suite import library
from ragtide.suite.loading import load_suite
from ragtide.web import jobs, uploads
from ragtide.web.choices import order_of
from ragtide.web.dimension_form import Form, settings_of
from ragtide.web.servers import server_id
from ragtide.web.site import open_site
from ragtide.web.suite_file import suite_text

PRICES = {"openai/stand-in": {"input": 1000, "output": 0}}
"""A call of the stand-in costs 0.1."""
DIRECT = """
import runpy, ragtide.cli.flows as module
flows = module.flows
module.flows = lambda direct: flows(True)
runpy.run_module("ragtide.cli.job", run_name="__main__")
"""
SLOW = {"timeout": 120_000}


@pytest.fixture
def without_prefect(monkeypatch):
    monkeypatch.setattr(jobs, "_COMMAND", [sys.executable, "-c", DIRECT])


def check(page):
    page.get_by_role("button", name="Check and estimate the cost").click()


def start(page):
    check(page)
    page.get_by_role("button", name="Start the run").click()


def test_a_run_on_prefect_leads_to_its_report_and_is_then_managed(project, server, console, page):
    project.file("docs/a.md", "Question 0 is answered by Fact 0.")
    judge = server.section(headers={"X-Key": "hunter2"})
    sections = {"retriever": {"path": "docs"}, "generator": server.section(), "gate": {"min": {"fuzzy": 0}}}
    project.write(answered(2), ["correctness", "fuzzy"], judge=judge, prices=PRICES, **sections)
    site = console(project.suite)
    page.goto(f"{site}/new")
    check(page)
    expect(page.locator("main")).to_contain_text("counts in the suite's history")
    page.go_back()
    page.get_by_label("Passages to retrieve").fill("200")
    page.get_by_label("Generator's model").fill("larger")
    page.get_by_role("checkbox", name="fuzzy").uncheck()
    check(page)
    expect(page.locator(".mistake")).to_have_text("Enter a whole number from 1 to 100.")
    page.get_by_label("Passages to retrieve").fill("2")
    check(page)
    expect(page.locator("#trial")).to_be_visible()
    page.go_back()
    for _ in range(2):
        expect(page.get_by_label("Passages to retrieve")).to_have_value("2")
        expect(page.get_by_role("checkbox", name="fuzzy")).not_to_be_checked()
        page.reload()
    check(page)
    button = page.get_by_role("button", name="Start the run")
    sent = {"query": button.get_attribute("data-query")}
    # The cost that the page shows is not that of three questions.
    project.file("questions.jsonl", answered(3))
    button.click()
    expect(page.locator("#error")).to_contain_text("Reload to see the new cost")
    project.file("questions.jsonl", answered(2))
    assert not server.requests
    button.dblclick()
    page.wait_for_url("**/jobs/*")
    assert page.url == site + httpx.post(f"{site}/new/start", json=sent).json()["address"]
    page.wait_for_url("**/runs/*", **SLOW)
    (run,) = project.sql("select run_id, trial from runs")
    assert page.url == f"{site}/runs/{run['run_id']}" and run["trial"]
    assert sorted(request.body["model"] for request in server.requests) == ["larger"] * 2 + ["stand-in"] * 2
    assert not project.holding("hunter2")

    page.goto(f"{page.url}/manage")
    page.get_by_role("button", name="Make it the baseline").click()
    expect(page.locator("#baseline")).to_contain_text("This run is the baseline of test.")
    text = httpx.get(f"{site}/runs/{run['run_id']}/suite.toml").text
    changes = {"retriever.top_k": 2, "generator.model": "openai/larger", "metrics": ["correctness"]}
    changes |= {"gate.min": {}, "judge.headers.X-Key": re.search(r"\$\{env:HIDDEN_\w+}", text)[0]}
    downloaded = load_suite(project.file("elsewhere/suite.toml", text))
    assert downloaded.public_settings() == load_suite(project.suite, changes).public_settings()
    assert "hunter2" not in text


def test_an_upload_is_stopped_resumed_rescored_and_deleted(project, server, console, page, without_prefect):
    held = threading.Event()

    async def script(request):
        while len(server.requests) == 3 and not held.is_set():
            await asyncio.sleep(0.02)

    server.script = script
    project.write(answered(1), ["fuzzy"], judge=server.section(max_concurrency=1), prices=PRICES)
    site = console(project.suite)
    page.goto(f"{site}/new?suite=")
    rows = "問題,標準答案,mine\n" + "".join(f"Zebra {n}?,Yes,No {n}\n" for n in range(5))
    page.get_by_label("Upload a dataset").set_input_files(project.file("週報.csv", rows))
    page.get_by_text("More metrics that a judge scores").click()
    page.get_by_role("checkbox", name=re.compile("^correctness")).check()
    check(page)
    expect(page.locator(".mistake")).to_have_text('"correctness" needs a judge. Choose one.')
    page.get_by_label("Judge's server").select_option(index=2)
    check(page)
    expect(page.get_by_role("alert").first).to_contain_text("週報.csv: ")
    assert "--set" not in page.locator("main").inner_text()
    page.get_by_label("Column of the system's answers").fill("mine")
    check(page)
    expect(page.get_by_role("row", name="mine The system's answer")).to_be_visible()
    expect(page.get_by_role("row", name="Scoring the answers").locator("td").nth(1)).to_have_text("5")
    page.get_by_role("button", name="Start the run").click()
    expect(page.locator("#spending")).to_have_text("Calls made: 2. Failed: 0. Spent so far: 0.2.", **SLOW)
    expect(page.locator("#steps .current")).to_contain_text(re.compile(r"Scoring the answers[1-9] of 10"))

    # Another server finds the job, as one would after a restart.
    site = console(project.suite)
    page.goto(f"{site}/new")
    page.locator("#unfinished").get_by_role("link", name="週報").click()
    page.get_by_role("button", name="Stop the run").click()
    expect(page.locator("#status")).to_have_text("Stopped", **SLOW)
    held.set()
    written = project.suite.read_text()
    project.suite.write_text(written.replace("openai/stand-in", "openai/other"))
    page.get_by_role("button", name="Resume the run").click()
    expect(page.locator("#error")).to_contain_text("this run cannot go on")
    project.suite.write_text(written)
    page.get_by_role("button", name="Resume the run").click()
    page.wait_for_url("**/runs/*", **SLOW)
    # Only the call that was open at the stop is made again.
    assert len(server.requests) == 6
    assert project.sql("select suite, trial, items from runs") == [
        {"suite": "週報", "trial": False, "items": 5}
    ]

    manage = f"{page.url}/manage"
    page.goto(manage)
    page.get_by_role("link", name="Choose metrics and judge").click()
    page.get_by_role("checkbox", name=re.compile("^correctness")).uncheck()
    start(page)
    page.wait_for_url(re.compile(r"/runs/\w+$"), **SLOW)
    assert len(project.sql("from runs where rescore_of is not null")) == 1
    assert httpx.post(manage.replace("manage", "delete"), json={"runs": []}).status_code == 400
    page.goto(manage)
    page.get_by_role("link", name="See what would go").click()
    expect(page.locator("main li")).to_have_count(2)
    page.get_by_role("button", name="Delete for good").click()
    page.wait_for_url(f"{site}/")
    assert not project.holding("Zebra") and not project.holding("週報.csv")


def test_a_commands_stopped_run_can_only_be_followed(project, server, console):
    project.write(answered(3), ["correctness"], judge=server.section(max_concurrency=1), prices=PRICES)
    server.script = lambda _: error(401) if len(server.requests) > 1 else None
    project.cli("run", project.suite, "--direct", status=3)
    (run,) = project.cli("runs", "--json")
    site = console(project.suite)
    address = site + jobs.job_of(Store(resolve_path(project.store)), run["run_id"])
    view = httpx.get(f"{address}/progress").json()
    assert view["status"] == "stopped" and "Spent so far: 0.1." in view["spending"][0]
    assert [name for name, shown in view["shown"].items() if shown] == ["read-only"]
    for action in ("stop", "resume", "dismiss"):
        assert httpx.post(f"{address}/{action}", json={}).status_code == 400


def test_a_page_reaches_only_what_the_suites_have(project, server, console, monkeypatch):
    # The default server and the library's are the stand-in too, under other paths.
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/default")
    project.write(answered(1), ["correctness"], judge=server.section(), generator=server.section())
    judges = {"own": server.section(api_key_env="HOME"), "inherits": {"model": "openai/other"}}
    definitions = {name: {"type": "llm_label", "judge": judge} for name, judge in judges.items()}
    library.add(Store(resolve_path(project.store)), "test", definitions)
    client = httpx.Client(base_url=console(project.suite))
    for query, said in {
        "suite=ragtide.toml": "No suite called",
        "suite=test&upload=../../questions.jsonl": "no longer kept",
        "suite=test&judge.server=openai": "Choose one from the list",
        "suite=test&generator.model=${env:HOME}": "model's name",
        "suite=test&generator.prompt=${question}${env:HOME}": "environment variables",
        "suite=test&metric=own": '"own" would use a server',
        "suite=test&metric=inherits&judge.server=local": '"inherits" would use a server',
        "suite=test&budget=nan": "Enter a number",
    }.items():
        assert said in client.post("/new/start", json={"query": query}).json()["detail"]
    ignored = {"judge.base_url": f"{server.url}/other", "dataset": "absent.csv", "generator.function": "a:b"}
    assert "counts in the suite" in client.get("/new/check", params={"suite": "test", **ignored}).text
    assert client.get("/new/check?suite=test&metric=inherits").status_code == 200
    foreign = {"Sec-Fetch-Site": "cross-site", "Origin": server.url.removesuffix("/v1")}
    assert client.post("/new/start", json={"query": "suite=test"}, headers=foreign).status_code == 403
    assert not server.requests and not list(project.store.glob("work/jobs/*/job.json"))

    monkeypatch.setattr(uploads, "MOST_BYTES", 100)
    # A body of unstated length is counted as it is read.
    assert "limit" in client.post("/uploads?name=a.csv", content=iter([b"a" * 60] * 2)).json()["detail"]
    assert not list(project.store.glob("work/uploads/*"))
    first = client.post("/uploads?name=../test.toml", content=b"question\nWhy?").json()["upload"]
    folder = project.store / "work/uploads" / first
    assert sorted(path.name for path in folder.iterdir()) == ["dataset", "name"]
    taken = client.post("/new/start", json={"query": f"upload={first}&name=test"})
    assert "already has this name" in taken.json()["detail"]
    os.utime(folder, (time.time() - 90_000,) * 2)
    second = client.post("/uploads?name=b.csv", content=b"question\nWhy?").json()["upload"]
    assert [path.name for path in project.store.glob("work/uploads/*")] == [second]
    odd = client.post("/uploads?name=c.csv", content=b"foo,bar\n1,2").json()["upload"]
    assert "Column of questions: &#34;foo" in client.get(f"/new/check?suite=&upload={odd}").text


def test_a_server_is_known_by_where_its_calls_go(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/default")
    spare = {"preset": "sentiment", "judge": server.section(api_key_env="SPARE")}
    sections = {"judge": {"model": "openai/stand-in"}, "generator": {"model": "bedrock/a"}}
    project.write(answered(1), ["correctness"], dimensions={"spare": spare}, prices=PRICES, **sections)
    free = project.suite.read_text().replace('"test"', '"free"').replace("1000", "0")
    free = free.replace(
        '"model" = "openai/stand-in"}', f'"model" = "openai/stand-in", base_url = "{server.url}"}}'
    )
    site = open_site([project.suite, project.file("free.toml", free)], None)
    saved = settings_of(site, Form(definition={"type": "llm_label", "preset": "sentiment"}, judge_of="test"))
    library.add(site.store, "", {"tone": saved})

    def order(**choices):
        return order_of(site, {name: [value] for name, value in ({"suite": "test"} | choices).items()})

    assert [order(metric=name).suite.metrics for name in ("tone", "spare")] == [["tone"], ["spare"]]
    with pytest.raises(BadInput, match="none of the suites has"):
        order(**{"generator.model": "arn:aws:bedrock:eu-west-1::foundation-model/a"})
    moved = order(suite="free", **{"judge.server": server_id(site.suite("test").judge)})
    assert moved.suite.prices["openai/stand-in"].input == 1000


@pytest.mark.parametrize(
    "sections",
    [
        {"generator": {"preset": "dify", "url": "http://rag.invalid", "api_key_env": "KEY"}},
        {"generator": {"model": "python", "function": "rag:answer"}, "gate": {"min": {"fuzzy": 0.5}}},
        {"retriever": {"kind": "http", "url": "http://rag.invalid/?q=${question}", "contexts": "hits"}},
        {"retriever": {"kind": "bedrock", "knowledge_base": "ABCDEFGHIJ"}, "read": {"since": "7d"}},
        {"dimensions": {"tone": {"type": "llm_score", "judge": {"model": "openai/a", "timeout": 5}}}},
    ],
)
def test_a_downloaded_suite_has_the_runs_settings(project, sections):
    suite = load_suite(project.write([], ["fuzzy"], **sections).suite)
    run = {"run_id": "a", "settings": json.dumps(suite.public_settings())}
    again = load_suite(project.file("elsewhere/suite.toml", suite_text(run, suite.gate)))
    assert again.model_dump() == suite.model_dump()
    assert not suite.gate or not again.gate.needs_baseline
