"""The conversations that a report lists, within its limits on items and size."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, cast

from duckdb import DuckDBPyConnection
from markupsafe import Markup
from pydantic import BaseModel, Field

from ragtide.history.digest import PAIR_KEY
from ragtide.history.items import run_items
from ragtide.history.store import Store, rows
from ragtide.history.views import connect
from ragtide.language.translation import current_language, retranslate, tr
from ragtide.language.words import language_tag, simplifications
from ragtide.metrics.cases import given_history
from ragtide.metrics.judged import rubric
from ragtide.records import Row
from ragtide.report.charts import BINS
from ragtide.report.html import script_data

MOST_ITEMS, MOST_BYTES = 1000, 14_000_000
_CHOSEN = f"""
with own as (
    select run_id, item_id, metric, value, passed, status, signature, pair_key, conversation_id, turn
    from scores join (select *, {PAIR_KEY} as pair_key from items) using (run_id, item_id)
), places as (
    select n.item_id, n.conversation_id, n.turn, min(least(worst, changed, failed)) as place from (
        select n.*,
            if(n.status = 'failed', row_number() over (partition by n.metric, n.status order by n.item_id),
                null) as failed,
            if(n.value != o.value, row_number() over (partition by n.metric
                order by abs(n.value - o.value) desc nulls last, n.item_id), null) as changed,
            -- Items that pass come in only where there is room left.
            if(n.passed is false, 0, {MOST_ITEMS}) + row_number() over (partition by n.metric
                order by n.passed, if(higher_is_better, n.value, -n.value), n.item_id) as worst
        from own n join (select run_id, metric, higher_is_better from estimates where slice = 'all')
            using (run_id, metric)
        left join (from own where run_id = $2) o using (item_id, metric, signature, pair_key)
        where n.run_id = $1
    ) n group by all
)
select item_id from places order by min(place) over (partition by conversation_id), conversation_id, turn
limit {MOST_ITEMS}
"""
BIN = f"least(floor(value * {BINS} + 1e-9), {BINS - 1})::int"
"""This SQL gives the histogram's bar that a score is in."""
_MATCHING = f"""
select item_id, conversation_id from items
semi join (
    select item_id from scores left join diagnoses using (run_id, item_id)
    where run_id = $2 and $3 in ('', metric) and $4 in ('', cause)
        and $5 in ('', status, if(passed is false, 'missed', ''), if(value is null, '', {BIN}::varchar))
) using (item_id)
where run_id = $1 and $6 in ('', slice) and (answerable or not $7)
    and (len($8::varchar[]) = 0 or list_contains($8::varchar[], item_id))
order by conversation_id, turn
"""
_BETTER = "select metric, higher_is_better from estimates where run_id = $1 and slice = 'all'"
_TURNS = "select item_id from items where run_id = $1 and conversation_id in (select unnest($2::varchar[]))"
_PAIRED = f"select item_id from items group by item_id, {PAIR_KEY} having count(distinct run_id) = $1"


class Wanted(BaseModel):
    """The filters of a report's list, as report.js sends them."""

    old: str = ""
    side: Literal["new", "old"] = "new"
    metric: str = ""
    cause: str = ""
    range: str = ""
    slice: str = ""
    answerable: bool = False
    ids: list[str] = []
    skip: int = Field(default=0, ge=0)


class Listing(NamedTuple):
    data: Markup
    items: int
    cut_at: int | None
    """Passages were cut to this length. It is None if none was cut."""


def listing(store: Store, run_id: str, old_id: str | None, titles: dict[str, str]) -> Listing:
    """Return each metric's worst, most changed and failed items, in turn, with their conversations."""
    runs = {run_id, old_id or run_id}
    with connect(store, ["scores", "items", "estimates"], runs=runs) as connection:
        paired = {row["item_id"] for row in rows(connection, _PAIRED, len(runs))} if old_id else set()
        chosen = [row["item_id"] for row in rows(connection, _CHOSEN, run_id, old_id)]
        better = connection.execute(_BETTER, [run_id]).fetchall()
    return _packed(store, run_id, old_id, chosen, paired, {"metrics": better}, titles)


