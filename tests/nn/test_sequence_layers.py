"""Attention and recurrent layers, against PyTorch's with the same parameters."""

import numpy as np
import pytest
import torch
from torch.nn.utils import rnn

import shadergrad as sg
from shadergrad import nn
from tests.nn.reference import normal
from tests.support import assert_close, assert_same


def twins(name, *arguments, **settings):
    """Our layer, with no parameter at zero, and PyTorch's with the same ones."""
    ours = getattr(nn, name)(*arguments, **settings, key=sg.random.key(0))
    ours = sg.tree_map(lambda x: x + 0.1 * normal(*x.shape), ours)
    theirs = getattr(torch.nn, name)(*arguments, **settings).eval()
    assert list(ours.parameters()) == [path for path, _ in theirs.named_parameters()]
    theirs.load_state_dict({path: torch.tensor(x.numpy()) for path, x in ours.parameters().items()})
    return ours, theirs.double()


def as_torch(tree):
    def converted(x):
        if not isinstance(x, np.ndarray):
            return x
        return torch.tensor(x) if x.dtype == bool else torch.tensor(x, dtype=torch.float64, requires_grad=True)

    return torch.utils._pytree.tree_map(converted, tree)


def check_layer(ours, theirs, inputs, **settings):
    """All results, and the gradients of their sum of squares by the parameters and the inputs."""

    def loss(layer, inputs):
        results = [y for y in sg.tree_leaves(layer(*inputs, **settings)) if y is not None]
        return sum((y * y).sum() for y in results), results

    (_, results), gradients = sg.jit(sg.value_and_grad(lambda both: loss(*both), has_aux=True))((ours, inputs))
    tensors = as_torch(inputs)
    expected = [y for y in torch.utils._pytree.tree_leaves(theirs(*tensors, **as_torch(settings))) if y is not None]
    sum((y * y).sum() for y in expected).backward()
    expected += [x.grad for x in (*theirs.parameters(), *torch.utils._pytree.tree_leaves(tensors))]
    actual = [*results, *gradients[0].parameters().values(), *sg.tree_leaves(gradients[1])]
    for result, wanted in zip(actual, expected, strict=True):
        assert_close(result, wanted)


PADDING = np.arange(6) >= np.array([[6], [4]])
FUTURE = np.triu(np.ones((5, 6), bool), 1)


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize(
    ("settings", "call"),
    [
        ({}, {}),
        ({"batch_first": True, "bias": False}, {"key_padding_mask": PADDING, "average_attn_weights": False}),
        ({"kdim": 3, "vdim": 7}, {"attn_mask": normal(4, 5, 6)}),
        ({"add_bias_kv": True, "add_zero_attn": True}, {"attn_mask": FUTURE, "key_padding_mask": PADDING}),
        ({}, {"attn_mask": FUTURE, "is_causal": True}),
    ],
)
def test_multihead_attention(on_cpu, settings, call, need_weights):
    shapes = [(5, 2, 8), (6, 2, settings.get("kdim", 8)), (6, 2, settings.get("vdim", 8))]
    inputs = [
        normal(*shape, seed=seed).swapaxes(0, int("batch_first" in settings)) for seed, shape in enumerate(shapes)
    ]
    check_layer(*twins("MultiheadAttention", 8, 2, **settings), inputs, **call, need_weights=need_weights)


@pytest.mark.parametrize("need_weights", [True, False])
def test_causal_self_attention_without_a_batch_or_a_mask(on_cpu, need_weights):
    (ours, theirs), x = twins("MultiheadAttention", 8, 2), normal(5, 8)
    y, weights = ours(x, x, x, is_causal=True, need_weights=need_weights)
    expected = theirs(*[as_torch(x)] * 3, attn_mask=as_torch(FUTURE[:, :5]))
    assert_close(y, expected[0])
    assert (weights is not None) == need_weights
    if need_weights:
        assert_close(weights, expected[1])


def test_attention_drops_weights_only_in_training(on_cpu):
    layer, x = nn.MultiheadAttention(8, 1, dropout=0.5, key=sg.random.key(0)), normal(20, 8)
    kept, dropped = layer(x, x, x)[1], layer(x, x, x, training=True, dropout_key=sg.random.key(1))[1]
    assert_same(dropped, sg.where(dropped == 0, 0, 2 * kept))
    assert 150 < (dropped == 0).sum() < 250
    with pytest.raises(ValueError, match="needs a dropout_key"):
        layer(x, x, x, training=True)
    with pytest.raises(ValueError, match="attn_mask must have shape"):
        layer(x, x, x, attn_mask=FUTURE)


def first_state(name, *shape):
    return (normal(*shape), normal(*shape, seed=1)) if name == "LSTM" else normal(*shape)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@pytest.mark.parametrize(
    ("settings", "shape", "state"),
    [
        ({"num_layers": 2, "bidirectional": True}, (6, 2, 4), (4, 2, 3)),
        ({"batch_first": True, "bias": False}, (2, 6, 4), None),
        ({"num_layers": 2, "dropout": 0.5}, (1, 4), (2, 3)),
    ],
)
def test_recurrent_layers(on_cpu, name, settings, shape, state):
    inputs = [normal(*shape), *([first_state(name, *state)] if state else [])]
    check_layer(*twins(name, 4, 3, **settings), inputs)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_lengths_stand_for_packed_sequences(on_cpu, name):
    (ours, theirs), x, lengths = twins(name, 4, 3, 2, bidirectional=True), normal(5, 3, 4), [2, 5, 1]
    x[2:, 0] = np.nan
    packed, state = theirs(rnn.pack_padded_sequence(as_torch(x), lengths, enforce_sorted=False))
    expected = torch.utils._pytree.tree_leaves([rnn.pad_packed_sequence(packed)[0], state])
    for result, wanted in zip(sg.tree_leaves(ours(x, lengths=lengths)), expected, strict=True):
        assert_close(result, wanted)


def test_recurrent_layers_drop_between_layers_in_training(on_cpu):
    layer, x = nn.GRU(4, 3, 2, dropout=0.5, key=sg.random.key(0)), normal(5, 2, 4)
    kept, dropped = layer(x)[1], layer(x, training=True, key=sg.random.key(1))[1]
    assert_same(dropped[0], kept[0])
    assert (dropped[1] != kept[1]).all()


def test_bad_arguments_of_recurrent_layers(on_cpu):
    layer, x = nn.LSTM(4, 3, key=sg.random.key(0)), normal(5, 2, 4)
    with pytest.raises(ValueError, match="4 features"):
        layer(x[..., :3])
    with pytest.raises(ValueError, match=r"of shape \(1, 2, 3\)"):
        layer(x, first_state("LSTM", 2, 1, 3))
    with pytest.raises(TypeError, match="a pair"):
        layer(x, normal(2, 1, 2, 3))
    with pytest.raises(ValueError, match="lengths must be 2 integers"):
        layer(x, lengths=[1, 2, 3])
    with pytest.raises(ValueError, match="6 is out of range for 5 steps"):
        layer(x, lengths=[1, 6])
