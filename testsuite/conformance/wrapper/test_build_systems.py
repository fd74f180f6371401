"""The CMake package, the Bazel rule, and what nvcc makes of the overlay's outputs.

test_install.py takes the package from a real release archive.
"""

import shutil

import pytest
import references
from offload import CASE, Build
from support import require, run

FILES = references.ROOT / "wrapper/build-systems"


@pytest.fixture
def prefix(gpuld, tmp_path):
    folder = tmp_path / "the prefix"
    shutil.copytree(FILES, folder / "lib/cmake/gpuld")
    (folder / "bin").mkdir()
    (folder / "bin/gpuld").symlink_to(gpuld)
    return folder


@pytest.mark.parametrize(("compiler", "generator"), [("nvcc", "Ninja"), ("clang", "Unix Makefiles")])
def test_cmake(prefix, llvm, cuda13, tmp_path, compiler, generator):
    source, build = tmp_path / "the source/across", Build(tmp_path)
    for name in "across", "gpu":
        shutil.copytree(CASE / name, source.parent / name)
    tools = {"nvcc": [f"-DCMAKE_CUDA_COMPILER={cuda13}/bin/nvcc", "-DCMAKE_CUDA_ARCHITECTURES=80"],
             "clang": [f"-DCMAKE_CXX_COMPILER={llvm}/bin/clang++", "-DWITH_CLANG=ON"]}[compiler]
    build.run("cmake", source, "-B", "the build", "-G", generator, *tools, f"-DCMAKE_PREFIX_PATH={prefix}",
              f"-DRUNTIME={build.mock()}", "-DREGISTERS=255")

    def make(status=0):
        done = build.run("cmake", "--build", "the build", status=None)
        assert bool(done.returncode) == bool(status), done.stdout + done.stderr
        return done.stdout + done.stderr

    assert "warning" not in make()
    log = build.log("the build/app")
    assert "launch _Z8from_topPi" in log and "launch _Z9from_basePi" in log and "UNREGISTERED" not in log
    assert "from_base" in (tmp_path / "the build/app.map").read_text()
    assert "Linking" not in make()
    (source / "layout.ld").write_text('ASSERT(0, "the script was read again")')
    assert "the script was read again" in make(status=1)
    (source / "layout.ld").write_text("/* nothing */")
    build.run("cmake", "the build", "-DREGISTERS=1")
    assert "over budget: KERNEL_REGISTERS('from_*') <= 1" in make(status=1)


def test_cmake_with_installed_libraries(prefix, cuda13, tmp_path):
    build = Build(tmp_path)
    build.run("cmake", CASE / "installed", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}",
              f"-DCMAKE_INSTALL_PREFIX={prefix}", f"-DCMAKE_CUDA_COMPILER={cuda13}/bin/nvcc",
              "-DCMAKE_CUDA_ARCHITECTURES=80", "-DCMAKE_BUILD_TYPE=Release")
    build.run("ninja", "-C", "build", "install")
    build.run("cmake", "build", "-DIMPORT=ON")
    assert "warning" not in build.run("ninja", "-C", "build").stdout
    done = build.run("build/app", env={"LD_PRELOAD": build.mock()})
    assert "launch _Z6parentv" in done.stdout and "UNREGISTERED" not in done.stdout and done.stderr == ""


def test_bazel(gpuld, tmp_path):
    """Bazel's actions get an empty environment, so no toolkit is in their reach."""
    workspace = shutil.copytree(CASE / "bazel", tmp_path / "workspace")
    for file in FILES / "gpuld.bzl", CASE / "mock/rt.c":
        shutil.copy(file, workspace)
    (workspace / "gpuld").symlink_to(gpuld)
    for flow in "nvcc", "hip":
        shutil.copytree(CASE / "recorded" / flow, workspace / flow)
    said = run(require("bazel"), "--batch", f"--output_user_root={tmp_path / 'root'}", "build", "--keep_going",
               "--experimental_repository_disable_download", "--nosandbox_debug", "//:all", cwd=workspace, status=1)
    assert "too many registers" in said.stderr
    for flow in "nvcc", "hip":
        assert "launch _Z5entryPi" in run(workspace / f"bazel-bin/{flow}_app").stdout


def test_the_overlay_hands_the_host_compiler_a_large_image_as_a_file(gpuld, llvm, cuda13, tmp_path):
    build, odd = Build(tmp_path), tmp_path / "t\u00e9mp dir"
    odd.mkdir()
    build.run(gpuld, "shims", f"--cuda-overlay={cuda13}", "overlay")
    build.run("sh", "-c", f'mkdir cached; ln -s {require("ccache")} cached/g++')
    cache = {"CCACHE_DIR": tmp_path / "cache", "CCACHE_SLOPPINESS": "incbin"}
    cached = ["-ccbin=cached/g++", "-keep", "-keep-dir", odd.name]

    def check(value, *options, env=None):
        build.run("overlay/bin/nvcc", "-arch=sm_80", "-dlink", f"{value}.o", *options, "-o", "dlink.o", env=env)
        build.run("c++", "-shared", "-flto", "-Wl,--whole-archive", "dlink.o", "-Wl,--no-whole-archive", f"{value}.o",
                  "-o", "out.so")
        build.run(gpuld, "dlink", f"{value}.o", "-cubin", "-o", "expected")
        assert (tmp_path / "expected").read_bytes() in (tmp_path / "out.so").read_bytes()

    for value in 1, 2:
        (tmp_path / "a.cu").write_text(f"__device__ int data[1 << 15] = {{{value}}};")
        build.run(cuda13 / "bin/nvcc", "-arch=sm_80", "-dc", "-Xcompiler=-fPIC", "a.cu", "-o", f"{value}.o")
    for options in [], [f"-ccbin={llvm}/bin/clang++", "-allow-unsupported-compiler"], ["-Xcompiler=-flto"]:
        check(1, "-Xcompiler=-fPIC", *options, env={"TMPDIR": odd})
        assert list(odd.iterdir()) == []
    for value in 1, 2:
        check(value, "-Xcompiler=-fPIC", *cached, env=cache)
    assert (odd / "dlink.fatbin.c").stat().st_size < 4096 < (odd / "dlink.fatbin.bin").stat().st_size
