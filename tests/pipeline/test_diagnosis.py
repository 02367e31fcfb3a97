import pytest

ANIMALS = "otter heron badger lynx marten stoat plover curlew bittern osprey".split()  # noqa: SIM905


def document(animal):
    return {"id": animal, "text": f"The {animal} nests near the {animal[::-1]} river."}


@pytest.fixture
def baseline(project):
    """The first five documents are asked about most."""
    rows = [
        {
            "id": f"{animal}{i}",
            "question": f"Where does the {animal} nest?",
            "reference": document(animal)["text"],
            "gold_ids": [animal],
        }
        for position, animal in enumerate(ANIMALS)
        for i in range(10 - position if position < 5 else 2)
    ]
    project.file("corpus.jsonl", list(map(document, ANIMALS)))
    retriever = {"path": "corpus.jsonl", "top_k": 1}
    return project.write(
        rows, ["recall@1", "exact_match"], retriever=retriever, generator={"model": "extractive"}, gate={}
    ).run()


def test_deleted_documents_fail_the_gate_and_head_the_list(project, baseline):
    project.file("corpus.jsonl", list(map(document, ANIMALS[5:])))
    summary = project.run()
    (comparison,) = summary["comparisons"]
    assert summary["verdict"] == "fail"
    assert [(row["source"], row["change"]) for row in comparison["documents"]] == [
        (name, "removed") for name in ANIMALS[:5]
    ]
    assert sum(row["loss"] for row in comparison["documents"]) == pytest.approx(0.8)
    assert (comparison["causes"]["old"]["retriever"], comparison["causes"]["new"]["retriever"]) == (0, 0.8)
    assert (
        project.cli("compare", baseline["run_id"], "latest", "--json")["documents"] == comparison["documents"]
    )
    assert "otter" in project.cli("compare", baseline["run_id"], "latest")


def test_a_changed_document_and_one_pushed_out_by_a_new_one_are_told_apart(project, baseline):
    corpus = [*map(document, ANIMALS), {"id": "spam", "text": "Otter nest. Otter nest."}]
    corpus[1]["text"] = "The heron nests somewhere."
    project.file("corpus.jsonl", corpus)
    summary = project.run()
    found = summary["comparisons"][0]["documents"]
    assert summary["causes"]["generator"] == 0
    assert [(row["source"], row["change"], row["by"]) for row in found] == [
        ("otter", "pushed_out", ["spam"]),
        ("heron", "changed", []),
    ]


def test_a_worse_generator_does_not_put_the_blame_on_retrieval(project, server, baseline):
    server.script = lambda request: "I don't know." if "otter" in request.text else "On the moon."
    summary = project.run({"generator": server.section()})
    (comparison,) = summary["comparisons"]
    assert (summary["verdict"], comparison["documents"]) == ("fail", [])
    assert comparison["causes"]["new"] == {"retriever": 0, "generator": 0.8, "refusal": 0.2, "unknown": 0}


def test_causes_are_not_compared_across_other_metrics(project, baseline):
    (comparison,) = project.run({"metrics": ["recall@1"]})["comparisons"]
    assert list(comparison["causes"]) == ["new"]
