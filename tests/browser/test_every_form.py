"""Every form that changes something is sent twice over a slow link. Forms are found by crawling, and not listed."""

import json
import re
import sqlite3
from collections import Counter, deque
from contextlib import closing, contextmanager
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import pytest
import requests
from django.urls import resolve

from tests.released.home import released_bench
from tests.released.record import PASSWORD
from tests.support.marked_forms import forms_in_the_templates
from tests.support.samples import CORPUS_PATH, DATA, private_document
from tests.support.slow_link import SlowLink
from trials.web.request_sizes import moves_a_file

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

PAGES_OF_A_ROUTE = 4
# Visiting writes to these by itself.
BOOKKEEPING = ("trials_storedreply", "sqlite_sequence")
DEFERRED = {"action": "DEFER", "selected_option_id": None}
DEFERRED |= {name: [] for name in ("decisive_premise_ids", "unresolved_premise_ids", "evidence_ids")}
# What to enter, by a field's name, or by a route's name and a field's. Any other field that needs text gets a word.
ENTRIES = {
    **dict.fromkeys(("password", "password1", "password2", "old_password"), PASSWORD),
    **dict.fromkeys(("new_password1", "new_password2"), "another long phrase"),
    **dict.fromkeys(("text", "problem", "reason", "family", "slug", "new_corpus", "model", "id"), "sample"),
    "answer": json.dumps({"decisions": [DEFERRED | {"decision_id": name} for name in ("D_ALDER", "D_BIRCH")]}),
    "base_url": "http://127.0.0.1:1/v1",
    "action": "revoke",
    "file": CORPUS_PATH,
    "trials_recallsuite_add file": DATA / "files/decimal-expected.suite.json",
    "trials_recallsuite_replace file": DATA / "files/decimal-expected.suite.json",
    "trials_history_add corpus": "",
    "who": "new",
    "sign-in username": "coco",
    "seat-user username": "new",
    "correction key0-allowed": "E01, E03, E05",
    "correction key0-needs": "E01\nE03\nE05",
    "correction facts-0-DELETE": True,
    "correction facts-1-DELETE": True,
}
# Buttons that only lead to a confirmation, with the button there.
ASKS_FIRST = dict.fromkeys(("Find this person", "Erase this person…"), "Erase this person for good")
# This button only shows something.
CHANGES_NOTHING = "Estimate the cost"
# Only the reply to an expired form has these, so no crawl finds them. test_signing_in_again.py sends them twice.
AFTER_AN_EXPIRED_FORM = {"pages/held_form.html:6", "pages/sign_in.html:8"}
FILL = """(form, entries) => {
    for (const field of form.elements) {
        const entry = entries[field.name];
        if (field.type === "hidden" || field.type === "file" || field.disabled) continue;
        if (field.type === "checkbox") field.checked ||= entry === true || field.name === "_selected_action";
        else if (field.type === "radio") field.checked ||= field.required && !form.elements[field.name].value;
        else if (entry !== undefined) field.value = entry;
        else if (field.required && !field.value) field.value = "sample";
    }
    form.elements.answer?.dispatchEvent(new Event("input"));
}"""
CLICK = """(button, times) => {
    window.waiting = true;
    document.addEventListener("htmx:afterSettle", ({ detail }) => {
        if (detail.requestConfig.verb === "post" && detail.requestConfig.elt.matches("form")) window.waiting = false;
    });
    setTimeout(() => button.click());
    if (times > 1) setTimeout(() => button.click(), 100);
}"""
SCREEN = "h1, main h2, .notice:not(.progress), .messagelist, .errorlist"


class Page(HTMLParser):
    """A page's links, and each button of each form that changes something."""

    def __init__(self, text):
        super().__init__()
        self.links = []
        self.buttons = []
        self._form = None
        self._label = None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "a" and "href" in attributes:
            self.links.append(attributes["href"])
        elif tag == "form" and "data-place" in attributes:
            self._form = attributes
        elif tag == "form":
            self.links.append(attributes.get("action", ""))
        elif tag == "button" and self._form and attributes.get("type", "submit") == "submit":
            self._label = ""
        elif tag == "input" and attributes.get("name") == "opened_hash":
            assert self._form.get("autocomplete") == "off", f"Back would lay old entries over {self._form}"

    def handle_data(self, data):
        if self._label is not None:
            self._label += data

    def handle_endtag(self, tag):
        if tag == "button" and self._label is not None:
            if self._label != CHANGES_NOTHING:
                self.buttons.append((self._form["data-place"], self._form.get("action", ""), self._label.strip()))
            self._label = None
        elif tag == "form":
            self._form = None


@contextmanager
def naming(what):
    try:
        yield
    except Exception as error:
        error.add_note(what)
        raise


def route_of(path):
    match = resolve(urlsplit(path).path)
    return match.url_name or match.route


def crawl(url, visitor):
    """Yields each button as (its form's place, the route that it posts to, its label), with the page that it is on."""
    waiting = deque(visitor["pages"])
    seen = set()
    visits = Counter()
    with requests.Session() as browser:
        browser.trust_env = False
        browser.cookies["sessionid"] = visitor["session"]
        while waiting:
            path = waiting.popleft()
            # A study's pages differ with its state, so each study has its own count.
            kind = (route_of(path), resolve(urlsplit(path).path).kwargs.get("slug"))
            if path in seen or visits[kind] == PAGES_OF_A_ROUTE or moves_a_file(urlsplit(path).path, 0):
                continue
            seen.add(path)
            visits[kind] += 1
            reply = browser.get(url + path, timeout=60)
            page = Page(reply.text)
            path = reply.url.removeprefix(url)
            for place, action, label in page.buttons:
                yield (place, route_of(urljoin(path, action)), label), path
            links = (urljoin(path, link).partition("#")[0] for link in page.links)
            waiting.extend(link for link in links if link.startswith("/"))


