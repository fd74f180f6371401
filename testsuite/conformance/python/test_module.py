"""Each function of the module against its command, and what is particular to Python."""

import json
import mmap
import os
import pickle
import re
import shutil
import threading

import pytest
import references
from support import require, run

SAXPY = references.ROOT / "wrapper/examples/saxpy"
RECORDED = references.CASES / "offload/recorded"
OBJECTS = "main.o", "util.o", "lib_used.o"


def read(folder, *names):
    return {name: (folder / name).read_bytes() for name in names}


@pytest.fixture
def written(gpuld, tmp_path):
    """What the command writes."""

    def write(folder, *line):
        run(gpuld, *line, "-o", tmp_path / "expected", cwd=folder)
        return (tmp_path / "expected").read_bytes()

    return write


def test_an_input_takes_any_form(module, written):
    objects = read(SAXPY, "kernel.o", "scale.o")
    kernel, scale = objects.values()
    expected = written(SAXPY, "link", "-shared", *objects)
    for inputs in objects, objects.items(), [kernel, ("b", scale)], iter([bytearray(kernel), memoryview(b"." + scale)[1:]]):
        image = module.link(inputs)
        assert type(image) is bytes and image == expected
    assert module.link(scale) == module.link(("b", scale)) == module.link([scale])
    with open(SAXPY / "scale.o", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        assert module.link(mapped) == module.link((SAXPY / "scale.o", mapped)) == module.link(scale)


@pytest.mark.parametrize(("inputs", "flags", "error"), [
    (["a.o"], [], TypeError), ("a.o", [], TypeError), ([SAXPY], [], TypeError), ([3], [], TypeError),
    ([b""], "-r", TypeError), ([b""], ["-r\0"], ValueError), ({"a\0": b""}, [], ValueError),
])
def test_a_wrong_argument_is_pythons_usual_error(module, inputs, flags, error):
    with pytest.raises(error):
        module.link(inputs, flags=flags)


def test_containers_and_offload_links(module, written, tmp_path):
    images = {"saxpy.hsaco": module.link(read(SAXPY, "kernel.o", "scale.o")),
              "saxpy.cubin": module.link(read(SAXPY, "kernel.cubin", "scale.cubin"))}
    for pack, (name, image) in zip((module.bundle, module.fatbin), images.items(), strict=True):
        assert image in pack([image]) and len(pack({name: image}, compress=True)) < len(image)
    hip, nvcc = RECORDED / "hip", RECORDED / "nvcc"
    assert module.wrap(read(hip, *OBJECTS), flags=["--build-id"], compress=True) == \
        written(hip, "wrap", "--emit-object", "--device-linker=--build-id", "--compress", *OBJECTS)
    assert module.dlink(read(nvcc, *OBJECTS), dlink_flags=["-arch=sm_80,sm_86"]) == \
        written(nvcc, "dlink", "-arch=sm_80,sm_86", *OBJECTS)


def test_reports(module, gpuld, tmp_path):
    image = {"image": module.link(read(SAXPY, "kernel.cubin", "scale.cubin"))}
    (tmp_path / "image").write_bytes(image["image"])
    (tmp_path / "b.ld").write_text(budget := 'ASSERT(KERNEL_REGISTERS(*) <= 4, "too many")')
    verdict = module.check(image, flags=["-T", "b.ld"], files={"b.ld": budget})
    located = module.locate(*image.items(), ["saxpy+0x20"])
    for report, line in [(module.inspect(image, flags=["--top=1"]), "inspect image --top=1"),
                         (verdict, "check image -T b.ld"), (located, "where image saxpy+0x20")]:
        shown = run(gpuld, *line.split(), "--json", cwd=tmp_path, status=None).stdout
        assert report.json == shown and json.loads(shown) in (report.data, *report.data)
        assert "saxpy" in str(report)
    assert not verdict and module.check(image, flags=["-Tb.ld"], files={"b.ld": budget.replace("4", "64")})
    partly = module.locate(image["image"], ["nowhere", "saxpy"])
    assert len(partly.data) == 2 and ["nowhere" in error.text for error in partly.diagnostics] == [True]


def test_slim(module, written):
    folder = references.CASES / "first-release/recorded"
    (library,) = read(folder, "libhip.so").items()
    smaller, report = module.slim_with_report(library)
    assert smaller == module.slim(library[1]) == written(folder, "slim", "libhip.so")
    assert report.data and report.text


def test_an_error_holds_the_diagnostics(module):
    with pytest.raises(module.Error, match="^error: undefined.*scale") as caught:
        module.link(read(SAXPY, "kernel.cubin"))
    (error,) = pickle.loads(pickle.dumps(caught.value)).diagnostics
    assert (error.severity, error.code, error.symbol, error.file) == ("error", "undefined-symbol", "scale", "kernel.cubin")
    assert "kernel.cubin" in error.notes[0]

    too_large = read(references.CASES / "amdgpu-beyond/object-linking-too-much-lds/objects", "a.o", "b.o")
    with pytest.raises(module.Error) as caught:
        module.link_with_map(too_large)
    assert caught.value.map.data["kernels"]
    with pytest.raises(module.Error, match="writes a file"):
        module.link(too_large, flags=["-o", "out"])


def test_a_warning_points_at_the_caller(module):
    with pytest.warns(module.DiagnosticWarning, match="nowhere") as caught:
        module.link(read(SAXPY, "kernel.o", "scale.o"), flags=["-e", "nowhere"])
    assert (caught[0].filename, caught[0].message.diagnostic.code) == (__file__, "undefined-symbol")


def test_without_a_toolchain_no_call_opens_a_file_or_starts_a_process(installed, tmp_path):
    script = f"""
import contextlib, gpuld, os, pathlib
def read(folder, pattern):
    return {{path.name: path.read_bytes() for path in pathlib.Path(folder).glob(pattern)}}
cubins, hip, nvcc = read("{SAXPY}", "*.cubin"), read("{RECORDED}/hip", "*.o"), read("{RECORDED}/nvcc", "*.o")
os.access("start", os.F_OK)
image = gpuld.link(cubins, flags=["--cache-dir=cache"])
gpuld.fatbin(image), gpuld.wrap(hip), gpuld.slim(gpuld.dlink(nvcc, compress=True))
gpuld.inspect(image), gpuld.locate(image, ["saxpy"]), gpuld.check(image, flags=["-Ta"], files={{"a": 'ASSERT(1, "")'}})
with contextlib.suppress(gpuld.Error):
    gpuld.link(b".version 8.0\\n.target sm_80\\n")
os.access("end", os.F_OK)
"""
    run(require("strace"), "--follow-forks", "--output=calls", "--trace=%file,execve,fork,vfork",
        installed / "from-file/bin/python", "-Wignore", "-c", script, cwd=tmp_path)
    calls = (tmp_path / "calls").read_text().split('"start"')[1].split('"end"')[0]
    paths = re.findall(r'^[^"\n]*"([^"]+)"', calls, re.M)
    # Counting the cores reads those.
    assert [path for path in paths if not path.startswith(("/proc/", "/sys/"))] == []
    assert "fork" not in calls


def test_the_interpreter_runs_during_a_call(module, tmp_path):
    """The link waits for its compiler, which waits for this thread. With the lock held it would time out."""
    os.mkfifo(tmp_path / "pipe")
    ptxas = tmp_path / "ptxas"
    ptxas.write_text(f"#!/bin/sh\ntimeout 60 cat {tmp_path}/pipe >output.cubin\n")
    ptxas.chmod(0o755)
    feeder = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[(SAXPY / "scale.cubin").read_bytes()], daemon=True)
    feeder.start()
    inputs = [(SAXPY / "kernel.cubin").read_bytes(), b".version 8.0\n.target sm_80\n.address_size 64\n"]
    assert module.link(inputs, toolchain=module.Toolchain(ptxas=ptxas)) == module.link(read(SAXPY, "kernel.cubin", "scale.cubin"))


