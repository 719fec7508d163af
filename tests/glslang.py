"""Checking GLSL against the version that it declares. Mesa accepts much that other drivers refuse."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

_FILES_PER_RUN = 500


def glsl_errors(sources):
    """What glslang objects to, each with its kernel and line. Empty if all is well."""
    if not shutil.which("glslangValidator") and not os.environ.get("CI"):
        pytest.skip("needs glslangValidator (Debian and Ubuntu: apt install glslang-tools)")
    files = {f"{n}.{'comp' if 'local_size_x' in text else 'frag'}": text for n, text in enumerate(sources)}
    errors, names = set(), list(files)
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        for start in range(0, len(names), _FILES_PER_RUN):
            command = ["glslangValidator", *names[start : start + _FILES_PER_RUN]]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            found = re.findall(r"^(\d+\.\w+)\n(?:WARNING.*\n)*ERROR: \d+:(\d+): (.*)", result.stdout, re.MULTILINE)
            for name, line, message in found:
                lines = files[name].splitlines()
                errors.add(f"{lines[1]}: {message}\n    {lines[min(int(line), len(lines)) - 1].strip()}")
            if result.returncode and not found:
                errors.add(result.stdout + result.stderr)
    return "\n".join(sorted(errors))
