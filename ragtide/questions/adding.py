"""Questions for new documents, of the kinds that the set has."""

from collections.abc import Collection, Sequence

from ragtide.datasets.documents.folder import Folder
from ragtide.questions.drafts import Question
from ragtide.questions.kinds import DEFAULT_MIX
from ragtide.questions.repairs import Repair
from ragtide.questions.writer import Writer
from ragtide.questions.writing import write_rows
from ragtide.records import Row


def additions(
    writer: Writer,
    folder: Folder,
    items: Sequence[Row],
    sources: Collection[str],
    count: int,
    lacking: Collection[str],
) -> list[Repair]:
    """Return a repair for each new question or conversation. The file has no column for what is `lacking`."""
    fits = {
        "two_documents": len(sources) > 1,
        "follow_up": "conversation_id" not in lacking and any(item["turn"] > 1 for item in items),
        "unanswerable": "answerable" not in lacking and not all(item["answerable"] for item in items),
    }
    written = write_rows(
        writer,
        folder,
        count,
        sources=sources,
        existing=[
            Question(one["question"], "".join(one["reference"][:1]), tuple(one["evidence"])) for one in items
        ],
        taken_ids={item[name] for item in items for name in ("item_id", "conversation_id")},
        mix={kind: weight for kind, weight in DEFAULT_MIX.items() if fits.get(kind, True)},
    )
    conversations: dict[str, list[Row]] = {}
    for row in written.rows:
        listed = {"reference": [row["reference"]]} if "reference" in row else {}
        conversations.setdefault(row.get("conversation_id") or row["id"], []).append(row | listed)
    return [
        Repair.of("add", rows[0]["id"], rows[0]["question"], {}, {"rows": rows})
        for rows in conversations.values()
    ]
