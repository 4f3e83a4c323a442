"""A study's trial on a full history of 2,000 messages, with 300 ms of latency. What is stored is what was meant."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import PHONE, another_tab, expect_heading, press, shown_answer
from tests.support.looks import faults_in_every_look
from tests.support.service import wait_for
from tests.support.slow_link import PoorLink

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

STUDY = {"slug": "long", "corpus": "long", "arms": ["full_history"], "readers": 32, "overlap": 4}


@pytest.fixture(scope="module")
def admin(service):
    service.run(
        "generate", "--style=thread", "--name=long", "--families=2", "--messages=2000", "--seed=1", "--out=l.json"
    )
    service.run("importcorpus", "l.json")
    client = service.client("root", "admin")
    client.post("studies/", json=STUDY | {"completion_code": "DONE"}).raise_for_status()
    wait_for(lambda: client.post("studies/long/lock/").status_code == 200, 120)
    return client


@pytest.fixture
def link(service):
    with PoorLink(service.port) as poor:
        yield poor


@pytest.fixture
def invite(service, admin, link):
    return admin.post("studies/long/invites/", json={}).json()["link"].replace(service.url, link.url)


@pytest.fixture
def open_trial(invite, open_page):
    def open_one(**options):
        page = open_page(invite, **options)
        page.on("dialog", lambda dialog: dialog.accept())
        press(page, "Sign in")
        press(page, "Continue")
        page.locator("#skip-to-answer, #find").last.wait_for()
        page.wait_for_load_state()
        assert page.locator("#records .message").count() >= 2000
        return page

    return open_one


@pytest.fixture
def page(open_trial):
    return open_trial()


def keys(page, *pressed):
    for key in pressed:
        page.keyboard.press(key)


def id_at(page, place):
    return page.locator("[data-record]").nth(place).get_attribute("data-record")


def cite(page, place):
    """For the first decision. Returns the record's id."""
    page.locator("[data-record]").nth(place).locator("[data-cites]").first.click()
    return id_at(page, place)


def evidence(page):
    return shown_answer(page)[0]["evidence_ids"]


def search_for(page, text):
    keys(page, "/")
    page.keyboard.type(text)
    keys(page, "Enter")


def expect_saved(page):
    expect(page.locator("#draft-status")).to_have_text("Draft saved")


def submitted(page):
    """The answers that the server holds for this reader's first trial."""
    api = f"{re.match('http://[^/]+', page.url)[0]}/api/v1/sessions/"
    first = page.request.get(api).json()["results"][-1]["id"]
    return [
        json.loads(row["answer"])["decisions"]
        for row in page.request.get(f"{api}{first}/submissions/").json()["results"]
    ]


def test_nothing_is_chosen_and_no_answer_is_taken_until_both_actions_are(page):
    expect(page.locator("#editor [type=radio]:checked")).to_have_count(0)
    keys(page, "d", "Control+Enter")
    expect(page.locator("#doubt")).to_contain_text("No action is chosen for")
    expect(page.get_by_role("button", name="Submit it as it is")).to_have_count(0)
    assert submitted(page) == []


@pytest.mark.parametrize("leave", ["Tab", "Escape"])
def test_the_match_is_the_message_that_the_keys_act_on(page, leave):
    keys(page, "j", "j")
    search_for(page, id_at(page, 1500))
    keys(page, leave, "x", "j", "x", "k", "k", "x")
    assert evidence(page) == [id_at(page, place) for place in (1500, 1501, 1499)]


def test_with_only_matches_the_cite_key_leaves_hidden_messages_alone(page):
    keys(page, "j", "x")
    search_for(page, id_at(page, 1500))
    page.get_by_label("Only matches").check()
    keys(page, "Escape", "x")
    assert evidence(page) == [id_at(page, 0), id_at(page, 1500)]


@pytest.mark.parametrize("key", ["x", "Space"])
def test_a_key_brings_back_a_message_that_was_scrolled_away_before_it_cites_it(page, key):
    keys(page, "j")
    page.locator("[data-record]").nth(900).scroll_into_view_if_needed()
    page.wait_for_timeout(100)
    page.locator("[data-record]").nth(900).scroll_into_view_if_needed()
    keys(page, key)
    assert evidence(page) == []
    expect(page.locator("[data-record]").first).to_be_in_viewport()


