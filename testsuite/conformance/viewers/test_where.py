"""`gpuld where` against llvm-symbolizer and nvdisasm, instruction by instruction, and on live processes."""

import json
import os
import re
import subprocess

import pytest
import references
from support import require, run

SOURCES = references.CASES / "inspect"


def where(gpuld, file, queries, *options):
    lines = run(gpuld, "where", "--json", *options, file, input="\n".join(queries)).stdout.splitlines()
    assert len(lines) == len(queries)
    return [json.loads(line) for line in lines]


def sources_of(case):
    return sorted(path for path in (references.CASES / case).iterdir() if path.suffix in (".c", ".cpp", ".cu"))


def amdgpu_objects(llvm, case, flags, folder):
    for source in sources_of(case):
        hip = ["-x", "hip", "-nogpuinc", "--offload-arch=gfx90a", "--cuda-device-only", "-S"]
        language = hip if source.suffix == ".cu" else ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-c"]
        output = folder / f"{source.stem}.o"
        run(llvm / "bin/clang", *language, "-nogpulib", *flags.split(), source, "-o", output)
        if language == hip:
            run(llvm / "bin/llvm-mc", "--triple=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "--filetype=obj", "-o", output,
                input=output.read_text())
        yield output


def symbolized(llvm, file, addresses):
    command = [llvm / "bin/llvm-symbolizer", "--output-style=JSON", "--no-demangle", f"--obj={file}"]
    answers = map(json.loads, run(*command, input="\n".join(addresses)).stdout.splitlines())
    return [answer["Symbol"] for answer in answers]


@pytest.mark.parametrize("flags, link", [
    ("-g -O0", ""), ("-g -O2", ""), ("-gdwarf-4 -O2", "--compress-debug-sections=zlib"), ("-gline-tables-only -O2", ""),
    ("-g -O2 -ffunction-sections", "--gc-sections --compress-debug-sections=zstd"),
])
@pytest.mark.parametrize("case", ["amdgpu/debug-info", "inspect"])
def test_agrees_with_llvm_symbolizer(gpuld, llvm, tmp_path, case, flags, link):
    file = tmp_path / "linked"
    objects = list(amdgpu_objects(llvm, case, flags, tmp_path))
    run(llvm / "bin/ld.lld", "-shared", "--allow-multiple-definition", *link.split(), *objects, "-o", file)
    listing = run(llvm / "bin/llvm-objdump", "-d", "--mcpu=gfx90a", file).stdout
    addresses = [f"0x{address}" for address in re.findall(r"// ([0-9A-F]{12}):", listing)]
    lines = 0
    for ours, theirs in zip(where(gpuld, file, addresses), symbolized(llvm, file, addresses), strict=True):
        # Line 0 marks code that belongs to no line, so gpuld gives it no column.
        expected = [(frame["FileName"], frame["Line"], frame["Line"] and frame["Column"]) for frame in theirs if frame["FileName"]]
        assert [(frame["file"], frame["line"], frame["column"]) for frame in ours["frames"]] == expected, ours
        assert (ours["symbol"] or {"name": ""})["name"] == theirs[-1]["FunctionName"], ours
        for frame, reference in zip(ours["frames"][:-1], theirs, strict=False):
            assert frame["function"].split("(")[0] in reference["FunctionName"]
        lines += bool(expected)
    assert lines > 20


def disassembled(cuda, file):
    """Each instruction's section and offset, and the files and lines printed above it."""
    section, positions, is_complete = None, [], False
    for line in run(cuda / "bin/nvdisasm", "--print-code", "--print-line-info-inline", file).stdout.splitlines():
        if start := re.match(r"\s*\.section\s+(\.text[^,]*)", line):
            section, positions = start[1], []
        elif position := re.match(r'\s*//## File "([^"]*)", line (\d+)', line):
            positions = [*([] if is_complete else positions), (position[1], int(position[2]))]
            is_complete = False
        elif instruction := re.match(r"\s*/\*([0-9a-f]{4,})\*/", line):
            is_complete = True
            yield f"{section}+0x{instruction[1]}", positions


