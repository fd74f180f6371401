"""`gpuld dump`, `diff`, `inspect` and `extract` against independent readers of the same files."""

import json
import random
import re
import struct
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

import pytest
import references
from support import require, run

SOURCES = references.CASES / "inspect"
BUILT = SOURCES / "built"


@pytest.fixture
def oracle(monkeypatch, capsys):
    """Runs hsaco-diff or cubin-diff in this process, and returns whether it finds two files equal."""

    def are_equal(tool, a, b):
        module = ModuleType("oracle")
        SourceFileLoader("oracle", str(references.TOOLS / tool)).exec_module(module)
        monkeypatch.setattr(sys, "argv", [tool, str(a), str(b)])
        status = module.main(sys.argv[1:]) if tool == "hsaco-diff" else module.main()
        capsys.readouterr()
        return status == 0

    return are_equal


@pytest.mark.parametrize("name, tool", [("kernels.hsaco", "hsaco-diff"), ("kernels.cubin", "cubin-diff")])
def test_a_changed_byte_counts_exactly_when_it_has_a_meaning(gpuld, oracle, tmp_path, name, tool):
    original, changed = BUILT / name, tmp_path / name
    expected = run(gpuld, "dump", original).stdout
    generator, verdicts = random.Random(1), set()
    for _ in range(150):
        data = bytearray(original.read_bytes())
        offset = generator.randrange(len(data))
        data[offset] ^= 1 << generator.randrange(8)
        changed.write_bytes(data)
        dumped, compared = run(gpuld, "dump", changed, status=None), run(gpuld, "diff", original, changed, status=None)
        if dumped.returncode:
            assert (dumped.returncode, compared.returncode) == (1, 2), dumped.stderr
            continue
        is_equal = oracle(tool, original, changed)
        assert (dumped.stdout == expected, compared.returncode == 0) == (is_equal, is_equal), f"{offset:#x}\n{compared.stdout}"
        verdicts.add(is_equal)
    assert verdicts == {True, False}


def with_symbols_shuffled(cubin, generator):
    """The same cubin with its local symbols in another order, and every reference to them adjusted."""
    data = bytearray(cubin)
    (table,), (count,) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<H", data, 60)
    sections = [(at, *struct.unpack_from("<4xIQ8xQQ4xI", data, at)) for at in range(table, table + 64 * count, 64)]
    _, _, _, symbols, _, local_count = next(section for section in sections if section[1] == 2)
    moved = dict(zip(range(1, local_count), generator.sample(range(1, local_count), local_count - 1), strict=True))
    for old, new in moved.items():
        data[symbols + 24 * new:symbols + 24 * new + 24] = cubin[symbols + 24 * old:symbols + 24 * old + 24]
    references_at = []
    for header, kind, flags, start, size, _ in sections:
        stride, first = {4: (24, 12), 9: (16, 12), 0x70000001: (4, 0), 0x70000002: (8, 0)}.get(kind, (1, size))
        references_at += [*range(start + first, start + size, stride), *([header + 44] if flags & 4 else [])]
        at = start
        while kind == 0x70000000 and at < start + size:
            form, attribute, length = struct.unpack_from("<BBH", data, at)
            references_at += [at + 4] if attribute in (0x0A, 0x11, 0x12, 0x2F) else []
            at += 4 + (length if form == 4 else 0)
    for at in references_at:
        (index,) = struct.unpack_from("<H", data, at)
        struct.pack_into("<H", data, at, moved.get(index, index))
    return data


def test_namesakes_dump_alike_in_any_order(gpuld, oracle, tmp_path):
    original, shuffled = BUILT / "kernels.cubin", tmp_path / "shuffled"
    expected = run(gpuld, "dump", original).stdout
    assert "#2" in expected
    for seed in range(8):
        shuffled.write_bytes(with_symbols_shuffled(original.read_bytes(), random.Random(seed)))
        assert oracle("cubin-diff", original, shuffled)
        assert run(gpuld, "dump", shuffled).stdout == expected
        assert "order of .symtab" in run(gpuld, "diff", "--order", original, shuffled, status=1).stdout


