"""The checklist, levels, reference corpora and `explain`, in runs and studies."""

import csv
import html
import json

import pytest
from django.core.management import CommandError, call_command

from tests.support.bundles import unzipped, zipped
from tests.support.memory_server import MemoryServer
from tests.support.people import Person, body_of, run_jobs
from tests.support.runs import Running
from tests.support.studies import Pilot
from tests.support.threads import short_document, short_threads
from trials.core import InputError, evaluate, explain
from trials.errors import ConflictError
from trials.models import Corpus, Exposure, Run, Study
from trials.services.corpora import managing
from trials.services.runs import catalogue, execution

PROTOCOL = {"task": "revision", "corpus": "private", "repeats": 1, "word_cap": 300}


@pytest.fixture
def memory(db):
    with MemoryServer() as server:
        catalogue.save_endpoint(actor=None, name="mine", kind="http", base_url=server.url)
        yield server


@pytest.fixture
def finished(coordinator, private, model):
    run = Running(coordinator, **PROTOCOL, arms=["bm25", "recent"])
    run.go()
    return run


def explain_page(person, query=""):
    return person.browser.get(f"/studies/{Study.objects.get().slug}/explain/{query}")


def searches_of(run):
    return {row["arm"]: row["search"] for row in csv.DictReader(run.page("summary.csv").lstrip("\ufeff").splitlines())}


def test_a_run_freezes_the_checklist_and_names_each_arms_search(finished):
    assert finished.results()["protocol"]["search"] == "checklist"
    assert searches_of(finished) == {"bm25": "checklist", "recent": "once"}


def test_a_run_under_one_search_never_gets_the_packets_of_the_other(finished, coordinator):
    once = Running(coordinator, **PROTOCOL, arms=["bm25"], search="once")
    shares = [run.go()["rates"]["bm25"]["evidence_share"]["estimate"] for run in (finished, once)]
    by_library = [
        evaluate(short_threads(), "oracle", arms=["bm25"], word_cap=300, search=search)
        for search in ("checklist", "once")
    ]
    assert shares == pytest.approx([one.results.arms[0].score("evidence_share") for one in by_library])
    assert shares[0] != shares[1]


def test_a_memorys_own_table_overrides_the_protocol(coordinator, private, model, memory):
    run = Running(
        coordinator, **PROTOCOL, arms=["mine", "bm25"], memories={"mine": {"endpoint": "mine", "search": "once"}}
    )
    run.go()
    assert len(memory.sent_to("search")) == 16
    assert searches_of(run) == {"mine": "once", "bm25": "checklist"}


def test_the_cache_keeps_the_two_searches_apart(coordinator, private, model, memory):
    Running(coordinator, **PROTOCOL, arms=["mine"]).go()
    before = len(memory.sent_to("search"))
    document = PROTOCOL | {"arms": ["mine"], "search": "once", "worker": {"endpoint": "chat"}}
    execution.start(actor=coordinator.user, document=document, use_cache=True)
    run_jobs()
    assert len(memory.sent_to("search")) == before + 16


@pytest.mark.parametrize(("stated", "search"), [({}, "checklist"), ({"search": "once"}, "once")])
def test_a_studys_report_names_its_search_and_has_its_levels(coordinator, private, stated, search):
    pilot = Pilot(coordinator, arms=["bm25"], **stated)
    pilot.answer(pilot.seat("one"))
    pilot.close()
    report = body_of(pilot.page("report/report.md"))
    assert f"| bm25 | {search} |" in report
    assert "Fully right answers by level" in report


def test_a_level_that_is_changed_in_a_bundle_is_found(finished, tmp_path):
    files = unzipped(finished.person.get(f"runs/{finished.id}/bundle.zip"))
    files["corpus.json"] = files["corpus.json"].replace('"plain"', '"alias"')
    with pytest.raises(CommandError, match="does not verify"):
        call_command("verify", zipped(tmp_path, files))


