"""Has cargo build the executable and the C library, and puts them into the wheel.

The executable is installed as it is, so no Python starts for a link. The module calls the C library through
ctypes, so one wheel serves every version of Python. GPULD_PROFILE names another cargo profile than `release`.
"""

import json
import os
import runpy
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[2]


def cargo_build() -> dict[str, str]:
    """The paths of the files that cargo has made, by their names."""
    if not shutil.which("cargo"):
        raise RuntimeError("building gpuld needs Rust, and cargo is not on PATH")
    command = ["cargo", "build", "--locked", "--package=gpuld", "--package=gpuld-c",
               "--profile", os.environ.get("GPULD_PROFILE", "release"), "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    return {Path(path).name: path for message in messages for path in message.get("filenames", [])}


class CargoHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (self.target_name, version) != ("wheel", "standard"):
            raise RuntimeError("gpuld builds only as a plain wheel, from a whole checkout: run `pip wheel`")
        built = cargo_build()
        self.scratch = tempfile.TemporaryDirectory()
        # Copied first, because hatchling leaves out a script that is gone without a word, and another build in
        # cargo's folder can take it away.
        command, library = (shutil.copy(built[name], self.scratch.name) for name in ("gpuld", "libgpuld.so"))
        notices = Path(self.scratch.name) / "THIRD-PARTY"
        notices.write_text("".join(runpy.run_path(str(ROOT / "scripts/release"))["third_party_notices"]()), "utf-8")
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
        build_data["shared_scripts"][command] = "gpuld"
        build_data["force_include"][library] = "gpuld/libgpuld.so"
        build_data["extra_metadata"] |= {str(file): file.name for file in [notices, *ROOT.glob("LICENSE-*")]}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
