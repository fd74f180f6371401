"""Where the project's files are, and where scripts/install-references puts the reference tools."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "testsuite" / "tools"
CASES = ROOT / "testsuite" / "cases"
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
HOME = Path(os.environ.get("GPULD_REFERENCES", Path.home() / ".cache" / "gpuld" / "references"))
# Compiled cases and benchmark inputs. Anything in it may be deleted.
CACHE = Path(os.environ.get("GPULD_CACHE", Path.home() / ".cache" / "gpuld" / "work"))

LLVM = Path("/usr/lib/llvm-22")
LLVM_19 = Path("/usr/lib/llvm-19")
CLANG_23 = HOME / "clang-23"
CUDA_CLASSIC = HOME / "cuda-classic"
ROCM = HOME / "rocm"
HIP_SDK = HOME / "hip-sdk"
CUPY = HOME / "cupy"
NCCL = HOME / "nccl"
NVSHMEM = HOME / "nvshmem"


def cuda(version: str = "13.0") -> Path:
    return HOME / f"cuda-{version}"


def environment() -> dict[str, str]:
    """This process's environment, with the variables that the programs in this folder read."""
    folders = {"LLVM_BIN": LLVM / "bin", "CLANG_23_BIN": CLANG_23 / "bin", "CUDA_BIN": cuda() / "bin", "ROCM": ROCM}
    # No test may pass because gpuld handed the work over to the real tool, or found it in the user's cache.
    settings = {"GPULD_STRICT": "1", "GPULD_CACHE_DIR": ""}
    return os.environ | {name: str(folder) for name, folder in folders.items()} | settings


def gpuld(profile: str = "debug") -> Path:
    """The executable under test: $GPULD, or else a fresh build."""
    if "GPULD" in os.environ:
        return Path(os.environ["GPULD"]).resolve()
    release = ["--release"] if profile == "release" else []
    subprocess.run(["cargo", "build", "--quiet", "--bin", "gpuld", *release], cwd=ROOT, check=True)
    return TARGET / profile / "gpuld"
