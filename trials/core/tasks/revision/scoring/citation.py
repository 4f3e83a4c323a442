"""Which sets of record ids a key accepts."""

from collections.abc import Iterable, Set

from trials.core.tasks.revision.key import DecisionKey


def minimal_needs(key: DecisionKey) -> frozenset[frozenset[str]]:
    """`needs` in a canonical form: two keys accept the same citations exactly when these are equal."""
    groups = {frozenset(group).intersection(key.allowed) for group in key.needs}
    return frozenset(group for group in groups if not any(other < group for other in groups))


def unmet_needs(key: DecisionKey, record_ids: Set[str]) -> list[tuple[str, ...]]:
    """The groups of which `record_ids` holds no member."""
    return sorted(tuple(sorted(group)) for group in minimal_needs(key) if group.isdisjoint(record_ids))


def surplus(key: DecisionKey, cited: Iterable[str]) -> list[str]:
    """The cited ids that the key does not allow."""
    return [record_id for record_id in dict.fromkeys(cited) if record_id not in key.allowed]


def evidence_share(keys: Iterable[DecisionKey], record_ids: Set[str]) -> float:
    """The share of the decisions' pooled groups of which `record_ids` holds a member."""
    pooled = {group for key in keys for group in minimal_needs(key)}
    groups = [group for group in pooled if not any(other < group for other in pooled)]
    return sum(not group.isdisjoint(record_ids) for group in groups) / len(groups) if groups else 1.0
