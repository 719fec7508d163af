"""ONNX Runtime's own operators, against its CPU provider. Where that has no kernel, against the same written out."""

import numpy as np
import pytest
from onnx import TensorProto

import shadergrad as sg
from tests.onnx.building import assert_agree, assert_like_runtime, floats, in_turn, integers, results, runtime, single
from tests.support import assert_close, using

f32, i32, u8, i8 = np.float32, np.int32, np.uint8, np.int8


def node(operator, *inputs, **settings):
    return single(operator, *inputs, domain="com.microsoft", **settings)


def steps(*shape):
    return np.abs(floats(*shape)) / 50 + f32(0.01)


X, ROW = floats(2, 3, 8), floats(8)
IMAGE, FILTER = floats(1, 4, 5, 6), floats(4, 2, 3, 3)
IDS = i32([[1, 5, 0], [2, 2, 6]])
TABLES = floats(7, 8), floats(5, 8), floats(2, 8)
CODES, Q = integers(u8, 2, 4, 5, 6), (f32(0.03), u8(120))
SCALED = (f32(0.05), u8(100))

FUSED = {
    "Gelu": node("Gelu", X),
    "BiasGelu": node("BiasGelu", X, ROW),
    "FastGelu": node("FastGelu", X * 2),
    "FastGelu with a bias": node("FastGelu", X, ROW),
    "QuickGelu": node("QuickGelu", X),
    "QuickGelu as SiLU": node("QuickGelu", X, alpha=1.0),
    "FusedMatMul": node("FusedMatMul", X, floats(8, 5), alpha=0.5),
    "FusedMatMul, transposed": node("FusedMatMul", X, floats(2, 5, 3), transA=1, transB=1),
    "FusedMatMul, rows first": node(
        "FusedMatMul", X, floats(5, 3, 8), transBatchA=1, transBatchB=1, transB=1, alpha=2.0
    ),
    "FusedMatMul of a vector": node("FusedMatMul", ROW, floats(8, 5), transA=1),
    "TransposeMatMul": node("TransposeMatMul", X, floats(5, 8), transB=1),
    "FusedGemm": node("FusedGemm", X[0], floats(5, 8), floats(5), transB=1, beta=0.5, activation="Relu"),
    "FusedGemm with parameters": node(
        "FusedGemm", X[0], floats(3, 5), transA=1, activation="HardSigmoid", activation_alpha=0.1, activation_beta=0.3
    ),
    "FusedConv": node("FusedConv", IMAGE, FILTER, floats(4), group=2, activation="Clip", activation_params=[-1.0, 2.0]),
    "FusedConv with a residual": node(
        "FusedConv", IMAGE, FILTER, floats(4), IMAGE, group=2, pads=[1] * 4, activation="LeakyRelu",
        activation_params=[0.2],
    ),
    "NhwcMaxPool": node("NhwcMaxPool", CODES, kernel_shape=[2, 2], strides=[2, 1]),
    "LayerNormalization in opset 11": single("LayerNormalization", X, ROW, ROW[::-1], opset=11, outputs=3, epsilon=0.1),
    "SimplifiedLayerNormalization": single("SimplifiedLayerNormalization", X, ROW, opset=14, epsilon=0.1),
    "the same over two axes": single("SimplifiedLayerNormalization", X, floats(3, 8), axis=1, outputs=2),
    "SkipLayerNormalization": node("SkipLayerNormalization", X, X[::-1], ROW),
    "the same with biases": node("SkipLayerNormalization", X, X[0], ROW, X[0, 0], X[1, 1], epsilon=0.1, outputs=4),
    "SkipSimplifiedLayerNormalization": node("SkipSimplifiedLayerNormalization", X, X[:1], ROW, X[1, 1], outputs=4),
    "EmbedLayerNormalization": node(
        "EmbedLayerNormalization", IDS, IDS % 2, *TABLES, ROW, X[0, 0], i32([[1, 1, 0], [1, 0, 0]]), outputs=3
    ),
    "the same with positions": node(
        "EmbedLayerNormalization", IDS, None, *TABLES[:2], None, ROW, X[0, 0], None, i32([[4, 0, 2]]),
        outputs=2, epsilon=0.1,
    ),
    "QEmbedLayerNormalization": node(
        "QEmbedLayerNormalization", IDS, IDS % 2, *(integers(u8, *x.shape) for x in (*TABLES, ROW, ROW)), IDS % 2,
        *steps(5), *integers(u8, 5), outputs=2,
    ),
    "MatMulIntegerToFloat": node("MatMulIntegerToFloat", CODES, integers(i8, 6, 5), f32(0.1), f32(0.2)),
    "the same by columns": node(
        "MatMulIntegerToFloat", CODES, integers(u8, 6, 200), f32(0.1), steps(200), u8(3), integers(u8, 200), floats(200)
    ),
    "DynamicQuantizeMatMul": node("DynamicQuantizeMatMul", X, integers(i8, 8, 150), f32(0.1)),
    "the same with a bias": node("DynamicQuantizeMatMul", X, integers(u8, 8, 5), steps(5), integers(u8, 5), floats(5)),
    "QGemm to floats": node("QGemm", CODES[0, 0], *Q, integers(i8, 5, 3), steps(3), i8([0] * 3), transA=1, alpha=0.5),
    "DequantizeLinear": node("DequantizeLinear", integers(i8, 3, 4), steps(3), integers(i8, 3), axis=0),
}  # fmt: skip
# A result that lies half way between two codes may be rounded either way.
REQUANTIZED = {
    "QuantizeLinear": node("QuantizeLinear", X, f32(0.01), i8(3)),
    "QGemm": node("QGemm", CODES[0, 0], *Q, integers(u8, 3, 6), *Q, i32([900, 0, -900]), f32(0.2), u8(128), transB=1),
    "QLinearAdd": node("QLinearAdd", CODES, *Q, integers(u8, 6), *SCALED, f32(0.07), u8(128)),
    "QLinearMul": node("QLinearMul", integers(i8, 3, 6), Q[0], i8(0), integers(i8, 6), f32(0.02), i8(5), f32(0.1)),
    "QLinearSigmoid": node("QLinearSigmoid", CODES, *Q, f32(1 / 256), u8(0)),
    "QLinearLeakyRelu": node("QLinearLeakyRelu", CODES, *Q, *SCALED, alpha=0.3),
    "QLinearSoftmax": node("QLinearSoftmax", CODES, *Q, f32(1 / 256), u8(0), axis=2, attributes={"opset": 13}),
    "the same before opset 13": node(
        "QLinearSoftmax", CODES, *Q, f32(1 / 256), u8(0), axis=2, attributes={"opset": 11}
    ),
    "QLinearConcat": node("QLinearConcat", *SCALED, CODES, *Q, CODES[:, :2], *SCALED, axis=1, fed=3),
    "QLinearWhere": node("QLinearWhere", CODES > 99, CODES, *Q, CODES[::-1], *SCALED, f32(0.04), u8(110)),
    "QLinearGlobalAveragePool": node("QLinearGlobalAveragePool", CODES, *Q, f32(0.01), u8(128), channels_last=1),
    "QLinearAveragePool": node(
        "QLinearAveragePool", CODES, *Q, *SCALED, kernel_shape=[3, 2], pads=[1, 0, 1, 1], count_include_pad=1
    ),
    "QLinearConv": node(
        "QLinearConv", CODES, *Q, integers(u8, 3, 6, 2, 2), *Q, f32(0.3), u8(128), i32([1, 900, 3]), channels_last=1
    ),
}  # fmt: skip

