"""Checked values from a model's own files, which anyone may have edited."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_LARGEST_SIZE = 2**31 - 1


def read_json(path: Path) -> dict[str, Any]:
    """The object in a file, which is empty if there is no such file."""
    if not path.exists():
        return {}
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path.name} is not whole JSON: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path.name} holds a {type(content).__name__}, not an object")
    return content


def _given(settings: Mapping[str, Any], name: str, default: Any) -> Any:
    value = default if settings.get(name) is None else settings[name]
    if value is None:
        raise ValueError(f"the setting {name} is missing")
    return value


def size(settings: Mapping[str, Any], name: str, default: int | None = None, most: int = _LARGEST_SIZE) -> int:
    value = _given(settings, name, default)
    if type(value) is not int or not 0 < value <= most:
        raise ValueError(f"the setting {name} must be an integer from 1 to {most:,}, not {value!r:.40}")
    return value


def number(settings: Mapping[str, Any], name: str, default: float | None = None) -> float:
    value = _given(settings, name, default)
    if type(value) not in (int, float) or not 0 < value < math.inf:
        raise ValueError(f"the setting {name} must be a positive number, not {value!r:.40}")
    return float(value)


def flag(settings: Mapping[str, Any], name: str, default: bool = False) -> bool:
    value = _given(settings, name, default)
    if value not in (False, True):
        raise ValueError(f"the setting {name} must be true or false, not {value!r:.40}")
    return bool(value)


def table(settings: Mapping[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := _given(settings, name, {}), dict):
        raise ValueError(f"the setting {name} must be an object, not {value!r:.40}")
    return value


def token_ids(settings: Mapping[str, Any], name: str) -> list[int]:
    """A setting that may be absent, one id or several."""
    value = _given(settings, name, [])
    ids = value if isinstance(value, list) else [value]
    if any(type(item) is not int for item in ids):
        raise ValueError(f"the setting {name} must be a token id or a list of them, not {value!r:.40}")
    return ids
