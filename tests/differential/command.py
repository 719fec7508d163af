"""Run many random programs on every backend, and print each mismatch with the command that repeats it."""

import argparse
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import shadergrad as sg
from tests.differential.generator import BATCH
from tests.differential.kinds import KINDS, kind_of, report
from tests.support import BACKENDS, SETTINGS


def run_one(seed, kinds, backends):
    start, kind = time.process_time(), kind_of(seed, kinds)
    program = KINDS[kind].generate(seed)
    verdict = KINDS[kind].check(program, backends)
    return {
        "seed": seed,
        "kind": kind,
        "report": report(kind, seed, program, verdict) if verdict.mismatches else None,
        "compared": verdict.compared,
        "undecided": verdict.undecided,
        "cpu_seconds": round(time.process_time() - start, 3),
    }


def summary(records, total):
    def added(field):
        return sum(record[field] for record in records)

    return (
        f"{len(records)} of {total} programs, {sum(bool(record['report']) for record in records)} with a mismatch; "
        f"{added('compared'):,} elements compared, {added('undecided'):,} of them undecided; "
        f"{added('cpu_seconds') / max(1, len(records)):.2f} CPU s a program"
    )


def read_journal(path, seeds, kinds):
    """The finished programs. A line that an interruption cut short doesn't count."""
    lines = path.read_text().splitlines() if path and path.exists() else []
    records = (json.loads(line) for line in lines if line.endswith("}"))
    wanted = {(seed, kind_of(seed, kinds)) for seed in seeds}
    return {record["seed"]: record for record in records if (record["seed"], record.get("kind")) in wanted}


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS), help="they take turns")
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--journal", type=Path, help="records each program; a later run skips those that passed")
    options = parser.parse_args(arguments)
    for backend in options.backends:
        with sg.options(**SETTINGS[backend]):
            print(f"{backend}: {sg.asarray(0).device.name}", flush=True)
    seeds = range(options.first_seed, options.first_seed + options.programs)
    finished = read_journal(options.journal, seeds, options.kinds)
    done = {seed: record for seed, record in finished.items() if not record["report"]}
    remaining = [seed for seed in seeds if seed not in done]
    run = partial(run_one, kinds=options.kinds, backends=options.backends)
    pool = ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) if options.jobs > 1 else None
    try:
        with options.journal.open("a", buffering=1) if options.journal else nullcontext() as journal:
            for record in pool.map(run, remaining, chunksize=BATCH) if pool else map(run, remaining):
                done[record["seed"]] = record
                if journal:
                    journal.write(f"\n{json.dumps(record)}")
                if record["report"]:
                    print(f"\n{record['report']}\n", flush=True)
                if len(done) % 100 == 0 and len(done) < len(seeds):
                    print(summary(done.values(), len(seeds)), flush=True)
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
        for kind in options.kinds:
            records = [record for record in done.values() if record["kind"] == kind]
            print(f"{kind}: {summary(records, sum(kind_of(seed, options.kinds) == kind for seed in seeds))}")
        print(summary(done.values(), len(seeds)), flush=True)
    return int(any(record["report"] for record in done.values()))