QUERY, KEY, VALUE = floats(2, 3, 16), floats(2, 4, 16), floats(2, 4, 24)
PAST = floats(2, 2, 2, 5, 8)
PADDING = i32([[1, 1, 0, 1], [0, 1, 1, 0]])
ANGLES = np.cos(floats(12, 4)), np.sin(floats(12, 4))
PLACES = np.int64([[3, 1, 11], [0, 7, 2]])


def heads(*inputs, **settings):
    return node("MultiHeadAttention", *inputs, num_heads=2, **settings)


def itself(*inputs, width=48, **settings):
    return node("Attention", KEY, floats(16, width) / 4, floats(width), *inputs, num_heads=2, **settings)


ATTENTION = {
    "rotary": node("RotaryEmbedding", QUERY, PLACES, *ANGLES, fed=2),
    "rotary from an offset": node("RotaryEmbedding", QUERY, np.int64([4]), *ANGLES, interleaved=1, fed=2),
    "rotary, heads first": node("RotaryEmbedding", floats(2, 5, 3, 8), PLACES, *ANGLES),
    "rotary of a part": node("RotaryEmbedding", floats(2, 3, 24), PLACES, *ANGLES, num_heads=2, rotary_embedding_dim=8),
    "heads": heads(QUERY, KEY, VALUE),
    "heads with biases": heads(QUERY, KEY, VALUE, floats(56), None, floats(1, 2, 3, 4), scale=0.7),
    "heads with lengths": heads(QUERY, KEY, VALUE, None, i32([2, 4])),
    "heads with a soft mask": heads(QUERY, KEY, VALUE, None, PADDING, mask_filter_value=-1.0),
    "heads with a mask for each query": heads(QUERY, KEY, VALUE, None, i32(floats(2, 3, 4) > -0.5)),
    "causal heads": heads(KEY, KEY[::-1], VALUE, None, PADDING, unidirectional=1),
    "heads with a past": heads(KEY, KEY[::-1], KEY, floats(48), None, None, *PAST, unidirectional=1, outputs=4),
    "heads with a cross cache": heads(QUERY, *PAST, floats(48)),
    "itself": itself(),
    "itself with other widths": itself(PADDING, width=56, qkv_hidden_sizes=[16, 16, 24], scale=0.2),
    "itself with ends and starts": itself(i32([3, 4, 1, 2]), None, floats(2, 1, 4, 4)),
    "itself with a past": itself(i32(floats(2, 9) > -1), PAST, unidirectional=1, outputs=2),
    "itself, quantised": node(
        "QAttention", integers(u8, 2, 4, 16), integers(i8, 16, 48), floats(48), f32(0.01), steps(48) / 4, i32([9, 7]),
        u8(128), i8([0] * 48), PAST, num_heads=2, unidirectional=1, outputs=2,
    ),
}  # fmt: skip
ATTENTION["heads with a past"][0].graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT  # not inferred


