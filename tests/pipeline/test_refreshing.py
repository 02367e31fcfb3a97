"""`questions refresh`, with a scripted model."""

import json
from dataclasses import asdict

import pytest
from support.shop import Shop
from support.stand_in import error

from ragtide.errors import BadInput
from ragtide.questions.repairs import Repair
from ragtide.suite.loading import load_suite
from ragtide.tasks.apply_repairs import apply_repairs
from ragtide.tasks.propose_repairs import propose_repairs


def kinds(result):
    return sorted(repair["kind"] for repair in result["repairs"])


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_refreshed_set_is_sound_again_and_still_paired(project, server, language):
    shop = Shop(project, server, language)
    project.run()
    ids, before = list(shop.states()), shop.file.read_bytes()
    shop.change()
    shop.add(shop.names[4])
    files = shop.files()
    estimate = shop.refresh("--dry-run", "--json", "--price", "1,2")["usage"]
    assert (shop.files(), server.requests) == (files, [])

    result = shop.refresh("--json")
    assert kinds(result) == ["add", "move", "rewrite"]
    assert 0 < len(server.requests) <= estimate["calls"]
    assert estimate["cost"] > 0
    lines, old = shop.file.read_bytes().splitlines(), before.splitlines()
    assert (lines[0], lines[3]) == (old[0], old[3])
    _, moved, rewritten, _, added = map(json.loads, lines)
    assert moved == shop.rows[1] | {"gold_ids": ["renamed.md"]}
    assert (rewritten["reference"], rewritten["written_by"]) == ("99", "openai/stand-in")
    assert added["gold_ids"] == [shop.names[4]]
    assert shop.states() == dict.fromkeys([*ids, added["id"]], "intact") | {ids[3]: "gone"}
    assert (project.folder / ".ragtide-refresh/questions.jsonl.1").read_bytes() == before

    summary = project.run()
    assert summary["comparisons"][0]["paired"]
    assert summary["comparisons"][0]["items"] == {"matched": 3, "only_old": 1, "only_new": 2}
    assert summary["questions"]["states"] == {"intact": 4, "gone": 1}
    files, calls = shop.files(), len(server.requests)
    assert "--drop-gone removes it" in " ".join(shop.refresh().split())
    assert (shop.files(), len(server.requests)) == (files, calls)
    assert shop.refresh("--drop-gone", "--json")["copies"][0].endswith("questions.jsonl.2")
    assert shop.states() == dict.fromkeys([*ids[:3], added["id"]], "intact")


def test_a_document_is_new_since_the_first_run_that_asked_the_set_however_late(project, server, monkeypatch):
    monkeypatch.setattr("ragtide.questions.coverage._FEW", 1)
    shop = Shop(project, server)
    project.file("questions.jsonl", [shop.rows[0] | {"question": "Another set?"}])
    project.run()
    project.file("questions.jsonl", shop.rows)
    for name in shop.names[4:]:
        shop.add(name)
        project.run()
    assert propose_repairs(load_suite(project.suite), dry=True).new_documents == shop.names[5:]


def test_a_rejected_drop_leaves_later_turns_their_repairs_and_changed_documents_refuse_all(project, server):
    shop = Shop(project, server)
    project.file("questions.jsonl", [shop.rows[n] | {"conversation_id": "c"} for n in (0, 3, 2)])
    shop.change()
    suite = load_suite(project.suite)
    proposal = propose_repairs(suite, "offer", add=0)
    assert [repair.kind for repair in proposal.repairs] == ["rewrite", "drop"]
    shop.add(shop.names[3])
    with pytest.raises(BadInput, match="the documents changed"):
        apply_repairs(suite, proposal)
    (shop.docs / shop.names[3]).unlink()
    apply_repairs(suite, proposal)
    assert list(shop.states().values()) == ["intact"]


def test_moves_are_made_without_a_model_and_the_rest_waits_for_one(project, server):
    shop = Shop(project, server, judge=None)
    shop.change()
    shop.add(shop.names[4])
    result = shop.refresh("--json")
    assert kinds(result) == ["move"]
    assert "--model" in result["notes"][-1]
    model = ["--set", "judge.model=openai/stand-in", "--set", f"judge.base_url={server.url}"]
    server.script = lambda _: error(401)
    shop.refresh(*model, status=3)
    server.script = shop.reply
    assert kinds(shop.refresh("--json", *model)) == ["add", "rewrite"]


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ({"evidence": ["Every lantern is covered for 99 months."]}, "a quote is not in the document"),
        ({"reference": "31"}, "a second look"),
        ({"reference": "", "evidence": []}, "do not answer it"),
    ],
)
def test_a_rewrite_that_fails_its_checks_leaves_the_row(project, server, reply, why):
    shop = Shop(project, server)
    shop.change()
    shop.rewritten = lambda sound: sound | reply
    assert why in shop.refresh("--json")["left"][0]["why"]
    assert json.loads(shop.file.read_text().splitlines()[2]) == shop.rows[2]


def test_any_subset_is_applied_and_nothing_is_paid_for_twice(project, server):
    shop = Shop(project, server)
    shop.change()
    suite = load_suite(project.suite, {}, None)
    proposal, calls = propose_repairs(suite), len(server.requests)
    _, rewrite = [Repair(**json.loads(json.dumps(asdict(repair)))) for repair in proposal.repairs]
    assert propose_repairs(suite).repairs[1] == rewrite
    apply_repairs(suite, proposal, [rewrite.id])
    assert list(shop.states().values()) == ["intact", "moved", "intact", "gone"]
    assert len(server.requests) == calls
    with pytest.raises(BadInput, match="changed meanwhile"):
        apply_repairs(suite, proposal)