def test_the_page_the_bundle_and_the_library_explain_alike(finished, tmp_path):
    bundle = zipped(tmp_path, unzipped(finished.person.get(f"runs/{finished.id}/bundle.zip")))
    in_process = explain(evaluate(short_threads(), "oracle", arms=["bm25"], word_cap=300)).as_dict()
    assert explain(bundle, arm="bm25").as_dict() == in_process
    assert in_process["arms"][0]["advice"].partition("failed on")[2] in html.unescape(finished.page())


def test_a_historys_page_shows_each_needed_message_and_records_the_exposure(finished, coordinator):
    history = short_threads().histories[0]
    page = explain_page(coordinator, f"?arm=bm25&history={history.id}")
    assert history.public.messages.message(history.sealed.policy).text in html.unescape(page.text)
    assert Exposure.objects.filter(user=coordinator.user, source=Exposure.Source.AUDIT).count() == 16


def test_an_unknown_history_is_refused_on_the_page(finished, coordinator):
    page = explain_page(coordinator, "?history=nothing")
    assert (page.status_code, "has no packet of" in page.text) == (400, True)


def test_nothing_is_explained_while_a_study_is_blind(coordinator, private):
    Pilot(coordinator, arms=["bm25"])
    assert explain_page(coordinator, f"?history={short_threads().histories[0].id}").status_code == 409


def test_the_api_takes_no_import_path(coordinator, private, model):
    memories = {"mine": {"kind": "python", "entry_point": "os:abort"}}
    reply = coordinator.post(
        "runs/", PROTOCOL | {"arms": ["mine"], "memories": memories, "worker": {"endpoint": "chat"}}
    )
    assert (reply.status_code, Run.objects.count()) == (400, 0)


def test_an_endpoint_takes_no_import_path(db):
    with pytest.raises(InputError, match="Only a command takes MODULE:CLASS"):
        catalogue.save_endpoint(actor=None, name="mine", kind="python", options={"entry_point": "os:abort"})


def test_the_admin_generates_a_level(author):
    fields = {"name": "new", "families": 1, "style": "thread", "messages": 300, "level": "alias"}
    author.browser.post("/admin/trials/corpus/generate/", fields)
    run_jobs()
    assert {one["level"] for one in json.loads(body_of(author.get("corpora/new/export/")))["histories"]} == {"alias"}


def test_the_forms_offer_the_reference_corpora_before_any_is_stored(coordinator, model):
    for address in ("/runs/new/?task=revision", "/studies/-/new/"):
        assert 'value="threads-m"' in coordinator.browser.get(address).text
    assert not Corpus.objects.filter(name__startswith="threads").exists()


def test_any_coordinator_may_use_a_reference_corpus_which_is_stored_on_first_use(coordinator, model):
    Running(coordinator, task="revision", corpus="threads-s", arms=["recent"])
    study = {"slug": "s", "corpus": "threads-s", "arms": ["bm25"]}
    assert Person("other", "coordinator").post("studies/", study).status_code == 201
    assert Corpus.objects.get(name="threads-s").current.status == "PUBLIC_KEYS"


def test_a_reference_corpus_cannot_be_edited(author):
    managing.store_if_reference("threads-s")
    with pytest.raises(ConflictError, match="never changes"):
        managing.remove_history(actor=author.user, row=Corpus.objects.get(name="threads-s").current.histories.first())


def test_no_other_corpus_can_take_a_reference_corpuss_name(author):
    reply = author.post("corpora/", short_document() | {"name": "threads-m"})
    assert "is the name of a reference corpus" in reply.text


def test_an_older_corpus_with_such_a_name_stays_private(coordinator, author):
    author.post("corpora/", short_document() | {"name": "older"})
    Corpus.objects.filter(name="older").update(name="threads-s")
    assert coordinator.post("studies/", {"slug": "s", "corpus": "threads-s", "arms": ["bm25"]}).status_code == 404
