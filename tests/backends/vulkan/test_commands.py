"""Barriers, batches and recordings."""

import dataclasses
import gc
from functools import partial

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.backends.vulkan import commands, queue, recordings
from tests.support import assert_same, forget_programs, using
from tests.validation import vulkan_messages

pytestmark = pytest.mark.validated
X = np.arange(1000, dtype=np.float32)


def products(x):
    """Eight launches, each of which swaps the columns and needs the one before."""
    swap = sg.asarray([[0.0, 1.0], [1.0, 0.0]])
    for _ in range(8):
        x = x @ swap + 1
    return x


def barriers_in(driver, work):
    """Beside the one that begins each command buffer."""
    work()
    sg.synchronize()
    driver.calls.clear()
    work()
    sg.synchronize()
    return driver.calls["CmdPipelineBarrier"] - driver.calls["BeginCommandBuffer"]


def test_a_barrier_comes_only_between_launches_that_depend_on_each_other(driver):
    x = sg.asarray(X) + 0.5
    assert barriers_in(driver, lambda: [x + n for n in (1.5, 2.5, 3.5)]) == 0
    assert barriers_in(driver, lambda: [y := x + 1.5, z := y + 1.5, y + z]) == 2


def test_a_block_is_not_overwritten_while_an_earlier_launch_reads_it(driver):
    x = sg.asarray(X) + 0.5

    def work():
        read = x + 1.5
        sg.synchronize()
        kept = read + 1.5
        del read
        return kept, x + 1.5  # into the block of `read`

    assert barriers_in(driver, work) == 1


def chains(x, count, room):
    """Independent chains of four launches, each with a small result. Before them, `room` times `x` is alive at once."""
    x = sg.cumulative_sum(sg.tile(x, (room, 1)), axis=1)[: len(x)] @ sg.eye(8)
    return [(x @ (sg.eye(8) * n) @ sg.eye(8) @ sg.eye(8)).sum(0) for n in range(2, count + 2)]


def test_independent_chains_share_their_barriers(driver, monkeypatch):
    monkeypatch.setattr(queue, "FIRST_BATCH", 128)
    x = sg.ones((256, 8))
    one, four = (sg.jit(partial(chains, count=count, room=16)) for count in (1, 4))
    assert barriers_in(driver, lambda: four(x)) == barriers_in(driver, lambda: one(x)) > 3
    assert_same(sg.stack(four(x)), np.outer(np.arange(2, 6), 256 * np.arange(1, 9)).astype(np.float32))


def test_chains_run_one_after_another_where_they_would_need_more_memory():
    def scratch_bytes(count):
        plan = sg.jit(partial(chains, count=count, room=1))._traced((sg.ones((4096, 8)),), {}).plan
        return sum(capacity for _, capacity in plan._schedule.device_stages[-1].blocks)

    with using("vulkan"):
        assert scratch_bytes(8) < 1.1 * scratch_bytes(2)


def test_the_layer_notices_a_missing_barrier(driver, request, monkeypatch, capfd):
    if not request.config.getoption("--validate-vulkan"):
        pytest.skip("needs --validate-vulkan")
    monkeypatch.setattr(commands.CommandBuffer, "_barrier", lambda *_: lambda: None)
    driver.queue._idle.clear()
    x = sg.asarray(X) + 1.5
    sg.synchronize()
    capfd.readouterr()
    x + 1.5 + 1.5
    sg.synchronize()
    assert any("SYNC-HAZARD" in message for message in vulkan_messages(capfd.readouterr().out))


def test_a_repeated_call_is_one_submit_of_a_recording(driver):
    function, x = sg.jit(products), X.reshape(-1, 2)
    for n in range(6):
        y = function(x + n)
        assert_same(y, x + n + 8)
    driver.calls.clear()
    y = function(x)
    assert driver.calls["QueueSubmit"] == 1 and driver.calls["CmdCopyBuffer"] == 1
    assert driver.calls["CmdDispatch"] == driver.calls["AllocateDescriptorSets"] == 0
    assert_same(y, x + 8)


def test_a_loop_that_carries_many_tensors_settles_on_recordings(driver):
    step = sg.jit(lambda state: [a @ sg.eye(2) + b for a, b in zip(state, state[1:] + state[:1], strict=True)])
    expected = np.arange(11.0, dtype=np.float32)
    state = [sg.full((2, 2), float(n)) for n in expected]
    for n in range(12):
        if n == 8:
            driver.calls.clear()
        state, expected = step(state), expected + np.roll(expected, -1)
    assert driver.calls["CmdDispatch"] == 0
    assert [x.numpy()[0, 0] for x in state] == expected.tolist()


