"""The errors of a run, which are written for a terminal, as a page says them."""

import re

from ragtide.language.translation import retranslate, stored, tr
from ragtide.web.fields import READING

_UPLOAD = re.compile(r"[^\s\"]*[/\\]uploads[/\\][0-9a-f]{12}[/\\]dataset[.a-z]*")
_SECTION = re.compile(r"(?m)^\[(columns|read)\]((?:\n\w+ = .*)+)")
_ON_THE_FORM = (
    (
        r'metrics: "(?P<name>.+?)" needs a judge\..*',
        "judge.server",
        stored('"{name}" needs a judge. Choose one.'),
    ),
    (
        r'metrics: "(?P<name>.+?)" looks at (?P<depth>\d+) passages.*',
        "retriever.top_k",
        stored('"{name}" looks at {depth} passages. Retrieve that many, or leave the metric out.'),
    ),
    (
        r'metrics: unknown metric "(?P<name>.*?)"\..*',
        "metric",
        stored('There is no metric called "{name}".'),
    ),
    (
        r'budget: the price of "(?P<name>.+?)" is unknown\..*',
        "budget",
        stored('A budget needs the price of "{name}". Enter it beside the model.'),
    ),
    (
        r".*: retriever: chunk_overlap must be smaller.*",
        "retriever.chunk_overlap",
        stored("The overlap must be smaller than the chunk size."),
    ),
    (r".*: read\.encoding: .*", "read.encoding", stored("There is no text encoding of this name.")),
    (r".*: read\.rows: .*", "read.rows", stored("This is not a path into a JSON document.")),
    (
        r".*: generator: prompt: RetrieveAndGenerate.*",
        "generator.prompt",
        stored("This generator's prompt must hold $search_results$."),
    ),
)
"""Each row has a line of an error, the field that is at fault, and what to say beside it."""


def in_words(error: str, upload: str | None = None) -> str:
    """Return the error without its advice for the command line. `upload` is the uploaded file's own name."""
    lines = [line for line in error.splitlines() if not line.startswith("# on the command line")]
    text = "\n".join(map(retranslate, lines))
    if not upload:
        return text
    text = _UPLOAD.sub(lambda _: upload, text).replace(", in the suite:\n", ":\n")
    return _SECTION.sub(_as_fields, text)


def _as_fields(section: re.Match[str]) -> str:
    """Return the lines that an error suggests for a suite as what to enter on the form."""
    labels = {field.key: tr(field.label) for field in READING}
    settings = (line.partition(" = ") for line in section[2].strip().splitlines())
    return "\n".join(f"{labels.get(f'{section[1]}.{key}', key)}: {value}" for key, _, value in settings)


def beside_fields(error: str) -> dict[str, str]:
    """Return what to say beside each field that the error blames."""
    found: dict[str, str] = {}
    for line in error.splitlines():
        for pattern, name, message in _ON_THE_FORM:
            if match := re.fullmatch(pattern, line):
                found.setdefault(name, tr(message, **match.groupdict()))
    return found
