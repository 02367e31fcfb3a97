# /// script
# requires-python = ">=3.11"
# dependencies = ["numpy>=2", "onnx>=1.18"]
# ///
"""Write the weight-free ONNX graphs of the three embedded models: `uv run scripts/export_graphs.py`.

The graphs are spelt out and not traced from PyTorch, whose trace of DeBERTa projects all 512 relative
positions again for every pair. Each weight is an external initializer named as in `model.safetensors`.
The graphs take word vectors, not token ids, so the tables of 250,000 words never have to be in memory.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

GRAPHS = Path(__file__).resolve().parent.parent / "ragtide" / "models" / "onnx" / "graphs"
LAYERS = HEADS = 12
BATCH = helper.make_tensor_value_info("words", TensorProto.FLOAT, ["B", "L", 384])


class Graph:
    """A transformer encoder under construction. Hidden states have one row per token."""

    def __init__(self, width: int, epsilon: float) -> None:
        self.width, self.epsilon = width, epsilon
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: dict[str, TensorProto] = {}

    def op(self, kind: str, *inputs: str, **attributes: object) -> str:
        output = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, value: float | list[int]) -> str:
        name = f"constant {value}"
        array = np.array(value, np.float32 if isinstance(value, float) else np.int64)
        self.tensors[name] = numpy_helper.from_array(array, name)
        return name

    def weight(self, name: str, *shape: int) -> str:
        tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="model.safetensors")
        self.tensors[name] = tensor
        return name

    def linear(self, x: str, name: str, outputs: int = 0, inputs: int = 0) -> str:
        outputs, inputs = outputs or self.width, inputs or self.width
        matrix, bias = self.weight(f"{name}.weight", outputs, inputs), self.weight(f"{name}.bias", outputs)
        return self.op("Gemm", x, matrix, bias, transB=1)

    def norm(self, x: str, name: str) -> str:
        scale, bias = (self.weight(f"{name}.LayerNorm.{part}", self.width) for part in ("weight", "bias"))
        return self.op("LayerNormalization", x, scale, bias, epsilon=self.epsilon)

    def after_attention(self, x: str, attended: str, layer: str) -> str:
        rows = self.op("Reshape", attended, self.constant([-1, self.width]))
        x = self.op("Add", x, self.linear(rows, f"{layer}.attention.output.dense"))
        x = self.norm(x, f"{layer}.attention.output")
        wide = self.op("Gelu", self.linear(x, f"{layer}.intermediate.dense", outputs=4 * self.width))
        narrow = self.linear(wide, f"{layer}.output.dense", inputs=4 * self.width)
        return self.norm(self.op("Add", x, narrow), f"{layer}.output")

    def save(self, name: str, inputs: list[onnx.ValueInfoProto], output: str) -> None:
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, name, inputs, outputs, list(self.tensors.values()))
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
        (GRAPHS / f"{name}.onnx").write_bytes(model.SerializeToString())


def minilm(g: Graph, prefix: str, unused_places: int, kinds: int) -> str:
    """A BERT encoder, for a batch of texts of one length. It gives one vector per text and token."""
    batch = g.op("Shape", "words", end=2)
    places = g.weight(f"{prefix}embeddings.position_embeddings.weight", 512 + unused_places, 384)
    start = g.constant([unused_places])
    places = g.op("Slice", places, start, g.op("Add", start, g.op("Shape", "words", start=1, end=2)))
    kind = g.weight(f"{prefix}embeddings.token_type_embeddings.weight", kinds, 384)
    x = g.op("Add", g.op("Add", "words", g.op("Gather", kind, g.constant([0]))), places)
    x = g.op("Reshape", g.norm(x, f"{prefix}embeddings"), g.constant([-1, 384]))
    by_head = g.op("Concat", batch, g.constant([HEADS, 32]), axis=0)
    for number in range(LAYERS):
        layer = f"{prefix}encoder.layer.{number}"
        query, key, value = (
            g.op("Transpose", g.op("Reshape", g.linear(x, f"{layer}.attention.self.{part}"), by_head), perm=p)
            for part, p in (("query", [0, 2, 1, 3]), ("key", [0, 2, 3, 1]), ("value", [0, 2, 1, 3]))
        )
        attention = g.op("Softmax", g.op("Mul", g.op("MatMul", query, key), g.constant(32**-0.5)))
        x = g.after_attention(
            x, g.op("Transpose", g.op("MatMul", attention, value), perm=[0, 2, 1, 3]), layer
        )
    return g.op("Reshape", x, g.op("Shape", "words"))


def embedding() -> None:
    """BERT with mean pooling."""
    g = Graph(384, 1e-12)
    mean = g.op("ReduceMean", minilm(g, "", unused_places=0, kinds=2), g.constant([1]), keepdims=0)
    g.save("embedding", [BATCH], mean)


def ranking() -> None:
    """XLM-RoBERTa with its classifier. It is BERT with positions that start at 2."""
    g = Graph(384, 1e-5)
    first = g.op("Gather", minilm(g, "roberta.", unused_places=2, kinds=1), g.constant([0]), axis=1)
    pooled = g.op("Tanh", g.linear(g.op("Flatten", first), "classifier.dense"))
    g.save("ranking", [BATCH], g.linear(pooled, "classifier.out_proj", outputs=1))


def entailment() -> None:
    """DeBERTa-v3 (He et al. 2021) with its classifier, for one pair.

    `span` is the range of relative positions that the pair uses, and `distance[i, j]` the place in that
    range of token i seen from token j.
    """
    g = Graph(768, 1e-7)

    def heads(rows: str, name: str, order: list[int]) -> str:
        return g.op(
            "Transpose", g.op("Reshape", g.linear(rows, name), g.constant([-1, HEADS, 64])), perm=order
        )

    def first(tensor: str, axis: int) -> str:
        return g.op("Gather", tensor, g.constant([0]), axis=axis)

    x = g.norm("words", "deberta.embeddings")
    places = g.norm(g.weight("deberta.encoder.rel_embeddings.weight", 512, 768), "deberta.encoder")
    start, end = (g.op("Gather", "span", g.constant([side])) for side in (0, 1))
    forward = g.op("Expand", "distance", g.constant([HEADS, 1, 1]))
    backward = g.op("Transpose", forward, perm=[0, 2, 1])
    for number in range(LAYERS):
        layer = f"deberta.encoder.layer.{number}"
        name = f"{layer}.attention.self"
        key, value = heads(x, f"{name}.key_proj", [1, 0, 2]), heads(x, f"{name}.value_proj", [1, 0, 2])
        if number == LAYERS - 1:
            # The classifier reads the first token alone.
            x, forward, backward = first(x, 0), first(forward, 1), first(backward, 2)
        query = heads(x, f"{name}.query_proj", [1, 0, 2])
        # Sliced after the projection, so that onnxruntime folds the projection into a constant.
        place_key, place_query = (
            g.op("Slice", heads(places, f"{name}.{part}_proj", [1, 2, 0]), start, end, g.constant([2]))
            for part in ("key", "query")
        )
        to_word = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 2, 1]))
        to_place = g.op("GatherElements", g.op("MatMul", query, place_key), forward, axis=2)
        from_place = g.op("GatherElements", g.op("MatMul", key, place_query), backward, axis=2)
        scores = g.op("Sum", to_word, to_place, g.op("Transpose", from_place, perm=[0, 2, 1]))
        attention = g.op("Softmax", g.op("Mul", scores, g.constant((3 * 64) ** -0.5)))
        x = g.after_attention(x, g.op("Transpose", g.op("MatMul", attention, value), perm=[1, 0, 2]), layer)
    logits = g.linear(g.op("Gelu", g.linear(x, "pooler.dense")), "classifier", outputs=3)
    inputs = [
        helper.make_tensor_value_info("words", TensorProto.FLOAT, ["L", 768]),
        helper.make_tensor_value_info("span", TensorProto.INT64, [2]),
        helper.make_tensor_value_info("distance", TensorProto.INT64, ["L", "L"]),
    ]
    g.save("entailment", inputs, g.op("Softmax", logits))


if __name__ == "__main__":
    embedding()
    ranking()
    entailment()
