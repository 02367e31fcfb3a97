import json

import pytest

from ragtide.errors import BadInput

ROWS = [
    {
        "id": "007",
        "question": "退貨期限是幾天？",
        "reference": "收到商品後七天內",
        "answer": "收到商品後七天內",
    },
    {"id": "b", "question": "Version?", "reference": ["1.10", "one point ten"], "answer": "1.1"},
]
CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def message(*texts):
    return {"content": [{"text": text} for text in texts]}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("big5"),
        CLEAN.encode("gbk"),
        CLEAN.replace("\n", "\r\n\r\n  \n{}\n"),
        CLEAN.replace('"question"', '" Question"').replace('"id"', '"ID"').rstrip(),
        CLEAN.replace('"1.10"', "1.10"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(project, content):
    project.write(content, ["exact_match"]).run()
    assert project.scores("exact_match") == {"007": 1, "b": 0}
    assert project.sql("select question, reference from items") == [
        {"question": "退貨期限是幾天？", "reference": ["收到商品後七天內"]},
        {"question": "Version?", "reference": ["1.10", "one point ten"]},
    ]


def test_all_problems_are_reported_together_with_their_lines(project):
    lines = [
        '{"id": "a", "question": "Fine?"}',
        '{"question": "Broken',
        "",
        '{"reference": "x", "answerable": "maybe"}',
        '{"id": "a", "question": "Again?"}',
        "[1]",
        '{"conversationTurns": [{"prompt": {"content": [{"text": "Fine?"}]}}, {"prompt": "text"}]}',
        '{"question": "Half \\ud83d"}',
        '{"question": "Q", "contexts": [{"body": "x"}]}',
        "[" * 100_000,
    ]
    with pytest.raises(BadInput) as error:
        project.write("\n".join(lines), ["exact_match"]).run()
    found = [line.split(", line ")[1] for line in str(error.value).splitlines()]
    starts = [
        "2: this is not valid JSON",
        '4: "answerable"',
        '4: "question"',
        '5: the id "a" is already on line 1',
    ]
    starts += ["6: expected an object", "7: turn 2", "8: a \\u escape", '9: "contexts"', "10: this is nested"]
    assert [line[: len(start)] for line, start in zip(found, starts, strict=True)] == starts


def test_bedrock_conversations_keep_their_turns_passages_and_citations(project):
    passage = {"content": {"text": "Cover lasts 24 months."}, "location": {"s3Location": {"uri": "s3://b/k"}}}
    citation = {
        "generatedResponsePart": {
            "textResponsePart": {"text": "Two years.", "span": {"start": 5, "end": 99}}
        },
        "retrievedReferences": [passage, {"content": {"text": "Never retrieved."}}],
    }
    first = {
        "prompt": message("How long is the warranty?"),
        "referenceResponses": [message("24 months."), message("Two years.")],
        "output": {
            "text": "Two years.",
            "retrievedPassages": {"retrievalResults": [passage]},
            "citations": [citation],
        },
    }
    second = {
        "prompt": message("Abroad?"),
        "referenceResponses": [message("One.")],
        "output": {"text": "None."},
    }
    older = {"prompt": message("Old?"), "referenceContexts": [message("Truth.")]}
    older["output"] = {"retrievedResults": {"retrievalResults": [{"name": "faq", "content": {"text": "P"}}]}}
    lines = [{"conversationTurns": turns} for turns in ([first, second], [first], [older])]
    summary = project.write(lines, ["exact_match"]).run()
    assert (summary["population"], summary["items"]) == (3, 4)
    assert list(project.scores("exact_match").values()) == [1, 0, 1, None]
    items = project.sql("select turn, reference from items")
    assert [item["turn"] for item in items] == [1, 2, 1, 1]
    assert items[3]["reference"] == ["Truth."]
    assert [row["source"] for row in project.sql("from contexts")] == ["s3://b/k", "s3://b/k", "faq"]
    assert [cited["rank"] for cited in project.sql("from answers")[0]["citations"]] == [1, None]


def test_columns_can_be_named_and_the_rest_become_tags(project):
    rows = [{"Frage": "Warum?", "reference": "a", "answer": "a", "level": 3}]
    with pytest.raises(BadInput, match=r'no "question" column, only Frage.*\n\[columns\]'):
        project.write(rows, ["exact_match"]).run()
    project.write(rows, ["exact_match"], columns={"question": "Frage"}).run()
    assert project.sql("select question, tags['level'] as level from items") == [
        {"question": "Warum?", "level": "3"}
    ]


def test_a_lone_item_does_not_join_a_conversation_of_the_same_name(project):
    rows = [{"id": "1", "question": "A"}, {"id": "2", "question": "B", "conversation_id": "1"}]
    summary = project.write([row | {"reference": "a", "answer": "a"} for row in rows], ["fuzzy"]).run()
    assert summary["population"] == 2


def test_a_missing_input_is_not_applicable_but_an_empty_answer_scores_zero(project):
    rows = [{"reference": "a", "answer": "a"}, {"reference": "", "answer": "a"}, {"reference": "a"}]
    rows.append({"reference": "a", "answer": ""})
    project.write([{"id": str(i), "question": "Q", **row} for i, row in enumerate(rows)], ["rouge_l"]).run()
    assert project.scores("rouge_l") == {"0": 1, "1": None, "2": None, "3": 0}


def test_a_contexts_source_may_be_in_its_metadata(project):
    context = {"page_content": "t ~{ab~}", "id": "chunk-1", "metadata": {"source": "a"}, "score": "nan"}
    project.write([{"question": "Q", "gold_ids": "a", "contexts": [context]}], ["mrr"]).run()
    assert project.sql("select text, source, score from contexts") == [
        {"text": "t ~{ab~}", "source": "a", "score": None}
    ]
