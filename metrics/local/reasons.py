"""What the local judge says, in English and Traditional Chinese."""

from ragtide.language.words import in_language_of
from ragtide.records import Case

_REASONS = {
    "declined": (
        "The answer declines or says that it has no information.",
        "回答拒絕作答，或表示沒有相關資訊。",
    ),
    "attempted": ("The answer attempts a reply.", "回答嘗試作答，沒有拒絕。"),
    "empty": ("The answer states nothing that could be checked.", "回答沒有可供查核的陳述。"),
    "unanswerable": (
        "The question has no answer, yet the answer does not decline.",
        "此問題無從回答，回答卻沒有拒答。",
    ),
    "supported": (
        "The passages support everything that the answer states.",
        "回答的每項陳述都有檢索段落支持。",
    ),
    "unsupported": ("The passages do not support {}.", "檢索段落不支持{}。"),
    "cited": (
        "The cited passages support everything that the answer states.",
        "回答的每項陳述都有引用段落支持。",
    ),
    "uncited": ("No cited passage supports {}.", "沒有引用段落支持{}。"),
    "backing": ("Each cited passage backs up a statement of the answer.", "每個引用段落都支持回答中的陳述。"),
    "idle": ("Cited, but backing up nothing in the answer: {}.", "這些引用段落不支持回答中的任何陳述：{}。"),
    "agrees": ("The answer agrees with the reference.", "回答與參考答案一致。"),
    "conflicts": ("The answer conflicts with the reference in {}.", "回答與參考答案牴觸：{}。"),
    "complete": ("The answer gives all that is expected.", "回答涵蓋了應有的內容。"),
    "omits": ("The answer does not give {}.", "回答沒有給出{}。"),
    "covered": ("The passages hold all that the reference says.", "檢索段落涵蓋了參考答案的全部內容。"),
    "uncovered": ("The passages do not give {}.", "檢索段落沒有給出{}。"),
    "relevant": ("These passages answer the question: {}.", "能回答問題的段落：{}。"),
    "irrelevant": ("No passage answers the question.", "沒有任何段落能回答問題。"),
    "beside": ("The answer does not address the question.", "回答沒有針對問題。"),
}
_QUOTED = 3
_OPENING = 60  # characters


def reason(case: Case, kind: str, detail: str = "") -> str:
    # The detail is filled in last, because it must keep its own script.
    return in_language_of(case.question, *_REASONS[kind]).replace("{}", detail)


def quoted(case: Case, texts: list[str]) -> str:
    """Return the first few texts in quotation marks, and a count of the rest."""
    marks = in_language_of(case.question, '"{}"', "「{}」")
    listed = in_language_of(case.question, ", ", "、").join(
        marks.format(text.rstrip(".。")) for text in texts[:_QUOTED]
    )
    if len(texts) <= _QUOTED:
        return listed
    return listed + in_language_of(case.question, " and {} more", "及另外 {} 項").format(len(texts) - _QUOTED)


def opening(passage: str) -> str:
    """Return enough of a passage to recognise it by."""
    line = " ".join(passage.split())
    return line if len(line) <= _OPENING else f"{line[:_OPENING].rstrip()}…"
