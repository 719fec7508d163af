"""Ways to compute with sizes that leave fewer guards than Python's own. On ints they do the obvious."""

import functools
import operator
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from shadergrad.core.sizes.numbers import Size
from shadergrad.core.sizes.scope import derived, fixed

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def as_int(number: Any) -> int:
    """`operator.index`, except that a size stays open."""
    return number if type(number) is Size and number.free else operator.index(number)  # type: ignore[return-value]


def _extreme_of(function: Any, numbers: tuple[int, ...]) -> int:
    distinct = {id(number): number for number in numbers}
    return functools.reduce(functools.partial(_extreme, function), distinct.values())


def _extreme(function: Any, a: Any, b: Any) -> Any:
    if type(a) is int and type(b) is int:
        return function(a, b)
    for low, high in ((a, b), (b, a)):
        gap = high - low
        if gap.scope.is_never_negative(gap) if type(gap) is Size and gap.free else type(gap) is int and gap >= 0:
            return low if function is min else high
    return derived(function, a, b)


def least(first: int, *others: int) -> int:
    """`min`, without a guard on which one it is."""
    return _extreme_of(min, (first, *others))


def greatest(first: int, *others: int) -> int:
    """`max`, without a guard on which one it is."""
    return _extreme_of(max, (first, *others))


def is_same(a: Any, b: Any) -> bool:
    """Whether two sizes, or tuples of them, are known to be equal in every call. For skipping needless work."""
    if a is b:
        return True
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    return not (type(a) is Size and a.free) and not (type(b) is Size and b.free) and bool(a == b)


def per_size(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """For a pure function that gives a number: it runs again for each new size, so its branches leave no guards."""
    return functools.wraps(function)(functools.partial(derived, function))


def decided(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """For a pure function that makes a choice: the only guard is that it chooses the same."""
    return functools.wraps(function)(lambda *arguments: fixed(derived(function, *arguments)))  # type: ignore[return-value]
