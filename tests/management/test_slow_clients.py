"""The default `serve` goes on answering, whatever slow clients hold open. `make bench` times it."""

import http.client
import json

import pytest

from tests.support.samples import WORKED_ANSWER, WORKED_TRIAL, document
from tests.support.slow_clients import download, stalled, upload

pytestmark = [pytest.mark.slow, pytest.mark.any_database]


@pytest.fixture(scope="module")
def author(service):
    """With a corpus whose export is far larger than the system's buffers."""
    content = document()
    for history in content["histories"]:
        history["public"]["messages"] += [{"type": "chatter", "text": "x" * 20_000}] * 150
    client = service.client("ava", "author")
    client.post("corpora/", json=content).raise_for_status()
    return client


def answers_a_trial(client):
    session = client.post("sessions/", json=WORKED_TRIAL).json()["id"]
    return client.post(f"sessions/{session}/submissions/", json={"answer": WORKED_ANSWER}).status_code == 201


def test_a_reader_is_answered_beside_idle_connections_and_stalled_uploads(service, author):
    with (
        stalled(service.port, 100),
        stalled(service.port, 20, "GET /healthz HTTP/1.1\r\nHo"),
        stalled(service.port, 20, upload(author.token)),
        stalled(service.port, 20, upload(author.token, "sessions/")),
    ):
        assert answers_a_trial(author)


def test_a_reader_is_answered_beside_stalled_downloads_which_can_still_finish(service, author):
    with stalled(service.port, 20, download(author.token, "corpora/alder-sample/export/")) as connections:
        replies = [http.client.HTTPResponse(connection) for connection in connections]
        for reply in replies:
            reply.begin()
        assert answers_a_trial(author)
        assert len(json.loads(replies[0].read())["histories"]) == 4


def test_a_body_that_is_sent_in_chunks_is_read(author):
    body = iter([json.dumps(WORKED_TRIAL).encode()])
    assert author.post("sessions/", data=body, headers={"Content-Type": "application/json"}).status_code == 201
