"""`ragtide check`: one question to each of a suite's services, in a store that is thrown away."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from ragtide.calls.retries import run_async
from ragtide.errors import BadInput
from ragtide.metrics.base import Judge, JudgedMetric
from ragtide.metrics.cases import Item
from ragtide.records import Case, Citation, Row, SystemInput
from ragtide.run.checking import Checked, check_embedder, check_judge, check_system
from ragtide.run.context import Run, open_run
from ragtide.run.request import RunRequest
from ragtide.run.sources import match_sources
from ragtide.suite.library import with_library
from ragtide.suite.suite import Suite
from ragtide.suite.validation import embeds, gate_problems
from ragtide.tasks.ingest import ingest
from ragtide.tasks.sample import sample

_DRAWN = 200
"""The question is chosen from this many conversations, whose gold ids the sources are matched with."""


def check(suite: Suite) -> Row:
    """Return what `ragtide check --json` prints."""
    with tempfile.TemporaryDirectory(prefix="ragtide-") as folder:
        # The gate is left out, as its limits may need the very paths that the check is to suggest.
        apart = with_library(suite).model_copy(update={"store": Path(folder), "dask": None, "gate": None})
        with open_run(RunRequest(apart, limit=_DRAWN)) as run:
            items, problems = _first_turns(run)
            item = max(items, key=_usefulness)
            services = _ask_each(run, item)
    _mark_gold(services, item, {gold for one in items for gold in one.case.gold_ids})
    problems += [*gate_problems(suite, run.metrics), *_lacking(suite, run, services)]
    return {
        "suite": suite.name,
        "ok": not problems and not any(service.error for service in services),
        "item_id": item.id,
        "question": item.case.question,
        "reference": list(item.case.references),
        "gold_ids": list(item.case.gold_ids),
        "services": list(map(asdict, services)),
        "problems": list(dict.fromkeys(problems)),
    }


def _first_turns(run: Run) -> tuple[list[Item], list[str]]:
    """Return some questions, and what a run would refuse about the dataset."""
    try:
        dataset, problems = ingest(run), []
    except BadInput as error:
        # A metric may lack its input only because a path is not set yet, so the services are still asked.
        dataset, problems = ingest(replace(run, metrics=[])), str(error).splitlines()
    shards = sample(run, dataset).shards
    return [turns[0] for shard in shards for turns in shard.conversations()], problems


def _usefulness(item: Item) -> tuple[bool, ...]:
    case = item.case
    return not case.history, case.answerable, bool(case.gold_ids), bool(case.references)


def _ask_each(run: Run, item: Item) -> list[Checked]:
    case, services = item.case, []
    session = run.session.conversation(item.conversation_id)
    for section in (name for name in ("retriever", "generator") if getattr(run.suite, name)):
        given = SystemInput(
            case.question, session, case.history, case.contexts, instructions=item.instructions
        )
        checked, output = run_async(check_system(run, section, given))
        services.append(checked)
        if section == "retriever" or output.contexts is not None:
            case = replace(case, contexts=output.contexts or ())
        if section == "generator":
            citations = tuple(Citation(**citation) for citation in checked.citations or ())
            case = replace(case, answer=output.answer, output=output.answer, citations=citations)
    services += _ask_judges(run, case)
    return services + ([check_embedder(run, case.question)] if embeds(run.suite, run.metrics) else [])


def _ask_judges(run: Run, case: Case) -> list[Checked]:
    by_judge: dict[Judge, list[JudgedMetric]] = defaultdict(list)
    for metric in (metric for metric in run.metrics if isinstance(metric, JudgedMetric)):
        by_judge[metric.judge].append(metric)
    return [run_async(check_judge(run, metrics, case)) for metrics in by_judge.values()]


def _lacking(suite: Suite, run: Run, services: list[Checked]) -> Iterator[str]:
    """Yield what the system's replies lack that a metric or the gate needs."""
    ranking = next((metric.name for metric in run.metrics if metric.reads("sources")), None)
    limits_cost = suite.gate and "cost_per_item" in suite.gate.max
    for service in (one for one in services if one.section in ("retriever", "generator") and not one.error):
        if ranking and service.contexts and not any(context["source"] for context in service.contexts):
            yield f'{service.name} gives no sources, which "{ranking}" needs. Set the path `source`.'
        if limits_cost and service.cost is None and None in (service.input_tokens, service.output_tokens):
            yield f"{service.name} gives no token counts, which gate.max.cost_per_item needs."


def _mark_gold(services: list[Checked], item: Item, all_gold: set[str]) -> None:
    """Give each passage the `gold_id` of this question that its source matches, or None."""
    for service in (service for service in services if service.contexts):
        contexts = service.contexts or []
        sources = {context["source"] for context in contexts} - {None}
        matches = match_sources(sources, all_gold)
        for context in contexts:
            gold = matches.get(context["source"])
            context["gold_id"] = gold if gold in item.case.gold_ids else None
        if item.case.gold_ids and sources and not matches:
            service.notes.append(
                "No source is a gold id of any question. If they are spelt differently, correct the "
                "gold_ids, `source` or `source_pattern`."
            )
