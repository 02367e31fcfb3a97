import asyncio
import json
import random

import pytest
from support.question_writer import QuestionWriter, blocks, stage_of
from support.stand_in import error


@pytest.fixture
def write(project, server):
    def command(model, *options, status=0, source="docs"):
        if not (project.folder / "docs").exists():
            for name, text in model.documents.items():
                project.file(f"docs/{name}", text)
        server.script = model or server.script
        connection = ["--model", "openai/stand-in", "--set", f"judge.base_url={server.url}"]
        return project.cli("questions", "write", source, *connection, "--direct", *options, status=status)

    return command


def rows_of(project, name="questions.jsonl"):
    return list(map(json.loads, (project.folder / name).read_text("utf-8").splitlines()))


@pytest.mark.parametrize("language", ["en", "zh"])
def test_documents_become_a_set_that_runs_and_is_intact(project, server, write, language):
    model = QuestionWriter(language)
    for name, text in model.documents.items():
        project.file(f"docs/{name}", text)
    assert "ragtide questions write ragtide.toml" in project.cli("init", "--docs", "docs")
    summary = write(model, "-n", 10, "--json", source="ragtide.toml")
    rows = rows_of(project)
    assert len(rows) == summary["written"] == 10 and len(summary["categories"]) == 5
    assert summary["calls"] == len(server.requests) <= 30
    assert {row["written_by"] for row in rows} == {"openai/stand-in"}
    states = {row["id"]: row["state"] for row in project.cli("questions", "check", "--json")}
    assert {states[row["id"]] for row in rows if row.get("answerable", True)} == {"intact"}
    project.run({"metrics": ["recall@5", "evidence_recall@5"]})
    assert sum(value is not None for value in project.scores("evidence_recall@5").values()) == 9


@pytest.mark.parametrize(
    ("language", "kind", "stage", "change", "reason"),
    [
        ("en", "fact", "draft", {"question": ""}, "nothing to ask"),
        ("en", "fact", "draft", {"evidence": ["Everything is free on Sundays."]}, "not in the document"),
        ("zh", "fact", "draft", {"evidence": ["所有商品星期日一律免費。"]}, "not in the document"),
        ("zh", "fact", "draft", {"question": "这个东西坏了怎么办？"}, "language or script"),
        ("en", "fact", "draft", {"reference": "very " * 60}, "not short"),
        ("en", "fact", "draft", {"question": "According to the text, how long?"}, "without the passage"),
        ("en", "fact", "draft", {"reference": "99"}, "second look"),
        ("en", "fact", "review", {"stands_alone": False}, "without the passage"),
        ("zh", "fact", "review", {"answerable": False}, "second look"),
        ("en", "two_documents", "review", {"needs_both": False}, "is enough"),
        ("zh", "unanswerable", "review", {"answerable": True}, "the documents answer it"),
    ],
)
def test_a_faulty_draft_is_dropped_with_its_reason(project, write, language, kind, stage, change, reason):
    model = QuestionWriter(language, **{stage: lambda reply: reply | change})
    assert reason in write(model, "-n", 1, "--mix", kind, status=3)
    assert not (project.folder / "questions.jsonl").exists()


def test_a_copied_question_is_dropped(write):
    model = QuestionWriter(draft=lambda reply: reply | {"question": reply["evidence"][0] + " Really?"})
    assert "copies the passage's wording" in write(model, "-n", 1, status=3)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_model_that_repeats_itself_gives_a_shortfall(project, server, write, language):
    question = {"en": "How long is the cover?", "zh": "壞了多久內能修？"}[language]
    model = QuestionWriter(language, draft=lambda reply: reply | {"question": question})
    said = write(model, "-n", 6, "--mix", "fact")
    assert len(rows_of(project)) == 1 and "5 short of the 6" in said and "repeats another" in said
    assert len(server.requests) <= 20


def test_a_tiny_corpus_gives_what_it_has(server, write):
    summary = write(QuestionWriter(), "-n", 200, "--mix", "fact", "--json")
    assert (summary["written"], summary["shortfall"], summary["exhausted"]) == (18, 182, True)
    assert len(server.requests) <= 3 * 18


def test_a_model_without_valid_json_stops_early(server, write):
    assert "no valid JSON" in write(QuestionWriter(draft=lambda _: "Sure!"), "-n", 200, status=3)
    assert len(server.requests) == 15


def test_the_second_look_is_blind_and_other_wordings_are_compared(server, write):
    model = QuestionWriter(review=lambda reply: reply | {"answer": f"It is {reply['answer']}."})
    assert write(model, "-n", 4, "--mix", "fact", "--json")["dropped"] == {}
    assert list(map(stage_of, server.requests)) == ["draft"] * 4 + ["review"] * 4 + ["compare"]
    assert not any("reference" in request.text for request in server.requests[4:8])
    assert len({blocks(request, "passage")[0] for request in server.requests[:4]}) == 4


