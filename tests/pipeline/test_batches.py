import json
import logging
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from prefect.client.schemas.objects import FlowRun
from support.batch_service import BatchService
from support.samples import answered, varied
from support.stand_in import completion, error
from support.vendors import dashscope, openai_reasoning

from ragtide.errors import Stopped
from ragtide.flows.triggered import run_if_needed

PRICES = {"openai/stand-in": {"input": 1000, "output": 10_000}}
"""The stand-in reports 100 tokens in and 10 out, so a direct call costs 0.2."""
RUN = ("run", "ragtide.toml", "--direct", "--json")
KILLED_AFTER = """
import os
from ragtide.models.openai_batches import BatchServer
step = BatchServer.{0}
async def killed(*arguments):
    await step(*arguments)
    os._exit(9)
BatchServer.{0} = killed
"""


@pytest.fixture
def service(server, project, monkeypatch):
    monkeypatch.setattr("ragtide.run.batches.FIRST_POLL_SECONDS", 0.001)
    project.write(answered(5), ["correctness"], judge=server.section(batch=True), prices=PRICES)
    return BatchService(server)


def stop_while_waiting(service, run):
    service.holding = True
    service.after = lambda request: error(401) if "/batches/" in request.path else None
    with pytest.raises(Stopped, match="is not collected yet"):
        run()
    service.holding, service.after = False, lambda request: None


def times_asked(service):
    return sorted(Counter(request.text for request in service.lines + service.direct).values())


def test_batched_verdicts_are_the_direct_ones_at_half_price_and_leave_no_file(project, server, service):
    service.script = varied
    estimate = project.cli(*RUN, "--dry-run")["cost"]
    assert estimate == pytest.approx(project.cli(*RUN, "--dry-run", "--set", "judge.batch=false")["cost"] / 2)
    batched, results = project.cli(*RUN), project.results()
    assert (len(service.direct), len(service.lines), service.files) == (1, 4, {})
    assert (batched["cost"], batched["calls"]) == (pytest.approx(0.2 + 4 * 0.1), {"made": 5, "reused": 0})
    assert project.sql("select count(item_id) as n from calls where batch") == [{"n": 4}]
    assert project.run({"judge.batch": False})["calls"] == {"made": 0, "reused": 5}
    direct = project.run({"judge.batch": False}, fresh=True)
    assert (direct["metrics"], project.results()) == (batched["metrics"], results)


def test_files_keep_to_the_limits_and_to_one_judge(project, server, service, monkeypatch):
    monkeypatch.setattr("ragtide.models.openai_batches.MOST_LINES", 3)
    own = {"type": "llm_label", "prompt": "Is ${output} kind?", "pass_labels": ["yes"], "fail_labels": ["no"]}
    dimensions = {"kind": own | {"judge": "openai/other"}}
    project.write(
        answered(5), ["correctness", "kind"], judge=server.section(batch=True), dimensions=dimensions
    )
    first = project.run()
    assert (len(service.batches), len(service.lines)) == (4, 8)
    monkeypatch.setattr("ragtide.models.openai_batches.MOST_BYTES", 1)
    project.run(fresh=True)
    assert len(service.batches) == 4 + 8
    assert project.run({"judge.batch": False})["metrics"] == first["metrics"]


def test_failed_lines_are_asked_for_again_a_bounded_number_of_times(project, server, service):
    faults = [error(500), "expired", "No verdict.", b"{torn", completion("", "length"), error(429)]
    seen = Counter()

    def script(line):
        seen[line.text] += 1
        place = list(seen).index(line.text)
        if place == 7:
            return error(500)
        if place == 8:
            return error(400, "No.", "content_filter")
        return faults[place - 1] if place and seen[line.text] == 1 else None

    service.script = script
    project.write(answered(9), ["correctness"], judge=server.section(batch=True))
    metric = project.run()["metrics"]["correctness"]
    assert (metric["scored"], metric["failed"], service.files) == (7, 2, {})
    assert (list(seen.values()), len(service.direct)) == ([1, 2, 2, 2, 2, 2, 2, 3, 1], 1)
    assert Counter(line.body["max_tokens"] for line in service.lines)[2048] == 1


@pytest.mark.parametrize("vendor", [openai_reasoning, dashscope])
def test_a_batch_goes_in_the_form_that_the_server_takes(project, service, vendor):
    service.script = lambda request: vendor(request, 3) or json.dumps({"reason": "Same.", "label": "correct"})
    metric = project.run()["metrics"]["correctness"]
    assert (metric["scored"], len(service.lines)) == (5, 4)
    assert ("temp:0" in metric["signature"]) == (vendor is dashscope)


def test_a_line_whose_schema_alone_is_refused_falls_back_directly(project, service):
    verdict = json.dumps({"reason": "Same.", "label": "correct"})
    service.script = lambda request: (
        error(400, "Bad response_format.") if request.schema and service.lines else verdict
    )
    assert (project.run()["metrics"]["correctness"]["scored"], len(service.batches)) == (5, 1)


def test_the_budget_holds_before_anything_is_submitted(project, server, service):
    estimate = project.cli(*RUN, "--dry-run")["cost"]
    assert "not submitted" in project.cli(*RUN[:-1], "--set", f"budget={estimate * 0.9}", status=3)
    assert not server.requests
    service.script = lambda request: completion(request.verdict(), prompt_tokens=5000)
    assert "not submitted" in project.cli(*RUN[:-1], "--set", "budget=10", status=3)
    assert (len(service.direct), service.batches, service.files) == (1, {}, {})


