"""List the adapters and their limits, test each, and say why a backend didn't start."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

import shadergrad as sg
from shadergrad.cli.reporting import Progress, Report, one_line
from shadergrad.core.options import current_options
from shadergrad.core.runtime.discovery import FASTEST_BACKEND, as_device, survey

_SELF_TEST = ("arithmetic", "matmul", "reduce")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--no-test", action="store_true", help="skip the self-test")


def _limits(device: sg.Device) -> dict[str, Any] | None:
    if device._runtime is None:
        return None
    limits = device._target(current_options()).limits
    return asdict(limits) | {"dtypes": sorted(map(str, limits.dtypes)), "features": sorted(limits.features)}


def _self_test(device: sg.Device) -> str:
    outcomes = (case.run(device) for case in sg.testing.CASES if case.name in _SELF_TEST)
    return next((f"{outcome.name}: {outcome.error}" for outcome in outcomes if outcome.error), "passed")


def _text(entry: dict[str, Any]) -> str:
    notes = ["default"] * entry["is_default"] + ["software, used only when named"] * entry["is_software"]
    lines = [f"{entry['device']}: {entry['name']}" + (f" ({'; '.join(notes)})" if notes else "")]
    if limits := entry["limits"]:
        sizes = [f"{limits['max_bytes'] >> 20:,} MiB a tensor", f"{limits['bindings']} bindings"]
        if limits["stage"] == "compute":
            sizes += [f"{limits['threads']} threads", f"{limits['shared_bytes'] >> 10} KiB shared"]
        lines.append(f"  limits     {limits['stage']} stage, {', '.join(sizes + limits['features'])}")
        lines.append(f"  types      {' '.join(limits['dtypes'])}")
        if limits["tuning"]:
            lines.append(f"  tuned      {', '.join(f'{knob} {choice}' for knob, choice in limits['tuning'])}")
    if entry["self_test"]:
        lines.append(f"  self-test  {entry['self_test']}")
    return "\n".join(lines)


def execute(arguments: Namespace) -> Report:
    entries: list[dict[str, Any]] = []
    with Progress(arguments.quiet) as progress:
        progress.step("looking for devices")
        devices, reasons = survey()
        problems = [one_line(reason) for reason in reasons]
        chosen = current_options().device or next(device for device in devices if device.backend != FASTEST_BACKEND)
        if chosen == "fastest":
            chosen = as_device()
        for device in devices:
            progress.step(f"testing {device}")
            try:
                limits = _limits(device)
            except sg.BackendError as error:
                problems.append(one_line(error))
                continue
            entries.append(
                {
                    "device": str(device),
                    "backend": device.backend,
                    "name": device.name,
                    "is_software": device.is_software,
                    "is_default": str(chosen).removesuffix(":0") == str(device),
                    "limits": limits,
                    "self_test": None if arguments.no_test else _self_test(device),
                }
            )
    failed = [entry["device"] for entry in entries if entry["self_test"] not in (None, "passed")]
    return Report(
        {"version": sg.__version__, "devices": entries, "problems": problems},
        "\n".join([*map(_text, entries), *(f"didn't start: {problem}" for problem in problems)]),
        f"the self-test failed on {', '.join(failed)}" if failed else None,
    )
