"""Every command and Python example in the docs: run at a tiny size, or found in the check that runs it."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, TINY_WORLD

import reverie
from reverie import cli, preflight
from reverie.cluster import runtime

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TINY_DREAMS = {"dream.decisions": 8, "dream.generations": 2, "evolution.most_tracks": 2}
# For the commands of other programs: the file that runs them, and how it spells their first word after the program's.
ELSEWHERE = {
    "docker compose": ("tests/deployments/compose.py", 'compose("{}"'),
    "ray": ("tests/deployments/ray_up.py", '"{}", '),
    "pip": ("tests/test_install.py", '"{}", '),
    "make": ("Makefile", "\n{}:"),
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_each_command_is_ours_and_parses_or_has_a_check_of_its_own(page):
    for words in commands(page):
        if words[0] == "reverie":
            assert cli._parser()[0].parse_args(words[1:]).action
            continue
        line = re.sub(r" -f \S+", "", " ".join(words))
        [program] = [program for program in ELSEWHERE if line.startswith(f"{program} ")]
        path, spelling = ELSEWHERE[program]
        assert spelling.format(line.removeprefix(program).split()[0]) in (ROOT / path).read_text(), line


def test_make_train_is_a_command_that_the_readme_also_gives():
    lines = subprocess.check_output(["make", "-ns", "--no-print-directory", "train"], cwd=ROOT, text=True).splitlines()
    assert f"{lines[-1].removeprefix('.venv/bin/')} --run" in (ROOT / "README.md").read_text()


@pytest.fixture
def tiny_runs(tmp_path, monkeypatch, shared_ray):
    """The examples' folder, where every new run is tiny, and ends soon whatever its limits."""
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "work"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    new, resumed, connect = preflight.new_settings, preflight.resumed_settings, runtime.connect

    def new_settings(algorithm, game, preset, config, changes, options=None):
        tiny = TINY | {"limits.steps": 400} if algorithm == "dqn" else TINY_WORLD | TINY_DREAMS
        tiny = tiny | ({"rounds": 2} if preset == "iterative" else {})
        options = {key: value for key, value in (options or {}).items() if not key.startswith("limits.")}
        return new(algorithm, game, preset, config, tiny | dict(changes), options)

    def resumed_settings(run, changes, _, trust):
        return resumed(run, changes, {"limits.steps": run.status().steps + 200}, trust)

    monkeypatch.setattr(preflight, "new_settings", new_settings)
    monkeypatch.setattr(preflight, "resumed_settings", resumed_settings)
    monkeypatch.setattr(runtime, "connect", lambda _, modules=(): connect(shared_ray, modules))


@pytest.mark.long
def test_the_commands_and_the_python_of_every_page_run_in_order(tiny_runs):
    for page in PAGES:
        for program, *words in commands(page):
            if program == "reverie":
                if words[0] == "train" and "--run" in words:  # a page may begin as the README does
                    shutil.rmtree(words[words.index("--run") + 1], ignore_errors=True)
                assert cli.main(words) == 0, words
        for code in blocks(page, "python"):
            exec(code, {"observations": torch.from_numpy(np.zeros((2, 4, 84, 84), np.uint8))})
    runs = [reverie.Run(path.parent) for path in Path("runs").rglob("run.json")]
    assert {run.status().state for run in runs} == {"finished"}
    assert {run.status().game for run in runs} >= {"pong", "breakout", "car-racing", "CartPole-v1", "my_game:Catch-v0"}
