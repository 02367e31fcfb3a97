import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support.samples import answered

import ragtide
from ragtide.errors import Stopped
from ragtide.history.schemas import TABLES, VIEWS


def test_runs_show_and_sql_read_a_run_back(project):
    project.write(answered(3, category="甲", answer="[bold]\x1b[2J wrong"), ["rouge_l"])
    first, second = project.run(), project.run()
    assert [run["run_id"] for run in project.cli("runs", "--json")] == [second["run_id"], first["run_id"]]
    assert project.cli("show", first["run_id"][:8], "--json") == first
    assert project.cli("show", "latest", "--json") == second
    text = project.cli("show", "latest")
    assert "[bold] [2J wrong" in text
    query = "select count(*) as n, sum(turn) as n, 0/0 as nan, any_value(category) as c, min(started_at) as t"
    found = project.cli("sql", f"{query} from items join runs using (run_id)", "--json")
    assert found == [{"n": 6, "n_1": 6, "nan": None, "c": "甲", "t": first["started_at"]}]
    assert first["run_id"] in project.cli("sql", "from runs")
    assert str(project.store) in project.stderr
    assert "The views are" in project.cli("sql", "from nothing", status=2)
    assert "no finished run" in project.cli("show", "zzz", status=2)


def test_an_empty_store_has_every_view_and_is_not_created(project):
    assert [project.sql(f"from {view}") for view in [*TABLES, *VIEWS]] == [[]] * (len(TABLES) + len(VIEWS))
    assert not project.store.exists()


def test_the_store_is_the_option_else_the_variable_else_the_suites(project, monkeypatch):
    odd = "it's [a]=1 *"
    project.write(answered(1), ["fuzzy"], store="from-suite")
    assert project.run()["store"].endswith("from-suite")
    assert ragtide.open_history().sql("select count(*) from scores").fetchall() == [(1,)]
    monkeypatch.setenv("RAGTIDE_STORE", "from-variable")
    assert project.run()["store"].endswith("from-variable")
    assert project.run(store=odd)["store"].endswith(odd)
    assert ragtide.open_history(odd).sql("from scores").columns == TABLES["scores"].names


def test_a_commit_that_fails_shows_nothing_and_can_be_finished(project, server, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    project.write(answered(3), ["correctness"], judge=server.section())
    with monkeypatch.context() as patch, pytest.raises(Stopped, match="No space left"):
        patch.setattr(Path, "hardlink_to", full)
        project.run()
    assert project.sql("from scores") == []
    project.run()
    assert len(project.sql("from scores")) == len(server.requests) == 3


def test_files_written_before_a_column_existed_still_open(project):
    project.write(answered(1), ["fuzzy"]).run()
    (path,) = project.store.glob("v1/scores/*")
    pq.write_table(pq.read_table(path).drop_columns("parts"), path)
    assert project.sql("select parts from scores") == [{"parts": None}]


def test_no_key_is_stored(project, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-very-secret")
    project.write(answered(1), ["correctness"], judge=server.section(api_key_env="MY_KEY")).run()
    assert server.requests[0].headers["Authorization"] == "Bearer sk-very-secret"
    assert "very-secret" not in json.dumps([project.sql(f"from {table}") for table in TABLES], default=str)


def test_reading_never_loads_prefect(project):
    project.write(answered(1), ["fuzzy"]).run()
    code = "import sys; from ragtide.cli.main import app\n"
    code += "for args in (['runs'], ['show'], ['sql', 'from runs']): app(args, standalone_mode=False)\n"
    code += "sys.exit('prefect' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
