"""Device code that others wrote, linked by nvlink and by gpuld in its default mode."""

import os
import re
import shutil

import cubin_compare
import pytest
import references
from support import require, run

EVERY_TARGET = bool(os.environ.get("GPULD_EVERY_TARGET"))
ET_REL = b"\x01\x00"


def differences(gpuld, toolkit, arch, arguments, folder):
    run(toolkit / "bin/nvlink", f"-arch={arch}", *arguments, "-o", "reference.cubin", cwd=folder)
    run(gpuld, "link", f"-arch={arch}", *arguments, "-o", "gpuld.cubin", cwd=folder)
    return cubin_compare.differences(folder / "reference.cubin", folder / "gpuld.cubin", arch)[:10]


def assert_none(differences):
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)


def is_relocatable(cubin):
    with open(cubin, "rb") as file:
        return file.read(18)[16:] == ET_REL


# nvlink takes a minute for all of NCCL on sm_120.
@pytest.mark.parametrize("arch", ["sm_90", *(["sm_75", "sm_80", "sm_100", "sm_120"] if EVERY_TARGET else [])])
def test_nccl(arch, gpuld, cuda13, nccl, tmp_path):
    """The released library still holds the cubins from which it was linked."""
    extracted = run(gpuld, "extract", "--arch", arch, nccl / "lib/libnccl.so.2", cwd=tmp_path).stdout.split()
    inputs = [name for name in extracted if name.endswith(".cubin") and is_relocatable(tmp_path / name)]
    assert len(inputs) == 127
    assert_none(differences(gpuld, cuda13, arch, inputs, tmp_path))
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_nvshmem(arch, gpuld, cuda13, nvshmem, tmp_path):
    run(cuda13 / "bin/nvcc", "-dc", f"-arch={arch}", f"-I{nvshmem / 'include'}",
        references.CASES / "real-code/nvshmem.cu", cwd=tmp_path)
    # In nvcc's order: the libraries come first.
    arguments = [f"-L{nvshmem / 'lib'}", "-lnvshmem_device", f"-L{cuda13 / 'lib'}", "nvshmem.o", "-lcudadevrt"]
    assert_none(differences(gpuld, cuda13, arch, arguments, tmp_path))
    assert "transfer" in run("readelf", "-SW", tmp_path / "gpuld.cubin").stdout, "nothing of the library was linked"


def caller(result, name, parameters):
    """PTX that has __constant__ data, and calls one function. Its arguments stay unset, since it never runs."""
    slots = [*re.findall(r"\.param[^,]*", parameters), *re.findall(r"\.param[^)]*", result)]
    names = [re.search(r"(\w+)(\[\d+\])?\s*$", slot)[1] for slot in slots]
    returned = f"({names.pop()}), " if result else ""
    return f""".version 8.8
        .target sm_80
        .address_size 64
        .visible .const .align 4 .b8 table[400];
        .extern .func {result} {name}({parameters});
        .visible .entry run() {{ {"".join(f"{slot}; " for slot in slots)} call {returned}{name}, ({", ".join(names)}); }}"""


PAIRS = [(version, arch) for version in ("12.9", "13.0", "13.5") for arch in ("sm_80", "sm_90", "sm_120")]


# Every fourth pair gives each toolkit another architecture. The names and parameters come from the archive's own PTX.
@pytest.mark.parametrize(("version", "arch"), PAIRS if EVERY_TARGET else PAIRS[::4])
def test_each_entry_point_of_the_device_runtime(version, arch, gpuld, tmp_path):
    toolkit = references.cuda(version)
    archive = require(toolkit / "lib/libcudadevrt.a")
    signatures = re.findall(r"^\.visible \.func\s+(\([^)]*\))?\s*(\w+)\(([^)]*)\)\s*\{",
                            run(toolkit / "bin/cuobjdump", "-ptx", archive).stdout, re.M)
    entry_points = {name: (result, name, parameters) for result, name, parameters in signatures}
    assert len(entry_points) > 40 and "__cudaCDP2MemcpyAsync" in entry_points
    problems = []
    for name, signature in entry_points.items():
        (tmp_path / f"{name}.ptx").write_text(caller(*signature))
        run(toolkit / "bin/ptxas", "-c", f"-arch={arch}", f"{name}.ptx", "-o", f"{name}.cubin", cwd=tmp_path)
        arguments = [f"{name}.cubin", f"-L{archive.parent}", "-lcudadevrt"]
        problems += [f"{name}: {line}" for line in differences(gpuld, toolkit, arch, arguments, tmp_path)]
    assert_none(problems)
