"""`retrieval` on a corpus, `compare` and `explain`, with no database."""

import csv
import json
import re
import sys

import pytest
from django.core.management import CommandError, call_command

from tests.support import conversations
from tests.support.threads import as_bytes, short_threads
from trials.adapters.memories import sources
from trials.core import InputError, load_corpus
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.tasks.revision import reference

MEMORY = """
from trials.core import Item

class Notes:
    lacks = ()

    def add(self, space, turns):
        self.turns = turns

    def search(self, space, question, word_cap):
        words = set(question.text.replace(":", "").split())
        kept = [turn for turn in self.turns if not any(word in turn.text for word in self.lacks)]
        ranked = sorted(kept, key=lambda turn: -len(words & set(turn.text.split())))
        return [Item(sources=[turn.key]) for turn in ranked[:100]]

    def delete(self, space):
        pass

class Lawless(Notes):
    lacks = ("policy",)

class Worse(Notes):
    lacks = ("policy", "is")

class Picky(Notes):
    lacks = ("Gannet",)

class Waiting(Notes):
    async def delete(self, space):
        pass

class Wordy(Notes):
    def search(self, space, question, word_cap):
        return ["Some text."]

class Sourceless(Notes):
    def search(self, space, question, word_cap):
        print("Searching.")
        return [Item(turn.speaker + turn.text) for turn in self.turns]

class Helped(Notes):
    def add(self, space, turns):
        import own_helper
        own_helper.look_up()

class Unfinished:
    def add(self, space, turns):
        pass
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "own_notes.py").write_text(MEMORY)
    (tmp_path / "short.json").write_bytes(as_bytes(short_threads()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sources, "_import_folders", [])
    yield tmp_path
    sys.modules.pop("own_notes", None)


def rank(memory, out, corpus="short.json"):
    call_command("retrieval", corpus, "--arm", f"mine=own_notes:{memory}", "--out", out)


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def printed(capfd, *arguments):
    capfd.readouterr()
    call_command(*arguments)
    return capfd.readouterr().out


def test_the_trials_name_the_oracle_the_search_and_the_level(folder):
    rank("Notes", "new")
    columns = {(row["model"], row["search"], row["level"]) for row in rows_of(folder / "new" / "trials.csv")}
    assert columns == {("oracle", "checklist", "plain"), ("oracle", "checklist", "paraphrase")}


def test_the_report_gives_the_headline_by_level_and_says_that_wording_went_untested(folder):
    rank("Notes", "new")
    body = (folder / "new" / "REPORT.md").read_text().partition("## Appendix")[0]
    assert "Fully right answers by level" in body
    assert "own wording went untested" in body
    assert "paraphrase" in (folder / "new" / "figures" / "primary-by-level.svg").read_text()


def test_only_its_owner_can_read_the_file_that_shows_keys(folder):
    rank("Notes", "new")
    assert (folder / "new" / "diagnoses.json").stat().st_mode & 0o077 == 0


def test_a_runs_folder_is_not_overwritten(folder):
    (folder / "results.json").write_text("{}")
    with pytest.raises(CommandError, match="holds a model's run"):
        rank("Notes", ".")


def test_a_fall_in_evidence_is_a_regression_though_both_scores_are_zero():
    rank("Lawless", "base", "threads-s")
    rank("Worse", "new", "threads-s")
    with pytest.raises(CommandError, match=r"in 1 of .*\n  Evidence kept \(evidence_share\) fell"):
        call_command("compare", "base", "new", "--fail-on-regression")
    call_command("compare", "base", "new", "--fail-on-regression", "--metric", "primary")


def test_compare_lists_the_histories_that_flipped(capfd, folder):
    rank("Notes", "base")
    rank("Lawless", "new")
    right = sorted(row["history"] for row in rows_of(folder / "base" / "trials.csv") if row["primary"] == "1")
    assert f"Now wrong ({len(right)}): {', '.join(right)}." in printed(capfd, "compare", "base", "new")


def test_an_unknown_metric_is_refused():
    rank("Notes", "base")
    with pytest.raises(CommandError, match=r"There are: primary, "):
        call_command("compare", "base", "base", "--metric", "recall")


def test_compare_warns_if_an_arm_was_searched_in_two_ways(capfd):
    for search in ("once", "checklist"):
        call_command("retrieval", "short.json", "--arm", "bm25", "--search", search, "--out", search)
    call_command("compare", "once", "checklist")
    assert "bm25 was not searched in the same way" in capfd.readouterr().err


def test_explain_reads_the_folder_alone(capfd, folder):
    rank("Lawless", "new")
    (folder / "short.json").unlink()
    assert json.loads(printed(capfd, "explain", "new", "--arm", "mine", "--json"))["missing"]["policy"] == 16


def test_explain_shows_a_lost_messages_text(capfd):
    rank("Lawless", "new")
    history = short_threads().histories[0]
    policy = history.public.messages.message(history.sealed.policy)
    lines = printed(capfd, "explain", "new", "--history", history.id).splitlines()
    assert [line[:4] for line in lines if policy.text in line] == ["LOST"]


def test_explain_refuses_a_folder_with_no_results():
    with pytest.raises(CommandError, match="holds no run"):
        call_command("explain", ".")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("own_note:Notes", "There is no module own_note in /"),
        ("own_notes:Note", "has no attribute 'Note'"),
        ("own_notes:Unfinished", "Unfinished has no search"),
        ("own_notes.py:Notes", "no .py"),
        ("own_notes.Notes", "with a colon"),
        ("own_notes:Waiting", r"Waiting\.delete is async"),
        ("own_notes:Wordy", "and gave a str"),
    ],
)
def test_a_memory_that_cannot_be_used_is_refused_with_the_cause_alone(source, cause, caplog):
    with pytest.raises(CommandError, match=cause):
        call_command("retrieval", "short.json", "--arm", f"mine={source}")
    assert "could not be deleted" not in caplog.text


def test_an_error_is_placed_in_the_helper_that_raised_it(folder):
    (folder / "own_helper.py").write_text("def look_up():\n    return {}['oops']")
    with pytest.raises(CommandError, match=r"in look_up, own_helper\.py, line 2"):
        rank("Helped", "new")


@pytest.mark.parametrize("command", ["retrieval", "preflight"])
def test_what_a_memory_prints_stays_out_of_the_json(command, capfd):
    assert json.loads(printed(capfd, command, "short.json", "--arm", "mine=own_notes:Sourceless", "--json"))


def test_a_memory_that_names_no_sources_is_told_to(capfd):
    rank("Sourceless", "new")
    assert json.loads(printed(capfd, "explain", "new", "--json"))["arms"][0]["blame"] == "sources"


def test_checkarm_says_when_a_memory_failed_on_its_labelled_sample():
    with pytest.raises(CommandError, match="add --corpus threads-s"):
        call_command("checkarm", "mine=own_notes:Sourceless")


def test_a_fall_that_is_not_significant_fails_only_above_max_fall(capfd):
    rank("Notes", "base", "threads-s")
    rank("Picky", "new", "threads-s")
    said = printed(capfd, "compare", "base", "new", "--fail-on-regression")
    fall = float(re.search(r"The largest fall could be chance: .* by ([\d.]+) points", said)[1])
    call_command("compare", "base", "new", "--max-fall", str(fall + 0.1))
    with pytest.raises(CommandError, match="Regressions in"):
        call_command("compare", "base", "new", "--max-fall", str(fall - 0.1))


def test_a_protocols_memory_is_imported_from_its_folder(folder):
    (folder / "own").mkdir()
    (folder / "own_notes.py").rename(folder / "own" / "own_notes.py")
    (folder / "own" / "p.toml").write_text(
        '[memories.mine]\nkind = "python"\nentry_point = "own_notes:Notes"\nsearch = "once"'
    )
    call_command("retrieval", "short.json", "--arm", "mine=own/p.toml", "--out", "new")
    assert {row["search"] for row in rows_of(folder / "new" / "summary.csv")} == {"once"}


def test_a_memorys_version_follows_its_source(folder):
    def version():
        sources.import_from()
        return sources.outside_arm("mine", MemorySettings(kind="python", entry_point="own_notes:Notes")).version

    before = version()
    (folder / "own_notes.py").write_text(MEMORY + "# Edited.")
    assert version() != before


@pytest.fixture
def suite(folder):
    (folder / "suite.json").write_text(json.dumps(conversations.locomo()))
    for arm, out in (("bm25", "base"), ("no_memory", "none")):
        call_command("retrieval", "suite.json", "--arm", arm, "--out", out)


def test_a_suites_results_can_be_compared(suite, capfd):
    assert "Evidence recall: paired differences" in printed(capfd, "compare", "base", "none")


def test_a_suites_report_says_that_nothing_was_answered(suite, folder):
    assert "Nothing was answered" in (folder / "base" / "REPORT.md").read_text()


def test_explain_lists_a_suites_cases_that_lost_evidence(suite, capfd, folder):
    failures = json.loads(printed(capfd, "explain", "none", "--json"))["failures"]
    assert {case for one in failures for case in one["cases"]} == {
        row["case"] for row in rows_of(folder / "none" / "trials.csv")
    }


@pytest.mark.parametrize(
    ("name", "families", "messages"),
    [
        ("threads-s", 12, 500),
        *(pytest.param(*one, marks=pytest.mark.slow) for one in (("threads-m", 40, 2000), ("threads-l", 20, 10_000))),
    ],
)
def test_a_reference_corpus_matches_its_digest_and_says_that_its_keys_are_public(name, families, messages):
    corpus = load_corpus(name)
    assert (corpus.status, len(corpus.histories)) == ("PUBLIC_KEYS", 8 * families)
    assert len(corpus.histories[0].public.messages) == messages


def test_a_reference_corpus_that_comes_out_differently_is_refused(monkeypatch):
    monkeypatch.setitem(reference.REFERENCES, "threads-x", reference.Reference(1, 300, "0" * 64))
    with pytest.raises(InputError, match="recorded digest"):
        load_corpus("threads-x")
