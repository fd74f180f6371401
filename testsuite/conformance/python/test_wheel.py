"""The wheel as pip installs it: its command, its types and the manual's recipes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile

import pytest
import references
from support import code_blocks, hsa_load, require, run

EXAMPLES = references.ROOT / "wrapper/examples"
LINKS = [["kernel.o", "scale.o"], ["kernel.cubin", "scale.cubin"]]


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(EXAMPLES / "saxpy", tmp_path / "example")


@pytest.fixture
def command(installed):
    return installed / "from-file/bin/gpuld"


def recipe(heading):
    """The functions that a recipe defines."""
    names = {}
    exec(code_blocks("python", "docs/python.md", heading)[0], names)
    return names


@pytest.mark.parametrize("environment", ["from-file"] if "GPULD_WHEEL" in os.environ else ["from-file", "from-git"])
def test_the_command_and_the_module_link_both_vendors(installed, gpuld, example, environment):
    programs = installed / environment / "bin"
    for inputs in LINKS:
        run(gpuld, "link", "-shared", *inputs, "-o", "expected", "-Map=map", cwd=example)
        run(programs / "gpuld", "link", "-shared", *inputs, "-o", "by-command", cwd=example, env={"PATH": ""})
        shown = run(programs / "python", EXAMPLES / "link.py", "by-module", *inputs, cwd=example, env={"PATH": ""})
        assert len({(example / name).read_bytes() for name in ("expected", "by-command", "by-module")}) == 1
        assert shown.stdout == (example / "map").read_text()


def test_the_command_is_the_native_linker(command, llvm, cuda13, example):
    assert command.read_bytes().startswith(b"\x7fELF")
    assert "undefined" in run(command, "link", "kernel.cubin", cwd=example, status=1).stderr

    run(command, "shims", "shims", cwd=example)
    run(llvm / "bin/clang", "-Bshims", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "kernel.o", "scale.o",
        "-Wl,-Map=amdgpu.json", cwd=example)
    run(command, "shims", f"--cuda-overlay={cuda13}", "cuda", cwd=example)
    run(example / "cuda/bin/nvcc", "-arch=sm_80", "-dlink", "kernel.cubin", "scale.cubin", "-Xnvlink", "-Map=cuda.json",
        cwd=example)
    # Only gpuld writes a map as JSON.
    assert all((example / name).read_text().startswith("{") for name in ("amdgpu.json", "cuda.json"))

    os.mkfifo(example / "slow.o")
    with subprocess.Popen([command, "link", "slow.o"], cwd=example) as link, open(example / "slow.o", "wb"):
        link.terminate()
        assert link.wait() == -signal.SIGTERM


@pytest.mark.parametrize("lost", ["gpuld", "libgpuld.so"])
def test_no_wheel_is_made_without_a_file_that_cargo_built(tmp_path, lost):
    built = [tmp_path / name for name in ("gpuld", "libgpuld.so")]
    for file in built:
        file.touch()
    (tmp_path / lost).unlink()
    (tmp_path / "messages").write_text(json.dumps({"filenames": list(map(str, built))}))
    (tmp_path / "cargo").write_text('#!/bin/sh\n[ "$1" = build ] && exec cat "$MESSAGES"\nexec "$REAL_CARGO" "$@"\n')
    (tmp_path / "cargo").chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "MESSAGES": tmp_path / "messages",
                 "REAL_CARGO": require("cargo")}
    done = run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}",
               cwd=references.ROOT / "wrapper/python", env=variables, status=1)
    assert str(tmp_path / lost) in done.stderr and not list(tmp_path.glob("*.whl"))


def test_it_has_its_licences_and_types(installed, tmp_path):
    assert {"LICENSE-MIT", "THIRD-PARTY"} <= {path.name for path in installed.glob("from-file/**/*.dist-info/*/*")}
    (tmp_path / "user.py").write_text('import gpuld\nimage: bytes = gpuld.link([b""])\ngpuld.link([1], flags=["-r"])\n')
    done = run(references.HOME / "venv/bin/mypy", "--strict", "--python-executable", installed / "from-file/bin/python",
               "user.py", cwd=tmp_path, status=1)
    assert [line.split(":")[1] for line in done.stdout.splitlines() if ": error:" in line] == ["3"]


def test_the_recipe_for_a_kernel_compiler(module, gpuld, cuda13, example):
    finish = recipe("A kernel compiler")["finish"]
    image, registers = finish((example / "kernel.o").read_bytes(), (example / "scale.o").read_bytes())
    (example / "image").write_bytes(image)
    assert "saxpy" in str(hsa_load(example / "image")) and registers > 0

    run(cuda13 / "bin/nvcc", "-arch=sm_80", "-rdc=true", "-ptx", "kernel.cu", cwd=example)
    run(cuda13 / "bin/ptxas", "-c", "-arch=sm_80", "kernel.ptx", "-o", "kernel.cubin", cwd=example)
    run(cuda13 / "bin/nvlink", "-arch=sm_80", "kernel.cubin", "scale.cubin", "-o", "expected", cwd=example)
    ptx, library = ((example / name).read_bytes() for name in ("kernel.ptx", "scale.cubin"))
    image, registers = finish(ptx, library, cuda13 / "bin/ptxas")
    (example / "image").write_bytes(image)
    run(references.TOOLS / "cubin-diff", "expected", "image", cwd=example)
    assert f"REG:{registers} " in run(cuda13 / "bin/cuobjdump", "-res-usage", "expected", cwd=example).stdout


def test_the_recipe_for_cupy(installed, cuda13, example):
    """In a process of its own, since CuPy loads NVIDIA's libraries."""
    use = """
sources = {name: open(name).read() for name in ("kernel.cu", "scale.cu")}
link = gpuld.link
def keep_inputs(cubins, **options):
    for name, cubin in cubins.items():
        open(name + "bin", "wb").write(cubin)
    return link(cubins, **options)
gpuld.link = keep_inputs
open("image", "wb").write(build(sources, "sm_90"))
build(sources, "sm_90", most_registers=4)
"""
    script = code_blocks("python", "docs/python.md", "CuPy")[0] + use
    done = run(installed / "from-file/bin/python", "-c", script, cwd=example, status=1,
               env={"PYTHONPATH": references.CUPY, "LD_LIBRARY_PATH": require(references.CUPY / "nvidia/cu13/lib")})
    assert "gpuld.Error: error: " in done.stderr and "too many registers" in done.stderr
    run(cuda13 / "bin/nvlink", "-arch=sm_90", "kernel.cubin", "scale.cubin", "-o", "expected", cwd=example)
    run(references.TOOLS / "cubin-diff", "expected", "image", cwd=example)


