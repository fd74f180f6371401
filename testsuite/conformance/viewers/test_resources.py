"""The figures of `gpuld inspect` and `gpuld check`, against the compilers' reports and NVIDIA's occupancy calculator."""

import json
import re
from pathlib import Path

import pytest
import references
from support import run

SOURCES = references.CASES / "inspect"
CALCULATOR = Path(__file__).with_name("occupancy.cpp")


def kernels_of(gpuld, file, *options):
    images = json.loads(run(gpuld, "inspect", "--json", file, *options).stdout)["images"]
    return [kernel | {"target": image["target"]} for image in images if image["linked"] for kernel in image["kernels"]]


def amdgpu_program():
    """Kernels that each strain one resource, and one that spills both kinds of register."""
    lines = ["typedef int int16 __attribute__((ext_vector_type(16)));"]

    def add(body, attributes=""):
        lines.append(f"__attribute__(({attributes})) kernel void k{len(lines)}(global int *p) {{ {body} }}")

    for size in (64, 256, 1024):
        bound = f"amdgpu_flat_work_group_size(1, {size})"
        for vgprs in (24, 41, 64, *((84, 97, 129, 170, 255) if size < 1024 else ())):
            add(f'__asm volatile("" ::: "v{vgprs - 1}");', bound)
        # clang does not round LDS up to the steps in which it is given out, so these are whole steps.
        for lds in (10240, 20480, 30720):
            add(f"volatile local char tile[{lds}]; tile[*p] = 1;", bound)
    for sgprs in (50, 74, 82, 94):
        add(f'__asm volatile("" ::: "s{sgprs - 1}");', "amdgpu_flat_work_group_size(1, 256)")
    add("volatile local char tile[16384]; tile[*p] = 1;", "reqd_work_group_size(16, 16, 1)")
    clobbers = ", ".join(f'"v{number}"' for number in range(8, 64))
    add(f'int16 x = *(volatile global int16 *)p; __asm volatile("" ::: {clobbers}); *(volatile global int16 *)p = x;',
        "amdgpu_num_vgpr(64)")
    return "\n".join(lines)


@pytest.mark.parametrize("target", ["gfx803", "gfx906", "gfx90a", "gfx950", "gfx1010", "gfx1030", "gfx1030 -mcumode",
                                    "gfx1100", "gfx1102 -mwavefrontsize64", "gfx1201", "gfx1250"])
def test_occupancy_and_spills_are_those_that_clang_reports(gpuld, llvm, tmp_path, target):
    (tmp_path / "k.cl").write_text(amdgpu_program())
    processor, *options = target.split()
    remarks = run(llvm / "bin/clang", "--target=amdgcn-amd-amdhsa", f"-mcpu={processor}", *options, "-nogpulib", "-O1",
                  "-cl-no-stdinc", "-Rpass-analysis=kernel-resource-usage", "-c", "k.cl", cwd=tmp_path).stderr
    run(llvm / "bin/ld.lld", "-shared", "k.o", "-o", "k.hsaco", cwd=tmp_path)
    pattern = r"Function Name: (k\d+) .*?Occupancy \[waves/SIMD\]: (\d+).*?SGPRs Spill: (\d+).*?VGPRs Spill: (\d+)"
    expected = {name: [int(figure) for figure in figures] for name, *figures in re.findall(pattern, remarks, re.S)}
    found = {kernel["name"]: [kernel["occupancy"]["waves"], kernel["sgpr_spills"], kernel["spills"]]
             for kernel in kernels_of(gpuld, tmp_path / "k.hsaco")}
    assert found == expected
    assert len({waves for waves, _, _ in found.values()}) > 4


def ptx_program():
    """Kernels under each kind of limit. `.maxnreg` caps their registers, and the rest are spilled."""
    text = ".version 8.0\n.target sm_75\n.address_size 64\n"
    shapes = [(8, 0, 0, ""), (8, 0, 0, ".maxntid 32"), (8, 0, 0, ".reqntid 24, 32"), (8, 9000, 1, ".maxntid 128"),
              (8, 40000, 1, ".reqntid 64"), (8, 49000, 1, ""), (8, 0, 12, ".maxntid 64"), (8, 5200, 1, ".maxntid 96"),
              (36, 0, 0, ""), (70, 0, 0, ".reqntid 320"), (150, 0, 0, ""), (60, 0, 0, ".maxnreg 32")]
    for number, (values, shared, barriers, attribute) in enumerate(shapes):
        body = [f".reg .b32 r<{values}>; .reg .b64 a; ld.param.b64 a, [p];"]
        body += [f"ld.volatile.global.b32 r{index}, [a+{4 * index}];" for index in range(values)]
        body += [f".shared .align 4 .b8 tile[{shared}]; st.volatile.shared.b32 [tile], r0;"] if shared else []
        body += [f"bar.sync {barriers - 1};"] if barriers else []
        body += [f"st.volatile.global.b32 [a+{4 * index}], r{index};" for index in reversed(range(values))]
        text += f".visible .entry k{number}(.param .b64 p) {attribute} {{ {' '.join(body)} ret; }}\n"
    return text, {f"k{number}" for number, shape in enumerate(shapes) if "reqntid" in shape[3]}


