"""How a length is split into passes and stages, and the tables that those read. Tables are made in double precision."""

import itertools
import math
from functools import lru_cache

import numpy as np

from shadergrad.core.dtypes import HostArray

LARGEST_PRIME = 61  # a pass costs this many terms an element, and past it a convolution costs less


def prime_factors(length: int) -> list[int] | None:
    """From the largest down. `None` if one is above `LARGEST_PRIME`."""
    primes = []
    for prime in range(2, LARGEST_PRIME + 1):
        while length % prime == 0:
            primes.append(prime)
            length //= prime
    return primes[::-1] if length == 1 else None


def radices(length: int) -> list[int]:
    """Odd primes, then eights. With an even radix last, no rounded root touches the frequency `length / 2`."""
    primes = prime_factors(length) or []
    eights, twos = divmod(primes.count(2), 3)
    return [prime for prime in primes if prime > 2] + [2**twos] * bool(twos) + [8] * eights


def balanced(length: int, longest: int) -> list[int]:
    """Few factors of about one size, none above `longest`, with the even ones last."""
    for count in itertools.count(1):
        factors = [1] * count
        for prime in prime_factors(length) or []:
            factors[factors.index(min(factors))] *= prime
        if max(factors) <= longest:
            break
    return sorted(factors, key=lambda factor: factor % 2 == 0)


def convolution_length(length: int) -> int:
    """A quick length in which a cyclic convolution of `length` points doesn't wrap."""
    return min(odd << ((2 * length - 2) // odd).bit_length() for odd in (1, 3, 5))


def roots(steps: HostArray, count: int) -> HostArray:
    """`exp(-2 pi i steps / count)`, exact at quarter turns."""
    quarters, rest = np.divmod(4 * (steps % count), count)
    turned: HostArray = np.exp(rest * (-0.5j * math.pi / count)) * np.array([1, -1j, -1, 1j])[quarters]
    return turned


@lru_cache(64)
def stage_table(length: int) -> HostArray:
    """For a transform in shared memory: where each point starts, as a real part, and then each stage's roots."""
    stages = radices(length)
    places = np.arange(length).reshape(stages[::-1]).T.ravel()  # digits reversed, so that every stage works in place
    parts, span = [places], 1
    for radix in stages:
        parts.append(roots(np.outer(np.arange(1, radix), np.arange(span)), span * radix).ravel())
        span *= radix
    return np.concatenate(parts).astype(np.complex64)


def paired_table(pairs: int) -> HostArray:
    """`stage_table` for a real line that is read in pairs, and then the roots that join its even and odd points."""
    return np.concatenate([stage_table(pairs), roots(np.arange(pairs), 2 * pairs)])


def chirp(length: int) -> HostArray:
    return roots(np.arange(length, dtype=np.int64) ** 2, 2 * length)


def chirp_spectrum(length: int) -> HostArray:
    """The filter of Bluestein's convolution, with the scale of its inverse transform."""
    taps, wave = np.zeros(convolution_length(length), complex), chirp(length).conj()
    taps[:length], taps[len(taps) - length + 1 :] = wave, wave[:0:-1]
    return np.fft.fft(taps, norm="forward")
