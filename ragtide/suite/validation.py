"""What must hold before the first paid call."""

from collections.abc import Iterator

from ragtide.errors import BadInput, nearest
from ragtide.metrics.base import AnyMetric, ComputedMetric, JudgedMetric
from ragtide.metrics.registry import check_dimension, find_metric
from ragtide.models.onnx.embedder import LocalEmbedder
from ragtide.models.registry import chat_identity, local_judge, open_chat, open_embedder, open_system
from ragtide.suite.dimensions import warnings
from ragtide.suite.settings import ChatModel, Embedder, Endpoint, Generator, JudgeSettings
from ragtide.suite.suite import Suite
from ragtide.suite.systems import FolderRetriever


def identify(model: Endpoint) -> str:
    """What stands for a judge or an embedder in a signature."""
    if isinstance(model, JudgeSettings):
        return chat_identity(model) if model.remote else local_judge().identity
    return model.model if model.remote else LocalEmbedder.identity


def check_settings(suite: Suite) -> list[AnyMetric]:
    """The suite's metrics, if its settings fit together."""
    metrics, problems = [], []
    for name in suite.metrics:
        try:
            if name in suite.dimensions:
                check_dimension(name, suite.dimensions[name])
            metrics.append(find_metric(name, identify, suite.embedder, suite.judge, suite.dimensions))
        except BadInput as error:
            problems.append(str(error))
    for metric in metrics:
        if (
            isinstance(metric, ComputedMetric)
            and suite.retriever
            and (metric.depth or 0) > suite.retriever.depth
        ):
            problems.append(
                f'metrics: "{metric.name}" looks at {metric.depth} passages, but retriever.top_k is '
                f"{suite.retriever.depth}. Raise top_k, or lower K."
            )
        if (
            isinstance(metric, JudgedMetric)
            and not metric.judge.remote
            and metric.name not in local_judge().METRICS
        ):
            problems.append(
                f'metrics: the local judge cannot judge "{metric.name}". '
                'Name a model judge, such as model = "openai/gpt-4o" in [judge], or drop the metric.'
            )
    problems += _gate_problems(suite, metrics) if not problems else []
    remote = [(section, model) for section, model in _endpoints(suite, metrics) if model.remote]
    for name in dict.fromkeys(model.model for _, model in remote if suite.budget):
        if name not in suite.prices:
            problems.append(
                f'budget: the price of "{name}" is unknown. Add it, per million tokens:\n'
                f'[prices]\n"{name}" = {{ input = 2.5, output = 10 }}'
            )
    if problems:
        raise BadInput("\n".join(problems))
    for section in ("retriever", "generator"):
        open_system(section, suite)
    for section, model in {
        (section, model.model_dump_json()): (section, model) for section, model in remote
    }.values():
        if isinstance(model, Embedder):
            open_embedder(model)
        elif isinstance(model, ChatModel) and not (section == "generator" and suite.retrieves_and_generates):
            open_chat(section, model)
    return metrics


def cautions(suite: Suite, metrics: list[AnyMetric]) -> Iterator[str]:
    """What is allowed, but may not be meant."""
    for name, definition in suite.dimensions.items():
        if name in suite.metrics:
            yield from warnings(name, definition)
        else:
            yield f'The dimension "{name}" was not scored, because `metrics` does not list it.'
    cites = any(metric.reads("citations") for metric in metrics)
    prompt = suite.generator.prompt if isinstance(suite.generator, Generator) else None
    if cites and suite.retrieves_and_generates and prompt and "$output_format_instructions$" not in prompt:
        yield "Without $output_format_instructions$ in its prompt, RetrieveAndGenerate cites nothing."
    judges = {model.model for section, model in _endpoints(suite, metrics) if section == "judge"}
    if suite.generator and suite.generator.model in judges:
        yield f"{suite.generator.model} judges its own answers, which models tend to favour."


def check_models(suite: Suite, metrics: list[AnyMetric]) -> None:
    """Fetch the embedded models, before another bar can hide the download's.

    A run that pays for anything loads them too, as that can fail.
    """
    endpoints = _endpoints(suite, metrics)
    systems = (open_system(section, suite) for section in ("retriever", "generator"))
    pays = any(model.remote for _, model in endpoints) or any(systems)
    for section in dict.fromkeys(section for section, model in endpoints if not model.remote):
        if section != "generator":
            (local_judge() if section == "judge" else LocalEmbedder()).prepare(load=pays)


def _gate_problems(suite: Suite, metrics: list[AnyMetric]) -> Iterator[str]:
    if not (gate := suite.gate):
        return
    better = {metric.name: metric.higher_is_better for metric in metrics}
    for key, names in (("min", gate.min), ("max", gate.max), ("metrics", gate.metrics or [])):
        for name in names:
            if name not in better:
                yield f'gate.{key}: "{name}" is not among the metrics. {nearest(name, better)}'
            elif key != "metrics" and better[name] != (key == "min"):
                yield f'gate.{key}: this would fail "{name}" for being too good. Use the other limit.'


def _endpoints(suite: Suite, metrics: list[AnyMetric]) -> list[tuple[str, Endpoint]]:
    """The models that the run will call, each with its section."""
    used: list[tuple[str, Endpoint]] = (
        [("generator", suite.generator)] if isinstance(suite.generator, Generator) else []
    )
    used += [("judge", metric.judge) for metric in metrics if isinstance(metric, JudgedMetric)]
    searches = isinstance(suite.retriever, FolderRetriever) and suite.retriever.search != "keyword"
    if searches or any(isinstance(metric, ComputedMetric) and metric.embeds for metric in metrics):
        used.append(("embedder", suite.embedder))
    return used
