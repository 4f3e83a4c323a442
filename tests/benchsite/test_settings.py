import logging
import stat

import pytest

from benchsite import environment
from benchsite.logs import Redacting
from tests.support.service import Service


def test_the_documented_production_settings_pass_the_deployment_checks(tmp_path):
    run = Service(tmp_path).run(
        "check", "--deploy", "--fail-level", "WARNING", REVBENCH_URL="https://bench.example.org"
    )
    assert run.returncode == 0
    assert run.stderr == ""


def test_the_secret_key_is_generated_once_and_private(tmp_path):
    key = environment.secret_key(tmp_path / "home")
    assert len(key) >= 50
    assert environment.secret_key(tmp_path / "home") == key != environment.secret_key(tmp_path / "other")
    assert stat.S_IMODE((tmp_path / "home/secret_key").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("given", "origin"),
    [("https://Bench.example.org:443/", "https://bench.example.org"), ("http://[::1]:9000", "http://[::1]:9000")],
)
def test_the_url_becomes_the_origin_that_browsers_send(monkeypatch, tmp_path, given, origin):
    monkeypatch.setenv("REVBENCH_URL", given)
    assert environment.site_url(tmp_path).geturl() == origin


def test_an_unknown_host_is_refused(client):
    reply = client.get("/healthz", headers={"Host": "elsewhere.example"})
    assert reply.status_code == 400
    assert "REVBENCH_URL" in reply.text


def test_a_links_secret_stays_out_of_the_log():
    record = logging.makeLogRecord({"msg": "Forbidden: %s", "args": ("/link/s3cr-et_/",)})
    assert Redacting().format(record) == "Forbidden: /link/…/"
