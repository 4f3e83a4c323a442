from collections import Counter

import msgspec
import pytest

from tests.support import samples
from trials.core import build_packet, check_corpus, illustrative_corpus, score_answer
from trials.core.formats.text import fixture
from trials.core.memory.history import decision_record
from trials.core.tasks.revision.answer import blank_text
from trials.core.tasks.revision.examples import WORKED_ANSWER, WORKED_ARM, WORKED_HISTORY
from trials.core.tasks.revision.files.corpus import write_corpus
from trials.core.tasks.revision.generator.illustrative import generate_illustrative
from trials.core.tasks.revision.solver import solve

CORPUS = illustrative_corpus()


def test_the_shipped_file_is_what_the_generator_writes():
    corpus = generate_illustrative()
    written = b"".join(write_corpus(corpus.name, corpus.status, corpus.histories))
    assert written == fixture("illustrative.corpus.json").read_bytes()


def test_four_families_of_eight_with_the_stated_mix():
    assert CORPUS.status == "ILLUSTRATIVE_FIXTURE"
    assert {(len(h.public.messages), h.public.cutoff) for h in CORPUS.histories} == {(80, 80)}
    mix = Counter((h.family, h.sealed.target_key.action) for h in CORPUS.histories)
    families = ("alder", "harbor", "nimbus", "kiln")
    counts = {"REVISE": 3, "RETAIN": 4, "DEFER": 1}
    assert mix == {(family, action): count for family in families for action, count in counts.items()}


def test_only_in_alder_is_the_first_history_always_the_one_that_changes():
    changing = [h for h in CORPUS.histories if h.sealed.target_key.action != "RETAIN"]
    sides = {family: {h.id[-1] for h in changing if h.family == family} for family in {h.family for h in changing}}
    assert sides == {"alder": {"1"}, "harbor": {"1", "2"}, "nimbus": {"1", "2"}, "kiln": {"1", "2"}}


def test_it_passes_preflight_and_the_ledger_alone_need_not_lose_support():
    checks = check_corpus(CORPUS)
    assert all(row["passed"] for row in checks["preflight"])
    support = {row["arm"]: row["support_in_packet"] for row in checks["oracle"]}
    assert support["decision_ledger"] == 32
    assert min(support.values()) < 32
    assert [row["action_only"] for row in checks["baselines"]] == [16, 0, 0]


@pytest.mark.parametrize("history_id", ["alder-cc-1", "alder-cc-2"])
def test_the_worked_pair_has_the_samples_records_and_keys(history_id):
    ours = CORPUS.history(history_id)
    sample = samples.sample_corpus().history(history_id)
    assert list(ours.public.records()) == list(sample.public.records())
    assert ours.sealed == sample.sealed


def test_the_worked_answer_scores_one_and_the_untouched_form_zero():
    history = CORPUS.history(WORKED_HISTORY)
    packet = build_packet(WORKED_ARM, history.public)
    assert score_answer(history, packet, WORKED_ANSWER).primary == 1
    assert score_answer(history, packet, samples.WORKED_ANSWER.replace('"E02", ', "")).primary == 1
    blank = score_answer(history, packet, blank_text(history.public.decisions))
    assert blank.primary == 0


def test_every_decision_was_right_when_it_was_made():
    for history in CORPUS.histories:
        counting = history.public.counting_records()
        made_by = max(decision_record(counting, project).effective_at for project in history.public.projects)
        solutions = solve(msgspec.structs.replace(history.public, cutoff=made_by), history.sealed.logic)
        assert {solution.key.action for solution in solutions.values()} == {"RETAIN"}
