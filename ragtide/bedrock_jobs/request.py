"""Translating a request of Bedrock's `create_evaluation_job` into the equivalent suite."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ragtide.bedrock_jobs.output import BUILT_IN, IN_MODEL_JOBS, custom_name
from ragtide.errors import BadInput
from ragtide.files import PathLike
from ragtide.language.encoding import read_text

_VARIABLES = {
    "prompt": "prompt",
    "prediction": "output",
    "context": "contexts",
    "ground_truth": "completion",
    "reference_contexts": "reference_contexts",
}


@dataclass(frozen=True)
class BedrockJob:
    suite: dict[str, Any]
    output: str
    """Bedrock keeps this job's runs under this folder."""
    results: str
    """Results go to this path within a run's folder."""
    flat: bool
    """Whether the job is a model evaluation, whose records have no turns."""
    custom_metrics: dict[str, Any]
    unused: list[str]
    source: str
    """This is the job's name for the system that it evaluates."""


class _Node:
    """A part of the request. Each key is taken out as it is read, so what is left cannot be honoured."""

    def __init__(self, data: Any, path: str, seen: list["_Node"]) -> None:
        if not isinstance(data, dict):
            raise ValueError(f"{path.rstrip('.') or 'the request'} must be an object.")
        self.data, self.path, self._seen = dict(data), path, seen
        seen.append(self)

    def __contains__(self, key: str) -> bool:
        return key in self.data

    def get(self, key: str) -> Any:
        return self.data.pop(key, None)

    def need(self, key: str, kind: type = str) -> Any:
        if not isinstance(value := self.get(key), kind) or not value:
            raise ValueError(f"{self.path}{key} is missing, or is not a {kind.__name__}. Add it.")
        return value

    def part(self, key: str) -> "_Node":
        return _Node(self.data.pop(key, {}), f"{self.path}{key}.", self._seen)

    def each(self, key: str) -> list["_Node"]:
        return [_Node(entry, f"{self.path}{key}[].", self._seen) for entry in self.need(key, list)]

    def one(self, key: str) -> "_Node":
        first, *others = self.each(key)
        if others:
            raise ValueError(f"{self.path}{key} has {1 + len(others)} entries. Make one job for each.")
        return first

    def expect(self, key: str, value: str) -> None:
        if (found := self.get(key)) not in (None, value):
            raise ValueError(f"{self.path}{key} = {found} cannot be honoured. Use {value}.")


def read_job(path: PathLike, is_built_in: Callable[[str], bool]) -> BedrockJob:
    seen: list[_Node] = []
    try:
        job = _job(_Node(json.loads(read_text(path)), "", seen), is_built_in)
    except json.JSONDecodeError as error:
        raise BadInput(
            f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}). Mend it."
        ) from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: {error}") from None
    if left := [f"{node.path}{key}" for node in seen for key in node.data]:
        raise BadInput("\n".join(f"{path}: {name} cannot be honoured here. Remove it." for name in left))
    return job


def _job(request: _Node, is_built_in: Callable[[str], bool]) -> BedrockJob:
    name, evaluation, inference = (
        request.need("jobName"),
        request.part("evaluationConfig"),
        request.part("inferenceConfig"),
    )
    if "human" in evaluation:
        raise ValueError("evaluationConfig.human cannot be honoured. Use a human_label dimension in a suite.")
    automated = evaluation.part("automated")
    config = automated.one("datasetMetricConfigs")
    dataset, task = config.part("dataset"), config.get("taskType")
    if "datasetLocation" not in dataset:
        raise ValueError(
            f"{dataset.path}name: Bedrock's built-in datasets are not here. Add a datasetLocation."
        )
    dimensions, definitions = _custom_metrics(automated.part("customMetricConfig"))
    ours = {name: custom_name(name, is_built_in) for name in dimensions}
    flat = "models" in inference
    suite = {
        "name": name,
        "note": request.get("jobDescription"),
        "dataset": dataset.part("datasetLocation").need("s3Uri"),
        "metrics": [_metric(str(metric), ours, flat) for metric in config.need("metricNames", list)],
        "sample": {"size": "all"},
        "judge": _evaluator(automated),
        "dimensions": {ours[name]: dimension for name, dimension in dimensions.items()},
    }
    request.expect("applicationType", "ModelEvaluation" if flat else "RagEvaluation")
    if flat:
        suite["generator"], source = _model(inference.one("models"))
        results = f"models/{_segment(source)}/taskTypes/{_segment(task)}"
    else:
        sections, source = _rag(inference.one("ragConfigs"), name)
        suite |= sections
        results = "inference_configs/0"
    output = f"{request.part('outputDataConfig').need('s3Uri').rstrip('/')}/{_segment(name)}"
    unused = [key for key in ("roleArn", "jobTags") if request.get(key) is not None]
    return BedrockJob(
        _pruned(suite),
        output,
        f"{results}/datasets/{_segment(dataset.need('name'))}",
        flat,
        definitions,
        unused,
        source,
    )


def _metric(name: str, custom: dict[str, str], flat: bool) -> str:
    if name in custom:
        return custom[name]
    if name not in BUILT_IN:
        raise ValueError(
            f"metricNames: {name} cannot be honoured. Choose from: {', '.join([*BUILT_IN, *custom])}."
        )
    return (IN_MODEL_JOBS if flat else BUILT_IN)[name]


def _evaluator(parent: _Node) -> dict[str, str] | None:
    if "evaluatorModelConfig" not in parent:
        return None
    model = parent.part("evaluatorModelConfig").one("bedrockEvaluatorModels")
    return {"model": f"bedrock/{model.need('modelIdentifier')}"}


