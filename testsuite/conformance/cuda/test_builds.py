"""A sample of the whole builds of scripts/random-builds, which go through nvcc's and clang's own command lines."""

import references
from support import run


def test_random_builds(gpuld, llvm, cuda12, cuda13, cuda135, cuda_classic):
    run(references.ROOT / "scripts/random-builds", "--count", 36, env={"GPULD": gpuld}, timeout=1200)
