"""One device link over a program and its shared libraries, on the logging runtime."""

import functools
from pathlib import Path

import pytest
import references
from offload import CASE, HIP, Build, images
from support import require, run

SOURCES = CASE / "across"
DIAMOND = {"base": [], "left": ["base"], "right": ["base"], "top": ["left", "right"]}
LINKERS = ["bfd", "lld", "mold"]
FLOWS = ["nvcc", "cuda", "hip"]
STRICT = ["-Wl,--as-needed", "-Wl,--gc-sections"]


class Project:
    """Builds libraries and programs in the current test's folder, from objects that are compiled once."""

    def __init__(self, flow, folder, objects, gpuld, shims):
        self.flow, self.folder, self.objects, self.gpuld, self.shims = flow, folder, objects, gpuld, shims
        self.linker, self.variant = "bfd", ()
        self.runtime = Build(folder).mock()

    def run(self, *command, **options):
        return run(*command, cwd=self.folder, **options)

    def object(self, name):
        return self.objects(self.flow, name, *self.variant) if name.isalpha() else name

    def host_link(self, *words, wrapped=True, **options):
        offload = ["-B", self.shims, "--offload-link"] if wrapped and self.flow != "nvcc" else []
        return self.run(references.LLVM / "bin/clang++", *offload, f"-fuse-ld={self.linker}", "-L.",
                        "-Wl,-rpath,$ORIGIN", *words, self.runtime, **options)

    def library(self, name, *words, objects=None):
        waits = [] if self.flow == "nvcc" else ["-Wl,--no-device-link"]
        needed = ["-Wl,--no-as-needed", *(f"-l{other}" for other in DIAMOND.get(name, []))]
        inputs = map(self.object, objects or [name])
        self.host_link("-shared", *waits, *inputs, *needed, f"-Wl,-soname,lib{name}.so", *words, "-o", f"lib{name}.so")

    def diamond(self, *words):
        for name in DIAMOND:
            self.library(name, *words)

    def program(self, inputs, *options, output="app"):
        """Returns the messages of the device link."""
        inputs = [self.object(word) for word in inputs.split()]
        if self.flow != "nvcc":
            return self.host_link(*options, *inputs, "-o", output).stderr
        said = self.run(self.gpuld, "dlink", "-L.", *inputs, "-o", "dlink.o").stderr
        self.host_link(*options, "dlink.o", *inputs, "-o", output)
        return said

    def log(self, program="./app", **options):
        done = self.run(program, **options)
        assert done.stderr == ""
        return done.stdout.splitlines()

    def image(self, program):
        found = [image.read_bytes() for image in images(self.gpuld, self.folder / program)]
        [linked] = [image for image in found if image[:4] == b"\x7fELF" and image[16] != 1]
        return linked

    def assert_equals_one_link(self, objects, **options):
        """The libraries may register in another order, and their stubs of a template are separate."""
        self.program(objects, output="whole")
        log, expected = self.log(**options), self.log("./whole", **options)
        assert set(log) == set(expected)
        for kinds in ("launch",), ("fatbin", "end", "unregister"):
            assert [line for line in log if line.startswith(kinds)] == [
                line for line in expected if line.startswith(kinds)]
        assert "launch UNREGISTERED" not in log and "launch _Z9from_basePi" in log
        assert self.image("app") == self.image("whole")


@pytest.fixture(scope="module")
def objects(tmp_path_factory, llvm, cuda13, cuda_classic):
    clang = [llvm / "bin/clang", "-fgpu-rdc", "--offload-new-driver", "-c"]
    compilers = {"nvcc": [cuda13 / "bin/nvcc", "-arch=sm_80", "-dc", "--forward-unknown-to-host-compiler"],
                 "cuda": [*clang, f"--cuda-path={cuda_classic}", "-Wno-unknown-cuda-version", "--offload-arch=sm_80"],
                 "hip": [*clang, *HIP, "--offload-arch=gfx90a"]}

    @functools.cache
    def compiled(flow, name, *flags) -> Path:
        output = tmp_path_factory.mktemp(flow) / f"{name}.o"
        same_ids = [] if flow == "nvcc" else [f"-cuid={name}"]
        run(*compilers[flow], "-O1", "-fPIC", *same_ids, *flags, SOURCES / f"{name}.cu", "-o", output)
        return output

    return compiled


