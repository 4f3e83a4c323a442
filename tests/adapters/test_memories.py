"""Other people's memory systems as arms."""

import json
import re
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from tests.support.markers import IN_RULES, marked_document
from tests.support.memory_server import MemoryServer
from tests.support.people import run_jobs
from tests.support.samples import CORPUS_PATH, private_document, sample_corpus
from tests.support.studies import PROTOCOL, Pilot, grant_private
from trials.adapters.memories import sources
from trials.adapters.memories.conformance import check_arm
from trials.core import check_corpus
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.models import Endpoint, Packet
from trials.services.corpora import checks

MANUAL = (Path(__file__).parents[2] / "docs" / "arms.md").read_text()
PUBLIC = [history.public for history in generate_corpus("sample", 1, 80, "arms").histories]


pytestmark = pytest.mark.django_db


def failures(arm):
    return [check for check, passed, _ in check_arm(arm, PUBLIC, 300, 0) if passed is False]


def row_of(checks, arm):
    return next(row for row in checks["oracle"] if row["arm"] == arm)


@pytest.mark.slow
def test_the_manuals_arm_works(install, capsys):
    source = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
    install("revbench.arms", "latest_facts = my_memory:LatestFacts", source)
    assert len(source.splitlines()) < 30
    call_command("checkarm", "latest_facts", "--wait", "1")
    assert capsys.readouterr().out.count("PASS") == 4
    call_command("preflight", CORPUS_PATH, "--json", "--arm", "latest_facts")
    assert row_of(json.loads(capsys.readouterr().out), "latest_facts")["grounded"] == 4


@pytest.mark.parametrize(
    ("body", "failed"),
    [
        ("return range(len(public.messages))", ["cap"]),
        ("seen.append(public); return [len(seen) % 50]", ["repeatability"]),
        ("seen.append(public); return [len(set(seen))]", ["isolation"]),
        ("return [78 + (vars(self).setdefault('first', public) is public)]", ["isolation"]),
        ("seen.append(public); return [79][: len(seen) - 1]", ["ingestion"]),
    ],
)
def test_checkarm_names_what_is_wrong_with_a_plug_in(install, body, failed):
    install("revbench.arms", "mine = my_memory:Mine", f"seen = []\nclass Mine:\n def select(self, public, cap): {body}")
    assert failures(sources.make("mine", sources.local_makers())) == failed


@pytest.mark.parametrize("body", ["return [-1]", "return ['E01']", "return 1 / 0"])
def test_a_broken_plug_in_is_an_error_that_names_it(install, body):
    install("revbench.arms", "mine = my_memory:Mine", f"class Mine:\n def select(self, public, cap): {body}")
    with pytest.raises(CommandError, match=r"^mine "):
        call_command("checkarm", "mine")


@pytest.mark.parametrize(
    ("fault", "failed"), [(None, []), ("shared", ["isolation"]), ("late", ["ingestion"]), ("random", ["repeatability"])]
)
def test_checkarm_names_what_is_wrong_with_a_server(fault, failed):
    with MemoryServer(fault) as server:
        found = failures(sources.at_address("mine", server.url))
        assert found == failed
        assert server.spaces == {}


def test_a_server_is_an_arm_of_a_study_that_outlives_it(coordinator):
    grant_private(coordinator, private_document(base=marked_document()))
    with MemoryServer("down") as server:
        call_command("addarm", f"mine={server.url}")
        coordinator.post("studies/", PROTOCOL | {"slug": "first", "arms": ["mine"]})
        coordinator.post("studies/first/lock/")
        run_jobs(kind="lock_study")
        assert "mine failed (server_error)" in coordinator.get("studies/first/").json()["lock_error"]
        server.fault = None
        pilot = Pilot(coordinator, arms=["mine", "no_memory"], readers=2)
    assert not [tell for tell in (IN_RULES, "fam0", '"target"') if tell in "".join(server.bodies)]
    Endpoint.objects.update(in_use=False)
    pilot.answer(pilot.seat("ann"))
    pilot.close()
    assert {(row["arm"], row["primary"]) for row in pilot.results()} == {("mine", 1), ("no_memory", 0)}
    assert pilot.page("audit/").status_code == 200
    assert (
        "There is no arm" in coordinator.post("studies/", PROTOCOL | {"slug": "x", "arms": ["mine"]}).json()["detail"]
    )


