import os
import re
import subprocess
import sys

import pytest

import shadergrad as sg
from shadergrad.core.options import Options
from shadergrad.core.planning.kernels import Family, registry
from shadergrad.shaders.family import FAMILY
from tests.project import api_reference
from tests.support import ROOT, SETTINGS, using

PAGES = {path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md")}
PAGES["README.md"] = (ROOT / "README.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"(?<=^```python\n)(.*?)(?=^```)", re.MULTILINE | re.DOTALL)
NEEDS = {"docs/extending.md": ["webgpu"], "docs/interop.md": ["webgpu", "opengl-fragment"]}


def program(text):
    """A page's examples as one program, with the page's line numbers."""
    return "".join(part if index % 2 else "\n" * part.count("\n") for index, part in enumerate(BLOCK.split(text)))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["cpu", "webgpu"])
@pytest.mark.parametrize("page", sorted(page for page, text in PAGES.items() if BLOCK.search(text)))
def test_the_examples_run(page, backend, tmp_path):
    for needed in (backend, *NEEDS.get(page, ())):
        with using(needed):
            pass
    environment = os.environ | {"SHADERGRAD_DEVICE": SETTINGS[backend]["device"]}
    script = tmp_path / "page.py"
    script.write_text(program(PAGES[page]), encoding="utf-8")
    result = subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr.replace(str(script), page)


def test_a_page_becomes_all_of_its_examples_and_nothing_else():
    assert program("a\n```python\nx = 1\n```\n```sh\nls\n```\n```python\ny = 2\n```\n").split("\n") == [
        "", "", "x = 1", "", "", "", "", "", "y = 2", "", "",
    ]  # fmt: skip


def test_the_api_reference_is_current():
    assert PAGES["docs/api.md"] == api_reference.reference(), "run `make api-docs`"


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", PAGES[page])
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_guide_has_every_option():
    assert not [name for name in Options.__dataclass_fields__ if f"| `{name}` |" not in PAGES["docs/guide.md"]]


def test_the_extending_page_has_every_primitive_that_a_gpu_runs():
    with using("webgpu"):
        names = {primitive for primitive, owner in registry.kernels if owner == Family(FAMILY)}
    assert not [name for name in names if f"`{name}`" not in PAGES["docs/extending.md"]]


def test_the_tensorflow_js_page_names_only_what_exists():
    for name in set(re.findall(r"\bsg\.(\w+(?:\.\w+)*)", PAGES["docs/tensorflow-js.md"])):
        value = sg
        for part in name.split("."):
            value = getattr(value, part)
        assert value is not None, name