def grouped(lengths, count, past, *others, packed=False, total=None, outputs=3, **attributes):
    batch = len(lengths)
    q, k, v = floats(batch, count, 64), floats(batch, count, 32), floats(batch, count, 32, seed=1)
    inputs = (np.concatenate([q, k, v], 2), None, None) if packed else (q, k, v)
    caches = (None, None) if past is None else floats(2, batch, 2, past, 16)
    model, feeds = node(
        "GroupQueryAttention", *inputs, *caches, i32(lengths) - 1, i32(total or max(lengths)), *others,
        num_heads=4, kv_num_heads=2, outputs=outputs, fed=sum(x is not None for x in (*inputs, *caches)) + 1,
        **attributes,
    )  # fmt: skip
    return model, feeds, lengths


TURNS = np.cos(floats(12, 8)), np.sin(floats(12, 8))
NO_TURNS = (None, None, None)
GROUPED = {
    "a prompt": grouped([5, 5], 5, None),
    "a padded prompt": grouped([3, 5], 5, 0, *TURNS, do_rotary=1),
    "a prompt into a buffer": grouped([3, 5], 5, 9, packed=True),
    "a token": grouped([6], 1, 5, *TURNS, do_rotary=1, rotary_interleaved=1, scale=0.4),
    "tokens at two lengths": grouped([3, 6], 1, 5, *TURNS, do_rotary=1, packed=True),
    "a token into a buffer": grouped([6], 1, 9),
    "more of a prompt": grouped([7], 3, 4, *TURNS, do_rotary=1),
    "a window": grouped([7], 3, 4, local_window_size=2),
    "positions": grouped([6, 4], 1, 5, *TURNS, np.int64([[9], [2]]), do_rotary=1),
    "a prompt's positions": grouped([3], 3, 0, *TURNS, np.int64([[4, 9, 1]]), do_rotary=1),
    "a bias": grouped([7], 3, 4, *NO_TURNS, floats(1, 4, 3, 7), local_window_size=3),
    "a cap": grouped([7], 3, 9, *NO_TURNS, floats(1, 1, 3, 7), softcap=0.7),
    "a smooth softmax": grouped([3, 6], 1, 5, smooth_softmax=1),
    "sinks": grouped([4], 4, 0, *NO_TURNS, None, floats(4)),
    "both ways": grouped([3, 5], 5, 0, causal=0),
    "scores": grouped([6], 1, 5, outputs=4, qk_output=1),
    "weights": grouped([7], 3, 4, outputs=4, qk_output=2, softcap=2.0),
    "padded chunks": grouped([7, 3], 3, 9, *TURNS, *[None] * 7, i32([3, 2]), total=9, do_rotary=1),
}


