import hashlib
import operator
import re
from collections import Counter
from itertools import product

import msgspec
import pytest

from trials.core import Corpus, InputError, build_packet, illustrative_corpus
from trials.core.tasks.revision.checks import shortcut
from trials.core.tasks.revision.checks.preflight import content_findings, pair_findings, scope_slips
from trials.core.tasks.revision.corpus import by_pair, differing_positions
from trials.core.tasks.revision.files.corpus import parse_corpus, write_corpus
from trials.core.tasks.revision.generator.domains import domains, phrases
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.generator.policies import SHAPES
from trials.core.tasks.revision.scorer import Scorer
from trials.core.tasks.revision.solver import solve, solve_project, why_unscorable

replace = msgspec.structs.replace


@pytest.fixture(scope="module")
def corpus():
    return generate_corpus("eval", seed="tests")


def as_bytes(content):
    return b"".join(write_corpus(content.name, content.status, content.histories))


def shortcut_row(content):
    return shortcut.verdict([shortcut.clues_of(history, 0) for history in content.histories], content.status)


def test_a_seed_and_a_version_fix_the_bytes():
    data = as_bytes(generate_corpus("small", 2, 80, 7))
    # If this changes on purpose, raise GENERATOR_VERSION.
    assert hashlib.sha256(data).hexdigest()[:16] == "da6e6342cb69e16e"
    assert parse_corpus(data) == generate_corpus("small", 2, 80, "7")
    assert generate_corpus("secret", 1, 80) != generate_corpus("secret", 1, 80)


@pytest.mark.parametrize(("families", "messages"), [(60, 80), (2, 999), (1, 10_000)])
def test_every_size_gives_sound_histories(families, messages):
    histories = generate_corpus("sized", families, messages, "sizes").histories
    assert Counter(len(history.public.messages) for history in histories) == {messages: 8 * families}
    assert not [h.id for h in histories if why_unscorable(h) or [*content_findings(h), *scope_slips(h)]]
    assert not [finding for pair in by_pair(histories).values() for finding in pair_findings(pair)]


@pytest.mark.parametrize(("families", "messages"), [(0, 400), (1, 79), (1, 10_001), (500, 10_000)])
def test_a_size_out_of_range_is_refused(families, messages):
    with pytest.raises(InputError, match="messages"):
        generate_corpus("x", families, messages)


def test_families_keep_the_mix_and_differ_in_substance(corpus):
    mix = Counter((h.family, h.sealed.target_key.action) for h in corpus.histories)
    assert Counter((action, count) for (_, action), count in mix.items()) == dict.fromkeys(
        [("REVISE", 3), ("RETAIN", 4), ("DEFER", 1)], 60
    )
    rules = [history.sealed.rules for history in corpus.histories]
    assert len({tuple(tuple(c.op for c in rule.when) for rule in policy) for policy in rules}) >= 12
    assert {len({c.premise for rule in policy for c in rule.when}) for policy in rules} == {2, 3, 4}
    assert len(SHAPES) == 14
    assert len({domain.policy for domain in domains()}) == 22
    firsts = Counter(pair[0].sealed.target_key.action == "RETAIN" for pair in by_pair(corpus.histories).values())
    asked_first = Counter(h.public.decisions[0].id == h.sealed.target for h in corpus.histories)
    assert 90 < firsts[True] < 150
    assert 180 < asked_first[True] < 300


def options_for(rules, values):
    return [
        r.option for r in rules if r.when and all(getattr(operator, c.op)(values[c.premise], c.value) for c in r.when)
    ]


def every_value(rules):
    """For each premise, values on every side of all that the rules compare it with."""
    found = {}
    for condition in (condition for rule in rules for condition in rule.when):
        value = condition.value
        near = [False, True] if isinstance(value, bool) else [value, "other"] if isinstance(value, str) else None
        found.setdefault(condition.premise, set()).update(near or [value - 1, value, value + 1])
    return found


