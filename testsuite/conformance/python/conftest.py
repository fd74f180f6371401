"""A fresh environment outside the checkout, with the wheel in it."""

import fcntl
import importlib
import os
import sys

import pytest
import references
from support import BUILD_SECONDS, run, shell_blocks, turn_to_install


def new_environment(folder):
    """pip stays outside it, which saves seconds. Returns the variables that make `pip` install into it."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return {"PIP_PYTHON": folder / "bin/python", "PATH": f"{references.HOME / 'venv/bin'}:{os.environ['PATH']}"}


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder with the environment `from-git`, the wheel that pip built for it, and `from-file` with that wheel.

    The manual's command builds the last commit, once for all workers. $GPULD_WHEEL names a wheel to test instead.
    """
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "python"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "from-file").exists():
            wheel = os.environ.get("GPULD_WHEEL") or install_from_git(folder)
            run("env", "pip", "install", "--no-index", wheel, env=new_environment(folder / "from-file"))
    return folder


def install_from_git(folder):
    commit = run("git", "rev-parse", "HEAD", cwd=references.ROOT).stdout.strip()
    # pip keeps the wheel that it builds from a commit's hash.
    variables = {"URL": f"{references.ROOT.as_uri()}@{commit}", "PIP_CACHE_DIR": folder / "cache",
                 **new_environment(folder / "from-git")}
    script = shell_blocks("docs/python.md", "Install")[0]
    with turn_to_install() as build:
        run("bash", "-euxc", script, cwd=folder, env=variables | build, timeout=BUILD_SECONDS)
    (wheel,) = folder.glob("cache/wheels/**/gpuld-*.whl")
    return wheel


@pytest.fixture(scope="session")
def module(installed):
    """The installed module. `gpuld` is the executable under test, as in all other tests."""
    (packages,) = installed.glob("from-file/lib/*/site-packages")
    sys.path.append(str(packages))
    found = importlib.import_module("gpuld")
    assert found.__file__.startswith(str(packages))
    return found
