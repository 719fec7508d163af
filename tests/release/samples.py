"""Objects to pickle, each with a use whose results tell whether it came back whole. Only public names are used.

A release's data was recorded with the uses here, so add to them and change none.
"""

import copy

import numpy as np

import shadergrad as sg
from shadergrad import nn, optim
from tests.onnx import samples as onnx_samples
from tests.onnx.building import floats, parsed, single


def layers():
    """Each with its input."""
    key = sg.random.key(0)
    shared = nn.Linear(3, 3, key=key)
    return {
        "Linear": (nn.Linear(3, 2, bias=False, key=key), floats(2, 3)),
        "Conv1d": (nn.Conv1d(2, 4, 3, padding="same", groups=2, key=key), floats(1, 2, 5)),
        "Conv2d": (nn.Conv2d(2, 3, 3, stride=2, padding=(1, 2), key=key), floats(1, 2, 5, 5)),
        "Conv3d": (nn.Conv3d(1, 2, 2, dilation=2, key=key), floats(1, 1, 3, 4, 3)),
        "ConvTranspose2d": (nn.ConvTranspose2d(2, 1, 3, stride=2, output_padding=1, key=key), floats(1, 2, 3, 3)),
        "BatchNorm": (nn.BatchNorm(3, momentum=0.3), floats(4, 3)),
        "LayerNorm": (nn.LayerNorm(3, eps=0.1), floats(4, 3)),
        "GroupNorm": (nn.GroupNorm(2, 4, affine=False), floats(2, 4, 3)),
        "Embedding": (nn.Embedding(5, 3, padding_idx=1, key=key), np.int32([4, 1, 0])),
        "Dropout": (nn.Dropout(0.25), floats(4, 3)),
        "Sequential": (nn.Sequential(shared, nn.gelu, sg.tanh, nn.Sequential(shared, nn.softmax)), floats(2, 3)),
    }


def use_layer(layer, x):
    model = nn.Sequential(layer)
    return [model(x, training=True, key=sg.random.key(1)), sg.jit(model)(x), *layer.parameters().values()]


def optimizers():
    """Each with its parameters, two of which are one tensor, after a first step."""
    makers = {
        "SGD": lambda p: optim.SGD(p, 0.1),
        "SGD with momentum": lambda p: optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.1, nesterov=True),
        "Adam": lambda p: optim.Adam(p, 0.1, betas=(0.8, 0.9), eps=0.01, weight_decay=0.1),
        "AdamW": lambda p: optim.AdamW(p, 0.1, weight_decay=0.5),
    }
    found = {}
    for name, make in makers.items():
        tied = sg.asarray(floats(3))
        parameters = {"a": tied, "b": tied, "c": [sg.asarray(floats(2, 3))]}
        found[name] = (make(parameters), parameters)
        _step(*found[name])
    return found


def _step(optimizer, parameters):
    optimizer.update(parameters, sg.grad(lambda p: (sg.sin(p["a"]) * p["b"] + p["c"][0] ** 2).sum())(parameters))


def use_optimizer(optimizer, parameters):
    assert parameters["a"] is parameters["b"]
    _step(optimizer, parameters)
    optimizer.learning_rate = 0.05
    sg.jit(_step)(optimizer, parameters)
    return [*sg.tree_leaves(parameters), optimizer.steps]


def dense_model():
    text = "g (float[N, 40] x, float[40] b) => (float[N, 40] y) { p = MatMul (x, w) q = Add (p, b) y = Tanh (q) }"
    return parsed(text, w=floats(40, 40) / 8, b=floats(40))


def _used(model, feeds, **settings):
    model = sg.onnx.load(model, **settings)
    model.run(feeds)
    return model, feeds


