"""Links of bitcode, whose code the user's LLVM generates, against lld's and clang-nvlink-wrapper's."""

import pytest
import references
from offload import CASE, GPU_SOURCES, HIP, Build, exports_and_resources, images
from support import run

PLAIN = sorted(CASE.glob("plain/*.c"))
AMDGPU = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-O2"]


def both(tmp_path, shims):
    return Build(tmp_path / "reference"), Build(tmp_path / "gpuld", shims)


@pytest.mark.parametrize("version", ["llvm", "llvm19"])
@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
def test_plain_amdgpu_equals_lld(request, shims, tmp_path, version, lto):
    clang = request.getfixturevalue(version)
    reference, ours = both(tmp_path, shims)
    reference.clang(clang, *AMDGPU, lto, "-x", "c", *PLAIN)
    ours.clang(clang, *AMDGPU, lto, "-Wl,--no-repair", "-x", "c", *PLAIN)
    assert exports_and_resources(ours.folder / "a.out") == exports_and_resources(reference.folder / "a.out")
    assert ours.replaced_tools() == []
    if version == "llvm":
        run(references.TOOLS / "hsaco-diff", reference.folder / "a.out", ours.folder / "a.out")


@pytest.fixture(scope="module")
def modules(llvm, tmp_path_factory):
    """Bitcode with every kind of symbol, a machine-code object, and archives of both."""
    build = Build(tmp_path_factory.mktemp("modules"))
    sources = CASE / "bitcode"
    build.clang(llvm, *AMDGPU, "-flto", "-fvisibility=default", "-c", *sorted(sources.glob("*.cpp")))
    build.clang(llvm, *AMDGPU, "-c", sources / "machine.cpp")
    run(llvm / "bin/llvm-ar", "rc", "libmembers.a", "member.o", "unused.o", "machine.o", cwd=build.folder)
    return build.folder


@pytest.mark.parametrize("compiler", ["llvm-lto2", "clang"])
@pytest.mark.parametrize("options", [[], ["-u", "on_request"], ["-plugin-opt=O3", "--gc-sections"]])
def test_symbols_resolve_as_in_lld(llvm, gpuld, modules, tmp_path, compiler, options):
    line = ["-shared", "--no-undefined", "-plugin-opt=mcpu=gfx90a", *options, "main.o", "other.o", "libmembers.a"]
    run(llvm / "bin/ld.lld", *line, "-o", tmp_path / "lld", cwd=modules)
    run(gpuld, "link", "--no-repair", f"--llvm={llvm / 'bin' / compiler}", *line, "-o", tmp_path / "ours", cwd=modules)
    assert exports_and_resources(tmp_path / "ours") == exports_and_resources(tmp_path / "lld")
    if compiler == "llvm-lto2":
        run(references.TOOLS / "hsaco-diff", tmp_path / "lld", tmp_path / "ours")


@pytest.mark.parametrize("compiler", ["llvm-lto2", "clang"])
def test_hip_has_the_exports_and_resources_of_the_reference(llvm, gpuld, shims, tmp_path, compiler):
    target = ["--offload-arch=gfx90a,gfx1100", "-fgpu-rdc", "--offload-new-driver", "-O2"]
    reference, ours = both(tmp_path, shims)
    reference.clang(llvm, *HIP, *target, "-c", *GPU_SOURCES)
    results = []
    for build in (reference, ours):
        build.clang(llvm, *target, "--hip-link", "-no-hip-rt", *sorted(reference.folder.glob("*.o")), build.mock(),
                    env={"GPULD_LLVM": llvm / "bin" / compiler})
        results.append([exports_and_resources(image) for image in images(gpuld, build.folder / "a.out")])
    assert len(results[0]) == 2 and results[0] == results[1]


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto"])
def test_plain_nvptx_equals_the_reference(llvm, cuda_classic, shims, tmp_path, lto):
    builds = both(tmp_path, shims)
    for build in builds:
        build.clang(llvm, "--target=nvptx64-nvidia-cuda", "-march=sm_80", f"--cuda-path={cuda_classic}", "-w", "-O2",
                    lto, "-x", "c", *PLAIN)
    run(references.TOOLS / "cubin-diff", *(build.folder / "a.out" for build in builds))
    assert builds[1].replaced_tools() == []


