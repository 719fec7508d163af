"""The choices that `shadergrad tune` may make otherwise for a device, and the file that keeps them."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import platformdirs

from shadergrad.core.errors import warn

FORMAT = 1
_MOST_BYTES = 1 << 16

_Value = TypeVar("_Value")
Tuning: TypeAlias = tuple[tuple[str, str], ...]  # the names of knobs, each with that of a candidate


@dataclass
class Knob(Generic[_Value]):
    """Any candidate must give right results. Files hold these names, so none may change its meaning."""

    name: str
    candidates: Mapping[str, _Value]
    default: str

    def __post_init__(self) -> None:
        KNOBS[self.name] = self

    def of(self, tuning: Tuning) -> _Value:
        return self.candidates[dict(tuning).get(self.name, self.default)]


KNOBS: dict[str, Knob[Any]] = {}


def numbers(*values: int) -> dict[str, int]:
    return {str(value): value for value in values}


class Identity(NamedTuple):
    backend: str
    device: str
    driver: str


def folder() -> Path:
    return platformdirs.user_cache_path("shadergrad", appauthor=False)


def path_for(identity: Identity) -> Path:
    """The driver is no part of the name, so that a file for an earlier one is found and reported."""
    return folder() / f"tuning-{identity.backend}-{re.sub('[^A-Za-z0-9]+', '-', identity.device).strip('-')[:100]}.json"


def _parsed(text: bytes, identity: Identity) -> Tuning:
    """Raises `ValueError` with the reason why the file can't be used."""
    try:
        stored = json.loads(text)
        version, driver, choices = stored["format"], stored["driver"], dict(stored["choices"])
        is_known = all(name in KNOBS and choice in KNOBS[name].candidates for name, choice in choices.items())
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ValueError("it is damaged") from None
    if version != FORMAT or not is_known:
        raise ValueError("it is from another version of shadergrad")
    if driver != identity.driver:
        raise ValueError(f"it is for the driver {driver!r}, and this is {identity.driver!r}")
    return tuple(sorted(choices.items()))


def load(identity: Identity) -> Tuning:
    try:
        with (path := path_for(identity)).open("rb") as file:
            return _parsed(file.read(_MOST_BYTES), identity)
    except (FileNotFoundError, NotADirectoryError, PermissionError, RuntimeError):  # the last: there is no home folder
        return ()
    except (OSError, ValueError) as error:
        warn(f"{path} is ignored, because {error}. Run `shadergrad tune {identity.backend}`, or delete it.")
        return ()


def store(identity: Identity, tuning: Tuning) -> Path:
    path = path_for(identity)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_suffix(f".{os.getpid()}.tmp")
    try:
        temporary.write_text(json.dumps({"format": FORMAT, **identity._asdict(), "choices": dict(tuning)}, indent=2))
        return temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
