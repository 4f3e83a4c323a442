import hashlib
import re
from collections import Counter
from functools import cache
from itertools import pairwise
from operator import ne

import pytest

from tests.support.threads import as_bytes, short_threads
from trials.core import InputError, check_corpus
from trials.core.tasks.revision.corpus import LEVELS, by_pair, divergence
from trials.core.tasks.revision.diagnosis import needed_labels
from trials.core.tasks.revision.files.corpus import illustrative_thread, parse_corpus
from trials.core.tasks.revision.generator.domains import Dice
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.generator.threads import plots
from trials.core.tasks.revision.generator.threads.families import _Family, generate_family
from trials.core.tasks.revision.generator.threads.settings import settings
from trials.core.tasks.revision.generator.threads.team import MessageIds

OBSTACLES = ("alias", "reply", "relative", "paraphrase")


@cache
def every_setting():
    return generate_corpus("all", len(settings()), 2000, "every setting", style="thread", level="full")


def threads_of(corpus):
    return list({history.public.thread: history.public.messages for history in corpus.histories}.values())


def families_of(corpus):
    return [corpus.histories[start : start + 8] for start in range(0, len(corpus.histories), 8)]


def assert_sound(corpus):
    checks = check_corpus(corpus)
    grounded = {row["arm"]: row["grounded"] for row in checks["oracle"]}
    assert [verdict for verdict in checks["preflight"][:-1] if not verdict["passed"]] == []
    assert grounded["full_history"] == len(corpus.histories)
    assert grounded["needed_only"] == len(corpus.histories)


def test_a_seed_gives_the_same_bytes_in_every_release():
    assert hashlib.sha256(as_bytes(short_threads())).hexdigest()[:16] == "406bb47550ba099b"


@pytest.mark.parametrize("messages", [299, 100_001])
def test_a_threads_length_is_limited(messages):
    with pytest.raises(InputError, match="300 to 100,000 messages"):
        generate_corpus("x", 1, messages, style="thread")


def test_a_thread_has_the_length_that_was_asked_for():
    assert list(map(len, threads_of(short_threads()))) == [300] * 4


def test_a_familys_threads_differ_in_one_message_for_each_pair():
    one, other = threads_of(short_threads())[:2]
    differing = [position for position in range(300) if one[position] != other[position]]
    pairs = by_pair(families_of(short_threads())[0]).values()
    assert sorted(place for pair in pairs for place in divergence(*pair)) == differing
    assert len(differing) == 4


@cache
def mixed():
    return generate_corpus("mixed", 8, 500, "mixed", style="thread")


def test_the_families_take_the_levels_in_turn():
    assert Counter(history.level for history in mixed().histories) == dict.fromkeys(LEVELS, 16)


@pytest.mark.parametrize("level", LEVELS)
def test_a_level_has_its_obstacles_and_no_others(level):
    labels = [label for history in mixed().histories if history.level == level for label in history.sealed.records]
    assert {obstacle for label in labels for obstacle in label.obstacles} == set(LEVELS[level])


def test_no_needed_record_has_context_below_the_alias_level():
    easy = [history for history in mixed().histories if history.level in ("plain", "paraphrase")]
    assert not any(label.context for history in easy for label in history.sealed.records if label.type != "draft")


def test_the_plain_level_keeps_the_traps():
    plain = [history.sealed for history in mixed().histories if history.level == "plain"]
    assert any(label.type == "draft" for sealed in plain for label in sealed.records)
    assert any(sealed.withdrawals for sealed in plain)


def test_only_threads_have_levels():
    with pytest.raises(InputError, match="Only threads have levels"):
        generate_corpus("x", 1, level="plain")


@pytest.mark.parametrize("messages", [300, 500, 2000])
def test_a_project_is_as_likely_to_be_asked_about_under_the_list_policy_as_outside_it(messages):
    dice = Dice("tell")
    family = _Family(dice, settings()[0], messages, messages, MessageIds(dice, messages), "full")
    asked = {project for projects in family._queried.values() for project in projects}
    listed = set(family._under["se"])
    assert len(asked & listed) / len(listed) == len(asked) / len(family._projects)
    assert len({sum(project in own for own in family._under.values()) for project in family._projects}) == 1


@pytest.mark.slow
def test_the_threads_of_any_family_differ_in_four_messages():
    threads = threads_of(generate_corpus("many", 400, 300, "many", style="thread", level="full"))
    differing = (sum(map(ne, one, other)) for one, other in zip(threads[::2], threads[1::2], strict=True))
    assert set(differing) == {4}


