"""Ways in which a broken system once passed the gate, each through the command."""

import asyncio
import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import pytest
from aiohttp import web
from support.samples import answered
from support.stand_in import error
from support.waiting import wait_for

STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}
RUN = ("run", "ragtide.toml", "--direct")


def run(project, verdict, *options, **how):
    summary = project.cli(*RUN, "--json", *options, status=STATUS[verdict], **how)
    assert summary["verdict"] == verdict
    return summary


def kinds(summary):
    return list(dict.fromkeys(finding["kind"] for finding in summary["findings"]))


def asked(size, **columns):
    return answered(size, answer=None, contexts=None, **columns)


class Service:
    """An HTTP system. `reply` maps a question's number to an answer, a response, or None for right."""

    def __init__(self, server):
        self.server, self.reply = server, lambda _: None
        server.script = self._script

    def section(self, **settings):
        return {"model": "http", "url": self.server.url + "?q=${question}", **settings}

    async def _script(self, request):
        if "q" not in request.url.query:
            return None
        reply = self.reply(number := int(re.search(r"\d+", request.url.query["q"])[0]))
        reply = await reply if asyncio.iscoroutine(reply) else reply
        return (
            reply
            if isinstance(reply, web.Response)
            else web.json_response({"answer": reply or f"Fact {number}."})
        )


@pytest.fixture
def service(server):
    return Service(server)


@pytest.fixture
def gated(project, service):
    """Writes a gated suite on the service, and makes its baseline."""

    def write(rows, gate=None, metrics=("exact_match",), **settings):
        project.write(rows, list(metrics), generator=service.section(**settings), gate=gate or {})
        return run(project, "inconclusive" if gate is None else "pass")

    return write


def varying(wrong):
    """Wrong on these questions, in other words each time."""
    calls = count()
    return lambda number: f"Wrong {next(calls)}." if number in wrong else None


def age(project, **delta):
    for path in project.store.glob("work/*/state.json"):
        state = json.loads(path.read_text()) | {
            "started_at": (datetime.now(UTC) - timedelta(**delta)).isoformat()
        }
        path.write_text(json.dumps(state))


SYSTEM = """
import time
def answer(question):
    number = int(question.split()[1][:-1])
    time.sleep(5 * (number < {slow}))
    return "Wrong." if number >= {right} else f"Fact {{number}}."
"""


def test_a_python_system_that_is_edited_after_an_inconclusive_run_is_asked_again(project):
    generator = {"model": "python", "function": "rag:answer", "timeout": 0.3}
    project.write(asked(40), ["exact_match"], generator=generator, gate={"min": {"exact_match": 0.9}})
    project.file("rag.py", SYSTEM.format(slow=3, right=40))
    assert kinds(run(project, "inconclusive", own_process=True)) == ["failures"]
    project.file("rag.py", SYSTEM.format(slow=0, right=3))
    summary = run(project, "fail", own_process=True)
    assert summary["metrics"]["exact_match"]["mean"] == pytest.approx(3 / 40)
    assert "is not continued" in project.stderr


def test_after_a_metric_is_added_every_run_calls_the_system(project, service, gated):
    gated(asked(20), version="1")
    project.write(asked(20), ["exact_match", "fuzzy"], generator=service.section(version="1"), gate={})
    assert run(project, "pass")["comparisons"][0]["not_compared"] == {}
    service.reply = lambda _: "Nonsense."
    assert run(project, "fail")["metrics"]["exact_match"]["mean"] == 0


@pytest.mark.parametrize(
    ("versions", "days", "options", "kept"),
    [
        ([None, None], 0, [], 0),
        (["a", "b"], 0, [], 0),
        (["a", "a"], 30, [], 0),
        (["a", "a"], 0, [], 48),
        ([None, None], 30, ["--resume"], 48),
    ],
)
def test_after_kill_9_old_answers_are_kept_only_of_the_same_system(
    project, service, versions, days, options, kept
):
    version = {"version": "${env:SHA}"} if versions[0] else {}
    project.write(asked(60), ["exact_match"], generator=service.section(max_concurrency=64, **version))
    service.reply = lambda number: asyncio.sleep(300) if number >= 48 else None
    with project.start(*RUN, env={"SHA": str(versions[0])}) as process:
        wait_for(lambda: [r for r in project.cli("runs", "--json") if r["progress"]["answers"] == 48])
        process.kill()
    age(project, days=days)
    service.reply = lambda _: "Changed."
    summary = run(project, "pass", *options, env={"SHA": str(versions[1])})
    assert summary["metrics"]["exact_match"]["mean"] == pytest.approx(kept / 60)
    assert ("Resumed run" in " ".join(summary["explanation"])) == bool(kept)
    assert ("30 days old" in project.cli("show")) == bool(kept and days)
    assert [found["status"] for found in project.cli("runs", "--json")] == ["finished"]


