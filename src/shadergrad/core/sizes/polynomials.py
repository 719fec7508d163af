"""Integer polynomials, so that two spellings of one size are known to be the same."""

from collections import Counter
from collections.abc import Container
from typing import TypeAlias

# Each term's coefficient by its factors, which are sorted numbers of unknowns. No coefficient is zero.
Polynomial: TypeAlias = dict[tuple[int, ...], int]


def constant(number: int) -> Polynomial:
    return {(): number} if number else {}


def as_constant(a: Polynomial) -> int | None:
    return None if a.keys() - {()} else a.get((), 0)


def add(a: Polynomial, b: Polynomial, sign: int = 1) -> Polynomial:
    return {term: total for term in a | b if (total := a.get(term, 0) + sign * b.get(term, 0))}


def subtract(a: Polynomial, b: Polynomial) -> Polynomial:
    return add(a, b, -1)


def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    product: Polynomial = {}
    for factors, coefficient in a.items():
        product = add(product, {tuple(sorted(factors + term)): coefficient * own for term, own in b.items()})
    return product


def exact_quotient(a: Polynomial, b: Polynomial) -> Polynomial | None:
    """`a / b`, if that is one term times `b`, or `b` is one term that divides all of `a`."""
    if not a or not b:
        return a if b else None
    divisor = max(b, key=lambda term: (len(term), term))
    terms = a if len(b) == 1 else [max(a, key=lambda term: (len(term), term))]
    quotient = {tuple(sorted((Counter(term) - Counter(divisor)).elements())): a[term] // b[divisor] for term in terms}
    return quotient if multiply(quotient, b) == a else None


def is_never_negative(a: Polynomial, never_negative: Container[int]) -> bool:
    return all(coefficient > 0 and all(factor in never_negative for factor in term) for term, coefficient in a.items())