@pytest.mark.parametrize("step", ["upload", "create", "outcomes", "delete_files"])
def test_a_crash_at_any_step_submits_nothing_twice(project, service, step):
    project.forked(*RUN, status=9, before=KILLED_AFTER.format(step))
    assert project.cli(*RUN)["cost"] == pytest.approx(0.2 * len(service.direct) + 0.1 * len(service.lines))
    assert (len(service.batches), times_asked(service), service.files) == (1, [1] * 5, {})
    assert len(project.cli("runs", "--json")) == 1


def test_a_batch_whose_creation_got_an_error_is_found_and_not_made_again(project, service):
    def after(request):
        if request.path.endswith("/batches") and request.body:
            service.batches["newer"] = {"id": "newer", "input_file_id": "another's"}
            return error(502)

    service.after = after
    assert project.run()["metrics"]["correctness"]["scored"] == 5
    assert list(service.batches) == ["batch_0", "newer"]


def test_an_old_run_finishes_as_it_was_measured_and_displaces_no_newer_one(project, server, service):
    project.file("docs/a.md", "Question 1 is old.")
    sections = {"retriever": {"path": "docs"}, "generator": server.section(), "prices": PRICES}
    project.write(answered(5), ["correctness"], judge=server.section(batch=True), **sections)
    service.script = lambda request: None if request.schema else "The old answer."
    stop_while_waiting(service, lambda: project.run({"note": "old"}))
    (state,) = project.store.rglob("state.json")
    began = datetime.now(UTC) - timedelta(days=9)
    state.write_text(json.dumps(json.loads(state.read_text()) | {"started_at": began.isoformat()}))
    (old,) = project.cli("runs", "--json")
    assert [(batch["id"], batch["lines"]) for batch in old["batches"]] == [("batch_0", 4)]
    assert "waiting for a batch" in project.cli("runs")
    project.cli("compact")

    project.file("docs/a.md", "Question 1 is new.")
    project.write(answered(3), ["correctness"], judge=server.section(batch=True), **sections)
    service.holding, service.script = True, lambda request: None if request.schema else "The new answer."
    newer = project.run({"judge.batch": False})
    service.holding, calls = False, len(service.direct)
    flow_run = FlowRun(flow_id=uuid4(), parameters={"collect": True})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ragtide.flows.triggered.get_run_logger", logging.getLogger)
        assert run_if_needed(project.suite, None, flow_run) is None

    late = project.cli("show", old["run_id"], "--json")
    assert (late["started_at"], late["note"], late["items"]) == (began.isoformat(), "old", 5)
    assert (late["metrics"]["correctness"]["scored"], len(service.direct), service.files) == (5, calls, {})
    assert project.sql(f"select distinct text from answers where run_id = '{old['run_id']}'") == [
        {"text": "The old answer."}
    ]
    assert project.cli("show", "--json")["run_id"] == newer["run_id"]
    assert late["cost"] + newer["cost"] == pytest.approx(0.2 * calls + 0.1 * 4)


@pytest.mark.parametrize("metrics", [["correctness"], ["correctness", "rouge_l"]])
def test_a_changed_suite_gets_a_run_of_its_own_and_the_paid_verdicts(project, server, service, metrics):
    stop_while_waiting(service, project.run)
    project.write(answered(7), metrics, judge=server.section(batch=True), prices=PRICES)
    new = project.run()
    assert (new["items"], new["continues"], new["calls"]) == (7, None, {"made": 2, "reused": 5})
    assert (times_asked(service), service.files) == ([1] * 7, {})
    runs = project.sql("select count(*) as runs, sum(cost) as cost from runs")
    assert runs == [{"runs": 3 - len(metrics), "cost": pytest.approx(2 * 0.2 + 5 * 0.1)}]


def test_a_late_run_keeps_its_gate_and_does_not_ask_a_mended_system_again(project, server, service):
    def answers(*broken):
        def script(request):
            number = int(re.findall(r"Question (\d)", request.text)[0])
            return None if request.schema else "Wrong." if number in broken else f"Fact {number}."

        service.script = script

    sections = {"judge": server.section(batch=True), "generator": server.section()}
    project.write(answered(8), ["correctness", "rouge_l"], gate={}, **sections)
    answers()
    project.run()
    answers(1, 2)
    stop_while_waiting(service, project.run)
    answers()
    assert project.write(answered(7), ["correctness", "rouge_l"], **sections).run()["items"] == 7
    late = project.sql("select verdict, items from runs order by finished_at")[1]
    assert late == {"verdict": "inconclusive", "items": 8}
    assert sum(request.schema is None for request in service.direct) == 8 + 8 + 7


def test_deleting_a_waiting_run_cancels_its_batch_and_leaves_no_text(project, server, service):
    stop_while_waiting(service, project.run)
    service.holding = True
    project.cli("delete", project.cli("runs", "--json")[0]["run_id"], "--yes")
    assert (service.batches["batch_0"]["status"], service.files) == ("cancelled", {})
    assert (project.cli("runs", "--json"), project.holding("Answer 1.")) == ([], [])


def test_a_judge_that_cannot_batch_says_so(project, server, service):
    for model in ("local", "bedrock/any"):
        assert "Set batch = false" in project.cli(*RUN[:-1], "--judge", model, status=2)
    service.fails = "model_not_supported"
    assert "model_not_supported" in project.cli(*RUN[:-1], status=3)
    assert (len(service.batches), service.files) == (3, {})
    server.script = lambda request: None if request.messages else error(404)
    assert "has no batch API" in project.cli(*RUN[:-1], status=3)
