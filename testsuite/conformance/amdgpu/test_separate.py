"""Separate compilation on AMDGPU: LDS without records, the runtimes' stack rules, hidden arguments, `gpuld flags`."""

import re

import pytest
import references
from emulator.builds import BITCODE, RECORDS, SEPARATE, Build, separate_flags
from emulator import program
from emulator.image import Image
from emulator.launch import Options
from support import hsa_load, run

PLAIN = "22-plain"
LDS_WARNING = "cannot allocate any LDS variables of"
HOSTCALL, HEAP, PRINTF = "hidden_hostcall_buffer", "hidden_heap_v1", "hidden_printf_buffer"


@pytest.fixture
def build(gpuld, llvm, clang23, tmp_path):
    """Makes a `Build` of source texts, whose kernel is `run`."""

    def of_texts(*texts, processor="gfx1100", **settings):
        sources = [tmp_path / f"{number}.c" for number in range(len(texts))]
        for source, text in zip(sources, texts, strict=True):
            source.write_text(f'#include "gpu.h"\n{text}\n')
        return Build(gpuld, tmp_path, sources, ["run"], processor, options=Options(dynamic_lds=256), **settings)

    return of_texts


def kernels(image):
    return Image(image, references.LLVM / "bin").kernels


def arguments(entry):
    return {argument[".value_kind"]: argument[".offset"] for argument in entry[".args"]}


def stack(folder):
    entry = kernels(folder / "image")["run"]
    return entry[".private_segment_fixed_size"], entry[".uses_dynamic_stack"]


CALLER = "DEVICE u32 use(u32); KERNEL run(u32 *out) { out[0] = use(out[1] + 1); }"
CALLER_WITH_LDS = """DEVICE u32 use(u32); static LDS_VARIABLE volatile u32 own[16];
KERNEL run(u32 *out) { own[1] = 5; u32 x = use(out[1] + 1); out[0] = own[out[2] + 1] * 10 + x; }"""
TILE = "DEVICE u32 use(u32); static LDS_VARIABLE u32 tile[16]; KERNEL other(u32 *out) { out[1] = use(out[0]); }"
DIRECT = TILE + "DEVICE APART u32 use(u32 i) { tile[i] = 7; return tile[i * i]; }"
PASSED_ON = TILE + "DEVICE u32 fill(LDS_POINTER u32 *, u32); DEVICE APART u32 use(u32 i) { return fill(tile, i); }"
FILL = "DEVICE u32 fill(LDS_POINTER u32 *p, u32 i) { p[i] = 7; return p[i * i]; }"
POOL = "DYNAMIC_LDS(pool); DEVICE u32 use(u32 i) { pool[i] = 7; return pool[i * i]; }"
RETURNED = "DYNAMIC_LDS(pool); DEVICE LDS_POINTER u32 *get(void) { return pool; }"
RETURNED_TO_CALLER = CALLER_WITH_LDS.replace("u32 use(u32)", "LDS_POINTER u32 *get(void)").replace(
    "use(out[1] + 1)", "get()[out[1] + 1] = 7")
OVERLAPS = {
    "direct": [CALLER_WITH_LDS, DIRECT],
    "passed on": [CALLER_WITH_LDS, PASSED_ON, FILL],
    "no kernel": [CALLER_WITH_LDS, POOL],
    "returned": [RETURNED_TO_CALLER, RETURNED],
    "never allocated": [RETURNED_TO_CALLER, RETURNED.replace("DYNAMIC_LDS(pool)", "static LDS_VARIABLE u32 pool[4]")],
}


@pytest.mark.parametrize("is_hip, level", [(False, "2"), (True, "2"), (True, "0")])
@pytest.mark.parametrize("name", OVERLAPS)
def test_lds_that_overlaps_without_records_is_reported(build, name, is_hip, level):
    texts = OVERLAPS[name]
    made = build(*texts, is_hip=is_hip, level=level)
    outcome = made.run([PLAIN] * len(texts), "staged")
    assert outcome.verdict == "wrong" and LDS_WARNING in outcome.messages, outcome
    assert str(made.run([SEPARATE] * len(texts), "staged")) == "right"


@pytest.mark.parametrize("kind", [PLAIN, RECORDS])
def test_a_kernel_without_a_layout_of_its_own_takes_that_of_its_callee(build, tmp_path, kind):
    assert str(build(CALLER, DIRECT).run([kind, PLAIN], "staged")) == "right"
    assert kernels(tmp_path / "image")["run"][".group_segment_fixed_size"] == 64


