import asyncio
import io
import json
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.paths import STORES
from support.project import holds
from support.samples import answered
from support.stand_in import error
from support.waiting import wait_for

from ragtide.files import files_under, resolve_path
from ragtide.history import deleting
from ragtide.history.labels import add_labels
from ragtide.history.store import Store

RUN = ("run", "ragtide.toml", "--direct")
PLANTED = "Planted-Wang"


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(deleting, "_GRACE", 0)


def fill(project, server, store=".ragtide"):
    """A baseline and a stopped run that hold the planted text, and a later run that does not."""

    def script(request):
        if "Stop." in request.text:
            return error(401)
        return request.verdict().replace("Because.", PLANTED) if PLANTED in request.text else None

    def write(rows):
        sections = {"judge": server.section(max_concurrency=1), "embedder": server.section(), "store": store}
        return project.write(rows, ["correctness", "cosine"], **sections)

    server.script = script
    rows = [*answered(3, answer=f"Ask {PLANTED}."), {"id": "x", "question": f"{PLANTED}?", "answer": "So."}]
    first = write(rows).run({"note": PLANTED})["run_id"]
    add_labels(Store(resolve_path(store)).tables, [{"run_id": first, "label": "correct", "comment": PLANTED}])
    write(answered(9, answer=PLANTED) + answered(1, id="last", answer="Stop.")).cli(*RUN, status=3)
    (stopped,) = (run["run_id"] for run in project.cli("runs", "--json") if run["status"] == "stopped")
    kept = write(answered(3)).run()["run_id"]
    for command in (["compact"], ["report", "--no-open"]):
        project.cli(*command)
    return first, stopped, kept


def vectors(project):
    with closing(sqlite3.connect(project.store / "work/embeddings.sqlite")) as database:
        return database.execute("select count(*) from vectors").fetchone()[0]


def test_deleting_leaves_no_trace_on_disk_and_the_rest_works(project, server):
    first, stopped, kept = fill(project, server)
    holding = {path.parent.name for path in project.holding(PLANTED)}
    assert holding >= {"answers", "calls", "items", "labels", "packs", "reports", "runs", "scores"}
    before = vectors(project)
    done = project.cli("delete", first[:6], stopped, "--yes", "--json")
    assert done == {"deleted": [first, stopped], "kept": [], "labels": 1, "reports": [kept]}
    assert project.holding(PLANTED) == []
    assert 6 <= vectors(project) < before
    project.cli("report", "--no-open")
    assert project.holding(PLANTED) == []
    assert project.cli(*RUN, "--json")["calls"] == {"made": 0, "reused": 3}
    assert "is deleted or damaged" in project.cli("show")


def test_deleting_leaves_no_trace_on_s3_or_in_any_machines_copy(project, server, bucket):
    first, stopped, _ = fill(project, server, str(bucket / "evals"))
    elsewhere = {"XDG_CACHE_HOME": str(project.folder / "elsewhere")}
    project.cli("sql", "from answers, labels", env=elsewhere)
    copies = [project.folder / ".cache", project.folder / "elsewhere"]
    assert all(project.holding(PLANTED, copy) for copy in copies)
    project.cli("delete", first, stopped, "--yes")
    assert not [
        name for name, (place, _) in files_under(bucket).items() if holds(place.read_bytes(), PLANTED)
    ]
    assert len(project.cli("runs", "--json", env=elsewhere)) == 1
    assert project.holding(PLANTED, *copies) == []


def test_it_lists_what_will_go_and_asks(project, monkeypatch):
    run = project.write(answered(1), ["fuzzy"]).run()["run_id"]
    for answer, status in (("", 2), ("n\n", 2), ("y\n", 0)):
        assert project.sql("from runs")
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        project.cli("delete", "latest", status=status)
        assert run in project.stderr and "baseline" in project.stderr
    assert not project.sql("from runs")
    for wrong in ([], ["--older-than", "90"], ["zz"], [""]):
        project.cli("delete", *wrong, "--yes", status=2)


