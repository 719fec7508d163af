"""A conformance suite for backends. It needs no test runner, and `CASES` also suits pytest's `parametrize`."""

from shadergrad.core.pickling import publish as _publish
from shadergrad.testing import contract, operations
from shadergrad.testing.cases import Case, Outcome

CASES: tuple[Case, ...] = (*contract.CASES, *operations.CASES)

__all__ = ["CASES", "Case", "Outcome"]
_publish(__name__, __all__)
