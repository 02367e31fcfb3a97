import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.samples import answered
from typer.testing import CliRunner

from ragtide.cli.main import app
from ragtide.errors import BadInput
from ragtide.history.store import Store
from ragtide.suite import library
from ragtide.suite.dimensions import PRESETS


def dimensions(*arguments):
    return json.loads(
        CliRunner().invoke(app, ["dimensions", *arguments, "--json"], catch_exceptions=False).stdout
    )


@pytest.fixture
def stocked(project):
    project.file("tone.toml", 'name = "語氣-標籤"\npreset = "sentiment"\ndescription = "語氣"')
    project.file(
        "more.toml", '[dimensions.Quality]\ntype = "llm_score"\n[dimensions.same]\ntype = "string_match"'
    )
    dimensions("add", "tone.toml")
    dimensions("add", "more.toml")
    return project


def test_list_searches_filters_and_sorts(stocked):
    def names(*options):
        return [row["name"] for row in dimensions("list", *options)]

    assert names() == ["Quality", "same", "語氣-標籤"]
    assert names("--sort", "oldest")[0] == "語氣-標籤"
    assert (names("--search", "qual"), names("--search", "语气")) == (["Quality"], ["語氣-標籤"])
    assert names("--type", "llm_score", "--type", "string_match") == ["Quality", "same"]
    assert "語氣-標籤" in stocked.cli("dimensions", "list")
    assert "threshold: 3" in stocked.cli("dimensions", "show", "Quality")


def test_edit_renames_switches_preset_and_goes_back_to_its_prompt(stocked):
    edited = dimensions("edit", "語氣-標籤", "--set", "prompt=Mine ${output}", "--rename", "tone")
    assert (edited["name"], edited["prompt"], edited["version"]) == ("tone", "Mine ${output}", 2)
    assert dimensions("edit", "tone", "--reset-prompt")["prompt"] == PRESETS["sentiment"]["prompt"]
    switched = dimensions("edit", "tone", "--preset", "standard_match")
    assert {key: switched[key] for key in PRESETS["standard_match"]} == PRESETS["standard_match"]
    assert (switched["description"], switched["created_at"]) == ("語氣", edited["created_at"])
    stocked.file("change.toml", "threshold = 4")
    assert dimensions("edit", "Quality", "change.toml")["threshold"] == 4


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["add", "more.toml"], "already has"),
        (["edit", "same", "--rename", "Quality"], "already has"),
        (["edit", "same", "--rename", "x" * 21], "at most 20"),
        (["edit", "same", "--set", "type=similarity"], "cannot change"),
        (["edit", "Quality", "--preset", "sentiment"], "not for the type"),
        (["edit", "Quality", "--set", "prompt=none"], "at least one variable"),
        (["edit", "same", "--reset-prompt"], "no preset"),
        (["delete", "sane"], 'Did you mean "same"'),
    ],
)
def test_a_refused_change_leaves_the_library_as_it_was(stocked, arguments, expected):
    before = dimensions("list")
    with pytest.raises(BadInput, match=expected):
        dimensions(*arguments)
    assert dimensions("list") == before


def test_an_edit_applies_from_the_next_run_and_past_runs_keep_their_version(stocked, server):
    stocked.write(answered(2), ["Quality"], judge=server.section())
    first = stocked.run()
    dimensions("edit", "Quality", "--set", "prompt=Edited ${output}")
    second = stocked.run()
    assert "Edited" in server.requests[-1].text
    assert first["metrics"]["Quality"]["signature"] != second["metrics"]["Quality"]["signature"]
    assert stocked.cli("show", first["run_id"], "--json") == first
    assert first["settings"]["dimensions"]["Quality"]["prompt"] == PRESETS["overall_quality"]["prompt"]


def test_a_dimension_cannot_go_while_a_suite_uses_it(stocked):
    stocked.write(answered(1), ["same"])
    elsewhere = stocked.file(
        "far/suite.toml", 'name = "far"\ndataset = "../questions.jsonl"\nmetrics = ["same"]'
    )
    stocked.cli("run", elsewhere, "--direct", "--store", stocked.store)
    for arguments in (["delete", "same"], ["edit", "same", "--rename", "other"]):
        with pytest.raises(BadInput, match=r"in use by: far \(.*\), test \(.*`metrics`"):
            dimensions(*arguments)
    stocked.write(answered(1), ["fuzzy"])
    elsewhere.unlink()
    assert dimensions("show", "same")["used_by"] == ["far"]
    assert dimensions("delete", "same", "--release", "far") == {"deleted": "same"}
    assert stocked.scores("same") == {"q0": 0}


def test_changes_made_at_the_same_time_all_land(project):
    with ThreadPoolExecutor(8) as threads:
        list(
            threads.map(
                lambda i: library.add(Store(project.store), "", {f"d{i}": {"type": "string_match"}}),
                range(16),
            )
        )
    assert len(dimensions("list")) == 16
