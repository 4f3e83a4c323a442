"""A background and a rewording from the admin site, and what may leave the bench of a private corpus."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from tests.support.forms import resend
from tests.support.natural import SECRET_WORD, Models, irc_log, one_family, private_threads, reworded
from tests.support.people import body_of, run_jobs
from tests.support.runs import Running, register
from tests.support.studies import Pilot
from tests.support.threads import as_bytes
from trials.core.formats.archives import open_archive
from trials.core.reports.verification import verification_of
from trials.models import Corpus, Endpoint, Generation, Job, RewordingReply, Submission
from trials.services.corpora import generation, managing

ORDER = {"name": "mine", "families": 1, "messages": 300, "style": "thread", "background_share": 0.3}
GENERATE = "/admin/trials/corpus/generate/"


def stored(person, content):
    corpus = managing.import_corpus(actor=person.user, content=content)
    Job.objects.all().delete()
    return corpus


def generate(author, log):
    return author.browser.post(GENERATE, ORDER | {"background": SimpleUploadedFile("log.txt", log)})


def test_an_author_generates_threads_with_a_background(author):
    generate(author, irc_log())
    assert "nicka" not in Generation.objects.get().chat_json
    run_jobs(kind=generation.GENERATE)
    page = author.browser.get(f"/admin/trials/corpus/{Corpus.objects.get(name='mine').pk}/change/").text
    assert "30% of each thread is private chat" in page
    assert not Generation.objects.exists()


def test_too_little_chat_is_refused_on_the_form(author):
    assert "needs 90 from the chat, and it has 20" in generate(author, irc_log(20)).text


def test_the_chat_of_a_generation_that_failed_is_not_kept(author):
    generate(author, irc_log())
    Job.objects.update(status=Job.Status.FAILED, lease_until=None)
    generation.forget_failed()
    assert not Generation.objects.exists()


@pytest.mark.parametrize("route", ["/api/v1/corpora/private/export/?public=true", "/export/private/?public=false"])
def test_an_export_needs_an_explicit_choice(author, route):
    stored(author, private_threads())
    get = author.browser.get if route.startswith("/export") else lambda path: author.get(path.removeprefix("/api/v1/"))
    assert get(route).status_code == 409
    text = body_of(get(f"{route}&include_private=true"))
    assert SECRET_WORD in text
    assert (private_threads().origin.background.salt in text) == ("public=false" in route)


def test_the_command_needs_it_too_and_a_copy_is_as_private(author, tmp_path):
    managing.copy_corpus(actor=author.user, corpus=stored(author, private_threads()), name="copy")
    with pytest.raises(CommandError, match="--include-private"):
        call_command("exportcorpus", "copy", "--public", "--out", str(tmp_path / "out.json"))


def test_a_study_warns_that_readers_will_see_the_text(administrator):
    stored(administrator, private_threads())
    administrator.post("studies/", {"slug": "s", "corpus": "private", "arms": ["bm25", "recent"]})
    assert "readers will see its text" in administrator.get("studies/s/plan/").text


def test_a_runs_bundle_needs_an_explicit_choice_and_says_how_the_corpus_was_made(administrator, scripted, tmp_path):
    stored(administrator, private_threads())
    register(scripted)
    scripted.draft = lambda asked: "{}"
    running = Running(administrator, task="revision", corpus="private", arms=["recent"], repeats=1, limit=1)
    assert SECRET_WORD not in json.dumps(running.go())
    assert "30% of each thread is private chat" in running.page("REPORT.md")
    assert 'name="include_private"' in running.page("bundle.zip")
    (tmp_path / "bundle.zip").write_bytes(
        b"".join(administrator.get(f"runs/{running.id}/bundle.zip?include_private=true"))
    )
    with open_archive(tmp_path / "bundle.zip") as archive:
        assert b"private chat" in archive.read("README.txt")
        assert list(verification_of(archive).faults()) == []


@pytest.mark.slow
@pytest.mark.any_database
def test_no_folder_of_results_holds_the_chat_unless_asked(idle_service, scripted, tmp_path):
    def holding(folder):
        return {
            path.name
            for path in folder.rglob("*")
            if path.is_file() and (SECRET_WORD.encode() in path.read_bytes() or path.suffix == ".zip")
        }

    (tmp_path / "private.json").write_bytes(as_bytes(private_threads()))
    scripted.draft = lambda asked: "{}"
    protocol = {"task": "revision", "corpus": "private.json", "arms": ["recent"], "word_cap": [300, 600], "repeats": 1}
    (tmp_path / "run.json").write_text(json.dumps(protocol | {"worker": {"base_url": scripted.url, "model": "m"}}))
    assert idle_service.run("retrieval", "private.json", "--arm", "recent", "bm25", "--out", "out/a").returncode == 0
    assert idle_service.run("run", "run.json", "--out", "out/b").returncode == 0
    assert holding(tmp_path / "out") == set()
    idle_service.run("run", "run.json", "--out", "out/b", "--include-private")
    assert holding(tmp_path / "out") == {"results.json", "bundle.zip"}


@pytest.fixture
def reword(author, scripted):
    corpus = stored(author, one_family())
    Endpoint.objects.create(
        name="m", kind="chat", model="m", base_url=scripted.url, options={"price": {"input": 1, "output": 1}}
    )
    scripted.draft = Models(one_family())
    form = {"name": "natural", "writer": "m", "checker": "m", "concurrency": 4}

    def post(**changes):
        page = author.browser.post(f"/admin/trials/corpus/{corpus.pk}/reword/", form | changes, follow=True)
        run_jobs(kind="reword_corpus")
        return page.text + author.browser.get(f"/admin/trials/corpus/{corpus.pk}/reword/").text

    return post


def test_an_author_rewords_a_corpus(reword, author):
    reword()
    version = Corpus.objects.get(name="natural").current
    assert (version.status, version.origin.reworded.messages) == ("REWORDED", 304)
    assert not RewordingReply.objects.exists()


def test_an_estimate_calls_nothing(reword, scripted):
    assert "Estimated cost" in reword(estimate="")
    assert scripted.requests == []


def test_a_rewording_that_stopped_resumes_without_asking_again(reword, scripted):
    scripted.fault = lambda service, number: 401 if number > 5 else None
    assert "The writer failed" in reword(concurrency=1)
    scripted.fault = lambda service, number: None
    reword()
    assert Corpus.objects.filter(name="natural").exists()
    assert set(scripted.draft.tries.values()) == {1}


def test_a_rewording_can_be_discarded(reword):
    assert "could pass max_cost" in reword(max_cost=1e-9)
    assert "Estimate the cost" in reword(discard="")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("seen", "read"), [("source", "natural"), ("natural", "source"), (None, "natural")])
def test_whoever_saw_the_keys_in_other_words_is_not_blind(administrator, author, order, seen, read):
    for content in [one_family(), reworded(one_family(), Models(one_family()))][::order]:
        managing.import_corpus(actor=None, content=content)
    if seen:
        body_of(author.get(f"corpora/{seen}/export/"))
    pilot = Pilot(administrator, corpus=read, arms=["recent"], overlap=1, gates=[])
    pilot.answer(pilot.seat(author), 1, lambda session: "no idea")
    assert Submission.objects.get().exposed == bool(seen)


def copy_a_private_history(author, **place):
    like = stored(author, private_threads()).current.histories.first().pk
    return resend(author.browser, f"/admin/trials/history/add/?like={like}", place)


def test_a_new_corpus_from_a_private_history_is_private(author):
    copy_a_private_history(author, new_corpus="fresh", corpus="")
    assert author.get("corpora/fresh/export/?public=true").status_code == 409


def test_a_private_history_is_not_added_to_another_corpus(author):
    other = stored(author, one_family())
    assert "holds private chat" in copy_a_private_history(author, corpus=other.pk).text