@pytest.fixture(scope="module")
def calculator(cuda135, tmp_path_factory):
    """Gives the most warps in flight, and the most that there is room for, by NVIDIA's own headers."""
    program = tmp_path_factory.mktemp("occupancy") / "calculator"
    run("c++", "-std=c++17", "-w", f"-I{cuda135}/include", f"-I{cuda135}/include/cccl", CALCULATOR,
        f"-L{cuda135}/lib", "-lcudart_static", "-o", program)

    def calculate(kernel, is_exact):
        sm = int(re.search(r"\d+", kernel["target"])[0])
        shared = max(kernel["shared"] - 1024, 0) if sm >= 90 else kernel["shared"]
        largest = kernel["max_block_size"] or 1024
        return f"{sm} {kernel['registers']} {shared} {kernel['barriers']} {largest if is_exact else 1} {largest}\n"

    def for_all(kernels, exact=()):
        lines = "".join(calculate(kernel, kernel["name"] in exact) for kernel in kernels)
        return [tuple(map(int, line.split())) for line in run(program, input=lines).stdout.splitlines()]

    return for_all


def occupancies(kernels):
    return [(kernel["occupancy"]["waves"], kernel["occupancy"]["max_waves"]) for kernel in kernels]


@pytest.mark.parametrize("sm", [75, 80, 86, 87, 89, 90, 100, 103, 107, 110, 120])
def test_occupancy_and_spills_are_those_of_nvidias_tools(gpuld, cuda135, calculator, tmp_path, sm):
    text, exact = ptx_program()
    (tmp_path / "k.ptx").write_text(text)
    run(cuda135 / "bin/ptxas", f"-arch=sm_{sm}", "k.ptx", "-o", "k.cubin", cwd=tmp_path)
    kernels = kernels_of(gpuld, tmp_path / "k.cubin")
    assert occupancies(kernels) == calculator(kernels, exact)
    assert {"registers", "shared", "block-size", None} <= {kernel["occupancy"]["limit"] for kernel in kernels}
    listing = run(cuda135 / "bin/cuobjdump", "-elf", "k.cubin", cwd=tmp_path).stdout
    sections = re.findall(r"^\.nv\.info\.(k\d+)\n(.*?)(?=^\.|\Z)", listing, re.S | re.M)
    expected = {name: section.count("SpillRefill") for name, section in sections}
    assert {kernel["name"]: kernel["spills"] for kernel in kernels} == expected and any(expected.values())


def test_check_holds_code_without_rdc_to_what_ptxas_reports(gpuld, cuda13, tmp_path):
    targets = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]"]
    report = run(cuda13 / "bin/nvcc", "-c", *targets, "-Xptxas=-v", SOURCES / "kernels.cu", cwd=tmp_path).stderr
    entries = re.findall(r"entry function '(\w+)' for '(\w+)'.*?Used (\d+) registers([^\n]*)", report, re.S)
    expected = set()
    for name, target, registers, rest in entries:
        expected |= {(name, target, "registers", int(registers))}
        expected |= {(name, target, "shared", int(size)) for size in re.findall(r"(\d+) bytes smem", rest)}
    (tmp_path / "none.ld").write_text("ASSERT(KERNEL_REGISTERS(*) == 0 && KERNEL_SHARED(*) == 0, over)")
    [failure] = json.loads(run(gpuld, "check", "--json", "-T", "none.ld", "kernels.o", cwd=tmp_path, status=1).stdout)["failures"]
    found = {tuple(kernel[field] for field in ("name", "target", "resource", "value")) for kernel in failure["kernels"]}
    assert found == expected and len(expected) == 6


def test_the_manual_runs(run_docs):
    run_docs("docs/budgets.md")