def check_grouped(name):
    """Rows of padding, and those of a cache past its length, may hold anything."""
    model, feeds, lengths = GROUPED[name]
    actual, expected = results(model, feeds), runtime(model)(feeds)
    for outputs in (actual, expected):
        outputs[:] = [x.copy() for x in outputs]
        for row, length in enumerate(lengths):
            outputs[0][row, 2 if (name, row) == ("padded chunks", 1) else length :] = 0
            outputs[1][row, :, length:] = outputs[2][row, :, length:] = 0
    assert_agree(actual, expected)


def check(name):
    if name in GROUPED:
        check_grouped(name)
    elif name in REQUANTIZED:
        (ours,), (theirs,) = results(*REQUANTIZED[name]), runtime(REQUANTIZED[name][0])(REQUANTIZED[name][1])
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape) and len(np.unique(theirs)) > 3
        assert np.abs(ours.astype(int) - theirs).max() <= 1 and (ours != theirs).mean() < 0.05
    else:
        assert_like_runtime(*(FUSED | ATTENTION)[name])


NAMES = [*FUSED, *REQUANTIZED, *ATTENTION, *GROUPED]


@pytest.mark.parametrize("name", NAMES)
def test_an_operator_on_the_cpu(name):
    with using("cpu"):
        check(name)


@pytest.mark.slow
@pytest.mark.parametrize(("gpu", "name"), in_turn(NAMES))
def test_an_operator_on_a_gpu(gpu, name):
    with using(gpu):
        check(name)


def test_packed_heads_are_those_given_apart(backend):
    parts = floats(3, 2, 4, 2, 8)
    apart, bias = parts.reshape(3, 2, 4, 16), floats(48)
    model, feeds = heads(*apart, bias)
    expected = runtime(model)(feeds)
    assert_agree(results(*heads(np.stack(parts, 3), None, None, bias)), expected)
    assert_agree(results(*heads(apart[0], np.stack(parts[1:], 3), None, bias)), expected)


def test_norms_of_queries_and_keys_come_before_their_rotation(backend):
    weights = floats(2, 16)
    model, feeds, _ = grouped(
        [6], 1, 5, *TURNS, *[None] * 5, *weights, do_rotary=1, qk_norm_epsilon=0.1, k_norm_epsilon=0.5
    )
    normed = dict(feeds)
    for name, weight, epsilon in zip(("x0", "x1"), weights, (0.1, 0.5), strict=True):
        x = feeds[name].reshape(-1, 16)
        normed[name] = (x / np.sqrt((x * x).mean(1, keepdims=True) + f32(epsilon)) * weight).reshape(feeds[name].shape)
    assert_agree(results(model, feeds), runtime(grouped([6], 1, 5, *TURNS, do_rotary=1)[0])(normed))


@pytest.mark.parametrize("attributes", [{}, {"softcap": 3.0}])
def test_junk_past_a_cache_s_length_is_not_read(backend, attributes):
    model, feeds, _ = grouped([6], 1, 9, **attributes)
    expected = runtime(model)(feeds)[0]
    spoilt = {name: np.where(np.arange(9)[:, None] < 5, feeds[name], np.nan) for name in ("x3", "x4")}
    assert_close(results(model, feeds | spoilt)[0], expected)


