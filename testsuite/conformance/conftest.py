"""Fixtures for the live tests. Each toolchain fixture is the prefix that holds its `bin`."""

import os

import pytest
import references
from support import require, run, shell_blocks

# A few tests in these take minutes. Started last, they would leave the other workers idle.
LONGEST_FILES = ("test_install.py", "test_builds.py", "test_gpu_check.py", "test_real_code.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture(scope="session")
def gpuld():
    return references.gpuld()


@pytest.fixture(scope="session")
def shims(gpuld, tmp_path_factory):
    """A folder of links to gpuld under the names of the tools it replaces."""
    folder = tmp_path_factory.mktemp("shims")
    run(gpuld, "shims", folder)
    return folder


def prefix_fixture(name, prefix, witness):
    @pytest.fixture(scope="session", name=name)
    def fixture():
        require(prefix / witness)
        return prefix

    return fixture


llvm = prefix_fixture("llvm", references.LLVM, "bin/ld.lld")
llvm19 = prefix_fixture("llvm19", references.LLVM_19, "bin/ld.lld")
clang23 = prefix_fixture("clang23", references.CLANG_23, "bin/clang")
cuda13 = prefix_fixture("cuda13", references.cuda("13.0"), "bin/nvlink")
cuda135 = prefix_fixture("cuda135", references.cuda("13.5"), "bin/nvlink")
cuda12 = prefix_fixture("cuda12", references.cuda("12.9"), "bin/nvlink")
cuda_classic = prefix_fixture("cuda_classic", references.CUDA_CLASSIC, "include/cuda.h")
hip_sdk = prefix_fixture("hip_sdk", references.HIP_SDK, "include/hip/hip_runtime.h")
rocm = prefix_fixture("rocm", references.ROCM, "lib/libhsa-runtime64.so")
nccl = prefix_fixture("nccl", references.NCCL, "lib/libnccl.so.2")
nvshmem = prefix_fixture("nvshmem", references.NVSHMEM, "lib/libnvshmem_device.a")


@pytest.fixture
def run_docs(gpuld, llvm, tmp_path):
    """Run a page's `sh` blocks as written: in order, in one shell, with gpuld and LLVM 22 on PATH."""

    def run_page(page, heading=None, env=None, cwd=tmp_path):
        path = f"{gpuld.parent}:{llvm / 'bin'}:{os.environ['PATH']}"
        script = "".join(shell_blocks(page, heading))
        return run("bash", "-euxo", "pipefail", "-c", script, cwd=cwd, env={"PATH": path} | (env or {}))

    return run_page
