"""Run preflight, the oracle and the baselines. Tallies of separate batches add up, so the work can be split."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from trials.core.memory.arm import Arm, companion_name
from trials.core.memory.built_in import ARMS, arms_for, tag
from trials.core.memory.history import PublicHistory, forget_texts, space_hash
from trials.core.memory.packet import DEFAULT_WORD_CAP, Packet, positions_by_id
from trials.core.memory.search import DEFAULT_SEARCH, Search, require_search
from trials.core.tasks.revision.answer import Answer
from trials.core.tasks.revision.baselines import BASELINES
from trials.core.tasks.revision.checks import canary, shortcut
from trials.core.tasks.revision.checks.preflight import (
    CHECKS,
    BaselineRow,
    Checks,
    CheckVerdict,
    ErrorCount,
    Finding,
    OracleRow,
    SupportPoint,
    content_findings,
    packet_findings,
    pair_findings,
)
from trials.core.tasks.revision.corpus import Corpus, History, by_pair, by_thread, forget_indexes, minimal_needs
from trials.core.tasks.revision.diagnosis import OBSTACLES, needs_by_role, obstacle_counts
from trials.core.tasks.revision.generator.domains import Dice
from trials.core.tasks.revision.instructions import LIMITS
from trials.core.tasks.revision.metrics import ERROR_MEANINGS, errors_in
from trials.core.tasks.revision.scorer import SCORER_VERSION, Scorer, scorer_of
from trials.core.tasks.revision.sealed_packets import packets_under, rests_on_the_key
from trials.core.tasks.revision.solver import why_unscorable

CAPS = (128, 256, 512, 1024, 2048)
# A shortened history keeps this share of the messages, plus every message that its keys allow to be cited.
_SHARES = (0.125, 0.25, 0.5, 1)
ROLES = {
    "policy": "The policy",
    "decision": "A decision record",
    "first_fact": "A fact from before the decision",
    "update": "A later update",
    "withdrawal": "A withdrawal",
}

_NAMED_IN_DETAIL = 10
# Shares are tallied as integer millionths, so that a sum does not depend on the order of its terms.
_MILLION = 1_000_000

# A row's name, and its counts.
_Point = tuple[str, dict[str, int]]
# Takes the arms, the histories of one thread and the word cap, and returns each history's packets.
PacketSource = Callable[[Sequence[Arm], Sequence[History], int], list[dict[Arm, Packet]]]


def _loss_counts(history: History, held: frozenset[str]) -> Counter[str]:
    """Count, by role, whether the history needs a record (`needs_…`) and whether the packet lacks it (`lost_…`)."""
    counts = Counter[str]()
    for role, group in needs_by_role(history):
        counts[f"needs_{role}"] = 1
        counts[f"lost_{role}"] |= group.isdisjoint(held)
    return counts


def _length_points(on_one_thread: Sequence[History], arms: Sequence[Arm], word_cap: int) -> Iterator[_Point]:
    """Measure support on shortened histories. Those of one thread share each shortening, so arms index it only once."""
    whole = on_one_thread[0].public
    citable = {name for history in on_one_thread for key in history.sealed.key.values() for name in key.allowed}
    dice = Dice(space_hash(whole))
    draws = [0 if message.id in citable else dice.between(1, 1000) for message in whole.messages]
    for share in reversed(_SHARES):
        kept = tuple(message for message, draw in zip(whole.messages, draws, strict=True) if draw <= 1000 * share)
        for history in on_one_thread:
            public = history.public if share == 1 else replace(history.public, messages=kept)
            yield from _points(history, public, arms, word_cap, f"share {share}")


def _points(history: History, public: PublicHistory, arms: Sequence[Arm], cap: int, step: str) -> Iterator[_Point]:
    """Yield one point of each arm's curve: whether its selection from `public` holds the evidence that is needed."""
    logic = history.sealed.logic
    needs = [group for key in history.sealed.key.values() for group in minimal_needs(key)]
    positions = positions_by_id(public.messages)
    needed_positions = {name: positions.get(name) for name in logic.with_context(chain.from_iterable(needs))}
    for arm in arms:
        kept = set(arm.kept_of(public, cap))
        shown = frozenset(name for name, position in needed_positions.items() if position in kept)
        has_support = not any(map(logic.understood(shown).isdisjoint, needs))
        yield f"{arm.name} {step}", {"histories": 1, "messages": len(public.messages), "support": has_support}


