"""Forward-mode differentiation, and whole Jacobians in either mode."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from shadergrad.core.dtypes import is_complex, is_inexact
from shadergrad.core.graph.tensor import Tensor
from shadergrad.ops.creation import eye
from shadergrad.ops.transfer import as_tensor
from shadergrad.transforms import trees
from shadergrad.transforms.grad import Run, chosen_arguments, gradients_like, is_numeric
from shadergrad.transforms.vmap import vmap


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)`, its derivative in the direction `tangents`, and with `has_aux` the function's second result.

    `tangents` has the form of `primals`, where `None` is zero.

    >>> value, slope = sg.jvp(lambda x: x**3, (2.0,), (1.0,))
    >>> value.item(), slope.item()
    (8.0, 12.0)
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list) or len(primals) != len(tangents):
        raise TypeError("jvp: primals and tangents must be tuples or lists, with one entry for each argument")
    run = Run("jvp", fun, primals, has_aux, set(), is_forward=True)
    found = run.tangents(gradients_like("jvp", tuple(tangents), run.structure, run.sources, noun="tangent"))
    tangent = trees.unflatten(run.output_structure, found)
    return (run.value, tangent, run.aux) if has_aux else (run.value, tangent)


def _basis(x: Tensor) -> Tensor:
    return eye(x.size, dtype=x.dtype, device=x.device).reshape(x.size, *x.shape)


def _only(place: int, x: Tensor, count: int) -> list[Tensor | None]:
    return [x if other == place else None for other in range(count)]


def _by_columns(run: Run, outputs: list[Tensor | None]) -> list[list[Tensor | None]]:
    blocks: list[list[Tensor | None]] = [[None] * len(run.sources) for _ in outputs]
    for place, x in enumerate(run.sources):
        if x is not None:
            columns = vmap(lambda t, place=place: run.tangents(_only(place, t, len(run.sources))), out_axes=-1)(
                _basis(x)
            )
            for row, y, block in zip(blocks, outputs, columns, strict=True):
                row[place] = None if y is None else block.reshape(y.shape + x.shape)
    return blocks


def _by_rows(run: Run, outputs: list[Tensor | None]) -> list[list[Tensor | None]]:
    def row(place: int, y: Tensor) -> list[Tensor | None]:
        blocks = vmap(lambda g: run.gradient_leaves(outputs, _only(place, g, len(outputs)), is_last_use=False))(
            _basis(y)
        )
        return [
            None if x is None else block.reshape(y.shape + x.shape)
            for x, block in zip(run.sources, blocks, strict=True)
        ]

    return [[] if y is None else row(place, y) for place, y in enumerate(outputs)]


def _jacobian(
    operation: str, function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool, holomorphic: bool
) -> Callable[..., Any]:
    choose, warned, is_forward = chosen_arguments(operation, function, argnums), set[str](), operation == "jacfwd"

    @functools.wraps(function, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        run = Run(operation, *choose(args, kwargs), has_aux, warned, is_forward)
        outputs = [as_tensor(y) if is_numeric(y) else None for y in run.outputs]
        seeded = [x for x in (run.sources if is_forward else outputs) if x is not None]
        if not all(is_inexact(x.dtype) for x in seeded):
            raise TypeError(f"{operation}: the function must return floats; give anything else as aux")
        if holomorphic and not all(is_complex(x.dtype) for x in (*run.sources, *outputs) if x is not None):
            raise TypeError(f"{operation}: with holomorphic=True, the arguments and results must be complex")
        if not holomorphic and any(is_complex(x.dtype) for x in seeded):
            raise TypeError(f"{operation}: complex {'arguments' if is_forward else 'results'} need holomorphic=True")
        rows = (_by_columns if is_forward else _by_rows)(run, outputs)
        by_output = [
            None if y is None else trees.unflatten(run.structure, row) for y, row in zip(outputs, rows, strict=True)
        ]
        if not isinstance(argnums, Sequence):
            by_output = [None if row is None else row[0] for row in by_output]
        result = trees.unflatten(run.output_structure, by_output)
        return (result, run.aux) if has_aux else result

    return jacobian


def jacfwd(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """The Jacobian of `fun` by the arguments at `argnums`, a column at a time: best for few inputs.

    For each result it has a container like the arguments, whose blocks have the shape `result.shape + argument.shape`.

    >>> sg.jacfwd(lambda x: x * x[0])(sg.asarray([2.0, 3.0])).tolist()
    [[4.0, 0.0], [3.0, 2.0]]
    """
    return _jacobian("jacfwd", fun, argnums, has_aux, holomorphic)


def jacrev(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """As `jacfwd`, but a row at a time: best for few outputs.

    >>> sg.jacrev(sg.cumsum)(sg.ones(2)).tolist()
    [[1.0, 0.0], [1.0, 1.0]]
    """
    return _jacobian("jacrev", fun, argnums, has_aux, holomorphic)


def hessian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """The second derivatives of `fun`: `jacfwd` of `jacrev`.

    >>> sg.hessian(lambda x: x[0] * x[1] ** 2)(sg.asarray([1.0, 3.0])).tolist()
    [[0.0, 6.0], [6.0, 2.0]]
    """
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