@pytest.mark.parametrize("case, flag, arch, toolkit", [
    ("inspect", "-lineinfo", "sm_80", "cuda13"), ("inspect", "-G", "sm_90", "cuda13"),
    ("inspect", "-lineinfo", "sm_120", "cuda13"), ("inspect", "-lineinfo", "sm_75", "cuda12"),
    ("cuda/lineinfo", "-lineinfo", "sm_90", "cuda13"), ("cuda/debug", "-G", "sm_80", "cuda12"),
    ("cuda/debug", "-G", "sm_100", "cuda13"),
])
def test_agrees_with_nvdisasm(gpuld, request, tmp_path, case, flag, arch, toolkit):
    cuda = request.getfixturevalue(toolkit)
    run(cuda / "bin/nvcc", "-rdc=true", "-cubin", f"-arch={arch}", flag, *sources_of(case), cwd=tmp_path)
    objects = sorted(tmp_path.glob("*.cubin"))
    run(cuda / "bin/nvlink", f"-arch={arch}", *(["-g"] if flag == "-G" else []), *objects, "-o", tmp_path / "linked")
    for file in [*objects, tmp_path / "linked"]:
        # The compiler's helpers have no lines, and a link may hold several of one name.
        expected = {place: lines for place, lines in disassembled(cuda, file) if ".text.__cuda_" not in place}
        assert sum(map(bool, expected.values())) > 10
        for answer, lines in zip(where(gpuld, file, list(expected)), expected.values(), strict=True):
            ours = [(frame["file"], frame["line"]) for frame in answer["frames"]]
            # With -G the inlining is in .debug_info, which nvdisasm does not print.
            assert (ours[:1] if flag == "-G" else ours) == lines, answer


HOLDER = r"""
#include <stdio.h>
char zeroed[1 << 20];
int initialized = 5;
int main(int argc, char **argv) {
  printf("%p %p %p %p\n", main, &initialized, &zeroed[1 << 19], &argc);
  fflush(stdout);
  return getchar();
}
"""


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
def test_explains_a_running_process(gpuld, llvm, tmp_path, linker, kind):
    require("mold")
    (tmp_path / "main.c").write_text(HOLDER)
    image = SOURCES / "built/kernels.hsaco"
    embed = f'.section .rodata\n.balign 8\n.incbin "{image}"\n.section .note.GNU-stack,"",@progbits\n'
    (tmp_path / "image.s").write_text(embed)
    program = tmp_path / "my program"
    run(llvm / "bin/clang", "-g", f"-fuse-ld={linker}", kind, "main.c", "image.s", "-o", program, cwd=tmp_path)
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        addresses = process.stdout.readline().split()
        code, data, bss, stack = where(gpuld, "-", addresses, "--pid", process.pid)
        survey = run(gpuld, "where", "--pid", process.pid).stdout
        start = int(re.search(r"^(\w+)-\w+: .*my program, image 0: amdgpu gfx1100", survey, re.M)[1], 16)
        kernel = run(llvm / "bin/llvm-readelf", "-S", image).stdout
        text_offset = int(re.search(r"\.text +PROGBITS +\w+ (\w+)", kernel)[1], 16)
        [embedded] = where(gpuld, "-", [hex(start + text_offset)], "--pid", process.pid)
    assert (code["symbol"]["name"], code["frames"][0]["line"], code["mapping"]) == ("main", 5, str(program))
    assert (data["section"]["name"], data["symbol"]["name"]) == (".data", "initialized")
    assert (bss["section"]["name"], bss["symbol"]["name"], bss["symbol"]["offset"]) == (".bss", "zeroed", 1 << 19)
    assert (stack["mapping"], stack["section"]) == ("[stack]", None)
    assert embedded["embedded"]["frames"][0]["file"].endswith("kernels.cu")


@pytest.mark.parametrize("heading", ["AMDGPU", "NVIDIA", "A running process"])
def test_the_page_on_addresses_runs_as_written(run_docs, cuda13, gpuld, llvm, heading):
    path = f"{gpuld.parent}:{llvm / 'bin'}:{cuda13 / 'bin'}:{os.environ['PATH']}"
    run_docs("docs/addresses.md", heading, {"PATH": path})
