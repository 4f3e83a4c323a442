"""A real Redis behind TLS, with a certificate that it signed itself."""

import socket
import subprocess

import pytest
from django.core.exceptions import ImproperlyConfigured

from benchsite import environment
from tests.support.certificates import self_signed
from tests.support.programs import program
from tests.support.service import free_port, wait_for

ASK_THE_BROKER = "from trials.services.operations import jobs; print(jobs.broker_answers())"


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.slow
@pytest.mark.any_database
@pytest.mark.parametrize(
    ("certified_name", "options", "accepted"),
    [
        ("elsewhere.example", "", False),
        ("localhost", "", False),
        ("elsewhere.example", "?ssl_ca_certs={certificate}", False),
        ("localhost", "?ssl_ca_certs={certificate}", True),
        ("elsewhere.example", "?ssl_cert_reqs=none", True),
    ],
    ids=["another name", "not trusted", "trusted for another name", "trusted", "opted out"],
)
def test_the_certificate_is_verified_unless_the_address_opts_out(idle_service, certified_name, options, accepted):
    certificate = self_signed(idle_service.folder, certified_name)
    port = free_port()
    line = [program("redis-server"), "--bind", "127.0.0.1", "--port", "0", "--save", "", "--tls-port", str(port)]
    line += ["--tls-cert-file", certificate, "--tls-key-file", certificate, "--tls-auth-clients", "no"]
    idle_service.env["REDIS_URL"] = f"rediss://localhost:{port}/0{options.format(certificate=certificate)}"
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as redis:
        try:
            wait_for(lambda: listens(port))
            assert idle_service.script(ASK_THE_BROKER) == f"{accepted}\n"
        finally:
            redis.kill()


def test_a_misspelt_option_does_not_turn_verification_off(monkeypatch):
    monkeypatch.setenv("REDIS_URL", "rediss://localhost/0?ssl_cert_reqs=requird")
    with pytest.raises(ImproperlyConfigured, match="ssl_cert_reqs"):
        environment.redis_url()
