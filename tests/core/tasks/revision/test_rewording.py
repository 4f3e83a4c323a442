"""The three checks of a rewording, against scripted writers that drift."""

import json
import re

import msgspec
import pytest

from tests.support.natural import (
    CERTAIN,
    FAITHFUL,
    NEGATED,
    SECRET_WORD,
    Models,
    faithful,
    one_family,
    private_threads,
    reworded,
)
from tests.support.threads import as_bytes
from trials.core.errors import InputError
from trials.core.memory.history import Message
from trials.core.tasks.revision.checks.tally import run_checks
from trials.core.tasks.revision.corpus import by_thread, differing_positions
from trials.core.tasks.revision.files.corpus import parse_corpus
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.rewording import requests
from trials.core.tasks.revision.rewording.requests import claims_of
from trials.core.tasks.revision.rewording.rules import Rules
from trials.core.tasks.revision.rewording.work import Rewording, RewordingError
from trials.services.corpora import rewording

SOURCE = one_family()
THREAD = SOURCE.histories[0].public.messages
ESSENTIAL = set().union(*(history.sealed.labelled_with_context() for history in SOURCE.histories))
_DATE = r"\b\d+(?= (Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|weeks))|(?<=[a-z]{3} )\d\d?(?= about)"


def texts_of(corpus):
    return {message.text for history in corpus.histories for message in history.public.messages}


def failing(*ids):
    return lambda message, attempt: "" if message["id"] in ids else faithful(message, attempt)


def test_every_message_is_reworded_once_and_the_result_passes_preflight():
    result = parse_corpus(as_bytes(reworded(SOURCE, models := Models(SOURCE))))
    assert all(text.startswith(FAITHFUL) for text in texts_of(result))
    assert (len(models.tries), set(models.tries.values())) == (304, {1})
    assert len(differing_positions(*(own[0].public for own in by_thread(result.histories)))) == 4
    assert run_checks(result, 512, (), curves=False).failed == []
    assert (result.status, result.origin.reworded.source) == ("REWORDED", SOURCE.content_hash())


def test_the_writer_sees_no_label_and_the_checker_no_original():
    reworded(SOURCE, models := Models(SOURCE))
    assert {key for asked in models.asked for one in asked.get("messages", ()) for key in one} == {
        "id",
        "speaker",
        "date",
        "text",
    }
    shown = [
        line
        for asked in models.asked
        for item in asked.get("items", ())
        for line in (item["message"], *item["context"])
    ]
    shown += [line for asked in models.asked for line in asked.get("evidence", ())]
    assert shown
    assert all(FAITHFUL in line for line in shown)


def test_private_chat_goes_to_neither_model_and_stays_private():
    result = reworded(private_threads(), models := Models(private_threads()))
    assert SECRET_WORD not in json.dumps(models.asked)
    assert result.status == "PRIVATE_CHAT"
    assert all((SECRET_WORD in text) != text.startswith(FAITHFUL) for text in texts_of(result))


def _plants(kind, claim, history):
    text = claim.message.text
    one, other = sorted(history.public.projects, key=lambda name: name not in text)
    if kind == "negation" and any(claim.meaning):
        return NEGATED + text
    if kind == "lost hedge" and claim.label.type == "draft" and claim.meaning.facts:
        return CERTAIN + text
    if kind == "changed date" and re.search(_DATE, text):
        return FAITHFUL + re.sub(_DATE, lambda day: str(int(day[0]) + 1), text, count=1)
    return FAITHFUL + text.replace(one, other) if kind == "swapped name" and one in text else None


@pytest.mark.slow
@pytest.mark.any_database
@pytest.mark.parametrize(
    ("kind", "families"), [("negation", 2), ("lost hedge", 8), ("changed date", 12), ("swapped name", 2)]
)
def test_no_planted_drift_gets_through(kind, families):
    corpus = generate_corpus("drifting", families, 2000, kind, style="thread", level="full")
    claims = ((claim, history) for history in corpus.histories for claim in claims_of(history))
    drifts = {(claim.message.id, claim.message.text): _plants(kind, claim, history) for claim, history in claims}
    planted = set(drifts.values()) - {None}

    def write(message, attempt):
        return (attempt == 1 and drifts.get((message["id"], message["text"]))) or faithful(message, attempt)

    result = reworded(corpus, Models(corpus, write))
    assert len(planted) >= 100
    assert texts_of(result) == {FAITHFUL + text for text in texts_of(corpus)}


def test_a_family_with_a_labelled_message_that_keeps_failing_is_dropped_whole():
    corpus = generate_corpus("five", 5, 300, "five", style="thread")
    history = corpus.histories[0]
    policy = history.public.messages.message(history.sealed.policy).text
    models = Models(corpus, lambda one, attempt: NEGATED + policy if one["text"] == policy else faithful(one, attempt))
    result = reworded(corpus, models)
    assert {one.family for one in result.histories} == {one.family for one in corpus.histories} - {history.family}
    assert (models.tries[history.sealed.policy, policy], result.origin.reworded.dropped_families) == (4, 1)


