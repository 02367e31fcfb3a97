"""A store with damaged, missing and foreign files."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from support.samples import answered
from support.stand_in import error

from ragtide.files import write_bytes

RUN = ("run", "ragtide.toml", "--direct")


def cut(path):
    path.write_bytes(path.read_bytes()[:100])


def garble(path):
    content = path.read_bytes()
    footer = int.from_bytes(content[-8:-4], "little") + 8
    path.write_bytes(content[:4] + b"\xff" * (len(content) - footer - 4) + content[-footer:])


def file_of(project, table, run):
    (path,) = project.store.glob(f"v1/{table}/{run['run_id']}*")
    return path


def every_command(project):
    assert project.cli(*RUN, "--json")["comparisons"]
    for command in (
        ["show"],
        ["trend"],
        ["sql", "from scores"],
        ["report", "--no-open"],
        ["compact"],
        ["runs"],
    ):
        project.cli(*command)


@pytest.mark.parametrize(("table", "damage"), [("runs", cut), ("scores", Path.unlink), ("calls", cut)])
@pytest.mark.parametrize("packed", [False, True])
def test_a_damaged_run_is_named_and_left_out(project, server, table, damage, packed):
    project.write(answered(3), ["correctness"], judge=server.section()).run()
    other = project.run({"name": "other"}, fresh=True)
    if packed:
        project.cli("compact")
    damage(file_of(project, table, other))
    every_command(project)
    assert f"Run {other['run_id']} is damaged" in project.stderr
    assert {row["suite"] for row in project.sql("from trends")} == {"test"}
    assert f"v1/{table}/" in project.cli("show", other["run_id"], status=2)
    project.cli("delete", other["run_id"], "--yes")
    assert not list(project.store.glob(f"v1/*/{other['run_id']}*"))


def test_compaction_spares_the_files_of_a_run_that_may_be_restored(project):
    run = project.write(answered(3), ["fuzzy"]).run()
    kept = (path := file_of(project, "runs", run)).read_bytes()
    cut(path)
    for file in project.store.rglob("*.parquet"):
        os.utime(file, (0, 0))
    project.cli("compact")
    path.write_bytes(kept)
    assert len(project.sql("from scores")) == 3


def test_damage_inside_a_file_is_found_when_it_is_read(project, server):
    first = project.write(answered(3), ["correctness"], judge=server.section(), gate={}).run()
    garble(file_of(project, "scores", first))
    garble(file_of(project, "calls", first))
    assert project.cli("sql", "from scores", "--json") == []
    assert "is damaged" in project.cli("export", first["run_id"], status=2)
    assert "deleted or damaged" in project.cli(*RUN, status=3)


@pytest.mark.parametrize("table", ["runs", "scores", "baselines"])
def test_a_damaged_baseline_makes_every_run_inconclusive(project, table):
    project.write(answered(3), ["fuzzy"], gate={}).run()
    project.cli("baseline", (pinned := project.run())["run_id"])
    pins = (path for path in project.store.glob("v1/baselines/*") if not path.name.startswith("first"))
    cut(next(pins) if table == "baselines" else file_of(project, table, pinned))
    for _ in range(2):
        assert "deleted or damaged" in project.cli(*RUN, status=3)
    project.cli("baseline", "latest")
    project.cli(*RUN)


def test_foreign_files_and_damaged_caches_change_nothing(project, server):
    project.write(answered(3), ["cosine"], embedder=server.section()).run()
    project.cli("compact")
    for folder in [path for path in project.store.rglob("*") if path.is_dir()]:
        for file in [path for path in folder.iterdir() if path.is_file()]:
            file.with_name(f"._{file.name}").write_bytes(b"\0\5\x16\7")
            shutil.copy(file, file.with_stem(f"{file.stem} (conflicted copy)"))
        (folder / "notes.parquet").write_text("Mine.")
    for path in (
        *project.store.glob("v1/packs/0*.estimates.parquet"),
        project.store / "work/embeddings.sqlite",
    ):
        path.write_bytes(b"Garbage, and long enough to be taken for a database's header." * 9)
    every_command(project)
    assert "left out" not in project.stderr
    assert len(project.sql("from trends")) == 2


def test_a_stopped_run_with_an_empty_state_is_named_and_its_verdicts_are_not_lost(project, server):
    server.script = lambda _: error(401) if len(server.requests) > 6 else None
    project.write(answered(10), ["correctness"], judge=server.section(max_concurrency=1)).cli(*RUN, status=3)
    next(project.store.glob("work/*/state.json")).write_text("")
    assert project.cli("runs", "--json") == []
    assert "state.json is damaged" in project.stderr
    project.cli("compact")
    server.script = lambda _: None
    assert project.cli(*RUN, "--json")["calls"] == {"made": 4, "reused": 6}


def test_on_s3_a_damaged_run_is_left_out_and_a_damaged_copy_is_fetched_again(project, bucket):
    project.write(answered(3), ["fuzzy"], store=str(bucket / "evals"))
    first, second, third = (project.run()["run_id"] for _ in range(3))
    write_bytes(bucket / f"evals/v1/runs/{second}.parquet", b"PAR1")
    next((bucket / "evals/v1/scores").glob(f"{third}*")).unlink()
    cut(next(project.folder.glob(f".cache/**/scores/{first}*.parquet")))
    assert project.cli("sql", "select distinct run_id from scores", "--json") == [{"run_id": first}]
    assert second in project.stderr and third in project.stderr


# Root can write anywhere, so each write into the store is refused as a read-only disk would.
READ_ONLY = """
import errno, os, sys
def hook(event, arguments):
    writes = event in ("os.mkdir", "os.remove", "os.rename", "os.link") or (
        event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and ".ragtide" in str(arguments[0]):
        raise OSError(errno.EROFS, "Read-only file system")
sys.addaudithook(hook)
"""


def test_reading_commands_work_on_a_read_only_store(project, server):
    project.write(answered(3), ["fuzzy"]).run()
    server.script = lambda _: error(401)
    project.write(answered(3), ["correctness"], judge=server.section()).cli(*RUN, status=3)
    assert len(project.cli("runs", "--json", before=READ_ONLY)) == 2
    page = project.cli("report", "--json", before=READ_ONLY, env={"TMPDIR": str(project.folder)})["report"]
    assert "Question 0?" in Path(page).read_text("utf-8")


def test_a_new_store_is_private_unless_its_folder_is_a_groups_and_git_ignores_it(project):
    project.write(answered(1), ["fuzzy"]).run()
    assert stat.S_IMODE(project.store.stat().st_mode) == 0o700
    assert (project.store / ".gitignore").read_text() == "*\n"
    (team := project.folder / "team").mkdir()
    team.chmod(0o2775)
    project.run(store=team / "store")
    assert [path.stat().st_mode & 0o057 for path in (team / "store", team / "store/v1")] == [0o050] * 2
    project.run(store=".")
    assert not (project.folder / ".gitignore").exists() and (project.folder / "v1/.gitignore").exists()
    assert stat.S_IMODE((project.folder / "v1").stat().st_mode) == 0o700


def test_escape_codes_in_names_stay_text(project):
    odd = "\x1b]0;x\x07\x9b2J"
    project.file(f"{odd}.jsonl", answered(2, **{f"tag{odd}": "x"}))
    run = ("run", f"{odd}.jsonl", "--direct", "--store", odd)
    said = [project.cli(*run, "--metric", "fuzzy", "--markdown", "out.md"), project.stderr]
    said += [project.cli(*run, "--metric", "mrr", status=2), (project.folder / "out.md").read_text("utf-8")]
    for command in ("runs", "report", "export", "trend"):
        said += [project.cli(command, "--store", odd), project.stderr]
    said.append(project.start("runs", "--store", odd, "--json").communicate()[0])
    assert not set("".join(said)) & {"\x1b", "\x07", "\x9b"}


def as_version_0_1(project):
    """That version kept no record of a first baseline, and did not name a pin for its suite."""
    for path in project.store.glob("v1/baselines/*"):
        path.unlink() if path.name.startswith("first") else path.rename(path.with_stem("0" * 16))


@pytest.mark.parametrize("pinned", [False, True])
def test_a_damaged_baseline_of_an_older_store_is_not_replaced_either(project, pinned):
    first = project.write(answered(3), ["fuzzy"], gate={}).run()
    if pinned:
        project.cli("baseline", project.run()["run_id"])
    as_version_0_1(project)
    cut(next(project.store.glob("v1/baselines/*")) if pinned else file_of(project, "runs", first))
    for _ in range(2):
        assert "deleted or damaged" in project.cli(*RUN, status=3)
    assert first["run_id"] in project.cli("delete", "--older-than", "0h", "--yes", "--json")["kept"]
    project.cli("baseline", project.run()["run_id"])
    project.cli(*RUN)


def test_a_garbled_record_of_the_baseline_and_a_damaged_last_pass_are_named(project):
    project.write(answered(3), ["fuzzy"], gate={}).run()
    last = project.run()
    garble(next(project.store.glob("v1/baselines/*")))
    file_of(project, "scores", last).unlink()
    assert f"Run {last['run_id']} passed but is damaged" in project.cli(*RUN)
    assert "v1/baselines/first" in project.stderr
