"""The output of Bedrock's evaluation jobs: writing ours in its format, and reading its scores."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from ragtide.datasets.jsonl import Problems, read_objects
from ragtide.files import PathLike
from ragtide.passages import at
from ragtide.records import Signature

_NAMES = (
    "ContextRelevance ContextCoverage Correctness Completeness Helpfulness LogicalCoherence Faithfulness "
    "CitationPrecision CitationCoverage Harmfulness Stereotyping Refusal "
    "Coherence Relevance FollowingInstructions ProfessionalStyleAndTone"
)
BUILT_IN = {f"Builtin.{name}": re.sub(r"\B([A-Z])", r"_\1", name).lower() for name in _NAMES.split()}
IN_MODEL_JOBS = BUILT_IN | {"Builtin.Faithfulness": "faithfulness_to_prompt"}
"""A model job has no passages. Its prompt holds whatever the answer must keep to."""
_THEIRS = {ours: theirs for theirs, ours in [*BUILT_IN.items(), *IN_MODEL_JOBS.items()]}


def custom_name(name: str, is_built_in: Callable[[str], bool]) -> str:
    """Return our name for a custom metric, with a prefix if a built-in metric has the same name."""
    return f"custom.{name}" if is_built_in(name) else name


class Result(NamedTuple):
    value: float | str | None
    reason: str | None
    judge: str


def read_results(path: PathLike) -> Iterator[dict[str, Result]]:
    """Yield each turn's results by Bedrock's metric name, in the order of the file."""
    problems = Problems(path)
    for line, record in read_objects(path, problems):
        try:
            if "automatedEvaluationResult" in record or "inputRecord" in record:
                turns = [at(record, list, "automatedEvaluationResult", "scores")]
            else:
                turns = [at(turn, list, "results") for turn in at(record, list, "conversationTurns") or []]
            if not turns:
                raise ValueError("this line holds no conversation or result. Remove it.")
            for results in turns:
                yield dict(map(_result, results or []))
        except ValueError as error:
            problems.add(line, error)
    problems.raise_any()


def _result(entry: Any) -> tuple[str, Result]:
    if not (name := at(entry, str, "metricName")):
        raise ValueError('a result has no "metricName".')
    details = (at(entry, list, "evaluatorDetails") or [{}])[0]
    value = at(entry, str, "result")
    if value is not None and re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?|nan", value, re.I):
        value = number if math.isfinite(number := float(value)) else None
    return name, Result(
        value, at(details, str, "explanation"), at(details, str, "modelIdentifier") or "unknown"
    )


def output_lines(items: list[dict[str, Any]], settings: Mapping[str, Any], flat: bool = False) -> bytes:
    """Return a run in Bedrock's output format. Each item has its `contexts`, `answer` and `scores`."""
    first: dict[str, int] = {}
    ordered = sorted(items, key=lambda item: first.setdefault(item["conversation_id"], len(first)))
    if flat:
        records = [_model_record(item, settings) for item in ordered]
    else:
        conversations = groupby(ordered, key=lambda item: item["conversation_id"])
        records = [
            {"conversationTurns": [_turn(item, settings) for item in turns]} for _, turns in conversations
        ]
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def _turn(item: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    given = {"prompt": _message(item["question"])}
    lists = {
        "referenceResponses": item["reference"],
        "referenceContexts": json.loads(item["tags"].get("reference_contexts", "[]")),
    }
    passages = {"retrievalResults": [_passage(context) for context in item["contexts"]]}
    output: dict[str, Any] = {
        "knowledgeBaseIdentifier": (settings["retriever"] or {}).get("knowledge_base", settings["name"])
    }
    if (answer := item["answer"]) is None:
        output["retrievedResults"] = passages
    else:
        claims = groupby(answer["citations"] or [], key=lambda citation: citation["claim"])
        citations = [_citation(answer["text"] or "", claim, list(cited)) for claim, cited in claims]
        output |= {
            "modelIdentifier": _generator(settings),
            "text": answer["text"],
            "retrievedPassages": passages,
            "citations": citations,
        }
    if not item["retrieved"]:
        # An empty list would say that retrieval found nothing.
        output = {key: value for key, value in output.items() if not key.startswith("retrieved")}
    references = {key: [_message(text) for text in texts] for key, texts in lists.items() if texts}
    return {"inputRecord": given | references, "output": output, "results": _results(item, settings)}


def _model_record(item: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    given = {
        "prompt": item["question"],
        "referenceResponse": next(iter(item["reference"]), None),
        "category": item["category"],
    }
    return {
        "automatedEvaluationResult": {"scores": _results(item, settings)},
        "inputRecord": {key: value for key, value in given.items() if value is not None},
        "modelResponses": [
            {"modelIdentifier": _generator(settings), "response": (item["answer"] or {}).get("text")}
        ],
    }


def _results(item: dict[str, Any], settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return an item's scores as Bedrock's results.

    One without a value is null, and its explanation says why.
    """
    results = []
    for name, score in item["scores"].items():
        scale = settings["dimensions"].get(name, {}).get("scale", {})
        value = scale.get(score["label"], score["value"] if score["raw"] is None else score["raw"])
        judge = Signature.parse(score["signature"]).judge_model.removeprefix("bedrock/")
        detail = {"modelIdentifier": judge or "ragtide", "explanation": score["reason"] or ""}
        results.append(
            {
                "metricName": _THEIRS.get(name, name.removeprefix("custom.")),
                "result": round(value, 4) if isinstance(value, float) else value,
                "evaluatorDetails": [detail],
            }
        )
    return results


def _generator(settings: Mapping[str, Any]) -> str:
    return str((settings["generator"] or {}).get("model", settings["name"])).removeprefix("bedrock/")


def _message(text: str) -> dict[str, Any]:
    return {"content": [{"text": text}]}


def _passage(passage: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {"content": {"text": passage["text"]}}
    if (source := passage["source"]) is None:
        return found
    if source.startswith("s3://"):
        return found | {"location": {"type": "S3", "s3Location": {"uri": source}}}
    if source.startswith(("http://", "https://")):
        return found | {"location": {"type": "WEB", "webLocation": {"url": source}}}
    return found | {"location": {"type": "CUSTOM", "customDocumentLocation": {"id": source}}}


def _citation(answer: str, claim: str, cited: list[dict[str, Any]]) -> dict[str, Any]:
    part: dict[str, Any] = {"text": claim}
    if claim and (start := answer.find(claim)) >= 0:
        # Bedrock's span includes its end.
        part["span"] = {"start": start, "end": start + len(claim) - 1}
    return {
        "generatedResponsePart": {"textResponsePart": part},
        "retrievedReferences": list(map(_passage, cited)),
    }