def test_uploaded_packets_are_checked_and_never_cut_to_the_cap(author, coordinator):
    corpus = grant_private(coordinator, private_document(1))
    lines = [
        {"history": row.name, "packet": list(row.public.value.records())} for row in corpus.current.histories.all()
    ]

    def upload(rows):
        file = SimpleUploadedFile("p.jsonl", "\r\n".join(map(json.dumps, rows)).encode("utf-16"))
        return author.browser.post(f"/admin/trials/corpus/{corpus.pk}/packets/", {"arm": "mine", "packets": file})

    assert "fam0-cc-1&quot; has no line" in upload(lines[1:]).text
    assert "Line 1: The packet names &quot;E99" in upload([lines[0] | {"packet": ["E99"]}, *lines[1:]]).text
    for kept, grounded in ((lines, 4), ([line | {"packet": ["E01"]} for line in lines], 0), (lines, 4)):
        assert upload(kept).status_code == 302
        run_jobs()
        assert row_of(coordinator.get("corpora/private/checks/").json(), "mine")["grounded"] == grounded
    coordinator.post("studies/", PROTOCOL | {"arms": ["mine"], "word_cap": 50})
    coordinator.post("studies/pilot/lock/")
    run_jobs()
    assert "and the cap is 50" in coordinator.get("studies/pilot/").json()["lock_error"]


def test_a_file_arm_serves_only_the_corpus_that_it_has_packets_for(author, coordinator, sample, tmp_path, capfd):
    other = grant_private(coordinator, private_document(1))
    file = tmp_path / "packets.jsonl"
    file.write_text("\n".join(json.dumps({"history": h.id, "packet": ["E01"]}) for h in sample_corpus().histories))
    call_command("addarm", f"mine={file}", corpus=sample.name)
    call_command("preflight", sample.name, arm=["mine"])
    assert re.search(r"\nmine +0/4", capfd.readouterr().out)

    pages = [author.browser.get(f"/admin/trials/corpus/{corpus.pk}/change/").text for corpus in (sample, other)]
    assert ['value="mine"' in page for page in pages] == [True, False]
    assert "lacks packets" in coordinator.post("studies/", PROTOCOL | {"arms": ["mine"]}).json()["detail"]
    checks.rerun(actor=None, corpus=other, more_arms=["mine"])  # As when a history has been edited since.
    run_jobs()
    assert coordinator.get("corpora/private/checks/").json()["stale"] is False


@pytest.mark.parametrize(("result", "label"), [("ranking", "MECHANISM_NOT_TESTED"), ("ranking[::-1]", None)])
def test_the_hybrids_label_stays_until_a_readout_changes_a_packet(unchecked, install, coordinator, result, label):
    install("revbench.readouts", "field = my_memory:read", f"def read(public, ranking): return {result}")
    assert row_of(check_corpus(sample_corpus(), 100), "hme_hybrid")["label"] == label
    grant_private(coordinator, private_document(1))
    pilot = Pilot(coordinator, arms=["hme_hybrid"], word_cap=100)
    pilot.answer(pilot.seat("ann"))
    pilot.close()
    assert {row["label"] for row in pilot.results()} == {label}
    assert ("MECHANISM_NOT_TESTED</" in pilot.page("audit/").text) == bool(label)
    assert Packet.objects.filter(arm="hme_hybrid").first().arm_version.startswith("1+field-1.0@")


LABELLED = """
from trials.core import Arm
class Everything(Arm):
    label = "A_CONTROL"
    capped = False
    def select(self, public, word_cap):
        return range(len(public.messages))
"""


def test_a_plug_in_keeps_its_label_in_the_checks(install):
    install("revbench.arms", "mine = my_memory:Everything", LABELLED)
    arm = sources.make("mine", sources.local_makers())
    assert row_of(check_corpus(sample_corpus(), 50, [arm]), "mine")["label"] == "A_CONTROL"


def test_an_uncapped_plug_in_can_be_locked_and_its_label_goes_with_the_results(install, coordinator):
    install("revbench.arms", "mine = my_memory:Everything", LABELLED)
    grant_private(coordinator, private_document(1))
    pilot = Pilot(coordinator, arms=["mine"], word_cap=50)
    pilot.answer(pilot.seat("ann"))
    pilot.close()
    assert {row["label"] for row in pilot.results()} == {"A_CONTROL"}
    assert "mine is labelled A_CONTROL" in pilot.page("report/").text
