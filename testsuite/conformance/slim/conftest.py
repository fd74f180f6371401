"""Objects for the tests of `gpuld slim`, compiled once."""

import pytest
import references
from slimming import CASE
from support import require, run

GENCODE = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]"]
HIP = ["-x", "hip", "-nogpuinc", "-nogpulib", "-O1", "-fPIC", "--offload-arch=gfx90a", "--offload-arch=gfx1030"]


def compile_objects(folder):
    """cuda/ has two modules, their device link and an object without -rdc. hip/ and arm/ have two objects."""
    nvcc = [require(references.cuda("13.0") / "bin" / "nvcc"), *GENCODE, "-Xcompiler=-fPIC"]
    clang = require(references.LLVM / "bin" / "clang")
    for name in ("cuda", "hip", "arm"):
        (folder / name).mkdir(parents=True)
    for name, mode in (("first", "-dc"), ("second", "-dc"), ("whole", "-c")):
        run(*nvcc, mode, f"-DNAME={name}", CASE / "bulk.cu", "-o", folder / "cuda" / f"{name}.o")
    run(*nvcc, "-dlink", "first.o", "second.o", "-o", "dlink.o", cwd=folder / "cuda")
    for host, target in (("hip", "x86_64"), ("arm", "aarch64")):
        for name in ("first", "second"):
            run(clang, f"--target={target}-linux-gnu", *HIP, f"-DNAME={name}", "-c", CASE / "bulk.cu",
                "-o", folder / host / f"{name}.o")
    for compiler, library in (("cc", "libruntime.so"), (require("aarch64-linux-gnu-gcc"), "arm/libruntime.so")):
        run(compiler, "-shared", "-fPIC", CASE / "runtime.c", "-o", folder / library)
    (folder / "main.c").write_text("int main(void) { return 0; }\n")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slim")
    compile_objects(folder)
    return folder
