"""The cache, the queue of steps, and how a reply ends."""

import gc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.llm import decoding
from tests.llm.backends import only_on
from tests.llm.models import SMALL, ids_of, random_weights, some_ids, write_folder
from tests.support import assert_close, counting, using


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path)


@pytest.fixture
def expected(folder):
    """Greedy tokens from the whole text at once, on the CPU."""

    with using("cpu"):
        model = sg.llm.load(folder, context=128)

    def tokens(prompt, count):
        ids = list(prompt)
        for _ in range(count):
            ids.append(int(model.logits(ids).numpy()[-1].argmax()))
        return ids[len(prompt) :]

    return tokens


@pytest.fixture
def long_queues(monkeypatch):
    monkeypatch.setattr(decoding, "SECONDS_BETWEEN_READS", 1e6)


def test_a_full_cache_stops_the_reply_and_says_why(any_backend, folder, expected):
    model, prompt = sg.llm.load(folder, context=8), some_ids(6)
    reply = model.generate(prompt, max_tokens=5)
    with pytest.warns(RuntimeWarning, match="context of 8 tokens is full"):
        assert ids_of(reply) == expected(prompt, 2)
    assert reply.stop_reason == "context" and list(reply) == []
    with warnings.catch_warnings(action="error"):
        reply = model.generate(prompt, max_tokens=2)
        assert ids_of(reply) == expected(prompt, 2) and reply.stop_reason == "max_tokens"
    with pytest.raises(ValueError, match="the prompt has 9 tokens, and the context is 8"):
        model.generate(some_ids(9))


@pytest.mark.gpu
@only_on("vulkan")
def test_chunks_growth_and_padding_at_the_end_change_nothing(any_backend, folder, expected, long_queues, monkeypatch):
    prompt = some_ids(45)
    with using("cpu"):
        logits = sg.llm.load(folder).logits(prompt).numpy()
    first, second = expected(prompt[:5], 12), expected(prompt, 2)
    monkeypatch.setattr(decoding, "CHUNK_SIZES", (4, 16))
    monkeypatch.setattr(decoding, "FIRST_CAPACITY", 12)
    model = sg.llm.load(folder, context=47)
    assert ids_of(model.generate(prompt[:5], max_tokens=12)) == first
    assert ids_of(model.generate(prompt, max_tokens=2)) == second
    assert_close(model.logits(prompt), logits, 1e-4)


@pytest.mark.gpu
@only_on("vulkan")
def test_steps_stay_on_the_device_and_are_read_together(any_backend, folder, expected, long_queues):
    model, prompt = sg.llm.load(folder), some_ids(3)
    list(model.generate(prompt, max_tokens=3))
    with counting() as change:
        ids = ids_of(model.generate(prompt, max_tokens=40))
    assert ids == expected(prompt, 40)
    assert change.traces == 0 and change.downloads <= 2 and change.uploads <= 3


@pytest.mark.gpu
@only_on("vulkan", "webgpu")
def test_the_next_steps_are_queued_before_tokens_are_given(any_backend, folder, expected, long_queues, monkeypatch):
    monkeypatch.setattr(decoding, "MOST_QUEUED_STEPS", 3)
    monkeypatch.setattr(decoding, "FIRST_CAPACITY", 16)
    model, prompt, steps = sg.llm.load(folder), some_ids(6), []
    run = model._decoder._step
    model._decoder._step = lambda *args: steps.append(run(*args))
    ids, queued = zip(*((token.id, len(steps)) for token in model.generate(prompt, max_tokens=16)), strict=True)
    assert list(ids) == expected(prompt, 16)
    # None goes past the cache before its tokens are out, or past the reply's end.
    assert queued == (0, 1, 7, 7, 7, 10, 10, 10, 10, 10, 10, 15, 15, 15, 15, 15)


@only_on("vulkan")
def test_tokens_computed_past_a_stop_are_forgotten(any_backend, folder, expected, long_queues):
    model, prompt = sg.llm.load(folder), some_ids(3)
    ids = expected(prompt, 8)
    place = next(place for place in range(3, 8) if ids[place] not in ids[:place])
    reply = model.generate(prompt, stop=[ids[place]])
    assert ids_of(reply) == ids[:place] and reply.stop_reason == "stop"
    longer = prompt + ids[:place] + some_ids(2, seed=1)
    assert ids_of(model.generate(longer, max_tokens=4)) == expected(longer, 4)