def models():
    """Each with its feeds. All have run once, which fills their caches and starts their random streams."""
    x = {"x": floats(3, 40)}
    # fmt: off
    branches = parsed("""g (float[N, 40] x, bool which) => (y) {
        y = If (which) <
            then_branch = t () => (float[N, 40] a) { a = MatMul (x, w) },
            else_branch = e () => (float[N, 40] b) { b = Neg (x) }
        >
    }""", w=floats(40, 40))
    function = parsed("""g (float[N, 40] x) => (y) { a = local.Scaled <by = 2.0> (x) y = local.Scaled <by = 3.0> (a) }
        <domain: "local", opset_import: ["" : 21]>
        Scaled <by> (v) => (w) { s = Constant <value_float: float = @by> () w = Mul (v, s) }""")
    sequence = parsed("g (seq(float[2]) xs) => (y) { y = ConcatFromSequence <axis = 0> (xs) }")
    noise = parsed("g (float[N, 40] x) => (y) { y = RandomUniformLike <seed = 1.0> (x) }")
    # fmt: on
    return {
        "weights": _used(dense_model(), x),
        "a weight that is fed": _used(dense_model(), x | {"b": floats(40, seed=1)}, max_tensor_bytes=1 << 20),
        "float16 precision": _used(dense_model(), x, precision="float16"),
        "a weight in a subgraph": _used(branches, x | {"which": np.array(True)}),
        "a loop": _used(onnx_samples.WHILE, {"x": np.float32([1, 2, 0]), "most": np.array(9)}),
        "a function": _used(function, x),
        "an expansion": _used(*single("MeanVarianceNormalization", floats(2, 3, 4), axes=[0, 2])),
        "a sequence": _used(sequence, {"xs": [floats(2), floats(2, seed=1)]}),
        "random numbers": _used(noise, x),
    }


def operator_models():
    return {
        f"{number} {model.graph.name}": _used(model, feeds)
        for number, (model, feeds) in enumerate(onnx_samples.everything())
        if model is not onnx_samples.RANDOM
    }


def use_model(model, feeds):
    return [repr(model), *model.run(feeds).values()]


def _raised(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except Exception as error:
        return copy.copy(error)  # without its traceback
    raise AssertionError(f"{function} raised nothing")


def returned_objects():
    """By the call that gives each."""
    x = sg.asarray([[2.0, 1.0], [1.0, 3.0]], device="cpu")
    with sg.profile() as profile:
        x + x
    vjp = sg.custom_vjp(sg.sin)
    return {
        "a tensor's device": x.device,
        "stats": sg.stats(),
        "profile": profile,
        "Profile.events": profile.events[0],
        "Profile.totals": profile.totals()[0],
        "custom_vjp": vjp,
        "finfo": sg.finfo(sg.float16),
        "iinfo": sg.iinfo(sg.int8),
        "__array_namespace_info__": sg.__array_namespace_info__(),
        "topk": sg.topk(x, 1),
        **{name: getattr(sg, name)(x) for name in ("unique_all", "unique_counts", "unique_inverse")},
        **{name: getattr(sg.linalg, name)(x) for name in ("eigh", "qr", "slogdet", "svd")},
        "a wrong axis": _raised(sg.sum, x, axis=5),
        "from_dlpack without a copy": _raised(sg.from_dlpack, np.ones(1), copy=False),
        "an unknown operator": _raised(sg.onnx.load, single("Unheard", floats(1))[0]),
    }


def others():
    types = ("bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64", "complex64")
    values = {f"a tensor of {name}": sg.asarray([[0, 1, 1]], dtype=name) for name in types}
    values |= {
        "an empty tensor": sg.zeros((2, 0)),
        "Spec": sg.Spec((2, 3), sg.int8),
        "ValueInfo": sg.onnx.load(dense_model()).inputs[0],
        "BackendError": sg.BackendError("lost"),
        "Limits": sg.extend.Limits(threads=64),
        "Options": sg.extend.Options(strict=True),
        "Outcome": sg.testing.Outcome("matmul", None, 1, 0),
        "CustomOp": sg.extend.custom_op("negated", ["x"], numpy=np.negative),
    }
    return {name: (value,) for name, value in (values | returned_objects()).items()}


def use_other(value):
    if isinstance(value, sg.Tensor):
        return [value]
    if isinstance(value, sg.Device):
        return [str(value), value is sg.ones(1, device="cpu").device]
    if isinstance(value, tuple):
        return [type(value).__name__, *(x if isinstance(x, sg.Tensor) else str(x) for x in value)]
    if callable(value):
        return [value(sg.ones(2, device="cpu"))]
    names = ("launches", "fallbacks", "threads", "strict", "events", "args")
    return [type(value).__name__, *(str(getattr(value, name)) for name in names if hasattr(value, name))]


GROUPS = {
    "layers": (layers, use_layer),
    "optimizers": (optimizers, use_optimizer),
    "models": (models, use_model),
    "operators": (operator_models, use_model),
    "others": (others, use_other),
}


def on_host(results):
    return [x.numpy() if isinstance(x, sg.Tensor) else x for x in results]