class Stage:
    """A bench with no worker, so that nothing changes but by a form, and that can be put back as it was."""

    def __init__(self, bench, page):
        self.bench = bench
        self.page = page
        self.database = bench.folder / "home/revbench.sqlite3"
        self.saved = sqlite3.connect(":memory:")
        self.link = SlowLink(bench.port, self.rows)
        self.sent = set()
        packets = [{"history": history["id"], "packet": []} for history in private_document(2)["histories"]]
        (bench.folder / "packets.jsonl").write_text("\n".join(map(json.dumps, packets)))
        self.entries = ENTRIES | {"packets": bench.folder / "packets.jsonl"}

    def rows(self):
        with closing(sqlite3.connect(self.database)) as database:
            names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
            return {name: list(database.execute(f"SELECT * FROM {name}")) for name in names if name not in BOOKKEEPING}

    def faults_of(self, visitor):
        """Sends each form that the visitor can reach and that has not been sent yet."""
        pages = {}
        for button, path in crawl(self.bench.url, visitor):
            pages.setdefault(button, []).append(path)
        with closing(sqlite3.connect(self.database)) as database:
            database.backup(self.saved)
        faults = []
        for button in (button for button in pages if button not in self.sent):
            # On some of its pages a form is refused, or has nothing to do.
            for path in dict.fromkeys(pages[button]):
                once = self.send(visitor, path, button, times=1)
                if once is not None:
                    self.sent.add(button)
                    faults += [f"{button} on {path}: {fault}" for fault in self.twice(visitor, path, button, once)]
                    break
        self.put_back()
        return faults, pages.keys()

    def twice(self, visitor, path, button, once):
        screen = self.send(visitor, path, button, times=2)
        if len(self.link.forms) == 1:  # The page held the second click back, so the network repeats the first.
            self.link.forward(*self.link.forms[0].request)
        first, *others = self.link.forms
        if any(other.had_an_effect for other in others):
            yield "it had a second effect"
        if any((other.status, other.location, other.content) != first[1:4] for other in others):
            yield "the second reply was not the first"
        if screen != once:
            yield f"the screen shows {screen}, and after one click {once}"
        for secret in re.findall(r"/link/[\w-]{43}|rb_[\w-]{43}", first.content.decode()):
            if secret not in self.page.locator("body").inner_text():
                yield "the first reply's secret is not on screen"

    def put_back(self):
        self.page.goto("about:blank")
        with self.link.turn, closing(sqlite3.connect(self.database, timeout=20)) as database:
            self.saved.backup(database)
        self.link.forms.clear()

    def send(self, visitor, path, button, times):
        """Returns what is then on screen, or None if the form had no effect."""
        place, route, label = button
        self.put_back()
        self.link.latency = 0.3 if times > 1 else 0
        self.page.context.clear_cookies()
        self.page.context.add_cookies([{"name": "sessionid", "value": visitor["session"], "url": self.link.url}])
        self.page.goto(self.link.url + path)
        control = self.page.locator(f"form[data-place='{place}']").get_by_text(label, exact=True)
        control = control.and_(self.page.locator("button")).first
        form = control.locator("xpath=ancestor::form")
        entries = self.entries | {
            key.removeprefix(f"{route} "): entry for key, entry in self.entries.items() if key.startswith(f"{route} ")
        }
        form.evaluate(FILL, {name: entry for name, entry in entries.items() if not isinstance(entry, Path)})
        for field in form.locator("[type=file][required]").all():
            field.set_input_files(entries.get(field.get_attribute("name"), CORPUS_PATH))
        if label in ASKS_FIRST:
            control.click()
            control = self.page.get_by_role("button", name=ASKS_FIRST[label])
            control.or_(self.page.locator("[data-refusal]")).wait_for()
            self.link.forms.clear()
            if not control.count():
                return None
        control.evaluate(CLICK, times)
        with naming(f"{button} on {path}"):
            self.page.wait_for_function("() => !window.waiting && document.readyState === 'complete'")
        refused = self.page.locator("[data-refusal], .errorlist").count()
        if times == 1 and (refused or not self.link.forms[0].had_an_effect):
            return None
        return [re.sub(r"\S*\d\S*|\S{30,}", "#", text) for text in self.page.locator(SCREEN).all_inner_texts()]


def without_an_admin(bench):
    script = "from trials.models import User; from trials.services import people\n"
    script += "User.objects.filter(username='root').update(is_active=False); print(people.issue_first_admin_link())"
    return {"session": "", "pages": [urlsplit(bench.script(script).strip()).path]}


def test_every_form_sent_twice_has_one_effect_and_shows_the_first_result(tmp_path, open_page):
    with released_bench(tmp_path) as bench:
        bench.env["DJANGO_SETTINGS_MODULE"] = "tests.support.marked_settings"
        bench.start("--no-worker")
        visitors = json.loads(bench.script(Path(__file__).with_name("every_form_stage.py").read_text()))
        page = open_page("about:blank")
        page.on("dialog", lambda dialog: dialog.accept())
        page.add_init_script("try { localStorage.clear() } catch {}")
        stage = Stage(bench, page)
        faults = []
        found = set()
        with stage.link:
            for visitor in [*visitors.values(), None]:
                more_faults, buttons = stage.faults_of(visitor or without_an_admin(bench))
                faults += more_faults
                found |= buttons
    assert faults == []
    assert found - stage.sent == set(), "These never had an effect. Do they need ENTRIES?"
    never_seen = forms_in_the_templates() - AFTER_AN_EXPIRED_FORM - {place for place, _, _ in stage.sent}
    assert never_seen == set(), "No page showed these. Add what they need to every_form_stage.py."