def test_retries_do_not_keep_answers_alive_past_a_day(project, service):
    project.write(asked(10), ["exact_match"], generator=service.section(version=1))
    service.reply = lambda number: error(400) if number == 0 else None
    run(project, "inconclusive")
    age(project, hours=20)
    assert "20 hours old" in " ".join(run(project, "inconclusive")["explanation"])
    (state,) = project.store.glob("work/*/state.json")
    since = (datetime.now(UTC) - timedelta(hours=25)).isoformat()
    state.write_text(json.dumps(json.loads(state.read_text()) | {"kept_since": since}))
    service.reply = lambda _: "Changed."
    assert run(project, "pass")["metrics"]["exact_match"]["mean"] == 0


def test_a_stopped_run_is_not_continued_after_a_bedrock_ingestion_job(project, bedrock, server):
    def script(name, _):
        now, ids = (
            datetime.now(UTC).isoformat(),
            {"knowledgeBaseId": "KB12345678", "dataSourceId": "SOURCE0001"},
        )
        source = ids | {"name": "s", "status": "AVAILABLE", "updatedAt": now}
        job = ids | {"ingestionJobId": "JOB0000001", "status": "COMPLETE", "startedAt": now, "updatedAt": now}
        replies = {"ListDataSources": {"dataSourceSummaries": [source]}}
        return (replies | {"ListIngestionJobs": {"ingestionJobSummaries": [job]}}).get(name)

    bedrock.script, server.script = script, lambda _: error(401)
    retriever = {"kind": "bedrock", "knowledge_base": "KB12345678"}
    project.write(answered(2), ["context_relevance"], retriever=retriever, judge=server.section()).cli(
        *RUN, status=3
    )
    server.script = lambda _: None
    run(project, "pass")
    assert len(bedrock.calls("Retrieve")) == 4


def test_without_a_baseline_a_gate_is_inconclusive_and_only_a_sound_run_becomes_one(project, service):
    project.write(asked(20), ["exact_match"], generator=service.section(), gate={})
    for options in (["--trial"], ["--set", "sample.seed=1"], ["--limit", 5]):
        trial = run(project, "inconclusive", *options)
        assert (kinds(trial), trial["became_baseline"]) == (["no_baseline"], False)
        assert "is a trial" in " ".join(trial["explanation"])
    service.reply = lambda number: error(400) if number < 5 else None
    assert not run(project, "inconclusive")["became_baseline"]
    service.reply = lambda _: None
    assert "This run is now the baseline" in project.cli(*RUN, status=3)
    first, passed = project.cli("show", "--json"), run(project, "pass")
    assert f"Compared with the baseline ({first['run_id']})" in passed["explanation"][0]
    assert "could not have seen a drop of 0.02" in passed["explanation"][1]


def test_a_gate_of_limits_alone_needs_no_baseline(project, gated):
    assert "with no other" in gated(asked(5), {"min": {"exact_match": 1}})["explanation"][0]
    run(project, "inconclusive", "--set", "gate.max_drop=0.02", "--store", "other")


@pytest.mark.parametrize("recorded", [True, False])
def test_no_run_takes_the_place_of_a_lost_baseline_by_itself(project, gated, recorded):
    first, second = gated(asked(5)), run(project, "pass")
    (project.store / f"v1/runs/{first['run_id']}.parquet").unlink()
    if not recorded:
        shutil.rmtree(project.store / "v1/baselines")
    for _ in range(2):
        assert first["run_id"] in run(project, "inconclusive")["findings"][0]["text"]
    project.cli("baseline", second["run_id"])
    run(project, "pass")


