"""Time an ONNX model cold and warm, list its slowest kernels and CPU fallbacks, and compare with ONNX Runtime."""

import math
import statistics
from argparse import ArgumentParser, Namespace
from collections import Counter
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import shadergrad as sg
from shadergrad.cli.reporting import Progress, Report, UsageError
from shadergrad.cli.session import Session, add_model_arguments, described, flattened, opened, refuse_to_overwrite
from shadergrad.core.dtypes import HostArray

_TOLERANCES = {"float32": 1e-4, "float16": 2e-2}


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("-n", "--runs", type=int, default=20, help="warm runs (default: %(default)s)")
    add("--top", type=int, default=10, help="kernels to list (default: %(default)s)")
    add("--trace", type=Path, metavar="FILE.json", help="write a trace of one warm run, for Perfetto")
    add("--compare", action="store_true", help="compare the outputs with ONNX Runtime's")
    add("--tolerance", type=float, help="the relative error that --compare allows (default: 1e-4; float16: 2e-2)")


def _errors_against_runtime(path: Path, session: Session, outputs: dict[str, HostArray]) -> dict[str, float | None]:
    """Each output's relative error. `None`, because JSON has no infinity, where shapes or NaNs differ."""
    from shadergrad.testing.cases import relative_error

    onnxruntime = import_module("onnxruntime")
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    settings.add_session_config_entry("session.x64quantprecision", "1")  # without VNNI, its 8-bit products saturate
    reference = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    types = {info.name: info.dtype for info in session.model.inputs}
    feeds = {name: array.astype(types.get(name) or array.dtype) for name, array in session.feeds.items()}
    names = [info.name for info in session.model.outputs]
    expected = flattened(dict(zip(names, reference.run(names, feeds), strict=True)))
    errors = dict.fromkeys([*outputs, *expected], math.inf)
    errors |= {name: relative_error(outputs[name], array) for name, array in expected.items() if name in outputs}
    return {name: error if math.isfinite(error) else None for name, error in errors.items()}


def _text(data: dict[str, Any]) -> str:
    cold, warm = data["cold_ms"], data["warm_ms"]
    inputs = ", ".join(f"{name}: {x['dtype']}{x['shape']}" for name, x in data["inputs"].items())
    fallbacks = ", ".join(f"{name} ({count})" for name, count in data["fallbacks"].items())
    lines = [
        f"device     {data['device']} ({data['device_name']})",
        f"inputs     {inputs}",
        f"cold       {cold['load']:.1f} ms to load, {cold['device']:.1f} ms to start the device, "
        f"{cold['first_run']:.1f} ms for the first run ({data['programs_compiled']} programs compiled)",
        f"warm       {warm['median']:.3f} ms median of {data['runs']} ({warm['min']:.3f} to {warm['max']:.3f}), "
        f"{data['launches']} launches",
        f"fallbacks  {fallbacks or 'none'}",
    ]
    for name, error in data.get("relative_errors", {}).items():
        verdict = "its shape or its NaNs differ" if error is None else f"relative error {error:.2g}"
        lines.append(f"compared   {name}: {verdict}")
    if data["kernels"]:
        lines += ["", f"{'ms':>10} {'calls':>6}  slowest kernels of one run"]
        lines += [f"{row['ms']:10.3f} {row['calls']:6}  {row['name']}" for row in data["kernels"]]
    return "\n".join(lines)


def execute(arguments: Namespace) -> Report:
    tolerance = _TOLERANCES[arguments.precision] if arguments.tolerance is None else arguments.tolerance
    if arguments.runs < 1 or arguments.top < 0 or not tolerance >= 0:
        raise UsageError("--runs must be at least 1, and --top and --tolerance at least 0")
    if arguments.trace and not arguments.trace.parent.is_dir():
        raise UsageError(f"--trace must be in a folder that exists, not {arguments.trace.parent}")
    if arguments.trace:
        refuse_to_overwrite("--trace", arguments.trace, arguments)
    if arguments.compare and find_spec("onnxruntime") is None:
        raise ModuleNotFoundError("--compare needs ONNX Runtime: pip install onnxruntime")
    with Progress(arguments.quiet) as progress, opened(arguments, progress, may_invent=True) as session:
        progress.step("compiling and running")
        before = sg.stats()
        outputs, first_ms = session.run()
        times = []
        for number in range(1, arguments.runs + 1):
            progress.step("timing", f"run {number} of {arguments.runs}")
            times.append(session.run()[1])
        progress.step("profiling")
        with sg.profile(trace=arguments.trace) as profile:
            session.run()
        kernels = [row for row in profile.totals() if row.kind == "launch"]
        data = {
            "device": str(session.device),
            "device_name": session.device.name,
            "inputs": described(session.feeds),
            "cold_ms": {"load": session.load_ms, "device": session.device_ms, "first_run": first_ms},
            "programs_compiled": sg.stats().programs_compiled - before.programs_compiled,
            "runs": arguments.runs,
            "warm_ms": {"median": statistics.median(times), "min": min(times), "max": max(times)},
            "launches": sum(row.calls for row in kernels),
            "kernels": [{"name": row.name, "calls": row.calls, "ms": row.ms} for row in kernels[: arguments.top]],
            "fallbacks": Counter(event.name for event in profile.events if event.kind == "fallback"),
        }
        wrong = []
        if arguments.compare:
            progress.step("running ONNX Runtime")
            errors = data["relative_errors"] = _errors_against_runtime(arguments.model, session, outputs)
            wrong = [name for name, error in errors.items() if error is None or error > tolerance]
    failure = f"further than {tolerance:g} from ONNX Runtime: {', '.join(wrong)}" if wrong else None
    return Report(data, _text(data), failure)
