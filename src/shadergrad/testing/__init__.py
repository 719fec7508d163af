"""A conformance suite for backends. It needs no test runner, and `CASES` also suits pytest's `parametrize`."""

from shadergrad.testing import contract, operations
from shadergrad.testing.cases import Case, Outcome

CASES: tuple[Case, ...] = (*contract.CASES, *operations.CASES)

__all__ = ["CASES", "Case", "Outcome"]