def test_the_recipe_for_a_wheel_builder(module, cuda13, example):
    run(cuda13 / "bin/nvcc", "-shared", "-Xcompiler=-fPIC", "-cudart=none", "-include", "scale.cu", "kernel.cu",
        *(f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (80, 90)), "-o", "libsaxpy.so", cwd=example)
    wheel, info = example / "saxpy-1-py3-none-any.whl", "saxpy-1.dist-info"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(example / "libsaxpy.so", "libsaxpy.so")
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: saxpy\nVersion: 1\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "".join(f"{name},,\n" for name in [*archive.namelist(), f"{info}/RECORD"]))
    finish_wheel, before = recipe("A wheel builder")["finish_wheel"], wheel.read_bytes()
    with pytest.raises(SystemExit, match="over budget"):
        finish_wheel(wheel, "sm_90", 'ASSERT(KERNEL_REGISTERS(*) <= 4, "over budget")')
    assert wheel.read_bytes() == before
    finish_wheel(wheel, "sm_90", 'ASSERT(KERNEL_REGISTERS(*) <= 64, "over budget")')
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", "site", wheel, cwd=example)
    listing = run(cuda13 / "bin/cuobjdump", "--list-elf", "site/libsaxpy.so", cwd=example).stdout
    assert "sm_90" in listing and "sm_80" not in listing
