"""Pieces of networks where half precision goes wrong, each in several spellings. All map rows to rows of one width."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.onnx.building import IR_VERSION


class Builder:
    """`recipe` decides the graph, and `rng` its sizes and numbers. `dtype` is the file's float type."""

    def __init__(self, recipe, rng, dtype):
        self.recipe, self.rng, self.dtype = recipe, rng, dtype
        self.rows, self.width = int(rng.integers(2, 8)), int(rng.choice([8, 12, 20, 28]))
        self.nodes, self.weights, self.feeds, self.rounded = [], [], {}, {}

    def pick(self, *choices):
        return choices[self.recipe.integers(len(choices))]

    def __call__(self, operator, *inputs, **attributes):
        """Adds a node. An input is a value's name, or a constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, values):
        array = np.asarray(values)
        array = array.astype(self.dtype if array.dtype == np.float64 else array.dtype)
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def feed(self, array):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array.astype(self.dtype if array.dtype == np.float64 else array.dtype)
        return name

    def as_float(self, x):
        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)))

    def activation(self, x):
        """`x`, noted as an ordinary activation, which may be rounded."""
        name = self("Identity", x)
        self.rounded[name] = np.float16
        return name

    def moved(self, x):
        """`x`, perhaps through copies that hide it from a pattern."""
        match self.pick("not", "reshape", "transpose"):
            case "reshape":
                return self("Squeeze", self("Unsqueeze", x, [0]), [0])
            case "transpose":
                return self("Transpose", self("Transpose", x))
        return x

    def random_weights(self, *shape):
        """float16 holds them exactly, so rounding them adds no error."""
        return (self.rng.standard_normal(shape) / np.sqrt(self.width)).astype(np.float16).astype(float)

    def model(self, output):
        rows = self.pick(self.rows, "rows")  # a free axis makes the sizes in the trace symbolic
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), (rows, *x.shape[1:]))
            for name, x in self.feeds.items()
        ]
        graph = helper.make_graph(self.nodes, "random", inputs, [onnx.ValueInfoProto(name=output)], self.weights)
        return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", 23)])


def _rows(b):
    """Each row is ordinary, large, tiny, constant, or zero but for one large value."""
    rng, shape = b.rng, (b.rows, b.width)
    noise, level = rng.standard_normal(shape), rng.choice([10.1, 5000.3, -0.7], (b.rows, 1))
    kinds = [noise, 400 * noise, 2e-4 * noise, level + 0 * noise, 400.0 * (np.arange(b.width) == 0) + 0 * noise]
    return b.feed(np.choose(rng.integers(len(kinds), size=(b.rows, 1)), kinds))


def _linear(b, x):
    x, w = b.activation(x), b.random_weights(b.width, b.width)
    match b.pick("MatMul", "Gemm", "Einsum", "Conv"):
        case "MatMul":
            y = b("MatMul", x, w)
        case "Gemm":
            y = b("Gemm", x, w, transB=1)
        case "Einsum":
            y = b("Einsum", x, w, equation="ij,jk->ik")
        case _:
            y = b("Squeeze", b("Conv", b("Unsqueeze", x, [2]), w[..., None]), [2])
    return b.activation(y)


def dense(b, x):
    y = b("Add", _linear(b, x), b.random_weights(b.width))
    return b.activation(b(b.pick("Relu", "Tanh", "Gelu", "Elu", "Identity"), y))


def _square(b, x):
    return b.moved(b("Pow", x, 2.0) if b.pick(True, False) else b("Mul", x, x))


def _mean_square(b, x):
    match b.pick("mean", "sum", "sum of squares", "matrix", "einsum", "norm"):
        case "mean":
            return b("ReduceMean", _square(b, x), [1])
        case "matrix":
            return b("MatMul", _square(b, x), np.full((b.width, 1), 1 / b.width))
        case "sum":
            total = b("ReduceSum", _square(b, x), [1])
        case "sum of squares":
            total = b("ReduceSumSquare", x, [1])
        case "einsum":
            total = b("Unsqueeze", b("Einsum", x, x, equation="ij,ij->i"), [1])
        case _:
            total = _square(b, b("ReduceL2", x, [1]))
    return b("Div", total, float(b.width))


def _over_root(b, x, variance):
    padded = b("Add", variance, b.pick(1e-5, 1e-7))
    match b.pick("divide", "reciprocal", "power"):
        case "divide":
            return b("Div", x, b("Sqrt", padded))
        case "reciprocal":
            return b("Mul", x, b("Reciprocal", b("Sqrt", padded)))
    return b("Mul", b("Pow", padded, -0.5), x)


def rms_norm(b, x):
    if b.pick(True, False, False, False):
        return b("RMSNormalization", x, 1 + b.random_weights(b.width))
    return _over_root(b, x, _mean_square(b, x))


def layer_norm(b, x):
    if b.pick(True, False):
        return b("LayerNormalization", x, 1 + b.random_weights(b.width), epsilon=b.pick(1e-5, 1e-12))
    mean = b("ReduceMean", x, [1])
    b.rounded[mean] = np.float32  # by ONNX Runtime, which shows in a constant row
    centred = b("Sub", x, mean)
    return _over_root(b, centred, b("ReduceMean", _square(b, centred), [1]))


def _masked(b, scores):
    """Some rows are masked whole."""
    is_seen = (b.rng.random((b.rows, b.rows)) < 0.7) & (b.rng.random((b.rows, 1)) < 0.7)
    low = b.pick(-1e4, -65504.0, -65504.0 if b.dtype == np.float16 else -1e9, float(np.finfo(b.dtype).min))
    match b.pick("constant", "fed", "from integers", "where"):
        case "constant":
            mask = np.where(is_seen, 0, low)
        case "fed":
            mask = b.feed(np.where(is_seen, 0, low))
        case "from integers":
            mask = b("Mul", b("Sub", 1.0, b.as_float(b.feed(is_seen.astype(np.int64)))), low)
        case _:
            return b("Where", b.feed(is_seen), scores, low)
    return b("Add", scores, mask)


def attention(b, x):
    x = b.activation(x)
    if b.pick(True, False):
        scores = b("MatMul", b.activation(b("Tanh", x)), b("Transpose", _linear(b, x)))
    else:
        scores = b.activation(b("MatMul", x, b.random_weights(b.width, b.rows)))
    scores = b.moved(_masked(b, b("Mul", scores, 0.25)))
    if b.pick(True, False):
        weights = b("Softmax", scores)
    else:
        powers = b("Exp", b("Sub", scores, b("ReduceMax", scores, [1])))
        weights = b("Div", powers, b("ReduceSum", powers, [1]))
    return b.activation(b("MatMul", b.activation(weights), x))


def rotation(b, x):
    positions = b.rng.integers(0, 4000, (b.rows, 1))
    positions = b.as_float(b.feed(positions)) if b.pick(True, True, False) else b.feed(positions.astype(float))
    rates = 0.9 * 100.0 ** -np.linspace(0, 1, b.width)[None]
    angles = b.moved(b(b.pick("MatMul", "Mul"), positions, rates))
    return b.activation(b(b.pick("Mul", "Add"), x, b(b.pick("Cos", "Sin"), angles)))


def log_energies(b, x):
    energies = b("MatMul", _square(b, x), abs(b.random_weights(b.width, b.width)))
    return b("Log", b(b.pick("Max", "Add"), b.moved(energies), 1e-7))


def chain(b):
    x = _rows(b)
    for _ in range(b.pick(1, 2, 2, 3)):
        x = b.pick(dense, rms_norm, layer_norm, attention, rotation, log_energies)(b, x)
    return x
