"""Whole models against ONNX Runtime. The backend fixture is strict, so a CPU fallback fails a test."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shadergrad as sg
from tests.onnx.building import assert_agree, floats, parsed, results
from tests.onnx.real_models import EXPORTED, PUBLISHED, pooled_cosines, prepared
from tests.onnx.samples import BRANCHES, CASES, FOLDS, RANDOM, SELECTS
from tests.support import counting, kernels_run, relative_error, run_python, using

NAMES = [
    pytest.param(name, marks=pytest.mark.slow if name in PUBLISHED else pytest.mark.gpu)
    for name in PUBLISHED | EXPORTED
]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_agrees_at_three_sizes_with_nothing_left_to_compile(backend, name):
    source, runs = prepared(name)
    model = sg.onnx.load(source)
    for feeds, expected in runs:
        # Past its non-max suppression, what SSD needs depends on the picture.
        model.precompile(feeds if name == "SSD" else {key: x.shape for key, x in feeds.items()}).wait()
        with counting() as change:
            assert_agree(results(model, feeds), expected, 1e-4)
        assert (change.programs_compiled, change.fallbacks, change.forwarded) == (0, 0, 0)
        assert min(x.size for x in expected) > 1 and abs(expected[0]).max() > 0.1


@pytest.mark.slow
def test_quantised_embeddings_agree(backend):
    source, runs = prepared("quantised MiniLM")
    model = sg.onnx.load(source)
    for feeds, (expected,) in runs[::2]:
        assert pooled_cosines(feeds, results(model, feeds)[0], expected).min() > 0.99


@pytest.mark.slow
def test_a_new_picture_size_needs_few_new_programs(gpu_backend):
    """In a new process, where no other test has compiled them."""
    code = f"""
        import shadergrad as sg
        from tests.onnx.real_models import from_rapidocr
        from tests.support import counting, using
        model = sg.onnx.load(from_rapidocr("PP-OCRv6_det_small.onnx"))
        with using({gpu_backend!r}):
            for size in (128, 352), (160, 224):
                with counting() as change:
                    model.precompile({{"x": (1, 3, *size)}}).wait()
                print(change.programs_compiled)
    """
    result = run_python(code)
    assert result.returncode == 0, result.stderr
    first, second = map(int, result.stdout.split())
    assert second <= first / 5


def test_precompile_neither_runs_nor_uploads(gpu_backend):
    model = sg.onnx.load(prepared("U-Net")[0])
    with counting() as change:
        model.precompile({"x": sg.Spec((1, 3, 16, 16))}).wait()
    assert (change.launches, change.uploads) == (0, 0)
    with pytest.raises(ValueError, match="give a shape for input 'x'"):
        model.precompile()
    with pytest.raises(ValueError, match="precompile: input 'x' must have shape"):
        model.precompile({"x": (1, 4, 16, 16)})


@pytest.mark.costly
def test_all_sizes_share_one_copy_of_the_weights(gpu_backend):
    source, runs = prepared("MobileNetV2")
    model = sg.onnx.load(source)
    with counting() as first:
        results(model, runs[0][0])
    with counting() as second:
        results(model, runs[1][0])
    assert second.uploads < first.uploads / 4


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["U-Net", "ViT"])
@pytest.mark.slow
def test_float16_storage(backend, name):
    source, ((feeds, (expected,)), *_) = prepared(name)
    (actual,) = results(sg.onnx.load(source, precision="float16"), feeds)
    assert actual.dtype == np.float32
    assert 1e-5 < relative_error(actual, expected) < 5e-3


def test_float16_storage_halves_the_weights_and_keeps_large_sums(gpu_backend):
    text = "g (float[4, 512] x) => (y) { p = MatMul (x, w) s = Mul (p, p) y = ReduceSum (s) }"
    w, x = floats(512, 512), floats(4, 512)
    model = sg.onnx.load(parsed(text, w=w), precision="float16")
    with counting() as change:
        (y,) = results(model, {"x": x})
    assert change.bytes_in_use < 0.6 * w.nbytes
    assert y > np.finfo(np.float16).max and relative_error(y.item(), ((x @ w) ** 2).sum()) < 1e-3


def test_float16_storage_ends_at_the_models_edge(backend):
    model, x = sg.onnx.load(parsed("g (float[4, 4] x) => (y) { y = Neg (x) }"), precision="float16"), floats(4, 4)
    assert relative_error(sg.jit(lambda x: model.run({"x": x @ x})["y"])(x), -(x @ x)) < 1e-6


def test_batch_norm_and_activations_join_their_convolutions(gpu_backend):
    text = """g (float[1, 4, 6, 6] x) => (y) {
        a = Conv (x, w) b = BatchNormalization (a, s, s, s, s) c = HardSwish (b) y = Conv (c, w)
    }"""
    plain = "g (float[1, 4, 6, 6] x) => (y) { a = Conv (x, w) y = Conv (a, w) }"
    counts = []
    for model in (sg.onnx.load(parsed(graph, w=floats(4, 4, 3, 3), s=abs(floats(4)))) for graph in (text, plain)):
        model.run({"x": floats(1, 4, 6, 6)})
        counts.append(len(kernels_run(model.run, {"x": floats(1, 4, 6, 6)})[1]))
    assert counts[0] == counts[1]


@pytest.mark.costly
def test_models_pickle_before_and_after_a_run(backend):
    mish = parsed("g (float[3] x) => (y) { y = Mish (x) }"), {"x": floats(3)}
    window = parsed("g (int64 n) => (y) { y = HannWindow (n) }"), {"n": np.array(8)}
    unet = prepared("U-Net")[0], prepared("U-Net")[1][0][0]
    for source, feeds in (mish, window, unet, CASES["lstm"], (BRANCHES, {"x": floats(5)})):
        model = sg.onnx.load(source)
        fresh, expected = pickle.loads(pickle.dumps(model)), results(model, feeds)
        for copy in (fresh, pickle.loads(pickle.dumps(model))):
            assert copy.inputs == model.inputs
            assert_agree(results(copy, feeds), expected, 0)


def test_a_pickle_runs_in_another_process(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps([sg.onnx.load(RANDOM), sg.onnx.load(FOLDS)]))
    code = f"""
        import pathlib, pickle, numpy as np
        _, model = pickle.loads(pathlib.Path({str(tmp_path / "model")!r}).read_bytes())
        print(model.run({{"x": np.arange(-2.0, 4).reshape(1, 1, 6)}})["y"].sum().item())
    """
    assert run_python(code, SHADERGRAD_DEVICE="cpu").stdout == "6.0\n"


@pytest.mark.costly
@pytest.mark.gpu
def test_eight_threads_share_a_model(backend):
    source, runs = prepared("U-Net")
    unet, selects = sg.onnx.load(source), sg.onnx.load(SELECTS)

    def work(thread):
        with using(backend):
            for turn in range(2):
                feeds, expected = runs[(thread + turn) % 3]
                assert_agree(results(unet, feeds), expected, 1e-4)
                x = floats(20, seed=thread) * 2
                assert_agree(results(selects, {"x": x}), [np.exp(-np.sqrt(x[x * x > 2] ** 2 - 1))[None]])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_one_model_on_two_devices(gpu_backend):
    source, ((feeds, expected), *_) = prepared("U-Net")
    model = sg.onnx.load(source)
    with using("cpu"):
        on_cpu = model.run(feeds)
    on_gpu = model.run({"x": sg.asarray(feeds["x"])})
    for outputs, name in ((on_cpu, "cpu"), (on_gpu, gpu_backend.partition("-")[0])):
        assert [x.device.backend for x in outputs.values()] == [name]
        assert_agree([x.numpy() for x in outputs.values()], expected, 1e-4)
