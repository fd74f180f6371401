"""Each way to install gpuld gives a program that links the bundled example outside the checkout.

These tests make builds of their own, and take minutes.
"""

import os
import shutil
import tarfile

import pytest
import references
from offload import CASE, Build
from support import BUILD_SECONDS, hsa_load, require, run, shell_blocks, turn_to_install

EXAMPLE = references.ROOT / "wrapper/examples/saxpy"
LINKS = {"saxpy.hsaco": ["kernel.o", "scale.o"], "saxpy.cubin": ["kernel.cubin", "scale.cubin"]}
PAGE = "docs/install.md"


def assert_links_example(command, folder, gpuld):
    """`command` takes an output and inputs, and finds the example in `folder`."""
    for output, inputs in LINKS.items():
        run(*command, output, *inputs, cwd=folder)
        run(gpuld, "link", "-shared", "-o", "expected", *inputs, cwd=folder)
        assert (folder / output).read_bytes() == (folder / "expected").read_bytes()
        (folder / output).unlink()


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "example")


def test_the_example_equals_the_references_and_loads(gpuld, example, llvm, cuda13):
    peers = {"saxpy.hsaco": ([llvm / "bin/ld.lld", "-shared"], "hsaco-diff"),
             "saxpy.cubin": ([cuda13 / "bin/nvlink", "-arch=sm_80"], "cubin-diff")}
    for output, (peer, diff) in peers.items():
        run(*peer, *LINKS[output], "-o", "expected", cwd=example)
        run(gpuld, "link", "-shared", "--no-repair", *LINKS[output], "-o", output, cwd=example)
        run(references.TOOLS / diff, "expected", output, cwd=example)
    run(gpuld, "link", "-shared", *LINKS["saxpy.hsaco"], "-o", "saxpy.hsaco", cwd=example)
    assert "saxpy" in str(hsa_load(example / "saxpy.hsaco"))


@pytest.mark.parametrize("heading", ["From git", "From packages"])
def test_cargo_installs_it(heading, gpuld, example, tmp_path):
    """The manual's commands as written, on the last commit."""
    checkout, root = tmp_path / "checkout", tmp_path / "installed"
    run("git", "clone", "--quiet", references.ROOT, checkout)
    with turn_to_install() as build:
        variables = {"URL": checkout.as_uri(), "CARGO_INSTALL_ROOT": root, **build}
        run("bash", "-euxc", shell_blocks(PAGE, heading)[0], cwd=checkout, env=variables, timeout=BUILD_SECONDS)
    shutil.rmtree(checkout)
    assert os.listdir(root / "bin") == ["gpuld"]
    assert_links_example([root / "bin/gpuld", "link", "-shared", "-o"], example, gpuld)


def test_the_release_archive(gpuld, example, cuda13, tmp_path):
    """One test, so that parallel workers do not each build it."""
    with turn_to_install() as build:
        variables = {} if os.environ.get("GPULD_OPTIMISED_RELEASE") else build
        done = run(references.ROOT / "scripts/release", tmp_path, env=variables, timeout=BUILD_SECONDS)
    with tarfile.open(done.stdout.strip()) as tar:
        tar.extractall(tmp_path / "unpacked", filter="data")
    (prefix,) = (tmp_path / "unpacked").iterdir()
    check_libraries(prefix, example, gpuld)
    check_manual(prefix / "share")
    check_build_systems(prefix, cuda13, tmp_path / "cmake")
    check_executable(prefix, shutil.copytree(EXAMPLE, tmp_path / "root"), gpuld)


def check_executable(prefix, root, gpuld):
    shutil.copy(prefix / "bin/gpuld", root)
    as_root = [] if os.geteuid() == 0 else [require("unshare"), "--map-root-user"]
    chroot = require(shutil.which("chroot") or "/usr/sbin/chroot")
    assert_links_example([*as_root, chroot, root, "/gpuld", "link", "-shared", "-o"], root, gpuld)


def check_libraries(prefix, folder, gpuld):
    require("pkg-config")
    shutil.copy(prefix / "share/doc/gpuld/examples/link.c", folder)
    shared, static = shell_blocks("docs/library.md", "Compile and link")
    for script, variables in (shared, {"LD_LIBRARY_PATH": prefix / "lib"}), (static, {}):
        run("bash", "-euxc", script, cwd=folder, env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"})
        program = ["env", *(f"{name}={value}" for name, value in variables.items()), folder / "link"]
        assert_links_example(program, folder, gpuld)

    def exports(*arguments):
        return set(run("nm", "--defined-only", "--format=just-symbols", *arguments).stdout.split())

    names = exports("--dynamic", prefix / "lib/libgpuld.so")
    assert names == exports("--extern-only", prefix / "lib/libgpuld.a")
    assert all(name.startswith("gpuld_") for name in names)


def check_build_systems(prefix, toolkit, folder):
    build = Build(folder)
    variables = {"SRC": CASE, "CUDA": toolkit, "RUNTIME": build.mock(), "GPULD_PREFIX": prefix}
    log = build.run("bash", "-euxc", shell_blocks("docs/build-systems.md", "CMake")[0], env=variables).stdout
    assert "launch _Z9from_basePi" in log and "UNREGISTERED" not in log
    assert "gpuld_device_link = rule(" in (prefix / "share/gpuld/gpuld.bzl").read_text()


def check_manual(share):
    for page, part in ("gpuld.1", "gpuld-where(1)"), ("gpuld-link.1", "--gc-sections"):
        shown = run(require("groff"), "-man", "-ww", "-Tascii", "-P-cbou", share / "man/man1" / page)
        assert part in shown.stdout and "gpuld link -shared a.o b.o" in shown.stdout
        assert shown.stderr == ""
    complete = 'source "$0"; COMP_WORDS=(gpuld link --gc-s); COMP_CWORD=2; _gpuld gpuld --gc-s link; echo $COMPREPLY'
    assert run("bash", "-c", complete, share / "bash-completion/completions/gpuld").stdout == "--gc-sections\n"
    for file in "zsh/site-functions/_gpuld", "fish/vendor_completions.d/gpuld.fish":
        assert "emit-object" in (share / file).read_text()
    assert "Zstandard" in (share / "doc/gpuld/THIRD-PARTY").read_text()
