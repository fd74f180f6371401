"""Hand-over and verification in whole builds, where the real tools are there to be called."""

import pytest
from offload import CASE, GPU_SOURCES, HIP, Build
from support import run

TWO_ARCHITECTURES = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"]


@pytest.fixture(scope="module")
def project(gpuld, cuda13, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    run(gpuld, "shims", f"--cuda-overlay={cuda13}", folder / "cuda")
    run(cuda13 / "bin/nvcc", *TWO_ARCHITECTURES, "-dc", CASE / "lto/kernel.cu", CASE / "lto/scale.cu", cwd=folder)
    return folder


def dlink(project, tmp_path, *line, **options):
    nvcc = [project / "cuda/bin/nvcc", *TWO_ARCHITECTURES, "-dlink"]
    return run(*nvcc, *line, "-o", tmp_path / "out.o", cwd=project, **options)


def verdicts(folder):
    return [line.split("\t")[:2] for line in (folder / "verify.log").read_text().splitlines()]


def test_each_architecture_has_its_errors_and_its_map(project, tmp_path):
    assert "scale(float) (target: sm_80)" in dlink(project, tmp_path, "kernel.o", status=1).stderr
    dlink(project, tmp_path, "kernel.o", "scale.o", f"-Xnvlink=-Map={tmp_path}/app.map")
    for arch in ("sm_80", "sm_90"):
        assert arch in (tmp_path / f"app.{arch}.map").read_text()


def test_the_overlay_hands_over_to_its_toolkit(project, cuda13, tmp_path):
    line = ["kernel.o", "scale.o", "-Xnvlink=--emit-ptx"]
    assert "GPULD_STRICT" in dlink(project, tmp_path, *line, status=1).stderr
    done = run(project / "cuda/bin/nvlink", "-arch=sm_80", "--emit-ptx", "kernel.o", "scale.o", "-o", tmp_path / "out",
               cwd=project, env={"GPULD_STRICT": ""}, status=None)
    assert f"handing over to {(cuda13 / 'bin/nvlink').resolve()}" in done.stderr


def test_links_under_nvcc_are_verified(project, tmp_path):
    done = dlink(project, tmp_path, "kernel.o", "scale.o", env={"GPULD_VERIFY": tmp_path})
    assert (verdicts(tmp_path), done.stderr) == ([["equal", "nvlink"]] * 2, "")


def test_links_under_clang_are_verified(llvm, shims, tmp_path):
    build, env = Build(tmp_path, shims), {"GPULD_VERIFY": tmp_path}
    target = ["--offload-arch=gfx90a", "-fgpu-rdc", "--offload-new-driver"]
    build.clang(llvm, *HIP, *target, "-c", *GPU_SOURCES[:3])
    build.clang(llvm, *target, "--hip-link", "-no-hip-rt", "main.o", "util.o", "lib_used.o", build.mock(), env=env)
    assert "launch _Z5entryPi" in build.log("./a.out")
    # Separate compilation, in which lld leaves the kernel too few registers.
    build.clang(llvm, "--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-O2", "-x", "c",
                *sorted(CASE.glob("plain/*.c")), env=env)
    assert verdicts(tmp_path) == [["equal", "clang-linker-wrapper"], ["repaired", "ld.lld"]]
