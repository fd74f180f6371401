"""NVIDIA's link-time optimization through the overlay, against nvlink's own."""

import json

import pytest
from offload import CASE
from support import run


@pytest.fixture(scope="module", params=["cuda13", "cuda12"])
def build(request, gpuld, tmp_path_factory):
    """The toolkit, and a folder with its overlay and the objects."""
    toolkit, folder = request.getfixturevalue(request.param), tmp_path_factory.mktemp("lto")
    run(gpuld, "shims", f"--cuda-overlay={toolkit}", folder / "cuda")
    nvcc = [toolkit / "bin/nvcc", "-arch=sm_80", "-dc"]
    run(*nvcc, "-dlto", *(CASE / f"lto/{name}.cu" for name in ("kernel", "parent")), cwd=folder)
    run(toolkit / "bin/nvcc", "-gencode=arch=compute_80,code=lto_80", "-dc", CASE / "lto/scale.cu", cwd=folder)
    run(*nvcc, CASE / "lto/plain.cu", cwd=folder)
    run("ar", "rc", "libscale.a", "scale.o", cwd=folder)
    run("cc", "-xc", "-c", "/dev/null", "-o", "host.o", cwd=folder)
    return toolkit, folder


def dlink(toolkit, folder, output, *line, **options):
    return run(toolkit / "bin/nvcc", "-arch=sm_80", "-dlink", *line, "-o", output, cwd=folder, **options)


@pytest.mark.parametrize("line", [
    "kernel.o scale.o", "kernel.o -L. -lscale", "kernel.o scale.o -maxrregcount=32",
    "kernel.o scale.o plain.o", "plain.o scale.o kernel.o", "kernel.o plain.o scale.o", "parent.o",
])
def test_the_image_equals_nvlinks(build, gpuld, tmp_path, line):
    toolkit, folder = build
    dlink(toolkit, folder, tmp_path / "reference.o", "-dlto", *line.split())
    dlink(folder / "cuda", folder, tmp_path / "ours.o", "-dlto", *line.split())
    run(gpuld, "diff", tmp_path / "reference.o", tmp_path / "ours.o")
    registered = [sorted(word for word in run("nm", tmp_path / name).stdout.split() if "RegisterLinkedBinary_" in word)
                  for name in ("reference.o", "ours.o")]
    assert registered[0] == registered[1] != []


def test_a_plain_host_object_keeps_all_kernels_with_nvlinks_resources(build, gpuld, tmp_path):
    toolkit, folder = build
    kernels = []
    for root in (toolkit, folder / "cuda"):
        dlink(root, folder, tmp_path / "out.o", "-dlto", "kernel.o", "host.o", "libscale.a")
        (image,) = json.loads(run(gpuld, "inspect", "--json", tmp_path / "out.o").stdout)["images"]
        kernels.append(sorted((kernel["name"], kernel["registers"], kernel["stack"]) for kernel in image["kernels"]))
    assert len(kernels[0]) == 2 and kernels[0] == kernels[1]


def test_budgets_and_maps_see_the_optimized_code(build, tmp_path):
    _, folder = build
    for limit, status in [(8, 0), (7, 1)]:
        (tmp_path / "budget.ld").write_text(f'ASSERT(KERNEL_REGISTERS(run) <= {limit}, "too many registers")')
        done = dlink(folder / "cuda", folder, tmp_path / "out.o", "-dlto", "kernel.o", "scale.o", "-Xnvlink",
                     f"-T,{tmp_path}/budget.ld,-Map={tmp_path}/map", status=status)
        assert ("too many registers" in done.stderr) == bool(status)
        assert "the code of kernel.o and scale.o" in (tmp_path / "map").read_text()


def test_lto_ir_needs_the_option_and_a_toolkit(build, gpuld, tmp_path):
    toolkit, folder = build
    line = [gpuld, "link", "-arch=sm_80", "kernel.o", "scale.o", "-o", tmp_path / "out"]
    bare = {"PATH": "", "CUDA_PATH": "", "CUDA_HOME": ""}
    assert "link with -dlto" in run(*line, f"--cuda-path={toolkit}", cwd=folder, status=1).stderr
    assert "no CUDA toolkit" in run(*line, "-dlto", cwd=folder, env=bare, status=1).stderr
    run(*line, "-dlto", f"--cuda-path={toolkit}", cwd=folder, env=bare)
    run(folder / "cuda/bin/nvlink", *line[2:], "-dlto", cwd=folder, env=bare)


def test_an_object_of_several_modules_is_refused(build, tmp_path):
    _, folder = build
    run("ld", "-r", "kernel.o", "scale.o", "-o", tmp_path / "both.o", cwd=folder)
    done = dlink(folder / "cuda", folder, tmp_path / "out.o", "-dlto", tmp_path / "both.o", status=1)
    assert "both.o holds several modules" in done.stderr
