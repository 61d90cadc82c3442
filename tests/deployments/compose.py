"""Brings up real Compose on a Docker engine of its own, which reaches no network.

    sudo .venv/bin/python tests/deployments/compose.py [--look COMMAND]

Needs dockerd, docker, docker-compose, iproute2, iptables, redis-server, prometheus and wget. The images are stand-ins
that are made of this machine's programs and this environment's libraries. Grafana has none, and is not started.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

from harness import CHECKOUT, DQN, LIBRARIES, ROLES, WORLD_MODEL, holds, last_json, namespace, run, wait_for

TOOLS = "sh", "bash", "cat", "chown", "grep", "mkdir", "useradd", "uname", "wget"
ACCOUNTS = {"root": 0, "redis": 999, "nobody": 65534}
PIP = "PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0"
GPU_HOST = "import socket; print(socket.gethostbyname('gpu-worker'))"
# One more worker claims a GPU that it does not have.
GPU_WORKER = """
services:
  gpu-worker:
    extends: {{file: {checkout}/docker-compose.yml, service: worker}}
    environment: {{RAY_OVERRIDE_RESOURCES: '{{"GPU": 1}}'}}
    deploy: {{replicas: 1}}
  train:
    depends_on: {{gpu-worker: {{condition: service_healthy}}}}
"""


def with_shared_libraries(programs):
    return {*programs, *re.findall(r"(/\S+) \(0x", run("ldd", *programs, check=False).stdout)}


def stand_in(folder, name, programs, trees=(), changes=()):
    """An image of these programs, with the accounts and the data folders that the real images have."""
    root = folder / name
    (root / "etc").mkdir(parents=True)
    (root / "etc" / "passwd").write_text("".join(f"{user}:x:{i}:{i}::/:/bin/sh\n" for user, i in ACCOUNTS.items()))
    (root / "etc" / "group").write_text("".join(f"{user}:x:{i}:\n" for user, i in ACCOUNTS.items()))
    for path, owner in (("data", "redis"), ("prometheus", "nobody"), ("tmp", "root"), ("home", "root")):
        (root / path).mkdir()
        os.chown(root / path, ACCOUNTS[owner], ACCOUNTS[owner])
    (root / "tmp").chmod(0o1777)
    files = with_shared_libraries(["/bin/sh", *(shutil.which(program) or program for program in (*TOOLS, *programs))])
    files = {path for path in map(os.path.normpath, files) if not any(map(Path(path).is_relative_to, trees))}
    left_out = ("envpool*", "*reverie*", "__pycache__/*.opt-*", f"{sysconfig.get_path('stdlib')[1:]}/site-packages")
    archive = ["tar", "--create", "--dereference", "--hard-dereference", *(f"--exclude={x}" for x in left_out)]
    places = ["-C", root, ".", "-C", "/", *(str(path)[1:] for path in (*files, *trees))]
    with subprocess.Popen([*archive, *places], stdout=subprocess.PIPE) as tar:
        run("docker", "import", *(f"--change={change}" for change in changes), "-", name, stdin=tar.stdout)


def make_images(folder):
    standard = Path(sysconfig.get_path("stdlib"))
    python = [os.path.realpath(sys.executable), *map(str, (standard / "lib-dynload").glob("*.so"))]
    python += map(str, [*LIBRARIES.glob("torch/lib/*.so"), *LIBRARIES.glob("llvmlite/**/*.so")])
    trees = standard, Path(sys.prefix) / "bin", Path(sys.prefix) / "pyvenv.cfg", LIBRARIES
    stand_in(folder, "python", python, trees, [f"ENV PATH={sys.prefix}/bin:/usr/sbin:/usr/bin:/bin {PIP}"])
    stand_in(folder, "redis", ["redis-server", "redis-cli"])
    start = '["prometheus", "--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]'
    stand_in(folder, "prometheus", ["prometheus"], changes=[f"ENTRYPOINT {start}"])


def start_engine(stack, folder):
    """Returns the words that run a command in the engine's network."""
    inside = ["nsenter", f"--net=/run/netns/{namespace(stack, 'docker')}"]
    os.environ["DOCKER_HOST"] = f"unix://{folder}/socket"
    options = {"data-root": folder / "data", "exec-root": folder / "exec", "pidfile": folder / "pid"}
    command = ["dockerd", "-H", os.environ["DOCKER_HOST"], *(f"--{key}={value}" for key, value in options.items())]
    engine = subprocess.Popen([*inside, *command], stderr=stack.enter_context((folder / "engine.log").open("w")))
    stack.callback(engine.wait)
    stack.callback(engine.terminate)
    wait_for("the engine", lambda: run("docker", "info", check=False).returncode == 0, 60)
    return inside


