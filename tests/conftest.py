import shutil
from contextlib import suppress

import psutil
import pytest
from helpers import reverie_command, tiny_command, tiny_world_command
from redis_server import RedisServer

from reverie import Run
from reverie.cluster import runtime


@pytest.fixture(scope="session")
def shared_ray():
    """The address of one Ray, for the tests that are not about starting it."""
    with runtime.embedded() as address:
        yield address


@pytest.fixture(autouse=True)
def _own_record_of_trust(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))


@pytest.fixture(scope="session")
def _finished_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / "run"
    done = reverie_command(*tiny_command(path, "--steps", "1000", "--set", "replay.shards=2"))
    assert done.returncode == 0, done.stderr
    return path, done.stdout


@pytest.fixture
def finished_run(_finished_run, tmp_path):
    """A copy of one real run, to change at will."""
    return Run(shutil.copytree(_finished_run[0], tmp_path / "copied run"))


@pytest.fixture
def finished_output(_finished_run):
    return _finished_run[1]


@pytest.fixture(scope="session")
def _world_run(tmp_path_factory, shared_ray):
    path = tmp_path_factory.mktemp("world") / "run"
    done = reverie_command(*tiny_world_command(path, "--address", shared_ray))
    assert done.returncode == 0, done.stderr
    return path


@pytest.fixture
def world_run(_world_run, tmp_path):
    return Run(shutil.copytree(_world_run, tmp_path / "copied world"))


@pytest.fixture(autouse=True)
def _end_what_a_failed_test_left():
    before = set(psutil.Process().children())
    yield
    for child in set(psutil.Process().children()) - before:
        with suppress(psutil.NoSuchProcess):
            if "reverie" in child.cmdline():
                child.terminate()


@pytest.fixture
def redis_server(tmp_path_factory, monkeypatch):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    monkeypatch.setenv("REVERIE_REDIS_PASSWORD", server.password)
    yield server
    server.kill()
