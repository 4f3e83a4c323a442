"""What authors and admins can rely on when they register, replace, remove and retire things."""

import json
from importlib import import_module

import pytest
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from msgspec.structs import replace

from tests.support.conversations import locomo
from tests.support.forms import form_values, resend
from tests.support.memory_server import MemoryServer
from tests.support.people import run_jobs
from tests.support.retelling import faithfully
from tests.support.runs import REVISION, Running, register, store_conversations
from tests.support.samples import WORKED_ANSWER, corpus_of, document, private_document
from tests.support.studies import grant_private
from tests.support.threads import oven_document, short_document
from trials.core.errors import InputError
from trials.models import Corpus, Endpoint, History, Job, RecallSuite, Run
from trials.services.corpora import managing, uploads
from trials.services.memories import building
from trials.services.operations import setup
from trials.services.runs import catalogue, creating
from trials.services.runs.run_queries import frozen_of

GENERATE = "/admin/trials/corpus/generate/"
ON_CONVERSATIONS = {"task": "recall", "suite": "locomo", "arms": ["mine"], "repeats": 1}


@pytest.fixture
def memory(scripted, db):
    register(scripted)
    scripted.draft = lambda asked: WORKED_ANSWER
    with MemoryServer(retell=faithfully) as server:
        catalogue.save_endpoint(actor=None, name="mine", kind="http", base_url=server.url, options={"batch": 2})
        yield server
        server.fault = None


@pytest.fixture
def threads(coordinator):
    return grant_private(coordinator, short_document())


def start_in_the_browser(coordinator, **changes):
    return resend(coordinator.browser, "/runs/new/?task=revision", {"corpus": "private", "repeats": 1} | changes)


def history_page(name, corpus, action="change"):
    row = History.objects.get(name=name, version=corpus.current)
    return f"/admin/trials/history/{row.pk}/{action}/"


def suite_file(name):
    suite = {"format": "revbench-recall", "version": 1, "name": name, "sources": [{"user": "u", "text": "It is 7."}]}
    cases = [{"id": "a", "user": "u", "question": "What is it?", "expected": "7"}]
    return SimpleUploadedFile("suite.json", json.dumps(suite | {"cases": cases}).encode())


@pytest.mark.parametrize("task", ["threads", "conversations"])
def test_a_memory_that_is_taken_out_of_use_is_sent_no_more(coordinator, threads, memory, monkeypatch, task):
    suite = store_conversations(locomo()).name
    on_conversations = ON_CONVERSATIONS | {"suite": suite, "memory": {}, "reviewer": None}
    run = Running(coordinator, **(REVISION | {"arms": ["mine"]} if task == "threads" else on_conversations))
    memory.seconds = 0.2
    real_wait = building.wait

    def untick_once_it_is_filling(*arguments):
        if memory.sent_to("add"):
            Endpoint.objects.filter(name="mine").update(in_use=False)
        return real_wait(*arguments)

    monkeypatch.setattr(building, "wait", untick_once_it_is_filling)
    monkeypatch.setattr(building, "_POLL_SECONDS", 0.02)
    assert run.go()["status"] == "paused"
    assert "no longer in use" in Run.objects.get().message
    assert len({body["space"] for body in memory.sent_to("add")}) == 1
    assert memory.sent_to("search") == []
    assert memory.spaces == {}
    assert run.post("resume").json()["detail"].startswith('The endpoint "mine" is no longer in use.')


@pytest.mark.parametrize("name", ["filed", "mine_sources", "nobody_sources"])
def test_a_memory_cannot_take_another_arms_name(administrator, memory, sample, name):
    lines = (json.dumps({"history": history["id"], "packet": ["E01"]}) for history in document()["histories"])
    uploads.upload_packets(actor=None, corpus=sample, name="filed", data="\n".join(lines).encode())
    fields = {"name": name, "kind": "http", "base_url": memory.url}
    assert "Choose another name" in resend(administrator.browser, "/admin/trials/endpoint/add/", fields).text
    assert not Endpoint.objects.filter(name=name).exists()


