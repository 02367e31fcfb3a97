"""Markdown or plain text as statements: sentences, list items, table rows and lines of code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import regex
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from ragtide.language.sentences import sentences
from ragtide.language.words import is_chinese

_LONGEST = 400  # in UTF-8 bytes, which give English and Chinese about the same number of tokens
_PAUSE = regex.compile(r"(?<=[,;:]\s|[，；、：])")
_CHATTY_STOP = regex.compile(r"(?<=\p{Han}{4})[…～~]+(?=\p{Han}{4})")
_WORD = regex.compile(r"\S{1,20}\s*|\s+")


@dataclass(frozen=True, slots=True)
class Statement:
    text: str
    kind: str = "sentence"
    """It is a "sentence", a "heading", a "lead" that ends in a colon, a table's "row" or a line of "code"."""
    lead: str = ""
    """This is the lead-in of a list item, table or block of code."""
    heading: str = ""
    headers: str = ""
    """These words of a row's text come from its table's header."""
    literals: tuple[str, ...] = ()
    """These are the commands and addresses in it, which must be exact."""
    siblings: int = 0
    """Its list or table has this many entries."""

    @property
    def with_lead(self) -> str:
        return f"{self.lead} {self.text}".strip()


@cache
def _parser() -> MarkdownIt:
    # Indented text is rarely code, and a line of dashes under a sentence rarely makes it a heading.
    return (
        MarkdownIt("commonmark", {"html": False, "maxNesting": 100})
        .enable("table")
        .disable(["code", "lheading", "reference"])
    )


def statements(text: str) -> list[Statement]:
    found, heading = [], ""
    for one in _blocks(SyntaxTreeNode(_parser().parse(text)).children, ""):
        found.append(replace(one, heading=heading) if heading and one.kind != "heading" else one)
        heading = one.text if one.kind == "heading" else heading
    # Markdown takes "12." for an empty list.
    return found or [Statement(piece) for piece in pieces(text)]


def pieces(text: str) -> list[str]:
    """Return the sentences, with the very long ones divided at their pauses."""
    return [piece for sentence in sentences(_CHATTY_STOP.sub("。", text)) for piece in _divided(sentence)]


def _blocks(nodes: Sequence[SyntaxTreeNode], lead: str) -> list[Statement]:
    found: list[Statement] = []
    for node in nodes:
        if node.type in ("paragraph", "heading"):
            found += _prose(node, lead)
            continue
        own = lead
        if found and found[-1].text.endswith((":", "：")) and not found[-1].literals:
            found[-1] = replace(found[-1], kind="lead", siblings=len(node.children))
            own = found[-1].with_lead[-_LONGEST // 2 :]
        if node.type == "fence":
            lines = (line.strip() for line in node.content.splitlines())
            found += (
                _code(part, own) for line in lines if any(map(str.isalnum, line)) for part in _divided(line)
            )
        elif node.type == "table":
            found += _rows(node, own)
        elif node.type == "blockquote":
            found += _blocks(node.children, own)
        else:
            entries = (one for item in node.children for one in _blocks(item.children, own))
            found += (replace(one, siblings=one.siblings or len(node.children)) for one in entries)
    return found


def _code(line: str, lead: str) -> Statement:
    """Return a line of code. A comment introduces what follows it, as a lead-in does."""
    if line.startswith(("# ", "// ")):
        return Statement(line.lstrip("#/ "), "lead")
    return Statement(line, "code", lead, literals=(line,))


def _prose(node: SyntaxTreeNode, lead: str) -> Iterator[Statement]:
    codes = [part.content for part in node.walk() if part.type == "code_inline"]
    links = [(_text(part), str(part.attrs["href"])) for part in node.walk() if part.type == "link"]
    for piece in pieces(_text(node)):
        literals = (*(code for code in codes if code in piece), *(to for said, to in links if said in piece))
        yield Statement(piece, "heading" if node.type == "heading" else "sentence", lead, literals=literals)


def _rows(table: SyntaxTreeNode, lead: str) -> Iterator[Statement]:
    headers, *rows = (
        [_text(cell) for cell in row.children] for part in table.children for row in part.children
    )
    for row in rows or [headers]:
        colon, comma = ("：", "，") if is_chinese(" ".join(headers + row)) else (": ", ", ")
        cells = (
            f"{name}{colon}{cell}" if name and rows else cell
            for name, cell in zip(headers, row, strict=True)
            if cell
        )
        for piece in _divided(comma.join(cells)) if any(row) else ():
            yield Statement(piece, "row", lead, headers=" ".join(headers) if rows else "", siblings=len(rows))


def _text(node: SyntaxTreeNode) -> str:
    parts = (
        "\n" if part.type.endswith("break") else part.content
        for part in node.walk()
        if part.type in ("text", "code_inline", "softbreak", "hardbreak")
    )
    # CommonMark does not see bold text that ends in Chinese punctuation.
    return "".join(parts).replace("**", "")


def _divided(sentence: str) -> list[str]:
    if len(sentence.encode(errors="replace")) <= _LONGEST:
        return [sentence]
    parts, size = [""], 0
    for phrase in _PAUSE.split(sentence):
        for atom in [phrase] if len(phrase.encode(errors="replace")) <= _LONGEST else _WORD.findall(phrase):
            added = len(atom.encode(errors="replace"))
            if size + added > _LONGEST:
                parts.append("")
                size = 0
            parts[-1] += atom
            size += added
    return [part.strip() for part in parts if part.strip()]
