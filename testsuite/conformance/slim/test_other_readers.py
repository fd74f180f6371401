"""pip, comgr, libomptarget, nvlink and cuobjdump read what `gpuld slim` writes, of real libraries too."""

import base64
import csv
import hashlib
import os
import pty
import subprocess
import sys
import zipfile

import pytest
import references
from offload import CASE as OFFLOAD
from offload import HIP, OMP_RUNTIME, comgr_finds
from slimming import CASE, GPU, cuda_images, observe, slim
from support import hsa_load, run


def make_wheel(path, members):
    members |= {"pkg-1.dist-info/METADATA": b"Metadata-Version: 2.1\nName: pkg\nVersion: 1\n",
                "pkg-1.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n"}
    record = "".join(f'"{name}",{record_hash(data)},{len(data)}\r\n' for name, data in members.items())
    members["pkg-1.dist-info/RECORD"] = f"{record}pkg-1.dist-info/RECORD,,\r\n".encode()
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in members.items():
            info = zipfile.ZipInfo(name, (2020, 2, 2, 2, 2, 2))
            info.external_attr = 0o100755 << 16
            wheel.writestr(info, data, zipfile.ZIP_DEFLATED)
    return path


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def test_a_wheel_keeps_a_true_record_and_installs(gpuld, built, tmp_path):
    run("c++", built / "main.c", *(built / "cuda").glob("*.o"), built / "libruntime.so", "-o", tmp_path / "program")
    members = {"pkg/a, b é": (tmp_path / "program").read_bytes(), "pkg/__init__.py": b"",
               "pkg/other/RECORD": b"not ours", "pkg/plain.so": (built / "libruntime.so").read_bytes()}
    old, new = make_wheel(tmp_path / "old.whl", members), tmp_path / "pkg-1-py3-none-any.whl"
    report = slim(gpuld, old, new, "--arch=sm_90")
    assert report["after"] < report["before"] / 2

    with zipfile.ZipFile(old) as before, zipfile.ZipFile(new) as after:
        assert after.testzip() is None
        described = [[(it.filename, it.date_time, it.external_attr) for it in wheel.infolist()]
                     for wheel in (before, after)]
        assert described[0] == described[1]
        changed = [name for name in after.namelist() if before.read(name) != after.read(name)]
        assert changed == ["pkg/a, b é", "pkg-1.dist-info/RECORD"]
        *rows, last = csv.reader(after.read(changed[1]).decode().splitlines())
        assert rows == [[name, record_hash(after.read(name)), str(len(after.read(name)))]
                        for name in after.namelist()[:-1]]
        assert last == [changed[1], "", ""]
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", tmp_path / "site", new)
    assert observe(tmp_path / "site" / changed[0])[0] == observe(tmp_path / "program")[0]


def test_what_a_wheel_keeps_is_named(gpuld, tmp_path):
    cubin = (references.CASES / "inspect" / "built" / "kernels.cubin").read_bytes()
    library = b"MZ".ljust(0x3C, b"\0") + b"\x40\0\0\0PE\0\0"
    for member, warning in ((cubin, "bare cubins"), (library, "for Windows or macOS")):
        old = make_wheel(tmp_path / "old.whl", {"pkg/member": member})
        slim(gpuld, old, tmp_path / "new.whl", "--arch=sm_90", warns=warning)


