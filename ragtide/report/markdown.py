"""Summaries in Markdown, for CI, Prefect's UI and notifications."""

import re
from collections.abc import Iterable

from ragtide.errors import printable
from ragtide.report.comparison_text import Block
from ragtide.report.headline import run_headline
from ragtide.report.run_text import change_blocks, metric_block, other_notices, scope_text
from ragtide.report.states_text import run_state_blocks
from ragtide.report.types import Summary


def summary_markdown(summary: Summary) -> str:
    title = _inert("{suite}, run {run_id}: {verdict}".format(**summary))
    findings = "".join(f"- {_inert(line)}\n" for line in summary["explanation"])
    blocks = [
        metric_block(summary["metrics"])._replace(text=scope_text(summary)),
        *change_blocks(summary, details=False),
        *run_state_blocks(summary["questions"]),
    ]
    return f"## {title}\n\n{findings}\n{markdown([*blocks, *map(Block, other_notices(summary))])}"


def figures_markdown(summary: Summary) -> str:
    """Return the verdict and its figures, with nothing that comes from the dataset or the documents."""
    title = _inert("{suite}, run {run_id}: {verdict}".format(**summary))
    tables = [block for block in change_blocks(summary, details=False) if block.text.startswith("Against ")]
    overview = metric_block(summary["metrics"])._replace(text=run_headline(summary).text)
    return f"## {title}\n\n{markdown([overview, *tables])}"


def markdown(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        parts.append(_inert(block.text))
        if block.rows:
            rule = ["---" if position < block.left else "--:" for position in range(len(block.headers))]
            lines = [map(_inert, block.headers), iter(rule), *(map(_inert, row) for row in block.rows)]
            parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    return "\n\n".join(parts) + "\n"


def _inert(text: str) -> str:
    """Escape users' text, so that it cannot become markup, a link or a table's cell."""
    return re.sub(r"[\\`*\[\]<>|&#~]|(?<!\w)_|_(?!\w)|:(?=//)", r"\\\g<0>", " ".join(printable(text).split()))
