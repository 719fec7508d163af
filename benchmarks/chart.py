"""`python -m benchmarks.chart RESULTS.json CHART.svg` draws the networks' times from `pytest --benchmark-json`."""

import json
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

# By the start of a contender's name: its label and colour.
SHOWN = {
    "webgpu": ("shadergrad WebGPU", "#0b5cad"),
    "vulkan": ("shadergrad Vulkan", "#063a6e"),
    "opengl-compute": ("shadergrad OpenGL", "#6aa6e0"),
    "ONNX Runtime": ("ONNX Runtime WebGPU", "#9a9a9a"),
    "ncnn": ("ncnn Vulkan", "#9a9a9a"),
    "PyTorch eager": ("PyTorch eager", "#d08a3c"),
    "PyTorch CUDA graph": ("PyTorch CUDA graph", "#d08a3c"),
}


def main(results, chart):
    works = {}
    for benchmark in json.loads(Path(results).read_text())["benchmarks"]:
        info = benchmark["extra_info"]
        for start, style in SHOWN.items():
            if re.fullmatch(r"[\w-]+, batch \d+", info["work"]) and info["contender"].startswith(start):
                works.setdefault(info["work"], []).append((*style, info["ms"]))
    plt.rcParams.update({"font.size": 9, "svg.fonttype": "none"})
    rows = -(-len(works) // 2)
    figure, panels = plt.subplots(rows, 2, figsize=(9, 1.7 * rows), layout="constrained", squeeze=False)
    for panel, (work, bars) in zip(panels.flat, works.items(), strict=False):
        labels, colours, times = zip(*bars, strict=True)
        panel.bar_label(panel.barh(labels, times, color=colours), fmt="%.3g", padding=3)
        panel.set(title=work, xticks=[], xlim=(0, 1.15 * max(times)))
        panel.invert_yaxis()
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle("Milliseconds from a host array to a host array, float32. Shorter is better.")
    figure.savefig(chart)


if __name__ == "__main__":
    main(*sys.argv[1:])
