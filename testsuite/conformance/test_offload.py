"""Whole programs, built once with the reference tools and once through the shims."""

import os
import re
import shutil

import pytest
import references
from offload import (CASE, GPU_SOURCES, HIP, OMP_RUNTIME, Build, assert_same_log, comgr_finds, exports_and_resources,
                     images, without_hashes)
from support import hsa_load, require, run

OMP = ["-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu", "-O1"]
HIP_LINK = ["--hip-link", "-no-hip-rt", "-fgpu-rdc", "-O1"]
OBJECTS = ["main.o", "util.o", "-L.", "-lx"]
MACHINE_CODE = ["-fgpu-rdc", "-fno-offload-lto", "-mllvm", "-amdgpu-enable-object-linking"]


@pytest.fixture(params=["llvm", "llvm19"])
def clang(request):
    return request.getfixturevalue(request.param)


def compile_openmp(build, clang, *flags):
    build.clang(clang, *OMP, *flags, "-c", CASE / "omp/util.cpp", "-x", "c", *sorted(CASE.glob("omp/*.c")))
    build.archive()


def test_openmp_runs_on_libomptarget(clang, shims, tmp_path):
    build = Build(tmp_path, shims)
    compile_openmp(build, clang)
    build.clang(clang, *OMP, "-nogpulib", *OBJECTS, *OMP_RUNTIME, "-o", "app")
    assert build.log("./app") == "121\n"
    build.clang(clang, *OMP, "-r", "main.o", "util.o", "lib_used.o", "-o", "sealed.o")
    build.run("cc", "sealed.o", *OMP_RUNTIME, "-lomptarget", "-lomp", "-o", "app")
    assert build.log("./app") == "121\n"
    assert build.replaced_tools() == []


@pytest.mark.parametrize("lto", [["-flto"], ["-flto=thin"], ["-foffload-lto"]])
def test_openmp_with_bitcode_for_the_host_or_the_device(llvm, shims, tmp_path, lto):
    build = Build(tmp_path, shims)
    compile_openmp(build, llvm, *lto)
    run(llvm / "bin/llvm-ranlib", "libx.a", cwd=tmp_path)
    build.clang(llvm, *OMP, *lto, "-fuse-ld=lld", "-Wl,--gc-sections", *OBJECTS, *OMP_RUNTIME, "-o", "app")
    assert build.log("./app") == "121\n"


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_sealed_objects_a_library_and_a_plug_in_share_a_process(llvm, shims, tmp_path, linker):
    require("mold")
    build = Build(tmp_path, shims)
    link = [*OMP, f"-fuse-ld={linker}"]
    parts = ["one", "two", "library", "plugin", "own"]
    for number, name in enumerate(parts, 1):
        build.clang(llvm, *OMP, "-fPIC", f"-DNAME={name}", f"-DNUMBER={number}", f"-cuid={name}", "-c", "-x", "c",
                    CASE / "parts/part.c", "-o", f"{name}.o")
    for name in ("one", "two"):
        build.clang(llvm, *link, "-r", f"{name}.o", "-o", f"{name}.sealed.o")
    link += ["-Wl,--gc-sections", *OMP_RUNTIME]
    for name in ("library", "plugin"):
        build.clang(llvm, *link, "-shared", f"{name}.o", "-o", f"{name}.so")
    build.clang(llvm, *link, "own.o", "one.sealed.o", "two.sealed.o", "./library.so", "-x", "c", CASE / "parts/main.c")
    assert build.log("./a.out") == "1 2 3 4 5\n"


def test_openmp_device_code_in_a_shared_library_is_out_of_reach(llvm, shims, tmp_path):
    build = Build(tmp_path, shims)
    compile_openmp(build, llvm, "-fPIC")
    build.clang(llvm, *OMP, "-shared", "lib_used.o", *OMP_RUNTIME, "-o", "libused.so")
    error = build.clang(llvm, *OMP, "main.o", "util.o", "-L.", "-lused", *OMP_RUNTIME, status=1).stderr
    assert "from_lib" in error and "only in the shared library ./libused.so" in error


@pytest.mark.parametrize("driver", [[], ["--offload-new-driver"], ["--offload-compress"]])
def test_hip_in_one_file(clang, shims, tmp_path, driver):
    def flow(build):
        build.clang(clang, *HIP, *driver, "--offload-arch=gfx90a:xnack+", "-c", CASE / "gpu/single.cu")
        build.run("c++", "single.o", build.mock(), "-o", "app")
        return build.log("./app")

    assert_same_log(flow, tmp_path, shims)


