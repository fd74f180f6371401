"""GCC's own device link for amdgcn: real libraries, built by another compiler and assembler."""

import subprocess
from pathlib import Path

import references

HOME = Path("/usr/lib/gcc/x86_64-linux-gnu/12/accel/amdgcn-amdhsa")
LIBRARIES = HOME / "gfx906"
# Every member of the libraries, but for libgomp, some of whose members cannot be linked.
WHOLE_LIBRARIES = ["--pie", "--export-dynamic", "--allow-multiple-definition", "--unresolved-symbols=ignore-all",
                   f"-L{LIBRARIES}", "-lgomp", "--whole-archive", "-lgfortran", "-lm", "-lgcc", "-lc"]


def program(folder: Path) -> list[str]:
    """Compile an OpenMP program in `folder`, and return the arguments that GCC gives its device linker."""
    source = references.CASES / "gcc" / "reduction.c"
    offload = ["-fopenmp", "-foffload=amdgcn-amdhsa", "-foffload-options=-march=gfx906 -lm"]
    subprocess.run(["gcc-12", "-O1", "-g", *offload, "-save-temps", source, "-lm"],
                   cwd=folder, check=True, capture_output=True)
    # GCC keeps the device code's assembly, but not its object.
    subprocess.run([HOME / "as", "-triple=amdgcn--amdhsa", "-mcpu=gfx906", "-mattr=-xnack", "-filetype=obj",
                    "a.xamdgcn-amdhsa.mkoffload.2.s", "-o", "device.o"], cwd=folder, check=True)
    return ["--pie", "--export-dynamic", f"{LIBRARIES}/crt0.o", f"-L{LIBRARIES}", f"-L{HOME}", "device.o",
            "-lgomp", "-lm", "-lgcc", "-lc", "-lgcc"]
