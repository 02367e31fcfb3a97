"""Packs that runs write by themselves, and the index of judge calls in them."""

import time

import pyarrow.parquet as pq
import pytest
from support.samples import answered

from ragtide.errors import Stopped
from ragtide.files import resolve_path
from ragtide.history import compaction, deleting
from ragtide.history.store import Store, rows


@pytest.fixture(autouse=True)
def pack_often(monkeypatch):
    monkeypatch.setattr(compaction, "_LOOSE", 2)
    monkeypatch.setattr(deleting, "_GRACE", 0)


def judged(project, server, answer, **sections):
    return project.write(
        answered(2, answer=answer), ["correctness"], judge=server.section(), **sections
    ).run()


def newest(project, table):
    return max(project.store.glob(f"v1/packs/*.{table}.parquet"))


@pytest.mark.parametrize("on_s3", [False, True])
def test_runs_pack_the_store_and_open_only_the_calls_that_they_need(project, server, request, on_s3):
    where = str(request.getfixturevalue("bucket") / "evals") if on_s3 else ".ragtide"
    first, second, third, _ = (judged(project, server, answer, store=where)["run_id"] for answer in "ABCD")
    store = Store(resolve_path(where))
    assert len([name for name in store.tables.names("packs") if ".runs." in name]) == 2
    with store.connect(["calls"], runs=[first, third]) as connection:
        keys = [row["key"] for row in rows(connection, "select key from calls")]
    with store.connect(["calls"], call_keys=keys) as connection:
        assert {row["run_id"] for row in rows(connection, "from calls")} == {first, third}
    project.cli("delete", second, "--yes")
    for path in store.tables.fetch(store.tables.names("packs")):
        assert second not in [row.get("run_id") for row in pq.read_table(path).to_pylist()]
    assert judged(project, server, "A", store=where)["calls"] == {"made": 0, "reused": 2}
    assert judged(project, server, "B", store=where)["calls"] == {"made": 2, "reused": 0}


def test_a_pack_that_has_changed_but_can_be_read_is_passed_over_and_replaced(project, server):
    for answer in "AB":
        judged(project, server, answer)
    before = project.sql("from trends")
    pq.write_table(pq.read_table(newest(project, "keys")).slice(0, 0), newest(project, "keys"))
    assert judged(project, server, "A")["calls"] == {"made": 0, "reused": 2}
    changed = newest(project, "estimates")
    pq.write_table(pq.read_table(changed).slice(1), changed)
    assert project.sql("from trends")[:2] == before
    assert judged(project, server, "B")["calls"] == {"made": 0, "reused": 2}
    assert newest(project, "estimates") != changed
    assert project.sql("from trends")[:2] == before
    assert pq.read_table(newest(project, "keys")).num_rows == 4


def test_a_pack_stays_for_a_day_after_it_is_replaced_whatever_the_clock_of_the_next_says(
    project, monkeypatch
):
    project.write(answered(1), ["fuzzy"]).run()
    store, now = Store(project.store), time.time_ns()
    for days in (9, 8, 0, 7):
        monkeypatch.setattr(time, "time_ns", lambda days=days: now - days * 86_400 * 10**9)
        compaction.pack(store)
    monkeypatch.setattr(time, "time_ns", lambda: now)
    _, *kept = sorted(project.store.glob("v1/packs/*.runs.parquet"))
    project.cli("compact")
    assert sorted(project.store.glob("v1/packs/*.runs.parquet"))[:3] == kept


def test_a_run_finishes_if_it_cannot_write_a_pack(project, monkeypatch):
    def full(*_):
        raise Stopped("No space left on device.")

    monkeypatch.setattr(compaction, "_write_index", full)
    project.write(answered(1), ["fuzzy"]).run()
    project.cli("run", "ragtide.toml", "--direct")
    assert "could not be compacted" in project.stderr
    assert len(project.sql("from trends")) == 2
