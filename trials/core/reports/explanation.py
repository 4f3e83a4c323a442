"""`explain`: what to fix in a memory, for an arm as a whole or for one history. It shows parts of the keys."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from trials.core.errors import InputError, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.archives import open_archive
from trials.core.formats.tables import Cell, Table, as_text, counted, first_few
from trials.core.formats.text import decode_text, naming_the_file
from trials.core.memory.built_in import tag
from trials.core.memory.history import cache_last_result
from trials.core.memory.packet import Packet
from trials.core.memory.search import AGENT, with_search, without_search
from trials.core.reports.findings import name_of_run
from trials.core.reports.shortfalls import ArmShortfall, advice, all_missing, shortfall_of, shortfall_tables
from trials.core.reports.table import TrialTable
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.diagnosis import Diagnosis, Examiner, Need, ids_in
from trials.core.tasks.revision.files.corpus import check_file_size
from trials.core.tasks.revision.scorer import Scorer

CASEBOOK_FILE = "diagnoses.json"
_HEAD: dict[str, Any] = {"format": "revbench-explanation", "version": 1}
USE_NAMES = {
    "outdated": "outdated",
    "rumours": "a rumour",
    "related": "same project",
    "other_projects": "other project",
}


class Case(Struct, frozen=True):
    """One arm's packet for one history."""

    arm: str
    # None if the packet serves every cap.
    word_cap: int | None
    diagnosis: Diagnosis
    needs: list[Need]


class Asked(Struct):
    question: str
    # The messages that this history's cases name, by id, as a reader gets them.
    lines: dict[str, str]


class Casebook(Struct):
    """The diagnosis of every packet. `retrieval --out` stores it, and for a run it is made from the bundles."""

    format: Literal["revbench-diagnoses"]
    version: Literal[1]
    histories: dict[str, Asked] = {}
    cases: list[Case] = []

    @classmethod
    def empty(cls) -> "Casebook":
        return cls("revbench-diagnoses", 1)

    def add(self, history: History, arm: str, word_cap: int | None, packet: Packet, scorer: Scorer) -> None:
        examiner = _examiner_of(history)
        needs = examiner.needs(packet, scorer)
        lines = self.histories.setdefault(history.id, Asked(history.public.question, {})).lines
        lines |= {name: examiner.line(name) for name in ids_in(needs) if name not in lines}
        self.cases.append(Case(arm, word_cap, examiner.diagnose(packet, word_cap or 0, scorer), needs))

    def shortfalls(self) -> list[ArmShortfall]:
        """Sum up the cases, by arm and cap."""
        diagnoses: dict[tuple[str, int | None], list[Diagnosis]] = {}
        for case in self.cases:
            diagnoses.setdefault((case.arm, case.word_cap), []).append(case.diagnosis)
        return [ArmShortfall(arm, tag(arm).label, cap, shortfall_of(own)) for (arm, cap), own in diagnoses.items()]


_examiner_of = cache_last_result(Examiner)


def casebook_in(path: Path) -> Casebook | None:
    """Read or make the casebook of a folder of results, or of a study's bundle. Return None if it has no corpus."""
    if (stored := path / CASEBOOK_FILE).is_file():
        with naming_the_file(stored):
            check_file_size(stored.stat().st_size)
            casebook = jsontext.decode(decode_text(stored.read_bytes()), Casebook)
            _require_whole(casebook)
            return casebook
    from trials.core.reports.verification import StudyVerification, verification_of  # SciPy stays out of start-up.

    casebook = Casebook.empty()
    # Each arm's searches, and for each case the search that made it.
    searches: dict[str, set[str]] = {}
    made_by: list[str] = []
    done = set[tuple[str, int, str]]()
    for bundle in [path] if path.is_file() else [*path.glob("bundle.zip"), *sorted(path.glob("runs/*/bundle.zip"))]:
        with open_archive(str(bundle)) as archive:
            if not isinstance(verification := verification_of(archive), StudyVerification):
                return None
            record = verification.record()
        cap = record.protocol.word_cap
        # An experiment's models read the same packets, unless they search for themselves.
        search_of = dict.fromkeys(record.protocol.arms, "once") | record.head.manifest.get("searches", {})
        search_of |= dict.fromkeys(record.agents, f"{AGENT}, {record.head.model}")
        new = {arm for arm, search in search_of.items() if (arm, cap, search) not in done}
        done |= {(arm, cap, search_of[arm]) for arm in new}
        cells = [cell for cell in record.packets if cell.history not in record.excluded and cell.arm in new]
        for history, packets in record.shown(cells):
            for arm, packet in packets.items():
                casebook.add(history, arm, cap, packet, record.scorer(history, packet))
                searches.setdefault(arm, set()).add(search_of[arm])
                made_by.append(search_of[arm])
    casebook.cases[:] = [
        replace(case, arm=with_search(case.arm, search)) if len(searches[case.arm]) > 1 else case
        for case, search in zip(casebook.cases, made_by, strict=True)
    ]
    return casebook if casebook.cases else None


def _require_whole(casebook: Casebook) -> None:
    for case in casebook.cases:
        asked = casebook.histories.get(case.diagnosis.history)
        if asked is None or not asked.lines.keys() >= set(ids_in(case.needs)):
            raise InputError("It names a history or a message that it does not hold.")


