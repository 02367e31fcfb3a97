"""A shipped graph, filled with a model's weights and ready to run."""

import json
import os
from importlib.resources import files
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ragtide.models.onnx.weights import TOKENIZER, WEIGHTS, Model, locate
from ragtide.records import valid_text

Floats = NDArray[np.float32]
_LOADED: dict[str, "OnnxModel"] = {}
_TOKENIZERS: dict[str, Any] = {}
_LOADING = Lock()


class OnnxModel:
    """The tokenizer, word table and onnxruntime session of one model."""

    def __init__(self, model: Model, graph: str, word_table: str) -> None:
        weights = locate(model, WEIGHTS)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnx
        import onnxruntime

        if os.environ["ORT_DISABLE_TELEMETRY"] != "0":
            onnxruntime.disable_telemetry_events()
        self._tokenizer = _tokenizer(model.vocabulary or model)
        # The word table has a mapping of its own, so that the pages of the other weights are let go.
        self._words = _mapped(weights)[word_table]

        content = (files(__package__) / "graphs" / f"{graph}.onnx").read_bytes()
        tensors = _mapped(weights)
        names = [
            tensor.name for tensor in onnx.load_from_string(content).graph.initializer if tensor.external_data
        ]
        values = [
            onnxruntime.OrtValue.ortvalue_from_numpy(tensors[name].astype(np.float32)) for name in names
        ]
        del tensors
        options = onnxruntime.SessionOptions()
        options.add_external_initializers(names, values)
        options.log_severity_level = 3
        # Threads that spin while idle starve the other models, and double the cost on a busy machine.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    def tokens(self, text: str) -> list[int]:
        """Return the token ids, without the start and end marks."""
        return list(self._tokenizer.encode(valid_text(text), add_special_tokens=False).ids)

    def word_vectors(self, text: str) -> Floats:
        """Return each token's vector as it enters the network, which takes no inference."""
        return np.asarray(self._words[np.array(self.tokens(text), np.int64)], np.float32)

    def __call__(self, tokens: list[int] | list[list[int]], **inputs: NDArray[np.int64]) -> Floats:
        words = self._words[np.array(tokens)].astype(np.float32)
        return np.asarray(self._session.run(None, {"words": words, **inputs})[0])


def _tokenizer(model: Model) -> Any:
    """Return the model's tokenizer. One takes 250 MB, so models with the same vocabulary share it."""
    from tokenizers import Tokenizer

    if model.name not in _TOKENIZERS:
        tokenizer = Tokenizer.from_file(str(locate(model, TOKENIZER)))
        # The tokenizer's file asks for long texts to be cut, which would silently lose evidence.
        tokenizer.no_truncation()
        tokenizer.no_padding()
        # A "[SEP]" in an answer is text, and must not end the premise.
        tokenizer.encode_special_tokens = True
        _TOKENIZERS[model.name] = tokenizer
    return _TOKENIZERS[model.name]


def load(model: Model, graph: str, word_table: str) -> OnnxModel:
    """Return the model, loading it once on first use, even with several threads."""
    with _LOADING:
        if model.name not in _LOADED:
            _LOADED[model.name] = OnnxModel(model, graph, word_table)
        return _LOADED[model.name]


def windows(tokens: list[int], size: int) -> list[list[int]]:
    """Split tokens into windows of at most `size`. They overlap, so a short statement is seen whole."""
    last = max(0, len(tokens) - size)
    return [tokens[start : start + size] for start in (*range(0, last, size * 3 // 4), last)]


def _mapped(path: Path) -> dict[str, NDArray[Any]]:
    """Return the float tensors of a safetensors file, left on disk until they are read."""
    content = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    types = {"F16": "<f2", "F32": "<f4"}
    return {
        name: content[start:][slice(*entry["data_offsets"])]
        .view(types[entry["dtype"]])
        .reshape(entry["shape"])
        for name, entry in json.loads(content[8:start].tobytes()).items()
        if entry.get("dtype") in types
    }
