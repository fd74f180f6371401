"""The cubin linker against nvlink and NVIDIA's readers."""

import os
import re

import cases
import pytest
import references
from support import assert_case_equals_reference, run

EVERY_TARGET = [f"sm_{arch}{version}" for version in ("", "-12.9", "-13.5")
                for arch in ("75", "80", "90", "90a", "100", "120")]
EVERY_TARGET += ["sm_52-12.9", "sm_61-12.9", "sm_72-12.9", "sm_107-13.5"]
# Compiling takes nearly all the time, so by default one target stands for each form of the file.
TARGETS = ["sm_80", "sm_100", "sm_90-12.9", "sm_120-13.5", "sm_52-12.9"]
TARGETS = EVERY_TARGET if os.environ.get("GPULD_EVERY_TARGET") else TARGETS
# `inputs` is compiled for sm_80 alone, and `cub` is slow to compile. From sm_100, nvlink makes up debug entries for
# the copy in `weak-replaced` that has lost.
FEWER_TARGETS = {"inputs": ["sm_80"], "cub": ["sm_90"], "weak-replaced": ["sm_80", "sm_90", "sm_90-12.9"]}
# On sm_72, nvlink finds no definition of the device runtime's launch functions.
FEWER_TARGETS["dynamic-parallelism"] = [target for target in TARGETS if target != "sm_72-12.9"]
# Each of these is about what happens on its recorded targets.
FEWER_TARGETS |= {name: cases.Case(references.CASES / "cuda" / name).recorded_targets() for name in [
    "constant-size", "dynamic-shared", "dynamic-shared-debug", "dynamic-shared-debug-info", "dynamic-shared-ptx",
    "inherited-attributes", "inlined-lines", "input-order", "kernel-removal", "tensor-memory", "virtual-targets",
    "weak-kernels"]}
SCRIPTS = references.ROOT / "scripts"


def staged(name, target, folder):
    return cases.Case(references.CASES / "cuda" / name).stage(cases.toolchain(target), folder / name)


@pytest.mark.parametrize(("case", "target"), [pytest.param(case, target, id=f"{case.name}-{target}")
                                              for case in cases.find("cuda")
                                              for target in FEWER_TARGETS.get(case.name, TARGETS)])
def test_case_equals_nvlink_and_can_be_read(case, target, gpuld, tmp_path):
    assert_case_equals_reference(case, target, gpuld, tmp_path)
    for output in (tmp_path / "gpuld").glob("*.out"):
        run(cases.toolchain(target).home / "cuobjdump", "-elf", output)
        run(cases.toolchain(target).home / "nvdisasm", output)


def test_random_programs(gpuld, cuda13, cuda12):
    run(SCRIPTS / "random-cubins", "--count", 48, env={"GPULD": gpuld})


@pytest.mark.parametrize("target", ["sm_80", "sm_100"])
def test_instructions_follow_a_script(target, gpuld, cuda13, tmp_path):
    def offsets(case, pattern, *script):
        folder = staged(case, target, tmp_path)
        run(gpuld, "link", "a.cubin", "b.cubin", "-Werror", *script, "-o", "out", cwd=folder)
        return {int(it, 16) for it in re.findall(pattern, run(cuda13 / "bin/nvdisasm", "out", cwd=folder).stdout)}

    constants = r"c\[0x3\]\[(0x\w+)\]"
    assert max(offsets("data", constants)) < 0x100 <= min(offsets("data", constants, "-T", "moved.ld"))
    numbers = r"(?:STS|UMOV).*(0x\w+)"
    assert 0x200 in offsets("shared-memory", numbers, "-T", "pinned.ld") - offsets("shared-memory", numbers)


@pytest.mark.parametrize(("kind", "option"), [("lcs-abs", ["-T"]), ("lcs-aug", [])])
def test_a_host_script_links_a_program(kind, option, gpuld, cuda13, tmp_path):
    (tmp_path / "main.c").write_text('__attribute__((section(".nv_fatbin"))) int x = 7; int main() { return x - 7; }')
    for linker in [cuda13 / "bin/nvlink"], [gpuld, "link"]:
        run(*linker, f"-ghls={kind}", "-o", "host.ld", cwd=tmp_path)
        run("cc", "main.c", *option, "host.ld", "-o", "main", cwd=tmp_path)
        run(tmp_path / "main")


def test_ptx_goes_through_ptxas(gpuld, cuda13, tmp_path):
    folder = staged("inputs", "sm_80", tmp_path)
    arguments = ["-arch=sm_86", "main.o", "ptx-only.o", "-o"]
    run(cuda13 / "bin/nvlink", *arguments, "reference", cwd=folder)
    run(gpuld, "link", f"--cuda-path={cuda13}", *arguments, "ours", cwd=folder)
    run(references.TOOLS / "cubin-diff", "reference", "ours", cwd=folder)


@pytest.mark.parametrize("name", ["barriers-registers", "shared-memory"])
def test_objects_of_both_toolkits_mix(name, gpuld, cuda13, cuda12, tmp_path):
    arguments = ["-arch=sm_80", staged(name, "sm_80-12.9", tmp_path / "old") / "a.cubin",
                 staged(name, "sm_80", tmp_path / "new") / "b.cubin", "-o"]
    run(cuda13 / "bin/nvlink", *arguments, "reference", cwd=tmp_path)
    run(gpuld, "link", *arguments, "ours", cwd=tmp_path)
    run(references.TOOLS / "cubin-diff", "reference", "ours", cwd=tmp_path)
