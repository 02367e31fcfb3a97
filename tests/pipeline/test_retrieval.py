import pytest
from fpdf import FPDF
from support.stand_in import error

from ragtide.errors import Stopped

FOLDER = {"kind": "folder", "path": "docs", "top_k": 2}


def asking(**gold):
    return [{"id": source, "question": question, "gold_ids": [source]} for source, question in gold.items()]


def test_every_kind_of_document_is_found_under_its_source(project):
    pdf = FPDF()
    for line in ("A cover page.", "Penguins huddle for warmth."):
        pdf.add_page()
        pdf.set_font("helvetica")
        pdf.cell(text=line)
    project.file("docs/birds.PDF", bytes(pdf.output()))
    project.file("docs/a/refunds.md", "# Refunds\nWe refund within a week.")
    project.file("docs/big5.txt", "會員點數的有效期限是十八個月，逾期自動失效。".encode("big5"))
    project.file(
        "docs/page.html",
        "<style>p{color:red}</style><script>penguins()</script><p>Tea &amp; <b>sc</b>ones</p>",
    )
    project.file("docs/corpus.jsonl", [{"id": 7, "title": "Volcanoes", "text": "They erupt."}])
    project.file("docs/photo.png", b"\x89PNG")
    project.file("docs/.hidden/notes.md", "Penguins penguins huddle.")
    gold = {
        "birds.PDF": "Why do penguins huddle?",
        "a/refunds.md": "When am I refunded?",
        "big5.txt": "会员点数多久过期？",
        "page.html": "Are there scones?",
        "7": "What is a volcano?",
    }
    summary = project.write(asking(**gold), ["recall@1"], retriever=FOLDER).run()
    assert project.scores("recall@1") == dict.fromkeys(gold, 1)
    assert project.sql("select text from contexts where source = 'page.html'") == [{"text": "Tea & scones"}]
    assert "photo.png" in summary["notices"][0]
    assert project.sql("from answers") == []


def test_chunks_keep_to_their_size_overlap_and_lose_nothing(project):
    words = [f"word{i}" for i in range(100)]
    project.file("docs/a.txt", " ".join(words))
    retriever = FOLDER | {"chunk_size": 100, "chunk_overlap": 30, "top_k": 50}
    project.write(asking(**{"a.txt": "word"}), ["mrr"], retriever=retriever).run()
    chunks = [row["text"] for row in project.sql("from contexts")]
    found = " ".join(chunks).split()
    assert max(map(len, chunks)) <= 100
    assert set(found) == set(words)
    assert len(found) > 1.2 * len(words)


def test_a_question_that_matches_nothing_scores_zero_without_a_call(project, server):
    project.file("docs/a.md", "Apples.")
    rows = [{"question": question, "reference": "x", "gold_ids": "a.md"} for question in ("Zebras?", "???")]
    metrics = ["mrr", "context_relevance", "context_coverage"]
    summary = project.write(rows, metrics, retriever=FOLDER, judge=server.section()).run()
    assert [(row["mean"], row["scored"]) for row in summary["metrics"].values()] == [(0, 2)] * 3
    assert not server.requests


def test_a_follow_up_is_searched_with_the_earlier_questions(project):
    project.file("docs/frame.md", "The frame lasts five years.")
    rows = [
        {"id": q, "question": q, "conversation_id": "c", "gold_ids": ["frame.md"]}
        for q in ("Frame?", "How so?")
    ]
    project.write(rows, ["mrr"], retriever=FOLDER).run()
    assert project.scores("mrr")["How so?"] == 1
    project.run({"retriever.use_history": False})
    assert project.scores("mrr")["How so?"] == 0


def test_the_dataset_is_not_searched_when_it_lies_among_the_documents(project):
    project.file("a.md", "Apples.")
    project.write([{"id": "q", "text": "Apples?", "question": "Apples?", "gold_ids": ["a.md"]}], ["mrr"])
    runs = [project.run({"retriever": FOLDER | {"path": "."}}) for _ in range(2)]
    assert {row["source"] for row in project.sql("from contexts")} == {"a.md"}
    assert runs[0]["kb_version"] == runs[1]["kb_version"]


@pytest.mark.parametrize("search", ["semantic", "hybrid"])
def test_meaning_is_found_without_shared_words_in_both_languages(project, search):
    project.file("docs/pets.md", "Dogs and cats are welcome in all rooms.")
    project.file("docs/food.md", "早餐每天七點開始供應。")
    project.file("docs/cars.md", "Parking costs ten dollars per night.")
    gold = {
        "pets.md": "我可以帶寵物嗎？",
        "food.md": "What time is breakfast?",
        "cars.md": "Where do I leave my vehicle?",
    }
    project.write(asking(**gold), ["recall@1"], retriever=FOLDER | {"search": search}).run()
    assert project.scores("recall@1") == dict.fromkeys(gold, 1)


def test_remote_embeddings_are_paid_for_once_and_fail_item_by_item(project, server):
    project.file("docs/corpus.jsonl", [{"id": f"d{i}", "text": f"topic{i} alone"} for i in range(25)])
    rows = [
        row | {"answer": "a b", "reference": "a c"}
        for row in asking(d3="topic3", d21="topic21", d4="endless")
    ]
    server.script = lambda r: error(400, "maximum context length") if "endless" in r.body["input"] else None
    project.write(
        rows, ["mrr", "cosine"], retriever=FOLDER | {"search": "semantic"}, embedder=server.section()
    )
    assert project.run()["stages"]["embed"]["input_tokens"] == 29
    assert project.scores("mrr") == {"d3": 1, "d21": 1, "d4": None}
    assert project.scores("mrr", "status")["d4"] == "failed"
    assert set(project.scores("cosine").values()) == {0.5}
    server.requests.clear()
    project.run()
    assert [request.body["input"] for request in server.requests] == [["endless"]]
    project.file("docs/new.md", "endless")
    with pytest.raises(Stopped, match="could not be embedded"):
        project.run()