def test_a_run_that_comes_once_is_not_recorded(driver):
    function, x = sg.jit(products), sg.asarray(X.reshape(-1, 2))
    results = [function(x) for _ in range(5)]  # each into a new block
    assert len(driver.backend._recordings) == 0 and all(y.numpy()[0, 0] == 8 for y in results)


@pytest.mark.gpu
def test_a_recording_may_be_under_way_many_times_and_outlive_its_blocks():
    with using("vulkan"):
        function = sg.jit(products)
        for _ in range(3):
            x = sg.asarray(X.reshape(-1, 2))
            for _ in range(20):
                x = function(x)
            assert_same(x, X.reshape(-1, 2) + 160)
            del x
            sg.empty_cache()


def test_sizes_that_come_once_are_not_recorded(driver):
    function = sg.jit(products, dynamic=True)
    for rows in range(300, 390):
        assert function(np.zeros((rows, 2), np.float32)).numpy()[-1, 0] == 8
    assert len(driver.backend._recordings) == 0


def test_recordings_are_bounded_and_an_evicted_one_finishes(driver, monkeypatch):
    monkeypatch.setattr(recordings, "MOST_RECORDINGS", 2)
    function, results = sg.jit(products), []
    for rows in (1, 2, 3, 4):
        x = sg.zeros((rows, 2))
        for _ in range(8):
            x = function(x)
        results.append(x)
    assert all((x.numpy() == 64).all() for x in results)
    assert len(driver.backend._recordings) == 2 and driver.calls["DestroyCommandPool"] >= 2


def test_launches_dont_pile_up(driver, monkeypatch):
    monkeypatch.setattr(queue, "MOST_UNDER_WAY", 2)
    driver.answer("GetFenceStatus", 1)  # as if the device were always busy
    y = sg.asarray([0.0])
    for _ in range(700):
        y = y + 1
        assert len(driver.queue.pending) < queue.LONGEST_BATCH and len(driver.queue._under_way) <= 2
    assert y.item() == 700


def test_preparing_a_launch_leaves_the_driver_alone(driver, monkeypatch):
    prepare, calls = driver.backend.prepare, []

    def counted(*arguments):
        before = driver.calls.total()
        step = prepare(*arguments)
        calls.append(driver.calls.total() - before)
        return step

    monkeypatch.setattr(driver.backend, "prepare", counted)
    sg.jit(products)(X.reshape(-1, 2))
    assert len(calls) >= 8 and not any(calls)


def test_a_pipeline_is_destroyed_only_when_nothing_queued_needs_it(driver):
    y = sg.jit(sg.sqrt)(sg.asarray([4.0]))
    driver.device._runtime.programs.clear()
    gc.collect()
    z = sg.jit(sg.square)(y)
    assert driver.calls["DestroyPipeline"] == 0 and z.item() == 4
    forget_programs()
    gc.collect()
    assert sg.floor(y).item() == 2 and driver.calls["DestroyPipeline"] == 2


@pytest.mark.parametrize("seconds", [0, 1e-6, 60])
def test_a_read_ends_with_the_work_however_long_it_spins(driver, seconds):
    driver.queue.pace.spin_seconds = seconds
    x = sg.ones((200, 200))
    assert_same(x @ x @ x, np.full((200, 200), 40_000, np.float32))
    assert driver.queue.finished == driver.queue.end


@pytest.mark.gpu
def test_a_profile_has_the_devices_own_times():
    with using("vulkan"):
        x = sg.ones((256, 256))
        with sg.profile() as profile:
            for _ in range(3):
                x @ x
    assert profile.kernels and all(0 < kernel.ms < 60_000 for kernel in profile.kernels)


def test_without_timestamps_a_profile_has_wall_times(driver):
    x, limits = sg.arange(3.0), driver.backend._limits
    driver.backend._limits = dataclasses.replace(limits, features=limits.features - {"timestamp-query"})
    with sg.profile() as profile:
        assert (x + 1).tolist() == [1, 2, 3]
    assert [kernel.ms > 0 for kernel in profile.kernels] == [True] and driver.calls["CmdWriteTimestamp"] == 0


def test_uniforms_too_long_to_push_come_from_a_buffer(driver):
    def pushes_and_launches(rank):
        a, b = (
            np.arange(2.0 ** (rank // 2), dtype=np.float32).reshape(pair * (rank // 2)) for pair in [(2, 1), (1, 2)]
        )
        driver.calls.clear()
        assert_same(sg.where(sg.asarray(a) > 2, sg.asarray(a), sg.asarray(b)) + 1, np.where(a > 2, a, b) + 1)
        return driver.calls["CmdPushConstants"], driver.calls["CmdDispatch"]

    assert pushes_and_launches(2) == (3, 3)
    assert pushes_and_launches(20) == (2, 3)
