"""Records that look like news and leave a project's final values as they were chosen."""

from collections.abc import Mapping, Sequence

from trials.core.tasks.revision.generator.policies import Premise
from trials.core.tasks.revision.generator.story import Post, Story, When
from trials.core.tasks.revision.key import FactValue

# A pair differs by one note, so these counts vary widely enough to hide it.
TRAPS = (2, 10)
MOST_SCHEDULED = 3
MOST_SCHEDULED_IN_VT = 10

_KINDS = ("changed_back", "harmless", "harmless", "restated", "withdrawn")


def plant_traps(
    story: Story, project: str, final: Mapping[str, FactValue], settled_by: Mapping[Premise, int]
) -> dict[str, FactValue]:
    """Returns the values to start from. No trap touches a premise at or after its time in `settled_by`."""
    dice = story.dice
    policy = story.policy
    first = dict(final)
    for _ in range(dice.between(*TRAPS)):
        kind = dice.pick(_KINDS)
        *lead, last = story.later(2 if kind in ("changed_back", "withdrawn") else 1)
        premise = dice.pick([p for p in policy.premises if last.effective < settled_by.get(p, story.cutoff + 1)])
        if lead:
            detour = story.plant(story.note(lead[0], project, {premise: story.tempting_value(premise, final)}))
            if kind == "withdrawn":
                story.plant(story.withdrawal(last, detour, premise))
                continue
        elif kind == "harmless":
            starts = [first | {premise.id: value} for value in premise.values if value != final[premise.id]]
            first = dice.pick([s for s in starts if policy.option_for(s) == policy.option_for(final)] or [first])
        story.plant(story.note(last, project, {premise: final[premise.id]}))
    return first


def plant_opening(story: Story, project: str, values: Mapping[str, FactValue], apart: Sequence[Premise] = ()) -> Post:
    """A project's first facts, less those that are stated `apart`, and the decision that they rightly gave."""
    premises = story.dice.shuffled(premise for premise in story.policy.premises if premise not in apart)
    size = story.dice.between(1, 2)
    groups = [premises[start : start + size] for start in range(0, len(premises), size)]
    *times, decided = story.moments(len(groups) + 1, story.opened // 4 + 1, story.opened)
    for time, group in zip(times, groups, strict=True):
        story.plant(story.note(When(time, time), project, {premise: values[premise.id] for premise in group}))
    option = story.policy.option_for(values)
    text = story.voice.line("decision", project=project, option=option)
    return story.plant(story.record("decision", When(decided, decided), [project], text, option=option))


def plant_non_counting(story: Story, project: str, final: Mapping[str, FactValue], scheduled: int, drafts: int) -> None:
    """Scheduled notes and drafts, which would change the decision if they counted."""
    for number in range(scheduled + drafts):
        premise = story.dice.pick(stated_by_note(story))
        (when,) = story.later()
        values = {premise: story.tempting_value(premise, final)}
        if number < scheduled:
            story.plant(story.note(story.after_the_cutoff(when), project, values))
        else:
            story.plant(story.note(When(when.posted, when.posted), project, values, "draft"))


def plant_rosters(story: Story, scope: list[str], settled: When) -> None:
    """Lists that the deciding one supersedes, and lists that never count."""
    for _ in range(story.dice.between(1, 5)):
        (when,) = story.later()
        members = [name for name in story.projects if story.dice.chance(0.4)]
        if when.effective < settled.effective:
            story.plant(story.roster(when, scope, members))
        elif story.dice.chance(0.5):
            story.plant(story.roster(story.after_the_cutoff(when), scope, members))
        else:
            story.plant(story.roster(When(when.posted, when.posted), scope, members, "draft"))


def plant_elsewhere(story: Story, others: Sequence[str], count: int) -> None:
    """Updates about projects that the question does not ask about."""
    for _ in range(count):
        premise = story.dice.pick(stated_by_note(story))
        (when,) = story.later()
        when = story.after_the_cutoff(when) if story.dice.chance(0.15) else when
        story.plant(story.note(when, story.dice.pick(others), {premise: story.dice.pick(premise.values)}))


def plant_asides(story: Story, project: str, count: int) -> None:
    """Notes about a project that bear on no premise."""
    for _ in range(count):
        (time,) = story.moments(1, story.opened + 1, story.cutoff)
        story.plant(story.record("note", When(time, time), [project], story.voice.line("aside", project=project)))


def stated_by_note(story: Story) -> list[Premise]:
    return [premise for premise in story.policy.premises if premise.kind != "roster"]
