"""Optimisers. All that changes between updates is a tensor, so that one trace serves every step."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from shadergrad.core import dtypes
from shadergrad.core.dtypes import is_float
from shadergrad.core.graph.tensor import Tensor, assign_all
from shadergrad.nn.arguments import as_number
from shadergrad.nn.module import Module, parameters_of
from shadergrad.ops.creation import ones, zeros, zeros_like
from shadergrad.ops.elementwise import expm1, minimum, sqrt
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor, asarray
from shadergrad.optim.schedules import Schedule
from shadergrad.primitives.composite import composite
from shadergrad.primitives.elementwise import widened
from shadergrad.transforms import trees
from shadergrad.transforms.grad import gradients_like

_Assignments = list[tuple[Tensor, Tensor]]  # each a tensor and its next value
_Rule = Callable[[str, Tensor, Tensor], tuple[Tensor, _Assignments]]


def _float_tensors(operation: str, parameters: Any) -> dict[str, Tensor]:
    named = parameters_of(parameters)
    if not named:
        raise ValueError(f"{operation}: there are no parameters")
    for path, x in named.items():
        if not isinstance(x, Tensor) or not is_float(x.dtype):
            kind = x.dtype if isinstance(x, Tensor) else type(x).__name__
            raise TypeError(
                f"{operation}: parameters are updated in place, so {path!r} must be a float tensor, not {kind}"
            )
    return named


class Optimizer(Module):
    """Updates a model, or any container of tensors, in place. `learning_rate` is a number or a schedule."""

    def __init__(self, parameters: Any, learning_rate: float | Schedule) -> None:
        name = type(self).__name__
        named = _float_tensors(name, parameters)
        sharing: dict[int, list[str]] = {}
        for path, x in named.items():
            sharing.setdefault(id(x), []).append(path)
        # A tensor that stands at several paths is one parameter.
        self._groups = frozenset((tuple(sorted(paths)), named[paths[0]].shape) for paths in sharing.values())
        device = next(iter(named.values())).device
        self.steps = zeros((), dtype=dtypes.int32, device=device)
        self._schedule = learning_rate if callable(learning_rate) else None
        self.rate = None
        if not callable(learning_rate):
            self.rate = asarray(as_number(name, "learning_rate", learning_rate, 0), device=device)

    @property
    def learning_rate(self) -> Tensor:
        """The rate of the next update. Setting it reaches a `jit` function without a new trace."""
        if self.rate is not None:
            return self.rate.copy()
        assert self._schedule is not None
        return asarray(self._schedule(self.steps.copy()), dtype=dtypes.float32, device=self.steps.device)

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        name = type(self).__name__
        if self.rate is None:
            raise ValueError(f"{name}: the learning rate follows a schedule, so it can't be set")
        value = value if isinstance(value, Tensor) else as_number(name, "learning_rate", value, 0)
        self.rate._assign(asarray(value, dtype=dtypes.float32, device=self.rate.device).reshape(()))

    def _zeros_like(self, parameters: Any) -> dict[str, Tensor]:
        named = parameters_of(parameters)
        return {
            path: zeros_like(named[path], dtype=dtypes.promote(named[path].dtype, dtypes.float32))
            for (path, *_), _ in sorted(self._groups)
        }

    def _rule(self, rate: Tensor) -> _Rule:
        """The function from a path, its parameter and its gradient to the next parameter and the next state."""
        raise NotImplementedError

    def _checked(self, parameters: Any, gradients: Any) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Both by path. Whatever is wrong with them is found before anything changes."""
        operation = f"{type(self).__name__}.update"
        named = _float_tensors(operation, parameters)
        expected = {(path, shape) for paths, shape in self._groups for path in paths}
        if differing := {path for path, _ in expected ^ {(path, x.shape) for path, x in named.items()}}:
            raise ValueError(f"{operation}: these aren't the parameters that it was made for, at {sorted(differing)}")
        leaves, structure = trees.flatten(parameters)
        pairs = zip(trees.describe(structure), gradients_like(operation, gradients, structure, leaves), strict=True)
        found = {path: g for (path, _), g in pairs if g is not None}
        for x in (*named.values(), *found.values()):
            if x.device is not self.steps.device:
                raise ValueError(f"{operation}: tensors are on {self.steps.device} and on {x.device}; see to_device")
        return named, found

    def update(self, parameters: Any, gradients: Any) -> None:
        """Take one step. `gradients` has the form of `parameters`, and one whose gradient is `None` stays as it is."""
        named, found = self._checked(parameters, gradients)
        rule = self._rule(self.learning_rate)
        pending = deque(paths for paths, _ in sorted(self._groups) if any(path in found for path in paths))
        # The rate is assigned to make it state, which each replay reads afresh.
        counts = [(self.steps, self.steps + 1), *([] if self.rate is None else [(self.rate, self.rate)])]

        def finish() -> None:
            """Each part leaves the list of what is still to do in the same instant in which it is assigned."""
            while pending:
                paths = pending[0]
                shares = [widened(found[path]) for path in paths if path in found]
                updated, state = rule(paths[0], named[paths[0]], sum(shares[1:], shares[0]))
                assign_all([*state, *((named[path], updated) for path in paths)], [(pending.popleft,)])
            assign_all(counts, [(counts.clear,)])

        try:
            finish()
        except KeyboardInterrupt:
            finish()  # going back would need a second copy of all parameters and state
            raise