def test_a_budget_stops_it_before_anything_is_written(project, server):
    shop = Shop(project, server)
    shop.change()
    before = shop.file.read_bytes()
    assert "budget" in shop.refresh("--price", "1,1", "--budget", "0.00001", status=3)
    assert shop.file.read_bytes() == before


def test_a_sample_is_not_filled_up_and_a_document_stays_new_through_a_run(project, server):
    shop = Shop(project, server)
    project.file("questions.jsonl", shop.rows[:1])
    assert "--add N" in shop.refresh("--json")["notes"][0]
    project.run()
    (shop.docs / shop.names[1]).rename(shop.docs / "renamed.md")
    assert "nothing to repair" in shop.refresh()
    shop.add(shop.names[4])
    shop.add(shop.names[5])
    project.run()
    result = shop.refresh("--json")
    assert (sorted(result["new_documents"]), kinds(result)) == (sorted(shop.names[4:]), ["add"])
    assert "nothing to repair" in shop.refresh()


def test_a_sample_gets_questions_when_asked_also_after_a_move(project, server):
    shop = Shop(project, server)
    project.file("questions.jsonl", shop.rows[1:2])
    shop.change()
    assert kinds(shop.refresh("--json")) == ["move"]
    assert kinds(shop.refresh("--json", "--add", "1")) == ["add"]
    assert kinds(shop.refresh("--json", "--add", "1")) == []


def test_a_dropped_turn_takes_the_later_ones_along(project, server):
    shop = Shop(project, server)
    turns = [shop.rows[at] | {"conversation_id": "c"} for at in (0, 3, 1)]
    project.file("questions.jsonl", [*turns, shop.rows[2]])
    ids = list(shop.states())
    (shop.docs / shop.names[3]).unlink()
    assert shop.refresh("--drop-gone", "--json")["repairs"][0]["old"]["items"] == ids[1:3]
    assert list(shop.states()) == [ids[0], ids[3]]


def test_a_csv_file_on_s3_is_repaired_under_its_own_column_names(project, server, bucket):
    shop = Shop(project, server)
    rows = [
        f"{one['question']};{one['reference']};{one['gold_ids'][0]};{one['evidence'][0]};"
        for one in shop.rows
    ]
    before = "\r\n".join(["問題;want;gold_id;證據;written_by", *rows])
    (bucket / "set/a.csv").write_bytes(before.encode())
    shop.change()
    options = ("--set", f"dataset={bucket / 'set'}", "--set", "columns.reference=want", "--json")
    assert kinds(shop.refresh(*options)) == ["move", "rewrite"]
    after = before.replace(rows[2], rows[2].replace("31", "99") + "openai/stand-in")
    assert (bucket / "set/a.csv").read_bytes().decode() == after.replace(shop.names[1], "renamed.md")
    assert (bucket / "set/.ragtide-refresh/a.csv.1").read_bytes().decode() == before
    assert kinds(shop.refresh(*options)) == []


def test_a_format_that_cannot_be_rewritten_costs_nothing(project, server):
    shop = Shop(project, server)
    path = project.file("set.json", json.dumps(shop.rows))
    shop.change()
    said = shop.refresh("--set", f"dataset={path}", status=2)
    assert "renamed.md" in said
    assert "by hand" in project.stderr
    assert (json.loads(path.read_text()), server.requests) == (shop.rows, [])


def test_an_undone_refresh_can_be_made_again_for_nothing(project, server):
    shop = Shop(project, server)
    shop.add(shop.names[4])
    before = shop.file.read_bytes()
    shop.refresh()
    after, calls = shop.file.read_bytes(), len(server.requests)
    shop.file.write_bytes(before)
    assert kinds(shop.refresh("--json")) == ["add"]
    assert (shop.file.read_bytes(), len(server.requests)) == (after, calls)
    assert "nothing to repair" in shop.refresh()


def test_a_document_whose_call_failed_stays_new(project, server):
    shop = Shop(project, server)
    shop.add(shop.names[4])
    shop.add(shop.names[5])
    server.script = lambda sent: error(400) if "hammock" in str(sent.messages) else shop.reply(sent)
    assert "add" in kinds(shop.refresh("--json"))
    server.script = shop.reply
    result = shop.refresh("--json")
    assert (result["new_documents"], kinds(result)) == (["hammock.md"], ["add"])


def test_a_question_is_not_dropped_because_its_file_cannot_be_read(project, server):
    shop = Shop(project, server)
    project.file("questions.jsonl", [*shop.rows[:3], shop.rows[3] | {"gold_ids": ["blanket.docx"]}])
    (shop.docs / shop.names[3]).rename(shop.docs / "blanket.docx")
    result = shop.refresh("--drop-gone", "--json")
    assert kinds(result) == []
    assert "blanket.docx was skipped" in result["left"][0]["why"]


def test_a_rewrite_from_one_of_two_documents_leaves_the_row(project, server):
    shop = Shop(project, server)
    one, other = shop.rows[0], shop.rows[2]
    project.file("questions.jsonl", [{name: one[name] + other[name] for name in one}])
    shop.change()
    assert "leaves out a document" in shop.refresh("--json")["left"][0]["why"]


def test_a_stopped_write_is_not_charged_to_a_refresh(project, server):
    shop = Shop(project, server)
    options = ("--price", "100,100", "--budget", "0.2")
    project.cli("questions", "write", project.suite, "-o", "more.jsonl", "--direct", *options, status=3)
    calls = len(server.requests)
    shop.change()
    assert shop.refresh("--json", *options)["usage"]["calls"] == len(server.requests) - calls > 0