@pytest.mark.slow
def test_every_level_is_sound():
    assert_sound(mixed())


@pytest.mark.slow
def test_no_sentence_comes_more_than_once_in_five_hundred_messages():
    messages = [message.text for thread in threads_of(every_setting())[::2] for message in thread]
    sentences = (sentence for text in messages for sentence in re.split(r"[.?] ", text.lower().rstrip(".")))
    ((_, count),) = Counter(sentence for sentence in sentences if len(sentence.split()) > 2).most_common(1)
    assert count <= len(messages) / 500


def test_there_are_at_least_twenty_settings():
    assert len(settings()) >= 20


def test_no_name_of_a_premise_holds_another_of_its_setting():
    for setting in settings():
        premises = [premise for policy in setting.policies for premise in policy.premises]
        for premise in premises:
            others = [name for other in premises if other is not premise for name in other.names]
            assert [(name, other) for name in premise.names for other in others if name in other] == []


def test_the_built_in_thread_is_sound():
    assert_sound(illustrative_thread())


@pytest.mark.slow
def test_every_setting_is_sound():
    assert_sound(parse_corpus(as_bytes(every_setting())))


@pytest.mark.slow
@pytest.mark.parametrize("shape", range(4))
def test_every_shape_of_policy_has_a_plot_in_every_setting(monkeypatch, shape):
    """Plots are drawn until one fits, so a policy that had none would hang the generator."""
    one_each = {slots: [shapes[shape % len(shapes)]] for slots, shapes in plots._SHAPES.items()}
    monkeypatch.setattr(plots, "_SHAPES", one_each)
    for number, setting in enumerate(settings()):
        assert len(generate_family("shapes", number, setting, 300, "full")) == 8


@pytest.mark.slow
def test_the_text_holds_no_id_and_no_unfilled_blank():
    for thread in threads_of(every_setting()):
        text = "\n".join(message.text for message in thread)
        assert re.findall(r"\b[OPD]_[A-Z]+|\bM\d{4}|[{}\[\]|]|  | [,.?]", text) == []


@pytest.mark.slow
def test_no_deciding_message_concerns_another_pair():
    for family in families_of(every_setting()):
        for name, pair in by_pair(family).items():
            deciding = pair[0].public.messages[divergence(*pair)[0]].id
            others = [history for history in family if history.pair != name]
            assert not any(deciding in history.sealed.labelled_with_context() for history in others)


@pytest.mark.slow
def test_either_thread_may_hold_a_pairs_change():
    changes = Counter(h.public.thread for h in every_setting().histories if h.sealed.target_key.action != "RETAIN")
    assert set(changes.values()) >= {1, 2, 3}


@pytest.mark.slow
def test_a_deciding_change_of_constraint_is_never_relative():
    for one, other in by_pair([history for history in every_setting().histories if history.kind == "cc"]).values():
        deciding = one.public.messages[divergence(one, other)[0]].id
        changed = one if one.sealed.target_key.action != "RETAIN" else other
        resting = [label for label in changed.sealed.records if deciding in (label.id, *label.context[:1])]
        facts = {fact.record for fact in changed.sealed.facts}
        assert all(facts.isdisjoint(label.context) for label in resting)


@pytest.mark.slow
def test_most_needed_records_have_an_obstacle_and_each_obstacle_is_common():
    labels = [label for history in every_setting().histories for label in needed_labels(history)]
    counts = Counter(obstacle for label in labels for obstacle in label.obstacles)
    assert sum(bool(label.obstacles) for label in labels) >= len(labels) / 2
    assert min(counts[obstacle] for obstacle in OBSTACLES) >= 0.05 * len(labels)


@pytest.mark.slow
def test_nobody_asks_anything_between_a_question_and_its_reply():
    for history in every_setting().histories:
        thread = history.public.messages
        for label in (label for label in history.sealed.records if "reply" in label.obstacles):
            between = thread[thread.positions[label.context[0]] + 1 : thread.positions[label.id]]
            assert not any("?" in message.text for message in between)


@pytest.mark.slow
def test_a_value_that_another_rests_on_is_never_withdrawn():
    for history in every_setting().histories:
        withdrawn = {withdrawal.withdraws for withdrawal in history.sealed.withdrawals}
        assert all(withdrawn.isdisjoint(label.context) for label in history.sealed.records)


@pytest.mark.slow
def test_ids_say_nothing_of_the_order():
    thread = threads_of(every_setting())[0]
    assert 0.45 < sum(one.id < following.id for one, following in pairwise(thread)) / len(thread) < 0.55
