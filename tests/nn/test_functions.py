"""Activations, norms, attention, embeddings and dropout."""

import functools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from tests.nn.reference import channels_last, check_gradients, integers, normal
from tests.support import assert_close, assert_same

POINTS = np.float32([-100, -7, -3, -1.5, -0.1, 0, 0.1, 1.5, 3, 6, 7, 100])  # the kinks, and where exp overflows


@pytest.mark.costly
@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *(
            (name, {})
            for name in ["relu6", "sigmoid", "gelu", "silu", "mish", "hardswish", "hardsigmoid", "log_sigmoid"]
        ),
        ("gelu", {"approximate": "tanh"}),
        ("leaky_relu", {"negative_slope": 0.2}),
        ("elu", {"alpha": 0.5}),
        ("softplus", {}),
        ("softplus", {"beta": 2.0, "threshold": 5.0}),
    ],
)
def test_activations(backend, name, settings):
    ours = functools.partial(getattr(sg.nn, name), **settings)
    theirs = functools.partial(getattr(F, name.replace("log_", "log")), **settings)
    check_gradients(ours, theirs, POINTS)
    # Outside `grad` they are fused, which is other code.
    expected = theirs(torch.tensor([*POINTS, np.nan], dtype=torch.float64))
    np.testing.assert_allclose(ours(np.float32([*POINTS, np.nan])), expected, rtol=1e-5, atol=1e-6)


def test_prelu(backend):
    check_gradients(sg.nn.prelu, F.prelu, integers(2, 3, 4), normal(3))
    check_gradients(sg.nn.prelu, F.prelu, integers(5), normal(1))


def test_settings_may_be_run_time_floats(on_cpu):
    def function(x, value):
        y = sg.nn.softplus(sg.nn.elu(sg.nn.leaky_relu(x, value), value), value)
        y = sg.nn.dropout(sg.nn.layer_norm(y, 4, eps=value), value, key=sg.random.key(0))
        y = sg.nn.batch_norm(
            sg.nn.scaled_dot_product_attention(y, y, y, scale=value), None, None, training=True, eps=value
        )
        return sg.nn.cross_entropy(y, [0, 1, 2], label_smoothing=value) + sg.nn.smooth_l1_loss(x, y, beta=value)

    replayed = sg.jit(sg.grad(function))
    for value in (0.25, 0.5):
        assert_close(replayed(normal(3, 4), value), sg.grad(function)(normal(3, 4), value))


@pytest.mark.costly
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax(backend, name, axis):
    ours, theirs = getattr(sg.nn, name), getattr(F, name)
    check_gradients(lambda x: ours(x, axis), lambda x: theirs(x, axis), normal(3, 4, 5), second_order=backend == "cpu")


@pytest.mark.gpu
def test_softmax_of_extreme_values(backend):
    x = np.float32([[1000, 0, -np.inf], [-1000, -1000, -np.inf]])
    np.testing.assert_allclose(sg.nn.softmax(x), [[1, 0, 0], [0.5, 0.5, 0]], atol=1e-6)
    np.testing.assert_allclose(sg.nn.log_softmax(x), F.log_softmax(torch.tensor(x), -1), atol=1e-6)
    assert sg.nn.softmax(x[:, :0]).shape == sg.nn.log_softmax(x[:, :0]).shape == (2, 0)


NORMS = {
    "layer": (lambda nn, x, w, b: nn.layer_norm(x, (4, 5), w, b), (3, 4, 5), (4, 5)),
    "plain layer": (lambda nn, x, w, b: nn.layer_norm(x, (5,), eps=0.1), (3, 4, 5), (5,)),
    "rms": (lambda nn, x, w, b: nn.rms_norm(x, (5,), w), (3, 4, 5), (5,)),
    "group": (lambda nn, x, w, b: nn.group_norm(x, 2, w, b), (2, 6, 3, 3), (6,)),
    "instance": (lambda nn, x, w, b: nn.group_norm(x, 6, w, b), (2, 6, 7), (6,)),
    "batch": (lambda nn, x, w, b: nn.batch_norm(x, None, None, w, b, training=True), (3, 5, 4, 2), (5,)),
    "plain batch": (lambda nn, x, w, b: nn.batch_norm(x, None, None, training=True, eps=0.1), (7, 5), (5,)),
}