@pytest.mark.parametrize("driver", ["--no-offload-new-driver", "--offload-new-driver"])
def test_hip_with_relocatable_device_code(clang, gpuld, shims, tmp_path, driver):
    def flow(build):
        target = ["--offload-arch=gfx90a:xnack+", driver]
        build.clang(clang, *HIP, *target, "-fgpu-rdc", "-c", *GPU_SOURCES)
        build.archive()
        (build.folder / "host_only.c").write_text("int host_only;")
        build.run("cc", "-c", "host_only.c")
        build.clang(clang, *HIP_LINK, *target, "host_only.o", *OBJECTS, build.mock(), "-o", "app")
        return build.log("./app")

    [image] = images(gpuld, assert_same_log(flow, tmp_path, shims).folder / "app")
    hsa_load(image)


def test_hip_surfaces_textures_and_managed_variables(llvm, shims, tmp_path):
    def flow(build):
        target = ["--offload-arch=gfx90a", "--offload-new-driver"]
        build.clang(llvm, *HIP, *target, "-fgpu-rdc", "-c", CASE / "kinds/variables.cu", CASE / "gpu/util.cu")
        build.clang(llvm, *HIP_LINK, *target, "variables.o", "util.o", build.mock(), "-o", "app")
        log = build.log("./app")
        assert all(kind in log for kind in ("surface", "texture", "managed", "constant=1"))
        return log

    assert_same_log(flow, tmp_path, shims)


def test_hip_machine_code_for_two_processors(llvm, gpuld, shims, tmp_path):
    workload = tmp_path / "workload"
    run(references.TOOLS / "make-workload", "hip-fat", "small", workload)
    (tmp_path / "main.c").write_text("int main(void) {}")
    run("cc", "-c", "main.c", cwd=tmp_path)

    def flow(build):
        objects = sorted(workload.glob("obj/*.o"))
        build.clang(llvm, "--offload-link", tmp_path / "main.o", *objects, build.mock(), "-o", "app")
        return build.log("./app")

    program = assert_same_log(flow, tmp_path, shims).folder / "app"
    found = {comgr_finds(program, target) for target in ("gfx90a:xnack+", "gfx1100")}
    assert found == {image.read_bytes() for image in images(gpuld, program)}
    assert comgr_finds(program, "gfx942") == b""


def test_more_cuda_objects_than_the_reference_can_link(llvm, cuda13, gpuld, tmp_path):
    run(references.TOOLS / "make-workload", "cuda-fat", "large", "--objects", "2000", tmp_path)
    run(gpuld, "wrap", f"--linker-path={llvm / 'bin/ld.lld'}", "-shared", "@inputs.txt", "-o", "out.so", cwd=tmp_path)
    listed = run(cuda13 / "bin/cuobjdump", "-lelf", tmp_path / "out.so").stdout
    assert "sm_80" in listed and "sm_90" in listed
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(("linker", "section"), [("lld", "pinned"), ("lld", ".pinned"), ("mold", "pinned")])
def test_pinning_with_other_host_linkers(llvm, shims, tmp_path, linker, section):
    require("mold")
    build = Build(tmp_path, shims)
    source = f'__attribute__((section("{section}"))) static volatile char a[5000]; int main() {{ return a[0]; }}'
    (tmp_path / "main.c").write_text(source)
    build.run("cc", "-c", "main.c", CASE / "mock/pin.c")
    build.clang(llvm, "--offload-link", f"-fuse-ld={linker}", f"-Wl,--gc-sections,--pin={section}", "main.o", "pin.o")
    assert re.fullmatch(r"cudaHostRegister (\w+) 5000 0\ncudaHostUnregister \1\n", build.log("./a.out"))