@composite
def _with_decay(g: Tensor, x: Tensor, weight_decay: float) -> Tensor:
    return g + weight_decay * x


@composite
def _accumulated(velocity: Tensor, g: Tensor, momentum: float) -> Tensor:
    return momentum * velocity + g


@composite
def _descended(x: Tensor, direction: Tensor, rate: Tensor) -> Tensor:
    return cast(x - rate * direction, x.dtype)


class SGD(Optimizer):
    """Stochastic gradient descent, with momentum if it is above 0."""

    def __init__(
        self,
        parameters: Any,
        learning_rate: float | Schedule,
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(parameters, learning_rate)
        self._momentum = as_number("SGD", "momentum", momentum, 0)
        self._weight_decay = as_number("SGD", "weight_decay", weight_decay, 0)
        self._nesterov = bool(nesterov)
        if nesterov and not momentum:
            raise ValueError("SGD: nesterov needs a momentum above 0")
        self.velocity = self._zeros_like(parameters) if momentum else {}

    def _rule(self, rate: Tensor) -> _Rule:
        def updated(path: str, x: Tensor, g: Tensor) -> tuple[Tensor, _Assignments]:
            g = _with_decay(g, x, self._weight_decay) if self._weight_decay else g
            if not self._momentum:
                return _descended(x, g, rate), []
            velocity = _accumulated(self.velocity[path], g, self._momentum)
            direction = _accumulated(velocity, g, self._momentum) if self._nesterov else velocity
            return _descended(x, direction, rate), [(self.velocity[path], velocity)]

        return updated


@composite
def _first_moment(moment: Tensor, g: Tensor, beta: float) -> Tensor:
    return beta * moment + (1 - beta) * g


@composite
def _second_moment(moment: Tensor, g: Tensor, beta: float) -> Tensor:
    return beta * moment + (1 - beta) * g * g


@composite
def _adam_step(
    x: Tensor, first: Tensor, second: Tensor, size: Tensor, correction: Tensor, eps: float, kept: Tensor | None
) -> Tensor:
    return cast((x if kept is None else x * kept) - size * first / (sqrt(second * correction) + eps), x.dtype)


def _bias_correction(beta: float, count: Tensor) -> Tensor:
    """`1 - beta ** count`, which single precision would get wrong from the fifth digit for a beta of 0.999."""
    return -expm1(count * math.log(beta)) if beta else ones((), device=count.device)


class Adam(Optimizer):
    """Adam. `weight_decay` is added to the gradient; `AdamW` shrinks the parameters instead."""

    _decouples_decay = False

    def __init__(
        self,
        parameters: Any,
        learning_rate: float | Schedule = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters, learning_rate)
        name = type(self).__name__
        self._betas = tuple(as_number(name, "each of betas", beta, 0, 1) for beta in betas)
        if len(self._betas) != 2 or 1 in self._betas:
            raise ValueError(f"{name}: betas must be two numbers below 1, not {betas}")
        self._eps = as_number(name, "eps", eps, 0)
        self._weight_decay = as_number(name, "weight_decay", weight_decay, 0)
        self.first_moment, self.second_moment = self._zeros_like(parameters), self._zeros_like(parameters)

    def _rule(self, rate: Tensor) -> _Rule:
        first_correction, second_correction = (_bias_correction(beta, self.steps + 1) for beta in self._betas)
        size, correction = rate / first_correction, 1 / second_correction
        kept = 1 - rate * self._weight_decay if self._weight_decay and self._decouples_decay else None

        def updated(path: str, x: Tensor, g: Tensor) -> tuple[Tensor, _Assignments]:
            g = _with_decay(g, x, self._weight_decay) if self._weight_decay and kept is None else g
            first = _first_moment(self.first_moment[path], g, self._betas[0])
            second = _second_moment(self.second_moment[path], g, self._betas[1])
            state = [(self.first_moment[path], first), (self.second_moment[path], second)]
            return _adam_step(x, first, second, size, correction, self._eps, kept), state

        return updated


class AdamW(Adam):
    """Adam with decoupled weight decay."""

    _decouples_decay = True

    def __init__(
        self,
        parameters: Any,
        learning_rate: float | Schedule = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(parameters, learning_rate, betas=betas, eps=eps, weight_decay=weight_decay)


def _whole_gradients(gradients: Any) -> Iterator[Tensor]:
    """One for each parameter: the shares of a tensor that stands at several paths are added."""
    shares: dict[Any, list[Tensor]] = {}
    for position, g in enumerate(map(as_tensor, trees.tree_leaves(gradients))):
        shares.setdefault((g._tie, g.shape) if g._tie else position, []).append(g)
    return (sum(map(widened, others), widened(first)) for first, *others in shares.values())


def clip_grad_norm(gradients: Any, max_norm: float) -> tuple[Any, Tensor]:
    """The gradients, scaled down if their joint length is above `max_norm`, and that length before scaling."""
    max_norm = as_number("clip_grad_norm", "max_norm", max_norm, 0)
    squares = [(g * g).sum() for g in _whole_gradients(gradients)]
    norm = sqrt(sum(squares[1:], squares[0]) if squares else 0.0)
    factor = minimum(max_norm / (norm + 1e-6), 1)
    return trees.tree_map(lambda g: cast(factor * g, as_tensor(g).dtype), gradients), norm