def test_a_near_miss_is_tried_against_other_documents_and_copies_are_gold(project, server, write):
    model = QuestionWriter()
    kettle = model.documents["kettle.md"]
    model.documents = {"a.md": kettle, "b.md": kettle}
    write(model, "-n", 1)
    assert sorted(rows_of(project)[0]["gold_ids"]) == ["a.md", "b.md"]
    project.file("docs/c.md", "Ada invented it.")
    write(model, "-n", 1, "--mix", "unanswerable", "--force")
    assert "Ada invented it." in blocks(server.requests[-1], "quote")


def test_a_budget_stops_it_and_nothing_is_paid_twice(project, server, write):
    model, options = QuestionWriter(), ["-n", 6, "--mix", "fact", "--price", "1000,1000", "--json"]
    estimate = write(model, *options, "--dry-run")
    assert estimate["calls"] == 13 and estimate["cost"] > 0
    assert not server.requests and not project.store.exists()
    for _ in range(2):
        assert "budget of 1 is used up" in write(model, *options, "--budget", 1, status=3)
        assert 0 < len(server.requests) <= 9
    summary = write(model, *options, "--budget", 5)
    assert summary["calls"] == len(server.requests) == 12 and summary["cost"] == pytest.approx(1.32)
    assert "already exists" in write(model, *options, status=2)

    project.file("docs/kettle.md", model.documents["kettle.md"].replace("Each kettle", "No kettle"))
    assert write(model, *options, "--force")["calls"] == 2
    assert not any("Each kettle" in str(row) for row in rows_of(project))


def test_failed_calls_are_counted_and_replaced(server, write):
    model = QuestionWriter(draft=lambda reply: error(400) if "ladder" in reply["question"] else reply)
    summary = write(model, "-n", 6, "--mix", "fact", "--json")
    assert summary["written"] == 6 and summary["failed"] == summary["dropped"]["call_failed"] >= 1


def test_requests_do_not_depend_on_the_order_of_replies(project, server, write):
    model, sent = QuestionWriter(), []

    async def shuffled(request):
        await asyncio.sleep(random.random() / 200)
        return model(request)

    shuffled.documents = model.documents
    project.file("real.txt", "kettle broke, what now\n")
    for name in "ab":
        write(shuffled, "-n", 14, "-o", f"{name}.jsonl", "--store", name, "--like", "real.txt")
        assert blocks(server.requests[0], "style") == ["kettle broke, what now"]
        sent.append(sorted(request.text for request in server.requests))
        server.requests.clear()
    assert sent[0] == sent[1] and rows_of(project, "a.jsonl") == rows_of(project, "b.jsonl")


def test_mistakes_are_refused_before_any_call(project, server, write):
    for options, message in [
        (["--mix", "facts=1"], 'Did you mean "fact"'),
        (["--mix", "fact=-1"], "expected weights"),
        (["--budget", 1], "--price"),
        (["--price", "cheap"], "INPUT,OUTPUT"),
        (["-o", "set.csv"], "JSON Lines"),
        (["--like", "none.txt"], "none.txt"),
    ]:
        assert message in write(QuestionWriter(), *options, status=2)
    assert "needs a chat model" in project.cli("questions", "write", "docs", "--direct", status=2)
    assert "no document" in project.cli("init", "--docs", "nowhere", status=2)
    project.cli("init", "--docs", "docs")
    assert "read as documents" in write(None, "-o", "docs/set.jsonl", source="ragtide.toml", status=2)
    assert not server.requests


def test_one_long_document_is_drawn_by_section_and_a_table_keeps_its_header(project, server, write):
    rows = "\n".join(f"| Part number {n} | {n} euros |" for n in range(200))
    project.file("docs/all.md", f"# Spares\n\n| Part | Price |\n|---|---|\n{rows}")
    model = QuestionWriter()
    model.draft = lambda *_: {"evidence": [], "question": "", "reference": ""}
    write(model, "-n", 3, "--mix", "fact", status=3)
    first = server.requests[:3]
    assert len({blocks(request, "passage")[0] for request in first}) == 3
    assert {blocks(request, "heading")[0] for request in first} == {"all.md\nSpares\n| Part | Price |"}


def test_only_the_default_mix_gives_way_where_there_is_one_document(write):
    model = QuestionWriter()
    model.documents = {"all.md": "\n".join(model.documents.values())}
    assert "no passage" in write(model, "--mix", "two_documents", status=3)
    summary = write(model, "-n", 10, "--dry-run", "--json")
    assert (summary["drafts"], summary["exhausted"]) == (9, False)


def test_force_keeps_a_copy_of_the_old_set(project, write):
    file = project.file("questions.jsonl", [{"question": "Written by hand?"}])
    before = file.read_bytes()
    assert "questions.jsonl.1" in "".join(write(QuestionWriter(), "-n", 1, "--force").split())
    assert (project.folder / ".ragtide-refresh/questions.jsonl.1").read_bytes() == before != file.read_bytes()