def test_the_operators_of_diffusion_models(backend):
    import torch
    from torch.nn import functional

    x, skip, (scale, shift, bias) = floats(2, 3, 5, 4), floats(2, 4), floats(3, 4)
    total = torch.tensor(x + skip[:, None, None] + bias)
    normed = functional.group_norm(total.movedim(3, 1), 2, torch.tensor(scale), torch.tensor(shift), 0.1)
    settings = {"groups": 2, "epsilon": 0.1}
    y, kept = results(*node("SkipGroupNorm", x, scale, shift, skip, bias, activation=1, outputs=2, **settings))
    assert_close(y, functional.silu(normed).movedim(1, 3))
    assert_close(kept, total)
    planes = total.movedim(3, 1).numpy()
    assert_close(
        results(*node("GroupNorm", planes, scale, shift, activation=0, channels_last=0, **settings))[0], normed
    )
    left, right = torch.tensor(X + ROW).chunk(2, -1)
    assert_close(results(*node("BiasSplitGelu", X, ROW))[0], left * functional.gelu(right))
    assert_close(results(*node("BiasAdd", X, ROW, X[::-1]))[0], X + ROW + X[::-1])
    product = functional.gelu(torch.tensor(X @ TABLES[0].T + ROW[:7]), approximate="tanh")
    assert_close(results(*node("GemmFastGelu", X, TABLES[0].T, ROW[:7]))[0], product)
    convolved = functional.conv2d(torch.tensor(IMAGE), torch.tensor(FILTER), groups=2).movedim(1, 3)
    assert_close(results(*node("NhwcConv", *(np.moveaxis(x, 1, 3) for x in (IMAGE, FILTER)), group=2))[0], convolved)


@pytest.mark.costly
@pytest.mark.parametrize("by_columns", [False, True])
def test_a_quantised_lstm_has_exact_weights_and_is_near_onnx_runtime(backend, by_columns):
    x, w, r, bias = floats(4, 2, 6), integers(i8, 2, 6, 20) // 2, integers(i8, 2, 5, 20) // 2, floats(2, 40)
    shape, settings = (2, 20) if by_columns else (2,), {"hidden_size": 5, "direction": "bidirectional", "outputs": 3}
    scale, zero = steps(*shape) / 3, np.zeros(shape, i8) + i8(0 if by_columns else 3)
    model, feeds = node("DynamicQuantizeLSTM", x, w, r, bias, *[None] * 4, scale, zero, scale * 2, zero, **settings)
    weights = [
        ((codes - zero.reshape(2, 1, -1)) * scale.reshape(2, 1, -1) * n).swapaxes(1, 2) for codes, n in ((w, 1), (r, 2))
    ]
    actual = results(model, feeds)
    assert_agree(actual, runtime(single("LSTM", x, *weights, bias, **settings)[0])(feeds))
    assert_agree(actual, runtime(model)(feeds), 2e-2)  # which rounds the input and the state to 8 bits


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (itself(do_rotary=1), "com.microsoft.Attention with do_rotary=1"),
        (heads(QUERY, KEY, KEY, None, None, None, *PAST, i32(3)), "MultiHeadAttention with past_sequence_length"),
        (grouped([6], 1, 5, k_quant_type="PER_TENSOR"), "GroupQueryAttention with k_quant_type='PER_TENSOR'"),
        (grouped([6], 1, 5, sliding_window_cache=1), "with sliding_window_cache=1"),
        (node("Gelu", X, sharpness=2), "com.microsoft.Gelu with sharpness"),
        (node("BiasGelu", X, ROW, bias=1.0), "BiasGelu with bias"),
        (node("MoE", X), "com.microsoft.MoE"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(model, message):
    with pytest.raises(sg.onnx.UnsupportedError, match=message):
        sg.onnx.load(model[0])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (node("MultiHeadAttention", X), "its attribute num_heads is missing"),
        (node("SkipLayerNormalization", X, None, ROW), r"its input 1 \(skip\) is missing"),
        (node("QuickGelu", X, X), "can't have 2 inputs"),
        (node("FusedConv", IMAGE, FILTER, group=2, activation="Wobble"), "activation is 'Wobble'"),
        (grouped([13], 1, 12, *TURNS, do_rotary=1), "angles for 13 positions"),
        (grouped([9], 1, 5), "a total length of 9"),
        (node("EmbedLayerNormalization", np.tile(IDS, 2), None, *TABLES[:2], None, ROW, ROW), "positions for 5 tokens"),
    ],
)
def test_a_broken_node_is_explained(model, message):
    with using("cpu"), pytest.raises(ValueError, match=message):
        results(*model[:2])
