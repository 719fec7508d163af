"""Submits stay short and waits end. The clocks and the slow or stalled devices are faked."""

import math
import struct

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.backends import pacing
from shadergrad.shaders.program import MAX_GROUPS_PER_AXIS, Arguments
from tests.support import assert_same, run_on, runtime, small_integers

HALF_A_SECOND = 0.5  # the strictest watchdog that we know of


class FakeDevice:
    """It has its own clock, and is given launches as the backends do it."""

    def __init__(self, speed):
        self.speed, self.now, self.busy_until, self.submits = speed, 0.0, 0.0, []
        self.pace = pacing.Pace(False, lambda: self.now)

    def is_done(self, seconds):
        self.now = min(max(self.now, self.busy_until), self.now + max(seconds, 1e-3))
        return self.now >= self.busy_until

    def run(self, work):
        rest = [Arguments(bytes(16), 50_000, int(work))]
        while rest:
            first, *rest = rest[0].split(self.pace.budget)
            self.pace.sending(first.work)
            self.submits.append(first.work / self.speed)
            self.busy_until = max(self.busy_until, self.now) + self.submits[-1]
            if self.pace.is_wait_due:
                assert self.pace.wait_until_idle(self.is_done)
        assert self.pace.wait_until_idle(self.is_done)


@pytest.mark.parametrize("speed", [1e9, 1e10, 1e12, 2e13])
def test_submits_settle_near_their_time_and_none_is_too_long(speed):
    device = FakeDevice(speed)
    device.run(10 * speed)
    assert max(device.submits) < HALF_A_SECOND and len(device.submits) < 260
    assert device.submits[-3] == pytest.approx(pacing.SUBMIT_SECONDS, rel=0.1)


def test_a_device_that_slows_down_gets_less():
    device = FakeDevice(1e12)
    device.run(1e12)
    device.speed /= 8
    device.run(1e12)
    assert max(device.submits) < HALF_A_SECOND
    assert device.submits[-3] == pytest.approx(pacing.SUBMIT_SECONDS, rel=0.1)


def test_time_that_the_host_spends_elsewhere_is_not_held_against_the_device():
    device = FakeDevice(1e12)
    device.run(1e12)
    budget = device.pace.budget
    device.pace.sending(1000)
    device.now += 60
    device.pace.wait_until_idle(device.is_done)
    assert device.pace.budget == budget


def test_a_wait_for_a_stalled_device_ends():
    device = FakeDevice(1)
    device.busy_until = math.inf
    assert not device.pace.wait_until_idle(device.is_done)
    assert device.now == pytest.approx(device.pace.patience_seconds, rel=0.01)


@pytest.mark.parametrize(("count", "budget"), [(1, 1), (7, 1), (7, 450), (10**6, 500)])
def test_the_parts_of_a_launch_cover_it_once(count, budget):
    rest, parts = [Arguments(struct.pack("<4i", 0, count, 0, 9), count, 1000)], []
    while rest:
        first, *rest = rest[0].split(budget) if rest[0].work > budget else rest
        parts.append(first)
    assert [part.first for part in parts] == list(np.cumsum([0] + [part.count for part in parts[:-1]]))
    assert sum(part.count for part in parts) == count and sum(part.work for part in parts) == 1000
    assert all(part.count <= MAX_GROUPS_PER_AXIS for part in parts[:-1])
    assert {part.uniforms[4:] for part in parts} == {struct.pack("<3i", count, 0, 9)}


@pytest.fixture
def submits(gpu_backend, monkeypatch):
    """The device's budget stays so small that most launches are split. Gives the work of each thing that is sent."""
    sg.synchronize()
    pace, works = runtime().backend.pace, []
    sending = pace.sending
    monkeypatch.setattr(pace, "budget", 400_000)
    monkeypatch.setattr(pace, "_learn", lambda *_: None)
    monkeypatch.setattr(pace, "sending", lambda work: (works.append(work), sending(work)))
    return works


@pytest.mark.gpu
def test_launches_in_parts_give_the_same_results(submits):
    a, b = (small_integers(np.random.default_rng(n), shape) for n, shape in enumerate([(300, 24), (24, 260)]))
    total = sg.zeros((300, 260))

    @sg.jit
    def add_products(a, b):
        for n in range(3):  # enough launches for a recording, some of them in place
            total[...] += sg.flip(a + n) @ b

    for _ in range(3):
        add_products(a, b)
    assert_same(total, sum(3 * np.flip(a + n) @ b for n in range(3)))
    assert len(submits) > 60 and np.quantile(submits, 0.9) <= 400_000


@pytest.mark.gpu
def test_an_idle_device_gets_a_long_launch_at_once_and_a_short_one_later(submits, monkeypatch):
    monkeypatch.setattr(runtime().backend.pace, "budget", 1e10)
    x = sg.ones((512, 512))
    assert (x + 1 + x @ x).max().item() == 514  # from here on the pool has the blocks
    submits.clear()
    short = x + 1
    assert not submits
    long = x @ x
    assert sum(submits) >= 512**3
    assert (long + short).max().item() == 514


@pytest.mark.gpu
def test_a_profile_times_a_launch_in_parts(submits):
    with sg.profile() as profile:
        result = sg.arange(100_000) * 2
    assert_same(result.numpy(), np.arange(100_000, dtype=result.dtype) * 2)
    assert len(submits) > 10 and all(kernel.ms > 0 for kernel in profile.kernels)


@pytest.mark.slow
@pytest.mark.hazardous
@pytest.mark.parametrize(
    ("name", "fake", "cause"),
    [
        ("webgpu", "backend._queue._has_answer = lambda *_: False", "didn't finish within 300 seconds"),
        ("opengl-compute", "backend.context.gl.glClientWaitSync = lambda *_: 0x911B", "didn't finish within 300"),
        ("opengl-fragment", "backend.context.gl.glGetGraphicsResetStatusARB = lambda: 0x8253", "the GPU was reset"),
    ],
)
def test_a_stalled_or_reset_device_is_lost(name, fake, cause):
    code = f"""
        x = sg.arange(4.0)
        backend = x.device._runtime.backend
        backend.pace.patience_seconds = 300
        {fake}
        for use in (x.numpy, sg.synchronize, lambda: x + 1):
            try:
                use()
            except sg.BackendError as error:
                print("lost" in str(error) and {cause!r} in str(error))
    """
    assert run_on(name, code).split() == ["True"] * 3


@pytest.mark.gpu
@pytest.mark.parametrize("gpu_backend", ["opengl-fragment"], indirect=True)
def test_opengl_is_asked_to_tell_of_resets(gpu_backend):
    strategy, lose_context = 0x8256, 0x8252
    context = runtime().backend.context
    if "GL_ARB_robustness" not in context.extensions:
        pytest.skip("this driver tells of no resets")
    with context:
        assert context.gl.integer(strategy) == lose_context


@pytest.mark.parametrize("gpu_backend", ["webgpu"], indirect=True)
@pytest.mark.parametrize("stamps", [(0, 0), (0, 10**15), (10**15, 0)])
def test_timestamps_of_zero_give_the_hosts_time(gpu_backend, monkeypatch, stamps):
    x, backend = sg.arange(8.0), runtime().backend
    receive = backend._receive
    with monkeypatch.context() as patch, sg.profile() as profile:
        patch.setattr(backend, "_receive", lambda got: (receive(got), np.copyto(got.target.view(np.int64), stamps)))
        x + 1
    assert 0 < profile.kernels[0].ms < 60_000
