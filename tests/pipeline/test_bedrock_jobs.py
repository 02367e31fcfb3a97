import copy
import json
import os
from datetime import UTC, datetime
from fnmatch import fnmatch

import pytest
from moto.s3.responses import S3Response
from support.fake_bedrock import operation_model, violations
from support.paths import ROOT

from ragtide.files import files_under, write_bytes

JUDGE = {"bedrockEvaluatorModels": [{"modelIdentifier": "mistral.mistral-large-2402-v1:0"}]}
SEARCH = {"vectorSearchConfiguration": {"numberOfResults": 10, "overrideSearchType": "HYBRID"}}
RETRIEVE = {
    "knowledgeBaseConfig": {
        "retrieveConfig": {"knowledgeBaseId": "KB12345678", "knowledgeBaseRetrievalConfiguration": SEARCH}
    }
}
GENERATION = {
    "kbInferenceConfig": {"textInferenceConfig": {"temperature": 0.5}},
    "guardrailConfiguration": {"guardrailId": "g", "guardrailVersion": "1"},
}
WHOLE = {
    "knowledgeBaseId": "KB12345678",
    "modelArn": "m",
    "retrievalConfiguration": SEARCH,
    "generationConfiguration": GENERATION,
}
BOTH = {
    "knowledgeBaseConfig": {
        "retrieveAndGenerateConfig": {"type": "KNOWLEDGE_BASE", "knowledgeBaseConfiguration": WHOLE}
    }
}
OWN = {"precomputedRagSourceConfig": {"retrieveAndGenerateSourceConfig": {"ragSourceIdentifier": "mine"}}}


def turn(number, **more):
    said = {"prompt": {"content": [{"text": f"Question {number}?"}]}}
    return said | {"referenceResponses": [{"content": [{"text": "Fact."}]}], **more}


OUTPUT = {"text": "Answer.", "retrievedPassages": {"retrievalResults": [{"content": {"text": "Passage."}}]}}
TALK = {"conversationTurns": [turn(number, output=OUTPUT) for number in range(7)]}


def job(bucket, inference, metrics, lines, custom=()):
    write_bytes(bucket / "input.jsonl", "\n".join(map(json.dumps, lines)).encode())
    dataset = {"name": "RagDataset", "datasetLocation": {"s3Uri": f"{bucket / 'input.jsonl'}"}}
    automated = {
        "datasetMetricConfigs": [{"taskType": "Custom", "dataset": dataset, "metricNames": metrics}],
        "evaluatorModelConfig": JUDGE,
    }
    if custom:
        automated["customMetricConfig"] = {
            "customMetrics": [{"customMetricDefinition": c} for c in custom],
            "evaluatorModelConfig": JUDGE,
        }
    request = {
        "jobName": "nightly",
        "jobDescription": "評估",
        "roleArn": "arn:aws:iam::111122223333:role/Evaluation",
        "inferenceConfig": inference if "models" in inference else {"ragConfigs": [inference]},
        "outputDataConfig": {"s3Uri": f"{bucket / 'out'}/"},
        "evaluationConfig": {"automated": automated},
    }
    assert violations(request, operation_model("bedrock", "CreateEvaluationJob").input_shape) == []
    return copy.deepcopy(request)


def run(project, request, *options, status=0):
    project.file("job.json", json.dumps(request))
    return project.cli("bedrock", "run", "job.json", "--direct", *options, status=status)


def written(bucket):
    ((key, (path, _)),) = [
        entry for entry in files_under(bucket / "out").items() if entry[0].endswith("_output.jsonl")
    ]
    return key, [json.loads(line) for line in path.read_bytes().splitlines()]


def test_a_retrieve_only_job_reads_the_older_reference_and_writes_bedrocks_output(project, bedrock, bucket):
    lines = [
        {
            "conversationTurns": [
                {"prompt": turn(0)["prompt"], "referenceContexts": turn(0)["referenceResponses"]}
            ]
        }
    ]
    summary = run(
        project,
        job(bucket, RETRIEVE, ["Builtin.ContextRelevance", "Builtin.ContextCoverage"], lines),
        "--json",
    )
    assert (summary["suite"], summary["note"], project.stderr.count("roleArn")) == ("nightly", "評估", 1)
    key, ((record,),) = written(bucket)[0], [line["conversationTurns"] for line in written(bucket)[1]]
    assert key.startswith(f"nightly/{summary['run_id']}/inference_configs/0/datasets/RagDataset/")
    assert [(result["metricName"], result["result"]) for result in record["results"]] == [
        ("Builtin.ContextRelevance", 1),
        ("Builtin.ContextCoverage", 1),
    ]
    assert (
        record["output"]["retrievedResults"]["retrievalResults"][0]["location"]["s3Location"]["uri"]
        == "s3://kb/0.md"
    )


