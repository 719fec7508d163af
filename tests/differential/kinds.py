"""The kinds of random program, and which kind a seed belongs to in a mixed run.

A kind is a module with two functions:

- `generate(seed)` gives a program, whose `str` is a listing for people.
- `check(program, backends)` runs it with each backend's `SETTINGS`, and gives a `Verdict`.

Each `BATCH` consecutive seeds, from a multiple of it, go to one kind and one process. Let them share shaders.
"""

from tests.differential import half_precision, runner, sizes, stateful, updates
from tests.differential.generator import BATCH

KINDS = {
    "operations": runner,
    "state": stateful,
    "sizes": sizes,
    "half-precision": half_precision,
    "updates": updates,
}


def kind_of(seed, names):
    return names[seed // BATCH % len(names)]


def report(kind, seed, program, verdict):
    command = f"python -m tests.differential --kinds {kind} --programs 1 --first-seed {seed}"
    return "\n".join([f"MISMATCH in seed {seed}. To see it again: {command}", str(program), *verdict.mismatches])


def mismatches(kind, seeds, backend):
    """For a test: the reports of the programs that fail."""
    programs = {seed: KINDS[kind].generate(seed) for seed in seeds}
    verdicts = {seed: KINDS[kind].check(program, [backend]) for seed, program in programs.items()}
    return [report(kind, seed, programs[seed], verdict) for seed, verdict in verdicts.items() if verdict.mismatches]
