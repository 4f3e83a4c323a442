from collections import Counter
from math import ceil

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from trials.core import ARMS, InputError
from trials.core.stats.values import Gate
from trials.core.studies.planner import plan_study
from trials.core.studies.protocol import StudyProtocol
from trials.core.studies.recruitment import Recruitment
from trials.core.studies.schedule import Entry, make_schedule

KINDS = ("cc", "we", "se", "vt")
TWO_ARMS = tuple(ARMS)[:2]


def entries(families):
    return [
        Entry(f"f{number}-{kind}-{side}", f"f{number}", f"f{number}-{kind}", kind, bool(side))
        for number in range(families)
        for kind in KINDS
        for side in (0, 1)
    ]


def protocol(**fields):
    return StudyProtocol(**{"slug": "s", "corpus": "c", "arms": TWO_ARMS, "seed": 1} | fields)


def spread(counts, keys):
    return max(counts[key] for key in keys) - min(counts[key] for key in keys)


def arms_by(seats, label):
    found = {}
    for seat in seats:
        for cell in seat:
            found.setdefault(label(cell.history), set()).add(cell.arm)
    return found


@st.composite
def studies(draw):
    families = draw(st.integers(1, 14))
    overlap = draw(st.integers(1, 3))
    exclude = draw(st.sampled_from(["pair", "pair", "family"]))
    design = protocol(
        arms=tuple(ARMS)[: draw(st.integers(1, 5))],
        overlap=overlap,
        exclude=exclude,
        readers=draw(st.none() | st.integers(1, 14).map(lambda seats: seats * overlap)),
        trials_per_reader=draw(st.none() | st.integers(1, families * (4 if exclude == "pair" else 1))),
        seed=draw(st.integers(0, 1000)),
    )
    return design, entries(families)


def scheduled(design, corpus):
    try:
        return plan_study(design, corpus, "GENERATED"), make_schedule(design, corpus)
    except InputError:
        assume(False)


