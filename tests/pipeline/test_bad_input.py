import pytest
from support.samples import answered

from ragtide.errors import BadInput

FOLDER = {"kind": "folder", "path": "docs"}
QUESTION = [{"question": "When?", "gold_ids": ["nowhere.md"]}]


@pytest.mark.parametrize(
    ("rows", "metrics", "sections", "expected"),
    [
        (answered(1), ["faithfullness"], {}, 'Did you mean "faithfulness"'),
        (answered(1), ["recall@0"], {}, "unknown metric"),
        (answered(1), [], {}, "metrics"),
        (answered(1), ["faithfulness"], {"judge": None}, "needs a judge"),
        (
            answered(1),
            ["bleu"],
            {"retriever": FOLDER | {"topk": 3}},
            'retriever: unknown key "topk". Did you mean "top_k"',
        ),
        (
            answered(1),
            ["bleu"],
            {"retriever": FOLDER | {"chunk_size": 50, "chunk_overlap": 50}},
            "smaller than",
        ),
        (
            answered(1),
            ["bleu"],
            {"retriever": FOLDER | {"path": "absent"}},
            "absent: there is no such folder",
        ),
        (answered(1), ["bleu"], {"sample": {"size": 0}}, "sample.size"),
        (answered(1), ["bleu"], {"sample": {"by": ["topic"]}}, 'no column "topic"'),
        (answered(1), ["bleu"], {"dataset": "absent.jsonl"}, "absent.jsonl: No such file"),
        (answered(1), ["correctness"], {"judge": {"model": "gpt-4o"}}, "openai/NAME"),
        (answered(1), ["correctness"], {"judge": {"model": "openai/gpt-4o"}}, "OPENAI_API_KEY"),
        (answered(1), ["bleu"], {"generator": {"model": "openai/m", "prompt": "${questoin}"}}, '"question"'),
        ([], ["bleu"], {}, "no questions"),
        (QUESTION, ["rouge_l"], {}, 'no row has a reference, which "rouge_l" needs'),
        (QUESTION, ["faithfulness"], {}, "no row has contexts"),
        (QUESTION, ["faithfulness"], {"generator": None, "retriever": FOLDER}, "no row has an answer"),
        (QUESTION, ["completeness"], {"generator": {"model": "extractive"}}, "which the generator needs"),
        (QUESTION, ["recall@6"], {"retriever": FOLDER}, "top_k is 5"),
        (QUESTION, ["mrr"], {"retriever": FOLDER | {"search": "hybrid"}}, "none of the gold_ids"),
        (answered(1, gold_ids=["a"]), ["mrr"], {}, "contexts with sources"),
    ],
)
def test_bad_input_is_refused_before_any_call(project, server, rows, metrics, sections, expected):
    project.file("docs/a.md", "Some text.")
    sections = dict.fromkeys(("generator", "judge", "embedder"), server.section()) | sections
    project.write(rows, metrics)
    settings = {key: value for key, value in sections.items() if value is not None}
    with pytest.raises(BadInput, match=expected):
        project.run(settings)
    assert not server.requests
    assert set(project.store.glob("*/*")) <= {project.store / "work/documents"}


def test_the_command_exits_2_with_a_plain_message(project):
    project.write('{"question": "Q"}\n{oops\n', ["bleu"])
    assert "line 2" in project.cli("run", "ragtide.toml", status=2, own_process=True)
    assert len(project.stderr.splitlines()) <= 2
    assert "absent.toml" in project.cli("run", "absent.toml", status=2)
    assert "--metric" in project.cli("run", "questions.jsonl", status=2)
    assert "KEY=VALUE" in project.cli("run", "ragtide.toml", "--set", "oops", status=2)
    project.file("ragtide.toml", "name = \n")
    assert "line 1" in project.cli("run", "ragtide.toml", status=2)


@pytest.mark.parametrize(
    "judge",
    [
        {"api_key_env": "sk-secret-1"},
        {"api_key": "sk-secret-1"},
        {"base_url": "http://u:sk-secret-1@127.0.0.1/v1"},
    ],
)
def test_a_key_in_the_suite_is_refused_without_being_repeated(project, judge):
    with pytest.raises(BadInput) as error:
        project.write(answered(1), ["correctness"], judge={"model": "openai/m", **judge}).run()
    assert "sk-secret" not in str(error.value)
