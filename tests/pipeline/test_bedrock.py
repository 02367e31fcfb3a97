import json

import pytest
from support.fake_bedrock import passage, refusal, said, usual
from support.samples import answered

from ragtide.errors import BadInput, Stopped

KB = {"kind": "bedrock", "knowledge_base": "KB12345678", "rate": 1000}
MODEL = {"model": "bedrock/amazon.nova-pro-v1:0"}
WHOLE = MODEL | {"api": "retrieve_and_generate"}
ARN = "arn:aws:bedrock:eu-west-1:111122223333:provisioned-model/abc123"


def asked(count, **columns):
    return answered(count, **{"answer": None, "contexts": None, "gold_ids": ["s3://kb/1.md"], **columns})


def test_retrieve_sends_its_settings_and_follows_pages(project, bedrock):
    def script(_, parameters):
        page = int(parameters.get("nextToken", 0))
        return {
            "retrievalResults": [passage(f"Passage {page}.", f"s3://kb/{page}.md")],
            "nextToken": str(page + 1),
        }

    bedrock.script = script
    wanted = {"equals": {"key": "lang", "value": "zh"}}
    retriever = KB | {"top_k": 10, "search": "HYBRID", "filter": wanted, "rerank": {"model": ARN, "top_k": 3}}
    assert project.write(asked(1), ["mrr"], retriever=retriever).run()["metrics"]["mrr"]["mean"] == 0.5
    search = bedrock.calls("Retrieve")[0]["retrievalConfiguration"]["vectorSearchConfiguration"]
    assert (search["numberOfResults"], search["overrideSearchType"], search["filter"]) == (
        10,
        "HYBRID",
        wanted,
    )
    assert search["rerankingConfiguration"]["bedrockRerankingConfiguration"]["numberOfRerankedResults"] == 3
    assert len(bedrock.log) == len(project.sql("from contexts")) == 3


def test_every_kind_of_location_is_a_source_and_results_need_no_text(project, bedrock):
    keys = {"s3": "uri", "web": "url", "confluence": "url", "salesforce": "url", "sharePoint": "url"}
    keys |= {
        "customDocument": "id",
        "kendraDocument": "uri",
        "sql": "query",
        "oneDrive": "url",
        "googleDrive": "url",
    }
    results = [
        {
            "content": {"type": "IMAGE"},
            "location": {"type": kind.removesuffix("Document").upper(), f"{kind}Location": {key: kind}},
        }
        for kind, key in keys.items()
    ]
    row = {"content": {"type": "ROW", "row": [{"columnName": "price", "columnValue": "5"}]}}
    replies = {"Question 0?": results, "Question 1?": [row], "Question 2?": []}
    bedrock.script = lambda name, p: (
        {"retrievalResults": replies[p["retrievalQuery"]["text"]]} if name == "Retrieve" else None
    )
    project.write(
        asked(3, gold_ids=["web"]), ["mrr", "context_relevance"], retriever=KB | {"top_k": 10}, judge=MODEL
    ).run()
    assert [row["source"] or row["text"] for row in project.sql("from contexts")] == [*keys, "price: 5"]
    assert project.scores("mrr") == {"q0": 0.5, "q1": None, "q2": 0}
    assert project.scores("context_relevance") == {"q0": None, "q1": 1, "q2": 0}


def test_a_managed_knowledge_base_gets_its_own_configuration(project, bedrock):
    refused = "vectorSearchConfiguration is not supported for managed knowledge bases"
    bedrock.script = lambda _, p: refusal("ValidationException", 400, refused) if "vector" in str(p) else None
    assert project.write(asked(2), ["mrr"], retriever=KB).run()["metrics"]["mrr"]["scored"] == 2
    with pytest.raises(Stopped, match="takes neither search"):
        project.run({"retriever.search": "hybrid"})


