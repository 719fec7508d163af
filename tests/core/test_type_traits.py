"""One table says what each type is."""

import re

import numpy as np

import shadergrad as sg
from shadergrad.core import dtypes
from shadergrad.core.planning.kernels import registry
from tests.support import ROOT, using

SOURCE = ROOT / "src" / "shadergrad"


def test_the_table_agrees_with_numpy_where_numpy_is_right():
    for dtype in dtypes.ALL_DTYPES:
        assert dtype in dtypes.TRAITS and dtypes.kind_of(dtype) == dtype.kind
        assert dtypes.is_inexact(dtype) == np.issubdtype(dtype, np.inexact)
        assert dtypes.is_integer(dtype) == np.issubdtype(dtype, np.integer)
    assert dtypes.TRAITS[sg.bfloat16] == ("f", sg.float32, -np.inf, np.inf)


def test_nothing_else_asks_numpy_what_a_type_is():
    """NumPy says that bfloat16 is of kind "V", is no float, and has no `finfo`."""
    asks = re.compile(r"dtype\w*(\([^()]*\))?\.kind\b|np\.(finfo|issubdtype|isdtype)\(")
    compares_a_kind = re.compile(r"""\.kind (==|!=|in|not in) ["'][biufc]+["']""")
    found = []
    for path in (*SOURCE.rglob("*.py"), *SOURCE.rglob("*.wgsl")):
        # The shader compiler's own types have kinds too.
        has_own_kinds = path.suffix == ".py" and path.parent.parent == SOURCE / "shaders"
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if asks.search(line) or (compares_a_kind.search(line) and not has_own_kinds):
                found.append(f"{path.relative_to(SOURCE).as_posix()}:{number}")
    assert [place for place in found if not place.startswith("core/dtypes.py:")] == []


def test_every_built_in_numpy_kernel_takes_bfloat16():
    """`numpy_kernel` is for plug-ins, and leaves that type out. The built-in ones use `cpu_kernel`."""
    with using("cpu"):
        own = {name: kernels for (name, owner), kernels in registry.kernels.items() if owner == "cpu"}
    assert "matmul" in own
    assert [name for name, kernels in own.items() if not any(kernel.bfloat16 for kernel in kernels)] == []
