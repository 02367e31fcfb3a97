"""What must hold before the first paid call."""

import polars as pl

from ragtide.errors import BadInput
from ragtide.language.template import variables
from ragtide.metrics.catalog import find_metric
from ragtide.metrics.metric import Need, Rule
from ragtide.metrics.rubric import Rubric
from ragtide.providers.local.embedder import LocalEmbedder
from ragtide.providers.local.judge import LocalJudge
from ragtide.providers.openai_chat import chat_identity
from ragtide.providers.openai_server import OpenAIServer
from ragtide.suite.settings import Endpoint, Suite

_MISSING: dict[Need, tuple[str, str]] = {
    "answer": ("an answer", "Add the column or a [generator]"),
    "reference": ("a reference", "Add the column"),
    "contexts": ("contexts", "Add the column or a [retriever]"),
    "sources": ("contexts with sources", 'Write each context as {"text": ..., "source": ...}'),
    "gold_ids": ("gold_ids", "Add the column"),
}


def check_settings(suite: Suite) -> list[Rule | Rubric]:
    """The suite's metrics, if its settings fit together."""
    judge = None
    if suite.judge:
        judge = chat_identity(suite.judge) if suite.judge.remote else LocalJudge().identity
    embedder = suite.embedder.model if suite.embedder.remote else LocalEmbedder().identity
    metrics, problems = [], []
    for name in suite.metrics:
        try:
            metrics.append(find_metric(name, judge, embedder))
        except BadInput as error:
            problems.append(str(error))
    for metric in metrics:
        if isinstance(metric, Rule) and suite.retriever and (metric.depth or 0) > suite.retriever.top_k:
            problems.append(
                f'metrics: "{metric.name}" looks at {metric.depth} passages, but retriever.top_k is '
                f"{suite.retriever.top_k}. Raise top_k, or lower K."
            )
        local = suite.judge and not suite.judge.remote
        if isinstance(metric, Rubric) and local and metric.name not in LocalJudge.METRICS:
            problems.append(
                f'metrics: the local judge cannot judge "{metric.name}". '
                'Name a model judge, such as model = "openai/gpt-4o" in [judge], or drop the metric.'
            )
    if problems:
        raise BadInput("\n".join(problems))
    for section, endpoint in _endpoints(suite, metrics).items():
        if endpoint.remote:
            OpenAIServer(section, endpoint)
    return metrics


def check_inputs(suite: Suite, metrics: list[Rule | Rubric], dataset: pl.DataFrame) -> None:
    """Refuse a metric, or a generator, whose input no row has."""
    sourced = pl.col("contexts").list.eval(pl.element().struct.field("source").is_not_null()).list.any()
    kinds = (
        dataset.select(
            answer=(pl.col("answer").str.strip_chars() != "") | (suite.generator is not None),
            reference=pl.col("references").list.len() > 0,
            contexts=pl.col("contexts").is_not_null() | (suite.retriever is not None),
            sources=sourced | (suite.retriever is not None),
            gold_ids=pl.col("gold_ids").list.len() > 0,
        )
        .unique(maintain_order=True)
        .to_dicts()
    )
    problems = []
    for metric in metrics:
        if lacking := min((metric.lacks(kind.__getitem__) for kind in kinds), key=len):
            what, advice = _MISSING[lacking[0]]
            some = " beside its other inputs" if any(kind[lacking[0]] for kind in kinds) else ""
            problems.append(
                f'no row has {what}{some}, which "{metric.name}" needs. {advice}, or drop the metric.'
            )
    if generator := suite.generator:
        given = any(kind["contexts"] for kind in kinds)
        shown = generator.prompt is not None and "contexts" in variables(generator.prompt)
        if not given and (shown or not generator.remote):
            problems.append(f"no row has contexts, which the generator needs. {_MISSING['contexts'][1]}.")
        if suite.retriever and generator.remote and generator.prompt is not None and not shown:
            problems.append("generator.prompt would never show the retrieved passages. Add ${contexts}.")
    if problems:
        raise BadInput("\n".join(f"{suite.dataset}: {problem}" for problem in problems))


def check_models(suite: Suite, metrics: list[Rule | Rubric]) -> None:
    """Where a run pays for anything, fetch its embedded models first: a download can fail."""
    endpoints = _endpoints(suite, metrics)
    if any(endpoint.remote for endpoint in endpoints.values()):
        for section, model in (("judge", LocalJudge()), ("embedder", LocalEmbedder())):
            if section in endpoints and not endpoints[section].remote:
                model.prepare()


def _endpoints(suite: Suite, metrics: list[Rule | Rubric]) -> dict[str, Endpoint]:
    """The models that the run will call, by section."""
    searches = suite.retriever is not None and suite.retriever.search != "keyword"
    embeds = searches or any(isinstance(metric, Rule) and metric.embeds for metric in metrics)
    used = {
        "generator": suite.generator,
        "judge": suite.judge if any(isinstance(metric, Rubric) for metric in metrics) else None,
        "embedder": suite.embedder if embeds else None,
    }
    return {section: endpoint for section, endpoint in used.items() if endpoint}