def test_a_retrieve_and_generate_job_equals_the_suite_that_it_prints(project, bedrock, bucket):
    request = job(bucket, BOTH, ["Builtin.Helpfulness", "Builtin.LogicalCoherence"], [TALK])
    project.file("ragtide.toml", run(project, request, "--print-suite"))
    assert bedrock.log == []
    summary = run(project, request, "--json", "--set", "retriever.rate=1000")
    assert project.run({"retriever.rate": 1000})["settings"] == summary["settings"]
    ((*turns,),) = [line["conversationTurns"] for line in written(bucket)[1]]
    assert [one["inputRecord"] for one in turns] == [turn(number) for number in range(7)]
    assert turns[0]["output"]["citations"][0]["generatedResponsePart"]["textResponsePart"]["span"] == {
        "start": 0,
        "end": 9,
    }


def test_every_conversation_is_evaluated(project, bedrock, bucket):
    lines = [{"conversationTurns": [turn(0, output=OUTPUT)]}] * 1050
    assert (
        run(project, job(bucket, OWN, ["Builtin.Correctness"], lines), "--json")["items"]
        == len(written(bucket)[1])
        == 1050
    )


def levels(key, **values):
    return [{"definition": name, "value": {key: value}} for name, value in values.items()]


CUSTOM = [
    {
        "name": "a_long_name_for_being_brief",
        "instructions": "Is {{prediction}} brief? ${x}",
        "ratingScale": levels("floatValue", Fair=2, Unknown=-1, Wordy=1, Tight=5),
    },
    {
        "name": "correctness",
        "instructions": "{{prompt}} {{ground_truth}} {{context}}",
        "ratingScale": levels("stringValue", Fine="ok", Poor="bad"),
    },
]


def test_custom_metrics_keep_their_own_scale_through_export_and_import(project, bedrock, bucket):
    request = job(
        bucket, OWN, ["Builtin.Faithfulness", *(metric["name"] for metric in CUSTOM)], [TALK], CUSTOM
    )
    ours = run(project, request, "--json")["metrics"]
    assert [row["mean"] for row in ours.values()] == [1, 0.25, None]
    assert ours["custom.correctness"]["labels"] == {"Fine": 7}
    assert any("brief? ${x}" in str(call) for call in bedrock.calls("Converse"))
    results = written(bucket)[1][0]["conversationTurns"][0]["results"]
    assert [result["result"] for result in results] == [1, 2, "ok"]
    (imported,) = project.cli(
        "bedrock", "import", bucket / "out", "--suite", "nightly", "--at", "2025-03-20", "--json"
    )
    assert {name: row["mean"] for name, row in imported["metrics"].items()} == {
        name: row["mean"] for name, row in ours.items()
    }
    series = project.sql("select started_at, signature from trends where metric = 'faithfulness'")
    assert series[0]["started_at"] == datetime(2025, 3, 20, tzinfo=UTC)
    assert ["imported" in row["signature"] for row in series] == [True, False]
    assert project.sql("select distinct count(*) as n from items group by item_id") == [{"n": 2}]


def listed(value):
    return [value] if isinstance(value, str) else value