@pytest.mark.parametrize("wrong", [range(6), range(4)])
def test_a_large_drop_on_few_items_does_not_pass(project, service, gated, wrong):
    gated(asked(10), metrics=["exact_match", "token_f1", "fuzzy"])
    service.reply = varying(wrong)
    assert kinds(run(project, "inconclusive")) == ["large_drop"]


def test_five_long_conversations_that_all_go_wrong_do_not_pass(project, service, gated):
    gated([row | {"conversation_id": f"c{i // 50}"} for i, row in enumerate(asked(250))])
    service.reply = varying(range(250))
    assert kinds(run(project, "inconclusive")) == ["large_drop"]
    service.reply = lambda _: "Wrong."
    assert "repeats its results" in run(project, "fail")["findings"][0]["text"]


def test_a_repeatable_retriever_that_loses_4_of_24_fails_though_its_generator_varies(project, server):
    lost, calls = [], count()

    def script(request):
        if "q" not in request.url.query:
            return f"Answer {next(calls)}."
        number = int(re.search(r"\d+", request.url.query["q"])[0])
        return web.json_response(
            [{"text": "T.", "source": "b" if number in lost else "a", "score": next(calls)}]
        )

    server.script = script
    retriever = {"kind": "http", "url": server.url + "?q=${question}"}
    project.write(
        asked(24, gold_ids=["a"]), ["recall@5"], retriever=retriever, generator=server.section(), gate={}
    )
    run(project, "inconclusive")
    lost += [20, 21, 22, 23]
    summary = run(project, "fail")
    assert {name: row["calls"] for name, row in summary["stages"].items() if row["calls"]} == {
        "retrieve": 24,
        "generate": 24,
        "retrieve_again": 20,
    }
    assert [item["item_id"] for item in summary["newly_failing"]] == ["q20", "q21", "q22", "q23"]
    (line,) = (
        line
        for line in project.cli("show").splitlines()
        if "-0.167" in line and line.startswith("recall@5  ")
    )
    assert "repeatable" in line and "worse" not in line


def test_a_folder_is_repeatable_and_the_datasets_own_answers_are_not(project):
    rows = [
        row | {"question": f"word{i}", "gold_ids": [str(i)], "answer": row["reference"]}
        for i, row in enumerate(asked(40))
    ]
    documents = [{"id": str(i), "text": f"word{i}"} for i in range(40)]
    project.file("docs.jsonl", documents)
    run(
        project.write(rows, ["mrr", "exact_match"], retriever={"path": "docs.jsonl"}, gate={}), "inconclusive"
    )
    project.file("questions.jsonl", [rows[0] | {"answer": "Wrong."}, *rows[1:]])
    run(project, "pass")
    project.file("docs.jsonl", documents[1:])
    assert {finding["metric"] for finding in run(project, "fail")["findings"]} == {"mrr"}


def test_a_repeatable_system_that_rewords_its_answers_is_not_failed_for_the_judges_noise(
    project, service, server
):
    project.write(asked(30), ["correctness"], generator=service.section(), judge=server.section(), gate={})
    run(project, "inconclusive")
    service.reply, answer = lambda number: f"It is fact {number}.", server.script
    server.script = lambda r: r.verdict("incorrect") if "It is fact 7." in r.text else answer(r)
    summary = run(project, "pass")
    assert summary["metrics"]["correctness"]["mean"] < 0.98 and "generate_again" not in summary["stages"]


def test_a_drop_that_cannot_be_checked_again_does_not_pass(project, service, gated):
    gated(asked(30))
    replies = iter(["Wrong."])
    service.reply = lambda number: next(replies, error(400)) if number == 3 else None
    assert kinds(run(project, "inconclusive")) == ["unchecked"]


def test_a_dataset_that_is_cut_or_edited_does_not_pass(project, gated):
    gated(rows := asked(200))
    edited = [row | {"reference": "Edited."} for row in rows[:90]] + rows[90:]
    for changed in (rows[:3], edited):
        project.file("questions.jsonl", changed)
        assert kinds(run(project, "inconclusive")) == ["dataset_changed"]


def test_growth_resampling_and_updated_sources_are_no_edit_and_hide_no_drop(project, service, gated):
    gated(asked(100, gold_ids=["old"]))
    project.file("questions.jsonl", asked(300, gold_ids=["new"]))
    assert run(project, "pass", "--limit", 200)["comparisons"][0]["items"]["only_old"] > 10
    service.reply = varying(range(30))
    run(project, "fail")


