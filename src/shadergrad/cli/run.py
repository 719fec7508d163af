"""Run an ONNX model on .npy or .npz inputs, or on random ones, and write its outputs as .npz."""

import os
import zipfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

import shadergrad as sg
from shadergrad.cli.reporting import Progress, Report, UsageError
from shadergrad.cli.session import add_model_arguments, described, opened, refuse_to_overwrite
from shadergrad.core.dtypes import HostArray, float32, is_bfloat16


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.npz", help="default: MODEL.outputs.npz, here")


def _write(path: Path, arrays: dict[str, HostArray]) -> None:
    """All or nothing. `numpy.savez` would take an output named "file" or "allow_pickle" for its own argument."""
    draft = path.with_name(f".{path.name[:64]}.{os.getpid()}")
    try:
        with zipfile.ZipFile(draft, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    # NumPy's format would hold bfloat16 as bytes without a type.
                    np.save(member, array.astype(float32) if is_bfloat16(array.dtype) else array, allow_pickle=False)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def execute(arguments: Namespace) -> Report:
    path: Path = arguments.output or Path(f"{arguments.model.stem}.outputs.npz")
    if path.suffix.lower() != ".npz" or path.is_dir() or not path.parent.is_dir():
        raise UsageError(f"--output must name a .npz file in a folder that exists, not {path}")
    refuse_to_overwrite("--output", path, arguments)
    with Progress(arguments.quiet) as progress, opened(arguments, progress, may_invent=False) as session:
        progress.step("compiling and running")
        before = sg.stats().fallbacks
        outputs, ms = session.run()
        fallbacks = sg.stats().fallbacks - before
        progress.step(f"writing {path}")
        _write(path, outputs)
    lines = [f"{name}: {array.dtype}{list(array.shape)}" for name, array in outputs.items()]
    lines.append(f"wrote {path} ({session.device}, {ms:.1f} ms with compiling, {fallbacks} CPU fallbacks)")
    data = {"device": str(session.device), "file": str(path), "ms": ms, "fallbacks": fallbacks}
    return Report(data | {"inputs": described(session.feeds), "outputs": described(outputs)}, "\n".join(lines))