def check(stack, folder, inside, look):
    (folder / "gpu.yml").write_text(GPU_WORKER.format(checkout=CHECKOUT))
    files = "-f", CHECKOUT / "docker-compose.yml", "-f", folder / "gpu.yml"
    os.environ.update(REVERIE_BASE_IMAGE="python", REVERIE_REDIS_IMAGE="redis", REVERIE_PROMETHEUS_IMAGE="prometheus")
    os.environ.update(REVERIE_GRAFANA_IMAGE="redis", REVERIE_TRAIN=f"{DQN} --steps 1e6", DOCKER_BUILDKIT="0")
    services = "secrets", "train", "prometheus"

    def compose(*words, **options):
        return run("docker-compose", *files, *words, **options)

    def on_head(*words, **options):
        return compose("exec", "-T", *options.pop("env", ()), "head", *words, check=False)

    def status(name):
        return last_json(on_head("reverie", "status", name, "--json"))

    def query(expression):
        url = f"http://127.0.0.1:9090/api/v1/query?query={quote(expression)}"
        return last_json(run(*inside, "wget", "--no-proxy", "-qO-", url))["data"]["result"]

    stack.callback(compose, "down", "--volumes", "--timeout=0", check=False)
    stack.callback(lambda: sys.exc_info()[0] and print(compose("logs", "--tail=25", check=False).stdout))
    compose("up", "--detach", "--scale", "worker=1", *services)
    wait_for("updates", lambda: status("pong").get("updates"))
    placed, gpu_host = last_json(on_head("python", "-c", ROLES)), on_head("python", "-c", GPU_HOST).stdout.strip()
    holds(f"the learner is on the worker with the GPU: {placed}", placed["learner"] == gpu_host)
    holds("the actors are on several workers", placed["actor-0"] != placed["actor-1"])
    containers = json.loads(run("docker", "inspect", *compose("ps", "-q").stdout.split()).stdout)
    holds("no container runs as root", all(one["Config"]["User"] not in ("", "root", "0") for one in containers))
    holds("each is healthy", {one["State"]["Health"]["Status"] for one in containers} == {"healthy"})
    listening = {line.split()[3] for line in run(*inside, "ss", "-Hltn").stdout.splitlines()}
    holds(f"the published ports are on loopback: {listening}", listening == {"127.0.0.1:8265", "127.0.0.1:9090"})
    submit = "ray", "job", "submit", "--address=http://127.0.0.1:8265", "--no-wait", "--", "cat", "/dev/null"
    refusal = on_head(*submit, env=("-e", "RAY_AUTH_MODE=disabled", "-e", "RAY_AUTH_TOKEN_PATH="))
    holds("a job without the token is refused", refusal.returncode and "uthenticat" in refusal.stdout + refusal.stderr)
    holds("a job with it is taken", on_head(*submit).returncode == 0)
    wait_for("a validation", lambda: query('ray_reverie_score{kind="best"}'), 90)
    if look:
        token = on_head("cat", "/secrets/ray_token").stdout.strip()
        subprocess.run([*inside, "sh", "-c", look], env=os.environ | {"RAY_AUTH_TOKEN": token})

    steps = status("pong")["steps"]
    compose("down")
    compose("up", "--detach", "--scale", "worker=1", *services)
    wait_for("more steps", lambda: status("pong").get("steps", 0) > steps + 2_000)
    holds("down and up resumed the run", "Resuming" in compose("logs", "train").stdout)
    compose("stop", "train")
    stopped = status("pong")
    holds("with its whole replay", stopped["replay"]["size"] == stopped["steps"] and stopped["state"] == "interrupted")

    os.environ.update(REVERIE_RUN="car", REVERIE_TRAIN=f"{WORLD_MODEL} --set limits.generations=25")
    compose("up", "--detach", "--scale", "worker=2", "train")
    wait_for("a generation", lambda: status("car").get("generations"))
    placed = last_json(on_head("python", "-c", ROLES))
    holds(f"the workers are on several nodes: {placed}", placed["worker-0"] != placed["worker-1"])
    holds("--scale added a node", compose("ps", "-q", "worker").stdout.count("\n") == 2)
    wait_for("the end of evolution", lambda: status("car")["state"] != "running")
    holds("evolution finished", status("car")["state"] == "finished")
    compose("cp", "head:/runs/pong", folder)
    fetched = last_json(run(sys.executable, "-m", "reverie", "status", folder / "pong", "--json"))
    holds("cp fetches a run folder", fetched["steps"] == stopped["steps"])
    for panel in json.loads((CHECKOUT / "cluster/deploy/grafana/reverie.json").read_text())["panels"]:
        expression = panel["targets"][0]["expr"]
        holds(f"Prometheus has {expression}", query(f"last_over_time(({expression})[30m:10s])"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--look", metavar="COMMAND", help="run while Pong trains, where the published ports are")
    look = parser.parse_args().look
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="compose")))
        inside = start_engine(stack, folder)
        make_images(folder)
        check(stack, folder, inside, look)


if __name__ == "__main__":
    main()
