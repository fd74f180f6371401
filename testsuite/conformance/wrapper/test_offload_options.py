"""Every option in the --help of the offload tools that gpuld stands in for is one that gpuld knows.

An option counts as known if gpuld acts on it, accepts it as one without effect, or refuses it by name
with a reason. docs/offload.md and docs/containers.md say which is which.
"""

import re

import pytest
from support import require, run

UNKNOWN = re.compile(r"unexpected argument|unknown option")
# They are the host linker's, and reach it unchanged. gpuld reads those that tell the inputs.
HOST_LINKERS = {"-L", "-l", "-o", "-r", "--library", "--library-path", "--output", "--relocatable", "--sysroot",
                "--version", "--v"}


def spellings(tool, flag):
    """LLVM's tools indent each option. NVIDIA's do not, and give the short spelling in parentheses."""
    text = run(require(tool), flag).stdout
    indent = " +" if "USAGE" in text else ""
    found = set(re.findall(rf"^{indent}(--?[\w#][\w#-]*)", text, re.MULTILINE))
    found |= set(re.findall(r"^--.*\((-[\w-]+)\) *$", text, re.MULTILINE))
    assert len(found) > 5, text
    return sorted(found)


def unknown_options(gpuld, command, options, folder):
    def is_unknown(option):
        return UNKNOWN.search(run(gpuld, command, option, cwd=folder, status=None).stderr)

    assert is_unknown("--unheard-of")
    return [option for option in options if is_unknown(option)]


@pytest.mark.parametrize(("command", "toolchain", "tool"), [
    ("dlink", "cuda12", "nvcc"), ("dlink", "cuda135", "nvcc"),
    ("fatbin", "cuda12", "fatbinary"), ("fatbin", "cuda135", "fatbinary"),
    ("bundle", "llvm19", "clang-offload-bundler"), ("bundle", "llvm", "clang-offload-bundler"),
    ("package", "llvm19", "clang-offload-packager"), ("package", "llvm", "llvm-offload-binary"),
])
def test_every_option_is_known(request, gpuld, tmp_path, command, toolchain, tool):
    options = spellings(request.getfixturevalue(toolchain) / "bin" / tool, "--help")
    assert unknown_options(gpuld, command, options, tmp_path) == []


@pytest.mark.parametrize("toolchain", ["llvm19", "llvm"])
def test_no_option_of_the_wrapper_reaches_the_host_linker(request, gpuld, tmp_path, toolchain):
    """With a value, the name of a flag is another option: `--save-temps=opt` is lld's."""
    def passes_on(wrapper, word):
        done = run(*wrapper, "--dry-run", word, "--linker-path=host", cwd=tmp_path, status=None)
        return re.search(rf'"host".*[ "]{word}("|\s)', done.stderr)

    ours, theirs = [gpuld, "wrap"], [request.getfixturevalue(toolchain) / "bin/clang-linker-wrapper"]
    options = [option for option in spellings(*theirs, "--help-hidden") if option not in HOST_LINKERS]
    assert passes_on(ours, "--unheard-of=1") and passes_on(theirs, "--unheard-of=1")
    words = [option + value for option in options for value in ("", "=1")]
    assert [word for word in words if passes_on(ours, word) and not passes_on(theirs, word)] == []


@pytest.mark.parametrize("linker", ["ld.bfd", "ld.gold", "ld.lld", "ld.mold"])
def test_what_host_linkers_derive_from_the_outputs_name(gpuld, llvm, tmp_path, linker):
    program = llvm / "bin/ld.lld" if linker == "ld.lld" else require(linker)
    options = ["-shared", "a.o", "--version-script=versions", "-Map=out/map", "--build-id", "-o", "out/liba.so"]
    results = []
    for name, command in ("direct", [program]), ("wrapped", [gpuld, "wrap", f"--linker-path={program}"]):
        folder = tmp_path / name
        (folder / "out").mkdir(parents=True)
        (folder / "versions").write_text("ONE { global: *; };")
        run("cc", "-xc", "-fPIC", "-c", "-", "-o", "a.o", input="int f(void) { return 1; }", cwd=folder)
        for more in [], ["-soname=liba.so.1", *(["--time-trace"] if linker == "ld.lld" else [])]:
            run(*command, *options, *more, cwd=folder)
            files = sorted((folder / "out").iterdir())
            results.append({file.name: "time" in file.name or file.read_bytes() for file in files})
    assert results[:2] == results[2:]