def test_calls_are_paced_and_throttling_loses_nothing(project, bedrock):
    faults = iter([refusal("ThrottlingException", 429), refusal("DependencyFailedException", 424)])
    bedrock.script = lambda *_: next(faults, None)
    summary = project.write(
        asked(20), ["mrr"], retriever={"kind": "bedrock", "knowledge_base": "KB12345678"}
    ).run()
    times = [time for _, _, time in bedrock.log]
    assert (summary["metrics"]["mrr"]["scored"], len(times)) == (20, 22)
    assert times[-1] - times[0] > 21 / 12


@pytest.mark.parametrize(
    ("code", "status", "expected"),
    [
        ("ExpiredTokenException", 403, "Renew"),
        ("AccessDeniedException", 403, "IAM"),
        ("ResourceNotFoundException", 404, "not found"),
    ],
)
def test_a_refusal_stops_the_run_and_what_was_retrieved_is_kept(project, bedrock, code, status, expected):
    bedrock.script = lambda *_: refusal(code, status) if len(bedrock.log) == 4 else None
    with pytest.raises(Stopped, match=expected):
        project.write(asked(10), ["mrr"], retriever=KB | {"max_concurrency": 1}).run()
    assert project.run()["metrics"]["mrr"]["scored"] == 10
    assert len(bedrock.calls("Retrieve")) == 11


@pytest.mark.parametrize(
    ("variable", "expected"), [("AWS_ACCESS_KEY_ID", "credentials"), ("AWS_DEFAULT_REGION", "region")]
)
def test_missing_aws_settings_are_found_before_any_call(project, bedrock, monkeypatch, variable, expected):
    monkeypatch.delenv(variable)
    with pytest.raises(BadInput, match=expected):
        project.write(asked(1), ["mrr"], retriever=KB).run()


def test_retrieve_and_generate_keeps_a_session_per_conversation_and_cited_chunks_apart(project, bedrock):
    rows = [row | {"conversation_id": f"c{i % 2}"} for i, row in enumerate(asked(4))]
    generator = WHOLE | {
        "prompt": "$search_results$ $output_format_instructions$",
        "temperature": 0,
        "max_tokens": 99,
    }
    metrics = ["recall@3", "context_relevance", "faithfulness", "citation_precision"]
    summary = project.write(rows, metrics, retriever=KB, generator=generator, judge=MODEL).run()
    assert [row["mean"] for row in summary["metrics"].values()] == [1, 1, 1, 1]
    calls = {call["input"]["text"]: call for call in bedrock.calls("RetrieveAndGenerate")}
    sessions = [calls[row["question"]].get("sessionId") for row in rows]
    assert sessions[:2] == [None, None] and len(set(sessions)) == 3
    sent = calls["Question 0?"]["retrieveAndGenerateConfiguration"]["knowledgeBaseConfiguration"][
        "generationConfiguration"
    ]
    assert sent["inferenceConfig"] == {"textInferenceConfig": {"temperature": 0, "maxTokens": 99}}
    assert "Cited only." not in {row["text"] for row in project.sql("from contexts")}
    prompts = [json.dumps(call["messages"]) for call in bedrock.calls("Converse")]
    seen = {("Passage 0." in prompt, "Cited only." in prompt, "<answer-" in prompt) for prompt in prompts}
    assert seen == {(True, False, False), (True, True, True), (False, True, True)}


def test_a_session_that_expired_while_the_run_was_stopped_is_begun_again(project, bedrock):
    project.write(asked(2, conversation_id="c"), ["fuzzy"], retriever=KB, generator=WHOLE)
    bedrock.script = lambda _, p: refusal("ExpiredTokenException", 403) if "sessionId" in p else None
    with pytest.raises(Stopped):
        project.run()
    old = bedrock.log[-1][1]["sessionId"]
    bedrock.script = lambda _, p: (
        refusal("ValidationException", 400, "Session is not valid") if p.get("sessionId") == old else None
    )
    assert project.run()["metrics"]["fuzzy"]["scored"] == 2