def test_the_manuals_policy_allows_what_a_job_and_its_import_do_on_s3(project, bedrock, bucket, monkeypatch):
    request, asked, usual = (
        job(bucket / "datasets", OWN, ["Builtin.Correctness"], [TALK]),
        set(),
        S3Response.setup_class,
    )
    request["outputDataConfig"]["s3Uri"] = f"{bucket / 'output'}/"
    actions = {"GET": "GetObject", "HEAD": "GetObject", "PUT": "PutObject", "DELETE": "DeleteObject"}

    def record(response, http, *more):
        key = http.path.strip("/").replace(bucket.path.strip("/"), "BUCKET")
        action = "ListBucket" if key == "BUCKET" and http.method != "PUT" else actions[http.method]
        asked.add((f"s3:{action}", f"arn:aws:s3:::{key}"))
        return usual(response, http, *more)

    monkeypatch.setattr(S3Response, "setup_class", record)
    run(project, request, "--store", bucket / "store")
    project.cli("bedrock", "import", bucket / "output/nightly", "--store", bucket / "store")
    policy = json.loads((ROOT / "docs/bedrock.md").read_text().split("```json")[-1].split("```")[0])
    allowed = [
        (action, pattern)
        for statement in policy["Statement"]
        for action in listed(statement["Action"])
        for pattern in listed(statement["Resource"])
    ]
    assert any(action == "s3:GetObject" and "/output/" in arn for action, arn in asked)
    assert not [
        (action, arn) for action, arn in asked if not any(action == a and fnmatch(arn, p) for a, p in allowed)
    ]


def test_a_model_evaluation_job_writes_flat_records(project, bedrock, bucket):
    model = {
        "bedrockModel": {"modelIdentifier": "m", "inferenceParams": '{"inferenceConfig": {"maxTokens": 7}}'}
    }
    run(
        project,
        job(
            bucket,
            {"models": [model]},
            ["Builtin.Correctness"],
            [{"prompt": "2+2?", "referenceResponse": "4"}],
        ),
    )
    key, (record,) = written(bucket)
    assert "/models/m/taskTypes/Custom/datasets/" in key
    assert (record["inputRecord"]["prompt"], record["automatedEvaluationResult"]["scores"][0]["result"]) == (
        "2+2?",
        1,
    )
    assert bedrock.calls("Converse")[0]["inferenceConfig"] == {"maxTokens": 7}


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"jobName"', '"customerEncryptionKeyId": "k", "jobName"', "customerEncryptionKeyId"),
        ("Builtin.Correctness", "Builtin.Readability", "Builtin.Readability"),
        ('"KNOWLEDGE_BASE"', '"EXTERNAL_SOURCES"', "EXTERNAL_SOURCES"),
        ('"numberOfResults"', '"numberOfResult"', "vectorSearchConfiguration.numberOfResult "),
        ('"automated"', '"human"', "human"),
        ('"s3://', '"s3://absent-', "absent-"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(project, bedrock, bucket, old, new, named):
    request = json.loads(json.dumps(job(bucket, BOTH, ["Builtin.Correctness"], [TALK])).replace(old, new))
    assert named in run(project, request, status=2)
    assert bedrock.log == []


def test_an_import_keeps_the_files_time_counts_what_is_missing_and_lands_once(project):
    def scored(*results):
        return {
            "inputRecord": turn(0),
            "output": OUTPUT,
            "results": [{"metricName": n, "result": r} for n, r in results],
        }

    turns = [
        scored(("Builtin.Harmfulness", 1.0), ("stars", 4)),
        scored(("Builtin.Harmfulness", None)),
        scored(),
    ]
    os.utime(project.file("old.jsonl", [{"conversationTurns": turns}]), (1e9, 1e9))
    for _ in range(2):
        project.cli("bedrock", "import", "old.jsonl")
    assert project.sql("select suite, trigger, year(started_at) as year from runs") == [
        {"suite": "bedrock", "trigger": "import", "year": 2001}
    ]
    assert list(project.scores("harmfulness", "status").values()) == ["scored", "not_applicable", "failed"]
    assert next(iter(project.scores("harmfulness", "passed").values())) is False
    assert project.sql("select value, raw from scores where metric = 'stars' limit 1") == [
        {"value": None, "raw": 4}
    ]


def test_a_model_job_runs_with_every_metric_of_model_evaluation(project, bedrock, bucket):
    own = "Faithfulness Coherence Relevance FollowingInstructions ProfessionalStyleAndTone"
    names = [f"Builtin.{name}" for name in own.split()]
    models = {"models": [{"bedrockModel": {"modelIdentifier": "m"}}]}
    run(project, job(bucket, models, names, [{"prompt": "Add 2 and 2."}]))
    scores = written(bucket)[1][0]["automatedEvaluationResult"]["scores"]
    assert {score["metricName"]: score["result"] for score in scores} == dict.fromkeys(names, 1)