def test_a_memory_cannot_make_an_existing_one_its_companion(administrator, memory):
    Endpoint.objects.create(name="other_sources", kind="http", base_url=memory.url)
    fields = {"name": "other", "kind": "http", "base_url": memory.url}
    assert "Choose another name" in resend(administrator.browser, "/admin/trials/endpoint/add/", fields).text


def test_caps_that_could_be_one_or_two_start_nothing(coordinator, private, memory):
    page = start_in_the_browser(coordinator, word_cap="64,128")
    assert not Run.objects.exists()
    assert "For two caps write 64 128, and for one write 64128." in page.text


@pytest.mark.parametrize(("typed", "caps"), [("64,000", [64000]), ("128,256", [128, 256]), ("1,024 64", [64, 1024])])
def test_a_comma_with_one_reading_is_read_so(coordinator, private, memory, typed, caps):
    start_in_the_browser(coordinator, word_cap=typed)
    assert sorted(run.study.protocol.word_cap for run in Run.objects.all()) == caps


@pytest.mark.parametrize("name", ["alder-cc-1", "kiln-vt-2"])
def test_a_history_that_teaches_cannot_be_removed(author, name):
    author.browser.post(history_page(name, Corpus.objects.get(), "delete"))
    assert Corpus.objects.get().current.histories.filter(name=name).exists()


def test_the_worked_example_cannot_be_renamed(author):
    page = resend(author.browser, history_page("alder-cc-1", Corpus.objects.get()), {"id": "other"})
    assert "cannot be removed or renamed" in page.text


def test_a_start_puts_back_a_worked_example_that_was_removed(annotator):
    History.objects.get(name="alder-cc-1").delete()
    setup.load_builtins()
    assert "cannot be served" not in annotator.browser.get("/read/").text


def test_the_forms_timeout_reaches_a_registered_memory(coordinator, private, memory):
    memory.seconds = 2
    start_in_the_browser(coordinator, arms=["mine"], timeout=1, retries=0)
    run_jobs()
    assert Run.objects.get().message.startswith("mine failed (timeout): There was no whole reply in 1 second.")


def test_a_person_still_cannot_describe_a_memory(coordinator, private, memory):
    described = {"mine": {"endpoint": "mine", "base_url": memory.url}}
    reply = coordinator.post("runs/", REVISION | {"worker": {"endpoint": "chat"}, "memories": described})
    assert "only an admin describes a memory" in reply.text


def test_the_second_order_for_one_name_is_refused_and_the_first_is_made(author, administrator):
    order = {"name": "fresh", "families": 1, "messages": 80}
    waiting = author.browser.post(GENERATE, order)
    second = administrator.browser.post(GENERATE, order)
    run_jobs()
    assert "Browse its 8 histories" in author.browser.get(waiting.url, follow=True).text
    assert "being generated already" in second.text


def test_a_job_that_is_refused_says_why_in_a_sentence(author):
    waiting = author.browser.post(GENERATE, {"name": "alder-sample", "families": 1, "messages": 80})
    managing.import_corpus(actor=None, content=corpus_of(document()))
    run_jobs()
    assert Job.objects.get(status="failed").error.startswith('There is already a corpus named "alder-sample".')
    assert "ConflictError" not in author.browser.get(waiting.url).text


def test_an_older_run_names_the_version_that_it_read(coordinator, private, memory):
    run = Running(coordinator, **REVISION)
    run.go()
    managing.replace_content(actor=None, corpus=private, content=corpus_of(private_document(1)))
    assert "on private, version 1" in run.page()
    assert "private, version 1" in coordinator.browser.get("/runs/").text


@pytest.fixture
def suite_page(author):
    return author.browser.post("/admin/trials/recallsuite/add/", {"file": suite_file("facts")}, follow=True)


def test_a_replacement_takes_the_suites_place_whatever_its_file_is_called(author, suite_page):
    address = suite_page.text.partition('">Upload a replacement')[0].rpartition('href="')[2]
    author.browser.post(address, {"file": suite_file("facts-2")})
    assert [(row.name, json.loads(row.json)["name"]) for row in RecallSuite.objects.all()] == [("facts", "facts")]


