import numpy as np
import pytest

import shadergrad as sg
from shadergrad.llm import decoding
from shadergrad.llm.sampling import NO_TOKEN, choose, sampler_for
from tests.llm.backends import in_turn, only_on
from tests.llm.models import ids_of, some_ids, write_folder

SHARES = np.float32([0.125, 0.5, 0.25, 0.125])
chosen = sg.jit(sg.vmap(choose, in_axes=(None, None, 0)))


def draws(logits, count, temperature=1.0, top_k=None, top_p=None):
    sampler = sampler_for(len(logits), temperature, top_k, top_p, seed=0)
    return chosen(sg.asarray(logits), sampler, sg.arange(count)).tolist()


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"top_p": 0.1}, {1}),
        ({"top_p": 0.5}, {1}),
        ({"top_p": 0.76}, {0, 1, 2}),
        ({"top_p": 1}, {0, 1, 2, 3}),
        ({"top_k": 2}, {1, 2}),
        ({"top_k": 2, "top_p": 0.6}, {1}),  # of what top_k left
        ({"temperature": 0, "top_k": 3}, {1}),
        ({"temperature": 1e-30}, {1}),
        ({"temperature": 2e-6, "top_p": 0.9}, {1}),
        ({"temperature": 1e6, "top_p": 0.4}, {1, 2}),
    ],
)
def test_which_tokens_are_kept(settings, kept):
    assert set(draws(np.log(SHARES), 100, **settings)) == kept


@pytest.mark.gpu
def test_the_edges_of_top_p_and_top_k(any_backend):
    edges = [{"top_p": 0}, {"top_p": 0.75}, {"top_k": 0}, {"top_k": 9}]
    assert [set(draws(np.log(SHARES), 100, **x)) for x in edges] == [{1}, {1, 2}, {0, 1, 2, 3}, {0, 1, 2, 3}]


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"temperature": 0.5}, SHARES**2),
        ({"top_p": 0.8}, SHARES * [1, 1, 1, 0]),
        ({"top_p": 0.8, "temperature": 0.5}, SHARES**2 * [0, 1, 1, 0]),
        ({"top_p": 0.9, "top_k": 3}, SHARES * [1, 1, 1, 0]),
        ({"top_k": 2}, SHARES * [0, 1, 1, 0]),
    ],
)
def test_tokens_come_as_often_as_they_should(settings, shares):
    counts = np.bincount(draws(np.log(SHARES) + 100, 10000, **settings), minlength=4)
    np.testing.assert_allclose(counts / 10000, shares / shares.sum(), atol=0.02)


@pytest.mark.gpu
@in_turn(["top_p"], [(0.9,), (0.6,), (0.8,), (0.1,)])  # the last takes a sort
def test_a_wide_nucleus_is_not_cut_short(any_backend, top_p):
    logits = np.random.default_rng(0).permutation(np.linspace(0, 1, 2501, dtype=np.float32))
    logits[::7] = -np.inf
    ahead = [np.exp(logits[logits > logits[id]]).sum() / np.exp(logits).sum() for id in draws(logits, 30, top_p=top_p)]
    assert 0.75 * top_p < max(ahead) < top_p


def test_a_usual_nucleus_takes_no_sort():
    graphs = [sg.jit(choose).graph(sg.zeros(99), sampler_for(99, 1, None, p, 0), sg.asarray(0)) for p in (0.1, 0.9)]
    assert ["sort" in graph for graph in graphs] == [True, False]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("settings", [{"temperature": 0}, {}, {"top_p": 0.9}, {"top_k": 2, "top_p": 0.6}])
@only_on("webgpu")
def test_logits_that_are_not_finite_give_no_token(any_backend, settings, bad):
    assert set(draws(np.float32([0, 1, bad, 2]), 4, **settings)) == {NO_TOKEN}


@only_on("vulkan")
def test_a_seed_repeats_a_reply_however_its_steps_are_queued(any_backend, tmp_path, monkeypatch):
    model = sg.llm.load(write_folder(tmp_path))

    def reply(seed):
        return ids_of(model.generate(some_ids(5), max_tokens=12, temperature=1.5, top_p=0.9, seed=seed))

    first = reply(7)
    monkeypatch.setattr(decoding, "SECONDS_BETWEEN_READS", 0)
    assert reply(8) != first == reply(7) and reply(None) != reply(None)