def test_dynamic_lds_at_address_zero_is_right_for_a_kernel_without_other_lds(build):
    assert str(build(CALLER, POOL).run([PLAIN, PLAIN], "plain")) == "right"


def test_a_callee_without_lds_gets_no_warning(build):
    assert str(build(CALLER_WITH_LDS, "DEVICE u32 use(u32 i) { return i * 4; }").run([PLAIN] * 2, "staged")) == "right"


def test_a_call_back_into_the_kernels_own_file_is_reported(build):
    """The compiler did not see that call, so it gave the variable to the other kernel alone."""
    first = DIRECT + CALLER_WITH_LDS.replace("use(", "outside(")
    outcome = build(first, "u32 use(u32); u32 outside(u32 i) { return use(i) + 1; }").run([PLAIN] * 2, "staged")
    assert outcome.verdict == "wrong" and f"{LDS_WARNING} use" in outcome.messages


def test_a_partial_link_by_lld_is_not_taken_for_one_unit(gpuld, llvm, build, tmp_path):
    made = build(CALLER_WITH_LDS, DIRECT)
    run(llvm / "bin/ld.lld", "-r", *(made.compile(source, PLAIN) for source in made.sources), "-o", tmp_path / "r.o")
    assert LDS_WARNING in run(gpuld, "link", "-shared", "r.o", "-o", "out", cwd=tmp_path).stderr


@pytest.mark.parametrize("kinds", [[SEPARATE, BITCODE], [BITCODE, SEPARATE]])
def test_bitcode_gets_records_beside_objects_that_have_them(build, kinds):
    assert str(build(CALLER_WITH_LDS, POOL, is_hip=True, processor="gfx90a").run(kinds, "plain")) == "right"


def frame(words, rest):
    return f"u32 use(u32 i) {{ volatile u32 a[{words}]; FILL(a, i); {rest} }}"


def test_a_known_call_tree_has_no_dynamic_stack_for_a_runtime_to_cut(build, tmp_path):
    callee = "APART static u32 peek(volatile u32 *a) { return a[9999]; }" + frame(10_000, "return peek(a);")
    assert str(build(CALLER, callee, processor="gfx90a").run([PLAIN] * 2, "plain")) == "right"
    size, is_dynamic = stack(tmp_path)
    assert 40_000 <= size < 40_100 and not is_dynamic


def test_a_large_stack_that_must_stay_dynamic_is_reported(build, tmp_path):
    outcome = build(CALLER, frame(5000, "return (i > 9 ? use(i - 1) : 0) + DRAIN(a);")).run([SEPARATE] * 2, "plain")
    assert outcome.verdict == "wrong" and "will give it only 16384" in outcome.messages
    assert stack(tmp_path)[1]


def test_an_unreadable_leaf_has_headroom_above_a_large_caller(build):
    middle = "u32 leaf(u32);" + frame(500, "u32 x = leaf(i + 48); return x + DRAIN(a);")
    leaf = "u32 leaf(u32 i) { volatile u32 a[50]; a[i] = 7; return a[i]; }"
    outcome = build(CALLER, middle, leaf).run([PLAIN] * 3, "plain")
    assert outcome.verdict == "right" and "cannot read the stack frame size of leaf" in outcome.messages


def test_recursion_has_headroom_above_a_large_caller(build):
    middle = "u32 down(u32);" + frame(500, "u32 x = down(i + 8); return x + DRAIN(a);")
    down = "u32 down(u32 n) { volatile u32 a[8]; FILL(a, n); return (n ? down(n - 1) : 1) * 3 + DRAIN(a); }"
    assert str(build(CALLER, middle, down).run([SEPARATE] * 3, "plain")) == "right"


def test_a_kernels_own_alloca_keeps_its_bit(build, tmp_path):
    kernel = """u32 use(u32);
    KERNEL run(u32 *out) { u32 n = out[1] + 50; volatile u32 a[n]; a[n - 1] = 3;
                           out[0] = use(n); out[1] = a[n - 1]; }"""
    assert str(build(kernel, "u32 use(u32 i) { return i; }").run([PLAIN] * 2, "plain")) == "right"
    assert stack(tmp_path)[1]


