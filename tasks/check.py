"""What must hold before the first paid call."""

from collections.abc import Iterator

import polars as pl
import regex

from ragtide.errors import BadInput, nearest
from ragtide.language.template import variables
from ragtide.metrics.catalog import check_dimension, find_metric
from ragtide.metrics.metric import AnyMetric, JudgedMetric, Need, Rule
from ragtide.metrics.rule_dimensions import reference_is_pattern
from ragtide.providers.catalog import chat_identity, open_chat, open_embedder, open_system
from ragtide.providers.local.embedder import LocalEmbedder
from ragtide.providers.local.judge import LocalJudge
from ragtide.suite.dimensions import warnings
from ragtide.suite.settings import ChatModel, Embedder, Endpoint, Generator, Judge
from ragtide.suite.suite import Suite
from ragtide.suite.systems import FolderRetriever

_MISSING: dict[Need, tuple[str, str]] = {
    "answer": ("an answer", "Fill in the column or add a [generator]"),
    "reference": ("a reference", "Add the column"),
    "contexts": ("contexts", "Add the column or a [retriever]"),
    "sources": ("contexts with sources", 'Write each context as {"text": ..., "source": ...}'),
    "gold_ids": ("gold_ids", "Add the column"),
    "reference_contexts": ("referenceContexts", "Add them"),
    "citations": ("citations", "Give contexts and cite them in the answers, as in [1]"),
}


def identify(model: Endpoint) -> str:
    """What stands for a judge or an embedder in a signature."""
    if isinstance(model, Judge):
        return chat_identity(model) if model.remote else LocalJudge.identity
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
        if isinstance(metric, Rule) and suite.retriever and (metric.depth or 0) > suite.retriever.depth:
            problems.append(
                f'metrics: "{metric.name}" looks at {metric.depth} passages, but retriever.top_k is '
                f"{suite.retriever.depth}. Raise top_k, or lower K."
            )
        if (
            isinstance(metric, JudgedMetric)
            and not metric.judge.remote
            and metric.name not in LocalJudge.METRICS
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


def check_inputs(suite: Suite, metrics: list[AnyMetric], dataset: pl.DataFrame) -> None:
    """Refuse a metric, or a generator, whose input no row has."""
    sourced = pl.col("contexts").list.eval(pl.element().struct.field("source").is_not_null()).list.any()
    retrieves = suite.retriever is not None or suite.generator_retrieves
    given = pl.col("contexts").is_not_null() | retrieves
    kinds = (
        dataset.select(
            answer=(pl.col("answer").str.strip_chars() != "") | (suite.generator is not None),
            reference=pl.col("references").list.len() > 0,
            contexts=given,
            sources=sourced | retrieves,
            reference_contexts=pl.col("tags").str.contains('"reference_contexts":', literal=True),
            gold_ids=pl.col("gold_ids").list.len() > 0,
            citations=given if suite.generator else pl.col("citations").list.len() > 0,
        )
        .unique(maintain_order=True)
        .to_dicts()
    )
    problems = list(_bad_patterns(suite, dataset))
    for metric in metrics:
        if lacking := min((metric.lacks(kind.__getitem__) for kind in kinds), key=len):
            what, advice = _MISSING[lacking[0]]
            some = " beside its other inputs" if any(kind[lacking[0]] for kind in kinds) else ""
            problems.append(
                f'no row has {what}{some}, which "{metric.name}" needs. {advice}, or drop the metric.'
            )
    if suite.retrieves_and_generates and dataset["tags"].str.contains('"history":.*assistant').any():
        problems.append('RetrieveAndGenerate cannot be told of a row\'s earlier turns. Use api = "converse".')
    if isinstance(generator := suite.generator, Generator) and not suite.retrieves_and_generates:
        shown = generator.prompt is not None and "contexts" in variables(generator.prompt)
        if not any(kind["contexts"] for kind in kinds) and (shown or not generator.remote):
            problems.append(f"no row has contexts, which the generator needs. {_MISSING['contexts'][1]}.")
        if suite.retriever and generator.remote and generator.prompt is not None and not shown:
            problems.append("generator.prompt would never show the retrieved passages. Add ${contexts}.")
    if problems:
        raise BadInput("\n".join(f"{suite.dataset}: {problem}" for problem in problems))


def check_models(suite: Suite, metrics: list[AnyMetric]) -> None:
    """Where a run pays for anything, fetch its embedded models first: a download can fail."""
    endpoints = _endpoints(suite, metrics)
    if any(model.remote for _, model in endpoints) or any(
        open_system(s, suite) for s in ("retriever", "generator")
    ):
        for section, model in endpoints:
            if section != "generator" and not model.remote:
                (LocalJudge() if section == "judge" else LocalEmbedder()).prepare()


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


def _bad_patterns(suite: Suite, dataset: pl.DataFrame) -> Iterator[str]:
    if any(
        reference_is_pattern(suite.dimensions[name]) for name in suite.metrics if name in suite.dimensions
    ):
        for line, references in dataset.select("line", "references").iter_rows():
            for reference in references:
                try:
                    regex.compile(reference)
                except regex.error as error:
                    yield f"line {line}: the reference is not a valid regular expression: {error}. Mend it."


def _endpoints(suite: Suite, metrics: list[AnyMetric]) -> list[tuple[str, Endpoint]]:
    """The models that the run will call, each with its section."""
    used: list[tuple[str, Endpoint]] = (
        [("generator", suite.generator)] if isinstance(suite.generator, Generator) else []
    )
    used += [("judge", metric.judge) for metric in metrics if isinstance(metric, JudgedMetric)]
    searches = isinstance(suite.retriever, FolderRetriever) and suite.retriever.search != "keyword"
    if searches or any(isinstance(metric, Rule) and metric.embeds for metric in metrics):
        used.append(("embedder", suite.embedder))
    return used
