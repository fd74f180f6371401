"""What the live tests of `gpuld slim` share. They read its output with the vendors' tools alone."""

import hashlib
import json
import tempfile
from pathlib import Path

import references
from support import run

CASE = references.CASES / "slim"
GPU = references.CASES / "offload" / "gpu"


def slim(gpuld, file, output, *options, warns=None):
    """Slim a file, check that a second run changes nothing, and return the report."""
    done = run(gpuld, "slim", file, "-o", output, "--json", *options)
    assert warns in done.stderr if warns else done.stderr == ""
    report, again = json.loads(done.stdout), output.with_name(output.name + ".again")
    assert (report["before"], report["after"]) == (file.stat().st_size, output.stat().st_size)
    run(gpuld, "slim", output, "-o", again, *options)
    assert again.read_bytes() == output.read_bytes()
    return report


def digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def cuda_images(file, cuda=None):
    """Each cubin and PTX text that cuobjdump takes out, as its name's end and its hash."""
    cuobjdump = (cuda or references.cuda("13.0")) / "bin" / "cuobjdump"
    with tempfile.TemporaryDirectory() as folder:
        done = run(cuobjdump, "-all", "-xelf", "all", "-xptx", "all", file, cwd=folder, status=None)
        assert done.returncode == 0 or "No " in done.stderr + done.stdout, done.stderr
        return sorted((".".join(path.name.split(".")[-2:]), digest(path)) for path in Path(folder).iterdir())


def hip_images(file):
    """The same for a bundle, by clang-offload-bundler."""
    bundler = [references.LLVM / "bin" / "clang-offload-bundler", "-type=o", f"-input={file}"]
    targets = [target for target in run(*bundler, "-list").stdout.split() if "gfx" in target]
    for target in targets:
        run(*bundler, "-unbundle", f"-targets={target}", f"-output={file}.{target}")
    return sorted((target.split("--")[1], digest(Path(f"{file}.{target}"))) for target in targets)


def observe(*command, env=None):
    """Run a program on the saving runtime: its log, and the role and images of each container."""
    with tempfile.TemporaryDirectory() as folder:
        log = run(*command, env={"SAVE_TO": folder} | (env or {})).stdout
        assert "launch" in log and "UNREGISTERED" not in log
        return log, [(path.name[3:], read_images(path)) for path in sorted(Path(folder).iterdir())]


READ = {}


def read_images(container):
    key = digest(container)
    if key not in READ:
        READ[key] = hip_images(container) if container.suffix == ".hipfb" else cuda_images(container)
    return READ[key]


def only(observed, keeps):
    """What `observe` should give once just the images are left whose role and name `keeps` takes."""
    log, containers = observed
    return log, [(role, [image for image in images if keeps(role, image[0])]) for role, images in containers]


def without_link_inputs(role, name):
    return not (role.startswith("module") and name.endswith("cubin"))