def matching(store: Store, run_id: str, old_id: str | None, wanted: Wanted) -> Listing:
    """Return a page of the items that pass the filters, with their conversations, and their `total`."""
    runs = {run_id, old_id or run_id}
    with connect(store, ["scores", "items", "estimates", "diagnoses", "documents"], runs=runs) as connection:
        paired = {row["item_id"] for row in rows(connection, _PAIRED, len(runs))} if old_id else set()
        side = old_id if wanted.side == "old" else run_id
        filters = wanted.metric, wanted.cause, wanted.range, wanted.slice, wanted.answerable, wanted.ids
        found = rows(connection, _MATCHING, run_id, side, *filters)
        found = [row for row in found if side == run_id or row["item_id"] in paired]
        page = found[wanted.skip : wanted.skip + MOST_ITEMS]
        turns = rows(connection, _TURNS, run_id, [row["conversation_id"] for row in page])
        better, titles = connection.execute(_BETTER, [run_id]).fetchall(), titles_in(connection, run_id)
    rest = {"metrics": better, "total": len(found), "page": [row["item_id"] for row in page]}
    return _packed(store, run_id, old_id, [row["item_id"] for row in turns], paired, rest, titles)


def titles_in(connection: DuckDBPyConnection, run_id: str) -> dict[str, str]:
    """Return the titles of the connection's documents by source. This run's come before another's."""
    query = "select source, title from documents where title is not null order by run_id = $1"
    return dict(connection.execute(query, [run_id]).fetchall())


def _packed(
    store: Store,
    run_id: str,
    old_id: str | None,
    chosen: list[str],
    paired: set[str],
    rest: Row,
    titles: dict[str, str],
) -> Listing:
    new = run_items(store, run_id, chosen)
    old = run_items(store, old_id, paired.intersection(chosen)) if old_id else {}
    texts: dict[str | None, int] = {None: 0}

    def text(content: str | None) -> int:
        """Return the text's index, so that a passage that many items share is kept once."""
        return texts.setdefault(content, len(texts))

    items = [_item(item, old.get(item_id), text) for item_id, item in new.items()]
    named = {*texts, *(gold for item in items for gold in item["gold"])}
    passages = {context["text"] for item in (*new.values(), *old.values()) for context in item["contexts"]}
    # `simplified` lets a search find Chinese in either script.
    rest = rest | {
        "titles": [pair for pair in titles.items() if pair[0] in named],
        "items": items,
        "simplified": simplifications() if any(i["language"] for i in items) else {},
    }
    cut = longest = max(len(content or "") for content in texts)
    while True:
        kept = [t and _shortened(t, cut if t in passages else 10 * cut) for t in texts]
        data = script_data(rest | {"texts": kept})
        if (size := len(data.encode())) <= MOST_BYTES or cut < 10:
            return Listing(data, len(items), cut if cut < longest else None)
        cut = int(cut * min(0.8, MOST_BYTES / size))


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else tr("{text}… [cut]", text=text[:length])


def _item(item: Row, before: Row | None, text: Callable[[str | None], int]) -> dict[str, Any]:
    return {
        "id": item["item_id"],
        "talk": item["conversation_id"],
        "turn": item["turn"],
        "slice": item["slice"],
        "language": language_tag(item["question"]),
        "history": [[text(turn.question), text(turn.answer)] for turn in given_history(item)[1]],
        "question": text(item["question"]),
        "references": list(map(text, item["reference"])),
        "gold": item["gold_ids"],
        "answerable": item["answerable"],
        "new": _side(item, item, text),
        "old": _side(before, item, text) if before else None,
    }


def _side(item: Row, new: Row, text: Callable[[str | None], int]) -> dict[str, Any]:
    answer = item["answer"] or {}
    return {
        "answer": text(answer.get("text")),
        "blocked": answer.get("status") == "blocked",
        "error": text(answer.get("error") or item["retrieval_error"]),
        "cause": item["cause"],
        "passages": [[text(c["text"]), text(c["source"])] for c in item["contexts"]]
        if item["retrieved"]
        else None,
        "citations": [
            [text(c["claim"]), text(c["text"]), text(c["source"]), c["rank"]]
            for c in answer.get("citations") or ()
        ],
        "scores": [
            [score["value"], score["status"], score["passed"], _label(score), text(_reason(score))]
            if (score := item["scores"].get(name)) and score["signature"] == own["signature"]
            else None
            for name, own in new["scores"].items()
        ],
    }


def _label(score: Row) -> str | None:
    """Return the label, translated if it is a built-in rubric's."""
    if not score["label"] or score["metric"] not in rubric.NAMES or current_language() == "en":
        return cast("str | None", score["label"])
    return ", ".join(map(tr, score["label"].replace("_", " ").split(", ")))


def _reason(score: Row) -> str | None:
    """Return the reason, translated if it is ragtide's own word on a failure."""
    reason: str | None = score["reason"]
    return retranslate(reason) if reason and score["status"] == "failed" else reason