def inspect(gpuld, file):
    return json.loads(run(gpuld, "inspect", "--json", file).stdout)


@pytest.mark.parametrize("toolkit", ["cuda12", "cuda13"])
def test_agrees_with_cuobjdump(gpuld, request, tmp_path, toolkit):
    cuda = request.getfixturevalue(toolkit)
    targets = ["-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_80,code=[sm_80,compute_80]"]
    run(cuda / "bin/nvcc", "-c", *targets, "-Xfatbin=--compress-all", SOURCES / "kernels.cu", cwd=tmp_path)
    images = inspect(gpuld, tmp_path / "kernels.o")["images"]
    assert sorted((image["format"], image["target"]) for image in images) == [("cubin", "sm_80"), ("cubin", "sm_90a"), ("ptx", "sm_80")]
    usage = run(cuda / "bin/cuobjdump", "-res-usage", tmp_path / "kernels.o").stdout
    expected = re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+)", usage)
    kernels = [kernel for image in images if image["format"] == "cubin" for kernel in image["kernels"]]
    assert sorted(tuple(str(kernel[key]) for key in ("name", "registers", "stack", "shared")) for kernel in kernels) == sorted(expected)
    run(cuda / "bin/cuobjdump", "-xelf", "all", "kernels.o", cwd=tmp_path)
    run(gpuld, "extract", "kernels.o", "-o", "ours", cwd=tmp_path)
    ours, theirs = ({path.read_bytes() for path in tmp_path.glob(pattern)} for pattern in ("ours/*.cubin", "*.cubin"))
    assert ours == theirs


def test_agrees_with_the_bundler_and_llvm_readelf(gpuld, llvm, tmp_path):
    bundle, entry = BUILT / "compressed.hipfb", "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+"
    run(llvm / "bin/clang-offload-bundler", "--unbundle", "--type=o", f"--input={bundle}", f"--targets={entry}",
        f"--output={tmp_path / 'theirs'}")
    ours = run(gpuld, "extract", bundle, "--arch", "gfx90a", cwd=tmp_path).stdout.strip()
    assert (tmp_path / ours).read_bytes() == (tmp_path / "theirs").read_bytes()
    notes = run(llvm / "bin/llvm-readelf", "--notes", tmp_path / "theirs").stdout
    expected = re.findall(r"\.sgpr_count: +(\d+).*?\.symbol: +(\w+)\.kd.*?\.vgpr_count: +(\d+)", notes, re.S)
    [image] = inspect(gpuld, tmp_path / ours)["images"]
    assert {(str(kernel["sgprs"]), kernel["name"], str(kernel["registers"])) for kernel in image["kernels"]} == set(expected)


REGION = "int main(void) {\n  int x = 1;\n#pragma omp target map(x)\n  x++;\n  return x;\n}\n"


def test_finds_the_image_in_an_openmp_program(gpuld, llvm, tmp_path):
    (tmp_path / "main.c").write_text(REGION)
    run(llvm / "bin/clang", "-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu", f"-L{llvm / 'lib'}", "main.c", cwd=tmp_path)
    [image] = inspect(gpuld, tmp_path / "a.out")["images"]
    assert (image["format"], image["target"], len(image["kernels"])) == ("elf", "x86_64-pc-linux-gnu", 1)


def test_finds_the_image_in_a_gcc_program(gpuld, tmp_path):
    require("x86_64-linux-gnu-accel-amdgcn-amdhsa-gcc-12")
    (tmp_path / "main.c").write_text(REGION)
    run("gcc-12", "-fopenmp", "-foffload=amdgcn-amdhsa", "-foffload-options=-march=gfx906", "main.c", cwd=tmp_path)
    [image] = inspect(gpuld, tmp_path / "a.out")["images"]
    assert (image["format"], image["target"].split(":")[0]) == ("amdgpu", "gfx906")
    assert any("_omp_fn" in kernel["name"] for kernel in image["kernels"])
