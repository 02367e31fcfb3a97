"""A column of moments, in any usual spelling. One without a zone is in UTC."""

import re
import unicodedata
import warnings
from datetime import UTC, datetime

import polars as pl
from dateutil import parser

_MOMENT = pl.Datetime("us", "UTC")
_ISO = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d")
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
_HOURS = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}
_ZONES = {zone: hours * 3600 for zone, hours in (_HOURS | {"HKT": 8, "SGT": 8, "JST": 9, "KST": 9}).items()}


def readings(texts: pl.Series) -> list[pl.Series]:
    """Return the moments, with null for a text that is none.

    There are two readings if nothing in the column shows whether 01/02 is in January or in February.
    """
    text = pl.col("text").str.strip_chars()
    number = text.cast(pl.Float64, strict=False)
    # An epoch of this era has 10 digits in seconds, 13 in milliseconds, and so on.
    scale = pl.lit(1000.0).pow(2 - ((number.log10() - 8) / 3).floor())
    is_compact = text.str.contains(r"\A(?:19|20)\d\d[01]\d[0-3]\d(?:[0-2]\d[0-5]\d[0-5]\d)?\z")
    epoch = pl.when((number >= 1e8) & (number < 1e19) & ~is_compact).then((number * scale).round())
    iso = (
        text.str.replace(" ", "T", literal=True).str.to_datetime(
            form, time_unit="us", time_zone="UTC", strict=False
        )
        for form in _ISO
    )
    usual = pl.when(text.str.contains(r"\A\d{4}-")).then(pl.coalesce(iso))
    frame = texts.to_frame("text").with_columns(
        moment=pl.coalesce(epoch.cast(pl.Int64, strict=False).cast(_MOMENT), usual)
    )
    others = frame.filter(pl.col("moment").is_null())["text"].drop_nulls().unique()
    found = []
    for day_first in (False, True) if any(map(_YEAR_LAST.match, others)) else (False,):
        parsed = pl.Series([_parse(other, day_first) for other in others], dtype=_MOMENT)
        found.append(
            frame["moment"].fill_null(
                texts.replace_strict(others, parsed, default=None, return_dtype=_MOMENT)
            )
        )
    return [moments for moments in found if moments.null_count() == min(one.null_count() for one in found)]


def _parse(text: str, day_first: bool) -> datetime | None:
    text = unicodedata.normalize("NFKC", text).strip()
    text = re.sub(r"(\d+) ?年 ?(\d+) ?月 ?(\d+) ?[日号號]", r"\1-\2-\3 ", text)
    text = re.sub(r"(\d+)[时時点點](\d+)分(?:(\d+)秒)?", lambda t: f"{t[1]}:{t[2]}:{t[3] or 0}", text)
    text = re.sub(r"([上下])午 ?([\d:]+)", lambda t: f"{t[2]} {'AM' if t[1] == '上' else 'PM'}", text)
    # dateutil reads GMT+8 as POSIX does, as eight hours behind. Web servers put a colon after the year.
    text = re.sub(r"(?:GMT|UTC)(?=[-+]\d)| ?\(.*\)$|^\[|\]$", "", re.sub(r"(?<=/\d{4}):", " ", text))
    is_year_last = bool(_YEAR_LAST.match(text))
    try:
        with warnings.catch_warnings(action="error"):
            # A text that lacks a part of the date would take it from the default.
            moment, again = (
                parser.parse(
                    text,
                    default=default,
                    dayfirst=day_first and is_year_last,
                    tzinfos=_ZONES if re.search("|".join(_ZONES), text) else None,
                )
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
            )
        first = int(re.split(r"\D", text)[0]) if is_year_last else None
        if moment != again or first not in (None, moment.day if day_first else moment.month):
            return None
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)  # type: ignore[no-any-return]
    except (ValueError, OverflowError, Warning):
        return None