@pytest.mark.costly
@pytest.mark.parametrize("name", NORMS)
def test_norms(backend, name):
    function, shape, parameters = NORMS[name]
    arrays = normal(*shape) + 2, normal(*parameters), normal(*parameters, seed=1)
    second_order = backend == "cpu" and name != "plain batch"
    check_gradients(
        functools.partial(function, sg.nn), functools.partial(function, F), *arrays, second_order=second_order
    )


@pytest.mark.parametrize("name", ["group", "batch"])
def test_norms_with_channels_last(on_cpu, name):
    class ChannelsLast:
        group_norm = functools.partial(sg.nn.group_norm, layout="NHWC")
        batch_norm = functools.partial(sg.nn.batch_norm, layout="NHWC")

    function, shape, parameters = NORMS[name]
    ours = channels_last(functools.partial(function, ChannelsLast))
    check_gradients(ours, functools.partial(function, F), normal(*shape), normal(*parameters), normal(*parameters))


def test_batch_norm_by_given_statistics(backend):
    mean, variance = normal(5), np.abs(normal(5, seed=1))
    check_gradients(
        lambda x, w, b: sg.nn.batch_norm(x, mean, variance, w, b),
        lambda x, w, b: F.batch_norm(x, torch.tensor(mean).double(), torch.tensor(variance).double(), w, b),
        *(normal(3, 5, 4, 2), normal(5, seed=2), normal(5, seed=3)),
    )


@pytest.mark.parametrize("transform", [lambda f: f, lambda f: sg.jit(sg.grad(f))], ids=["eager", "jit of grad"])
def test_batch_norm_updates_the_running_statistics(backend, transform):
    ours, theirs = (sg.zeros(5), sg.ones(5)), (torch.zeros(5), torch.ones(5))
    step = transform(lambda x: sg.nn.batch_norm(x, *ours, training=True, momentum=0.3).sum())
    for seed in range(3):
        x = normal(3, 5, 4, 2, seed=seed) * 3 + 1
        step(x)
        F.batch_norm(torch.tensor(x), *theirs, training=True, momentum=0.3)
    assert_close(ours[0], theirs[0])
    assert_close(ours[1], theirs[1])


def test_norms_of_values_far_from_zero(backend):
    x = integers(16, 16) + 4096
    exact = torch.tensor(x).double()
    assert_close(sg.nn.layer_norm(x, 16), F.layer_norm(exact, (16,)))
    assert_close(sg.nn.batch_norm(x, None, None, training=True), F.batch_norm(exact, None, None, training=True))


def test_half_precision_statistics_do_not_overflow(backend):
    x = (integers(16, 16) * 300).astype(np.float16)
    y = sg.nn.batch_norm(x, None, None, training=True)
    assert y.dtype == sg.float16
    assert_close(y, F.batch_norm(torch.tensor(x).double(), None, None, training=True), 1e-3)


BLIND_SECOND_QUERY = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 1, 1, 1]], bool)


@pytest.mark.costly
@pytest.mark.parametrize(
    ("key_heads", "mask", "settings"),
    [
        (4, None, {}),
        (1, None, {"is_causal": True, "scale": 0.3}),
        (2, None, {"enable_gqa": True}),
        (4, BLIND_SECOND_QUERY, {}),
        (4, integers(2, 1, 1, 5) > -2, {}),
    ],
)
def test_attention(backend, key_heads, mask, settings):
    ours = functools.partial(sg.nn.scaled_dot_product_attention, attn_mask=mask, **settings)
    theirs = functools.partial(F.scaled_dot_product_attention, **settings)
    theirs = functools.partial(theirs, attn_mask=None if mask is None else torch.tensor(mask))
    arrays = normal(2, 4, 3, 6), normal(2, key_heads, 5, 6), normal(2, key_heads, 5, 7)
    check_gradients(ours, theirs, *arrays)
    assert_close(ours(*arrays), theirs(*map(torch.tensor, arrays)))


def test_attention_with_a_learnt_mask(backend):
    arrays = normal(2, 3, 6), normal(2, 5, 6), normal(2, 5, 7), normal(3, 5)
    check_gradients(sg.nn.scaled_dot_product_attention, F.scaled_dot_product_attention, *arrays)


