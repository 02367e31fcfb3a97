"""One call to each of a suite's services, and what was read from its reply."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace

from ragtide.calls.journal import Call
from ragtide.calls.rate import working_time
from ragtide.calls.retries import Pool
from ragtide.errors import CallFailed, RagtideError, some
from ragtide.language.citations import read_citations
from ragtide.language.reasoning import without_reasoning
from ragtide.metrics.base import JudgedMetric
from ragtide.records import Case, Context, Row, SystemInput, SystemOutput
from ragtide.run.context import Run
from ragtide.run.embedding import embed
from ragtide.run.system_calls import SystemCaller
from ragtide.suite.systems import FolderRetriever
from ragtide.systems.base import open_system, price_name
from ragtide.systems.folder import FolderIndex
from ragtide.systems.http import HttpSystem
from ragtide.systems.python import PythonSystem
from ragtide.systems.shapes import shape
from ragtide.systems.suggestions import missing_paths

_EXAMPLE = Case(
    "When does the shop open?",
    answer="At nine.",
    output="At nine.",
    references=("Nine o'clock.",),
    contexts=(Context("The shop opens at nine."),),
)
"""A judge is asked about this where the system gave nothing to judge."""


@dataclass
class Checked:
    """What one service did. A field is None where the service gives no such thing."""

    section: str
    name: str
    error: str | None = None
    answer: str | None = None
    contexts: list[Row] | None = None
    citations: list[Row] | None = None
    score: Row | None = None
    dimensions: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    latency: float | None = None
    first_token: float | None = None
    shape: dict[str, str] | None = None
    suggestions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except (CallFailed, RagtideError) as error:
            self.error = str(error)

    def add_usage(self, run: Run, call: Call) -> None:
        self.input_tokens, self.output_tokens = call.input_tokens, call.output_tokens
        self.latency, self.first_token = call.latency, call.first_token
        self.cost = run.session.budget.cost(call)
        self.notes += [call.notice] if call.notice else []


async def check_system(run: Run, section: str, given: SystemInput) -> tuple[Checked, SystemOutput]:
    """Ask the suite's "retriever" or "generator". If that fails, the output is empty."""
    settings, system, output = getattr(run.suite, section), open_system(section, run.suite), SystemOutput()
    caller = None if isinstance(settings, FolderRetriever) else SystemCaller(run, section, True)
    checked = Checked(section, caller.server.name if caller else f"The retriever ({settings.path})")
    with checked.catching():
        if isinstance(system, HttpSystem | PythonSystem):
            output = await _ask_own(run, checked, system, given)
        elif caller:
            async with caller.server:
                output, call = await caller("check", given)
            checked.add_usage(run, call)
        else:
            output = _search_folder(run, checked, settings, given.question)
    output = replace(output, answer=output.answer and without_reasoning(output.answer))
    checked.answer = output.answer
    checked.contexts = None if output.contexts is None else list(map(asdict, output.contexts))
    if output.answer is not None:
        marked = read_citations(output.answer, output.contexts or given.contexts or ())
        checked.citations = list(map(asdict, marked if output.citations is None else output.citations))
    return checked, output


async def _ask_own(
    run: Run, checked: Checked, system: HttpSystem | PythonSystem, given: SystemInput
) -> SystemOutput:
    """Call the user's system once, and keep its reply at hand to suggest the paths that are missing."""
    settings, output = getattr(run.suite, checked.section), None
    async with system.server:
        start = working_time()
        reply = await system.fetch(given)
        checked.latency = working_time() - start
    try:
        output = system.read(given, reply)
    finally:
        checked.suggestions = missing_paths(settings, reply, output, run.suite.retriever is not None)
        if output is None or checked.suggestions:
            checked.shape = shape(reply.value, reply.is_events)
    call = Call("", "", price_name(settings), "", reply="", latency=checked.latency, notice=output.notice)
    usage = {name: getattr(output, name) for name in ("input_tokens", "output_tokens", "first_token")}
    checked.add_usage(run, replace(call, **usage))
    return output


def _search_folder(run: Run, checked: Checked, settings: FolderRetriever, question: str) -> SystemOutput:
    if settings.search != "keyword":
        checked.notes.append("The folder was searched by keyword, so that no document had to be embedded.")
    if run.folder is None:
        return SystemOutput()
    if skipped := run.folder.read().skipped:
        checked.notes.append(f"Skipped {some(list(skipped))}. A run lists each skipped file, with why.")
    index = FolderIndex(run.folder, settings)
    return SystemOutput(contexts=tuple(index.search(question, None)))


async def check_judge(run: Run, metrics: list[JudgedMetric], case: Case) -> Checked:
    """Ask one judge for one of its metrics."""
    judge = metrics[0].judge
    checked = Checked("judge", judge.server.name)
    if not judge.settings.remote:
        checked.notes.append("It runs on this machine, and was not asked.")
        return checked
    wanted = (
        (metric, one) for one in (case, _EXAMPLE) for metric in metrics if not metric.score_without_judge(one)
    )
    metric, asked = next(wanted, (metrics[0], _EXAMPLE))
    if asked is _EXAMPLE:
        checked.notes.append("This question gave it nothing to judge, so it was asked about an example.")
    caller = run.session.caller("judge", judge.settings.model, Pool(judge.server.name, 1))
    with checked.catching():
        async with judge.server:
            judgment, call = await caller.get(judge.request(metric, asked))
        score = metric.score(asked, judgment)
        checked.score = {"metric": metric.name, "value": score.value, "reason": score.reason}
        checked.add_usage(run, call)
    return checked


def check_embedder(run: Run, question: str) -> Checked:
    checked = Checked("embedder", f"The embedder ({run.suite.embedder.model})")
    if not run.suite.embedder.remote:
        checked.notes.append("It runs on this machine, and was not asked.")
        return checked
    with checked.catching():
        vectors, errors = embed(run, [question], queries=True)
        if errors:
            raise CallFailed(errors[question])
        checked.dimensions = len(vectors[question])
        checked.add_usage(run, list(run.session.journal)[-1])
    return checked
