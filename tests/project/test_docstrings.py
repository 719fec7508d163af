"""Every public function is described, and those beyond the array API standard have an example that runs."""

import inspect

import pytest

from tests.onnx.real_models import from_hub
from tests.ops.test_namespace import STANDARD
from tests.project.api_reference import MODULES
from tests.project.docstrings import callables
from tests.support import run_python, using

IN_THE_STANDARD = {f"shadergrad.{name}" for names in STANDARD.values() for name in names.split()}
SLOW = {"shadergrad.llm", "shadergrad.pytorch"}
WITH_FUNCTIONS = [module for module in MODULES if module != "shadergrad.testing"]


@pytest.mark.parametrize("module", MODULES)
def test_all_is_described_and_what_the_standard_lacks_has_an_example(module):
    assert not [name for name, value in callables(module).items() if not value.__doc__]
    ours = {name: value for name, value in callables(module).items() if name not in IN_THE_STANDARD}
    assert not [name for name, value in ours.items() if not inspect.isclass(value) and ">>>" not in value.__doc__]


@pytest.mark.parametrize("module", [pytest.param(m, marks=[pytest.mark.slow] * (m in SLOW)) for m in WITH_FUNCTIONS])
def test_the_examples_give_what_they_show(module, tmp_path):
    """In a process of their own, since some register kernels and backends."""
    if module == "shadergrad.llm":
        from_hub("HuggingFaceTB/SmolLM2-135M-Instruct", "config.json")  # which skips the test where there is no hub
    for needed in ("webgpu", "opengl-fragment") if module == "shadergrad.interop" else ():
        with using(needed):
            pass
    code = f"from tests.project.docstrings import run_examples; run_examples({module!r}, {str(tmp_path)!r})"
    process = run_python(code, SHADERGRAD_DEVICE="cpu")
    assert process.returncode == 0, process.stdout + process.stderr
