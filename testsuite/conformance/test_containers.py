"""Each container crosses both ways between gpuld and the reference tools."""

import random
import shlex
import shutil

import pytest
import references
from support import require, run

CASE = references.CASES / "containers"
HOST = "host-x86_64-pc-linux-gnu"
TYPES = ["o", "bc", "gch", "ast", "i", "ii", "cui", "hipi", "d", "ll", "s"]
DEVICES = [f"{kind}-amdgcn-amd-amdhsa--{target}" for kind, target in [
    ("hip", "gfx906"), ("hipv4", "gfx90a:xnack+"), ("hip", "gfx90a:xnack-"), ("openmp", "gfx942:sramecc+:xnack-"),
    ("hipv4", "gfx11-generic")]]
HIP_SOURCE = """
extern "C" int hipLaunchKernel(...), hipSetupArgument(...), hipLaunchByPtr(...);
__attribute__((device)) int twice(int x) { return 2 * x; }
"""


@pytest.fixture
def work(tmp_path, monkeypatch):
    """The current folder, with the recorded inputs and their sources."""
    shutil.copytree(CASE / "recorded" / "inputs", tmp_path, dirs_exist_ok=True)
    shutil.copytree(CASE, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("recorded"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(params=["llvm19", "llvm"])
def any_llvm(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["cuda12", "cuda13"])
def any_cuda(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def ours(gpuld, work):
    """A folder with gpuld under the container tools' names and no other, so that nothing else is under test."""
    folder = work / "ours"
    folder.mkdir()
    for name in ["clang-offload-bundler", "clang-offload-packager", "llvm-offload-binary", "fatbinary"]:
        (folder / name).symlink_to(gpuld)
    return folder


def each(option, values):
    return [f"-{option}={value}" for value in values]


@pytest.mark.parametrize("seed", range(2 * len(TYPES)))
def test_random_bundles_cross(seed, any_llvm, ours, work):
    rng = random.Random(seed)
    targets = rng.sample(DEVICES, rng.randint(1, len(DEVICES))) + [HOST]
    rng.shuffle(targets)
    images = [rng.randbytes(rng.choice([0, 1, 99, 70000])) for _ in targets]
    names = [f"image{index}" for index in range(len(targets))]
    for name, image in zip(names, images, strict=True):
        (work / name).write_bytes(image)
    compress = seed >= len(TYPES)
    common = [f"-type={TYPES[seed % len(TYPES)]}", f"-targets={','.join(targets)}"]
    options = [f"-bundle-align={rng.choice([1, 8, 4096])}", *["-compress"] * compress]
    version = {"COMPRESSED_BUNDLE_FORMAT_VERSION": 2 if any_llvm == references.LLVM_19 else rng.choice([2, 3])}
    tools = [ours / "clang-offload-bundler", any_llvm / "bin/clang-offload-bundler"]

    bundles = []
    for writer, reader in [tools, tools[::-1]]:
        run(writer, *common, *options, *each("input", names), "-output=bundle", env=version)
        bundles.append((work / "bundle").read_bytes())
        outputs = [f"{name}.{len(bundles)}" for name in names]
        run(reader, *common, "-unbundle", "-input=bundle", *each("output", outputs))
        assert [(work / output).read_bytes() for output in outputs] == images
        listings = [sorted(run(tool, common[0], "-list", "-input=bundle").stdout.split()) for tool in tools]
        assert listings[0] == listings[1]
    assert bundles[0][:8] == bundles[1][:8] if compress else bundles[0] == bundles[1]


@pytest.mark.parametrize("compiler", ["cc", "clang"])
@pytest.mark.parametrize("functions", [0, 66000])
def test_bundled_objects_cross(compiler, functions, llvm, ours, work):
    """66000 functions need the ELF extensions for many sections."""
    (work / "many.s").write_text('.section .note.GNU-stack,""\n' + "".join(
        f'.section .text.f{index},"ax"\n.globl f{index}\nf{index}: .byte 0\n' for index in range(functions)))
    cc = require("cc") if compiler == "cc" else llvm / "bin/clang"
    run(cc, "-c", "many.s", "host.c")
    common = ["-type=o", f"-targets={DEVICES[0]},{HOST}"]
    tools = [ours / "clang-offload-bundler", llvm / "bin/clang-offload-bundler"]
    for writer, reader in [tools, tools[::-1]]:
        run(writer, *common, "-input=device-22.bc", "-input=many.o", "-output=both.o")
        run(reader, *common, "-unbundle", "-input=both.o", "-output=device", "-output=bare.o")
        assert (work / "device").read_bytes() == (work / "device-22.bc").read_bytes()
        assert b"__CLANG_OFFLOAD_BUNDLE__" not in (work / "bare.o").read_bytes()
        for file in ["both.o", "bare.o"]:
            assert run(llvm / "bin/llvm-nm", file).stdout == run(llvm / "bin/llvm-nm", "many.o").stdout
            run(llvm / "bin/clang", "-fuse-ld=lld", file, "host.o", "-o", "program")
            assert run("./program").stdout == "the host runs\n"


@pytest.mark.parametrize("flags", ["rc", "rcT"])
def test_archives_are_unbundled_as_by_the_reference(flags, any_llvm, ours, work):
    run(any_llvm / "bin/clang", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-c", "device.c")
    bundler = any_llvm / "bin/clang-offload-bundler"
    common = ["-type=o", f"-targets={HOST},{DEVICES[0]},{DEVICES[1]},{DEVICES[3]}"]
    run(bundler, *common, *each("input", ["host.o", "device-19.bc", "device.o", "one.txt"]), "-output=a.hip.o")
    run(bundler, *common, *each("input", ["two.txt", "device.o", "two.txt", "device.o"]), "-output=b.o", "-compress")
    run("ar", flags, "lib.a", "a.hip.o", "host.o", "b.o")
    for target in [f"{DEVICES[0]}:xnack+", DEVICES[1], DEVICES[2], DEVICES[3].replace("openmp", "hip")]:
        for tool, output in [(bundler, "theirs.a"), (ours / "clang-offload-bundler", "ours.a")]:
            run(tool, "-unbundle", "-type=a", f"-targets={target}", "-input=lib.a", f"-output={output}",
                "-allow-missing-bundles", "-hip-openmp-compatible", "-check-input-archive")
        assert (work / "ours.a").read_bytes() == (work / "theirs.a").read_bytes(), target


@pytest.mark.parametrize("flags", [
    "-c", "-E", "-S -emit-llvm -fgpu-rdc", "-c -emit-llvm -fgpu-rdc", "-c --cuda-device-only",
    "-c -fgpu-rdc --offload-new-driver"])
def test_clang_writes_the_same_file_through_gpuld(flags, any_llvm, ours, work):
    (work / "a.hip").write_text(HIP_SOURCE)
    command = [any_llvm / "bin/clang", "-nogpuinc", "-nogpulib", "-cuid=a", "--offload-arch=gfx90a:xnack+,gfx1100",
               *flags.split(), "a.hip"]
    run(*command, "-o", "theirs")
    assert str(ours) in run(*command, "-B", ours, "-o", "out", "-v").stderr
    assert (work / "out").read_bytes() == (work / "theirs").read_bytes()


def test_clang_19_reads_what_it_compressed_through_gpuld(llvm19, ours, work):
    (work / "a.hip").write_text(HIP_SOURCE)
    run(llvm19 / "bin/clang", "-B", ours, "-nogpuinc", "-nogpulib", "--offload-arch=gfx90a", "--cuda-device-only",
        "--offload-compress", "--offload-compression-level=9", "-c", "a.hip", "-o", "out")
    assert (work / "out").read_bytes().startswith(b"CCOB")
    assert "gfx90a" in run(llvm19 / "bin/clang-offload-bundler", "-list", "-type=o", "-input=out").stdout


@pytest.mark.parametrize("flags", [[], ["-flto"]])
def test_clang_23_packages_through_gpuld(flags, clang23, ours, work):
    (work / "a.hip").write_text(HIP_SOURCE)
    run(clang23 / "bin/clang", "-B", ours, "-nogpuinc", "-nogpulib", "--offload-arch=gfx90a", "-fgpu-rdc", *flags,
        "-c", "a.hip")
    run(ours / "llvm-offload-binary", "a.o", "--image=arch=gfx90a,kind=hip,file=a.bc")
    assert "_Z5twicei" in run(clang23 / "bin/clang", "-w", "-S", "-emit-llvm", "-o-", "a.bc").stdout


def test_offload_binaries_cross(any_llvm, ours, work):
    name = "clang-offload-packager" if any_llvm == references.LLVM_19 else "llvm-offload-binary"
    tools = [ours / name, any_llvm / "bin" / name]
    images = ["--image=file=device-19.bc,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip,note=a,note=b,empty=",
              "--image=file=90a.cubin,triple=nvptx64-nvidia-cuda,arch=sm_90a,kind=cuda",
              "--image=file=host.o,triple=x86_64-pc-linux-gnu,arch=,kind=openmp"]
    unpacked = []
    for writer, reader in [tools, tools[::-1]]:
        run(writer, "-o", "all.bin", *images)
        run(any_llvm / "bin/clang", "-c", "host.c", "-Xclang", "-fembed-offload-object=all.bin", "-o", "all.o")
        run("ar", "rc", "all.a", "all.o", "host.o")
        folder = work / f"unpacked{len(unpacked)}"
        folder.mkdir()
        run(reader, "../all.a", "--image=kind=hip,note=a,note=b", "--image=arch=sm_90a", cwd=folder)
        unpacked.append({file.name: file.read_bytes() for file in folder.iterdir()})
        run(reader, "all.o", "--archive", "--image=kind=openmp,file=main.a")
        assert run("ar", "t", "main.a").stdout.count("\n") == 1
    assert unpacked[0] == unpacked[1] and len(unpacked[0]) == 2


def test_an_unpacked_archive_has_an_index(ours, work):
    run("cc", "-c", "host.c")
    run(ours / "llvm-offload-binary", "-o", "all.bin", "--image=file=host.o,triple=host")
    run(ours / "llvm-offload-binary", "all.bin", "--archive", "-o", "main.a")
    run("cc", "main.a", "-o", "program")
    assert run("./program").stdout == "the host runs\n"


def fatbinary_arguments(cuda, *nvcc_arguments):
    """Runs nvcc, keeps its files, and returns what it passed to fatbinary but for the outputs."""
    log = run(cuda / "bin/nvcc", "--keep", "-v", *nvcc_arguments).stderr
    words = next(shlex.split(line)[2:] for line in log.splitlines() if line.startswith("#$ fatbinary"))
    return [word for word in words if not word.startswith(("--create", "--embedded-fatbin"))]


@pytest.mark.parametrize("flags", [
    "-c -arch=sm_80 -lineinfo",
    "-dc -G -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -gencode=arch=compute_100f,code=sm_100f",
    "-c -arch=sm_120 --compress-mode=size",
    "-dc -arch=sm_75 --compress-mode=speed"])
def test_fatbins_equal_those_of_nvcc(flags, any_cuda, ours, work):
    arguments = fatbinary_arguments(any_cuda, *flags.split(), "kernel.cu")
    results = []
    for tool in [ours / "fatbinary", any_cuda / "bin/fatbinary"]:
        run(tool, *arguments, "--create=plain.fatbin", "--embedded-fatbin=plain.c", "--compress=false")
        run(tool, *arguments, "--create=small.fatbin")
        # The C source is laid out as by CUDA 13.
        source = (work / "plain.c").read_text().replace(", 0x", ",0x")
        dump = run(any_cuda / "bin/cuobjdump", "-ptx", "-elf", "small.fatbin").stdout
        assert "fill" in dump
        results.append([(work / "plain.fatbin").read_bytes(), source, dump])
    assert results[0] == results[1]


def test_relocatable_ptx_equals_that_of_nvcc(cuda13, ours, work):
    run(cuda13 / "bin/nvcc", "-dc", "-no-compress", "-arch=sm_80", "-gencode=arch=compute_90,code=compute_90",
        "kernel.cu")
    arguments = fatbinary_arguments(cuda13, "-dlink", "-arch=sm_80", "-reloc-ptx", "kernel.o", "-o", "link.o")
    run(ours / "fatbinary", *arguments, "--create=out")
    run(cuda13 / "bin/fatbinary", *arguments, "--create=theirs")
    assert (work / "out").read_bytes() == (work / "theirs").read_bytes()


def test_nvlink_takes_lto_ir_from_our_fatbin(any_cuda, ours, work):
    arguments = fatbinary_arguments(any_cuda, "-dc", "-arch=lto_80", "kernel.cu")
    run(ours / "fatbinary", *arguments, "--create=ours.fatbin")
    for name in ["ours", "kernel"]:
        run(any_cuda / "bin/nvlink", "-arch=sm_80", "-dlto", f"-nvvmpath={any_cuda / 'nvvm'}", f"{name}.fatbin",
            "-o", f"{name}.cubin")
    assert b"_Z4fillPi" in (work / "ours.cubin").read_bytes()
    assert (work / "ours.cubin").read_bytes() == (work / "kernel.cubin").read_bytes()


def test_clang_compiles_cuda_through_gpuld(any_llvm, cuda_classic, ours, work):
    (work / "a.cu").write_text("__attribute__((device)) int value = 1;\n")
    command = [any_llvm / "bin/clang", f"--cuda-path={cuda_classic}", "-nogpuinc", "-nogpulib", "-w", "-c", "a.cu",
               "--offload-arch=sm_80,sm_90a", "--cuda-include-ptx=all", "-Xcuda-fatbinary", "--compress-all"]
    assert str(ours) in run(*command, "-B", ours, "-v").stderr
    dump = run(cuda_classic / "bin/cuobjdump", "-ptx", "-elf", "a.o").stdout
    assert dump.count("arch = sm_90a") == 2 and ".u32 value = 1;" in dump


def test_the_manual(run_docs, work):
    run_docs("docs/containers.md", cwd=work)
