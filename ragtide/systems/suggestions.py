"""What `ragtide check` says of an own system's reply: its shape, and the paths that the suite lacks."""

import jmespath

from ragtide.records import SystemOutput
from ragtide.suite.systems import Http, Retriever, Service
from ragtide.systems.replies import Received
from ragtide.systems.shapes import suggest


def missing_paths(
    settings: Service, reply: Received, output: SystemOutput | None, has_retriever: bool
) -> dict[str, str]:
    """Return a likely path for each part that the reply seems to have, and that was not read from it.

    `output` is None if the reply could not be read.
    """
    likely = suggest(reply.value, reply.is_events)
    read, retrieves = output or SystemOutput(), isinstance(settings, Retriever)

    def misses(name: str) -> bool:
        try:
            return not (path := getattr(settings, name)) or jmespath.search(path, reply.value) in (None, [])
        except (ValueError, TypeError):
            return True

    reads_passages = retrieves or not has_retriever
    no_passages = reads_passages and not read.contexts and misses("contexts")
    wanted = {
        "answer": not retrieves and read.answer is None and misses("answer"),
        "contexts": no_passages,
        "text": no_passages or (reads_passages and output is None),
        "source": reads_passages and not any(context.source for context in read.contexts or ()),
        "score": no_passages,
        "input_tokens": misses("input_tokens"),
        "output_tokens": misses("output_tokens"),
        "session": bool(settings.session) and misses("session"),
        "done": isinstance(settings, Http) and misses("done"),
    }
    # A preset has all the paths that its platform has.
    if output and isinstance(settings, Http) and settings.preset:
        return {}
    return {
        name: likely[name]
        for name, is_wanted in wanted.items()
        if is_wanted and name in likely and likely[name] != getattr(settings, name)
    }
