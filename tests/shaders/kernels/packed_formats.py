"""Random packed weights of each kind, with their values worked out by NumPy."""

import numpy as np

import shadergrad as sg

# By name: bits, group size, and the types of the scales, offsets and zero points. A pair is a field in two levels.
FORMATS = {
    "symmetric": (4, 32, "float16", None, 8),
    "offsets": (4, 32, "bfloat16", "bfloat16", 0),
    "bytes": (8, 32, "float16", None, 128),
    "five-bits": (5, 32, ("uint8", "float16"), ("uint8", "float16"), 0),
    "six-bits": (6, 16, ("int8", "float16"), None, 32),
    "zero-points": (4, 16, "float32", None, "uint8"),
    "three-bits": (3, 64, "float16", None, "float16"),
    "levels": (2, 128, "float32", None, 0),
    "odd-groups": (4, 7, "float16", "float16", 0),
}


def _field(rng, kind, shape):
    """What the constructor takes, and the same as float32."""
    if isinstance(kind, tuple):
        run = 2 if shape[1] % 2 == 0 else 1
        (small, fine), (steps, coarse) = _field(rng, kind[0], shape), _field(rng, kind[1], (shape[0], shape[1] // run))
        return (small, steps), fine * coarse.repeat(run, 1)
    values = rng.integers(-9 * (kind == "int8"), 10, shape) if "int" in kind else rng.normal(0, 0.05, shape)
    values = values.astype(getattr(sg, kind))
    return values, values.astype(np.float32)


def random_packed(name, rows, columns, seed=0, dtype=sg.float32):
    bits, size, scale_type, offset_type, zero_type = FORMATS[name]
    rng, groups = np.random.default_rng([seed, rows, columns]), (rows, -(-columns // size))
    codes = rng.integers(0, 1 << bits, (rows, columns), np.uint8)
    levels = rng.normal(size=1 << bits).astype(np.float32) if name == "levels" else None
    scales, scale = _field(rng, scale_type, groups)
    offsets, offset = _field(rng, offset_type, groups) if offset_type else (None, np.zeros(groups, np.float32))
    zeros, zero = (
        _field(rng, zero_type, groups) if isinstance(zero_type, str) else (zero_type, np.full(groups, zero_type))
    )
    zero, scale, offset = (x.astype(np.float32).repeat(size, 1)[:, :columns] for x in (zero, scale, offset))
    values = ((codes.astype(np.float32) if levels is None else levels[codes]) - zero) * scale + offset
    settings = {"bits": bits, "group_size": size, "zero_points": zeros, "levels": levels, "dtype": dtype}
    return sg.nn.PackedWeight(codes, scales, offsets, **settings), values
