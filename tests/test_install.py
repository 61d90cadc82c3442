"""Installed outside the checkout, beside a user's own modules that have our folders' names."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from helpers import tiny_command

from reverie import Run

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_an_installed_copy_trains(tmp_path, origin):
    def run(*command, cwd=tmp_path):
        return subprocess.check_output(command, cwd=cwd, text=True)

    source, environment, work = tmp_path / "source", tmp_path / "environment", tmp_path / "work"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "runs", "*.egg-info", "__pycache__"))
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, source)  # by way of the source archive
        (package,) = tmp_path.glob("*.whl")
    else:
        for words in (["init"], ["add", "."], ["commit", "--message=Copy"]):
            run("git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *words, cwd=source)
        package = f"git+{source.as_uri()}"
    venv.create(environment, symlinks=True)
    run(sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--no-deps", package)
    shutil.rmtree(source)
    # The libraries are borrowed. A folder named in a .pth file has its own ignored, the editable install's among them.
    (next(environment.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    work.mkdir()
    for name in ("learner", "models", "cluster"):
        (work / f"{name}.py").write_text("raise SystemExit('the wrong module')")

    code = "import reverie.learner; print(reverie.learner.__file__)"
    assert run(environment / "bin/python", "-c", code, cwd=work).startswith(str(environment))
    run(environment / "bin/reverie", *tiny_command("run", "--steps=500"), cwd=work)
    assert Run(work / "run").status().updates > 0
