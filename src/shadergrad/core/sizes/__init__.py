"""Sizes that a trace or a plan leaves open.

Such a size has a value while the code runs, and a rule that gives it for other calls. Arithmetic extends the rule.
Whatever needs the value itself gets it, and leaves a *guard*: the result serves only calls with the same outcome.
So code that was written for ints stays right, and the helpers here only let it serve more sizes.
"""

from shadergrad.core.sizes.helpers import as_int, decided, greatest, is_same, least, per_size
from shadergrad.core.sizes.numbers import Size, SizeFloat
from shadergrad.core.sizes.scope import Scope, Symbolic, derived, example, fixed, identity_key, is_symbolic, replaced

__all__ = [
    "Scope",
    "Size",
    "SizeFloat",
    "Symbolic",
    "as_int",
    "decided",
    "derived",
    "example",
    "fixed",
    "greatest",
    "identity_key",
    "is_same",
    "is_symbolic",
    "least",
    "per_size",
    "replaced",
]
