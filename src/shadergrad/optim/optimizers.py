"""Optimisers. All that changes between updates is a tensor, so that one trace serves every step."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from shadergrad.core import dtypes
from shadergrad.core.dtypes import is_float
from shadergrad.core.graph.tensor import Tensor, assign_all
from shadergrad.nn.arguments import as_number
from shadergrad.nn.module import Module, parameters_of
from shadergrad.ops.creation import ones, zeros, zeros_like
from shadergrad.ops.elementwise import expm1, minimum, sqrt, where
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor, asarray
from shadergrad.optim.schedules import Schedule
from shadergrad.optim.step import Part, Rule, batches, take_step
from shadergrad.primitives.elementwise import widened
from shadergrad.transforms import trees
from shadergrad.transforms.grad import gradients_like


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

    def _rule(self, rate: Tensor) -> Rule:
        """For the next update."""
        raise NotImplementedError

    def _state_of(self, path: str) -> list[Tensor]:
        raise NotImplementedError

    def _checked(self, parameters: Any, gradients: Any) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Both by path. Whatever is wrong with them is found before anything changes."""
        operation = f"{type(self).__name__}.update"
        named = _float_tensors(operation, parameters)
        expected = {(path, shape) for paths, shape in self._groups for path in paths}
        if differing := {path for path, _ in expected ^ {(path, x.shape) for path, x in named.items()}}:
            raise ValueError(
                f"{operation}: these aren't the parameters that it was made for, at {sorted(differing)}. "
                "If a module stores a tensor that isn't to be trained, name it in `buffers`."
            )
        leaves, structure = trees.flatten(parameters)
        pairs = zip(trees.describe(structure), gradients_like(operation, gradients, structure, leaves), strict=True)
        found = {path: g for (path, _), g in pairs if g is not None}
        for x in (*named.values(), *found.values()):
            if x.device is not self.steps.device:
                raise ValueError(f"{operation}: tensors are on {self.steps.device} and on {x.device}; see to_device")
        return named, found

    def update(self, parameters: Any, gradients: Any, *, only_if: Any = None) -> None:
        """Take one step. `gradients` has the form of `parameters`, and one whose gradient is `None` stays as it is.

        Where `only_if`, one bool that may be on the device, is false, nothing changes.
        """
        named, found = self._checked(parameters, gradients)
        rule = self._rule(self.learning_rate)
        if only_if is not None:
            only_if = as_tensor(only_if, self.steps)
            if only_if.shape or not dtypes.is_bool(only_if.dtype):
                raise TypeError(f"{type(self).__name__}.update: only_if must be one bool, not {only_if._value.spec}")
            rule = Rule(_optional_step, (only_if, rule.function, *rule.arguments))
        parts = [
            Part(list({id(named[path]): named[path] for path in paths}.values()), self._state_of(paths[0]), shares)
            for paths, _ in sorted(self._groups)
            if (shares := [found[path] for path in paths if path in found])
        ]
        pending = dict(enumerate(batches(parts)))
        # The rate is assigned to make it state, which each replay reads afresh.
        steps = self.steps + (1 if only_if is None else only_if)
        counts = [(self.steps, steps), *([] if self.rate is None else [(self.rate, self.rate)])]

        def finish() -> None:
            """Each batch leaves what is still to do in the same instant in which it is assigned."""
            for number, batch in list(pending.items()):
                take_step(rule, batch, [(pending.pop, number, None)])
            assign_all(counts, [(counts.clear,)])

        try:
            finish()
        except KeyboardInterrupt:
            finish()  # going back would need a second copy of all parameters and state
            raise


def _optional_step(
    x: Tensor, g: Tensor, state: list[Tensor], is_taken: Tensor, step: Callable[..., list[Tensor]], *arguments: Any
) -> list[Tensor]:
    return [where(is_taken, new, old) for new, old in zip(step(x, g, state, *arguments), (x, *state), strict=True)]


def _sgd_step(
    x: Tensor, g: Tensor, state: list[Tensor], rate: Tensor, momentum: float, weight_decay: float, nesterov: bool
) -> list[Tensor]:
    g = g + weight_decay * x if weight_decay else g
    if state:
        state = [momentum * state[0] + g]
        g = momentum * state[0] + g if nesterov else state[0]
    return [cast(x - rate * g, x.dtype), *state]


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

    def _rule(self, rate: Tensor) -> Rule:
        return Rule(_sgd_step, (rate, self._momentum, self._weight_decay, self._nesterov))

    def _state_of(self, path: str) -> list[Tensor]:
        return [self.velocity[path]] if self._momentum else []


def _adam_step(
    x: Tensor,
    g: Tensor,
    moments: list[Tensor],
    betas: tuple[float, float],
    eps: float,
    weight_decay: float,
    size: Tensor,
    correction: Tensor,
    kept: Tensor | None,
) -> list[Tensor]:
    g = g + weight_decay * x if weight_decay and kept is None else g
    first = betas[0] * moments[0] + (1 - betas[0]) * g
    second = betas[1] * moments[1] + (1 - betas[1]) * g * g
    shrunk = x if kept is None else x * kept
    return [cast(shrunk - size * first / (sqrt(second * correction) + eps), x.dtype), first, second]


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

    def _rule(self, rate: Tensor) -> Rule:
        first_correction, second_correction = (_bias_correction(beta, self.steps + 1) for beta in self._betas)
        size, correction = rate / first_correction, 1 / second_correction
        kept = 1 - rate * self._weight_decay if self._weight_decay and self._decouples_decay else None
        return Rule(_adam_step, (self._betas, self._eps, self._weight_decay, size, correction, kept))

    def _state_of(self, path: str) -> list[Tensor]:
        return [self.first_moment[path], self.second_moment[path]]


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
    """The gradients, scaled down if their joint length is above `max_norm`, and that length before scaling.

    >>> clipped, length = sg.optim.clip_grad_norm({"w": sg.asarray([3.0, 4.0])}, 1.0)
    >>> clipped["w"].numpy().round(3), length.item()
    (array([0.6, 0.8], dtype=float32), 5.0)
    """
    max_norm = as_number("clip_grad_norm", "max_norm", max_norm, 0)
    squares = [(g * g).sum() for g in _whole_gradients(gradients)]
    norm = sqrt(sum(squares[1:], squares[0]) if squares else 0.0)
    factor = minimum(max_norm / (norm + 1e-6), 1)
    return trees.tree_map(lambda g: cast(factor * g, as_tensor(g).dtype), gradients), norm