@pytest.mark.parametrize("control", ["Next match", "Only matches"])
def test_typing_goes_on_in_the_search_after_a_click_on_its_controls(page, control):
    keys(page, "s")
    search_for(page, "the ")
    page.get_by_label(control).click()
    page.keyboard.type("deadline")
    expect(page.get_by_label("Search the packet")).to_have_value("the deadline")
    assert shown_answer(page)[0]["action"] == "REVISE"


def test_a_shortcut_says_what_it_changed_and_can_be_undone(page):
    keys(page, "s", "o")
    before = shown_answer(page)
    keys(page, "d")
    expect(page.locator("#last-change")).to_contain_text("REVISE changed to DEFER")
    press(page, "Undo")
    assert shown_answer(page) == before


def test_a_reload_after_being_offline_has_the_newest_draft(page, link):
    link.loses = "requests"
    cited = [cite(page, 3), cite(page, 5)]
    expect(page.locator("#draft-status")).to_contain_text("Not saved")
    link.loses = None
    page.reload()
    assert evidence(page) == cited
    cite(page, 7)
    expect_saved(page)
    expect(page.locator("#draft-conflict")).to_be_hidden()


def test_a_reload_at_any_moment_after_an_edit_has_that_edit(page):
    cited = []
    for place, milliseconds in enumerate((0, 100, 200, 350, 500)):
        cited.append(cite(page, place))
        page.wait_for_timeout(milliseconds)
        page.reload()
        assert evidence(page) == cited
        expect(page.locator("#draft-conflict")).to_be_hidden()


@pytest.mark.parametrize("saved", [True, False], ids=["saved", "still in the browser"])
def test_a_stale_tab_shows_both_answers_before_it_submits(page, link, saved):
    keys(page, "d", "2", "d")
    expect_saved(page)
    other = another_tab(page)
    link.loses = None if saved else "requests"
    keys(other, "s")
    expect(other.locator("#draft-status")).to_contain_text("Draft saved" if saved else "Not saved")
    if saved:
        other.evaluate("localStorage.clear()")  # As if it were in another browser.
    press(page, "Submit final answer")
    expect(page.locator("#this-answer")).not_to_contain_text("REVISE")
    expect(page.locator("#other-answer")).to_contain_text("REVISE")
    assert submitted(page) == []


def test_an_answer_that_was_abandoned_in_another_tab_does_not_come_back(page):
    other = another_tab(page)
    cited = [cite(page, 1)]
    expect_saved(page)
    cite(other, 2)
    expect(other.locator("#draft-conflict")).to_be_visible()
    other.close()
    cited.append(cite(page, 3))
    expect_saved(page)
    page.reload()
    assert evidence(page) == cited
    expect(page.locator("#other-answer")).to_contain_text(id_at(page, 2))


def test_the_answer_cannot_change_while_it_is_being_sent(page):
    keys(page, "d", "2", "d", "Control+Enter", "a")
    assert [part["action"] for part in shown_answer(page)] == ["DEFER", "DEFER"]


def test_on_a_phone_an_evidence_chip_leads_to_its_message_and_has_a_control_to_remove_it(open_trial):
    page = open_trial(**PHONE)
    far = id_at(page, 1200)
    press(page, "Your answer")
    page.get_by_label("Type an id: evidence").first.fill(far)
    keys(page, "Enter")
    page.get_by_role("group", name="Evidence for").first.get_by_text(far).tap()
    expect(page.locator(f"[data-record={far}]")).to_be_in_viewport()
    assert evidence(page) == [far]
    press(page, "Your answer")
    page.get_by_label(f"Remove {far} from").tap()
    assert evidence(page) == []


def type_a_report(page, text):
    if not page.get_by_label("What is wrong").is_visible():
        page.get_by_text("Report a problem").click()
    page.get_by_label("What is wrong").fill(text)


def test_a_problem_report_survives_a_reload_and_a_second_can_follow_it(page):
    type_a_report(page, "The first problem.")
    page.reload()
    press(page, "Send the report")
    expect(page.locator("#problems-sent")).to_contain_text("The first problem.")
    type_a_report(page, "The second problem.")
    press(page, "Send the report")
    expect(page.locator("#problems-sent li")).to_have_count(2)


def test_a_problem_report_that_was_not_sent_goes_with_the_answer(page):
    keys(page, "d", "2", "d")
    first_trial = page.url
    type_a_report(page, "Typed and never sent.")
    press(page, "Submit final answer")
    expect_heading(page, "Trial 2 of 2")
    page.goto(first_trial)
    expect(page.locator("#problems-sent")).to_contain_text("Typed and never sent.")


