"""The embedded models: their outputs, pinned to those of transformers 4.57 on PyTorch, and their files."""

import hashlib

import numpy as np
import pytest

from ragtide.errors import BadInput
from ragtide.models.onnx.embedder import LocalEmbedder
from ragtide.models.onnx.entailment import infer
from ragtide.models.onnx.reranker import rank
from ragtide.models.onnx.weights import WEIGHTS, Model, locate

TINY = Model("maker/tiny", "0" * 40, {WEIGHTS: hashlib.sha256(b"weights").hexdigest()}, megabytes=1)


@pytest.mark.parametrize(
    ("premise", "hypothesis", "expected"),
    [
        ("The shop opens at nine.", "The shop is open in the morning.", (0.42543, 0.56695, 0.00762)),
        # Long enough for the relative positions that are shared.
        (
            "The shop opens at nine and sells tea. " * 38,
            "The shop sells drinks and cake.",
            (0.26636, 0.7231, 0.01054),
        ),
    ],
    ids=["short", "long"],
)
def test_entailment_equals_pytorch(premise, hypothesis, expected):
    assert infer(premise, hypothesis, multilingual=True) == pytest.approx(expected, abs=1e-4)


def test_the_english_model_gives_its_three_labels_in_order():
    hypotheses = ("It opens in the morning.", "It sells tea.", "It is shut all day.")
    assert [int(np.argmax(infer("The shop opens at 9 am.", one))) for one in hypotheses] == [0, 1, 2]


def test_ranking_equals_pytorch():
    assert rank("When does the shop open?", "The shop opens at nine.") == pytest.approx(5.10845, abs=1e-3)
    long = "The shop opens at nine and sells tea. " * 38
    assert rank("退款需要多久？", long) == pytest.approx(-7.30356, abs=1e-3)


def test_vectors_equal_pytorch():
    vectors = LocalEmbedder()(["The shop opens at nine.", "退款需在三十天內申請。"])
    expected = [[0.037042, -0.024197, -0.015007, 0.064421], [-0.028986, 0.008454, -0.068554, -0.064873]]
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors[:, :4], expected, atol=1e-5)


def test_vector_does_not_depend_on_its_batch():
    texts = ["The shop opens at nine.", "The shop opens at ten.", "", "Tea " * 300]
    assert np.array_equal(LocalEmbedder()(texts), np.vstack([LocalEmbedder()([text]) for text in texts]))


def test_end_of_a_long_text_counts():
    start = "The shop sells tea. " * 120
    first, second = LocalEmbedder()([start + "Volcanoes erupt. " * 20, start + "Cats sleep a lot. " * 20])
    assert first @ second < 0.99


def test_no_texts_give_no_rows():
    assert LocalEmbedder()([]).shape == (0, 384)


def test_folder_of_models_is_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("RAGTIDE_MODELS", str(tmp_path))
    with pytest.raises(BadInput, match="hf download maker/tiny"):
        locate(TINY, WEIGHTS)
    path = tmp_path / "tiny" / WEIGHTS
    path.parent.mkdir()
    path.write_bytes(b"other weights")
    with pytest.raises(BadInput, match="wrong checksum"):
        locate(TINY, WEIGHTS)
    path.write_bytes(b"weights")
    assert locate(TINY, WEIGHTS) == path


def test_failed_download_says_what_to_do(monkeypatch):
    def refuse(*_, **__):
        raise OSError("connection refused")

    monkeypatch.delenv("RAGTIDE_MODELS", raising=False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(BadInput, match=r"connection refused.*HF_ENDPOINT.*RAGTIDE_MODELS"):
        locate(TINY, WEIGHTS)
