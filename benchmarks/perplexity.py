"""SmolLM2's perplexity at 8 and 4 bits beside llama.cpp's Q8_0 and Q4_0, on one text, as Markdown.

Run it with `python -m benchmarks.perplexity`, with `llama-quantize` and `llama-perplexity` on the PATH. The text is
the prose of Python's own language reference, from `pydoc_data`. As in llama.cpp, it is cut into pieces, and the second
half of each is scored. It fails if `bits=` is more than 2% worse.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import shadergrad as sg
from shadergrad.llm.hub import fetch
from tests.llm.gguf_writing import convert_smollm2

MODEL, PIECE, MARGIN = "HuggingFaceTB/SmolLM2-135M-Instruct", 512, 1.02


def prose(characters):
    paragraphs = (" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n"))
    sentences = (part for part in paragraphs if len(part) > 200 and re.fullmatch(r"[A-Z][\w ,.;:’“”\"*()-]+", part))
    return "\n\n".join(dict.fromkeys(sentences))[:characters]


def perplexity(model, text, pieces):
    ids, losses = model.encode(text), []
    assert len(ids) >= pieces * PIECE, "the text is too short"
    for piece in np.reshape(ids[: pieces * PIECE], (pieces, PIECE)):
        scores = sg.nn.log_softmax(model.logits(piece)[PIECE // 2 : -1], -1)
        losses.append(-sg.take_along_axis(scores, piece[PIECE // 2 + 1 :, None], axis=1).mean().item())
    return float(np.exp(np.mean(losses)))


def run(*line):
    result = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=True)
    return result.stdout + result.stderr


def llama_cpp_perplexity(model, text_file, pieces):
    output = run("llama-perplexity", "-m", model, "-f", text_file, "-c", PIECE, "--chunks", pieces)
    return float(re.search(r"Final estimate: PPL = ([\d.]+)", output)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pieces", type=int, default=8, help=f"of {PIECE} tokens")
    pieces = parser.parse_args().pieces
    folder = fetch(MODEL, None)
    text, ratios = prose(8 * PIECE * max(pieces, 2)), []
    unpacked = perplexity(sg.llm.load(folder, dtype="float32"), text, pieces)
    print(f"{pieces} pieces on {sg.asarray(0).device}. Unpacked, in float32: {unpacked:.3f}", flush=True)
    print("\n| Bits | llama.cpp | Its file in shadergrad | `bits=` | `bits=` to llama.cpp |\n|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        text_file, whole, packed = (Path(scratch) / name for name in ("text.txt", "whole.gguf", "packed.gguf"))
        text_file.write_text(text, encoding="utf-8")
        convert_smollm2(folder, whole, "F16")
        for bits in (8, 4):
            run("llama-quantize", whole, packed, f"Q{bits}_0")
            theirs = llama_cpp_perplexity(packed, text_file, pieces)
            same_file = perplexity(sg.llm.load(packed), text, pieces)
            ours = perplexity(sg.llm.load(folder, bits=bits), text, pieces)
            ratios.append(ours / theirs)
            print(f"| {bits} | {theirs:.3f} | {same_file:.3f} | {ours:.3f} | {ours / theirs:.3f} |", flush=True)
    raise SystemExit(max(ratios) > MARGIN)


if __name__ == "__main__":
    main()
