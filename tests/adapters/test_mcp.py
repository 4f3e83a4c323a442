"""Memories over MCP."""

import json
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, suppress

import pytest

from tests.support import mcp_server
from tests.support.runs import SECRET
from tests.support.service import free_port, wait_for
from tests.support.threads import oven_document
from trials.adapters.memories.conformance import check_arm
from trials.adapters.memories.sources import outside_arm
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.memory.arm import ArmError
from trials.core.memory.history import Message, Utterance
from trials.core.memory.interface import Question
from trials.core.memory.items import keyed
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.tasks.revision.files.corpus import parse_corpus
from trials.services.runs import catalogue

PUBLIC = parse_corpus(json.dumps(oven_document()).encode()).histories[0].public
FORGET = {"name": "forget", "arguments": {"space": "{space}"}}


def arm_with(**changes):
    stated = {key: value for key, value in mcp_server.settings(**changes).items() if value is not None}
    return closing(outside_arm("notes", jsontext.convert(stated, MemorySettings)))


def found(arm, query, *messages):
    turns = keyed("stamp", messages)
    with arm.temporary_space() as space:
        arm.fill(space, turns)
        return arm.ask(space, Question(query), 100)[0]


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    (tmp_path / "spaces").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spaces"))
    yield
    assert not list((tmp_path / "spaces").iterdir())


@pytest.fixture
def address():
    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    port = free_port()
    with subprocess.Popen([sys.executable, "-I", mcp_server.__file__, str(port)]) as server:
        try:
            wait_for(listens, 60)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


@pytest.mark.parametrize("items", ["result", None], ids=["structured", "text blocks"])
def test_a_program_passes_the_checks(items):
    with arm_with(items=items) as arm:
        assert [outcome.passed for outcome in check_arm(arm, [PUBLIC], 200, 0)] == [True] * 5


def test_a_server_passes_the_checks_and_keeps_no_space(address):
    with arm_with(command=None, base_url=address, delete_tool=FORGET) as arm:
        assert [outcome.passed for outcome in check_arm(arm, [PUBLIC], 200, 0)] == [True] * 5
        assert found(arm, "spaces") == []


def test_a_line_that_comes_back_whole_costs_what_the_message_does():
    with arm_with() as arm:
        packet = arm.packet_for(PUBLIC, 1000)
    assert packet.lines()[0] == "[P1] 2031-03-03 Ines: " + PUBLIC.messages[0].text
    assert packet.words == len(packet.as_text().split())


def test_a_conversations_sources_are_the_turns_whose_lines_a_result_holds():
    said = [Utterance(speaker="Oda", date="2031-03-04", text=text) for text in ("Yes", "Yes, I row", "I fence", "No")]
    with arm_with(
        add_tool={"name": "keep", "arguments": {"text": 'Note: "{text}"', "space": "{space}"}}, batch=2
    ) as arm:
        (item,) = found(arm, "fence", *said)
    assert item.sources == ["stamp-000002", "stamp-000003"]


def test_marks_are_filled_in_as_values():
    text = '{space} "}, $(id) \\1 {query}'
    with arm_with() as arm:
        (item,) = found(arm, "{space}", Message(type="chatter", text=text))
    assert item.text == text


def test_a_program_gets_an_empty_folder_and_only_the_variables_that_it_needs(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for another")
    monkeypatch.setenv("NOTES_KEY", SECRET)
    with arm_with(env={"DATA": "{folder}/notes", "ITS_KEY": "env:NOTES_KEY"}) as arm:
        seen = json.loads(found(arm, "environment")[0].text)
    variables = seen["variables"]
    assert (seen["files"], variables["DATA"], variables["ITS_KEY"]) == ([], seen["folder"] + "/notes", "[secret]")
    assert variables.keys() <= {"DATA", "ITS_KEY", "HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("find errs", "find failed. It said: # Search Failed"),
        ("find complains", "items finds no list of texts in its reply. It said: # Search Failed"),
        ("find dies", "connection.*Its output ended: Out of memory."),
        ("keep dies", "connection.*Out of memory."),
        ("find hangs", "timeout"),
    ],
)
def test_a_failure_is_never_an_empty_result(tmp_path, fault, said):
    (tmp_path / "fault").write_text(fault)
    with arm_with(env={"FAULT": str(tmp_path / "fault")}, timeout=3) as arm, pytest.raises(ArmError, match=said):
        arm.packet_for(PUBLIC, 100)


@pytest.mark.parametrize(
    ("tool", "said"),
    [
        ({"name": "search", "arguments": {"query": "{query}"}}, 'there is no tool "search"'),
        ({"name": "find", "arguments": {"q": "{query}"}}, 'find has no argument "q"'),
        ({"name": "find", "arguments": {"query": "{query}"}}, 'find needs the argument "space"'),
    ],
)
def test_a_wrong_name_or_argument_lists_the_servers_tools(tool, said):
    with arm_with(search_tool=tool) as arm, pytest.raises(ArmError, match=rf"(?s){said}.*find\(query, space\)"):
        list(check_arm(arm, [PUBLIC], 200, 0))


def test_a_missing_program_is_named():
    with arm_with(command=["no-such-memory"]) as arm, pytest.raises(ArmError, match='no program "no-such-memory"'):
        arm.packet_for(PUBLIC, 100)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"base_url": "http://127.0.0.1:9"}, "not both"),
        ({"command": None}, "give it or base_url"),
        ({"add_tool": None}, "add_tool: it is missing"),
        ({"search_tool": {"name": "find", "arguments": {"query": "{text}"}}}, "{text} has no value here"),
        ({"command": ["notes", "{query}"]}, "{query} has no value here"),
        ({"env": {"API_KEY": SECRET}}, "may hold no secret"),
        ({"items": "a[."}, "no JMESPath expression"),
        (
            {
                "command": None,
                "base_url": "http://127.0.0.1:9",
                "add_tool": {"name": "keep", "arguments": {"a": "{text}"}},
            },
            "every history would share one memory",
        ),
    ],
)
def test_bad_settings_are_refused(changes, said):
    with pytest.raises(InputError) as refused:
        arm_with(**changes)
    assert said in str(refused.value)


def test_an_admin_cannot_register_a_command(db):
    options = {key: value for key, value in mcp_server.settings().items() if key != "kind"}
    with pytest.raises(InputError, match="only a protocol on the command line may start a program"):
        catalogue.save_endpoint(actor=None, name="notes", kind="mcp", options=options)


@pytest.mark.parametrize("key", ["memories", "memory"])
def test_a_request_cannot_hold_a_command(administrator, key):
    memory = {"notes": mcp_server.settings()} if key == "memories" else mcp_server.settings()
    reply = administrator.post("runs/", {"worker": {"endpoint": "chat"}, key: memory})
    assert (reply.status_code, "only an admin describes a memory" in reply.text) == (400, True)
