"""Seeded mutations of valid models. Each must give a result or a clear error, within a cap on time and memory.

python -m tests.onnx.fuzzing [--count N] [--first SEED] [--backend NAME] [--cases]
"""

import argparse
import random
import re
import resource
import signal
import sys
from collections import Counter

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

import shadergrad as sg
from shadergrad.onnx import limits
from shadergrad.onnx.registry import OPERATORS
from tests.onnx import samples
from tests.onnx.cases import all_cases
from tests.support import BACKENDS, using

MAX_TENSOR_BYTES = 1 << 22
MAX_ITERATIONS = 1000
CPU_SECONDS = 20  # for one model
PEAK_BYTES = 2 << 30  # for the process

INTEGERS = (0, 1, -1, 2, 3, -2, 7, 64, 1000, 70_000, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 0.5, 3.0, 1e-30, 1e9, 3e38, float("inf"), float("nan"))
WORDS = ("", "SAME_LOWER", "cubic", "reflect", "mean", "bidirectional", "ii,j->k", "*/ } fn main() {", "\0")
CLEAR = re.compile(r"(load|run): |\w+ node |.*is out of range for an axis")


def _nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _changed(rng, array):
    array = np.array(array)
    if array.size and rng.random() < 0.7:
        with np.errstate(all="ignore"):
            array.flat[rng.randrange(array.size)] = np.array(
                rng.choice(FLOATS if array.dtype.kind == "f" else INTEGERS)
            ).astype(array.dtype)
        return array
    if rng.random() < 0.3:
        with np.errstate(all="ignore"):
            return array.astype(rng.choice([np.float32, np.float16, np.int64, np.uint8, bool]))
    return np.resize(array, [rng.choice((0, 1, 2, 3, 5)) for _ in range(rng.randrange(5))])


def _change_attribute(rng, model, feeds):
    node = rng.choice(list(_nodes(model.graph)))
    declared = onnx.defs.get_schema(node.op_type).attributes if onnx.defs.has(node.op_type) else {}
    if missing := sorted(declared.keys() - {item.name for item in node.attribute}):
        name = rng.choice(missing)
        if not node.attribute or rng.random() < 0.4:
            node.attribute.add(name=name, type=int(declared[name].type))
    for item in rng.sample(list(node.attribute), min(2, len(node.attribute))):
        if item.type == AttributeProto.INTS:
            at = rng.randrange(len(item.ints) + 1)
            item.ints[:] = [*item.ints[:at], *[rng.choice(INTEGERS)] * rng.choice((0, 1, 1, 1)), *item.ints[at + 1 :]]
        elif item.type == AttributeProto.TENSOR and item.t.data_type:
            item.t.CopyFrom(numpy_helper.from_array(_changed(rng, numpy_helper.to_array(item.t))))
        else:
            item.i, item.f, item.s = rng.choice(INTEGERS), rng.choice(FLOATS), rng.choice(WORDS).encode()


def _change_weight(rng, model, feeds):
    for weight in rng.sample(list(model.graph.initializer), min(1, len(model.graph.initializer))):
        weight.CopyFrom(numpy_helper.from_array(_changed(rng, numpy_helper.to_array(weight)), weight.name))


def _change_feed(rng, model, feeds):
    for declared in rng.sample(list(model.graph.input), min(1, len(model.graph.input))):
        feeds[declared.name] = _changed(rng, feeds[declared.name])
        declared.ClearField("type")


def _change_operator(rng, model, feeds):
    node = rng.choice(list(_nodes(model.graph)))
    node.domain, _, node.op_type = rng.choice(sorted(OPERATORS)).rpartition(".")


def _rewire(rng, model, feeds):
    nodes = list(_nodes(model.graph))
    names = ["", *feeds, *(name for node in nodes for name in (*node.input, *node.output))]
    edges = rng.choice(nodes).input if rng.random() < 0.8 else rng.choice(nodes).output
    at = rng.randrange(len(edges) + 1)
    edges[:] = [*edges[:at], *[rng.choice(names)] * rng.choice((0, 1, 1, 1)), *edges[at + 1 :]]


def _change_opset(rng, model, feeds):
    model.opset_import[0].version = rng.choice((*range(30), *INTEGERS))


MUTATIONS = (*(_change_attribute, _change_weight, _change_feed) * 3, _change_operator, _rewire, _rewire, _change_opset)


def mutant(seed, corpus):
    rng = random.Random(seed)
    original, feeds = rng.choice(corpus)
    model, feeds = onnx.load_from_string(original), dict(feeds)
    for mutate in rng.choices(MUTATIONS, k=rng.choice((1, 1, 2, 3))):
        mutate(rng, model, feeds)
    data = bytearray(model.SerializeToString())
    if rng.random() < 0.15:
        at = rng.randrange(min(len(data), rng.choice((200, len(data)))))
        data[at : at + rng.choice((1, 1, 1, 5, len(data)))] = rng.randbytes(1)
    return bytes(data), feeds


def corpus_of(with_cases):
    corpus = [(model.SerializeToString(), feeds) for model, feeds in samples.everything()]
    for case in all_cases().values() if with_cases else ():
        if case.group != "other" and len(case.model) < 5000:
            names = [item.name for item in onnx.load_from_string(case.model).graph.input]
            corpus.append((case.model, dict(zip(names, case.data[0][0], strict=True))))
    return corpus


class OutOfTime(BaseException):
    """Not an `Exception`, so that nothing in the library catches it."""


def _out_of_time(*_):
    raise OutOfTime(f"still running after {CPU_SECONDS} s")


def outcome(data, feeds):
    """ "result", "error", or what went wrong."""
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        for value in sg.onnx.load(data, max_tensor_bytes=MAX_TENSOR_BYTES).run(feeds).values():
            if isinstance(value, sg.Tensor):
                value.numpy()
    except (ValueError, TypeError, IndexError, MemoryError) as error:
        is_refusal = not isinstance(error, MemoryError) or re.search("max_tensor_bytes|limit|32-bit", str(error))
        return "error" if CLEAR.match(str(error)) and is_refusal else f"unclear {error!r}"
    except (Exception, OutOfTime) as error:
        return repr(error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "result"


def _peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--backend", choices=BACKENDS, default="cpu")
    parser.add_argument("--cases", action="store_true", help="also mutate ONNX's own operator cases")
    options = parser.parse_args(arguments)
    corpus, counts = corpus_of(options.cases), Counter()
    limits.MAX_ITERATIONS = MAX_ITERATIONS
    signal.signal(signal.SIGPROF, _out_of_time)
    if options.backend == "cpu" and sys.platform == "linux":  # drivers reserve far more addresses than they use
        resource.setrlimit(resource.RLIMIT_AS, (4 * PEAK_BYTES, 4 * PEAK_BYTES))
    cap = _peak_bytes() + PEAK_BYTES
    with using(options.backend, strict=False):
        for seed in range(options.first, options.first + options.count):
            found = outcome(*mutant(seed, corpus))
            if _peak_bytes() > cap:
                found, cap = f"the process grew to {_peak_bytes():,} bytes", _peak_bytes()
            if found not in ("result", "error"):
                print(f"seed {seed}: {found[:400]}", flush=True)
            counts[found if found in ("result", "error") else "fault"] += 1
    print(f"{counts['result']} results, {counts['error']} clear errors, {counts['fault']} faults")
    return bool(counts["fault"])


if __name__ == "__main__":
    sys.exit(main())
