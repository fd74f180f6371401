"""Separate compilation on AMDGPU: the repaired images under AMD's loader, and the decoder against LLVM."""

import itertools
import json
import re
import shlex

import gcc_amdgcn
import pytest
import references
from support import hsa_load, require, run

CASES = references.CASES / "amdgpu-beyond"
ISA = references.ROOT / "scripts" / "isa"
REFUSED = {"printf-two-objects", "script-misaligned-kernel", "too-many-vgprs", "object-linking-too-much-lds"}
# The loader of ROCm 6.3 does not know this processor.
TOO_NEW = {"gfx1250-got-below-code"}
# Not for this loader at all.
OTHER_SYSTEMS = {"mesa-cross-call"}
# The offline tests give it the options that it needs.
INCOMPLETE = {"aliased-callee"}
LOADABLE = sorted({case.name for case in CASES.iterdir()} - REFUSED - TOO_NEW - OTHER_SYSTEMS - INCOMPLETE)


def link_case(gpuld, name, output):
    case = CASES / name
    options = shlex.split((case / "link").read_text()) if (case / "link").exists() else []
    run(gpuld, "link", "-shared", *sorted(case.glob("objects/*.o")), *options, "-o", output, cwd=case)
    return output


@pytest.mark.parametrize("name", LOADABLE)
def test_the_loader_and_comgr_see_the_same_kernels(gpuld, tmp_path, name):
    loaded = hsa_load(link_case(gpuld, name, tmp_path / "out"))
    registered = [symbol for symbol in loaded["symbols"] if symbol.endswith(".kd")]
    assert registered and sorted(loaded["kernels"]) == sorted(registered)


def test_a_pointer_is_right_in_an_image_above_address_zero(gpuld, tmp_path):
    case, output = CASES / "script-nonzero-base", tmp_path / "out"
    flags = shlex.split((case / "flags").read_text())
    for name in "ab":  # The loader shows only exported variables.
        compile_c(references.LLVM, (case / f"{name}.c").read_text(), tmp_path / f"{name}.o", *flags,
                  "-fvisibility=protected")
    run(gpuld, "link", "-shared", "a.o", "b.o", "-T", case / "base.ld", "-o", output, cwd=tmp_path)
    loaded = hsa_load(output, "--word", "pointer")
    assert loaded["words"]["pointer"] == loaded["symbols"]["value"]


def compile_c(toolchain, source, output, *flags):
    run(toolchain / "bin/clang", "--target=amdgcn-amd-amdhsa", "-nogpulib", "-c", *flags, "-xc", "-", "-o", output,
        input=source)
    return output


def resources(gpuld, *objects, key="value"):
    """For each kernel, the value of each resource in the map of a link."""
    folder = objects[0].parent
    run(gpuld, "link", "-shared", *objects, "-o", "out", "--Map=map.json", cwd=folder, timeout=120)
    kernels = json.loads((folder / "map.json").read_text())["kernels"]
    return {kernel["name"]: {it["name"]: it[key] for it in kernel["resources"]} for kernel in kernels}


KERNEL = """
int outer(int *, int);
__attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, 256))) void run(int *out) {
  volatile int own[7];
  own[out[0]] = 1;
  *out = outer(out, own[1]);
}
"""
LIBRARY = """
#define OUT_OF_LINE __attribute__((noinline))
OUT_OF_LINE int sink(volatile int *p) { return *p; }
static OUT_OF_LINE int inner(volatile int *p) {
  int v[45];
  volatile int frame[50];
  _Pragma("unroll") for (int i = 0; i < 45; i++) v[i] = p[i];
  _Pragma("unroll") for (int i = 0; i < 45; i++) p[i] = v[44 - i];
  return sink(frame) + 1;
}
OUT_OF_LINE int outer(int *p, int count) {
  volatile int frame[9];
  for (int i = 0; i < count; i++) frame[i] = inner(p + i) + inner(frame);
  return frame[0];
}
"""
TARGETS = ["gfx803", "gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx9-generic", "gfx1010", "gfx1030",
           "gfx1030 -mwavefrontsize64", "gfx1030 -Xclang -target-feature -Xclang +enable-flat-scratch", "gfx1100",
           "gfx1100 -mwavefrontsize64", "gfx1151", "gfx11-generic", "gfx1201", "gfx12-generic", "gfx1250"]
OPTIONS = ["-O0", "-O2", "-O2 -ffunction-sections -fvisibility=default", "-O1 -g"]


@pytest.mark.parametrize("target, options", list(zip(TARGETS, itertools.cycle(OPTIONS))))
def test_a_split_program_gets_what_the_whole_one_gets(gpuld, llvm, tmp_path, target, options):
    flags = f"-mcpu={target} {options} -mllvm -enable-ipra=0 -mllvm -amdgpu-attributor-enable=0".split()
    whole = resources(gpuld, compile_c(llvm, KERNEL + LIBRARY, tmp_path / "whole.o", *flags), key="declared")["run"]
    parts = [compile_c(llvm, KERNEL, tmp_path / "a.o", *flags), compile_c(llvm, LIBRARY, tmp_path / "b.o", *flags)]
    split = resources(gpuld, *parts)["run"]
    assert (split["stack"], split["registers"]) == (whole["stack"], whole["registers"])


