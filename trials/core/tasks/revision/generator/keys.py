"""States a generated key from the values that were chosen first and the records that were then planted."""

from collections.abc import Iterable

from trials.core.tasks.revision.generator.policies import Policy, Values
from trials.core.tasks.revision.generator.story import Post
from trials.core.tasks.revision.key import DecisionKey


def state_key(policy: Policy, policy_id: str, decided: Post, final: Values, counting: list[Post]) -> DecisionKey:
    """`counting` is in order of effect."""
    option, decisive = policy.ruling(final)
    (project,) = decided.message.scope
    needs: list[tuple[str, ...]] = [(policy_id,), (decided.id,)]
    allowed = {policy_id, decided.id}
    for premise in decisive:
        sources, withdrawals, citable = _track(counting, project, premise, final)
        needs += [sources] * bool(sources) + [(withdrawal,) for withdrawal in withdrawals]
        allowed.update(citable)
    return DecisionKey(
        action="DEFER" if option is None else "RETAIN" if option == decided.message.option else "REVISE",
        selected_option_id=option,
        decisive_premise_ids=tuple(decisive),
        unresolved_premise_ids=tuple(premise for premise in decisive if final[premise] is None),
        needs=tuple(dict.fromkeys(needs)),
        allowed=tuple(sorted(allowed)),
    )


def _track(
    counting: list[Post], project: str, premise: str, final: Values
) -> tuple[tuple[str, ...], list[str], Iterable[str]]:
    """A premise's sources, the withdrawals that matter to it, and all that may be cited for it."""
    withdrawn_by = {post.withdraws: post.id for post in counting if post.withdraws}
    sources = list[str]()
    withdrawals = list[str]()
    citable = list[str]()
    for fact in (f for post in counting for f in post.facts if (f.project, f.premise) == (project, premise)):
        citable.append(fact.record)
        if withdrawal := withdrawn_by.get(fact.record):
            citable.append(withdrawal)
            withdrawals += [withdrawal] * (fact.value != final[premise])
        else:
            # A standing note makes every earlier withdrawal beside the point.
            sources = [*sources, fact.record] if fact.value == final[premise] else []
            withdrawals = []
    return tuple(sources), withdrawals, citable