def test_a_system_that_newly_crashes_on_49_of_1000_fails(project, service, gated):
    gated(asked(1000))
    service.reply = lambda number: error(400) if number < 49 else None
    summary = run(project, "fail")
    assert (kinds(summary), summary["comparisons"][0]["newly_failing"]["count"]) == (["system_failed"], 49)
    assert "the system failed on more items" in Path(summary["report"]).read_text("utf-8")


def test_a_limit_that_is_met_by_crashing_on_the_hard_items_is_not_met(project, service):
    project.write(
        asked(100), ["exact_match"], generator=service.section(), gate={"min": {"exact_match": 0.98}}
    )
    service.reply = lambda number: error(400) if number < 4 else None
    assert kinds(run(project, "inconclusive")) == ["limit_in_doubt"]


def test_must_pass_items_are_always_drawn_and_must_have_a_passing_score(project, service):
    rows = [row | {"Must Pass": "yes" if i in (7, 8) else ""} for i, row in enumerate(asked(200))]
    gate = {"min": {"exact_match": 0.5}}
    project.write(rows, ["exact_match"], generator=service.section(), gate=gate, sample={"size": 40})
    summary = run(project, "pass")
    assert (summary["items"], summary["population"]) == (40, 200)
    assert project.sql("select item_id, weight from items where must_pass") == [
        {"item_id": "q7", "weight": 1},
        {"item_id": "q8", "weight": 1},
    ]
    service.reply = varying([7])
    assert run(project, "fail")["findings"][0]["text"] == "must_pass items that fail exact_match: q7."
    service.reply = lambda number: error(400) if number == 8 else None
    assert kinds(run(project, "inconclusive")) == ["must_pass_unscored"]


def test_a_must_pass_item_cannot_pass_by_declining(project, server):
    rows = answered(3, must_pass=True, gold_ids=["a"], contexts=[{"text": "T.", "source": "a"}])
    del rows[0]["gold_ids"]
    sections = {"judge": server.section(), "gate": {"min": {"mrr": 1}}}
    run(project.write(rows, ["faithfulness", "mrr"], **sections), "pass")
    rows[1]["answer"] = "I don't know."
    assert "must_pass_unscored" in kinds(
        run(project.write(rows, ["faithfulness", "mrr"], **sections), "inconclusive")
    )


def test_a_fall_from_the_last_pass_is_explained_by_that_comparison_everywhere(project, server):
    def with_documents(size):
        project.file("docs.jsonl", [{"id": f"d{i}", "text": f"word{i}"} for i in range(size)])
        return project

    rows = [{"id": f"q{i}", "question": f"word{i}", "gold_ids": [f"d{i}"]} for i in range(60)]
    project.write(rows, ["mrr"], retriever={"path": "docs.jsonl"}, gate={}, notify={"webhook": server.url})
    run(with_documents(30), "inconclusive")
    best = run(with_documents(60), "pass")
    text = with_documents(45).cli(*RUN, "--markdown", "summary.md", status=1)
    page = Path(project.cli("show", "--json")["report"]).read_text("utf-8")
    for shown in (text, (project.folder / "summary.md").read_text(), server.requests[-1].body["text"]):
        assert f"Against the last run that passed, {best['run_id']}" in shown and "better" not in shown
        assert "Items that newly fail" in shown and "d45" in shown
    assert "Change against the last run that passed" in page and "badge better" not in page
    assert "No document accounts" not in page and "Items that newly fail" in page


def test_a_trial_notifies_nobody_and_a_chosen_baseline_is_the_only_comparison(project, service, server):
    project.write(
        asked(20), ["exact_match"], generator=service.section(), gate={}, notify={"webhook": server.url}
    )
    run(project, "inconclusive")
    service.reply, told = varying(range(10)), sum("verdict" in request.body for request in server.requests)
    worse = run(project, "fail", "--trial")
    same = run(project, "pass", "--baseline", worse["run_id"][:6])
    assert [(found["role"], found["old"]) for found in same["comparisons"]] == [("chosen", worse["run_id"])]
    server.requests.clear()
    assert "no finished run" in project.cli(*RUN, "--trial", "--baseline", "zz", status=2)
    assert (told, server.requests) == (1, [])
    assert [found["role"] for found in run(project, "fail")["comparisons"]] == ["baseline"]