class Explanation:
    """What to fix. Print it for the text of `revbench explain`. `as_dict()` gives what `--json` prints."""

    def __init__(self, casebook: Casebook, arm: str | None = None, history: str | None = None) -> None:
        _require_among(arm, "arm", [name for case in casebook.cases for name in (without_search(case.arm), case.arm)])
        cases = [case for case in casebook.cases if arm in (None, case.arm, without_search(case.arm))]
        _require_among(history, "history", [case.diagnosis.history for case in cases])
        self.cases = [case for case in cases if history in (None, case.diagnosis.history)]
        self.history = history
        self.asked = casebook.histories[history] if history else None
        self.arms = replace(casebook, cases=self.cases).shortfalls()
        # How many histories lacked each of "policy", "decision", "note", "withdrawal" and "context", over these arms.
        self.missing = all_missing(self.arms)

    def as_dict(self) -> dict[str, Any]:
        head = _HEAD | {"missing": self.missing}
        if self.asked is None:
            arms = [
                {"arm": one.arm, "word_cap": one.word_cap, **to_builtins(one.shortfall), "advice": advice(one)}
                for one in self.arms
            ]
            return head | {"arms": arms}
        arms = [self._case_record(case, self.asked.lines) for case in self.cases]
        return head | {"history": self.history, "question": self.asked.question, "arms": arms}

    @staticmethod
    def _case_record(case: Case, lines: dict[str, str]) -> dict[str, Any]:
        needs = to_builtins(case.needs)
        for message in (one for need in needs for one in (need, *need["instead"])):
            message["text"] = lines[message["id"]]
        found = case.diagnosis
        outcome = {"level": found.level, "failed": found.failed, "outdated": found.outdated}
        return {"arm": case.arm, "word_cap": case.word_cap, **outcome, "needs": needs}

    def __repr__(self) -> str:
        return "\n".join(self._of_the_history(self.asked) if self.asked else self._of_the_arms())

    def _of_the_arms(self) -> Iterator[str]:
        tables = [table for table in shortfall_tables(self.arms).values() if table.rows]
        for table in tables:
            yield from (*as_text(table), table.note, "")
        for arm in (arm for arm in self.arms if arm.shortfall.blame):
            yield from (advice(arm), f"To see one, add --history and one of: {' '.join(arm.shortfall.examples)}", "")
        if not tables:
            yield f"Nothing to fix: a perfect reader can prove all {counted(len(self.cases), 'answer')}."

    def _of_the_history(self, asked: Asked) -> Iterator[str]:
        yield f"{self.history}: {asked.question}"
        for case in self.cases:
            yield from ("", verdict_on(case))
            for need in case.needs:
                yield f"{'kept' if need.kept else 'LOST'}  {need.role:<10}  {asked.lines[need.id]}"
                details = [*filter(None, [whereabouts(need)])]
                details += [f"Kept instead ({USE_NAMES[one.use]}): {asked.lines[one.id]}" for one in need.instead]
                yield from (" " * 18 + line for line in details)


class SuiteExplanation:
    """For a suite, which has no labels: each arm's failed cases by cause, with a few ids."""

    def __init__(self, table: TrialTable, arm: str | None = None, case: str | None = None) -> None:
        _require_among(arm, "arm", [*map(without_search, table.arms), *table.arms])
        _require_among(case, "case", table.samples)
        metrics = table.heading.metrics
        evidence = [metric.name for metric in metrics if metric.of_evidence]
        self._failed: dict[tuple[str, int | None, str, str], set[str]] = {}
        for row in (
            row for row in table.rows if arm in (None, row.arm, without_search(row.arm)) and case in (None, row.sample)
        ):
            lost_evidence = any(row.scores.get(name) not in (None, 1) for name in evidence)
            causes = ["Evidence not all found"] if lost_evidence else [metrics.causes.titles[one] for one in row.causes]
            category = table.samples[row.sample].columns.get("category") or ""
            for cause in causes:
                self._failed.setdefault((row.arm, row.word_cap, cause, category), set()).add(row.sample)

    def _rows(self) -> list[tuple[str, int | None, str, str, list[str]]]:
        rows = [(*place, sorted(cases)) for place, cases in self._failed.items()]
        return sorted(rows, key=lambda row: (row[0], row[1] or 0, -len(row[-1])))

    def as_dict(self) -> dict[str, Any]:
        keys = ("arm", "word_cap", "cause", "category", "cases")
        return _HEAD | {"failures": [dict(zip(keys, row, strict=True)) for row in self._rows()]}

    def __repr__(self) -> str:
        rows: list[list[Cell]] = [[*place, len(cases), first_few(cases, 3)] for *place, cases in self._rows()]
        table = Table("Cases that failed", ["Arm", "Cap", "Cause", "Category", "Cases", "Such as"], rows)
        return "\n".join(as_text(table.without_empty([None, ""]))) if rows else "Nothing to fix: no case failed."


def verdict_on(case: Case) -> str:
    found = case.diagnosis
    parts = [f"{name_of_run(case.arm, case.word_cap)} {'failed' if found.failed else 'passed'}"]
    parts += [f", at the level {found.level}." if found.level else "."]
    parts += [f" It lacked: {', '.join(found.missing)}."] * bool(found.missing)
    return "".join([*parts, " It held an outdated value without the current one." * found.outdated])


def whereabouts(need: Need) -> str:
    """Say where a needed message came in the searches, and what obstacles it has."""
    parts = []
    if need.place:
        parts.append(f'Place {need.place} in the search "{need.query}".')
    elif need.query and not need.kept:
        parts.append(f'No search had it in its first {need.depth} results. The one for it was "{need.query}".')
    return " ".join([*parts, *[f"Obstacles: {', '.join(need.obstacles)}."] * bool(need.obstacles)])


def _require_among(name: str | None, noun: str, known: Iterable[str]) -> None:
    names: Sequence[str] = list(dict.fromkeys(known))
    if name is not None and name not in names:
        hint = suggestion(name, names) or f" They have {first_few(names)}."
        raise InputError(f"These results have no {noun} {quoted(name)}.{hint}")
