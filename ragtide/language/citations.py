"""Citation marks in an answer, such as [1], [2-4], [doc1], [ID:0] and [hours.pdf]."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ragtide.language.sentences import sentences
from ragtide.records import Citation, Context

MOST = 100
"""An answer can cite at most this many passages."""


class _Form(NamedTuple):
    pattern: str
    """Its one group holds the numbers, or a source."""
    first: int | None
    """The first passage has this number. It is None if passages are cited by their source."""
    may_be_data: bool = False
    """The same brackets also stand for a list or a range."""


_NUMBER = r"(?:100|[1-9]\d?)"
_NUMBERS = rf"({_NUMBER}(?:\s*[,，、;–-]\s*{_NUMBER})*)"
_WORD = "(?i:doc|document|source|citation|ref|passage|來源|来源|文[檔档]|引用)[ _:：]{0,2}"
_FORMS = [
    _Form(rf"<ref>((?:\[{_NUMBER}\])+)</ref>", 1),
    _Form(rf"\[\[{_NUMBERS}\]\](?:\([^()\s]*\))?", 1, may_be_data=True),
    _Form(rf"\[\^?{_NUMBERS}\]\([^()\s]*[/#.][^()\s]*\)", 1),
    _Form(rf"[\[【［]\^?{_NUMBERS}[\]】］]", 1, may_be_data=True),
    _Form(rf"[\[【［]{_WORD}({_NUMBER}(?:[,，、;] ?(?:{_WORD})?{_NUMBER})*)[\]】］]", 1),
    _Form(rf"【({_NUMBER})†[^【】\n]{{0,200}}】", 1),
    _Form(r"\[ID: ?(\d\d?(?:, ?(?:ID: ?)?\d\d?)*)\]", 0),
    _Form(r"##(\d\d?)\$\$", 0),
    _Form(r"【\d+:(\d\d?)†[^【】\n]{0,200}】", 0),
    # After a name, as in items[0], this is an index.
    _Form(r"(?<![A-Za-z_)])\[(0)\]", 0, may_be_data=True),
    _Form(
        r"\[([^\[\]\n#]{1,200}\.(?:pdf|md|txt|html?|docx?|pptx?|xlsx?|csv|json)(?:#[^\[\]\s]*)?)\](?!\()",
        None,
    ),
]
# Code is matched first and passed over, so that `rows[1]` is not read as a citation.
_MARK = re.compile("|".join([r"```.*?```|`[^`\n]*`", *(form.pattern for form in _FORMS)]), re.DOTALL)
_OPENS = re.compile(r"[\[【［]|##\d")
"""This is searched for first, as it is much quicker than the whole pattern."""
_BETWEEN = re.compile(r"[ \t,]{0,2}")
_RANGE = re.compile(r"(\d+)(?:\s*[–-]\s*(\d+))?")
_BEFORE_VALUE = re.compile(r"(?:\b(?:is|are|was|were|be|equals)|[=是]|等[於于])$")
_BEFORE_LIST = re.compile(r"(?:\b(?:returns|range|interval)|[為为])$")
"""These words end sentences too, so after them a single number is a citation."""
_SENTENCE_END = re.compile(r"[ \t]*(?:[.。!！?？\n]|$)")


class _Run(NamedTuple):
    """Some marks that stand together, with the space before them."""

    start: int
    end: int
    marks: list[tuple[_Form, str]]


def has_brackets(text: str) -> bool:
    return any(_runs(text))


def without_marks(answer: str, contexts: Sequence[Context]) -> str:
    pieces, start = [], 0
    for run, _ in _citing(answer, contexts):
        pieces.append(answer[start : run.start])
        start = run.end
    return "".join([*pieces, answer[start:]])


def read_citations(answer: str, contexts: Sequence[Context]) -> list[Citation]:
    """Return one citation per mark and passage, for the sentence that the mark follows."""
    citations, start = [], 0
    for run, cited in _citing(answer, contexts):
        claim = (sentences(answer[start : run.start]) or [""])[-1]
        start = run.end
        citations += [Citation(claim, one.text, one.rank, one.source) for one in cited]
    return citations


def _runs(text: str) -> list[_Run]:
    runs: list[_Run] = []
    for match in _MARK.finditer(text) if _OPENS.search(text) else ():
        if not match.lastindex:
            continue
        mark, start = (_FORMS[match.lastindex - 1], match[match.lastindex]), match.start()
        if runs and _BETWEEN.fullmatch(text, runs[-1].end, start):
            runs[-1].marks.append(mark)
            runs[-1] = runs[-1]._replace(end=match.end())
        else:
            runs.append(_Run(start - text.endswith((" ", "\t"), 0, start), match.end(), [mark]))
    return runs


def _citing(answer: str, contexts: Sequence[Context]) -> list[tuple[_Run, list[Citation]]]:
    """Return the marks that cite, with what they cite. Data, as in "The range is [1, 5]", is skipped."""
    runs = [run for run in _runs(answer) if not _is_data(answer, run)]
    counts_from_zero = any(form.may_be_data and not form.first for run in runs for form, _ in run.marks)
    found = []
    for run in runs:
        cited = (one for form, text in run.marks for one in _cited(form, text, contexts, counts_from_zero))
        is_list = any(form.may_be_data and not text.isdigit() for form, text in run.marks)
        found.append((run, list(dict.fromkeys(cited)), _closes(answer, run) and not is_list))
    # A passage that does not exist can be cited too: beside real ones, or where a citation would stand.
    cites = any(one.rank and one.rank <= len(contexts) for _, cited, _ in found for one in cited)
    return [(run, cited) for run, cited, in_place in found if cites or in_place]


def _closes(answer: str, run: _Run) -> bool:
    """Return whether the marks stand at the end of a sentence."""
    return bool(_SENTENCE_END.match(answer, run.end)) or answer.endswith((*".。!！?？",), 0, run.start)


def _is_data(answer: str, run: _Run) -> bool:
    if run.end - run.start >= len(answer.strip()):
        return True
    (form, text), before = run.marks[0], answer[max(0, run.start - 12) : run.start]
    if not (form.may_be_data or form.first is None):
        return False
    if text == "0" and not (_closes(answer, run) or answer.startswith((*",，;；",), run.end)):
        return True
    return bool(_BEFORE_VALUE.search(before) or (not text.isdigit() and _BEFORE_LIST.search(before)))


def _cited(form: _Form, text: str, contexts: Sequence[Context], from_zero: bool) -> Iterator[Citation]:
    if form.first is None:
        yield from _by_source(text, contexts)
        return
    shift = 1 if form.first == 0 or (from_zero and form.may_be_data) else 0
    for first, last in _RANGE.findall(text):
        for rank in range(int(first) + shift, int(last or first) + shift + 1):
            context = contexts[rank - 1] if rank <= len(contexts) else Context("")
            yield Citation("", context.text, rank, context.source)


def _by_source(name: str, contexts: Sequence[Context]) -> Iterator[Citation]:
    """Yield one citation for all passages of the named page, or else of the named file."""
    sources = ["/" + (context.source or "").replace("\\", "/") for context in contexts]
    ranks = [n for n, source in enumerate(sources) if source.endswith(f"/{name}")] or [
        n
        for n, source in enumerate(sources)
        if source.partition("#")[0].endswith("/" + name.partition("#")[0])
    ]
    if ranks:
        text = "\n\n".join(contexts[n].text for n in ranks)
        yield Citation("", text, ranks[0] + 1, contexts[ranks[0]].source)
    # Where the passages do not name their files, nobody can tell that this one is invented.
    elif any(name.partition("#")[0].rpartition(".")[2] in source for source in sources):
        yield Citation("", "", None, name)