def test_hip_on_an_aarch64_host(llvm, shims, tmp_path):
    compiler, qemu = require("aarch64-linux-gnu-gcc"), require("qemu-aarch64")
    emulated = [qemu, "-L", "/usr/aarch64-linux-gnu"]
    target = ["--target=aarch64-linux-gnu", "--offload-arch=gfx90a", "--offload-new-driver", "-nostdlib++"]

    def flow(build):
        build.clang(llvm, *HIP, *target, "-fgpu-rdc", "-c", CASE / "kinds/variables.cu", CASE / "gpu/util.cu")
        build.clang(llvm, *HIP_LINK, *target, "variables.o", "util.o", build.mock(compiler), "-o", "app")
        return build.log(*emulated, "./app")

    build = assert_same_log(flow, tmp_path, shims)
    (build.folder / "buffer.c").write_text('__attribute__((section("pinned"))) char buffer[5000];')
    build.run(compiler, "-c", "buffer.c", CASE / "mock/pin.c")
    build.clang(llvm, *HIP_LINK, *target, "-Wl,--pin=pinned", "variables.o", "util.o", "buffer.o", "pin.o",
                "./libmock.so", "-o", "app")
    log = build.log(*emulated, "./app")
    assert " 5000 0\n" in log and "hipHostUnregister" in log


@pytest.mark.parametrize("payload", [[], ["-fgpu-rdc"], MACHINE_CODE])
def test_clang_23(clang23, gpuld, shims, tmp_path, payload):
    build = Build(tmp_path, shims)
    sources = GPU_SOURCES if payload else [CASE / "gpu/single.cu"]
    build.clang(clang23, *HIP, "--offload-arch=gfx90a", *payload, "-c", *sources)
    build.started.clear()
    objects = [f"{source.stem}.o" for source in sources]
    build.clang(clang23, *HIP_LINK, "-nostdlib++", "--offload-arch=gfx90a", *objects, build.mock(), "-o", "app")
    log = build.log("./app")
    assert "managed 0 total" in log and "launch _Z5entry" in log and "UNREGISTERED" not in log
    [image] = images(gpuld, tmp_path / "app")
    hsa_load(image)
    compilers = [path for path in build.started[1:] if path.name.startswith(("clang-2", "llvm-lto2"))]
    assert bool(compilers) == (payload == ["-fgpu-rdc"])


def test_clang_23_machine_code_gets_the_resources_of_its_callees(clang23, gpuld, shims, tmp_path):
    def resources(name, payload):
        build = Build(tmp_path / name, shims)
        build.clang(clang23, *HIP, "--offload-arch=gfx90a", *payload, "-c", *sorted(CASE.glob("separate/*.cu")))
        build.clang(clang23, *HIP_LINK, "-nostdlib++", "--offload-arch=gfx90a", "kernel.o", "callee.o", build.mock())
        [image] = images(gpuld, build.folder / "a.out")
        hsa_load(image)
        return {key: int(value) for key, value in re.findall(r"\.(\w+): +(\d+)", exports_and_resources(image)[-1])}

    separate, whole = resources("separate", MACHINE_CODE), resources("whole", ["-fgpu-rdc"])
    assert separate["group_segment_fixed_size"] == whole["group_segment_fixed_size"] == 64 + 256
    assert separate["vgpr_count"] == whole["vgpr_count"] == 101
    assert separate["private_segment_fixed_size"] >= 256


@pytest.mark.parametrize("lto", [[], ["-foffload-lto"]])
def test_cuda_with_clang(llvm, cuda_classic, gpuld, shims, tmp_path, lto):
    toolkit = [f"--cuda-path={cuda_classic}", "-Wno-unknown-cuda-version", "-O1", *lto]

    def objects(build):
        build.clang(llvm, *toolkit, "--offload-arch=sm_80", "-fgpu-rdc", "-c", *GPU_SOURCES)

    def flow(build):
        build.clang(llvm, *toolkit, "--offload-link", *OBJECTS, build.mock(), "-o", "app",
                    env={"PATH": f"{cuda_classic / 'bin'}:{os.environ['PATH']}"})
        return build.log("./app")

    program = assert_same_log(flow, tmp_path, shims, objects).folder / "app"
    assert "sm_80.cubin" in run(cuda_classic / "bin/cuobjdump", "-lelf", program).stdout


@pytest.mark.parametrize("driver", ["--offload-new-driver", "--no-offload-new-driver"])
def test_cuda_with_clang_19(llvm19, cuda_classic, gpuld, shims, tmp_path, driver):
    toolkit = [f"--cuda-path={cuda_classic}", "-Wno-unknown-cuda-version"]
    path = {"PATH": f"{cuda_classic / 'bin'}:{os.environ['PATH']}"}

    def objects(build):
        build.clang(llvm19, *toolkit, "--offload-arch=sm_80", "-O1", "-fgpu-rdc", driver, "-c", *GPU_SOURCES)

    def flow(build):
        if driver == "--offload-new-driver":
            build.clang(llvm19, *toolkit, "--offload-link", *OBJECTS, build.mock(), "-o", "app", env=path)
        else:
            dlink = [gpuld, "dlink"] if build.shims else [cuda_classic / "bin/nvcc", "-dlink"]
            build.run(*dlink, "-arch=sm_80", *OBJECTS, "-o", "dlink.o")
            build.run("c++", "dlink.o", *OBJECTS, build.mock(), "-o", "app")
        return build.log("./app")

    assert_same_log(flow, tmp_path, shims, objects)


