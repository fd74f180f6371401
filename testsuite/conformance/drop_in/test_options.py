"""Every option in the help of a tool that gpuld answers to is implemented, or listed as ignored or refused."""

import re

import pytest
import references
from support import run

# The shim's name, the fixture of the toolchain that has the real tool, how to ask that for its options, and the
# page that has to list those that gpuld refuses.
TOOLS = [
    ("ld.lld", "llvm", "--help", "link.md"),
    ("ld.lld", "llvm19", "--help", "link.md"),
    ("clang-nvlink-wrapper", "llvm", "--help-hidden", "link.md"),
    ("nvlink", "cuda12", "--help", "link.md"),
    ("nvlink", "cuda13", "--help", "link.md"),
    ("nvlink", "cuda135", "--help", "link.md"),
]
UNKNOWN = re.compile(r"unknown option|unexpected argument")
REFUSED = re.compile(r"error: (\S+) is not supported")


def spellings(text):
    """The options in LLVM's form of help, and in NVIDIA's, which has the short spelling in parentheses."""
    names = set(re.findall(r"^ {0,2}(--?[\w()][\w-]*)", text, re.M) + re.findall(r"^--.*\((-[\w-]+)\)", text, re.M))
    # These take their level without an `=`.
    return sorted(name + "2" if name in ("--lto-O", "--lto-CGO") else name for name in names)


@pytest.mark.parametrize(("tool", "toolchain", "question", "page"), TOOLS)
def test_every_option_is_known(request, shims, tmp_path, tool, toolchain, question, page):
    options = spellings(run(request.getfixturevalue(toolchain) / "bin" / tool, question).stdout)
    assert len(options) > 5
    manual = set(re.findall(r"`(-[^`= ]+)", (references.ROOT / "docs" / page).read_text()))
    problems = []
    for option in options:
        answer = run(shims / tool, option, "1", cwd=tmp_path, status=None).stderr
        refused = REFUSED.search(answer)
        if UNKNOWN.search(answer):
            problems.append(f"{option} is unknown")
        elif refused and not {option, refused[1]} & manual:
            problems.append(f"{option} is refused, and docs/{page} does not list it")
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("toolchain", ["cuda12", "cuda135"])
def test_nvlink_tells_the_release_of_its_toolkit(request, gpuld, tmp_path, toolchain):
    toolkit = request.getfixturevalue(toolchain)
    run(gpuld, "shims", f"--cuda-overlay={toolkit}", tmp_path / "cuda")
    real, ours = (run(root / "bin/nvlink", "--version").stdout for root in (toolkit, tmp_path / "cuda"))
    assert re.search(r"^Cuda compilation tools, release \S+, V\d+\.\d+\.\d+$", real, re.M)[0] == ours.splitlines()[-1]