@pytest.mark.parametrize("kind, processor", [(PLAIN, "gfx900"), (PLAIN, "gfx1201"), (SEPARATE, "gfx90a")])
@pytest.mark.parametrize("body, wanted", [
    ("i", set()), ("i + HIDDEN(80, 2)", {HOSTCALL}), ("i + HIDDEN(96, 3)", {HEAP}),
    ("i + HIDDEN(80 + i / 2 * 16, 2)", {HOSTCALL, HEAP}),
])
def test_a_kernel_keeps_only_the_buffers_that_it_may_read(build, tmp_path, kind, processor, body, wanted):
    made = build(CALLER, f"u32 use(u32 i) {{ return {body}; }}", processor=processor)
    assert str(made.run([kind] * 2, "plain")) == "right"
    assert arguments(kernels(tmp_path / "image")["run"]).keys() & {HOSTCALL, HEAP} == wanted


def test_an_undefined_callee_may_read_any_hidden_argument(gpuld, build, tmp_path):
    build(CALLER)
    run(references.LLVM / "bin/clang", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "-O2", "-c",
        "-fvisibility=default", "-I", references.CASES / "amdgpu-run", "0.c", cwd=tmp_path)
    run(gpuld, "link", "-shared", "0.o", "-o", "image", cwd=tmp_path)
    dump = run(gpuld, "dump", tmp_path / "image").stdout
    assert HOSTCALL in dump and HEAP in dump


@pytest.mark.parametrize("version, offset", [(4, 24), (5, 72)])
def test_a_kernel_gains_the_printf_buffer_of_its_callee(gpuld, llvm, tmp_path, version, offset):
    sources = {
        "kernels.cl": "void say(int); int quiet(int); kernel void run(global int *p) { say(*p); }"
                      "kernel void silent(global int *p) { *p = quiet(*p); }",
        "say.cl": 'void say(int i) { printf("value %d\\n", i); } int quiet(int i) { return i + 1; }',
        "alloc.c": "void *__printf_alloc(unsigned size) { return ((void *__attribute__((address_space(4))) *)"
                   f"__builtin_amdgcn_implicitarg_ptr())[{offset // 8}]; }}",
    }
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    run(llvm / "bin/clang", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-O2", "-c",
        f"-mcode-object-version={version}", *sources, cwd=tmp_path)
    assert run(gpuld, "link", "-shared", "kernels.o", "say.o", "alloc.o", "-o", "out", cwd=tmp_path).stderr == ""
    entries = kernels(tmp_path / "out")
    assert arguments(entries["run"])[PRINTF] == 8 + offset and PRINTF not in arguments(entries["silent"])
    assert sorted(hsa_load(tmp_path / "out")["kernels"]) == ["run.kd", "silent.kd"]


@pytest.mark.parametrize("processor", ["gfx1310", "gfx13-generic"])
def test_gfx13_has_the_registers_that_clang_gives_it(gpuld, clang23, tmp_path, processor):
    (tmp_path / "k.c").write_text("void f(void); __attribute__((amdgpu_kernel)) void run(void) { f(); }")
    for highest, status in (191, 0), (192, 1):
        (tmp_path / "f.c").write_text(f'void f(void) {{ __asm__ volatile("" ::: "v{highest}"); }}')
        run(clang23 / "bin/clang", "--no-default-config", "--target=amdgcn-amd-amdhsa", f"-mcpu={processor}",
            "-nogpulib", "-O2", "-w", *separate_flags(gpuld, clang23 / "bin/clang"), "-c", "k.c", "f.c", cwd=tmp_path)
        run(gpuld, "link", "-shared", "k.o", "f.o", "-o", "out", cwd=tmp_path, status=status)


def test_the_options_keep_functions_from_spilling_to_agprs(build):
    """gfx90a adds the most VGPRs to the most AGPRs, although each function fits a workgroup of 1024."""

    def reverse(name, count, middle):
        return f"""DEVICE void {name}(volatile u32 *p) {{ u32 v[{count}];
            UNROLL for (int i = 0; i < {count}; i++) v[i] = p[i]; {middle}
            UNROLL for (int i = 0; i < {count}; i++) p[i] = v[{count - 1} - i] + i; }}"""

    made = build("DEVICE void holder(volatile u32 *); KERNEL run(u32 *p) { holder(p); }", reverse("wide", 110, ""),
                 "DEVICE void wide(volatile u32 *);" + reverse("holder", 40, "wide(p);"),
                 is_hip=True, processor="gfx90a")
    refusal = made.run([RECORDS] * 3, "plain")
    assert refusal.verdict == "refused" and "gpuld flags --separate" in refusal.messages
    assert str(made.run([SEPARATE] * 3, "plain")) == "right"