def test_older_than_keeps_the_baseline_and_the_newer_runs(project):
    project.write(answered(1), ["fuzzy"])
    baseline, old, new = (project.run()["run_id"] for _ in range(3))
    for run_id in (baseline, old):
        table = pq.read_table(path := project.store / f"v1/runs/{run_id}.parquet")
        row = table.to_pylist()[0] | {"started_at": datetime.now(UTC) - timedelta(days=91)}
        pq.write_table(pa.Table.from_pylist([row], table.schema), path)
    done = project.cli("delete", "--older-than", "90d", "--yes", "--json")
    assert (done["deleted"], done["kept"]) == ([old], [baseline])
    assert {run["run_id"] for run in project.sql("from runs")} == {baseline, new}


def test_the_runs_of_a_released_store_can_be_deleted(project):
    shutil.copytree(STORES / "v1", project.store)
    assert project.holding("保固期限")
    project.cli("delete", *(run["run_id"] for run in project.cli("runs", "--json")), "--yes")
    assert project.holding("保固期限") == project.cli("runs", "--json") == []


class Killed(BaseException):
    pass


def test_wherever_it_is_cut_short_readers_see_whole_runs_and_running_it_again_finishes(
    project, server, monkeypatch
):
    first, stopped, kept = fill(project, server)
    shutil.copytree(project.store, "before")
    unlink = Path.unlink
    for allowed in range(1, 100, 3):
        shutil.rmtree(project.store)
        shutil.copytree("before", project.store)
        left = iter(range(allowed))

        def dying(path, missing_ok=False, left=left):
            if next(left, None) is None:
                raise Killed
            unlink(path, missing_ok)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(Path, "unlink", dying)
                project.cli("delete", first, stopped, "--yes")
            break
        except Killed:
            assert len(project.sql("from items")) == sum(run["items"] for run in project.sql("from runs"))
            project.cli("delete", first, stopped, "--yes")
        assert (project.holding(PLANTED), [run["run_id"] for run in project.sql("from runs")]) == ([], [kept])
    assert 15 < allowed < 97


def test_after_kill_9_deleting_the_latest_again_takes_no_second_run(project):
    first, second = (project.write(answered(1), ["fuzzy"]).run()["run_id"] for _ in range(2))
    with project.start("delete", "latest", "--yes") as process:
        wait_for(lambda: not (project.store / f"v1/runs/{second}.parquet").exists())
        process.kill()
    assert project.cli("delete", "latest", "--yes", "--json")["deleted"] == [second]
    assert {path.name[:12] for path in project.store.glob("v1/scores/*")} == {first}


def test_a_run_under_way_is_not_deleted_and_does_not_quote_one_that_is(project, server):
    first = project.write(answered(3, answer=PLANTED), ["correctness"], judge=server.section()).run()[
        "run_id"
    ]
    released = []

    async def held(_):
        while not released:
            await asyncio.sleep(0.05)

    server.script, server.requests = held, []
    with project.write(answered(3), ["correctness"], judge=server.section()).start(*RUN, "--json") as process:
        wait_for(lambda: server.requests)
        running = project.cli("runs", "--json")[0]["run_id"]
        assert "is in use" in project.cli("delete", running, "--yes", status=2)
        project.cli("delete", first, "--yes")
        released.append(True)
        assert json.loads(process.communicate()[0])["report"]
    assert project.holding(PLANTED) == []


def test_a_stopped_retry_is_listed_with_the_run_whose_answers_it_holds(project, server):
    server.script = lambda request: error(400) if "Question 1" in request.text else None
    first = project.write(answered(3), ["correctness"], judge=server.section()).run()["run_id"]
    server.script = lambda _: error(401)
    project.cli(*RUN, status=3)
    retry = project.cli("runs", "--json")[0]["run_id"]
    assert project.cli("delete", first, "--yes", "--json")["deleted"] == [first, retry]


def test_a_stopped_rescoring_goes_with_its_original(project, server):
    judge = server.section(max_concurrency=1)
    run_id = project.write(answered(3, answer=PLANTED), ["fuzzy"], judge=judge).run()["run_id"]
    server.script = lambda request: (
        error(401) if len(server.requests) > 1 else request.verdict().replace("Because.", PLANTED)
    )
    project.cli("rescore", run_id, "--set", "metrics=['correctness']", "--direct", status=3)
    assert project.holding(PLANTED, project.store / "work")
    project.cli("delete", run_id, "--yes")
    assert not project.holding(PLANTED)