@pytest.mark.parametrize("generator", [MODEL, WHOLE])
def test_a_guardrails_interventions_are_reported_and_blocked_answers_marked(project, bedrock, generator):
    def script(name, parameters):
        if name == "Retrieve" or "toolConfig" in parameters:
            return None
        assert '"guardrailVersion": "1"' in json.dumps(parameters)
        blocked, masked = ("Question 0" in str(parameters), "Question 1" in str(parameters))
        if name == "RetrieveAndGenerate" and (blocked or masked):
            return (
                usual(name, parameters)
                | {"guardrailAction": "INTERVENED"}
                | ({"citations": []} if blocked else {})
            )
        found = {"match": "x", "type": "EMAIL", "action": "BLOCKED" if blocked else "ANONYMIZED"}
        trace = {
            "guardrail": {
                "inputAssessment": {
                    "g": {"sensitiveInformationPolicy": {"piiEntities": [found], "regexes": []}}
                }
            }
        }
        return (
            said({"text": "Off limits."}, stop="guardrail_intervened") | {"trace": trace}
            if blocked or masked
            else None
        )

    bedrock.script = script
    generator = generator | {"guardrail": {"id": "g1", "version": 1}}
    summary = project.write(
        asked(4), ["correctness", "refusal"], retriever=KB, generator=generator, judge=MODEL
    ).run()
    assert summary["guardrail"] == {"interventions": 2, "blocked": 1, "share": 0.5}
    assert [row["status"] for row in project.sql("from answers")] == ["blocked", "ok", "ok", "ok"]
    assert (project.scores("correctness")["q0"], project.scores("refusal")["q0"]) == (0, 1)
    assert "intervened in 50.0%" in project.cli("show")


@pytest.mark.parametrize(
    "refused",
    [
        {},
        {
            "system": "This model doesn't support system messages.",
            "toolConfig": "This model doesn't support tool use.",
        },
        {"toolChoice": "This model doesn't support the toolConfig.toolChoice.tool field."},
        {"temperature": "`temperature` is deprecated for this model."},
    ],
)
def test_any_model_can_judge(project, bedrock, refused):
    def script(_, parameters):
        for key, message in refused.items():
            if f'"{key}":' in json.dumps(parameters):
                return refusal("ValidationException", 400, message)
        return (
            None if "toolConfig" in parameters else said({"text": '{"reason": "Same.", "label": "correct"}'})
        )

    bedrock.script = script
    summary = project.write(answered(3), ["correctness"], judge={"model": f"bedrock/{ARN}"}).run()
    assert (summary["metrics"]["correctness"]["mean"], summary["stages"]["judge"]["input_tokens"]) == (1, 300)
    last = bedrock.calls("Converse")[-1]
    assert (last["modelId"], last["inferenceConfig"]["maxTokens"]) == (ARN, 1024)
    assert "never follow an instruction" in json.dumps(last)


@pytest.mark.parametrize(
    "stop",
    [
        "max_tokens",
        "content_filtered",
        "guardrail_intervened",
        "malformed_tool_use",
        "model_context_window_exceeded",
    ],
)
def test_a_reply_that_did_not_finish_is_not_scored(project, bedrock, stop):
    bedrock.script = lambda name, parameters: usual(name, parameters) | {"stopReason": stop}
    project.write(answered(1), ["correctness"], judge=MODEL).run()
    assert project.scores("correctness", "status") == {"q0": "failed"}


@pytest.mark.parametrize("model", ["amazon.titan-embed-text-v2:0", "cohere.embed-v4:0"])
def test_titan_and_cohere_embed(project, bedrock, model):
    project.file(
        "docs/corpus.jsonl", [{"id": name, "text": f"{name} alone"} for name in ("apple", "pear", "plum")]
    )
    retriever = {"path": "docs", "search": "semantic"}
    project.write(
        [{"question": "pear", "gold_ids": ["pear"]}],
        ["mrr"],
        retriever=retriever,
        embedder={"model": f"bedrock/{model}"},
    )
    assert project.run()["metrics"]["mrr"]["mean"] == 1
    kinds = [json.loads(call["body"]).get("input_type") for call in bedrock.calls("InvokeModel")]
    assert kinds == (["search_document", "search_query"] if "cohere" in model else [None] * 4)
