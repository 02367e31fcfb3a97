"""The sections `[read]` and `[columns]`, which say how to read a dataset that is laid out unusually."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import AfterValidator, BeforeValidator, Field

from ragtide.errors import nearest
from ragtide.suite.settings import Location, Names, Section

ROW_FIELDS = (
    "id",
    "question",
    "reference",
    "evidence",
    "answer",
    "contexts",
    "gold_ids",
    "category",
    "answerable",
    "must_pass",
    "conversation_id",
    "reference_contexts",
    "context_ids",
    "history",
    "unanswerable",
    "time",
    "latency",
    "input_tokens",
    "output_tokens",
)
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?([mhdw])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _fields(columns: dict[str, str]) -> dict[str, str]:
    if unknown := [key for key in columns if key not in ROW_FIELDS]:
        raise ValueError(f'unknown key "{unknown[0]}". {nearest(unknown[0], ROW_FIELDS)}')
    return columns


def _path(text: str) -> str:
    try:
        jmespath.compile(text)
    except JMESPathError:
        raise ValueError('expected a JMESPath, such as "data[].items[]".') from None
    return text


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError('expected an encoding, such as "utf-8", "cp950" or "gb18030".') from None
    return name


def window_start(since: str, now: datetime) -> datetime:
    """Return the moment that a span or a date stands for. A date without a zone is in UTC."""
    if span := _SPAN.fullmatch(since):
        return now - timedelta(**{_UNITS[span[2]]: float(span[1])})
    moment = datetime.fromisoformat(since)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _since(value: object) -> str:
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        window_start(text, datetime.now(UTC))
    except (ValueError, OverflowError):
        raise ValueError(
            'expected a span such as "12h", "7d" or "2w", or a date such as "2025-03-01".'
        ) from None
    return text


Columns = Annotated[dict[str, str], AfterValidator(_fields)]


class Read(Section):
    rows: Annotated[str, AfterValidator(_path)] | None = None
    sheet: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    drop: Names = Field(default_factory=list)
    since: Annotated[str, BeforeValidator(_since)] | None = None
    qrels: Location | None = None

    @property
    def window_moves(self) -> bool:
        """Return whether `since` is a span, so that the same files give other rows as time passes."""
        return bool(self.since and _SPAN.fullmatch(self.since))
