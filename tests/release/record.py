"""Record what a release promises: `python -m tests.release.record`, with that release as the installed shadergrad.

It writes a folder named after the version, which the tests here find. A folder never changes afterwards.
"""

import json
import pickle
from importlib import import_module
from pathlib import Path

import shadergrad as sg
from tests.project.api_reference import MODULES
from tests.release.samples import GROUPS, on_host
from tests.release.surface import surface


def public_callables():
    modules = map(import_module, MODULES)
    found = {(module.__name__, name): getattr(module, name) for module in modules for name in module.__all__}
    return {key: value for key, value in found.items() if callable(value)}


def main():
    folder = Path(__file__).with_name(sg.__version__)
    folder.mkdir(exist_ok=True)
    lines = [f"{json.dumps(path)}: {json.dumps(entry)}" for path, entry in surface().items()]
    with (folder / "surface.json").open("x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")

    # Tensors from a device that no test has will open on each test's own.
    sg.register_backend("recorder", lambda: [sg.extend.Adapter("recorder", True, None)], interface_version=1)
    sg.configure(device="recorder")
    samples = {}
    for group, (make, use) in GROUPS.items():
        for name, arguments in make().items():
            data = pickle.dumps(arguments)
            samples[group, name] = (data, on_host(use(*arguments)))
    (folder / "samples.pickle").write_bytes(pickle.dumps(samples))
    (folder / "callables.pickle").write_bytes(pickle.dumps(public_callables()))


if __name__ == "__main__":
    main()