def test_a_retired_suite_is_not_offered_and_takes_no_run(author, coordinator, memory, suite_page):
    author.browser.post(f"/admin/trials/recallsuite/{RecallSuite.objects.get().pk}/retire/")
    assert ">facts<" not in coordinator.browser.get("/runs/new/?task=recall").text
    protocol = {"suite": "facts", "modes": ["baseline"], "worker": {"endpoint": "chat"}}
    assert "is retired" in coordinator.post("runs/", protocol).text


def test_a_refused_form_is_tried_afresh_once_its_cause_is_mended(coordinator, private, memory):
    address = "/runs/new/?task=revision"
    form = form_values(coordinator.browser.get(address)) | {"corpus": "private", "arms": ["mine"]}
    Endpoint.objects.filter(name="mine").update(in_use=False)
    assert coordinator.browser.post(address, form).status_code == 200
    Endpoint.objects.filter(name="mine").update(in_use=True)
    assert coordinator.browser.post(address, form).status_code == 302


def test_writing_a_history_on_threads_starts_on_a_thread(author, threads):
    editor = author.browser.get(f"/admin/trials/history/add/?corpus={threads.pk}").context["editor"]
    assert getattr(editor, "thread_name", None)


def test_a_retired_corpus_says_so_before_anything_is_typed(author, sample):
    managing.set_retired(actor=author.user, corpus=sample, retired=True)
    assert "is retired, so it takes no edit" in author.browser.get(history_page("alder-cc-1", sample)).text
    assert author.browser.get(f"/admin/trials/history/add/?corpus={sample.pk}").status_code == 409


def _of_types_in_one_history(file):
    history = file["histories"][0]
    history["public"]["cutoff"] = "soon"
    history["public"]["messages"][1]["text"] = 7
    del history["sealed"]["target"]
    return file


def _of_three_kinds(file):
    file["name"] = "no good"
    file["histories"][0]["public"]["cutoff"] = "soon"
    file["histories"][1]["sealed"]["target"] = "D_NOBODY"
    return file


def _behind_an_unknown_field_and_a_lost_policy(file):
    file["author"] = "somebody"
    file["histories"][0]["sealed"] |= {"policy": "E99", "target": "D_NOBODY"}
    return file


def _in_a_thread_and_on_it(_):
    file = oven_document()
    file["threads"]["bakery"][7]["date"] = "2031-02-30"
    file["histories"][0]["sealed"]["target"] = "D_NOBODY"
    return file | {"status": "lower"}


@pytest.mark.parametrize(
    "broken",
    [_of_types_in_one_history, _of_three_kinds, _behind_an_unknown_field_and_a_lost_policy, _in_a_thread_and_on_it],
)
def test_three_faults_in_a_file_are_all_listed(broken):
    with pytest.raises(InputError) as refused:
        corpus_of(broken(document()))
    assert len(refused.value.faults) == 3


def test_the_thread_editor_says_when_an_id_is_not_there(author, threads):
    address = history_page(threads.current.histories.first().name, threads)
    assert "This thread has no message M0" in author.browser.get(f"{address}?message=M0").text


def test_saving_a_later_page_of_a_thread_stays_on_it(author, threads):
    address = history_page(threads.current.histories.first().name, threads)
    assert resend(author.browser, f"{address}?page=2", {"messages-0-text": "Edited."}).url == f"{address}?page=2"


def test_a_name_that_begins_a_message_keeps_its_case(author, sample):
    page = author.browser.post(f"/admin/trials/corpus/{sample.pk}/retire/", follow=True)
    assert ">alder-sample is retired." in page.text


def test_a_page_does_not_advise_a_command(administrator, memory):
    fields = {"name": "mine", "kind": "http", "base_url": memory.url}
    assert "revbench addarm" not in resend(administrator.browser, "/admin/trials/endpoint/add/", fields).text


def test_one_history_is_not_called_histories(author):
    corpus = managing.import_corpus(actor=None, content=corpus_of(oven_document()))
    assert "1 histories" not in author.browser.get(f"/admin/trials/corpus/{corpus.pk}/change/").text


def test_a_match_is_written_on_a_thread_of_its_own(author, threads):
    first = threads.current.histories.first()
    changes = {"id": "match", "thread": "another", "messages-0-text": "Edited."}
    resend(author.browser, f"/admin/trials/history/add/?like={first.pk}", changes)
    match = threads.current.histories.get(name="match")
    assert (match.thread_name, match.public.value.messages[0].text) == ("another", "Edited.")
    assert threads.current.histories.get(name=first.name).public_id == first.public_id