@pytest.fixture
def project(flow, tmp_path, objects, gpuld, shims):
    require("mold")
    return Project(flow, tmp_path, objects, gpuld, shims)


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("flow", FLOWS)
def test_three_files_and_a_diamond(project, linker):
    project.linker = linker
    project.diamond("-Wl,--gc-sections")
    project.run("strip", *project.folder.glob("lib[blrt]*.so"))
    assert project.program("main ./libleft.so -lbase", *STRICT, "-no-pie") == ""
    project.assert_equals_one_link("main left base")
    assert project.program("main -ltop -lleft -lright -lbase", *STRICT) == ""
    project.assert_equals_one_link("main top left right base")


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("flow", ["nvcc", "hip"])
def test_hidden_symbols_and_libraries_that_are_only_dependencies(project, flow, linker):
    project.linker, project.variant = linker, ("-fvisibility=hidden",)
    (project.folder / "exports").write_text("{ global: *launch_*; local: *; };")
    project.diamond("-Wl,--gc-sections", "-Wl,--version-script=exports")
    advised = ["-Wl,--export-dynamic"] if flow == "nvcc" and linker != "bfd" else []
    said = project.program("main -ltop -lleft", *STRICT, *advised)
    assert ("only as a dependency of libtop.so" in said and "--export-dynamic" in said) == (flow == "nvcc")
    project.assert_equals_one_link("main top left right base")


@pytest.mark.parametrize("flow", ["hip"])
def test_copies_of_a_hidden_managed_variable_get_a_warning(project):
    (project.folder / "exports").write_text("{ global: *launch_*; local: *; };")
    hides = ["-Wl,--version-script=exports"]
    for first, second in ([], []), (hides, []), ([], hides):
        project.library("base", *first)
        project.library("copy", *second, objects=["base"])
        said = project.program("main left -lbase -lcopy", "-Wl,--unresolved-symbols=ignore-all")
        assert ("each have a copy of the managed variable total" in said) == bool(first or second)
    assert "variable total" in project.program("main left base -lcopy")
    assert project.program("main left base -lbase") == ""


@pytest.mark.parametrize("flow", ["cuda", "hip"])
def test_a_librarys_constructor_can_launch(project):
    project.diamond()
    project.program("main -lleft -lbase")
    project.assert_equals_one_link("main left base", env={"LAUNCH_EARLY": "1"})


@pytest.mark.parametrize("flow", ["nvcc", "hip"])
def test_a_library_with_other_device_code_stops_the_program(project):
    project.diamond()
    project.program("main -lleft -lbase")
    log = project.log()
    (project.folder / "more.c").write_text("int more_host_code(void) { return 1; }")
    project.run("cc", "-fPIC", "-c", "more.c")
    project.library("base", objects=["more.o", "base"])
    assert project.log() == log
    for file in "libbase.so", "libleft.so", "app":
        project.run(project.gpuld, "slim", "--drop-ptx", "--compress-mode=max", file, "-o", file)
    assert [line for line in project.log() if "fatbin" not in line] == [line for line in log if "fatbin" not in line]
    project.variant = ("-DFACTOR=5",)
    project.library("base")
    stopped = project.run("./app", status=127)
    assert "libbase.so" in stopped.stderr and "again" in stopped.stderr and stopped.stdout == ""