@pytest.mark.parametrize("driver", ["", "-fgpu-rdc --no-offload-new-driver", "-fgpu-rdc --offload-new-driver"])
def test_comgr_finds_and_the_loader_loads_the_kept_code_object(gpuld, llvm, rocm, built, tmp_path, driver):
    targets = ["--offload-arch=gfx90a:xnack+", "--offload-arch=gfx1030", "-g", *driver.split()]
    clang = [llvm / "bin" / "clang++", f"-B{llvm / 'bin'}", "-nogpulib", *targets]
    run(*clang, *HIP, "-fPIC", "-DNAME=run", "-c", CASE / "bulk.cu", "-o", tmp_path / "a.o")
    run(*clang, "--hip-link", "-no-hip-rt", "-shared", tmp_path / "a.o", "-o", tmp_path / "old.so")
    image = comgr_finds(tmp_path / "old.so", "gfx1030")
    slim(gpuld, tmp_path / "old.so", tmp_path / "new.so", "--arch=gfx1030")
    assert comgr_finds(tmp_path / "new.so", "gfx1030") == image != b""
    assert comgr_finds(tmp_path / "new.so", "gfx90a:xnack+") == b""
    run("cc", built / "main.c", "-Wl,--no-as-needed", "new.so", built / "libruntime.so", "-Wl,-rpath,$ORIGIN",
        cwd=tmp_path)
    assert [name for name, _ in observe(tmp_path / "a.out")[1][0][1]] == ["gfx1030"]

    assert slim(gpuld, tmp_path / "new.so", tmp_path / "bare.so", "--drop-debug")["saved"]["debug_info"] > 0
    for name, contents in (("old", image), ("bare", comgr_finds(tmp_path / "bare.so", "gfx1030"))):
        (tmp_path / f"{name}.hsaco").write_bytes(contents)
    assert hsa_load(tmp_path / "bare.hsaco") == hsa_load(tmp_path / "old.hsaco")

    # The object still links, for the GPU that is left.
    slim(gpuld, tmp_path / "a.o", tmp_path / "b.o", "--arch=gfx1030")
    clang.remove("--offload-arch=gfx90a:xnack+")
    run(*clang, "--hip-link", "-no-hip-rt", "-shared", tmp_path / "b.o", "-o", tmp_path / "later.so")
    assert len(comgr_finds(tmp_path / "later.so", "gfx1030")) == len(image)


@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
def test_libomptarget_passes_over_an_image_that_is_gone(gpuld, llvm, tmp_path, kind):
    """The program runs on the host's plug-in, whose image has to move."""
    clang = llvm / "bin" / "clang"
    omp = ["-fopenmp", "-nogpulib", "-O1", "-fPIC", "-fopenmp-targets=x86_64-pc-linux-gnu"]
    (tmp_path / "main.c").write_text('#include <stdio.h>\nint main(void) { int x = 1;\n#pragma omp target map(x)\n'
                                     'x += 41;\nprintf("%d\\n", x); }\n')
    run(clang, *omp, "-c", "main.c", cwd=tmp_path)
    run(clang, "-fopenmp", "-nogpulib", "-O1", "-fPIC", "--offload-arch=gfx90a,gfx1030", "-w", "-c",
        OFFLOAD / "parts" / "device_runtime.c", cwd=tmp_path)
    run(clang, "--offload-link", "-fopenmp", kind, "device_runtime.o", "main.o", *OMP_RUNTIME, "-lomptarget",
        "-o", "old", cwd=tmp_path)
    assert slim(gpuld, tmp_path / "old", tmp_path / "new", "--arch=gfx90a")["saved"]["other_gpus"] > 1000
    assert run(tmp_path / "new", env={"OMP_TARGET_OFFLOAD": "MANDATORY"}).stdout == "42\n"
    listed = run(gpuld, "inspect", tmp_path / "new")
    assert "gfx1030" not in listed.stdout and listed.stderr == ""
    slim(gpuld, tmp_path / "new", tmp_path / "other", "--arch=gfx1030", warns="no code for gfx1030")
    assert run(tmp_path / "other", env={"OMP_TARGET_OFFLOAD": "MANDATORY"}).stdout == "42\n"


