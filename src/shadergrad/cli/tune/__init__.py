"""Time the kernels' tiles on a GPU, and keep those that beat the defaults."""

import time
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

import shadergrad as sg
from shadergrad.cli.reporting import Progress, Report, UsageError
from shadergrad.cli.session import named_device
from shadergrad.core.options import current_options

if TYPE_CHECKING:
    from shadergrad.cli.tune.contest import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("device", nargs="?", help="such as webgpu, vulkan or opengl:1; by default the best")
    parser.add_argument("--seconds", type=float, default=50, help="begin nothing new after this long (50)")
    parser.add_argument("--reset", action="store_true", help="delete what was kept for the device, and time nothing")


def _line(result: "Result") -> str:
    times = [f"{name} {result.ms[name]:.3g} ms" for name in {result.default: 0, result.winner: 0} if name in result.ms]
    faults = [f"; {name} is not used: {fault}" for name, fault in result.faults.items()]
    return f"{result.knob + ':':<31}{' -> '.join(times) or 'not timed'}{''.join(faults)}"


def execute(arguments: Namespace) -> Report:
    from shadergrad.cli.tune import contest, works
    from shadergrad.shaders import tuning

    if not arguments.seconds > 0:
        raise UsageError(f"--seconds must be positive, not {arguments.seconds}")
    deadline, chosen, results = time.monotonic() + arguments.seconds, dict[str, str](), []
    with Progress(arguments.quiet) as progress:
        device = named_device(arguments.device)
        limits = device._target(current_options()).limits
        identity: Any = getattr(device._runtime and device._runtime.backend, "identity", None)
        if not isinstance(identity, tuning.Identity) or limits.stage != "compute":
            raise UsageError(f"{device} has nothing to tune: that takes a built-in GPU backend's compute stage")
        if arguments.reset:
            (path := tuning.path_for(identity)).unlink(missing_ok=True)
            return Report({"device": str(device), "file": str(path)}, f"{device} has its defaults again")
        with sg.options(device=device, cpu_forward=False, strict=True, fast_kernels=True, autocast=None):
            for name, work in works.works_for(limits).items():
                progress.step("timing", name)
                if time.monotonic() < deadline:
                    results.append(contest.contest(tuning.KNOBS[name], work, device, tuple(chosen.items()), deadline))
                    chosen |= {each.knob: each.winner for each in results if each.winner != each.default}
    untimed = [name for name in works.works_for(limits) if name not in {each.knob for each in results if each.ms}]
    kept = {name: choice for name, choice in limits.tuning if name in untimed} | chosen
    path = tuning.store(identity, tuple(kept.items()))
    lines = [*map(_line, results), *([f"left as they were: {', '.join(untimed)}"] if untimed else [])]
    lines.append(f"{len(kept)} choice(s) for {device} ({device.name}) differ from the defaults, and are in {path}")
    data = {"device": str(device), "file": str(path), "choices": kept, "results": [each._asdict() for each in results]}
    return Report(data, "\n".join(lines))
