"""Write constraints.txt: the installed version of everything that the `test` extra needs."""

import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def requirements_of(name, extra):
    if name == PROJECT["name"]:
        return map(Requirement, PROJECT["optional-dependencies"][extra] if extra else PROJECT["dependencies"])
    declared = map(Requirement, distribution(name).requires or ())
    return [item for item in declared if not item.marker or item.marker.evaluate({"extra": extra})]


def needed():
    waiting, seen = [Requirement(f"{PROJECT['name']}[test]")], set()
    while waiting:
        requirement = waiting.pop()
        for key in {(canonicalize_name(requirement.name), extra) for extra in ("", *requirement.extras)} - seen:
            seen.add(key)
            waiting += requirements_of(*key)
    return sorted({name for name, _ in seen} - {PROJECT["name"]})


if __name__ == "__main__":
    # Without local tags such as +cpu, so that any build of a release serves.
    pins = [f"{name}=={Version(distribution(name).version).public}\n" for name in needed()]
    (ROOT / "constraints.txt").write_text(
        "".join(["# The versions that development uses. Written by `make lock`.\n", *pins])
    )
