"""What a platform's preset adds to an HTTP system: its route, its session, and marks that cite by id."""

import json
import re
import time
from dataclasses import replace

from yarl import URL

from ragtide.errors import CallFailed, Rejected, SessionLost
from ragtide.language.citations import read_citations
from ragtide.records import Context, SystemInput, SystemOutput
from ragtide.suite.platforms import Preset
from ragtide.suite.systems import Http
from ragtide.systems.replies import Received, entries, passage, search


def with_route(url: URL, route: str) -> URL:
    """Return the endpoint's URL. The given one may already end with the start of the route."""
    path = url.raw_path.rstrip("/")
    starts = [route[: match.start()] for match in re.finditer("/|$", route)]
    shared = max((start for start in starts if path.endswith(start)), key=len)
    return url.with_path(path + route.removeprefix(shared), encoded=True, keep_query=True)


def continued(preset: Preset, given: SystemInput) -> SystemInput:
    """Return the turn with the platform's session, if that holds the conversation so far."""
    if given.service_session is None:
        if given.history:
            raise CallFailed(
                "the platform keeps its own session, and cannot be told of a row's earlier turns."
            )
        return given
    session, last_used = json.loads(given.service_session)
    if preset.session_seconds and time.time() - last_used > preset.session_seconds:
        raise SessionLost("the platform's session has lapsed.")
    return replace(given, service_session=session)


def finished(
    preset: Preset, settings: Http, given: SystemInput, reply: Received, output: SystemOutput
) -> SystemOutput:
    """Complete what the paths have read. The session is kept with its time, for a run that is resumed."""
    output = replace(output, service_session=json.dumps([output.service_session, int(time.time())]))
    if output.contexts == ():
        output = replace(output, notice=preset.no_passages)
    if not (preset.marks and preset.passage_id and (path := settings.contexts or preset.cited)):
        return output
    passages: dict[str, Context] = {}
    try:
        # Two steps of a workflow may list the same passage.
        for position, entry in enumerate(entries(reply, "contexts", path)):
            if found := passage(settings, entry):
                name = search("passage_id", preset.passage_id, entry)
                passages.setdefault(f"#{position}" if name is None else str(name), found)
    except ValueError as error:
        raise Rejected(f"the reply does not fit the preset: it {error}") from None
    ranks, listed = {name: rank for rank, name in enumerate(passages, start=1)}, tuple(passages.values())

    def numbered(mark: re.Match[str]) -> str:
        # An id that no passage has is cited as a passage that does not exist.
        return "".join(f"[{ranks.get(name, len(ranks) + 1)}]" for name in re.findall(r"[\w-]+", mark[1]))

    answer = re.sub(preset.marks, numbered, output.answer or "")
    if settings.contexts:
        return replace(output, answer=answer, contexts=listed)
    # These numbers would be read as ranks of the retriever's passages, so the citations are given apart.
    retrieved = {context.text: rank for rank, context in enumerate(given.contexts or (), start=1)}
    citations = (replace(c, rank=retrieved.get(c.text)) for c in read_citations(answer, listed))
    return replace(
        output, answer=re.sub(rf"[ \t]?{preset.marks}", "", output.answer or ""), citations=tuple(citations)
    )