def test_a_reader_whose_sign_in_expired_is_told_to_open_their_link_and_loses_nothing(page, invite):
    page.context.clear_cookies(name="sessionid")
    cited = cite(page, 4)
    expect(page.locator("#draft-status")).to_contain_text("Open your invite link again")
    page.reload()
    expect(page.get_by_label("Password")).to_be_hidden()
    page.goto(invite)
    press(page, "Sign in")
    press(page, "Continue")
    expect_saved(page)
    assert evidence(page) == [cited]


def test_a_withdrawal_takes_the_readers_text_out_of_the_browser(page, link):
    link.loses = "requests"
    cite(page, 4)
    type_a_report(page, "Never sent.")
    page.goto(f"{link.url}/take-part/long/withdraw/")
    link.loses = None
    assert page.evaluate("localStorage.length") == 2
    press(page, "Withdraw and erase my answers")
    page.wait_for_function("() => localStorage.length === 0")


def tab_to(page, name):
    for _ in range(20):
        keys(page, "Tab")
        if page.evaluate("document.activeElement.textContent") == name:
            return keys(page, "Enter")
    raise AssertionError(f"Tab does not lead to {name}.")


def test_a_thread_study_is_done_by_keyboard_alone(invite, open_page):
    page = open_page(invite)
    tab_to(page, "Sign in")
    expect_heading(page, "Your study")
    tab_to(page, "Continue")
    meant = []
    for number in (1, 2):
        expect_heading(page, f"Trial {number} of 2")
        page.wait_for_load_state()
        search_for(page, id_at(page, 700))
        keys(page, "Escape", "1", "s", "o", "x", "p", "Space", "2", "a", "o", "x", "Control+Enter")
        expect(page.locator("#doubt")).to_contain_text("names no decisive premise")
        meant.append(shown_answer(page))
        assert [part["evidence_ids"] for part in meant[-1]] == [[id_at(page, 700)]] * 2
        tab_to(page, "Submit it as it is")
    expect(page.locator("#completion-code")).to_have_text("DONE")
    assert submitted(page) == meant[:1]


def test_a_thread_study_is_done_on_a_phone(open_trial):
    page = open_trial(**PHONE)
    meant = []
    for number in (1, 2):
        expect_heading(page, f"Trial {number} of 2")
        page.get_by_label("Search the packet").fill(id_at(page, 1800))
        page.locator("[aria-current] [data-cites]").first.tap()
        page.get_by_role("button", name="Your answer").tap()
        for actions in page.get_by_role("radiogroup").all():
            actions.get_by_label("DEFER").tap()
        meant.append(shown_answer(page))
        page.get_by_role("button", name="Submit final answer").tap()
    expect(page.locator("#completion-code")).to_have_text("DONE")
    assert submitted(page) == meant[:1]
    assert len(meant[0][0]["evidence_ids"]) == 1


def test_the_question_about_two_answers_looks_right(sign_in):
    page = sign_in("annotator")
    other = another_tab(page)
    keys(other, "s", "o", "j", "x")
    expect_saved(other)
    keys(page, "a", "j", "j", "x", "j", "x")
    expect(page.locator("#draft-conflict")).to_be_visible()
    assert not faults_in_every_look(page, "read-two-answers")


def test_a_typed_id_is_taken_in_any_letter_case(page):
    field = page.locator("[data-field=evidence_ids] input").first
    field.fill(id_at(page, 5).lower())
    field.press("Enter")
    assert evidence(page) == [id_at(page, 5)]


def test_an_option_that_is_typed_in_words_is_not_cut_to_its_last(page):
    field = page.locator("[data-field=selected_option_id] input").first
    field.fill("the visitor camera")
    field.press("Enter")
    assert shown_answer(page)[0]["selected_option_id"] == "the visitor camera"


def test_pausing_offline_stays_on_the_trial(page):
    page.context.set_offline(True)
    press(page, "Pause")
    expect(page.locator("#request-failed")).to_contain_text("The server did not answer")


def test_a_reader_who_loses_every_cookie_is_told_to_open_their_link(page):
    page.context.clear_cookies()
    cite(page, 5)
    expect(page.locator("#draft-status")).to_contain_text("link")
