"""The `shadergrad` command. Results go to standard output; progress and errors go to standard error."""

import argparse
import json
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import shadergrad as sg
from shadergrad.cli import bench, chat, check, devices, run, tune
from shadergrad.cli.reporting import FAILED, INTERRUPTED, NO_DEVICE, USAGE, UsageError, one_line

_COMMANDS = {"devices": devices, "run": run, "bench": bench, "check": check, "tune": tune, "chat": chat}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="shadergrad", description=sg.__doc__)
    parser.add_argument("--version", action="version", version=f"shadergrad {sg.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.add_argument("--quiet", action="store_true", help="show no progress")
        command.add_argument("--traceback", action="store_true", help="show where an error came from")
    return parser


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"shadergrad: warning: {one_line(message)}", file=sys.stderr)


def _fail(message: str, status: int, as_json: bool) -> int:
    print(f"shadergrad: error: {message}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}))
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments = _parser().parse_args(words)
            report = _COMMANDS[arguments.command].execute(arguments)
        if arguments.json or report.text is not None:
            print(json.dumps(report.data, indent=2, allow_nan=False) if arguments.json else report.text, flush=True)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED, "--json" in words)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        if "--traceback" in words:
            raise
        status = USAGE if isinstance(error, UsageError) else NO_DEVICE if isinstance(error, sg.BackendError) else FAILED
        return _fail(one_line(error) or type(error).__name__, status, "--json" in words)
    return _fail(report.failure, FAILED, as_json=False) if report.failure else 0