def _custom_metrics(config: _Node) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the custom metrics twice: as dimensions, and as Bedrock defines them."""
    judge, dimensions, definitions = _evaluator(config), {}, {}
    for entry in config.each("customMetrics") if "customMetrics" in config else []:
        metric = entry.part("customMetricDefinition")
        definition = dict(metric.data)
        # The console's files call it metricName.
        name = str(metric.get("metricName") or metric.need("name"))
        scale = {}
        for level in metric.each("ratingScale"):
            value = level.part("value")
            scale[level.need("definition")] = (
                value.get("floatValue") if "floatValue" in value else value.need("stringValue")
            )
        if len(scale) < len(definition["ratingScale"]):
            raise ValueError(f"{metric.path}ratingScale has one definition twice. Keep it once.")
        prompt = re.sub(r"\{\{\s*(\w+)\s*\}\}", _variable, metric.need("instructions").replace("${", "$${"))
        dimensions[name] = {
            "type": "llm_scale",
            "prompt": prompt,
            "scale": scale,
            "judge": judge,
        }
        definitions[name] = {"customMetricDefinition": definition}
    return dimensions, definitions


def _variable(match: re.Match[str]) -> str:
    if match[1] not in _VARIABLES:
        raise ValueError(
            f"instructions: {match[0]} cannot be honoured. Choose from: {', '.join(_VARIABLES)}."
        )
    return f"${{{_VARIABLES[match[1]]}}}"


def _model(entry: _Node) -> tuple[dict[str, Any] | None, str]:
    if "precomputedInferenceSource" in entry:
        return None, entry.part("precomputedInferenceSource").need("inferenceSourceIdentifier")
    model = entry.part("bedrockModel")
    name = model.need("modelIdentifier")
    model.part("performanceConfig").expect("latency", "standard")
    try:
        model.data["inferenceParams"] = json.loads(model.get("inferenceParams") or "{}")
    except (TypeError, ValueError):
        raise ValueError(f"{model.path}inferenceParams must be a string that holds JSON.") from None
    parameters = model.part("inferenceParams")
    inference = _inference(
        parameters.part("inferenceConfig") if "inferenceConfig" in parameters else parameters
    )
    return {
        "model": f"bedrock/{name}",
        **inference,
        "extra_body": parameters.get("additionalModelRequestFields"),
    }, name


def _inference(config: _Node) -> dict[str, Any]:
    names = {
        "temperature": "temperature",
        "top_p": "topP",
        "max_tokens": "maxTokens",
        "stop": "stopSequences",
    }
    return {ours: config.get(theirs) for ours, theirs in names.items()}


def _rag(entry: _Node, name: str) -> tuple[dict[str, Any], str]:
    """Return the suite's sections, and what the job calls the system."""
    if "precomputedRagSourceConfig" in entry:
        own = entry.part("precomputedRagSourceConfig")
        source = own.part(
            "retrieveSourceConfig" if "retrieveSourceConfig" in own else "retrieveAndGenerateSourceConfig"
        ).need("ragSourceIdentifier")
        return {}, source
    base = entry.part("knowledgeBaseConfig")
    if "retrieveConfig" in base:
        return {
            "retriever": _retriever(base.part("retrieveConfig"), "knowledgeBaseRetrievalConfiguration")
        }, name
    both = base.part("retrieveAndGenerateConfig")
    both.expect("type", "KNOWLEDGE_BASE")
    config = both.part("knowledgeBaseConfiguration")
    generation = config.part("generationConfiguration")
    guardrail = generation.part("guardrailConfiguration")
    transformation = config.part("orchestrationConfiguration").part("queryTransformationConfiguration")
    generator = {
        "model": f"bedrock/{config.need('modelArn')}",
        "api": "retrieve_and_generate",
        "prompt": generation.part("promptTemplate").get("textPromptTemplate"),
        **_inference(generation.part("kbInferenceConfig").part("textInferenceConfig")),
        "extra_body": generation.get("additionalModelRequestFields"),
        "guardrail": {"id": guardrail.get("guardrailId"), "version": guardrail.get("guardrailVersion")},
        "query_decomposition": "type" in transformation or None,
    }
    transformation.expect("type", "QUERY_DECOMPOSITION")
    return {"retriever": _retriever(config, "retrievalConfiguration"), "generator": generator}, name


def _retriever(config: _Node, key: str) -> dict[str, Any]:
    search = config.part(key).part("vectorSearchConfiguration")
    reranking = search.part("rerankingConfiguration")
    reranking.expect("type", "BEDROCK_RERANKING_MODEL")
    reranker = reranking.part("bedrockRerankingConfiguration")
    model = reranker.part("modelConfiguration")
    return {
        "kind": "bedrock",
        "knowledge_base": config.need("knowledgeBaseId"),
        "top_k": search.get("numberOfResults"),
        "search": search.get("overrideSearchType"),
        "filter": search.get("filter"),
        "implicit_filter": search.get("implicitFilterConfiguration"),
        "rerank": {
            "model": model.get("modelArn"),
            "extra_body": model.get("additionalModelRequestFields"),
            "top_k": reranker.get("numberOfRerankedResults"),
            "metadata": reranker.get("metadataConfiguration"),
        },
    }


def _segment(name: object) -> str:
    """Make a name safe to use as one segment of a path."""
    return re.sub(r"^\.+|[/\\]", "_", str(name))


def _pruned(settings: dict[str, Any]) -> dict[str, Any]:
    kept = {key: _pruned(value) if isinstance(value, dict) else value for key, value in settings.items()}
    return {key: value for key, value in kept.items() if value is not None and value != {}}
