import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragtide.metrics.evidence import evidence_recall
from ragtide.records import Context

TEXT = "Fit comes first. A helmet can be returned within 15 days. "
TEXT += "安全帽可在 1991 年後十五天內退貨。Replace it later."


@pytest.mark.parametrize(
    ("evidence", "share"),
    [
        (["a HELMET can be\nreturned", "安全帽可在1991年後十五天內退貨。"], 1),
        (["Fit comes first.", "Price comes first."], 0.5),
        (["5 days"], 0),
        ([".15 days"], 0),
        (["returned within 1"], 0),
        (["五天內退貨"], 0),
    ],
)
def test_a_quote_is_found_as_whole_words(evidence, share):
    assert evidence_recall(evidence, [Context(TEXT)]) == share


@given(st.integers(8, 60), st.integers(0, 7))
def test_the_cut_does_not_matter_but_a_missing_piece_does(size, overlap):
    quote = TEXT[17:-17]
    chunks = [Context(TEXT[at : at + size].strip(), "a") for at in range(0, len(TEXT), size - overlap)]
    assert evidence_recall([quote], chunks[::-1]) == 1
    assert evidence_recall([quote], [chunk for chunk in chunks if "帽" not in chunk.text]) == 0


def test_pieces_of_two_sources_are_not_joined():
    assert (
        evidence_recall(
            ["returned within 15 days"], [Context("It is returned within", "a"), Context("15 days", "b")]
        )
        == 0
    )