def test_gcc_kernels_already_have_what_they_need(gpuld, tmp_path):
    require(gcc_amdgcn.LIBRARIES / "libgomp.a")
    done = run(gpuld, "link", *gcc_amdgcn.program(tmp_path), "-o", "out", "--Map=map.json", cwd=tmp_path)
    kernels = json.loads((tmp_path / "map.json").read_text())["kernels"]
    assert kernels and not done.stderr
    assert [it for kernel in kernels for it in kernel["resources"] if it["value"] != it["declared"] or it["note"]] == []


def assemble(llvm, lines, output):
    run(llvm / "bin/llvm-mc", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-filetype=obj", "-o", output,
        input="\n".join(lines))
    return output


def function(name, *body):
    return f".globl {name}\n.protected {name}\n.type {name},@function\n{name}:\n" + "\n".join(body) + \
        f"\ns_setpc_b64 s[30:31]\n.size {name},.-{name}"


def call(name):
    return (f"s_getpc_b64 s[0:1]\ns_add_u32 s0,s0,{name}@rel32@lo+4\ns_addc_u32 s1,s1,{name}@rel32@hi+12\n"
            "s_swappc_b64 s[30:31],s[0:1]")


def kernel(name, *body):
    return (".text\n.p2align 8\n" + function(name, "s_mov_b32 s32,0", *body) + f"\n.rodata\n.p2align 6\n"
            f".amdhsa_kernel {name}\n.amdhsa_next_free_vgpr 1\n.amdhsa_next_free_sgpr 33\n"
            ".amdhsa_wavefront_size32 1\n.end_amdhsa_kernel")


@pytest.mark.parametrize("last", ["", call("f0")], ids=["chain", "cycle"])
def test_thousands_of_kernels_over_a_very_deep_library(gpuld, llvm, tmp_path, last):
    depth, count = 100_000, 3000
    library = [function(f"f{n}", call(f"f{n + 1}")) for n in range(depth)]
    library.append(function(f"f{depth}", "s_addk_i32 s32,4", "v_mov_b32 v99,0", last))
    kernels = assemble(llvm, (kernel(f"k{n}", call(f"f{n}")) for n in range(count)), tmp_path / "a.o")
    found = resources(gpuld, kernels, assemble(llvm, library, tmp_path / "b.o"))
    assert len(found) == count and {(it["registers"], it["stack"]) for it in found.values()} == {(100, 4)}


def test_thousands_of_lds_variables_and_function_pointers(gpuld, llvm, tmp_path):
    """Each kernel shares a variable with either neighbour, and may call any of the library."""
    count = 3000

    def use(name):
        return f".amdgpu_lds {name},4,4\nv_mov_b32 v0,{name}@abs32@lo"

    indirect = "s_load_b64 s[0:1],s[2:3],0\ns_swappc_b64 s[30:31],s[0:1]"
    kernels = [kernel(f"k{n}", use(f"own{n}"), f"v_mov_b32 v0,own{(n + 1) % count}@abs32@lo", indirect)
               for n in range(count)]
    library = [function(f"f{n}", use(f"common{n}")) for n in range(count)]
    library += [".data", *(f".quad f{n}" for n in range(count))]
    found = resources(gpuld, assemble(llvm, kernels, tmp_path / "a.o"), assemble(llvm, library, tmp_path / "b.o"))
    assert {it["shared"] for it in found.values()} == {4 * count + 8}


def test_the_decoder_is_never_below_the_compiler(llvm):
    run(ISA / "check.py", "--quick", "gfx900", "gfx90a", "gfx1100", "gfx1201")


@pytest.mark.parametrize(("figure", "sources"), [
    ("num_vgpr", ["void f(void) {}", "long f(long x) { return x; }"]),
    ("private_seg_size", [f"void f(int i) {{ volatile int a[{size}]; a[i] = 1; }}" for size in (10, 100)]),
])
def test_equal_objects_can_have_different_figures(llvm, tmp_path, figure, sources):
    """The manual's reason why no decoder equals the compiler on every function."""
    compiler = [llvm / "bin/clang", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "-O2", "f.c"]
    objects, figures = set(), set()
    for source in sources:
        (tmp_path / "f.c").write_text(source)
        run(*compiler, "-c", cwd=tmp_path)
        objects.add((tmp_path / "f.o").read_bytes())
        figures.update(re.findall(rf"f\.{figure}, (\d+)", run(*compiler, "-S", "-o-", cwd=tmp_path).stdout))
    assert (len(objects), len(figures)) == (1, 2)


def test_the_decoder_agrees_with_llvm_on_random_encodings(llvm):
    run(ISA / "random_encodings.py", "--count=500", "gfx90a", "gfx1151")


def test_the_documented_example(run_docs, clang23):
    assert "raised from" in run_docs("docs/separate-compilation.md", env={"CLANG23": clang23 / "bin/clang"}).stdout
