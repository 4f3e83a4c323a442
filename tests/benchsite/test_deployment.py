import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


def test_compose_gives_the_worker_alone_a_file_of_keys_that_git_ignores():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert [name for name, service in services.items() if "env_file" in service] == ["worker"]
    assert services["worker"]["env_file"][0]["path"] in (ROOT / ".gitignore").read_text().split()


def test_an_install_cannot_pick_a_jev_sdk_that_lacks_the_options_in_use():
    assert "typesafe-sdk>=0.7.5" in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def test_the_worker_can_be_built_with_extras_and_has_a_name_for_its_host():
    worker = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["worker"]
    (argument,) = worker["build"]["args"]
    assert f"ARG {argument}=" in (ROOT / "Dockerfile").read_text()
    assert worker["extra_hosts"][0].partition(":")[0] in (ROOT / "docs/hosting.md").read_text()
