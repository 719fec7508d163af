"""Run the backend conformance suite on one device."""

from argparse import ArgumentParser, Namespace

import shadergrad as sg
from shadergrad.cli.reporting import Progress, Report
from shadergrad.cli.session import named_device


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("device", help="such as webgpu, opengl:1, or a plug-in's name")
    parser.add_argument("--strict", action="store_true", help="count a CPU fallback as a failure")


def execute(arguments: Namespace) -> Report:
    cases, outcomes = sg.testing.CASES, []
    with Progress(arguments.quiet) as progress:
        device = named_device(arguments.device)
        for number, case in enumerate(cases, 1):
            progress.step("checking", f"{case.name}, {number} of {len(cases)}")
            outcomes.append(case.run(device, strict=arguments.strict))
    failed = [outcome for outcome in outcomes if outcome.error]
    lines = [f"FAILED {outcome.name}: {outcome.error}" for outcome in failed]
    if helped := [outcome.name for outcome in outcomes if outcome.fallbacks]:
        lines.append(f"passed with CPU fallbacks: {', '.join(helped)}")
    lines.append(f"{len(cases) - len(failed)} of {len(cases)} cases pass on {device} ({device.name})")
    return Report(
        {"device": str(device), "cases": [outcome._asdict() for outcome in outcomes]},
        "\n".join(lines),
        f"{len(failed)} case(s) failed on {device}" if failed else None,
    )
