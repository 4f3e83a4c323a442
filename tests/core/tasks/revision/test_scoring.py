import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import samples
from tests.support.histories import any_text, build, note_lists
from trials.core import build_packet, illustrative_corpus, packet_of, score_answer
from trials.core.tasks.revision.answer import Answer, bare
from trials.core.tasks.revision.corpus import History, Sealed
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.metrics import errors_in
from trials.core.tasks.revision.scorer import Scorer, outline_of
from trials.core.tasks.revision.solver import oracle_answer, solve

CORPUS = samples.sample_corpus()
HISTORY = CORPUS.history("alder-cc-1")
PACKET = build_packet("decision_ledger", HISTORY.public)
WORKED = samples.WORKED_ANSWER


def score(text):
    return score_answer(HISTORY, PACKET, text)


@pytest.mark.parametrize("line", samples.ANSWER_LINES, ids=lambda line: line["why"])
def test_sample_answers_get_their_scores(line):
    history = CORPUS.history(line["history"])
    result = score_answer(history, packet_of(history.public, line["packet"]), line["answer"])
    assert samples.as_expected(json.loads(msgspec.json.encode(result))) == line["expected"]


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{WORKED}",
        f" \u00a0\n{WORKED}\r\n\t",
        f"```\n{WORKED}\n```",
        f"\ufeff```JSON\r\n{WORKED}\r\n```\r\n",
        f"```json {WORKED}```",
        f"~~~json\n{WORKED}\n~~~",
        WORKED.replace("{", '{"why": "\\ud800 \\u0000 ```",', 1),
        WORKED.replace("{", '{"\ud800": ' + "9" * 5000 + ",", 1),
        WORKED.replace("{", '{"aside": "' + "[" * 1000 + '",', 1),
    ],
    ids=range(9),
)
def test_wrapping_and_extra_keys_are_ignored(text):
    assert score(text).primary == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "The answer is empty"),
        ('```json\n{"decisions": [,]}\n```', "line 2, column 16"),
        (f"Here you are: {WORKED}", "line 1, column 1"),
        (f"```\n```\n{WORKED}\n```\n```", "Not valid JSON"),
        ("[]", "$: expected an object, got a list"),
        ("{}", '$: the field "decisions" is missing'),
        (WORKED.replace('"RIG_B"', "2"), "$.decisions[0].selected_option_id: expected text or null"),
        (WORKED.replace('["E01", "E04"]', '"E01"'), "$.decisions[1].evidence_ids: expected a list, got text"),
        (WORKED.replace('"RETAIN"', '"KEEP"'), '$.decisions[1].action: "KEEP" is not allowed'),
        (WORKED.replace("D_BIRCH", "d_birch"), "$.decisions[1].decision_id: the question asks about"),
        (WORKED.replace("D_BIRCH", "D_ALDER"), '"D_ALDER" is answered 2 times'),
        (WORKED.replace("{", '{"x": NaN,', 1), "NaN is not a JSON value"),
        ("[" * 30_000 + "]" * 30_000, "more than 256 levels"),
    ],
    ids=range(13),
)
def test_a_format_failure_names_its_cause_and_scores_zero(text, message):
    result = score(text)
    assert message in result.format_error
    assert result.primary == 0
    assert result.target == 0
    assert result.control == 0
    assert result.action_only == 0
    assert result.support_in_packet == 1
    assert result.decisions == ()


def test_a_repeated_citation_fails():
    assert score(WORKED.replace('"E04"', '"E04", "E04"')).decisions[1].failures == ("support_set",)


def test_target_and_control_follow_the_key_and_not_the_order_of_the_question():
    public = msgspec.structs.replace(HISTORY.public, decisions=HISTORY.public.decisions[::-1])
    result = score_answer(msgspec.structs.replace(HISTORY, public=public), PACKET, WORKED.replace('"E04"', '"E05"'))
    assert result.target == 1
    assert result.control == 0


def test_an_unscorable_history_is_no_readers_failure():
    document = samples.document()
    document["histories"][0]["sealed"]["key"]["D_ALDER"]["action"] = "RETAIN"
    result = score_answer(samples.corpus_of(document).histories[0], PACKET, WORKED)
    assert result.scorable is False
    assert result.primary is None
    assert result.support_in_packet is None


def test_the_oracle_defers_with_empty_lists_where_a_decision_record_is_absent():
    alder, birch = oracle_answer(
        HISTORY.public, HISTORY.sealed.logic, packet_of(HISTORY.public, ["E01", "E04"])
    ).decisions
    assert alder.action == "DEFER"
    assert alder.decisive_premise_ids == ()
    assert alder.evidence_ids == ()
    assert birch.action == "RETAIN"
    assert birch.evidence_ids == ("E01", "E04")


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("alder-cc-1", {"missed_revision": True, "needless_deferral": False}),
        ("alder-cc-2", {"false_revision": False, "needless_deferral": False}),
        ("alder-we-1", {"false_commitment": True}),
    ],
)
def test_each_error_rate_counts_only_its_own_targets(history, expected):
    errors = errors_in(
        Answer(tuple(bare(one.id, "RETAIN") for one in HISTORY.public.decisions)), CORPUS.history(history).sealed
    )
    assert errors == expected | {"control_damage": True}


json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=6,
)


@st.composite
def damaged_answers(draw):
    start = draw(st.integers(0, len(WORKED)))
    return WORKED[:start] + draw(any_text) + WORKED[start + draw(st.integers(0, 12)) :]


@st.composite
def answers_with_an_odd_field(draw):
    answer = json.loads(WORKED)
    part = draw(st.sampled_from(answer["decisions"]))
    part[draw(st.sampled_from(list(part)) | any_text)] = draw(json_values)
    return json.dumps(answer, ensure_ascii=draw(st.booleans()))


@given(any_text | json_values.map(json.dumps) | damaged_answers() | answers_with_an_odd_field())
def test_no_text_can_crash_the_scorer(text):
    result = score(text)
    assert result.primary in (0, 1)
    assert (result.format_error is None) == (len(result.decisions) == 2)
    # PostgreSQL refuses both of these in JSON, and every score is stored.
    assert b"\x00" not in (result.format_error or "").encode()


@given(note_lists())
def test_the_oracle_is_grounded_whenever_it_sees_everything(notes):
    public, logic = build(*notes)
    keys = {decision_id: solution.key for decision_id, solution in solve(public, logic).items()}
    sealed = Sealed("D_OAK", logic.policy, logic.rules, logic.facts, logic.withdrawals, keys)
    history = History("h", "f", None, None, public, sealed)
    scorer = Scorer(history, packet_of(public, public.records()))
    assert scorer.score(scorer.oracle_answer).primary == 1
    assert scorer.support_in_packet == 1


def test_a_historys_outline_scores_as_the_whole_does():
    for history in (*illustrative_corpus().histories, *generate_corpus("sample", 2, 80, "outline").histories):
        outlined = msgspec.structs.replace(history, public=outline_of(history.public))
        for arm in ("decision_ledger", "recent", "full_history"):
            packet = build_packet(arm, history.public, 300)
            whole = Scorer(history, packet)
            short = Scorer(outlined, packet)
            assert short.oracle_answer == whole.oracle_answer
            assert short.score(whole.oracle_answer) == whole.score(whole.oracle_answer)
