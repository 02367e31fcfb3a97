"""Trying what is typed in a dimension's form."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from ragtide.errors import BadInput, OutOfBudget, RagtideError
from ragtide.history.library import read_library
from ragtide.history.originals import original_of
from ragtide.history.store import rows
from ragtide.language.translation import retranslate, tr
from ragtide.metrics.registry import judge_settings
from ragtide.records import Row
from ragtide.report.terminal import cost_text
from ragtide.suite import library
from ragtide.suite.dimensions import BadField, Definition, Prompted
from ragtide.suite.loading import load_suite
from ragtide.suite.suite import Suite
from ragtide.web.dimension_form import Form, checked, settings_of
from ragtide.web.servers import check_reach
from ragtide.web.site import Site

if TYPE_CHECKING:
    from ragtide.run.trying import Cost

_NAME = "draft"
"""A try needs no name, and a name changes no verdict."""
_RUNS = """
select run_id, suite, started_at from runs
where trigger not in ('calibrate', 'sweep') and rescore_of is null
qualify row_number() over (partition by suite order by finished_at desc) <= 20 or run_id = $1
order by finished_at desc
"""


class TryForm(Form):
    run: str
    count: Annotated[int, Field(ge=1, le=20)] = 10


def runs_to_try(site: Site, chosen: str) -> list[Row]:
    """Return each suite's latest runs, and the chosen one however old it is."""
    with site.store.connect(["runs"]) as connection:
        return [
            run | {"started_at": run["started_at"].isoformat()} for run in rows(connection, _RUNS, chosen)
        ]


def try_form(site: Site, form: TryForm, dry: bool) -> Row:
    """Return the estimate or the results, with a sentence on their cost."""
    # The scoring code is slow to import, and most visits need none of it.
    from ragtide.run.trying import prepare_try

    data = settings_of(site, form)
    if form.keeps_judge and form.was is not None:
        data["judge"] = library.find(read_library(site.store), form.was).definition.get("judge")
    definition = checked(_NAME, data)
    try:
        run = original_of(site.store, site.store.find_run(form.run))
    except BadInput:
        raise BadField(tr("This run can no longer be read. Choose another."), "run") from None
    suite = _suite(site, run["suite"], form.judge_of, definition)
    try:
        prepared = prepare_try(suite, _NAME, definition, run, form.count)
        found = prepared.estimate() if dry else prepared.score()
    except OutOfBudget:
        sentence = tr(
            "The try stopped at the suite's budget of {budget:g}. The verdicts that were paid for are kept.",
            budget=suite.budget,
        )
        raise BadField(sentence, "run") from None
    except RagtideError as error:
        raise BadField(
            tr("The try could not be made: {reason}", reason=retranslate(str(error))), "run"
        ) from None
    return {**found, "summary": _summary(found, dry, suite.budget)}


def _suite(site: Site, own: str, judge_of: str | None, definition: Definition) -> Suite:
    """Return the suite whose budget holds: the run's own if the site has it, or else the chosen judge's."""
    served = [site.suite(name) for name in (own, judge_of) if name is not None and name in site.suites]
    if not isinstance(definition, Prompted):
        return served[0] if served else load_suite(Path("rows"), {"metrics": _NAME}, str(site.store.root))
    judge = judge_settings(definition.judge, served[0].judge) if served else None
    if not (judge and judge.remote):
        sentence = tr("These pages know no judge of this run's suite that can follow a prompt. Choose one.")
        raise BadField(sentence, "judge")
    check_reach(site, [(judge.model, judge)])
    suite = served[0].model_copy(update={"prices": served[-1].prices | served[0].prices})
    if suite.budget and judge.model not in suite.prices:
        sentence = tr(
            "The suite has a budget but no price for {model}. Choose another judge.", model=judge.model
        )
        raise BadField(sentence, "judge")
    return suite


def _summary(found: "Cost", dry: bool, budget: float | None) -> list[str]:
    counts, cost = {"calls": found["calls"], "reused": found["reused"]}, cost_text(found["cost"])
    if dry:
        sentences = [tr("Calls to make: {calls}. Verdicts already paid for: {reused}.", **counts)]
        price = tr("This will cost about {cost}, in the currency of the suite's prices.", cost=cost)
    else:
        sentences = [tr("Calls made: {calls}. Verdicts reused: {reused}.", **counts)]
        price = tr("This try cost {cost}.", cost=cost)
    if found["cost"] is None:
        price = tr("The cost is unknown, because the model's price or its use of tokens is not known.")
    sentences.append(price)
    if dry and budget and (found["cost"] or 0) > budget:
        sentences.append(
            tr("That is over the suite's budget of {budget:g}, where it will stop.", budget=budget)
        )
    return sentences
