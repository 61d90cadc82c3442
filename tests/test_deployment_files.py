"""The files of the two deployments. The scripts in deployments/ run them for real, which takes too long for here."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from ray._common.usage import usage_lib
from ray.autoscaler._private.util import prepare_config, validate_config

from reverie.cluster.gauges import GAUGES

ROOT = Path(__file__).parent.parent
DEPLOY = ROOT / "cluster" / "deploy"
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
NEEDED = {"pyproject.toml", "constraints.txt", "README.md", "LICENSE"}
NEEDED |= set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values())


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-aws.yaml"])
def test_a_cluster_file_is_valid_and_ships_all_that_an_install_needs(name):
    config = yaml.safe_load((ROOT / name).read_text())
    validate_config(prepare_config(config))
    assert {Path(source).name for source in config["file_mounts"].values()} == NEEDED
    assert config["auth_mode"] == "token"


@pytest.mark.parametrize("name", ["Dockerfile", "host.sh"])
def test_ray_has_no_address_to_report_to(name, monkeypatch):
    monkeypatch.setenv(*re.search(r"(RAY_USAGE_STATS_REPORT_URL)=(\S+)", (DEPLOY / name).read_text()).groups())
    assert urlsplit(usage_lib._usage_stats_report_url()).hostname is None


def test_the_image_gets_all_that_an_install_needs():
    assert set(re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)) == NEEDED


def test_compose_publishes_on_loopback_checks_health_and_mounts_files_that_exist():
    services = COMPOSE["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port.rpartition(":")[0] for port in ports] == ["127.0.0.1:8265", "127.0.0.1:9090", "127.0.0.1:3000"]
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["secrets"]
    sources = {volume.partition(":")[0] for service in services.values() for volume in service["volumes"]}
    assert [source for source in sources - COMPOSE["volumes"].keys() if not (ROOT / source).is_file()] == []
    assert yaml.safe_load((ROOT / "docker-compose.gpu.yml").read_text())["services"].keys() <= services.keys()


def test_grafana_has_a_panel_for_each_gauge():
    panels = json.loads((DEPLOY / "grafana" / "reverie.json").read_text())["panels"]
    asked = [re.search(r"ray_reverie_(\w+)", target["expr"])[1] for panel in panels for target in panel["targets"]]
    assert sorted(asked) == sorted(GAUGES)


def test_each_deployment_gets_secrets_of_its_own_and_keeps_them(tmp_path):
    def secrets(name):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        script = (DEPLOY / "container.sh").read_text().replace("/secrets/", f"{folder}/")
        subprocess.run(
            ["sh", "-c", script, "sh", "secrets"],
            check=True,
            env={"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath])},
        )
        return [(folder / secret).read_text() for secret in ("ray_token", "redis_password", "grafana_password")]

    assert secrets("a") == secrets("a")
    assert len({*secrets("a"), *secrets("b")}) == 6
    assert f"requirepass {secrets('a')[1]}" in (tmp_path / "a" / "redis.conf").read_text()