@pytest.mark.parametrize("arch", ["sm_90", "sm_120"])
def test_cubins_without_debug_information_link_and_keep_their_code(gpuld, cuda13, tmp_path, arch):
    nvcc, cuobjdump = [cuda13 / "bin" / "nvcc", f"-arch={arch}"], cuda13 / "bin" / "cuobjdump"
    run(*nvcc, "-G", "-dc", GPU / "util.cu", "-o", tmp_path / "old.o")
    assert slim(gpuld, tmp_path / "old.o", tmp_path / "new.o", "--drop-debug")["saved"]["debug_info"] > 0
    for name in ("old", "new"):
        assert run(*nvcc, "-G", "-dlink", f"{name}.o", "-o", f"{name}.dlink.o", cwd=tmp_path).stderr == ""
    run(gpuld, "dlink", "-G", f"-arch={arch}", "new.o", "-o", "ours.o", cwd=tmp_path)
    slim(gpuld, tmp_path / "old.dlink.o", tmp_path / "linked.o", "--drop-debug")

    def code(name):
        done = run(cuobjdump, "-sass", "-res-usage", tmp_path / name)
        assert done.stderr == ""
        return [line for line in done.stdout.splitlines() if "/*" in line or "REG:" in line]

    assert code("old.dlink.o") == code("new.dlink.o") == code("linked.o") != []


@pytest.mark.parametrize("toolkit", ["cuda12", "cuda13"])
def test_the_device_runtime_links_as_before(gpuld, request, tmp_path, toolkit):
    cuda = request.getfixturevalue(toolkit)
    slim(gpuld, cuda / "lib" / "libcudadevrt.a", tmp_path / "libcudadevrt.a", "--arch=sm_89")
    assert [name for name, _ in cuda_images(tmp_path / "libcudadevrt.a", cuda)] == ["sm_89.cubin"]
    (tmp_path / "a.cu").write_text("__global__ void child() {}\n__global__ void run() { child<<<1, 1>>>(); }\n")
    run(cuda / "bin" / "nvcc", "-arch=sm_89", "-dc", "a.cu", cwd=tmp_path)
    for name, folder in (("old", cuda / "lib"), ("new", tmp_path)):
        run(cuda / "bin" / "nvlink", "-arch=sm_89", "a.o", folder / "libcudadevrt.a", "-o", name, cwd=tmp_path)
    run(references.TOOLS / "cubin-diff", tmp_path / "old", tmp_path / "new")


def test_nccl(gpuld, nccl, cuda13, tmp_path):
    """An unoptimised build is too slow to compress it; scripts/slim-table does. Four fatbins are only for sm_100f."""
    library = nccl / "lib" / "libnccl.so.2"
    report = slim(gpuld, library, tmp_path / "libnccl.so.2", "--arch=sm_75", "--compress-mode=none",
                  warns="no code for sm_75")
    assert report["after"] < 37_000_000 and report["saved"]["link_inputs"] > 98_000_000
    listing = run(cuda13 / "bin" / "cuobjdump", "-all", "-lelf", tmp_path / "libnccl.so.2").stdout
    assert listing.count("sm_75.cubin") == listing.count(".cubin") == 12
    version = "import ctypes as c, sys; v = c.c_int(); c.CDLL(sys.argv[1]).ncclGetVersion(c.byref(v)); print(v.value)"
    assert run(sys.executable, "-c", version, tmp_path / "libnccl.so.2").stdout == "22809\n"


def test_the_input_and_the_output_are_never_both_in_memory(gpuld, nccl, tmp_path):
    """Most of the library stays, since it is taken for ordinary data."""
    library, output = tmp_path / "old.so", tmp_path / "new.so"
    contents = (nccl / "lib" / "libnccl.so.2").read_bytes()
    library.write_bytes(contents.replace(b"\0__nv_relfatbin\0", b"\0__nv_something\0"))
    # A child's peak starts at its parent's, so the parent is a small one.
    script = ("import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
              "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)")
    done = run(sys.executable, "-c", script, gpuld, "slim", library, "-o", output, "--drop-ptx", "--compress-mode=none")
    assert library.stat().st_size * 0.9 < output.stat().st_size < library.stat().st_size
    assert int(done.stdout.split()[-1]) * 1024 < library.stat().st_size * 1.3


def test_progress_shows_on_a_terminal_and_is_cleared(gpuld, built):
    terminal, device = pty.openpty()
    subprocess.run([gpuld, "slim", "--dry-run", built / "cuda" / "whole.o"], stderr=device, check=True)
    shown = os.read(terminal, 1 << 16)
    assert b"whole.o: " in shown and b"%" in shown and shown.endswith(b"\r\x1b[K")
