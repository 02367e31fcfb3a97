"""What the reader of a report can do next: links on a served page, and commands in a file."""

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

from ragtide.language.translation import tr
from ragtide.metrics.stats.checks import too_few_pair
from ragtide.report.explanation import advice, can_accept, can_retry
from ragtide.report.types import Summary


class Step(NamedTuple):
    text: str
    link: str | None = None


def next_steps(run: Summary, served: bool) -> list[Step]:
    steps = list(_links(run)) if served else list(map(Step, advice(run)))
    if run["verdict"] == "fail":
        steps.insert(0, Step(tr("Read the worst conversations, to see what to mend."), "#conversations"))
    elif run["failures"] or run["failed_answers"]:
        steps.insert(0, Step(tr("See why calls failed."), "#notes"))
    if not steps and run["verdict"] == "pass":
        return [Step(tr("Nothing needs doing. The weakest answers are listed below."), "#conversations")]
    return steps or [Step(tr("Mend what is named above, and evaluate again."))]


def _links(run: Summary) -> Iterator[Step]:
    kinds = {finding["kind"] for finding in run["findings"]}
    manage, suite = f"/runs/{run['run_id']}/manage", urlencode({"suite": run["suite"]})
    if "stale_references" in kinds or (run["questions"] and run["questions"]["listed"]):
        yield Step(tr("Review the questions whose documents have changed."), f"/questions?{suite}")
    if run["rescore_of"]:
        yield Step(tr("Open the run that gave these answers."), f"/runs/{run['rescore_of']}")
        return
    if can_retry(run):
        yield Step(tr("When the service works again, evaluate again."), f"/new?{suite}")
    if "incomparable" in kinds and too_few_pair(run["comparisons"][0]):
        yield Step(tr("If every run has other questions, as with logs, set `paired = false` under [gate]."))
    if run["trial"]:
        # Accepting a trial would make an unmerged change everyone's baseline.
        if kinds == {"no_baseline"}:
            yield Step(tr("To make a baseline, evaluate the suite as it is written."), f"/new?{suite}")
        elif can_accept(run):
            yield Step(tr("To accept the change, make it in the suite, and evaluate that."), f"/new?{suite}")
    elif kinds == {"no_baseline"} and not run["became_baseline"]:
        yield Step(tr("Make this run the baseline."), manage)
    elif can_accept(run):
        yield Step(tr("If the change is intended, make this run the baseline."), manage)
