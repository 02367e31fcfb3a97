"""The guide's nightly suite, through the function that a served flow run calls."""

import gzip
import json
import re
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from prefect.client.schemas.objects import FlowRun
from support.paths import DOCS
from support.stand_in import error

import ragtide
from ragtide.errors import EmptyWindow, Stopped
from ragtide.flows.evaluate import dry_run
from ragtide.flows.triggered import run_if_needed, triggered
from ragtide.serving import serve
from ragtide.suite.loading import load_suite

GUIDE = (DOCS / "logs.md").read_text("utf-8")
LINE = json.loads(re.search(r"```json\n(.*?)```", GUIDE, re.DOTALL)[1])
WEEKLY, NIGHTLY = re.findall(r"```toml\n(.*?)```", GUIDE, re.DOTALL)
START = datetime.now(UTC) - timedelta(days=10)


class Nights:
    """The guide's folder. Times are in days from `START`."""

    def __init__(self, project, server, monkeypatch):
        self.project, self.server, self.monkeypatch = project, server, monkeypatch
        suite = WEEKLY.replace('"7d"', '"1d"').replace("[judge]", f'[judge]\nbase_url = "{server.url}"')
        self.suite = project.file("logs.toml", suite + NIGHTLY)
        monkeypatch.setenv("RAGTIDE_WEBHOOK", f"{server.url}/hook")
        monkeypatch.setenv("OPENAI_API_KEY", "testing")
        server.script = lambda request: request.schema and request.verdict(-("Never" in request.text))

    def log(self, day, count, answer="You have 30 days."):
        rows = (
            LINE
            | {"ts": (START + timedelta(day)).isoformat(), "session": f"{day}-{number // 2}"}
            | {"input": {"question": f"Question {number} of day {day}?"}}
            | {"output": LINE["output"] | {"answer": answer}}
            for number in range(count)
        )
        self.project.file(f"logs/{day}.jsonl.gz", gzip.compress("\n".join(map(json.dumps, rows)).encode()))

    def set_clock(self, day):
        now = START + timedelta(day)
        clock = type("Clock", (), {"now": staticmethod(lambda _: now)})
        self.monkeypatch.setattr("ragtide.history.state.datetime", clock)
        return now

    def run(self, day, **parameters):
        due = {"expected_start_time": self.set_clock(day), "auto_scheduled": not parameters}
        return run_if_needed(self.suite, None, FlowRun(flow_id=uuid4(), parameters=parameters, **due))

    def notified(self):
        return [request.body for request in self.server.requests if request.path.endswith("/hook")]


@pytest.fixture
def nights(project, server, monkeypatch):
    return Nights(project, server, monkeypatch)


def test_each_night_reads_its_own_rows_and_a_bad_or_empty_one_is_notified(nights, project):
    nights.log(0.5, 12)
    assert nights.run(1, first=True)["became_baseline"]
    nights.log(1.5, 8)
    second = nights.run(2)
    assert (second["verdict"], second["items"], second["conversations"]) == ("pass", 8, 4)
    with pytest.raises(EmptyWindow):
        nights.run(3)
    nights.log(3.5, 14, "Never.")
    assert nights.run(4)["items"] == 14
    _, empty, bad = nights.notified()
    assert (empty["verdict"], bad["verdict"]) == ("crashed", "fail")
    assert "no row is from" in empty["text"] and "answer_relevance went from 1.000 to 0.000" in bad["text"]
    assert [run["status"] for run in project.cli("runs", "--json")] == ["finished"] * 3
    assert not project.holding(LINE["user_email"])


@pytest.mark.parametrize(
    "parameters", [{}, {"first": True}, {"first": False}], ids=["cron", "start", "manual"]
)
def test_a_stopped_run_does_not_stand_in_for_a_later_window(nights, server, parameters):
    nights.log(0.5, 4)
    script, server.script = server.script, lambda request: request.schema and error(401)
    with pytest.raises(Stopped):
        nights.run(1, **parameters)
    server.script = script
    with pytest.raises(EmptyWindow):
        nights.run(1.9, **parameters)


@pytest.mark.parametrize("resume", [False, True])
def test_a_plain_run_takes_a_stopped_runs_verdicts_but_not_its_window(nights, server, resume):
    nights.log(0.5, 4)
    script, given = server.script, []

    def stops(request):
        given.extend([request.text] * bool(request.schema))
        return error(401) if len(given) > 3 else script(request)

    def run(day, **options):
        nights.set_clock(day)
        return ragtide.evaluate.fn(nights.suite, {"judge.max_concurrency": 1}, **options)

    server.script = stops
    with pytest.raises(Stopped):
        run(1)
    server.script, before = script, len(server.requests)
    with pytest.raises(EmptyWindow):
        run(1.9)
    assert run(1.9 if resume else 1.1, resume=resume)["items"] == 4
    assert sum(bool(request.schema) for request in server.requests[before:]) == 8 - 3


def test_serve_starts_on_a_day_without_rows(nights, monkeypatch, capsys):
    def claim(store):
        raise SystemExit("past the checks")

    nights.log(0.5, 2)
    monkeypatch.setattr(serve, "claimed", claim)
    with pytest.raises(SystemExit, match="past the checks"):
        serve.serve({nights.suite: load_suite(nights.suite)}, 0, triggered, dry_run)
    assert "served all the same" in capsys.readouterr().err
