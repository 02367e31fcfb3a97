"""Multilingual sentence vectors, computed in this process."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ragtide.models.onnx.runtime import Floats, OnnxModel, load
from ragtide.models.onnx.weights import EMBEDDING, fetch
from ragtide.records import digest

_REVISION = 1
_WIDTH = 384
_START, _END = 0, 2
_WINDOW = 126  # The model was trained on 128 tokens, including the start and end marks.
_BATCH_TOKENS = 1024


def model() -> OnnxModel:
    return load(EMBEDDING, "embedding", "embeddings.word_embeddings.weight")


class LocalEmbedder:
    """Embeds texts as unit vectors. A long text is read in equal windows, and averaged over its tokens."""

    identity = f"minilm-{digest(EMBEDDING.checksums, _WINDOW, _REVISION)[:8]}"

    def prepare(self, and_load: bool = True) -> None:
        fetch(EMBEDDING)
        if and_load:
            model()

    def __call__(self, texts: Sequence[str]) -> Floats:
        loaded = model()
        # Only windows of one length share a batch: padding would make a vector depend on its neighbours.
        by_length: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for row, text in enumerate(texts):
            tokens = loaded.tokens(text)
            count = max(1, -(-len(tokens) // _WINDOW))
            for part in range(count):
                window = tokens[part * len(tokens) // count : (part + 1) * len(tokens) // count]
                by_length[len(window) + 2].append((row, [_START, *window, _END]))
        vectors = np.zeros((len(texts), _WIDTH), np.float32)
        for length, windows in sorted(by_length.items()):
            size = _BATCH_TOKENS // length
            for start in range(0, len(windows), size):
                rows, batch = zip(*windows[start : start + size], strict=True)
                np.add.at(vectors, list(rows), length * loaded(list(batch)))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors
