"""The AMDGPU linker against lld 22, and its results in AMD's loader."""

import re
import shutil

import cases
import gcc_amdgcn
import pytest
import references
from support import assert_case_equals_reference, hsa_load, require, run

CASES = cases.find("amdgpu")
# The cases that are whole programs: one link, which succeeds. lld's `host-variable` needs the host to load.
PROGRAMS = [case for case in CASES if case.name != "host-variable"
            and not (case.folder / "links").exists() and not (case.folder / "expect-error").exists()]
KERNELS = cases.Case(references.CASES / "amdgpu" / "kernels")


def name(case):
    return case.name


@pytest.fixture
def assert_equals_lld(gpuld, llvm, tmp_path):
    def check(*arguments):
        run(llvm / "bin/ld.lld", *arguments, "-o", "lld.out", cwd=tmp_path)
        run(gpuld, "link", "--no-repair", *arguments, "-o", "gpuld.out", cwd=tmp_path)
        run(references.TOOLS / "hsaco-diff", "lld.out", "gpuld.out", cwd=tmp_path)

    return check


def compile_kernels(prefix, folder, *flags):
    run(prefix / "bin/clang", "--target=amdgcn-amd-amdhsa", "-nogpulib", "-O2", "-c", *flags,
        KERNELS.folder / "a.c", KERNELS.folder / "b.c", cwd=folder)


@pytest.mark.parametrize("processor", ["gfx1100", "gfx90a", "gfx1201"])
@pytest.mark.parametrize("case", CASES, ids=name)
def test_case_equals_lld(case, processor, gpuld, tmp_path):
    assert_case_equals_reference(case, processor, gpuld, tmp_path)


@pytest.mark.parametrize("processor", ["gfx1100", "gfx90a", "gfx1201"])
@pytest.mark.parametrize("case", PROGRAMS, ids=name)
def test_program_loads(case, processor, gpuld, llvm, tmp_path):
    """With the default options, repairs and all."""
    tools = cases.toolchain(processor)
    (link,) = case.links(tools)
    run(gpuld, "link", *link.words, cwd=case.stage(tools, tmp_path))
    assert hsa_load(tmp_path / link.output)["kernels"]


@pytest.mark.parametrize("mode", ["-shared", "-pie", "-static"])
def test_loader_relocates_a_pointer(mode, gpuld, llvm, tmp_path):
    compile_kernels(llvm, tmp_path, "-mcpu=gfx90a", "-fvisibility=protected")
    run(gpuld, "link", mode, "a.o", "b.o", "-o", "out", cwd=tmp_path)
    loaded = hsa_load(tmp_path / "out", "--word", "where")
    assert {"run.kd", "reset.kd"} <= set(loaded["kernels"])
    if mode != "-static":  # Which has no relocations for the loader.
        assert loaded["words"]["where"] == loaded["symbols"]["counter"]


def test_every_processor(llvm, assert_equals_lld, tmp_path):
    listing = run(llvm / "bin/clang", "--target=amdgcn-amd-amdhsa", "--print-supported-cpus")
    processors = re.findall(r"^\s+(gfx\S+)$", listing.stdout + listing.stderr, re.M)
    assert {"gfx600", "gfx9-generic", "gfx1250"} <= set(processors)
    for processor in processors:
        # The gfx6 processors have no flat address space, which C needs.
        language = ["-x", "cl", "-cl-std=CL1.2"] if processor.startswith("gfx6") else []
        sources = references.CASES / "amdgpu" / ("two-kernels" if language else "got-globals")
        files = [sources / "a.cl"] if language else [sources / "a.c", sources / "b.c"]
        run(llvm / "bin/clang", "--target=amdgcn-amd-amdhsa", "-nogpulib", "-O2", "-c", f"-mcpu={processor}",
            *language, *files, cwd=tmp_path)
        assert_equals_lld("-shared", *(f"{file.stem}.o" for file in files))


@pytest.mark.parametrize("version", [4, 5, 6])
@pytest.mark.parametrize("compiler", ["llvm19", "llvm", "clang23"])
def test_compilers_and_code_object_versions(compiler, version, request, assert_equals_lld, tmp_path):
    compile_kernels(request.getfixturevalue(compiler), tmp_path, "-mcpu=gfx90a", "-g", "-ffunction-sections",
                    f"-mcode-object-version={version}")
    assert_equals_lld("-shared", "--gc-sections", "--eh-frame-hdr", "a.o", "b.o")


def test_clang_links_through_the_shims(llvm, shims, tmp_path):
    compile_kernels(llvm, tmp_path, "-mcpu=gfx1100")
    clang = [llvm / "bin/clang", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "a.o", "b.o"]
    run(*clang, "-o", "lld.out", cwd=tmp_path)
    verbose = run(*clang, "-B", shims, "-v", "-Wl,--no-repair", "-o", "gpuld.out", cwd=tmp_path)
    assert str(shims / "ld.lld") in verbose.stderr
    run(references.TOOLS / "hsaco-diff", "lld.out", "gpuld.out", cwd=tmp_path)


def test_more_sections_than_the_header_can_count(llvm, gpuld, assert_equals_lld, tmp_path):
    source = "".join(f'.section .data.{n},"aw"\n.globl v{n}\nv{n}: .byte {n % 251}\n' for n in range(66_000))
    run(llvm / "bin/llvm-mc", "-filetype=obj", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-o", "a.o",
        input=source, cwd=tmp_path)
    # hsaco-diff cannot read such a file, so the partial link is judged by what lld makes of it.
    run(gpuld, "link", "-r", "a.o", "-o", "partial.o", cwd=tmp_path)
    run(llvm / "bin/ld.lld", "-shared", "partial.o", "-o", "relinked.out", cwd=tmp_path)
    assert_equals_lld("-shared", "a.o")
    run(references.TOOLS / "hsaco-diff", "lld.out", "relinked.out", cwd=tmp_path)


@pytest.mark.parametrize("extra", [[], ["--gc-sections"], ["--icf=all", "-O2"]], ids=" ".join)
def test_gcc_device_link(extra, assert_equals_lld, tmp_path):
    require(gcc_amdgcn.LIBRARIES / "libgomp.a")
    assert_equals_lld(*gcc_amdgcn.program(tmp_path), *extra)


def test_gcc_whole_libraries(assert_equals_lld):
    require(gcc_amdgcn.LIBRARIES / "libgomp.a")
    assert_equals_lld(*gcc_amdgcn.WHOLE_LIBRARIES)


@pytest.mark.parametrize("kind", ["options", "scripts"])
def test_random_links(kind, gpuld, llvm):
    """A difference leaves its reproducer in target/random-links."""
    repros = references.TARGET / "random-links" / kind
    shutil.rmtree(repros, ignore_errors=True)
    run(references.TOOLS / "random-links", kind, "--seeds", "0:200", "--keep", repros, env={"GPULD": gpuld})