def test_errors_name_the_bitcode_and_the_compiler(llvm, llvm19, gpuld, modules, tmp_path):
    def error(*line, path=str(llvm / "bin")):
        link = [gpuld, "link", "-shared", "--no-undefined", *line, "-o", tmp_path / "out"]
        return run(*link, cwd=modules, env={"PATH": path}, status=1).stderr

    assert "main.o is LLVM 22 bitcode" in error("main.o", path="") and "--llvm" in error("main.o", path="")
    assert "too old: version 19" in error("main.o", path=str(llvm19 / "bin"))
    assert "too old: version 19" in error("main.o", f"--llvm={llvm19 / 'bin/llvm-lto2'}")
    assert "duplicate symbol" in error("main.o", "main.o")
    undefined = error("main.o", "other.o", "-plugin-opt=mcpu=gfx90a")
    assert "from_member" in undefined and "main.o" in undefined
    assert not (tmp_path / "out").exists()


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def compile_c(clang, folder, name, text, *flags):
    (folder / f"{name}.c").write_text(text)
    run(clang / "bin/clang", "--no-default-config", *AMDGPU, "-fvisibility=default", "-flto", *flags, "-c", f"{name}.c",
        cwd=folder)


@pytest.mark.parametrize("name", ["clang", "llvm-lto2"])
@pytest.mark.parametrize(("action", "message"), [
    ("exit 3", "failed (exit status: 3)"), ("exit 0", "wrote nothing"), (": > out.0", "wrote nothing"),
    ("cp {empty} out.0", "wrote no code for run"), ("echo text > out.0", "wrote no code for run"),
])
def test_a_compiler_that_fails_or_loses_code_fails_the_link(llvm, gpuld, tmp_path, name, action, message):
    compile_c(llvm, tmp_path, "kernel", "__attribute__((amdgpu_kernel)) void run(int *p) { *p = 1; }")
    compile_c(llvm, tmp_path, "empty", "", "-fno-lto")
    action = action.format(empty=tmp_path / "empty.o")
    compiler = script(tmp_path / name, f'case "$*" in *--version) echo "version 22.1";; *) {action};; esac')
    (tmp_path / "out").write_text("old")
    done = run(gpuld, "link", "-shared", f"--llvm={compiler}", "kernel.o", "-o", "out", cwd=tmp_path, status=1)
    assert message in done.stderr and (tmp_path / "out").read_text() == "old"


@pytest.mark.parametrize("writer", ["llvm19", "llvm", "clang23"])
def test_used_and_retained_variables_stay_with_the_kernels(request, llvm, clang23, gpuld, tmp_path, writer):
    compile_c(request.getfixturevalue(writer), tmp_path, "a", """
        __attribute__((used, retain)) static int retained = 1;
        __attribute__((used)) static int used = 2;
        __attribute__((amdgpu_kernel)) void run(int *p) { *p = 1; }""")
    older = [llvm / "bin/clang", llvm / "bin/llvm-lto2"] if writer != "clang23" else []
    for compiler in [*older, clang23 / "bin/clang"]:
        done = run(gpuld, "link", "-shared", "-plugin-opt=mcpu=gfx90a", f"--llvm={compiler}", "a.o", cwd=tmp_path)
        assert done.stderr == ""
        assert {"run.kd", "retained", "used"} <= set(run(llvm / "bin/llvm-nm", tmp_path / "a.out").stdout.split())


def test_clang_never_inlines_past_a_wrapper(llvm, clang23, gpuld, tmp_path):
    compile_c(llvm, tmp_path, "a", "int f(void); int caller(void) { return f(); }")
    compile_c(llvm, tmp_path, "b", "int f(void) { return 2; } int __wrap_f(void) { return 3; }")
    line = [gpuld, "link", "-shared", "-plugin-opt=mcpu=gfx90a", "--wrap=f", "a.o", "b.o"]
    run(*line, f"--llvm={llvm / 'bin/clang'}", cwd=tmp_path)
    assert "__wrap_f" in run(llvm / "bin/llvm-readelf", "-r", tmp_path / "a.out").stdout
    assert "the link redefines f" in run(*line, f"--llvm={clang23 / 'bin/clang'}", cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("compiler", ["llvm-lto2", "clang"])
def test_the_options_that_show_what_the_compiler_did(llvm, gpuld, modules, tmp_path, compiler):
    def files(linker, option):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        run(*linker, "-shared", "-plugin-opt=mcpu=gfx90a", "main.o", "other.o", "libmembers.a", option.format(folder),
            "-o", folder / "out", cwd=modules)
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    lld, ours = [llvm / "bin/ld.lld"], [gpuld, "link", f"--llvm={llvm / 'bin' / compiler}"]
    for option in ["--save-temps=opt", "--save-temps=prelink", "-plugin-opt=opt-remarks-filename={}/remarks"]:
        assert files(ours, option).keys() == files(lld, option).keys()
    missing = files(lld, "--save-temps").keys() - files(ours, "--save-temps").keys()
    assert missing == ({"out.resolution.txt", "out.0.2.internalize.bc"} if compiler == "clang" else set())
    assert b".amdhsa_kernel" in files(ours, "--lto-emit-asm")["out.lto.s"]
    (tmp_path / "out.bc").write_bytes(files(ours, "-plugin-opt=emit-llvm")["out"])
    assert "from_member" in run(llvm / "bin/llvm-nm", "--defined-only", tmp_path / "out.bc").stdout