def test_attention_drops_weights(on_cpu):
    q, identity = normal(40, 6), np.eye(40, dtype=np.float32)
    weights = sg.nn.scaled_dot_product_attention(q, q, identity).numpy()
    dropped = sg.nn.scaled_dot_product_attention(q, q, identity, dropout_p=0.5, dropout_key=sg.random.key(0)).numpy()
    assert 0.45 < (dropped == 0).mean() < 0.55
    assert_close(dropped, np.where(dropped == 0, 0, 2 * weights))


def test_linear(backend):
    check_gradients(sg.nn.linear, F.linear, normal(2, 3, 5), normal(7, 5), normal(7))


@pytest.mark.parametrize("padding_idx", [None, -2])
def test_embedding(backend, padding_idx):
    indices = np.array([[0, 3, 3], [4, 0, 1]])
    check_gradients(
        lambda w: sg.nn.embedding(indices, w, padding_idx),
        lambda w: F.embedding(torch.tensor(indices), w, padding_idx),
        normal(5, 3),
    )


def test_dropout(backend):
    x, key = sg.ones(4000), sg.random.key(0)
    y, pullback = sg.vjp(lambda x: sg.nn.dropout(x, 0.75, key=key), x)
    assert set(y.tolist()) == {0, 4}
    assert 0.72 < (y.numpy() == 0).mean() < 0.78
    assert_same(pullback(x)[0], y)
    assert_same(sg.nn.dropout(x, 0.75, key=key), y)
    assert (sg.nn.dropout(x, 0.75, key=sg.random.key(1)) != y).any()
    assert_same(sg.nn.dropout(x, 0.75, training=False), x)
    assert_same(sg.grad(lambda x: sg.nn.dropout(x, 1.0, key=key).sum())(x), x * 0)


X = normal(2, 4, 3)


@pytest.mark.parametrize(
    ("name", "arguments", "settings", "error"),
    [
        ("gelu", (X,), {"approximate": "fast"}, ValueError),
        ("silu", (X + 1j,), {}, TypeError),
        ("leaky_relu", (X, "steep"), {}, TypeError),
        ("prelu", (X, normal(3)), {}, ValueError),
        ("softmax", (X, 3), {}, ValueError),
        ("log_softmax", (X, -4), {}, ValueError),
        ("layer_norm", (X, 4), {}, ValueError),
        ("layer_norm", (X, 3, normal(1)), {}, ValueError),
        ("layer_norm", (X, 3), {"eps": -1}, ValueError),
        ("rms_norm", (X, ()), {}, ValueError),
        ("group_norm", (X, 3), {}, ValueError),
        ("group_norm", (X, 0), {}, ValueError),
        ("batch_norm", (X, None, None), {}, ValueError),
        ("batch_norm", (X, normal(3), normal(3)), {}, ValueError),
        ("batch_norm", (X, normal(4), normal(4)), {"training": True}, TypeError),
        ("batch_norm", (X[:1, :, :1], None, None), {"training": True}, ValueError),
        ("batch_norm", (X, None, None), {"training": True, "momentum": 2}, ValueError),
        ("linear", (X, normal(3, 4)), {}, ValueError),
        ("linear", (X, normal(4, 3), normal(1)), {}, ValueError),
        ("embedding", ([0, 4], X[0]), {}, IndexError),
        ("embedding", ([0.5], X[0]), {}, TypeError),
        ("embedding", ([0], X), {}, ValueError),
        ("embedding", ([0], X[0], 4), {}, ValueError),
        ("dropout", (X, 1.5), {}, ValueError),
        ("dropout", (X, np.nan), {}, ValueError),
        ("dropout", (X,), {}, ValueError),
        ("scaled_dot_product_attention", (X, X[..., :2], X), {}, ValueError),
        ("scaled_dot_product_attention", (X, X, X, normal(4, 3)), {}, ValueError),
        ("scaled_dot_product_attention", (X, X, X, np.ones((4, 4), int)), {}, TypeError),
        ("scaled_dot_product_attention", (X, X, X), {"dropout_p": 0.5}, ValueError),
    ],
)
def test_bad_arguments(on_cpu, name, arguments, settings, error):
    with pytest.raises(error, match=f"^{name}: "):
        getattr(sg.nn, name)(*arguments, **settings)
