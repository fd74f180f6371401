"""What the live tests share, beside the fixtures in conftest.py."""

import contextlib
import fcntl
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import cases
import pytest
import references

BUILD_SECONDS = 3000
# For the installs, which share their dependencies' builds. Optimising each would take a third of CI's time.
# A package lacks the workspace's profile, so all of that is stated here.
UNOPTIMISED_INSTALL = {"CARGO_TARGET_DIR": references.TARGET / "install", "CARGO_PROFILE_RELEASE_OPT_LEVEL": "0",
                       "CARGO_PROFILE_RELEASE_LTO": "off", "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "4"}


def require(tool):
    """The path of a file, or of a program on PATH. Without it the test is skipped; in CI it fails."""
    found = tool if isinstance(tool, Path) else shutil.which(tool)
    if found and Path(found).exists():
        return Path(found)
    message = f"{tool} is missing: run scripts/install-references"
    if os.environ.get("CI"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def run(*command, cwd=None, env=None, input=None, status=0, timeout=600):
    """Run a command, check its exit status (unless that is None), and return it with text output."""
    words = [str(word) for word in command]
    variables = references.environment() | {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(words, cwd=cwd, env=variables, input=input or "", capture_output=True,
                          text=True, errors="replace", timeout=timeout)
    if status is not None and done.returncode != status:
        pytest.fail(f"status {done.returncode}, not {status}: {shlex.join(words)}\n{done.stdout}{done.stderr}")
    return done


@contextlib.contextmanager
def turn_to_install():
    """Gives UNOPTIMISED_INSTALL to one install at a time, with only the dependencies built.

    Cargo's own lock ends with the build, and `cargo install --git` then moves the executable away from under any other
    install. It also takes our crates' earlier builds for its own, whichever commit they are of.
    """
    folder = UNOPTIMISED_INSTALL["CARGO_TARGET_DIR"]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # scripts/release builds in this subfolder, and would compile the dependencies again.
        with contextlib.suppress(FileExistsError):
            (folder / "dist").symlink_to(".")
        run("cargo", "clean", "--release", "--workspace", cwd=references.ROOT, env=UNOPTIMISED_INSTALL)
        yield UNOPTIMISED_INSTALL


def assert_case_equals_reference(case, target, gpuld, work):
    """Run every link of a case with both linkers; the results stay in work/reference and work/gpuld."""
    tools = cases.toolchain(target)
    require(tools.linker[0])
    problems = [f"{link.name}: {shlex.join(link.arguments)}: {problem}"
                for link, problem in cases.check(case, tools, gpuld, work) if problem]
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


def hsa_load(file, *arguments):
    """What AMD's loader and comgr make of a code object, which has to load."""
    require(references.ROCM / "lib" / "libhsa-runtime64.so")
    return json.loads(run(references.TOOLS / "hsa-load", file, *arguments).stdout)


def shell_blocks(page, heading=None):
    return code_blocks("sh", page, heading)


def code_blocks(wanted, page, heading=None):
    """The blocks in one language of a Markdown page, or of the part under one heading and its subheadings."""
    blocks, depth = [], None
    pieces = re.finditer(r"^```(\w*)\n(.*?)^```$|^(#+) ([^\n]*)$", (references.ROOT / page).read_text(), re.M | re.S)
    for language, code, hashes, title in (piece.groups() for piece in pieces):
        if hashes and title == heading:
            depth = len(hashes)
        elif hashes and depth and len(hashes) <= depth:
            depth = None
        elif language == wanted and (heading is None or depth):
            blocks.append(code)
    assert blocks, f"{page} has no {wanted} block under {heading!r}"
    return blocks