class Tally(msgspec.Struct):
    """Counts for some histories of a corpus. `rows` has an entry for each arm and each baseline."""

    histories: int = 0
    findings: list[Finding] = []
    rows: dict[str, dict[str, int]] = {}
    clues: list[shortcut.Clues] = []
    # Only threads have these.
    samples: list[canary.Sample] = []
    # By arm.
    labels: dict[str, str] = {}

    def count(self, row: str, counts: dict[str, int]) -> None:
        total = self.rows.setdefault(row, {})
        for name, count in counts.items():
            total[name] = total.get(name, 0) + count

    def count_all(self, points: Iterable[_Point]) -> None:
        for row, counts in points:
            self.count(row, counts)


def check_corpus(
    corpus: Corpus, word_cap: int = DEFAULT_WORD_CAP, more_arms: Iterable[Arm] = (), search: Search | None = None
) -> dict[str, Any]:
    """Return the preflight results and the oracle and baseline tables, as `revbench preflight --json` prints them."""
    plain: dict[str, Any] = msgspec.to_builtins(run_checks(corpus, word_cap, more_arms, search))
    return plain


def run_checks(
    corpus: Corpus, word_cap: int, more_arms: Iterable[Arm], search: Search | None = None, *, curves: bool = True
) -> Checks:
    require_search(search)
    by_name = arms_for(corpus.style) | {arm.name: arm for arm in more_arms}
    arms = [arm.searching(search or DEFAULT_SEARCH[corpus.style]) for arm in by_name.values()]
    tally = tally_histories(corpus.histories, arms, word_cap, curves=curves)
    return summarise([tally], [arm.name for arm in arms], corpus.status, word_cap)


def tally_histories(
    histories: Sequence[History],
    arms: Sequence[Arm],
    word_cap: int,
    packets_of: PacketSource = packets_under,
    step: Callable[[], None] = lambda: None,
    *,
    curves: bool = True,
) -> Tally:
    """Check a batch of histories, calling `step` for each. A batch must not split a pair or a thread's histories.

    The curves of support, by cap and by length, take a third of the time.
    """
    tally = Tally(histories=len(histories), labels={arm.name: arm.label for arm in arms if arm.label})
    pairs = by_pair(histories)
    for pair in pairs.values():
        tally.findings += pair_findings(pair)
    family = None
    for on_one_thread in by_thread(histories):
        style = on_one_thread[0].public.style
        if style == "thread" and on_one_thread[0].family != family:
            family = on_one_thread[0].family
            forget_texts()
        with_curves = [arm for arm in arms if curves and not arm.remote and not rests_on_the_key(arm, style)]
        scorable = []
        for history, packets in zip(on_one_thread, packets_of(arms, on_one_thread, word_cap), strict=True):
            step()
            if reason := why_unscorable(history):
                tally.findings.append(Finding("key_matches_solver", history.id, reason))
            else:
                scorable.append(history)
                _tally_scores(tally, history, packets, word_cap)
                for cap in CAPS:
                    tally.count_all(_points(history, history.public, with_curves, cap, f"cap {cap}"))
                is_second = history.pair is not None and pairs[history.pair][0] is not history
                tally.clues.append(shortcut.clues_of(history, is_second))
                if style == "thread" and not is_second:
                    tally.samples.append(canary.sample_of(history))
            tally.findings += content_findings(history)
            tally.findings += packet_findings(history, packets, word_cap)
        if scorable and with_curves:
            tally.count_all(_length_points(scorable, with_curves, word_cap))
        forget_indexes(on_one_thread)
    return tally


def _tally_scores(tally: Tally, history: History, packets: Mapping[Arm, Packet], word_cap: int) -> None:
    scorers = {arm: scorer_of(SCORER_VERSION)(history, packet) for arm, packet in packets.items()}
    for arm, packet in packets.items():
        scorer = scorers[arm]
        tested = arm.label_for(history.public, word_cap, packet) is None
        share = round((scorer.evidence_share or 0) * _MILLION)
        tally.count(arm.name, {"tested": tested, "rewritten": bool(packet.items), "millionths": share})
        claimed = share if scorer.claimed_share is msgspec.UNSET else round(scorer.claimed_share * _MILLION)
        tally.count(arm.name, {"claims": packet.counted is not None, "claimed_millionths": claimed})
        tally.count(arm.name, _answer_counts(history, scorer, scorer.oracle_answer))
        tally.count(arm.name, _loss_counts(history, scorer.understood))
        tally.count(arm.name, obstacle_counts(history, scorer.understood))
    uncapped = scorers[ARMS["full_history"]]
    labelled = history.labelled
    for name, baseline in BASELINES.items():
        tally.count(f"baseline {name}", _answer_counts(history, uncapped, baseline(labelled)))


