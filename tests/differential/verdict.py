"""What checking a program finds."""

from dataclasses import dataclass, field


@dataclass
class Verdict:
    mismatches: list[str] = field(default_factory=list)
    compared: int = 0  # elements
    undecided: int = 0  # of those, the ones where the order of rounding allows any result
