"""Small valid models: tests compare them with ONNX Runtime, and the fuzzer breaks them."""

# ruff: noqa: E501
import numpy as np

from tests.onnx.building import floats, integers, parsed, single

F, I8, U8 = np.float32, np.int8, np.uint8
IMAGE, LINE, VOLUME = floats(2, 4, 7, 6), floats(2, 4, 9), floats(1, 4, 4, 5, 3)
STEPS, LENGTHS = floats(5, 3, 4), np.int32([5, 2, 3])
ROIS = F([[0, 0, 5, 6], [1.3, 2.2, 3.1, 2.9], [-2, -3, 9, 9]])
PICKS = np.array([[[2, -1], [0, 0]], [[1, 3], [-4, 2]]])


def recurrent(gates, sides=2):
    shapes = (sides, gates * 3, 4), (sides, gates * 3, 3), (sides, gates * 6)
    return STEPS, *(floats(*shape) for shape in shapes), LENGTHS, floats(sides, 3, 3)


# fmt: off
CASES = {
    "conv1d": single("Conv", LINE, floats(6, 2, 3), floats(6), group=2, dilations=[2], pads=[3, 1], strides=[2]),
    "conv2d": single("Conv", IMAGE, floats(8, 1, 3, 2), group=4, strides=[2, 3], auto_pad="SAME_LOWER"),
    "conv3d": single("Conv", VOLUME, floats(2, 2, 2, 3, 2), floats(2), group=2, pads=[1, 0, 1, 0, 2, 0], strides=[2, 1, 1]),
    "transposed1d": single("ConvTranspose", LINE, floats(4, 3, 3), floats(6), group=2, strides=[3], pads=[1, 2], output_padding=[1]),
    "transposed-upper": single("ConvTranspose", IMAGE, floats(4, 3, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
    "transposed-lower": single("ConvTranspose", IMAGE, floats(4, 3, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
    "transposed-shape": single("ConvTranspose", IMAGE, floats(4, 3, 3, 3), floats(3), strides=[2, 2], output_shape=[12, 14]),
    "transposed3d": single("ConvTranspose", VOLUME, floats(4, 1, 2, 2, 3), group=2, strides=[2, 1, 2], dilations=[2, 1, 1]),
    "maxima-1d": single("MaxPool", LINE, outputs=2, kernel_shape=[3], strides=[2], pads=[1, 0], ceil_mode=1),
    "maxima-3d": single("MaxPool", VOLUME, outputs=2, kernel_shape=[2, 2, 2], dilations=[2, 1, 1], storage_order=1),
    "maxima-int8": single("MaxPool", integers(I8, 1, 2, 5, 5), kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
    "average": single("AveragePool", IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1, count_include_pad=1),
    "roi-adaptive": single("RoiAlign", IMAGE, ROIS, np.array([1, 0, 1]), fed=3, output_height=2, output_width=3),
    "roi-opset10": single("RoiAlign", IMAGE, ROIS, np.array([1, 0, 1]), fed=3, opset=10, output_height=2, output_width=2, sampling_ratio=2, spatial_scale=0.5),
    "lstm": single("LSTM", *recurrent(4), floats(2, 3, 3, seed=1), floats(2, 9), fed=5, outputs=3, hidden_size=3, direction="bidirectional", clip=1.5),
    "lstm-usual": single("LSTM", *recurrent(4), floats(2, 3, 3, seed=1), fed=5, outputs=3, hidden_size=3, direction="bidirectional"),
    "lstm-coupled": single("LSTM", *recurrent(4, 1), outputs=3, hidden_size=3, input_forget=1, activations=["HardSigmoid", "Softsign", "Tanh"], activation_alpha=[0.3], activation_beta=[0.4]),
    "gru": single("GRU", *recurrent(3), outputs=2, hidden_size=3, direction="bidirectional", linear_before_reset=1),
    "gru-long": single("GRU", floats(150, 1, 4), *recurrent(3, 1)[1:4], outputs=2, hidden_size=3, direction="reverse"),
    "rnn": single("RNN", *recurrent(1), outputs=2, hidden_size=3, direction="bidirectional", activations=["Relu", "Tanh"]),
    "gather-elements": single("GatherElements", floats(3, 4, 5), PICKS, fed=2, axis=1),
    "gather-nd": single("GatherND", floats(2, 4, 5, 3), PICKS, fed=2, batch_dims=1),
    "scatter-repeats": single("ScatterElements", floats(3, 4, 5), PICKS, floats(2, 2, 2), fed=3, axis=2, reduction="add"),
    "unique": single("Unique", np.int64([[1, 0], [0, 5], [1, 0], [0, 2]]), outputs=4, axis=0, sorted=0),
    "slice-backwards": single("Slice", LINE, [-100, 2**63 - 1], [-(2**63), -(2**63)], [1, 2], [-1, -2]),
    "divide-integers": single("Div", np.int32([7, -7, 7, -7, 2**31 - 1]), np.int32([2, 2, -2, -2, 3]), fed=2),
    "stft": single("STFT", floats(2, 64, 1), 8, floats(16), opset=17),
    "old-softmax": single("Softmax", IMAGE, opset=11, axis=2),
    "old-clip": single("Clip", LINE, opset=7, min=-0.5),
    "old-pad": single("Pad", LINE, opset=7, pads=[0, 1, 2, 0, 0, -3], value=1.5),
    "old-slice": single("Slice", LINE, opset=9, starts=[1, -4], ends=[3, 1000], axes=[1, 2]),
    "old-split": single("Split", LINE, opset=7, outputs=2, axis=2, split=[2, 7]),
    "old-unsqueeze": single("Unsqueeze", LINE, opset=11, axes=[-1, 0]),
    "old-reduce": single("ReduceSum", LINE, opset=11, axes=[0, -1], keepdims=0),
    "old-topk": single("TopK", LINE, opset=9, outputs=2, k=3, axis=1),
    "old-upsample": single("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 1.5], mode="linear"),
    "old-resize": single("Resize", IMAGE, F([1, 1, 0.6, 1.7]), opset=10),
    "old-batch-norm": single("BatchNormalization", LINE, *(abs(floats(4, 9, seed=n)) for n in range(4)), opset=7, spatial=0),
    "old-dropout": single("Dropout", LINE, opset=7, ratio=0.3),
}
QUANTISED = {
    "quantize": single("QuantizeLinear", LINE * 100, F([0.5, 1, 2, 3]), I8([0, -5, 5, 100])),
    "quantize-ties": single("QuantizeLinear", np.arange(-30, 30, dtype=F) * 3, F(6), U8(10)),
    "quantize-blocks": single("QuantizeLinear", LINE * 50, abs(floats(2, 4, 3)) + 0.1, integers(U8, 2, 4, 3), axis=2, block_size=4),
    "dequantize": single("DequantizeLinear", integers(I8, 3, 4), F([0.5, 1, 2]), I8([-128, 0, 127]), axis=0),
    "dynamic": single("DynamicQuantizeLinear", IMAGE, outputs=3),
    # Sums past 2**24, where float32 would round.
    "matmul": single("MatMulInteger", integers(U8, 2, 3, 1001) | 128, integers(U8, 1001, 5) | 128, U8(3), integers(U8, 5) & 7, fed=2),
    "matmul-int8": single("MatMulInteger", integers(I8, 3, 7), integers(I8, 7, 5), I8(-3), fed=2),
    "conv": single("ConvInteger", integers(U8, 1, 4, 5, 6), integers(U8, 6, 2, 3, 3), U8(120), U8(7), group=2, pads=[1, 1, 1, 1]),
    "linear-matmul": single("QLinearMatMul", integers(U8, 3, 7), F(0.02), U8(130), integers(U8, 7, 5), F(0.03), U8(120), F(0.2), U8(128)),
    "linear-conv": single("QLinearConv", integers(U8, 1, 2, 5, 5), F(0.02), U8(130), integers(U8, 3, 2, 3, 3), F([0.01, 0.02, 0.03]), U8([128] * 3), F(0.2), U8(99), np.int32([500, -900, 0]), pads=[1, 0, 1, 0]),
}

FOLDS = parsed("""g (float[B, N, 6] x) => (float[B, N, 2, 3] y) {
    shape = Shape (x)
    leading = Slice (shape, zero, two)
    width = Gather (shape, two)
    half = Div (width, two)
    target = Concat <axis = 0> (leading, two, half)
    shaped = Reshape (x, target)
    y = Relu (shaped)
}""", zero=[0], two=[2])
SELECTS = parsed("""g (float[N] x) => (float[1, M] y) {
    a = Mul (x, x)
    b = Sub (a, one)
    positive = Greater (b, one)
    where = NonZero (positive)
    c = Gather (b, where)
    d = Sqrt (c)
    e = Neg (d)
    y = Exp (e)
}""", one=np.float32(1))
COMPUTED = parsed("""g (float[N] x, int64 step) => (y, counted, top, at) {
    largest = ReduceMax <keepdims = 0> (x)
    count = Cast <to = 7> (largest)
    counted = Range (zero, count, step)
    k = Reshape (count, any)
    shape = Concat <axis = 0> (k, any)
    rows = Reshape (x, shape)
    y = Softmax (rows)
    top, at = TopK (x, k)
}""", zero=np.int64(0), any=[-1])
CACHED = parsed("""g (float[2] x, int64[1] start) => (y) {
    end = Add (start, two)
    position = Slice (table, start, end)
    sum = Add (x, position)
    y = Tanh (sum)
}""", two=[2], table=floats(9))
BRANCHES = parsed("""g (float[N] x) => (y) {
    total = ReduceSum <keepdims = 0> (x)
    positive = Greater (total, zero)
    chosen = If (positive) <
        then_branch = t () => (float[N] a) { a = Mul (x, total) },
        else_branch = e () => (float[M] b) { mask = Less (x, zero) b = Compress (x, mask) }
    >
    y = Exp (chosen)
}""", zero=np.float32(0))
WHILE = parsed("""g (float[3] x, int64 most) => (y, history) {
    y, history = Loop (most, yes, x) <body = b (int64 i, bool going, float[3] v) => (bool again, float[3] w, float seen) {
        index = Cast <to = 1> (i)
        grown = Add (v, v)
        w = Add (grown, index)
        seen = ReduceMax <keepdims = 0> (w)
        again = Less (seen, limit)
    }>
}""", yes=True, limit=np.float32(100))
COUNTED = parsed("""g (float[N, 3] x) => (y) {
    shape = Shape (x)
    count = Gather (shape, first)
    y = Loop (count, yes, start) <body = b (int64 i, bool going, float[3] v) => (bool again, float[3] w) {
        again = Identity (going)
        row = Gather (x, i)
        sum = Add (v, row)
        w = Tanh (sum)
    }>
}""", first=np.int64(0), yes=True, start=floats(3))
SCANS = parsed("""g (float[3, N] x) => (y, sums) {
    y, sums = Scan (start, x) <
        num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1],
        body = b (float[3] v, float[3] item) => (float[3] w, float[3] out) { w = Add (v, item) out = Abs (w) }
    >
}""", start=floats(3))
RANDOM = parsed("""g (float[4000] p, float[1, 3] logits) => (uniform, normal, coins, draws, dropped, kept) {
    uniform = RandomUniform <shape = [4000], low = 2.0, high = 4.0, seed = 1.0> ()
    normal = RandomNormalLike <mean = 5.0, scale = 2.0, seed = 2.0> (p)
    coins = Bernoulli <seed = 3.0> (p)
    draws = Multinomial <sample_size = 4000, seed = 4.0> (logits)
    dropped, kept = Dropout <seed = 5> (p, ratio, training)
}""", ratio=F(0.2), training=True)
# fmt: on


def everything():
    """Each model with feeds for it."""
    yield from (*CASES.values(), *QUANTISED.values())
    yield FOLDS, {"x": floats(2, 5, 6)}
    yield SELECTS, {"x": floats(20) * 2}
    yield COMPUTED, {"x": F([0.5, 2, 1, 0]), "step": np.array(1)}
    yield CACHED, {"x": floats(2), "start": np.array([3])}
    yield BRANCHES, {"x": F([1, -2, -3])}
    yield WHILE, {"x": F([1, 2, 0]), "most": np.array(9)}
    yield COUNTED, {"x": floats(4, 3)}
    yield SCANS, {"x": floats(3, 4)}
    yield RANDOM, {"p": np.full(4000, 0.25, F), "logits": floats(1, 3)}
