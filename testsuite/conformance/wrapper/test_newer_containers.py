"""CUDA 13.5's fatbins, and HIP's SPIR-V images."""

import json
import re
import struct

import pytest
from support import run

SCALE = "__device__ float scale(float x) { return 2 * x; }\n"
KERNEL = "__device__ float scale(float);\n__global__ void k(float* p) { *p = scale(*p); }\n"
ARCHS = ["80", "90", "90a", "100", "120"]


@pytest.fixture(scope="module")
def images(cuda135, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    (folder / "b.cu").write_text(SCALE)
    (folder / "a.cu").write_text(KERNEL)
    run(cuda135 / "bin/nvcc", "-arch=sm_80", "-rdc=true", "-ptx", "a.cu", "b.cu", cwd=folder)
    for name, arch in [("a", "90"), *(("b", arch) for arch in ARCHS)]:
        run(cuda135 / "bin/ptxas", "-c", f"-arch=sm_{arch}", f"{name}.ptx", "-o", f"{name}{arch}.cubin", cwd=folder)
    (folder / "t.tilebc").write_bytes(b"\x7fTileIR\0\x0d\x05\x01\0" + bytes(range(101)))
    return folder


def headers(path):
    """Each entry's header, without the sizes that depend on the compressor."""
    data, start, found = path.read_bytes(), 16, []
    while start < len(data):
        header_size, padded_size = struct.unpack_from("<IQ", data, start + 4)
        found.append((data[start:start + 8] + data[start + 20:start + header_size]).hex(" ", 4))
        start += header_size + padded_size
    return found


@pytest.mark.parametrize("options", [[], ["-c", "-g", "--ident=b.cu", "--cmdline=-O2"], ["--compress-mode=speed"]])
def test_concatenated_entries_go_both_ways(gpuld, cuda135, images, options):
    line = ["-64", "--concat", *options, "--image3=kind=ptx,sm=80,file=b.ptx", "--image3=kind=ptx,sm=90,file=b.ptx"]
    line += [f"--image3=kind=elf,sm={arch},file=b{arch}.cubin" for arch in ARCHS]
    run(cuda135 / "bin/fatbinary", "--create=want.fatbin", *line, cwd=images)
    run(gpuld, "fatbin", "--create=got.fatbin", *line, cwd=images)
    assert headers(images / "got.fatbin") == headers(images / "want.fatbin")
    run(gpuld, "diff", "want.fatbin", "got.fatbin", cwd=images)
    run(cuda135 / "bin/nvlink", "-arch=sm_90", "a90.cubin", "got.fatbin", "-o", "want.cubin", cwd=images)
    run(gpuld, "link", "--no-repair", "-arch=sm_90", "a90.cubin", "want.fatbin", "-o", "got.cubin", cwd=images)
    run(gpuld, "diff", "want.cubin", "got.cubin", cwd=images)


@pytest.mark.parametrize("options", [[], ["--no-asm"], ["--device-c"], ["--link"]])
def test_tile_ir_and_any_architecture_give_what_fatbinary_gives(gpuld, cuda135, images, options):
    line = ["-64", "--compress=false", "--id-suffix=Alt", "--tileir-cmdline=-O2", *options]
    line += ["--image3=kind=tileir,sm=100,file=t.tilebc", "--image3=kind=ptx,sm=1000a,file=b.ptx"]
    run(cuda135 / "bin/fatbinary", "--embedded-fatbin=want.c", "--create=want.fatbin", *line, cwd=images)
    run(gpuld, "fatbin", "--embedded-fatbin=got.c", *line, cwd=images)
    got, want = (re.sub(r"#undef __CUDAFATBIN\w+|\s", "", (images / name).read_text()) for name in ["got.c", "want.c"])
    assert got == want
    listed = json.loads(run(gpuld, "inspect", "--json", "want.fatbin", cwd=images).stdout)["images"]
    assert [(image["format"], image["target"]) for image in listed] == [("tile-ir", "sm_100"), ("ptx", "sm_1000a")]


def test_a_tile_kernel_compiles_under_the_overlay(gpuld, cuda135, tmp_path):
    (tmp_path / "t.cu").write_text("#include <cuda_tile.h>\n__tile_global__ void t(float* p) { *p = 1.f; }\n")
    run(gpuld, "shims", f"--cuda-overlay={cuda135}", "overlay", cwd=tmp_path)
    line = ["-std=c++20", "--enable-tile", "-arch=sm_100", "-Xcompiler=-Werror", "-c", "t.cu"]
    run(tmp_path / "overlay/bin/nvcc", *line, cwd=tmp_path)
    listed = json.loads(run(gpuld, "inspect", "--json", "t.o", cwd=tmp_path).stdout)["images"]
    assert sorted(image["format"] for image in listed) == ["cubin", "cubin", "ptx", "tile-ir"]


def test_spirv_beside_a_real_processor_is_the_references(gpuld, llvm, shims, tmp_path):
    (tmp_path / "k.hip").write_text(
        "struct dim3 { unsigned x, y, z; };\n"
        'extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);\n'
        "__attribute__((global)) void run(int *p) { *p = 1; }\n")
    line = ["--offload-new-driver", "-nogpuinc", "-nogpulib", "-O1", "-cuid=k", "-use-spirv-backend",
            "--offload-arch=amdgcnspirv", "--offload-arch=gfx1201", "-c", "k.hip"]
    for name, options in [("want", []), ("got", ["-B", shims])]:
        run(llvm / "bin/clang", *options, *line, "-o", f"{name}.o", cwd=tmp_path)
        run(gpuld, "extract", f"{name}.o", "--arch=amdgcnspirv", "-o", name, cwd=tmp_path)
        assert "gfx1201" in run(gpuld, "inspect", f"{name}.o", cwd=tmp_path).stdout
    [want], [got] = (list((tmp_path / name).glob("*.spv")) for name in ["want", "got"])
    assert got.read_bytes() == want.read_bytes()
