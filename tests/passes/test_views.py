"""Views are index arithmetic in the map or reduction that reads them."""

import numpy as np
import pytest

import shadergrad as sg
from tests.passes import view_programs
from tests.support import GPU_BACKENDS, assert_close, assert_same, counting, kernels_run, limits, small_integers

pytestmark = pytest.mark.gpu


def rolled_step(xp, u):
    return u + 2 * (sum(xp.roll(u, shift, axis=axis) for shift in (1, -1) for axis in (0, 1)) - 4 * u)


def neighbours(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]


def padded_step(xp, u):
    return neighbours(xp.pad(u, 1, constant_values=3)) - 4 * u


def interior_step(xp, u):
    if xp is sg:
        return u.at[1:-1, 1:-1].set(2 * neighbours(u))
    u = u.copy()
    u[1:-1, 1:-1] = 2 * neighbours(u)
    return u


def box_of_27(xp, u):
    padded = xp.pad(u, 1)
    return sum(padded[i : i + u.shape[0], j : j + u.shape[1], k : k + u.shape[2]] for i, j, k in np.ndindex(3, 3, 3))


def rotary(xp, x, cos, sin):
    return x * cos + xp.concat([-x[..., x.shape[-1] // 2 :], x[..., : x.shape[-1] // 2]], axis=-1) * sin


def rotary_by_neighbours(xp, x, cos, sin):
    even, odd = x[..., ::2], x[..., 1::2]
    return xp.stack([even * cos - odd * sin, odd * cos + even * sin], axis=-1).reshape(x.shape)


def shifted_windows(xp, x):
    batch, height, width, channels = x.shape
    windows = xp.roll(x, (-1, -1), axis=(1, 2)).reshape(batch, height // 3, 3, width // 3, 3, channels)
    return xp.permute_dims(windows, (0, 1, 3, 2, 4, 5)).reshape(-1, 9, channels)


def shuffle(xp, a, b):
    x = xp.concat([a, b], axis=1)
    return xp.permute_dims(x.reshape(len(x), 2, -1, x.shape[2]), (0, 2, 1, 3)).reshape(x.shape)[:, : a.shape[1]]


def distances(xp, a, b):
    return abs(a[:, None] - b[None]).sum(-1)


def forces(xp, x, mass):
    apart = x[None] - x[:, None]
    return (apart * (mass * ((apart**2).sum(-1) + 1) ** -1.5)[..., None]).sum(1)


# A function, and the shapes of its arguments.
ONE_LAUNCH = {
    "roll": (rolled_step, (9, 14)),
    "pad": (padded_step, (9, 12)),
    "edge": (lambda xp, u: neighbours(xp.pad(u, 1, mode="edge")), (7, 10)),
    "interior": (interior_step, (37, 41)),
    "rotary": (rotary, (2, 3, 5, 8), (5, 8), (5, 8)),
    "rotary by neighbours": (rotary_by_neighbours, (3, 5, 6), (5, 3), (5, 3)),
    "shifted windows": (shifted_windows, (2, 6, 9, 4)),
    "shuffle": (shuffle, (2, 6, 5), (2, 6, 5)),
    "distances": (distances, (37, 16), (41, 16)),
    "products": (lambda xp, a, b: (a[::-1] * b.T).sum(0) * 2, (11, 7), (7, 11)),
}


def run_both(function, *shapes, dtype=np.float32):
    """Ours under `jit`, NumPy's, and the kernels of a replay."""
    rng = np.random.default_rng(0)
    arrays = [small_integers(rng, shape, dtype) for shape in shapes]
    jitted = sg.jit(lambda *tensors: function(sg, *tensors))
    jitted(*arrays)
    result, names = kernels_run(jitted, *arrays)
    return result, function(np, *arrays), names


@pytest.mark.costly
@pytest.mark.parametrize("name", ONE_LAUNCH)
def test_one_launch(gpu_backend, name):
    result, expected, names = run_both(*ONE_LAUNCH[name])
    assert_same(result, expected)
    assert len(names) == 1 or (name.startswith("rotary") and limits().bindings < 5)


def test_forces_are_one_launch(gpu_backend):
    result, expected, names = run_both(forces, (50, 3), (50,))
    assert_close(result, expected)
    assert len(names) == 1


@pytest.mark.parametrize("axis", [0, 1])
def test_the_nearest_is_found_without_storing_the_distances(compute_backend, axis):
    result, expected, names = run_both(lambda xp, a, b: xp.argmin(abs(a[:, None] - b), axis=axis), (37,), (41,))
    assert_same(result, expected.astype(np.int32))
    assert names == ["arg_reduce_shared"]


@pytest.mark.slow
@pytest.mark.parametrize("shapes", [((130, 64), (121, 64)), ((9, 3001), (19, 3001))])
def test_a_broadcast_that_feeds_a_reduction_is_never_stored(gpu_backend, shapes):
    rng = np.random.default_rng(1)
    a, b = (small_integers(rng, shape) for shape in shapes)
    sg.empty_cache()
    with sg.options(memory_limit=sg.stats().bytes_in_use + 3 * len(a) * b.size):  # which would take 4 bytes each
        assert_same(sg.jit(lambda a, b: distances(sg, a, b))(a, b), distances(np, a, b))


@pytest.mark.slow
def test_a_stencil_needs_one_trace_and_one_program_for_all_sizes(gpu_backend):
    step, rng = sg.jit(lambda u: rolled_step(sg, u), dynamic=True), np.random.default_rng(2)
    step(sg.ones((5, 6)))
    with counting() as change:
        for u in (small_integers(rng, shape) for shape in [(7, 9), (16, 16), (33, 4)]):
            assert_same(step(sg.asarray(u)), rolled_step(np, u))
    assert (change.traces, change.programs_compiled, change.launches) == (0, 0, 3)


@pytest.mark.slow
def test_a_stencil_that_is_assigned_to_its_input_reads_the_old_values(gpu_backend):
    @sg.jit
    def step(u):
        u[...] = rolled_step(sg, u)

    start = small_integers(np.random.default_rng(3), (64, 48))
    u = sg.asarray(start) + 0
    step(u), step(u)
    assert_same(u, rolled_step(np, rolled_step(np, start)))


@pytest.mark.slow
def test_a_stencil_with_more_slices_than_bindings(gpu_backend):
    result, expected, names = run_both(box_of_27, (4, 5, 6))
    assert_same(result, expected)
    assert len(names) == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_random_programs(gpu_backend, seed):
    seed += 100 * GPU_BACKENDS.index(gpu_backend)
    arguments = view_programs.arguments(seed)
    results = sg.jit(lambda *tensors: view_programs.run(seed, sg, *tensors))(*arguments)
    for result, expected in zip(results, view_programs.run(seed, np, *arguments), strict=True):
        assert_same(result, expected)
