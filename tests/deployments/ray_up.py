"""Runs real `ray up` on three hosts that are made of namespaces, and follows docs/clusters.md from up to down.

    sudo .venv/bin/python tests/deployments/ray_up.py

Needs openssh-server, rsync, iproute2 and redis-server. The hosts have a home and a /tmp each. Their pip takes
the libraries from this environment in place of a registry, and the last host claims a GPU that it does not have.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import yaml
from harness import CHECKOUT, DQN, LIBRARIES, ROLES, WORLD_MODEL, holds, last_json, namespace, run, wait_for

NETWORK = "10.231.0"
LAPTOP, HEAD, WORKER, GPU_WORKER = (f"{NETWORK}.{i}" for i in (1, 2, 3, 4))
PYTHON_HOME = Path(sys.base_prefix)
# `ray stop` ends every Ray process that it can see, so each host has a PID namespace as well.
BOOT = """
mount --bind {python} {folder}/python && mount --bind {libraries} {folder}/home/libraries
mount --rbind {folder}/home /root
mkdir -p {python} && mount --bind {folder}/python {python}
mount -t tmpfs none /run && mkdir /run/sshd && cp {shared}/sshd_config {shared}/key {shared}/key.pub /run
mount --bind {shared}/hosts /etc/hosts
mount -t tmpfs none /dev/shm && mount --bind {folder}/tmp /tmp
/usr/sbin/sshd -D -e -f /run/sshd_config & wait
"""
# The hosts' default route leads to the laptop's namespace, which has no way out.
WATCH = f"""
import socket
packets = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(0x800))
packets.bind(("switch", 0x800))
while packet := packets.recv(2000):
    source, destination = socket.inet_ntoa(packet[12:16]), socket.inet_ntoa(packet[16:20])
    if not destination.startswith(("{NETWORK}.", "224.")):
        print(source, destination, packet[20:100], flush=True)
