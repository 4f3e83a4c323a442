import json

import pytest
from django.core.management import call_command

from tests.support.forms import form_values
from tests.support.people import body_of, run_jobs
from tests.support.samples import corpus_of
from tests.support.threads import oven_document, short_document
from trials.models import Corpus, History, StoredThread
from trials.services.corpora import managing


@pytest.fixture
def oven(db):
    """Two histories on one thread."""
    document = oven_document()
    (history,) = document["histories"]
    public = history["public"] | {"question": "And is the oven policy still kept by Alder and Birch?"}
    document["histories"].append(history | {"id": "again", "public": public})
    return managing.import_corpus(actor=None, content=corpus_of(document))


def url(name="oven", action="change"):
    return f"/admin/trials/history/{History.objects.get(name=name, version__is_current=True).pk}/{action}/"


def edit(author, changes, address=None):
    address = address or url()
    return author.browser.post(address, form_values(author.browser.get(address)) | changes, follow=True)


def exported(author, name="oven", query=""):
    return json.loads(body_of(author.get(f"corpora/{name}/export/{query}")))


def test_an_import_is_exported_as_it_came(author):
    assert author.post("corpora/", short_document()).json()["style"] == "thread"
    assert exported(author, "private") == short_document()


def test_a_thread_is_stored_once_however_many_histories_and_copies_are_on_it(author, private):
    managing.copy_corpus(actor=author.user, corpus=private, name="copy")
    assert StoredThread.objects.count() == 4
    assert exported(author, "copy")["threads"] == short_document()["threads"]


def test_a_public_export_has_the_threads_and_no_label(author, oven):
    public = exported(author, query="?public=1")
    assert public["threads"] == oven_document()["threads"]
    assert "records" not in json.dumps(public)


def test_the_admin_site_generates_threads(author):
    fields = {"name": "new", "families": 1, "style": "thread", "messages": 300}
    author.browser.post("/admin/trials/corpus/generate/", fields)
    run_jobs()
    assert Corpus.objects.get(name="new").current.style == "thread"
    assert author.get("corpora/new/checks/").json()["unscorable"] == []


def test_the_checks_page_shows_each_obstacle_and_labels_the_ceiling(author, oven):
    run_jobs()
    page = author.browser.get("/checks/?corpus=oven").text
    assert "What each arm kept, by obstacle" in page
    assert "CEILING" in page
    assert "decision_ledger" not in page


def test_bench_shows_only_the_messages_that_concern_the_history(author, oven):
    page = author.browser.get("/bench/?corpus=oven&history=oven")
    assert [entry.message.id for entry in page.context["view"].entries() if entry.label is None] == ["A1"]


def test_packets_are_previewed_for_every_arm_that_fits(author, oven):
    page = author.browser.get(url(action="packets")).text
    assert "Keyword tracker" in page
    assert "Decision ledger" not in page


def test_saving_an_untouched_form_changes_nothing(author, oven):
    assert "Nothing was changed" in edit(author, {}).text


def test_a_change_to_a_message_reaches_every_history_on_the_thread(author, oven):
    edit(author, {"messages-7-text": "There is no cake."})
    document = exported(author)
    assert document["threads"]["bakery"][7]["text"] == "There is no cake."
    assert [history["public"]["thread"] for history in document["histories"]] == ["bakery", "bakery"]
    assert len(set(oven.current.histories.values_list("public__thread"))) == 1


def test_a_change_to_a_message_has_every_history_on_the_thread_checked_again(author, oven):
    run_jobs()
    edit(author, {"messages-2-text": "Alder is heading for the rack oven."})
    run_jobs()
    verdicts = {verdict["check"]: verdict for verdict in author.get("corpora/oven/checks/").json()["preflight"]}
    assert verdicts["no_answer_in_notes"]["histories"] == ["again", "oven"]


def test_a_change_that_would_break_another_history_is_refused(author, oven):
    page = edit(author, {"messages-9-DELETE": "on", "labels-7-DELETE": "on"})
    assert "again is on the same thread, and the change would break it" in page.text
    assert exported(author)["threads"] == oven_document()["threads"]


def test_a_message_out_of_order_is_refused(author, oven):
    assert "A thread is in order of date" in edit(author, {"messages-3-date": "2031-01-01"}).text


def test_labels_and_the_answer_form_are_edited_for_one_history_alone(author, oven):
    edit(author, {"labels-7-obstacles": "paraphrase", "premises-0-name": "tray count"})
    edited, other = exported(author)["histories"]
    assert edited["sealed"]["records"][7]["obstacles"] == ["paraphrase"]
    assert edited["public"]["premises"] == {"P_BATCH": "tray count"}
    assert other["sealed"] == oven_document()["histories"][0]["sealed"]


def test_a_history_is_added_on_the_same_thread(author, oven):
    like = History.objects.get(name="oven").pk
    edit(author, {"id": "third", "question": "What now?"}, f"/admin/trials/history/add/?like={like}")
    assert [history["id"] for history in exported(author)["histories"]] == ["oven", "again", "third"]
    assert StoredThread.objects.count() == 1


def test_a_corpus_keeps_to_one_style(author, oven, sample):
    like = History.objects.get(name="oven").pk
    page = edit(author, {"corpus": sample.pk}, f"/admin/trials/history/add/?like={like}")
    assert list(page.context["destination"].errors) == ["corpus", "__all__"]
    assert not sample.current.histories.filter(name="oven").exists()


def test_the_editor_opens_at_the_page_of_a_message(author, private):
    row = private.current.histories.first()
    last = row.public.value.messages[-1]
    page = author.browser.get(f"/admin/trials/history/{row.pk}/change/?message={last.id}")
    assert not page.context["editor"].page.has_next()


def test_packets_from_a_file_are_checked_with_their_context(author, oven, tmp_path):
    kept = {"oven": ["P1", "D1", "D2", "N2", "R1"], "again": ["P1", "D1", "D2", "N2", "R1", "Q1", "A1", "N1"]}
    lines = (json.dumps({"history": history, "packet": ids}) for history, ids in kept.items())
    (tmp_path / "packets.jsonl").write_text("\n".join(lines))
    call_command("addarm", f"offline={tmp_path / 'packets.jsonl'}", "--corpus", "oven")
    run_jobs()
    grounded = {row["arm"]: row["grounded"] for row in author.get("corpora/oven/checks/").json()["oracle"]}
    assert grounded["offline"] == 1


def test_answers_from_elsewhere_are_scored_under_the_ceiling(oven, tmp_path, capsys):
    (tmp_path / "answers.jsonl").write_text(json.dumps({"history": "oven", "arm": "needed_only", "answer": "{}"}))
    call_command("score", "oven", tmp_path / "answers.jsonl")
    line = json.loads(capsys.readouterr().out)
    assert line["label"] == "CEILING"
    assert line["evidence_share"] == 1