def test_an_unlabelled_question_that_keeps_failing_leaves_both_threads_with_its_reply():
    place = next(
        n for n, one in enumerate(THREAD) if "?" in one.text and ESSENTIAL.isdisjoint({one.id, THREAD[n + 1].id})
    )
    result = reworded(SOURCE, Models(SOURCE, failing(THREAD[place].id)))
    left = {message.id for history in result.histories for message in history.public.messages}
    assert left.isdisjoint({THREAD[place].id, THREAD[place + 1].id})
    assert result.origin.reworded.dropped_messages == 300 - len(left) <= 3


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (failing(SOURCE.histories[0].sealed.policy), "the writer gave no usable text"),
        (lambda message, attempt: message["text"], "use other words"),
    ],
)
def test_it_fails_and_says_why_when_over_a_fifth_of_the_families_go(write, said):
    with pytest.raises(RewordingError, match=said):
        reworded(SOURCE, Models(SOURCE, write))


def test_a_history_that_is_wrong_only_once_reworded_drops_its_family():
    models = Models(SOURCE)
    right = models.answer
    models.answer = lambda asked: "{}" if FAITHFUL in models.asked[-1]["evidence"][0] else right(asked)
    with pytest.raises(RewordingError, match="rightly in the original"):
        reworded(SOURCE, models)


def test_a_history_that_is_wrong_in_the_original_too_is_counted_apart():
    models = Models(SOURCE)
    models.answer = lambda asked: "{}"
    assert reworded(SOURCE, models).origin.reworded.untested_histories == 8


def test_what_a_history_needs_is_kept_within_512_words():
    def write(message, attempt):
        return FAITHFUL + message["text"] + " ok" * len(message["text"].split()) * (attempt == 1)

    corpus = generate_corpus("long", 1, 2000, "long", style="thread", level="full")
    (ceiling,) = (
        row
        for row in run_checks(reworded(corpus, Models(corpus, write)), 512, (), curves=False).oracle
        if row.arm == "needed_only"
    )
    assert ceiling.grounded == 8


def test_a_reworded_corpus_is_not_reworded_again():
    with pytest.raises(InputError, match="reworded already"):
        reworded(reworded(SOURCE, Models(SOURCE)), None)


@pytest.mark.parametrize(
    ("level", "after", "fault"),
    [
        ("full", "{p}: {premise} hits 12 as of Feb 3rd, says the Leeds job", None),
        ("full", "{p}: that figure hits twelve as of 3 February, says the Leeds job", None),
        ("plain", "{p}: that figure hits twelve as of 3 February, says the Leeds job", "keep its term"),
        ("full", "{p}: {premise} hits 13 as of Feb 3rd, says the Leeds job", "numbers"),
        ("full", "{p}: {premise} hits 12 as of March 3rd, says the Leeds job", "dates"),
        ("full", "{p}: {premise} hits 12 as of Feb 3rd, says the Leeds gig", "names"),
        ("full", "it: {premise} hits 12 as of Feb 3rd, says the Leeds job", "names"),
        ("full", "{p}: {premise} hits 12 as of Feb 3rd, says the Leeds job and Zorro", "add no name"),
        ("full", "{p}: {premise} hits 12 as of Feb 3rd, says the Leeds job, so {option}", "options"),
        ("full", "{p}: {premise} hits 12 as of Feb 3rd, says the Leeds job?", "no question mark"),
        ("full", "{p}: {premise} hits 12 as of Feb 3rd, says the Leeds job" + " so" * 30, "length"),
    ],
)
def test_the_rules(level, after, fault):
    histories = one_family(level).histories
    public = histories[0].public
    blanks = {
        "p": min(public.projects),
        "premise": min(public.premises.values()),
        "option": min(public.options.values()),
    }
    text = "From 3 February the {premise} for {p} is twelve, as for the Leeds job.".format(**blanks)
    message = Message(id="M1", speaker="Ines", date="2031-01-01", text=text)
    found = Rules(histories, [*public.messages, message]).fault_in(message, after.format(**blanks))
    assert fault in found if fault else found is None


def test_a_reply_that_was_cut_off_leaves_its_request_pending():
    models = msgspec.convert({"writer": {"model": "w"}, "checker": {"model": "c"}}, requests.Models)
    work = Rewording(one_family(), "natural", models, (), id)
    due = rewording.requests_to_export(work)
    body = {"choices": [{"finish_reason": "length", "message": {"content": '{"messages": [{"id'}}]}
    lines = "\n".join(json.dumps({"custom_id": request.id, "response": {"body": body}}) for request in due)
    notes = []
    with pytest.raises(InputError):
        rewording.import_replies(work, lines.encode(), notes.append)
    assert (rewording.requests_to_export(work), "Raise max_tokens" in notes[0]) == (due, True)
