"""The checks that a suite must pass before the first paid call."""

from collections.abc import Iterator

from ragtide.calls.budget import FREE
from ragtide.calls.server import Server
from ragtide.errors import BadInput, nearest
from ragtide.language.translation import stored
from ragtide.metrics.base import AnyMetric, ComputedMetric, Judge, JudgedMetric
from ragtide.metrics.registry import MetricContext, find_metric
from ragtide.models.onnx.embedder import LocalEmbedder
from ragtide.models.registry import open_chat, open_embedder
from ragtide.suite.continuous import USAGE_LIMITS
from ragtide.suite.dimensions import Column, warnings
from ragtide.suite.settings import Endpoint, Generator, JudgeSettings
from ragtide.suite.suite import Suite
from ragtide.suite.systems import FolderRetriever
from ragtide.systems.base import kind_of, open_system, price_name
from ragtide.systems.own import own_systems


def check_settings(suite: Suite) -> list[AnyMetric]:
    """Return the suite's metrics, if its settings fit together and every server can be addressed."""
    metrics, problems, context = [], [], MetricContext(suite.judge, suite.embedder, suite.dimensions)
    for name in suite.metrics:
        try:
            metrics.append(find_metric(name, context))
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
    problems += gate_problems(suite, metrics) if not problems else []
    if suite.budget:
        paid = [model.model for model in _models(suite, metrics) if model.remote]
        paid += [price_name(own) for own in own_systems(suite).values() if own.reports_tokens]
        problems += [_no_price("budget", name) for name in paid if name not in suite.prices]
    if problems:
        raise BadInput("\n".join(dict.fromkeys(problems)))
    servers(suite, metrics)
    if embeds(suite, metrics) and suite.embedder.remote:
        open_embedder(suite.embedder)
    return metrics


def servers(suite: Suite, metrics: list[AnyMetric]) -> list[Server]:
    """Return the servers of the system and the judges. Making each checks its settings, without a call."""
    retriever, generator = (open_system(section, suite) for section in ("retriever", "generator"))
    chat = (
        open_chat("generator", suite.generator)
        if isinstance(suite.generator, Generator) and not generator
        else None
    )
    return [called.server for called in (retriever, generator, chat, *_judges(metrics)) if called]


def cautions(suite: Suite, metrics: list[AnyMetric]) -> Iterator[str]:
    """Yield a warning for each setting that is allowed but may be a mistake."""
    for name, definition in suite.dimensions.items():
        if name in suite.metrics:
            yield from warnings(name, definition)
        else:
            yield stored(
                'The dimension "{name}" was not scored, because `metrics` does not list it.', name=name
            )
    for section, own in own_systems(suite).items():
        if suite.budget and price_name(own) not in suite.prices:
            yield stored("The budget does not cover the {section}, which reports no tokens.", section=section)
    cites = any(metric.reads("citations") for metric in metrics)
    prompt = suite.generator.prompt if isinstance(suite.generator, Generator) else None
    if cites and suite.retrieves_and_generates and prompt and "$output_format_instructions$" not in prompt:
        yield stored("Without $output_format_instructions$ in its prompt, RetrieveAndGenerate cites nothing.")
    if suite.generator and suite.generator.model in {judge.settings.model for judge in _judges(metrics)}:
        yield stored(
            "{model} judges its own answers, which models tend to favour.", model=suite.generator.model
        )
    for name in (
        name for name in suite.metrics if isinstance(suite.dimensions.get(name), Column) and suite.generator
    ):
        yield stored(
            '"{name}" is read from the dataset, so it says nothing of the answers that this run generated.',
            name=name,
        )


def prepare_models(suite: Suite, metrics: list[AnyMetric]) -> None:
    """Fetch the embedded models, before another progress bar can hide the download's.

    A run that pays for anything loads them too, as that can fail.
    """
    kinds = filter(None, (kind_of(section, suite) for section in ("retriever", "generator")))
    pays = any(model.remote for model in _models(suite, metrics)) or any(
        k.open and not k.is_free for k in kinds
    )
    for judge in _judges(metrics):
        judge.prepare(load=pays)
    if embeds(suite, metrics) and not suite.embedder.remote:
        LocalEmbedder().prepare(pays)


def gate_problems(suite: Suite, metrics: list[AnyMetric]) -> Iterator[str]:
    if not (gate := suite.gate):
        return
    better = {metric.name: metric.higher_is_better for metric in metrics}
    for key, names in (("min", gate.min), ("max", gate.max), ("metrics", gate.metrics or [])):
        for name in names:
            if name not in better and name in USAGE_LIMITS:
                yield from _usage_problems(suite, key, name)
            elif name not in better:
                known = [*better, *USAGE_LIMITS] if key == "max" else better
                yield f'gate.{key}: "{name}" is not among the metrics. {nearest(name, known)}'
            elif key != "metrics" and better[name] != (key == "min"):
                yield f'gate.{key}: this would fail "{name}" for being too good. Use the other limit.'


def _usage_problems(suite: Suite, key: str, name: str) -> Iterator[str]:
    if key != "max":
        yield f'gate.{key}: "{name}" takes only an upper limit. Put it in gate.max.'
    elif name == "cost_per_item" and not (suite.retriever or suite.generator):
        yield f'gate.max: "{name}" measures the system, and the suite calls none. Add one, or drop the limit.'
    elif name == "cost_per_item":
        where, own = "gate.max.cost_per_item", own_systems(suite)
        paid = [price_name(settings) for settings in own.values()]
        paid += [suite.generator.model] if suite.generator and suite.generator.remote else []
        if not paid:
            yield f"{where}: the system calls nothing that has a price, so it would always pass. Drop it."
        yield from (_no_price(where, model) for model in paid if model not in suite.prices)
        for section, settings in own.items():
            if not settings.reports_tokens and suite.prices.get(price_name(settings)) != FREE:
                yield (
                    f"{where}: the {section} reports no tokens. Set its paths input_tokens and "
                    "output_tokens or, if it is free, give it prices of 0."
                )


def _no_price(where: str, name: str) -> str:
    return (
        f'{where}: the price of "{name}" is unknown. Add it, per million tokens:\n'
        f'[prices]\n"{name}" = {{ input = 2.5, output = 10 }}'
    )


def _judges(metrics: list[AnyMetric]) -> list[Judge]:
    return list(dict.fromkeys(metric.judge for metric in metrics if isinstance(metric, JudgedMetric)))


def judge_sections(metrics: list[AnyMetric]) -> list[JudgeSettings]:
    return [judge.settings for judge in _judges(metrics)]


def uses_batches(metrics: list[AnyMetric]) -> bool:
    return any(settings.uses_batches for settings in judge_sections(metrics))


def embeds(suite: Suite, metrics: list[AnyMetric]) -> bool:
    searches = isinstance(suite.retriever, FolderRetriever) and suite.retriever.search != "keyword"
    return searches or any(metric.embeds for metric in metrics)


def _models(suite: Suite, metrics: list[AnyMetric]) -> list[Endpoint]:
    """Return the settings of every model that the run will call."""
    generator = [suite.generator] if isinstance(suite.generator, Generator) else []
    embedder = [suite.embedder] if embeds(suite, metrics) else []
    return [*generator, *judge_sections(metrics), *embedder]
