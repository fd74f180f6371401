"""scripts/gpu-check builds everything without a GPU, and cannot pass without one."""

import shutil
from pathlib import Path

import references
from gpu_check import programs
from support import run

SCRIPT = references.ROOT / "scripts/gpu-check"
NO_GPU = not shutil.which("nvidia-smi")


def prepare(part, sm, gpuld, folder):
    run(SCRIPT, "prepare", "--part", part, "--sm", sm, "--seeds", 2, folder, env={"GPULD": gpuld})
    return folder / f"sm_{sm}" / part


def test_kernels_are_built(gpuld, cuda13, tmp_path):
    assert (prepare("kernels", 80, gpuld, tmp_path) / "data-scripted.gpuld.cubin").exists()
    if NO_GPU:
        assert "NOT RUN" in run(SCRIPT, tmp_path, status=2).stdout


def test_random_programs_are_built(gpuld, cuda13, tmp_path):
    folder = prepare("random", 90, gpuld, tmp_path)
    for seed in range(2):
        run(references.TOOLS / "cubin-diff", folder / f"{seed}.nvlink.cubin", folder / f"{seed}.gpuld.cubin")


def test_programs_are_built(gpuld, llvm, cuda13, cuda_classic, tmp_path):
    folder = prepare("programs", 90, gpuld, tmp_path)
    for check in programs.CHECKS:
        assert all(Path(folder, word).is_file() for word in check.command if word.startswith("./")), check.name
    for name in ("by-address-overlay", "by-address-dlink"):
        kernels = run(cuda13 / "bin/cuobjdump", "-res-usage", folder / name).stdout
        assert "_Z5firstPi" in kernels and "_Z6secondPi" in kernels
    if NO_GPU:
        outcomes = list(programs.run(folder))
        assert [outcome.name for outcome in outcomes if outcome.verdict == "ok"] == []
        assert not any("error while loading" in outcome.details for outcome in outcomes)
