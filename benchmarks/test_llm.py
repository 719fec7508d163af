"""Tokens a second through `model.generate`, and device memory, beside llama.cpp on random models of the same shapes.

llama.cpp takes part if `llama-bench` is on the PATH or LLAMA_BENCH names it. The 8B shape writes files of 5 and 16 GB
for it, and takes minutes: `-k "not 8B"` leaves it out.
"""

import gc
import itertools
import json
import os
import shutil
import statistics
import subprocess
import time

import pytest

import shadergrad as sg
from benchmarks.language_models import config_of, random_model, write_random_gguf
from benchmarks.measuring import is_full_size, raise_clocks, sized
from tests.support import using

PROMPT, REPLY, CONTEXT, ROUNDS = sized((512, 128, 4096, 3), (8, 4, 32, 1))
DEPTH = CONTEXT - REPLY - 1  # after this many tokens, a reply ends where the context does
FROM_EMPTY, AT_DEPTH, READING = f"a reply of {REPLY}", f"a reply of {REPLY} after {DEPTH:,}", f"a prompt of {PROMPT}"
NUCLEUS = {"temperature": 1.0, "top_p": 0.9, "seed": 0}
_first_tokens = itertools.count()


def title(shape, bits, work):
    return f"{shape} in {'4 bits' if bits else 'float16'}: {work}"


def llama_bench(program, path, *arguments):
    """The median tokens a second of each run, by its prompt length and depth."""
    line = [program, "-m", path, "-fa", 1, "-r", ROUNDS, "-o", "json", *arguments]
    runs = json.loads(subprocess.run(list(map(str, line)), capture_output=True, check=True).stdout)
    if not all(run["gpu_info"] for run in runs):
        pytest.skip("llama.cpp found no GPU")
    return {(run["n_prompt"], run["n_depth"]): statistics.median(run["samples_ts"]) for run in runs}


def measure_llama_cpp(report, shape, bits, folder):
    if not (program := shutil.which(os.environ.get("LLAMA_BENCH", "llama-bench"))):
        for work in (FROM_EMPTY, AT_DEPTH, READING):
            report(title(shape, bits, work), "llama.cpp", None, "")
        pytest.skip("llama-bench is missing")
    path = write_random_gguf(folder / "model.gguf", shape, bits)
    try:
        if is_full_size():
            raise_clocks(0.2)
        # The clocks sink while it loads. Filling the cache raises them again, so that comes first.
        rates = llama_bench(program, path, "-p", PROMPT, "-n", REPLY, "-d", f"{DEPTH},0")
    finally:
        path.unlink()
    for work, run in {FROM_EMPTY: (0, 0), AT_DEPTH: (0, DEPTH), READING: (PROMPT, 0)}.items():
        report(title(shape, bits, work), "llama.cpp, which doesn't sample", rates[run], "tokens/s")


def reply_rate(model, prompt, **sampling):
    """From the first token on, which the prompt's own time ends with."""
    reply = model.generate(prompt, max_tokens=REPLY + 1, **sampling)
    next(reply)
    start = time.perf_counter()
    assert len(list(reply)) == REPLY
    return REPLY / (time.perf_counter() - start)


def prompt_rate(model, prompt):
    """Up to the first token. Each prompt begins differently, so that the cache has none of it."""
    prompt = [next(_first_tokens) % 200, *prompt[1:]]
    start = time.perf_counter()
    assert len(list(model.generate(prompt, max_tokens=1))) == 1
    return len(prompt) / (time.perf_counter() - start)


def steady(rate, *args, **kwargs):
    rate(*args, **kwargs)
    if is_full_size():
        raise_clocks(0.2)  # the first call's compiles gave the GPU time to slow down
        end = time.perf_counter() + 0.1
        while time.perf_counter() < end:
            rate(*args, **kwargs)
    return statistics.median(rate(*args, **kwargs) for _ in range(ROUNDS))


def require_likeliest(model, prompt):
    """Steps over the cache must agree with the whole text at once, up to rounding."""
    ids = [token.id for token in model.generate(prompt, max_tokens=3)]
    for scores, id in zip(model.logits(prompt + ids[:-1]).numpy()[-3:], ids, strict=True):
        assert scores.max() - scores[id] <= 2e-2 * abs(scores).max()


def measure_shadergrad(report, shape, bits, backend):
    gc.collect()
    sg.empty_cache()
    before = sg.stats().bytes_in_use
    model = random_model(shape, bits, sg.float16, CONTEXT)
    ids = [(7919 * index + 201) % config_of(shape).vocabulary for index in range(DEPTH)]
    rates = [
        (FROM_EMPTY, "greedy", steady(reply_rate, model, ids[:1])),
        (FROM_EMPTY, "top_p=0.9", steady(reply_rate, model, ids[:1], **NUCLEUS)),
        (READING, "greedy", steady(prompt_rate, model, ids[:PROMPT])),
        (AT_DEPTH, "greedy", steady(reply_rate, model, ids)),
    ]
    for work, how, rate in rates:
        report(title(shape, bits, work), f"{backend}, {how}", rate, "tokens/s")
    memory = title(shape, bits, f"memory on {backend}")
    report(memory, f"the weights, and a cache of {CONTEXT:,}", model.nbytes / 2**20, "MiB")
    report(memory, "held afterwards", (sg.stats().bytes_in_use - before) / 2**20, "MiB")
    report(memory, "the most, with the pool", (sg.stats().peak_bytes - before) / 2**20, "MiB")
    require_likeliest(model, ids[:4])


@pytest.mark.parametrize("contender", ["llama.cpp", "vulkan", "webgpu"])
@pytest.mark.parametrize("bits", [None, 4], ids=["float16", "4bits"])
@pytest.mark.parametrize("shape", sized(["135M", "1B", "8B"], ["tiny"]))
def test_a_model(report, tmp_path, shape, bits, contender):
    if contender == "llama.cpp":
        measure_llama_cpp(report, shape, bits, tmp_path)
    else:
        with using(contender):
            measure_shadergrad(report, shape, bits, contender)