def test_a_next_turn_reads_only_what_is_new(folder, expected):
    model, prompt, read = sg.llm.load(folder), some_ids(20), []
    prompt += ids_of(model.generate(prompt, max_tokens=5)) + some_ids(3, seed=1)
    run = model._decoder._last_logits
    model._decoder._last_logits = lambda caches, ids, span: read.append(span.tolist()) or run(caches, ids, span)
    assert ids_of(model.generate(prompt, max_tokens=4)) == expected(prompt, 4)
    assert ids_of(model.generate(prompt[:9], max_tokens=4)) == expected(prompt[:9], 4)
    assert read == [[24, 3], [8, 0]]


def test_replies_may_take_turns(folder, expected, monkeypatch):
    monkeypatch.setattr(decoding, "SECONDS_BETWEEN_READS", 0)
    model, prompts = sg.llm.load(folder), [some_ids(4), some_ids(4), some_ids(7, seed=1)]
    replies, got = [model.generate(prompt, max_tokens=5) for prompt in prompts], [[], [], []]
    for step in range(5):
        for reply, ids in zip(replies, got, strict=True):
            ids.append(next(reply).id)
        if step == 2:
            model.logits(some_ids(9, seed=2))
    assert got == [expected(prompt, 5) for prompt in prompts]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda prompt: ids_of(model.generate(prompt, max_tokens=5)), prompts)) == got


@pytest.mark.parametrize("part", ["_last_logits", "_advance", "_step"])
def test_an_interrupt_after_any_launch_leaves_the_model_right(folder, expected, monkeypatch, part):
    model, prompt = sg.llm.load(folder), some_ids(6)
    longer = prompt + ids_of(model.generate(prompt, max_tokens=4))
    run = getattr(model._decoder, part)

    def interrupted(*args):
        run(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(model._decoder, part, interrupted)
        list(model.generate(prompt[:2] + some_ids(3, seed=1)))
    for again in (longer, prompt):
        assert ids_of(model.generate(again, max_tokens=3)) == expected(again, 3)


@pytest.mark.slow
def test_a_model_stays_on_its_device_and_leaves_it_when_dropped(folder, expected):
    with using("webgpu"):
        gc.collect()
        sg.empty_cache()
        model = sg.llm.load(folder, context=8)
    with using("cpu"):
        assert ids_of(model.generate(some_ids(6), max_tokens=2)) == expected(some_ids(6), 2)
    with using("webgpu"), counting() as change:
        held = model.nbytes
        del model
        gc.collect()
    assert change.bytes_in_use <= -held


@only_on("webgpu")
def test_large_activations_pass_by_default_and_are_named_in_float16(any_backend, tmp_path):
    weights = random_weights(SMALL)
    weights["model.layers.0.mlp.up_proj.weight"] *= 3000
    weights["model.layers.0.mlp.down_proj.weight"] *= 3000
    folder = write_folder(tmp_path, {name: x.astype(sg.bfloat16) for name, x in weights.items()})
    assert len(list(sg.llm.load(folder).generate(some_ids(3), max_tokens=2))) == 2
    with pytest.raises(FloatingPointError, match="aren't finite in float16; load it with dtype='bfloat16'"):
        list(sg.llm.load(folder, dtype=sg.float16).generate(some_ids(3), max_tokens=2))


def test_ids_come_in_any_container_and_have_no_text(folder):
    model = sg.llm.load(folder)
    tokens = list(model.generate([0, 1, 2], max_tokens=2))
    assert [token.text for token in tokens] == ["", ""] and list(model.generate([0], max_tokens=0)) == []
    for prompt in (range(3), np.arange(3), list(np.arange(3)), sg.arange(3)):
        assert list(model.generate(prompt, max_tokens=2)) == tokens


@pytest.mark.parametrize(
    ("prompt", "settings", "message"),
    [
        ([], {}, "the prompt is empty"),
        ([96], {}, "96 is outside the vocabulary"),
        ([-1], {}, "-1 is outside the vocabulary"),
        ([1.0], {}, "token id must be an integer"),
        ([[1, 2]], {}, "token id must be an integer"),
        (b"ab", {}, "not a bytes"),
        ({"role": "user", "content": "hi"}, {}, "list of messages, not a dict"),
        ("hi", {}, "without a tokenizer"),
        ([1], {"max_tokens": -1}, "max_tokens must be at least 0"),
        ([1], {"temperature": -1}, "temperature must be from 0"),
        ([1], {"temperature": float("nan")}, "temperature must be from 0"),
        ([1], {"top_p": 1.5}, "top_p must be from 0 to 1"),
        ([1], {"top_k": 0.5}, "top_k must be an integer"),
        ([1], {"seed": "x"}, "seed must be an integer"),
        ([1], {"stop": [""]}, "stop string is empty"),
        ([1], {"stop": "x"}, "no text to stop at"),
    ],
)
def test_bad_arguments_are_refused_by_the_call(folder, prompt, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sg.llm.load(folder).generate(prompt, **settings)
