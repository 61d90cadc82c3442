import ipaddress
import re
import shutil
import subprocess
import urllib.error
import urllib.request

import psutil
import pytest
from helpers import REVERIE, start, tiny_command, wait_for_updates

from reverie import Run


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.long
def test_two_runs_share_a_machine_and_listen_on_loopback_only(tmp_path):
    drivers = {tmp_path / name: start(*tiny_command(tmp_path / name)) for name in "ab"}
    dashboards = set()
    for path, driver in drivers.items():
        wait_for_updates(driver, path, 1)
        processes = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
        sockets = [socket for process in processes for socket in process.net_connections()]
        listening = [socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN]
        assert len(listening) > 5
        assert [address for address in listening if not is_loopback(address.ip)] == []
        dashboard = next(line.split()[2] for line in driver.stdout if line.startswith("Ray dashboard"))
        dashboards.add(dashboard)
        with pytest.raises(urllib.error.HTTPError, match="401"):  # without the token, it runs nobody's code
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{dashboard}/api/jobs/")
    assert len(dashboards) == 2
    for path, driver in drivers.items():  # the second goes on after the first has ended its own Ray
        wait_for_updates(driver, path, Run(path).status().updates + 1)
        driver.terminate()
        assert driver.wait(60) == 130


def can_isolate():
    tools = all(map(shutil.which, ("strace", "unshare", "ip")))
    return tools and subprocess.run(["unshare", "--map-root-user", "--net", "true"]).returncode == 0


@pytest.mark.skipif(not can_isolate(), reason="needs strace, iproute2 and network namespaces")
def test_a_run_contacts_no_other_host(tmp_path):
    """In a network namespace with loopback alone, so that nothing leaves the machine even if this fails."""
    log = tmp_path / "calls"
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    traced = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=connect,sendto,sendmmsg", f"--output={log}"]
    subprocess.run([*isolated, *traced, *REVERIE, *tiny_command(tmp_path / "run", "--steps=500")], check=True)
    contacted = set(re.findall(r'htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', log.read_text()))
    assert contacted
    assert {(port, host) for port, host in contacted if port == "53" or not is_loopback(host)} == set()