def test_a_refused_run_form_does_not_fall_back_to_another_corpus(author, coordinator, private, memory):
    form = form_values(coordinator.browser.get("/runs/new/?task=revision")) | {"corpus": "private"}
    managing.set_retired(actor=author.user, corpus=private, retired=True)
    assert form_values(coordinator.browser.post("/runs/new/?task=revision", form))["corpus"] == "private"


def test_finding_a_message_puts_the_cursor_in_it(author, threads):
    row = threads.current.histories.first()
    sought = row.public.value.messages[250]
    page = author.browser.get(f"{history_page(row.name, threads)}?message={sought.id}")
    (focused,) = [form for form in page.context["editor"].messages if "autofocus" in str(form["text"])]
    assert focused.initial["id"] == sought.id


def test_adding_from_a_thread_corpuss_list_starts_on_a_thread(author, threads):
    address = f"/admin/trials/history/add/?_changelist_filters=version__corpus__id__exact%3D{threads.pk}"
    assert form_values(author.browser.get(address))["corpus"] == str(threads.pk)


def test_a_retired_suite_stays_retired_when_it_is_replaced(author, suite_page):
    address = f"/admin/trials/recallsuite/{RecallSuite.objects.get().pk}"
    author.browser.post(f"{address}/retire/")
    assert "still retired" in author.browser.post(f"{address}/replace/", {"file": suite_file("new")}, follow=True).text


def test_half_a_surrogate_pair_in_place_of_a_fixed_word_is_one_fault_among_others():
    file = document()
    file["histories"][0]["public"]["cutoff"] = "soon"
    file["histories"][0]["public"]["messages"][0]["type"] = "\ud800"
    with pytest.raises(InputError) as refused:
        corpus_of(file)
    assert len(refused.value.faults) == 2


def test_a_copy_of_a_built_in_history_starts_a_corpus(author):
    like = History.objects.get(name="alder-cc-1").pk
    resend(author.browser, f"/admin/trials/history/add/?like={like}", {"new_corpus": "mine"})
    assert Corpus.objects.get(name="mine").current.history_count == 1


def test_a_shorter_timeout_leaves_a_memory_that_shows_originals_as_it_is(coordinator, private, memory):
    Endpoint.objects.filter(name="hindsight").update(options={"shows_originals": True})
    for timeout in (300, 3):
        start_in_the_browser(coordinator, arms=["hindsight"], timeout=timeout)
    usual, shorter = (frozen_of(run) for run in Run.objects.order_by("pk"))
    assert shorter.protocol.memories["hindsight"].timeout == 3
    assert shorter.memory_versions == usual.memory_versions
    assert shorter.obstacles_to_resuming(creating.refreeze(shorter)) == []


def test_a_run_of_release_0_2_on_such_a_memorys_own_words_still_resumes(private, memory, tmp_path):
    described = {"arms": ["hindsight"], "memories": {"hindsight": {"endpoint": "hindsight"}}}
    document = REVISION | described | {"worker": {"endpoint": "chat"}}
    frozen = creating.for_command(document, tmp_path).frozen
    released = replace(frozen, protocol=replace(frozen.protocol, search=None), version=2)
    Endpoint.objects.filter(name="hindsight").update(options={"shows_originals": True})  # As the migration does.
    today = creating.for_command(document, tmp_path).frozen
    assert today.memory_versions != released.memory_versions
    assert creating.obstacles_to_resuming(released, today) == []


def test_an_endpoint_of_release_0_2_is_migrated_to_the_kind_that_measures_the_same(db):
    for kind in ("arm", "hindsight", "hindsight_text"):
        Endpoint.objects.create(name=kind, kind=kind, options={"batch": 3})
    import_module("trials.migrations.0023_endpoint_kinds")._rename_kinds(apps, None)
    assert {one.name: (one.kind, one.options) for one in Endpoint.objects.all()} == {
        "arm": ("http", {"batch": 3}),
        "hindsight": ("hindsight", {"batch": 3, "shows_originals": True}),
        "hindsight_text": ("hindsight", {"batch": 3}),
    }
