"""Run all of ONNX's operator cases on each backend, and write docs/onnx-operators.md.

python -m tests.onnx.conformance [--jobs N] [--resume] [BACKEND ...]
"""

import argparse
import json
import multiprocessing
import sys
from collections import Counter, defaultdict
from functools import partial

import onnx
from tqdm import tqdm

import shadergrad as sg
from shadergrad.onnx.registry import MICROSOFT, OPERATORS
from tests.onnx.cases import ATOL, CACHE, EXCEPTIONS, FLOAT16_ATOL, FLOAT16_RTOL, RTOL, all_cases, is_expected, run_case
from tests.support import BACKENDS, ROOT, SETTINGS

PAGE = ROOT / "docs" / "onnx-operators.md"
GROUPS = {"core": "float32, int32, int64, bool", "narrow": "also int8, uint8, uint32, float16, bfloat16"}
PASSES = ("passed", "fallback")


def _run(backend, name):
    with sg.options(cpu_forward=False, **SETTINGS[backend]):
        return {"name": name, "outcome": run_case(all_cases()[name]), "device": sg.zeros(1).device.name}


def _journal(backend):
    return CACHE / f"onnx-{onnx.__version__}-{backend}.jsonl"


def recorded(backend):
    lines = _journal(backend).read_text().splitlines() if _journal(backend).exists() else []
    return {record["name"]: record for record in map(json.loads, lines)}


def run_all(backend, cases, jobs, resume):
    known = recorded(backend) if resume else {}
    names = [case.name for case in cases if known.get(case.name, {"outcome": [""]})["outcome"][0] != "passed"]
    with (
        multiprocessing.get_context("spawn").Pool(jobs) as pool,
        _journal(backend).open("a" if resume else "w") as file,
    ):
        for record in tqdm(pool.imap_unordered(partial(_run, backend), names, 16), backend, len(names), disable=None):
            print(json.dumps(record), file=file, flush=True)
        pool.close()
        pool.join()  # leaving the block would end the workers by a signal


def _table(header, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def _score(cases, records):
    outcomes = Counter(records[case.name]["outcome"][0] for case in cases)
    fallbacks = f" ({outcomes['fallback']})" if outcomes["fallback"] else ""
    return f"{outcomes['passed'] + outcomes['fallback']:,}{fallbacks}"


def _how(name):
    return "own" if name in OPERATORS else "expanded"


def _refused(operator):
    return ", ".join(f"`{name}`" + ("" if x is None else f" other than {x}") for name, x in operator.only.items())


def page(cases, results):
    by_operator = defaultdict(list)
    for case in cases:
        by_operator[case.operator].append(case)
    schemas = {schema.name: schema for schema in onnx.defs.get_all_schemas() if not schema.domain}
    functions = {name for name, s in schemas.items() if s.has_function or s.has_context_dependent_function}
    loads = {case.operator for case in cases if results["cpu"][case.name]["outcome"][0] in PASSES}
    supported = (OPERATORS.keys() & schemas.keys()) | functions | loads | {"Constant"}

    def row(label, chosen):
        return [*label, f"{len(chosen):,}", *(_score(chosen, records) for records in results.values())]

    totals = [row([text], [case for case in cases if case.group == group]) for group, text in GROUPS.items()]
    devices = "; ".join(
        f"{backend} on {next(iter(records.values()))['device']}" for backend, records in results.items()
    )
    missed = {
        case.name: next(
            (reason for pattern, reason in EXCEPTIONS.items() if pattern.search(case.name)), "Not explained"
        )
        for case in cases
        if case.operator in supported and any(r[case.name]["outcome"][0] not in PASSES for r in results.values())
    }
    exceptions = [
        [", ".join(f"`{name}`" for name in missed if missed[name] == reason), reason]
        for reason in dict.fromkeys(missed.values())
    ]
    operators = [
        row([name, "own" if name == "Constant" else _how(name)], by_operator[name]) for name in sorted(supported)
    ]
    theirs = {name.removeprefix(f"{MICROSOFT}."): x for name, x in OPERATORS.items() if not x.has_schema}
    return f"""# ONNX operators

`python -m tests.onnx.conformance` writes this page. It runs the operator cases of `onnx` {onnx.__version__} through
`shadergrad.onnx.backend`, with CPU forwarding off. Floats must match at rtol {RTOL:g} and atol {ATOL:g} (float16 at
{FLOAT16_RTOL:g} and {FLOAT16_ATOL:g}, bfloat16 at rtol 2⁻⁶), and everything else exactly, in shape and type too.

Each cell counts the cases that pass. In brackets are those of them that needed a CPU fallback.

{_table(["Types of the inputs and outputs", "Cases", *results], totals)}

Devices: {devices}.

## Not supported

{", ".join(sorted((schemas.keys() | by_operator.keys()) - supported))}.
Nor is any operator of another domain, but for the following.

## ONNX Runtime's operators

These have no cases in `onnx`. The tests compare them with ONNX Runtime on the CPU, or with PyTorch where that has no
kernel. All are in `com.microsoft`, except for SimplifiedLayerNormalization.

{", ".join(sorted(theirs))}.

{_table(["Operator", "Is refused with"], [[name, _refused(x)] for name, x in sorted(theirs.items()) if x.only])}

## Cases of supported operators that don't pass

{_table(["Cases", "Why"], exceptions)}

## Supported

An expanded operator runs as the function that ONNX defines for it. An operator's cases include those that spell that
function out.

{_table(["Operator", "Form", "Cases", *results], operators)}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("backends", nargs="*", metavar="BACKEND", help=f"{', '.join(BACKENDS)}; all by default")
    parser.add_argument("--jobs", type=int, default=2, help="worker processes")
    parser.add_argument("--resume", action="store_true", help="skip the cases that passed in the last run")
    arguments = parser.parse_args()
    if unknown := set(arguments.backends) - set(BACKENDS):
        parser.error(f"unknown backend {min(unknown)}")
    cases, surprises = [case for case in all_cases().values() if case.group in GROUPS], 0
    for backend in arguments.backends or BACKENDS:
        run_all(backend, cases, arguments.jobs, arguments.resume)
        records = recorded(backend)
        for group in GROUPS:
            chosen = [case for case in cases if case.group == group]
            print(f"{backend}: {_score(chosen, records)} of {len(chosen):,} {group} cases pass (fallbacks in brackets)")
        for case in cases:
            if not is_expected(case, *records[case.name]["outcome"]):
                print(f"{backend}: {case.name}: {records[case.name]['outcome'][1]}")
                surprises += 1
    results = {backend: recorded(backend) for backend in BACKENDS}
    if all(case.name in records for case in cases for records in results.values()):
        PAGE.write_text(page(cases, results))
        print(f"Wrote {PAGE.relative_to(ROOT)}")
    return bool(surprises)


if __name__ == "__main__":
    sys.exit(main())