@pytest.fixture(scope="module")
def overlay(gpuld, cuda13, tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlay")
    run(gpuld, "shims", f"--cuda-overlay={cuda13}", folder)
    return folder


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("flow", ["nvcc"])
def test_the_overlay(project, overlay, linker):
    project.linker = linker
    project.diamond()
    # The program has a copy of one module too.
    inputs = [project.object("main"), project.object("right"), "-L.", "-ltop", "-lleft", "-lright", "libbase.so"]
    host = {"bfd": ["-Xcompiler=-O2,-Wall,-Wextra,-Werror"], "lld": [f"-ccbin={references.LLVM}/bin/clang++",
            "-allow-unsupported-compiler"], "mold": ["-Xcompiler=-fPIC,-fvisibility=hidden"]}[linker]
    project.run(overlay / "bin/nvcc", "-arch=sm_80", "-dlink", *host, *inputs, "-o", "dlink.o")
    project.host_link("-Wl,--gc-sections", "dlink.o", *inputs, "-o", "app")
    project.assert_equals_one_link("main right base top left")
    project.variant = ("-DFACTOR=5",)
    project.library("base")
    assert "libbase.so has changed" in project.run("./app", status=127).stderr


@pytest.mark.parametrize("flow", ["nvcc", "hip"])
def test_verification_does_not_put_the_real_tools_result_in_place(project, overlay, flow):
    project.diamond()
    inputs, env = [project.object("main"), "-L.", "-lleft", "-lbase"], {"GPULD_VERIFY": project.folder / "log"}
    if flow == "nvcc":
        project.run(overlay / "bin/nvcc", "-arch=sm_80", "-dlink", *inputs, "-o", "dlink.o", env=env)
        inputs.insert(0, "dlink.o")
    project.host_link(*inputs, "-o", "app", env=env)
    assert (project.folder / "log/verify.log").read_text().startswith("skipped")
    assert "launch _Z9from_basePi" in project.log()


@pytest.mark.parametrize("flow", ["nvcc"])
def test_the_static_runtime_gets_a_warning(project, overlay, cuda13):
    """It is nvcc's default. With no driver, the real runtimes fail each launch and do no more."""
    folder = f"{cuda13}/lib"
    nvcc = [overlay / "bin/nvcc", "-arch=sm_80", f"-L{folder}", f"-Xlinker=-rpath={folder}:."]
    library = [*nvcc, "-shared", "--no-device-link", project.object("base"), project.object("left"), "-o", "libboth.so"]
    program = [*nvcc, "-Xcompiler=-flto", project.object("main"), "libboth.so", "-o", "app"]
    project.run(*library)
    assert "libboth.so has a CUDA runtime of its own" in project.run(*program).stderr
    project.run(*library, "-cudart=shared")
    assert project.run(*program).stderr == ""
    assert "this program has the static CUDA runtime" in project.run("./app").stderr
    project.run(*program, "-cudart=shared")
    assert project.run("./app").stderr == ""


def test_on_aarch64(gpuld, llvm, tmp_path):
    """clang's old CUDA driver follows nvcc's protocol, and needs no host compiler of nvcc's liking."""
    compiler, qemu = require("aarch64-linux-gnu-g++"), require("qemu-aarch64")
    build = Build(tmp_path)
    runtime = build.mock(require("aarch64-linux-gnu-gcc"))
    clang = [llvm / "bin/clang", "--target=aarch64-linux-gnu", "-fgpu-rdc", "-fPIC", "-O1", "-c"]
    cuda = [f"--cuda-path={require(references.CUDA_CLASSIC)}", "--offload-arch=sm_80", "--no-offload-new-driver"]
    for flags, tool in (cuda, ["dlink"]), ([*HIP, "--offload-arch=gfx90a", "--offload-new-driver"], None):
        build.run(*clang, *flags, SOURCES / "base.cu")
        (tmp_path / "main.cc").write_text("void launch_base(int *); int main() { launch_base(0); }")
        waiting = []
        if not tool:
            build.run(gpuld, "wrap", "--emit-object", "--no-device-link", "base.o", "-o", "waiting.o")
            waiting = ["waiting.o"]
        build.run(compiler, "-shared", *waiting, "base.o", runtime, "-o", "libbase.so")
        link = tool or ["wrap", "--emit-object", "--host-triple=aarch64-linux-gnu", f"--llvm={llvm}/bin/clang"]
        build.run(gpuld, *link, "libbase.so", "-o", "device.o")
        build.run(compiler, "main.cc", "device.o", "./libbase.so", runtime, "-o", "app")
        assert "launch _Z9from_basePi" in build.log(qemu, "-L", "/usr/aarch64-linux-gnu", "./app")


@pytest.mark.parametrize("heading", ["With nvcc", "With clang"])
def test_the_manuals_recipe(run_docs, cuda13, tmp_path, heading):
    variables = {"SRC": CASE, "CUDA": cuda13, "RUNTIME": Build(tmp_path).mock()}
    log = run_docs("docs/shared-libraries.md", heading, variables).stdout
    assert "launch _Z9from_basePi" in log and "UNREGISTERED" not in log