def stand_in(folder, name, banner, compiler):
    """A program that names itself as one of AMD's compilers does, and has `compiler` do the work."""
    path = folder / name
    path.write_text(f'#!/bin/sh\n[ "$1" != --version ] || exec printf "{banner}"\nexec {compiler} "$@"\n')
    path.chmod(0o755)
    return path


def test_flags_says_what_a_compiler_cannot_do(gpuld, llvm19, llvm, clang23):
    answers = [run(gpuld, "flags", "--separate", prefix / "bin/clang") for prefix in (llvm19, llvm, clang23)]
    assert [("LDS" in done.stderr, "AGPRs" in done.stderr) for done in answers] == [(1, 1), (1, 0), (0, 0)]
    assert ["object-linking" in done.stdout for done in answers] == [False, False, True]
    assert ["-fstack-size-section" in done.stdout for done in answers] == [True, True, False]


def test_flags_goes_by_what_amds_compilers_can_do(gpuld, llvm19, clang23, tmp_path):
    hipcc = stand_in(tmp_path, "hipcc", r"HIP version: 6.4.43482\nAMD clang version 19.0.0git\n", llvm19 / "bin/clang")
    assert run(gpuld, "flags", "--separate", "hipcc", env={"PATH": f"{tmp_path}:/usr/bin"}).stdout.split() == \
        separate_flags(gpuld, llvm19 / "bin/clang")
    backport = stand_in(tmp_path, "amdclang", r"AMD clang version 22.0.0git\n", clang23 / "bin/clang")
    assert separate_flags(gpuld, backport) == separate_flags(gpuld, clang23 / "bin/clang")
    for compiler, problem in [(stand_in(tmp_path, "old", "clang version 18.1.8", hipcc), "too old"),
                              (stand_in(tmp_path, "broken", "clang version 23.1.0", "false"), "cannot compile HIP"),
                              ("true", "does not tell a clang version"), (tmp_path / "absent", "was not found")]:
        done = run(gpuld, "flags", "--separate", compiler, status=1)
        assert problem in done.stderr and done.stdout == ""


@pytest.mark.parametrize("processor", ["gfx90a", "gfx1100"])
def test_a_hip_program_with_the_real_headers_and_device_libraries(gpuld, shims, clang23, hip_sdk, rocm, tmp_path,
                                                                  processor):
    compiler = [clang23 / "bin/clang", "--no-default-config", "--sysroot=/", "--driver-mode=g++", "-B", shims, "-O2",
                f"--rocm-path={hip_sdk}", f"--offload-arch={processor}", "-Werror",
                *separate_flags(gpuld, clang23 / "bin/clang")]
    run(*compiler, "-c", *sorted((references.CASES / "hip-program").glob("*.hip")), cwd=tmp_path)
    linked = run(*compiler, "--hip-link", "-no-hip-rt", "main.o", "lists.o", "output.o", rocm / "lib/libamdhip64.so",
                 "-Wl,--allow-shlib-undefined", "-Xoffload-linker", "--gc-sections", "-Xoffload-linker", "--icf=safe",
                 "-o", "app", cwd=tmp_path)
    assert linked.stderr == ""
    run(gpuld, "extract", "app", "-o", "images", cwd=tmp_path)
    [path] = (tmp_path / "images").iterdir()

    assert sorted(hsa_load(path)["kernels"]) == ["allocates.kd", "computes.kd", "prints.kd", "shares.kd"]
    image = Image(path, references.LLVM / "bin")
    buffers = {name: arguments(entry).keys() & {HOSTCALL, HEAP} for name, entry in image.kernels.items()}
    assert buffers == {"prints": {HOSTCALL}, "allocates": {HOSTCALL, HEAP}, "computes": set(), "shares": set()}
    assert not any(entry[".uses_dynamic_stack"] for entry in image.kernels.values())
    words, _ = program.run(image, ["shares"], Options(threads=8, dynamic_lds=32))
    assert words == [1100 * (7 - thread) + 36 for thread in range(8)]

    symbols = run(references.LLVM / "bin/llvm-nm", path).stdout
    allocators = re.findall(r"^(\w+) t __ockl_dm_alloc$", symbols, re.M)
    assert "unused" not in symbols and len(allocators) == 2 and len(set(allocators)) == 1