"""
SSHD = """
HostKey /run/key
AuthorizedKeysFile /run/key.pub
StrictModes no
UsePAM yes
SetEnv PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0 PIP_CONFIG_FILE=/dev/null
"""


def add_host(stack, laptop, shared, address):
    number = address.rpartition(".")[2]
    host, folder = namespace(stack, number), shared / number
    run("ip", "-n", laptop, "link", "add", f"to{number}", "type", "veth", "peer", "eth0", "netns", host)
    run("ip", "-n", laptop, "link", "set", f"to{number}", "master", "switch", "up")
    run("ip", "-n", host, "address", "add", f"{address}/24", "dev", "eth0")
    run("ip", "-n", host, "link", "set", "eth0", "up")
    run("ip", "-n", host, "route", "add", "default", "via", LAPTOP)
    environment = folder / "home" / ".reverie" / "venv"
    packages = environment / LIBRARIES.relative_to(sys.prefix)
    for path in (folder / "tmp", folder / "python", folder / "home" / "libraries", packages, environment / "bin"):
        path.mkdir(parents=True)
    (packages / "libraries.pth").write_text("/root/libraries\n")
    script = Path(sys.executable).with_name("ray").read_text().partition("\n")[2]
    (environment / "bin" / "ray").write_text(f"#!/root/.reverie/venv/bin/python\n{script}")
    (environment / "bin" / "ray").chmod(0o755)
    gpus = "export RAY_OVERRIDE_RESOURCES='{\"GPU\": 1}'" * (address == GPU_WORKER)
    (folder / "home" / ".bashrc").write_text(f"export PATH={PYTHON_HOME}/bin:/usr/sbin:/usr/bin:/bin\n{gpus}\n")
    boot = BOOT.format(python=PYTHON_HOME, libraries=LIBRARIES, folder=folder, shared=shared)
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", boot]
    process = subprocess.Popen(["ip", "netns", "exec", host, *unshare], stderr=subprocess.DEVNULL)
    stack.callback(process.wait)
    stack.callback(process.kill)


def write_config(shared):
    config = yaml.safe_load((CHECKOUT / "cluster.yaml").read_text())
    config["provider"] |= {"head_ip": HEAD, "worker_ips": [WORKER, GPU_WORKER]}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": str(shared / "key")}
    (shared / "cluster.yaml").write_text(yaml.safe_dump(config))
    return shared / "cluster.yaml"


def check(shared, laptop):
    config = write_config(shared)
    environment = os.environ | {"HOME": str(shared), "RAY_TMPDIR": str(shared), "RAY_USAGE_STATS_ENABLED": "0"}
    here = ["ip", "netns", "exec", laptop]
    ray_command = [*here, Path(sys.executable).with_name("ray")]

    def ray(*words, env=None, **options):
        return run(*ray_command, *words, cwd=CHECKOUT, env=environment | (env or {}), **options)

    def on_head(command):
        ssh = ["ssh", "-i", shared / "key", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"]
        return run(*here, *ssh, f"root@{HEAD}", f". ~/.reverie/env; {command}", check=False)

    def submit(command, **options):
        return ray("job", "submit", "--address=http://127.0.0.1:8265", "--no-wait", "--", *command.split(), **options)

    def status(name):
        return last_json(on_head(f"reverie status runs/{name} --json"))

    def roles():
        return last_json(on_head(f"python -c {shlex.quote(ROLES)}"))

    ray("up", config, "--yes")
    wait_for("three nodes", lambda: on_head("ray list nodes").stdout.count("ALIVE") == 3)
    tunnel = subprocess.Popen(
        [*ray_command, "dashboard", config],
        cwd=CHECKOUT,
        env=environment,
        stdout=subprocess.DEVNULL,
        stdin=subprocess.PIPE,
    )
    try:
        wait_for("the tunnel", lambda: "8265" in run(*here, "ss", "-ltn").stdout)
        refusal = submit("true", check=False, env={"RAY_AUTH_MODE": "disabled", "HOME": str(shared / "2")})
        holds(
            "a job without the token is refused", refusal.returncode and "uthenticat" in refusal.stdout + refusal.stderr
        )

        submit(f"reverie train {DQN} --steps 8000 --run runs/pong --address auto")
        wait_for("updates", lambda: status("pong").get("updates"))
        placed = roles()
        holds(f"the learner is on the host with the GPU: {placed}", placed["learner"] == GPU_WORKER)
        holds("the actors are on several hosts", placed["actor-0"] != placed["actor-1"])
        holds("the replay is in Redis", on_head("test -e runs/pong/replay/redis.json").returncode == 0)
        wait_for("the end of DQN", lambda: status("pong").get("state") not in ("running", None))
        holds("DQN finished", "finished" in ray("exec", config, "reverie status runs/pong").stdout.lower())

        submit(f"reverie train {WORLD_MODEL} --set limits.generations=12 --run runs/car --address auto")
        wait_for("a generation", lambda: status("car").get("generations"))
        placed = roles()
        holds(f"the workers are on several hosts: {placed}", placed["worker-0"] != placed["worker-1"])
        holds("the learner is on the host with the GPU", placed["learner"] == GPU_WORKER)
        wait_for("the end of evolution", lambda: status("car").get("state") not in ("running", None))
        holds("evolution finished", status("car")["state"] == "finished")
    finally:
        tunnel.terminate()
    ray("rsync-down", config, "~/runs/", shared / "fetched")
    password = on_head("echo $REVERIE_REDIS_PASSWORD").stdout.strip()
    holds("no log or run holds Redis's password", on_head(f"grep -rqD skip {password} runs /tmp/ray/").returncode == 1)
    ray("down", config, "--yes")
    wait_for("Ray and Redis to end", lambda: on_head("pgrep -r RSD 'raylet|redis'").returncode == 1, 30)
    for name in ("pong", "car"):
        scored = run(sys.executable, "-m", "reverie", "eval", shared / "fetched" / name, "--episodes=1", "--json")
        holds(f"the fetched {name} plays", len(json.loads(scored.stdout)["scores"]) == 1)
    strays = (shared / "strays").read_text()
    holds(f"no packet was sent beyond the cluster {strays}", not strays)


def main():
    with ExitStack() as stack:
        shared = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="up")))
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", shared / "key")
        (shared / "sshd_config").write_text(SSHD)
        names = "".join(f"{NETWORK}.{i} host{i}\n" for i in range(1, 5))  # so that no host asks DNS for a neighbour
        (shared / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost\n{names}")
        laptop = namespace(stack, "laptop")
        run("ip", "-n", laptop, "link", "add", "switch", "up", "type", "bridge")
        run("ip", "-n", laptop, "address", "add", f"{LAPTOP}/24", "dev", "switch")
        with (shared / "strays").open("w") as strays:
            watcher = subprocess.Popen(["ip", "netns", "exec", laptop, sys.executable, "-c", WATCH], stdout=strays)
        stack.callback(watcher.kill)
        for address in (HEAD, WORKER, GPU_WORKER):
            add_host(stack, laptop, shared, address)
        check(shared, laptop)


if __name__ == "__main__":
    main()
