"""Linked AMDGPU programs run in the emulator, which holds each kernel to its descriptor, against host builds."""

import sys

import pytest
import references
from emulator.builds import MODES, RECORDS, SEPARATE, SHARED, Build
from emulator.launch import Options
from support import run

CASES = sorted(folder.name for folder in SHARED.iterdir() if folder.is_dir())
PROCESSORS = ["gfx1100", "gfx90a", "gfx942", "gfx900", "gfx1201", "gfx1030"]
# These use AGPRs by name, or a stack that the compiler gets right only where it is not a buffer.
OWN_PROCESSORS = {"accumulators": "gfx90a", "variable-frame": "gfx1100", "scalars": "gfx900"}
# Without a record, the size of their leaves' frames is nowhere in the code.
UNREADABLE_FRAMES = {"leaf-array", "leaf-loops"}


def build_of(name, gpuld, folder, processor):
    case = SHARED / name

    def words(file):
        return (case / file).read_text().split() if (case / file).exists() else []

    threads, *kernels = words("launch") or ["1", "run"]
    options = Options(threads=int(threads), dynamic_lds=256 * ("dynamic" in name))
    return Build(gpuld, folder, sorted(case.glob("*.c*")), kernels, OWN_PROCESSORS.get(name, processor),
                 link_options=words("link"), options=options)


@pytest.mark.parametrize("number, name", list(enumerate(CASES)))
def test_a_case_gives_the_hosts_answer(gpuld, llvm, clang23, tmp_path, number, name):
    """Once with records and once without. The cases take turns with the processors and the ways to link."""
    build = build_of(name, gpuld, tmp_path, PROCESSORS[number % len(PROCESSORS)])
    texts = [source.read_text() for source in build.sources]
    modes = ["plain"] * 2 if build.link_options else [list(MODES)[(number + turn) % len(MODES)] for turn in (0, 1)]

    recorded = RECORDS if name == "accumulators" else SEPARATE
    outcome = build.run(["22-plain" if "This file has no record" in text else recorded for text in texts], modes[0])
    if "must be refused" in texts[0]:
        assert str(outcome) == "refused" and "has its dynamic LDS where" in outcome.messages
    else:
        assert str(outcome) == "right", outcome

    outcome = build.run(["22-plain"] * len(texts), modes[1])
    if "Needs records" in texts[0]:
        assert outcome.verdict == "right" or "cannot allocate any LDS variables" in outcome.messages, outcome
    elif name in UNREADABLE_FRAMES:
        assert "cannot read the stack frame size" in outcome.messages
        assert str(build.run(["22-separate"] * len(texts), modes[1])) == "right"
    else:
        assert outcome.verdict == "right", outcome


@pytest.mark.parametrize("name, fault", [("registers", "VGPRs, is granted"), ("frames", "bytes of stack, is granted"),
                                         ("lds-callees", "bytes of LDS, is granted")])
def test_the_emulator_faults_where_a_kernel_gets_too_little(gpuld, clang23, tmp_path, name, fault):
    build = build_of(name, gpuld, tmp_path, "gfx1100")
    assert str(build.run([SEPARATE] * len(build.sources), "plain")) == "right"
    image = bytearray((tmp_path / "image").read_bytes())
    symbols = run(references.LLVM / "bin/llvm-nm", tmp_path / "image").stdout.splitlines()
    # In the first segment an address is also an offset in the file.
    descriptor = next(int(line[:16], 16) for line in symbols if line.endswith(f" {build.kernels[0]}.kd"))
    key, field = {"registers": (".vgpr_count", 48), "frames": (".private_segment_fixed_size", 4),
                  "lds-callees": (".group_segment_fixed_size", 0)}[name]
    if field == 48:
        image[descriptor + field] = image[descriptor + field] & 0xC0 | 5
    else:
        image[descriptor + field:descriptor + field + 4] = (4).to_bytes(4, "little")
    # Without that key, the metadata cannot disagree with the descriptor.
    (tmp_path / "cut").write_bytes(image.replace(key.encode(), key.upper().encode()))
    done = run(sys.executable, references.TOOLS / "hsaco-run", tmp_path / "cut", build.kernels[0], status=1)
    assert fault in done.stderr


@pytest.mark.parametrize("name", ["lds-indirect", "virtual"])
def test_bitcode_in_partitions_gives_the_hosts_answer(gpuld, llvm, tmp_path, name):
    build = build_of(name, gpuld, tmp_path, "gfx90a")
    options = f"--llvm={llvm / 'bin/llvm-lto2'}", "--lto-partitions=8"
    assert str(build.run(["22-bitcode"] * len(build.sources), "plain", *options)) == "right"


def random_runs(gpuld, *arguments, status):
    script = references.ROOT / "scripts" / "random-runs"
    return run(sys.executable, script, *arguments, env={"GPULD": gpuld}, status=status).stdout


@pytest.mark.parametrize("first", [0, 4, 8])
def test_random_programs(gpuld, llvm, llvm19, clang23, first):
    assert "0 of 32 runs fail" in random_runs(gpuld, f"--first={first}", "--programs=4", "--links=8", status=0)


def test_random_programs_go_wrong_without_the_repair(gpuld, llvm, llvm19, clang23):
    assert ": wrong: " in random_runs(gpuld, "--programs=2", "--links=2", "--no-repair", status=1)
