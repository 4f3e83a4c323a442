"""Memories with the Agent Memory Leaderboard's contract."""

from contextlib import closing

import pytest

from tests.support.memory_server import MemoryServer
from tests.support.runs import Running, register
from tests.support.threads import short_threads
from trials.adapters.memories.sources import outside_arm
from trials.core.memory.arm import ArmError
from trials.core.memory.history import Utterance
from trials.core.memory.interface import Question
from trials.core.memory.items import keyed
from trials.core.runs.memory_kinds import MemorySettings
from trials.services.runs import catalogue

PUBLIC = short_threads().histories[0].public


class Entrant(MemoryServer):
    """It gives every message back, newest first, after its role."""

    def add(self, user_id, messages, **names):
        self.spaces.setdefault(user_id, {})[names["request_id"]] = messages
        return self.tamper({"success": True, "user_id": user_id, **names})

    def search(self, user_id, query, top_k):
        messages = [message for batch in self.spaces[user_id].values() for message in batch][::-1][:top_k]
        return {"data": [{"id": "1", "content": f"{one['role']}: {one['content']}", "score": 1} for one in messages]}

    def arm(self, **more):
        return closing(outside_arm("entrant", MemorySettings(kind="aml", base_url=self.url, **more)))


def found(server, *turns, **settings):
    with server.arm(**settings) as arm, arm.temporary_space() as space:
        arm.fill(space, keyed("stamp", turns))
        return arm.ask(space, Question("anything"), 100)[0]


def said(text, time="09:00", speaker="user"):
    return Utterance(speaker=speaker, date="2031-03-04", time=time, text=text)


@pytest.fixture
def server():
    with Entrant() as running:
        yield running


def test_an_add_holds_one_sessions_turns_within_the_limits(server):
    found(server, *[said("a")] * 21, *[said("b " * 900, "15:00")] * 3, said("c " * 3000, "15:01"))
    adds = server.sent_to("add")
    assert [len(add["messages"]) for add in adds] == [20, 1, 2, 1, 1]
    assert [add["session_id"][-1] for add in adds] == list("11222")
    assert len({add["request_id"] for add in adds}) == 5


def test_a_turn_goes_as_a_reader_would_get_it(server):
    found(server, said("Hello.", speaker="assistant"))
    sent = {"role": "assistant", "content": "2031-03-04 09:00 assistant: Hello.", "timestamp": 1_930_381_200_000}
    assert server.sent_to("add")[0]["messages"] == [sent]


def test_an_add_is_retried_under_the_same_request_id(server):
    replies = iter([None, {"success": False}])
    server.tamper = lambda reply: next(replies, None) or reply
    assert len(found(server, *[said("a")] * 41)) == 41
    assert [add["request_id"][-1] for add in server.sent_to("add")] == list("1223")


def test_a_results_sources_are_the_whole_lines_that_it_holds(server):
    items = found(server, said("I row"), said("I rowed"), top_k=1)
    assert [item.sources for item in items] == [["stamp-000001"]]


def test_on_a_thread_they_are_its_ids_and_each_history_gets_a_new_user(server):
    with server.arm() as arm:
        packets = [arm.packet_for(PUBLIC, 200) for _ in range(2)]
    assert packets[0].items[0].ids == [PUBLIC.messages[-1].id]
    assert len(server.spaces) == 2


def test_a_reply_of_another_shape_is_a_failure(server):
    server.search = lambda **_: {"results": []}
    with pytest.raises(ArmError, match="/search is not understood"):
        found(server, said("a"), retries=0)


def test_a_run_says_what_stays_on_the_server(coordinator, scripted, server):
    register(scripted)
    catalogue.save_endpoint(actor=None, name="entrant", kind="aml", base_url=server.url)
    running = Running(coordinator, task="revision", corpus="illustrative", arms=["entrant"], repeats=1, limit=1)
    running.go()
    assert "entrant has no way to delete a space" in running.page("REPORT.md")