@pytest.mark.parametrize("arch", ["sm_80", "gfx90a"])
def test_openmp_for_a_gpu(llvm, cuda_classic, shims, tmp_path, arch):
    flags = ["-fopenmp", f"--offload-arch={arch}", "-nogpulib", "-O1", f"--cuda-path={cuda_classic}", "-w"]

    def flow(build):
        build.clang(llvm, *flags, "-c", "-x", "c", CASE / "parts/region.c", CASE / "parts/device_runtime.c")
        build.run("cc", "-c", CASE / "mock/omp.c")
        build.clang(llvm, "--offload-link", f"--cuda-path={cuda_classic}", "region.o", "device_runtime.o", "omp.o",
                    env={"PATH": f"{cuda_classic / 'bin'}:{os.environ['PATH']}"})
        log = build.log("./a.out")
        assert "image ELF" in log and "entry counter size=4" in log
        return log

    assert_same_log(flow, tmp_path, shims)


@pytest.fixture(params=["cuda13", "cuda12"])
def toolkits(request, gpuld, tmp_path):
    """For a Build, the toolkit whose nvcc it is to use."""
    toolkit = request.getfixturevalue(request.param)
    run(gpuld, "shims", f"--cuda-overlay={toolkit}", tmp_path / "overlay")
    return lambda build: tmp_path / "overlay" if build.shims else toolkit


def test_nvcc_in_an_overlay_and_dlink(toolkits, gpuld, shims, tmp_path):
    def link(build, *dlink):
        build.run(*dlink, "-arch=sm_80", *OBJECTS, "-o", "dlink.o")
        build.run("c++", "main.o", "util.o", "dlink.o", "libx.a", build.mock(), "-o", "app")
        return build.log("./app")

    def objects(build):
        build.run(toolkits(build) / "bin/nvcc", "-arch=sm_80", "-dc", *GPU_SOURCES)

    build = assert_same_log(lambda it: link(it, toolkits(it) / "bin/nvcc", "-dlink"), tmp_path, shims, objects)
    expected = build.log("./app")
    assert link(build, gpuld, "dlink") == expected
    [ours], [theirs] = (images(gpuld, tmp_path / side / "dlink.o") for side in ("gpuld", "reference"))
    run(references.TOOLS / "cubin-diff", theirs, ours)


def test_dlink_for_an_aarch64_host(llvm, cuda_classic, gpuld, tmp_path):
    compiler, build = require("aarch64-linux-gnu-gcc"), Build(tmp_path)
    build.clang(llvm, "--target=aarch64-linux-gnu", "--no-offload-new-driver", "-fgpu-rdc", "--offload-arch=sm_80",
                "-nocudainc", "-nocudalib", f"--cuda-path={cuda_classic}", "-w", "-c", CASE / "parts/bare.cu")
    build.run(gpuld, "dlink", "bare.o", "-o", "dlink.o")
    build.run(compiler, "bare.o", "dlink.o", build.mock(compiler))
    log = build.log(require("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", "./a.out")
    assert log.splitlines() == ["fatbin 0 magic=466243b1 version=2 prelinked=1 head=50ed55ba",
                                "function 0 _Z5entryv limit=-1", "end 0", "unregister 0"]


def test_cmake_in_an_overlay(cuda13, gpuld, shims, tmp_path):
    run(gpuld, "shims", f"--cuda-overlay={cuda13}", tmp_path / "overlay")
    build = Build(tmp_path / "build", shims)
    settings = [f"COMPILER={tmp_path}/overlay/bin/nvcc", "ARCHITECTURES=80", "RUNTIME_LIBRARY=None",
                f"STANDARD_LIBRARIES={build.mock()}"]
    build.run(require("cmake"), "-S", CASE / "gpu", "-B", ".", *(f"-DCMAKE_CUDA_{it}" for it in settings))
    build.run("cmake", "--build", ".")
    assert build.log("./app") == without_hashes((CASE / "recorded/nvcc/log").read_text())
    assert build.replaced_tools() == []
