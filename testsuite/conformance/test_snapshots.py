"""The committed snapshots are what the reference linkers give today."""

import references
from support import run


def test_amdgpu_snapshots_are_current(gpuld, llvm):
    run(references.ROOT / "scripts/record-snapshots", "--check", "amdgpu/", env={"GPULD": gpuld})


def test_cuda_snapshots_are_current(gpuld, cuda12, cuda13):
    run(references.ROOT / "scripts/record-snapshots", "--check", "cuda/", env={"GPULD": gpuld})