def test_two_suite_files_of_one_name_do_not_share_a_baseline_in_silence(project, gated):
    gated(asked(5))
    shutil.copy(project.suite, project.folder / "other.toml")
    assert run(project, "pass")["notices"] == []
    text = project.cli("run", "other.toml", "--direct")
    assert "ragtide.toml" in text and "give each its own `name`" in text


def test_a_low_overlap_alone_does_not_make_an_answer_bad(project):
    rows = answered(3)
    rows[0]["answer"] = "As the passage that was found has it, the answer is Fact 0."
    summary = project.write(rows, ["rouge_2"]).run()
    assert (summary["metrics"]["rouge_2"]["pass_rate"], sum(summary["causes"].values())) == (0, 0)
    project.run({"metrics": ["exact_match"]})
    latest = "from diagnoses where run_id = (select arg_max(run_id, finished_at) from runs) order by item_id"
    assert [row["cause"] for row in project.sql(latest)] == ["ok", "unknown", "unknown"]


@pytest.mark.parametrize(
    ("url", "value"),
    [("${env:AT}/ask?q=${question}", "http://{}/v1/"), ("http://${env:AT}/v1/ask?q=${question}", "{}")],
)
def test_the_url_and_its_host_can_come_from_the_environment(project, service, server, url, value):
    project.write(asked(2), ["exact_match"], generator={"model": "http", "url": url})
    summary = run(project, "pass", env={"AT": value.format(f"127.0.0.1:{server.port}")})
    assert (summary["metrics"]["exact_match"]["mean"], server.requests[0].path) == (1, "/v1/ask")
    assert str(server.port) not in json.dumps(summary["settings"])
    assert "does not give an address" in project.cli(*RUN, status=2, env={"AT": "me:secret@"})


def test_a_second_run_in_one_process_imports_the_system_anew(project):
    generator = {"model": "python", "function": "edited:answer"}
    project.write(asked(10), ["exact_match"], generator=generator)
    for folder, right in ((".", 9), (".", 1), ("other", 5)):
        project.file(f"{folder}/edited.py", "from edited_part import answer")
        project.file(f"{folder}/edited_part.py", SYSTEM.format(slow=0, right=right))
        assert project.run({"generator.path": folder})["metrics"]["exact_match"]["mean"] == right / 10


def test_a_changed_variable_in_the_request_makes_it_another_system(project, service):
    project.write(
        asked(10), ["exact_match"], generator=service.section(version=1, body={"m": "${env:MODEL}"})
    )
    service.reply = lambda number: error(400) if number == 0 else None
    run(project, "inconclusive", env={"MODEL": "good"})
    service.reply = lambda _: "Wrong."
    assert run(project, "pass", env={"MODEL": "bad"})["metrics"]["exact_match"]["mean"] == 0


def test_an_answer_that_repeats_once_by_chance_is_not_a_repeatable_drop(project, service, gated):
    gated(asked(24))
    replies = iter(["Wrong."] * 3)
    service.reply = lambda number: next(replies, None) if number == 3 else None
    assert run(project, "pass")["stages"]["generate_again"]["calls"] == 20


def test_edits_of_rows_that_came_after_the_baseline_count_too(project, gated):
    gated(asked(100))
    project.file("questions.jsonl", rows := asked(200))
    run(project, "pass")
    project.file("questions.jsonl", rows[:110] + [row | {"reference": "Edited."} for row in rows[110:]])
    assert kinds(run(project, "inconclusive")) == ["dataset_changed"]


def test_declining_unanswerable_questions_is_no_sidestep_and_answering_them_no_gain(project, server):
    def answering(text):
        rows = answered(40)
        rows[20:] = [row | {"answerable": False, "answer": text} for row in rows[20:]]
        return project.write(rows, ["refusal", "faithfulness"], judge=server.section(), gate={})

    run(answering("So it is."), "inconclusive")
    run(answering("I don't know."), "pass")
    assert not re.search(r"\d +better", answering("So it is.").cli(*RUN) + project.cli("show"))