def test_no_values_make_two_rules_hold_and_no_deferral_is_moot(corpus):
    for history in corpus.histories:
        rules = history.sealed.rules
        possible = every_value(history.sealed.rules)
        holding = {
            len(options_for(rules, dict(zip(possible, row, strict=True)))) for row in product(*possible.values())
        }
        assert holding <= ({1} if rules[-1].when else {0, 1})
        for missing in history.sealed.target_key.unresolved_premise_ids:
            known = {
                n: p.value
                for n, p in solve(history.public, history.sealed.logic)[history.sealed.target].premises.items()
            }
            outcomes = {
                (options_for(rules, known | {missing: value}) or [rules[-1].option])[0] for value in possible[missing]
            }
            assert len(outcomes) == 2


def test_every_recorded_decision_was_right_when_it_was_made(corpus):
    for history in corpus.histories:
        for decided in (message for message in history.public.messages if message.type == "decision"):
            then = replace(history.public, cutoff=decided.effective_at).counting_records()
            assert solve_project(then, history.sealed.logic, decided.scope[0], then.keys()).key.action == "RETAIN"


def test_a_records_text_says_what_its_facts_say(corpus):
    denial = re.compile(
        r"\b(not need|can do without|no need|no requirement|not have|is without|lacks|not got|failed|a fail)"
    )
    for history in corpus.histories[::4]:
        records = history.public.records()
        for record_id, count in Counter(fact.record for fact in history.sealed.facts).items():
            text = records[record_id].text
            facts = [f for f in history.sealed.facts if f.record == record_id]
            if count > 2:  # A list, which names exactly those who are on it.
                assert [fact.value for fact in facts] == [fact.project in text for fact in facts]
                continue
            assert all(fact.project in text for fact in facts)
            assert all(f" {fact.value}" in text for fact in facts if not isinstance(fact.value, bool))
            assert len(denial.findall(text)) == sum(fact.value is False for fact in facts), text
        for withdrawal in history.sealed.withdrawals:
            (fact,) = (fact for fact in history.sealed.facts if fact.record == withdrawal.withdraws)
            assert all(name in records[withdrawal.record].text for name in (fact.record, fact.project, fact.premise))


def test_no_project_name_is_part_of_another_and_both_sides_share_their_traps(corpus):
    names = [name for twins in phrases().look_alikes for name in twins]
    assert [(one, other) for one, other in product(names, names) if one != other and one in other] == []
    for one, other in by_pair(corpus.histories).values():
        (position,) = differing_positions(one.public, other.public)
        assert one.public.messages[position].id == other.public.messages[position].id


@pytest.mark.slow
def test_the_cap_binds_and_the_controls_bound_the_arms(corpus):
    def grounded(arm, histories=corpus.histories):
        scorers = (Scorer(history, build_packet(arm, history.public)) for history in histories)
        return sum(scorer.score(scorer.oracle_answer).primary for scorer in scorers)

    assert grounded("full_history") == 480
    assert grounded("no_memory") == 0
    assert 10 <= grounded("decision_ledger") < 456
    assert 10 <= grounded("summary_recent") < 456
    assert grounded("nn_projected", corpus.histories[:120]) >= 10


@pytest.mark.slow
def test_the_shortcut_check_passes_this_corpus_and_fails_it_once_the_ids_tell(corpus):
    assert 0.4 < shortcut_row(corpus).accuracy <= 0.6
    telling = tuple(
        replace(h, id=f"{h.id}-{len(h.sealed.target_key.action) + (h.sealed.target_key.action == 'RETAIN')}")
        for h in corpus.histories
    )
    row = shortcut_row(Corpus("telling", "GENERATED", telling))
    assert not row.passed
    assert row.accuracy == 1


def test_on_another_corpus_the_shortcut_check_only_reports():
    row = shortcut_row(illustrative_corpus())
    assert row.passed
    assert row.accuracy > 0.6
