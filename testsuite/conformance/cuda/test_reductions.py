"""--icf and --gc-sections on cubins, with real compilers and real libraries."""

import re

import cubin_reduction
import pytest
import references
from support import run

HOST_USES = """
__device__ int unused, used, by_plain_code;
__constant__ int used_constant, unused_constant[4];
static __device__ int used_static, idle_static;
namespace space { __device__ int used_inner; namespace { __constant__ int used_anonymous; } }
template <class T> __device__ T used_template;
__device__ int never_called(int x) { static __device__ int unregistered[9]; return unregistered[x]++ + idle_static; }
__global__ void run() {}
void copy(int *from) {
  run<<<1, 1>>>();
  cudaMemcpyToSymbol(used, from, 4), cudaMemcpyToSymbol(used_constant, from, 4), cudaMemcpyToSymbol(used_static, from, 4);
  cudaMemcpyToSymbol(space::used_inner, from, 4), cudaMemcpyToSymbol(space::used_anonymous, from, 4);
  cudaMemcpyToSymbol(used_template<int>, from, 4);
}
"""
USED = {"used", "used_constant", "used_static", "used_inner", "used_anonymous", "used_template"}


def variables(cubin):
    """Those of HOST_USES that the cubin defines, by their names in the source."""
    names = " ".join(cubin_reduction.Image(cubin).named())
    return set(re.findall(r"(?:un)?used(?:_[a-z]+)?|idle_static|by_plain_code|unregistered", names.replace("__static__", " ")))


def test_random_programs(gpuld, cuda13, cuda12):
    run(references.ROOT / "scripts/random-cubins", "--reduce", "--count", 32, env={"GPULD": gpuld})


@pytest.mark.parametrize("version", ["12.9", "13.0", "13.5"])
def test_what_nvcc_registers_stays_and_what_its_host_code_uses_stays_in_any_case(version, gpuld, tmp_path):
    (tmp_path / "a.cu").write_text(HOST_USES)
    (tmp_path / "plain.cc").write_text("extern int by_plain_code; void *address() { return &by_plain_code; }")
    run(references.cuda(version) / "bin/nvcc", "-arch=sm_80", "-std=c++17", "-dc", "a.cu", cwd=tmp_path)
    run("c++", "-c", "plain.cc", cwd=tmp_path)

    def kept(option, *files):
        run(gpuld, "dlink", "-arch=sm_80", "--cubin", "-Xnvlink", option, "a.o", *files, "-o", "out", cwd=tmp_path)
        return variables(tmp_path / "out")

    registered = USED | {"unused", "unused_constant", "idle_static", "by_plain_code"}
    assert kept("--no-gc-sections") == registered | {"unregistered"}
    assert kept("--gc-sections") == registered
    assert kept("--gc-variables") == USED
    assert kept("--gc-variables", "plain.o") == USED | {"by_plain_code"}


@pytest.mark.parametrize("driver", ["--offload-new-driver", "--no-offload-new-driver"])
def test_what_clang_registers_stays(driver, gpuld, llvm, cuda_classic, tmp_path):
    (tmp_path / "a.cu").write_text(HOST_USES)
    run(llvm / "bin/clang", f"--cuda-path={cuda_classic}", "--offload-arch=sm_80", "-w", "-O1", "-fgpu-rdc", driver, "-c", "a.cu",
        cwd=tmp_path)
    command = ["wrap", "--emit-object"] if driver == "--offload-new-driver" else ["dlink", "-arch=sm_80"]
    said = run(gpuld, *command, "--device-linker=--gc-variables", "a.o", "-o", "out.o", cwd=tmp_path).stderr
    assert "--gc-variables removes no more than --gc-sections" in said
    cubin, = run(gpuld, "extract", "out.o", cwd=tmp_path).stdout.split()
    kept = variables(tmp_path / cubin)
    assert kept >= USED | {"unused", "unused_constant"} and "unregistered" not in kept


@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
def test_nvshmem(arch, gpuld, cuda13, nvshmem, tmp_path):
    """With -g the whole library stays, and more than a quarter of it is copies."""
    arguments = [f"-arch={arch}", "-g", f"-L{nvshmem / 'lib'}", "-lnvshmem_device", f"-L{cuda13 / 'lib'}", "-lcudadevrt"]
    plain, reduced = tmp_path / "plain", tmp_path / "reduced"
    run(gpuld, "link", *arguments, "-o", plain)
    run(gpuld, "link", *arguments, "--icf=safe", "--gc-sections", "-o", reduced)
    assert reduced.stat().st_size < 0.75 * plain.stat().st_size
    assert cubin_reduction.problems(plain, reduced, is_collected=True, keeps_addresses=True) == []
    assert "nvshmemi_transfer" in run(cuda13 / "bin/cuobjdump", "-res-usage", reduced).stdout


def test_the_check_finds_a_wrong_fold_and_a_stale_offset(gpuld, cuda13, tmp_path):
    inputs = references.CASES / "cuda/reductions/recorded/sm_80"
    plain, reduced = tmp_path / "plain", tmp_path / "reduced"
    run(gpuld, "link", "a.cubin", "b.cubin", "-o", plain, cwd=inputs)
    run(gpuld, "link", "a.cubin", "b.cubin", "--icf=all", "--gc-sections", "-o", reduced, cwd=inputs)
    run(cuda13 / "bin/nvdisasm", reduced)
    assert cubin_reduction.problems(plain, reduced, is_collected=True, keeps_addresses=False) == []
    assert "several addresses" in str(cubin_reduction.problems(plain, reduced, is_collected=True, keeps_addresses=True))
    run(gpuld, "link", "a.cubin", "b.cubin", "--preserve-relocs", "-o", tmp_path / "listing", cwd=inputs)
    assert cubin_reduction.stale_offsets(tmp_path / "listing", reduced) == []
    old, new = (cubin_reduction.Image(path).sections[".text._Z11read_tablesi"].data for path in (plain, reduced))
    assert old != new
    reduced.write_bytes(reduced.read_bytes().replace(new, old))
    assert "stale offset" in str(cubin_reduction.stale_offsets(tmp_path / "listing", reduced))
