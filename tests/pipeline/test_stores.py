"""Each store in `stores/` was written by a released version. Never change one: add the next beside it."""

import json
import shutil
from pathlib import Path

import pytest
from support.paths import STORES

RELEASED = sorted(path for path in STORES.iterdir() if path.is_dir())


@pytest.mark.parametrize("store", RELEASED, ids=lambda store: store.name)
def test_a_released_store_opens_whole(project, store):
    shutil.copytree(store, project.store)
    views = json.loads(store.with_suffix(".json").read_text("utf-8"))
    for name, rows in views.items():
        columns = ", ".join(f'"{column}"' for column in rows[0])
        assert project.cli("sql", f"select {columns} from {name} order by all", "--json") == rows
    stopped, *finished = project.cli("runs", "--json")
    assert (stopped["status"], stopped["progress"]["verdicts"], len(finished)) == ("stopped", 1, 3)
    assert project.cli("dimensions", "show", "tone", "--json")["pass_labels"] == ["Polite"]
    page = project.cli("report", finished[-1]["run_id"], "latest", "--json")["report"]
    assert "保固期限是多久" in Path(page).read_text("utf-8")
    assert project.cli("review", "--metric", "correctness", "--export", "a.csv", "--json")["items"]
