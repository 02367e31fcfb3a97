"""A table as text in which each row can be understood by itself."""

from collections.abc import Iterable

Cells = dict[int, str]
"""This maps a column's number to a row's text there. A merged cell's text is in each place that it covers."""


def table_text(rows: Iterable[Cells]) -> str:
    """Return each row as a paragraph, `header: value; header: value`.

    The header is the first row that is no title. A title has one text, which starts in the first column.
    """
    tidied = (
        {at: " ".join(text.split()) for at, text in sorted(row.items()) if text.strip()} for row in rows
    )
    filled = [row for row in tidied if row]
    left = min((min(row) for row in filled), default=0)
    start = next((n for n, row in enumerate(filled) if len(set(row.values())) > 1 or left not in row), None)
    if start is None:
        return "\n\n".join(row[left] for row in filled)
    header, body = filled[start], filled[start + 1 :]
    lines = [row[left] for row in filled[:start]]
    # A header with nothing under it would be lost.
    if header.keys() - {at for row in body for at in row}:
        lines.append("; ".join(dict.fromkeys(header.values())))
    for row in body:
        cells = (f"{header[at]}: {text}" if at in header else text for at, text in row.items())
        lines.append("; ".join(cells))
    return "\n\n".join(lines)