def summarise(tallies: Iterable[Tally], arms: Sequence[str], status: str, word_cap: int) -> Checks:
    """Add up the tallies of a corpus's batches into its checks."""
    total = Tally()
    for tally in tallies:
        total.histories += tally.histories
        total.findings += tally.findings
        total.clues += tally.clues
        total.samples += tally.samples
        total.labels |= tally.labels
        total.count_all(tally.rows.items())
    findings = sorted(total.findings, key=lambda finding: finding.history)
    verdicts = [_verdict(check, [f for f in findings if f.check == check]) for check in CHECKS]
    return Checks(
        status=status,
        stale=False,
        word_cap=word_cap,
        histories=total.histories,
        unscorable=[finding.history for finding in findings if finding.check == "key_matches_solver"],
        preflight=[
            *verdicts,
            shortcut.verdict(total.clues, status),
            *([canary.verdict(total.samples)] if total.samples else []),
        ],
        oracle=list(_oracle_rows(total, arms)),
        baselines=[_baseline_row(total, name) for name in BASELINES],
        limits=list(LIMITS),
    )


def _oracle_rows(total: Tally, arms: Sequence[str]) -> Iterator[OracleRow]:
    """Yield each arm's row. The scores of a memory that rewrites describe its sources, so they go to its companion."""
    for arm in arms:
        row = _oracle_row(total, arm)
        if not total.rows.get(arm, {}).get("rewritten"):
            yield row
            continue
        yield replace(row, grounded=None, support_in_packet=None, errors=_errors(Counter()))
        if companion_name(arm) not in arms:
            yield replace(row, arm=companion_name(arm))


def _oracle_row(total: Tally, arm: str) -> OracleRow:
    def points(axis: str, steps: Iterable[float]) -> list[tuple[float, dict[str, int]]]:
        return [(step, total.rows[row]) for step in steps if (row := f"{arm} {axis} {step}") in total.rows]

    counts = Counter(total.rows.get(arm, {}))
    return OracleRow(
        arm=arm,
        label=tag(arm, tested=counts["tested"] > 0, label=total.labels.get(arm)).label,
        histories=counts["histories"],
        grounded=counts["grounded"],
        support_in_packet=counts["support_in_packet"],
        errors=_errors(counts),
        lost={role: ErrorCount(counts[f"lost_{role}"], counts[f"needs_{role}"]) for role in ROLES},
        by_word_cap=[SupportPoint(int(cap), row["support"]) for cap, row in points("cap", CAPS)],
        by_length=[
            SupportPoint(round(row["messages"] / row["histories"]), row["support"])
            for _, row in points("share", _SHARES)
        ],
        evidence_share=counts["millionths"] / _MILLION / counts["histories"] if counts["histories"] else None,
        claimed_share=counts["claimed_millionths"] / _MILLION / counts["histories"] if counts["claims"] else None,
        kept_by_obstacle={
            name: ErrorCount(counts[f"kept_{name}"], counts[f"behind_{name}"])
            for name in OBSTACLES
            if counts[f"behind_{name}"]
        },
    )


def _baseline_row(total: Tally, name: str) -> BaselineRow:
    counts = Counter(total.rows.get(f"baseline {name}", {}))
    return BaselineRow(name, counts["histories"], counts["grounded"], counts["action_only"], _errors(counts))


def _answer_counts(history: History, scorer: Scorer, answer: Answer) -> dict[str, int]:
    score = scorer.score(answer)
    errors = errors_in(answer, history.sealed)
    return {
        "histories": 1,
        "grounded": score.primary or 0,
        "action_only": score.action_only or 0,
        "support_in_packet": scorer.sources_suffice,
        **{name: int(made) for name, made in errors.items()},
        **{f"{name}_of": 1 for name in errors},
    }


def _errors(counts: Counter[str]) -> dict[str, ErrorCount]:
    return {name: ErrorCount(counts[name], counts[f"{name}_of"]) for name in ERROR_MEANINGS}


def _verdict(check: str, findings: list[Finding]) -> CheckVerdict:
    named = [f"{finding.history}: {finding.reason}" for finding in findings[:_NAMED_IN_DETAIL]]
    if len(findings) > _NAMED_IN_DETAIL:
        named.append(f"and {len(findings) - _NAMED_IN_DETAIL:,} more")
    histories = list(dict.fromkeys(finding.history for finding in findings))
    return CheckVerdict(check, not findings, "; ".join(named) or f"{CHECKS[check]}.", histories)
