"""Threads with a user's own chat woven through them, and the canary."""

import json

import pytest

from tests.support.natural import SECRET_WORD, irc_log, private_threads
from tests.support.threads import as_bytes, short_threads
from trials.core.errors import InputError
from trials.core.formats.chat_logs import parse_chat
from trials.core.tasks.revision.checks import canary
from trials.core.tasks.revision.checks.tally import run_checks
from trials.core.tasks.revision.corpus import by_thread, differing_positions
from trials.core.tasks.revision.files.corpus import parse_corpus
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.generator.threads.background import Chat

CORPUS = private_threads()
HISTORY = CORPUS.histories[0]
THREAD = HISTORY.public.messages
WOVEN = [message for message in THREAD if SECRET_WORD in message.text]


def generated(log, share=0.3, **changes):
    chat = Chat(parse_chat({"log": log}), share)
    return generate_corpus(
        **{"name": "c", "families": 1, "messages": 300, "seed": "private", "style": "thread"} | changes, chat=chat
    )


def test_it_passes_preflight():
    assert run_checks(CORPUS, 512, (), curves=False).failed == []


def test_the_chat_fills_its_share_in_order_and_once():
    numbers = [int(message.text.split()[-1]) for message in WOVEN]
    assert (len(THREAD), len(numbers)) == (300, 90)
    assert numbers == sorted(set(numbers))


def test_its_speakers_are_members_of_the_team():
    assert {one.speaker for one in WOVEN} <= {one.speaker for one in THREAD if one not in WOVEN}


def test_a_familys_threads_still_differ_in_four_messages():
    one, other = (histories[0].public for histories in by_thread(CORPUS.histories[:8]))
    assert len(differing_positions(one, other)) == 4


def test_none_comes_between_a_question_and_its_reply():
    history = generated(irc_log(), level="full").histories[0]
    thread = history.public.messages
    spans = [(label.context[0], label.id) for label in history.sealed.records if "reply" in label.obstacles]
    between = [one.text for first, last in spans for one in thread[thread.positions[first] : thread.positions[last]]]
    assert between
    assert SECRET_WORD not in " ".join(between)


def test_a_message_with_one_of_the_familys_names_is_left_out():
    public = generated(irc_log()).histories[0].public
    names = [*public.projects, *public.options.values(), *public.premises.values(), "[M1234]"]
    traps = "".join(f"<nicka> trap {n} {name.upper()}\n" for n in range(40) for name in names).encode()
    thread = generated(traps + irc_log()).histories[0].public.messages
    assert not [message for message in thread if "trap" in message.text]


def test_the_origin_tells_the_chat_from_the_rest():
    assert [message for message in THREAD if CORPUS.origin.background.holds(message.id)] == WOVEN


def test_the_file_keeps_the_origin():
    assert parse_corpus(as_bytes(CORPUS)) == CORPUS


def test_a_file_cannot_have_a_background_and_a_public_status():
    with pytest.raises(InputError, match="has the status PRIVATE_CHAT"):
        parse_corpus(json.dumps(json.loads(as_bytes(CORPUS)) | {"status": "GENERATED"}).encode())


@pytest.mark.parametrize(
    ("lines", "share", "style", "said"),
    [
        (50, 0.3, "thread", "needs 90 from the chat, and it has 50"),
        (400, 0.5, "thread", "at most 0.33"),
        (400, float("nan"), "thread", "between 0 and 1"),
        (400, 0.3, "labelled", "Only threads"),
    ],
)
def test_what_cannot_be_woven_is_refused(lines, share, style, said):
    with pytest.raises(InputError, match=said):
        generated(irc_log(lines), share, style=style)


def test_the_canary_sees_wording_that_marks_the_needed_messages_and_nothing_else():
    samples = list(map(canary.sample_of, short_threads().histories))
    marked = [one._replace(needed=[f"{text} for sure" for text in one.needed]) for one in samples]
    alike = [one._replace(needed=["PROJECT said"] * 3, others=["PROJECT said"] * 9) for one in samples]
    assert canary.verdict(marked).accuracy > 0.95
    assert canary.verdict(alike).accuracy == 0.5
