import gzip
import json
from xml.etree import ElementTree

import pytest

from tests.support.forms import resend
from tests.support.people import body_of, run_jobs
from tests.support.samples import WORKED_ANSWER
from trials.models import Draft, Exposure, History, TrialSession


def save_draft(person, session, text, **version):
    body = json.dumps({"text": text, "version": version or {"page": 1}})
    return person.browser.post(f"/read/{session}/draft/", body, content_type="application/json")


def answer_box(person, url):
    return person.browser.get(url, follow=True).context["answer"].text


def test_read_opens_on_the_same_worked_example_each_time(annotator):
    for _ in range(2):
        page = annotator.browser.get("/read/", follow=True)
    session = TrialSession.objects.get()
    assert session.history.name == "alder-cc-1"
    assert session.packet.arm == "decision_ledger"
    assert "Proposed evaluation: DESIGN" in page.text
    assert "Reveal evaluator key" not in page.text


def test_scoring_works_without_scripts(annotator):
    page = annotator.browser.post(f"/read/{annotator.start()}/score/", {"answer": WORKED_ANSWER}, follow=True)
    assert page.context["submission"].score.primary == 1
    assert page.context["answer"].text == WORKED_ANSWER


def test_read_offers_other_histories_when_the_worked_example_is_gone(annotator):
    History.objects.get(name="alder-cc-1").delete()
    page = annotator.browser.get("/read/")
    assert "cannot be served" in page.text
    assert "harbor-cc-1" in page.text


def test_an_edit_elsewhere_does_not_strand_a_draft(annotator, author):
    save_draft(annotator, annotator.start(), "typed")
    page = f"/admin/trials/history/{History.objects.get(name='kiln-cc-1').pk}/change/"
    assert resend(author.browser, page, {"messages-0-text": "Edited."}).status_code == 302
    assert answer_box(annotator, "/read/") == "typed"


def test_a_stale_tab_cannot_overwrite_a_draft(annotator):
    session = annotator.start()
    first = {"text": "first \x00\ud800", "version": {"a": 2}}
    assert save_draft(annotator, session, first["text"], a=2).json() == first
    for stale in (save_draft(annotator, session, "stale", a=1, b=5), save_draft(annotator, session, "late", a=1)):
        assert (stale.status_code, stale.json()) == (409, first)
    assert save_draft(annotator, session, first["text"], a=2).status_code == 200
    assert save_draft(annotator, session, "x" * 65_537, a=3).status_code == 413
    assert answer_box(annotator, f"/read/{session}/") == "first \x00\ud800"


@pytest.mark.parametrize(
    ("history", "own_draft", "expected"),
    [("alder-cc-2", None, "typed"), ("alder-cc-2", "earlier", "earlier"), ("harbor-cc-1", "earlier", "earlier")],
)
def test_opening_the_worked_example_loses_no_answer(annotator, history, own_draft, expected):
    if own_draft:
        save_draft(annotator, annotator.start(), own_draft)
    elsewhere = annotator.start(history=history, arm="nn_full")
    save_draft(annotator, elsewhere, "typed")
    page = annotator.browser.post(f"/read/{elsewhere}/worked-example/", follow=True)
    assert page.context["session"].history.name == "alder-cc-1"
    assert page.context["answer"].text == expected
    assert Draft.objects.get(session=elsewhere).text == "typed"


def test_my_trials_lists_only_ones_own(annotator, author):
    assert "no trials yet" in annotator.browser.get("/trials/").text
    annotator.submit(annotator.start(history="kiln-we-1", arm="hme_hybrid"), "")
    author.start(history="nimbus-se-2")
    page = annotator.browser.get("/trials/").text
    assert ["kiln-we-1" in page, "MECHANISM_NOT_TESTED" in page, "nimbus-se-2" in page] == [True, True, False]


def test_bench_shows_the_divergence_and_exposes_the_pair(author):
    page = author.browser.get("/bench/?history=kiln-vt-1")
    entries = page.context["view"].entries()
    diverging = [(entry.message.effective_at, entry.other.effective_at) for entry in entries if entry.diverges]
    assert diverging == [(96, 64)]
    assert "not a blind trial" in page.text
    pair = History.objects.filter(pair="kiln-vt").values_list("public_id", flat=True)
    assert set(Exposure.objects.filter(user=author.user).values_list("public_hash", flat=True)) == set(pair)


def test_bench_opens_no_key_unasked(author, sample):
    assert "Pick a history" in author.browser.get("/bench/?corpus=alder-sample").text
    assert not Exposure.objects.exists()


def test_checks_shows_progress_and_then_a_labelled_chart(unchecked, annotator):
    assert "Waiting for a worker" in annotator.browser.get("/checks/").text
    run_jobs()
    assert "Waiting for a worker" not in annotator.browser.get("/checks/").text
    words = " ".join(
        ElementTree.fromstring(body_of(annotator.browser.get("/checks/illustrative/oracle.svg"))).itertext()
    )
    for expected in ("32/32", "MECHANISM_NOT_TESTED", "ILLUSTRATIVE_FIXTURE", "not model scores"):
        assert expected in words


def test_pages_are_uncached_and_under_a_strict_policy(annotator):
    headers = annotator.browser.get("/guide/").headers
    assert headers["Cache-Control"] == "no-store"
    assert "default-src 'self'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]


@pytest.mark.parametrize("headers", [{"HX-Request": "true"}, {}], ids=["with scripts", "without"])
def test_a_submit_that_has_not_seen_the_stored_draft_is_shown_it(pilot, headers):
    reader = pilot.seat("ann")
    session = pilot.next(reader).json()["id"]
    save_draft(reader, session, "from the other tab", b=1)
    form = {"answer": "older", "version": '{"a": 1}', "confirmed": "yes"}
    assert "from the other tab" in reader.browser.post(f"/read/{session}/score/", form, headers=headers).text
    assert TrialSession.objects.get().state == "open"


@pytest.mark.parametrize("chosen", [0, 1])
def test_a_study_takes_no_answer_from_the_page_until_both_actions_are_chosen(pilot, chosen):
    reader = pilot.seat("ann")
    session = pilot.next(reader).json()["id"]
    text = answer_box(reader, f"/read/{session}/").replace('"action": null', '"action": "DEFER"', chosen)
    page = reader.browser.post(f"/read/{session}/score/", {"answer": text, "confirmed": "yes"})
    assert "No action is chosen for" in page.text
    assert TrialSession.objects.get().state == "open"


def test_the_untouched_form_scores_zero_in_practice(annotator):
    session = annotator.start()
    untouched = {"answer": answer_box(annotator, f"/read/{session}/")}
    page = annotator.browser.post(f"/read/{session}/score/", untouched, follow=True)
    assert page.context["submission"].score.primary == 0
    assert "No action is chosen for Alder or Birch." in page.text


@pytest.mark.parametrize("large_from", [2000, 10**9], ids=["large", "small"])
def test_a_page_is_compressed_with_padding_of_random_length(annotator, monkeypatch, large_from):
    monkeypatch.setattr("trials.web.middleware._LARGE_BYTES", large_from)
    replies = [annotator.browser.get("/guide/", headers={"Accept-Encoding": "gzip"}) for _ in range(8)]
    assert b"</html>" in annotator.browser.get("/guide/").content
    assert b"</html>" in gzip.decompress(replies[0].content)
    # The padding is a file name in the header, which starts at the eleventh byte.
    assert len({reply.content.index(0, 10) for reply in replies}) > 1
