"""Loss scaling, which keeps small gradients from vanishing in float16. Nothing here reads a value back."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from shadergrad.core import dtypes
from shadergrad.core.graph.tensor import Tensor, assign_all
from shadergrad.core.graph.tracing import current_trace
from shadergrad.nn.arguments import as_integer, as_number
from shadergrad.nn.module import Module
from shadergrad.ops.creation import ones, zeros
from shadergrad.ops.elementwise import isfinite, maximum, where
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor, asarray
from shadergrad.optim.optimizers import Optimizer
from shadergrad.primitives.elementwise import widened
from shadergrad.transforms import trees
from shadergrad.transforms.grad import value_and_grad

# A scale of 0 or infinity would never recover.
_LEAST_SCALE, _GREATEST_SCALE = 2.0**-24, 2.0**100


class LossScaler(Module):
    """Multiplies the loss by `factor` and divides the gradients by it, and skips a step whose gradients overflowed.

    The factor shrinks by `backoff_factor` at such a step, and grows by `growth_factor` after `growth_interval` others
    in a row.
    """

    buffers = ("factor", "finite_steps")

    def __init__(
        self,
        init_scale: float = 65536.0,
        *,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        device: Any = None,
    ) -> None:
        self._version = 1  # of its pickles
        self._growth = as_number("LossScaler", "growth_factor", growth_factor, 1)
        self._backoff = as_number("LossScaler", "backoff_factor", backoff_factor, 0, 1)
        self._interval = as_integer("LossScaler", "growth_interval", growth_interval)
        if not (self._backoff > 0 and math.isfinite(self._growth) and 1 <= self._interval < 2**31):
            raise ValueError("LossScaler: needs backoff_factor > 0, finite growth_factor, 0 < growth_interval < 2**31")
        first = as_number("LossScaler", "init_scale", init_scale, _LEAST_SCALE, _GREATEST_SCALE)
        self.factor = asarray(first, dtype=dtypes.float32, device=device)
        self.finite_steps = zeros((), dtype=dtypes.int32, device=device)

    def _current(self) -> Tensor:
        if current_trace():  # assigning makes it state, which each replay reads afresh
            self.factor._assign(self.factor)
        return self.factor

    def scale(self, loss: Any) -> Tensor:
        """The loss times the factor, in at least float32."""
        return widened(as_tensor(loss, self.factor)) * self._current()

    def unscale(self, gradients: Any) -> Any:
        """The gradients of a scaled loss, divided by the factor."""
        factor = self._current()

        def divided(leaf: Any) -> Tensor:
            g = as_tensor(leaf, factor)
            result = cast(g / factor, g.dtype)
            result._tie = g._tie  # for `clip_grad_norm`
            return result

        return trees.tree_map(divided, gradients)

    def value_and_grad(
        self, function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
    ) -> Callable[..., tuple[Any, Any]]:
        """As `sg.value_and_grad`, with the loss scaled in between. The value and the gradients come back unscaled."""

        def scaled(*args: Any, **kwargs: Any) -> tuple[Tensor, Any]:
            result = function(*args, **kwargs)
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError("value_and_grad: with has_aux, the function must return a pair (value, aux)")
            return self.scale(result[0] if has_aux else result), result

        both = value_and_grad(scaled, argnums, has_aux=True)

        @functools.wraps(function, updated=())
        def unscaled(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
            (_, result), gradients = both(*args, **kwargs)
            return result, self.unscale(gradients)

        return unscaled

    def update(self, optimizer: Optimizer, parameters: Any, gradients: Any) -> Tensor:
        """Step the optimiser if the unscaled `gradients` are all finite, and adjust the factor. Says if it stepped."""
        is_finite = ones((), dtype=dtypes.bool_, device=self.factor.device)
        for g in trees.tree_leaves(gradients):
            is_finite = is_finite & isfinite(as_tensor(g, self.factor)).all()
        count, grown = where(is_finite, self.finite_steps + 1, 0), self.factor * self._growth
        is_due = count >= self._interval
        kept = where(is_due & (grown <= _GREATEST_SCALE), grown, self.factor)
        factor = where(is_finite, kept, maximum(self.factor * self._backoff, _LEAST_SCALE))
        changes = [(self.factor, factor), (self.finite_steps, where(is_due, 0, count))]
        optimizer.update(parameters, gradients, only_if=is_finite)
        assign_all(changes, [])
        return is_finite
