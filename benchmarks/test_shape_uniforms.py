"""Sizes as uniforms against sizes in the shader text: how many programs new sizes cost, and what a run costs."""

import numpy as np
import pytest

import shadergrad as sg
from benchmarks import models
from benchmarks.measuring import sized
from tests.support import counting, relative_error, using

WARM_SIZES = [(128, 160), (224, 224), (320, 288)]


@pytest.fixture(params=["MobileNetV2", "ResNet-50"])
def name(request):
    return request.param


@pytest.mark.parametrize("sizes", ["uniforms", "in the text"])
@pytest.mark.parametrize("batch", [1, 32])
def test_speed(bench, compute_backend, name, batch, sizes):
    model, x = sg.onnx.load(models.onnx_file(name)), models.sample(name, batch)
    with sg.options(shape_uniforms=sizes == "uniforms"):
        work, expected = f"shape uniforms, {name}, batch {batch}, {compute_backend}", models.expected(name, batch)
        bench(work, sizes, lambda: model.run({"x": x})["y"].numpy(), expected=expected, tolerance=1e-3)


@pytest.mark.parametrize("backend", ["webgpu", "vulkan", "opengl-compute", "opengl-fragment"])
def test_programs(report, backend, name):
    further = np.random.default_rng(0).integers(96, 384, (20, 2)).tolist()
    with using(backend):
        sg.asarray(0).device._runtime.programs.clear()
        model = sg.onnx.load(models.onnx_file(name))
        for label, sizes in (("3 sizes", WARM_SIZES), ("20 further sizes", further)):
            with counting() as change:
                for sides in sizes:
                    size = tuple(side // sized(1, 8) for side in sides)
                    y = model.run({"x": models.sample(name, 1, size)})["y"]
                    assert relative_error(y, models.expected(name, 1, size)) < 1e-3
            report(f"programs compiled, {name}, {backend}", label, change.programs_compiled, "programs")