@settings(max_examples=250)
@given(studies())
@example((protocol(arms=tuple(ARMS)[:5], readers=8, trials_per_reader=15, seed=931), entries(10)))  # Families.
@example((protocol(arms=tuple(ARMS)[:5], readers=7, trials_per_reader=17, seed=720), entries(7)))  # Kinds.
def test_every_schedule_keeps_the_rules(study):
    design, corpus = study
    plan, seats = scheduled(design, corpus)
    entry = {item.id: item for item in corpus}
    readings = Counter(cell for seat in seats for cell in seat)
    assert set(readings.values()) == {design.overlap}
    assert len(seats) == plan.seats
    assert len(readings) == plan.cells
    assert (min(map(len, seats)), max(map(len, seats))) == plan.trials_per_reader
    assert 1 <= plan.trials_per_reader[0] <= plan.trials_per_reader[1] <= (design.trials_per_reader or len(corpus))
    assert len(seats) == (design.readers or len(seats))
    assert design.readers or plan.cells == len(corpus) * len(design.arms)

    used = [entry[name] for name in {cell.history for cell in readings}]
    assert abs(sum(1 if item.changes else -1 for item in used)) <= 1
    assert spread(Counter(item.family for item in used), {item.family for item in used}) <= 1
    assert spread(Counter(item.kind for item in used), KINDS) <= 2
    assert {len(arms) for arms in arms_by(seats, str).values()} == {min(len(design.arms), len(seats) // design.overlap)}
    every_arm = all(len(arms) == len(design.arms) for arms in arms_by(seats, lambda h: entry[h].family).values())
    assert every_arm != any("every family every arm" in warning for warning in plan.warnings)
    needed = ceil(len(design.arms) / plan.arms_per_history)
    assert every_arm or needed > (4 if design.exclude == "pair" else 1) or len(used) < needed * ceil(len(used) / 4)

    for seat in seats:
        held = [entry[cell.history] for cell in seat]
        assert len({getattr(item, design.exclude) for item in held}) == len(seat)
        assert spread(Counter(cell.arm for cell in seat), design.arms) <= 1
        assert spread(Counter(item.changes for item in held), (True, False)) <= 1
        assert spread(Counter(item.kind for item in held), KINDS) <= (2 if design.exclude == "pair" else 3)
        assert spread(Counter(item.family for item in held), {item.family for item in used}) <= 2


@pytest.mark.slow
@given(studies(), st.data())
def test_the_hard_rules_hold_when_some_histories_are_unscorable_or_unpaired(study, data):
    design, whole = study
    fates = data.draw(st.lists(st.integers(0, 5), min_size=len(whole), max_size=len(whole)))
    corpus = [item._replace(pair=None) if fate == 1 else item for item, fate in zip(whole, fates, strict=True) if fate]
    _, seats = scheduled(design, corpus)
    group = {item.id: getattr(item, design.exclude) or item.id for item in corpus}
    assert set(Counter(cell for seat in seats for cell in seat).values()) == {design.overlap}
    for seat in seats:
        assert len({group[cell.history] for cell in seat}) == len(seat) > 0
        assert spread(Counter(cell.arm for cell in seat), design.arms) <= 1


def test_six_readers_of_forty_trials_read_every_history_in_use_under_both_arms():
    seats = make_schedule(protocol(readers=6, trials_per_reader=40, overlap=3), entries(60))
    assert [len(seat) for seat in seats] == [40] * 6
    assert list(arms_by(seats, str).values()) == [set(TWO_ARMS)] * 40
    assert len(arms_by(seats, lambda history: history.split("-")[0])) == 40


def test_the_seed_decides_the_schedule_and_each_seat_has_its_own_order():
    first, again, other = (make_schedule(protocol(overlap=2, seed=seed), entries(4)) for seed in (1, 1, 2))
    assert first == again != other
    assert len({tuple(cell.history[:-2] for cell in seat) for seat in first}) == len(first) == 8


def test_a_lone_reader_does_not_meet_one_side_under_one_arm():
    (seat,) = make_schedule(protocol(readers=1), entries(10))
    assert spread(Counter((cell.arm, cell.history[-1]) for cell in seat), [(a, s) for a in TWO_ARMS for s in "01"]) <= 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"trials_per_reader": 40}, "allows 16 trials a person, not 40"),
        ({"trials_per_reader": 5, "exclude": "family"}, "allows 4 trials a person"),
        ({"readers": 7, "overlap": 3}, "multiple of 3, not 7. Try 6 or 9"),
        ({"readers": 65}, "only 64 trials for 65 readers"),
        ({"readers": 3, "trials_per_reader": 1}, "multiple of 2"),
    ],
)
def test_a_design_that_cannot_work_is_explained(fields, message):
    with pytest.raises(InputError, match=message):
        plan_study(protocol(**fields), entries(4), "GENERATED")


def test_the_planner_warns():
    pilot = " ".join(plan_study(protocol(arms=("hme_hybrid",)), entries(4), "ILLUSTRATIVE_FIXTURE").warnings)
    for phrase in (
        "16 trials a person",
        "repeat the same rules",
        "keys are public",
        "with 4,",
        "MECHANISM_NOT",
        "undefined",
    ):
        assert phrase in pilot
    (load,) = plan_study(protocol(overlap=2), entries(60), "GENERATED").warnings
    assert load.startswith("240 trials would take a reader about 18.2 hours")


@pytest.mark.parametrize(("qualification", "minutes"), [(True, (14, 27)), (False, (0, 0))])
def test_the_planner_times_the_qualification_round_apart(qualification, minutes):
    design = protocol(qualification=qualification, word_cap=2000)
    assert plan_study(design, entries(4), "GENERATED").minutes_to_qualify == minutes


@pytest.mark.parametrize("consent", ["", "You agree."])
def test_the_planner_warns_of_recruiting_with_no_consent_text(consent):
    design = protocol(recruitment=Recruitment(id_parameter="id"), consent=consent)
    assert ("no consent text" in " ".join(plan_study(design, entries(4), "GENERATED").warnings)) == (not consent)


def test_the_planner_counts_the_families_behind_a_gate():
    gate = Gate("g", "primary", *TWO_ARMS, above=0.05)
    plan = plan_study(protocol(readers=1, trials_per_reader=20, gates=(gate,)), entries(60), "GENERATED")
    assert plan.histories == 20
    assert plan.families_by_gate == {"g": 10}
