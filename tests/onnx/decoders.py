"""Llama-style decoders with random weights, as ONNX Runtime's model builder writes them, and decoding with one."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.onnx.building import IR_VERSION

BLOCK = 32


class Shape(NamedTuple):
    layers: int
    width: int
    heads: int
    key_heads: int
    hidden: int
    vocabulary: int
    context: int

    @property
    def head(self):
        return self.width // self.heads


SMOLLM2 = Shape(30, 576, 9, 3, 1536, 49152, 8192)
TINY = Shape(2, 64, 4, 2, 96, 160, 64)


class _Writer:
    def __init__(self, bits, dtype):
        self.nodes, self.weights, self.bits, self.dtype = [], [], bits, dtype
        self.rng = np.random.default_rng(0)

    def constant(self, values):
        self.weights.append(numpy_helper.from_array(np.asarray(values), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def random(self, shape, reach, middle=0):
        return self.constant(((self.rng.random(shape, np.float32) - 0.5) * (2 * reach) + middle).astype(self.dtype))

    def node(self, operator, *inputs, outputs=None, **attributes):
        names = outputs or [f"v{len(self.nodes)}"]
        domain, _, name = operator.rpartition(".")
        self.nodes.append(helper.make_node(name, inputs, names, domain=domain and "com.microsoft", **attributes))
        return names[0]

    def packed(self, outputs, inputs):
        codes = self.rng.integers(0, 256, (outputs, inputs // BLOCK, BLOCK * self.bits // 8), np.uint8)
        return self.constant(codes), self.random((outputs, inputs // BLOCK), 3 / inputs**0.5 / 2 ** (self.bits - 1))

    def times_packed(self, x, parts, rows, inputs, **names):
        return self.node("ms.MatMulNBits", x, *parts, K=inputs, N=rows, bits=self.bits, block_size=BLOCK, **names)

    def linear(self, x, outputs, inputs):
        if self.bits:
            return self.times_packed(x, self.packed(outputs, inputs), outputs, inputs)
        return self.node("MatMul", x, self.random((inputs, outputs), (3 / inputs) ** 0.5))


def cache_names(shape):
    """Each input of the cache, with the output that is fed back to it."""
    parts = [f"{layer}.{part}" for layer in range(shape.layers) for part in ("key", "value")]
    return {f"past_key_values.{part}": f"present.{part}" for part in parts}


def decoder(shape, bits=None, dtype=np.float32):
    """Its embedding is also its output layer. With `bits`, all matrices are packed."""
    w, (_, width, heads, key_heads, hidden, vocabulary, context) = _Writer(bits, dtype), shape
    one = w.constant(np.int64([1]))
    lengths = w.node("ReduceSum", "attention_mask", one)
    last_rows = w.node("Cast", w.node("Sub", lengths, one), to=TensorProto.INT32)
    total = w.node("Gather", w.node("Shape", "attention_mask"), w.constant(np.int64(1)))
    total = w.node("Cast", total, to=TensorProto.INT32)
    angles = np.outer(np.arange(context), 1e4 ** -np.linspace(0, 1, shape.head // 2, endpoint=False))
    turns = [w.constant(function(angles).astype(dtype)) for function in (np.cos, np.sin)]
    if bits:
        table = w.packed(vocabulary, width)
        rows = w.node("Reshape", table[0], w.constant(np.int64([vocabulary, -1])))
        stream = w.node("ms.GatherBlockQuantized", rows, "input_ids", table[1], bits=bits, block_size=BLOCK)
    else:
        table = w.random((vocabulary, width), (3 / width) ** 0.5)
        stream = w.node("Gather", table, "input_ids")
    x = w.node("SimplifiedLayerNormalization", stream, w.random(width, 0.2, 1))

    def add_and_normalise(stream, update):
        outputs = [f"normed{len(w.nodes)}", "", "", f"sum{len(w.nodes)}"]
        scale = w.random(width, 0.2, 1)
        w.node("ms.SkipSimplifiedLayerNormalization", stream, update, scale, outputs=outputs, epsilon=1e-5)
        return outputs[::3]

    names = list(cache_names(shape).items())
    for layer in range(shape.layers):
        pasts, presents = zip(*names[2 * layer : 2 * layer + 2], strict=True)
        projected = w.linear(x, (heads + 2 * key_heads) * shape.head, width)
        attended = w.node(
            "ms.GroupQueryAttention", projected, "", "", *pasts, last_rows, total, *turns,
            outputs=[f"attended{layer}", *presents], num_heads=heads, kv_num_heads=key_heads, do_rotary=1,
        )  # fmt: skip
        x, stream = add_and_normalise(stream, w.linear(attended, width, width))
        gate, up = w.linear(x, hidden, width), w.linear(x, hidden, width)
        gated = w.node("Mul", w.node("Mul", gate, w.node("Sigmoid", gate)), up)
        x, stream = add_and_normalise(stream, w.linear(gated, width, hidden))
    if bits:
        w.times_packed(x, table, vocabulary, width, outputs=["logits"])
    else:
        w.node("MatMul", x, w.node("Transpose", table), outputs=["logits"])
    floats, info = helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), helper.make_tensor_value_info
    inputs = [info("input_ids", TensorProto.INT64, ["batch", "tokens"])]
    inputs += [info("attention_mask", TensorProto.INT64, ["batch", "total"])]
    inputs += [info(past, floats, ["batch", key_heads, "past", shape.head]) for past, _ in names]
    outputs = [info("logits", floats, ["batch", "tokens", vocabulary])]
    outputs += [info(present, floats, ["batch", key_heads, "total", shape.head]) for _, present in names]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(w.nodes, "decoder", inputs, outputs, w.weights)
    return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)


def with_four_bits(model):
    """A copy whose products with weights are MatMulNBits, as after ONNX Runtime's quantiser."""
    weights, w = {weight.name: weight for weight in model.graph.initializer}, _Writer(4, np.float32)
    for node in model.graph.node:
        if node.op_type != "MatMul" or node.input[1] not in weights:
            w.nodes.append(node)
            continue
        inputs, outputs = weights[node.input[1]].dims
        blocks = numpy_helper.to_array(weights[node.input[1]]).reshape(-1, BLOCK, outputs)
        scales = np.abs(blocks).max(1, keepdims=True) / 7
        codes = (blocks / scales + 8.5).astype(np.uint8)
        parts = (codes[:, ::2] | codes[:, 1::2] << 4).transpose(2, 0, 1), scales[:, 0].T
        w.times_packed(node.input[0], map(w.constant, parts), outputs, inputs, outputs=node.output)
    read = {name for node in w.nodes for name in node.input}
    kept = [weight for name, weight in weights.items() if name in read]
    graph = helper.make_graph(w.nodes, model.graph.name, model.graph.input, model.graph.output, kept + w.weights)
    opsets = [*model.opset_import, helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=model.ir_version, opset_imports=opsets)


def decode(run, shape, prompt, tokens, dtype=np.float32, with_positions=False):
    """Yields the last logits after the prompt, and after each of `tokens`. `run` maps feeds to outputs by name."""
    names, length = cache_names(shape), 0
    cache = dict.fromkeys(names, np.zeros((1, shape.key_heads, 0, shape.head), dtype))
    for ids in (prompt, *([token] for token in tokens)):
        positions = {"position_ids": np.arange(length, length + len(ids))[None]} if with_positions else {}
        length += len(ids)
        outputs = run(
            {"input_ids": np.int64([ids]), "attention_mask": np.ones((1, length), np.int64)} | positions | cache
        )
        cache = {past: outputs[present] for past, present in names.items()}
        yield np.asarray(outputs["logits"])[0, -1]