def test_bitcode_and_lto_ir_with_the_real_compilers(module, written, llvm, cuda13, tmp_path):
    for name in "kernel.cu", "scale.cu", "parent.cu":
        shutil.copy(references.CASES / "offload/lto" / name, tmp_path)
    run(cuda13 / "bin/nvcc", "-arch=sm_80", "-dc", "-dlto", "kernel.cu", "scale.cu", "parent.cu", cwd=tmp_path)
    (runtime,) = cuda13.glob("targets/*/lib/libcudadevrt.a")
    objects = read(tmp_path, "kernel.o", "scale.o", "parent.o")
    inputs, flags = objects | {runtime.name: runtime.read_bytes()}, ["-arch=sm_80", "-dlto"]
    with pytest.raises(module.Error, match="holds LTO IR"):
        module.dlink(inputs, dlink_flags=flags)
    assert module.dlink(inputs, dlink_flags=flags, toolchain=module.Toolchain(cuda=cuda13)) == \
        written(tmp_path, "dlink", *flags, f"--cuda-path={cuda13}", *objects)

    run(llvm / "bin/clang", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "-O2", "-flto", "-c",
        *SAXPY.glob("*.cl"), cwd=tmp_path)
    objects, flags = read(tmp_path, "kernel.o", "scale.o"), ["-plugin-opt=mcpu=gfx1100", "--lto-partitions=2"]
    for compiler in llvm / "bin/llvm-lto2", llvm / "bin/clang":
        assert module.link(objects, flags=flags, toolchain=module.Toolchain(llvm=compiler)) == \
            written(tmp_path, "link", "-shared", *flags, f"--llvm={compiler}", *objects)
