"""docs/recipes.md, run as written."""

import os
import sys
from pathlib import Path

import pytest
import references
from offload import CASE, Build
from support import require, shell_blocks

LAUNCHED = "launch _Z5entryPi"


@pytest.mark.parametrize(("heading", "toolkit", "prints"), [
    ("HIP with clang", None, LAUNCHED),
    ("HIP without code generation at link time", "clang23", LAUNCHED),
    ("CUDA with clang", "cuda_classic", LAUNCHED),
    ("OpenMP", None, "121\n"),
    ("nvcc", "cuda13", LAUNCHED),
    ("CMake", "cuda13", "Built target app"),
    ("CMake with link-time optimization", "cuda13", "Built target app"),
    ("CMake with no architecture", "cuda12", "Built target app"),
    ("Meson", "cuda12", "Linking target app"),
    ("PyTorch extensions", "cuda13", LAUNCHED),
    ("GCC for amdgcn", None, "4950\n"),
    ("A build system that runs the host link itself", None, LAUNCHED),
])
def test_recipe(request, gpuld, llvm, tmp_path, heading, toolkit, prints):
    if heading.startswith("GCC"):
        require("x86_64-linux-gnu-accel-amdgcn-amdhsa-gcc-12")
    build = Build(tmp_path, shims=tmp_path / "shims")
    variables = {
        "PATH": f"{gpuld.parent}:{llvm / 'bin'}:{os.environ['PATH']}:{Path(sys.executable).parent}",
        "SRC": CASE,
        "CLANG_23": references.CLANG_23 / "bin/clang",
        "CUDA": request.getfixturevalue(toolkit) if toolkit else "",
        "RUNTIME": build.mock(),
    }
    done = build.run("bash", "-euxc", "".join(shell_blocks("docs/recipes.md", heading)), env=variables)
    assert prints in done.stdout
    # Only nvlink can read LTO IR.
    assert {path.name for path in build.replaced_tools()} == ({"nvlink"} if "optimization" in heading else set())
    calls = [path for path in build.started if path.resolve() == gpuld.resolve()]
    assert len(calls) > 1, "gpuld only made the shims"
