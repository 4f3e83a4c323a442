"""People who come from a crowd platform, for tests that run in process."""

import csv
import io
from datetime import timedelta

from django.db.models import F
from django.test import Client

from tests.support.people import body_of
from tests.support.studies import right_answer
from trials.models import Recruit

RECRUITMENT = {
    "id_parameter": "PROLIFIC_PID",
    "visit_parameter": "SESSION_ID",
    "completed_url": "https://platform.example/complete?cc=DONE",
    "no_consent_url": "https://platform.example/complete?cc=NOCONSENT",
    "screened_out_url": "https://platform.example/complete?cc=SCREENED",
}

TWO_SEATS = {"arms": ["decision_ledger"], "recruitment": RECRUITMENT}
# In the form of Prolific's.
AN_ID = "5fa7c0de5fa7c0de5fa7c0de"


class Visitor:
    """A browser of its own, sent by the platform."""

    def __init__(self, pilot, platform_id, visit=None, browser=None):
        self.browser = browser or Client()
        self.place = f"/take-part/{pilot.protocol['slug']}/"
        self.platform_id = platform_id
        visit = f"visit-of-{platform_id}" if visit is None else visit
        self.address = f"{pilot.get('').json()['join_url']}?PROLIFIC_PID={platform_id}&SESSION_ID={visit}"

    def join(self):
        self.browser.get(self.address)
        return self.browser.post(self.address)

    def joined(self):
        assert self.join().url == self.place
        return self

    def consented(self):
        self.joined().browser.post(f"{self.place}consent/", {"version": "1"})
        return self

    def page(self):
        return self.browser.get(self.place).text

    def next(self):
        """The id of their open trial, or None."""
        url = self.browser.post(f"{self.place}next/").url
        return url.split("/")[2] if url.startswith("/read/") else None

    def answer(self, trials=None, text=right_answer, **more):
        done = []
        while len(done) != trials and (session := self.next()):
            done.append(session)
            reply = self.browser.post(f"/read/{session}/score/", {"answer": text(session), "confirmed": "yes"} | more)
            assert reply.status_code == 302
        return done

    def leave(self):
        self.browser.post(f"{self.place}withdraw/", {"confirmed": "yes"})

    def stay_away(self, minutes):
        """With their page left open."""
        self._turn_back(minutes, "last_active")

    def close_page(self, minutes_ago):
        self._turn_back(minutes_ago, "last_active", "last_seen")

    def _turn_back(self, minutes, *times):
        earlier = {name: F(name) - timedelta(minutes=minutes) for name in times}
        Recruit.objects.filter(platform_id=self.platform_id).update(**earlier)


def payments(pilot, query=""):
    """By pseudonym."""
    text = body_of(pilot.get(f"payments.csv{query}")).removeprefix("\ufeff")
    return {row["reader"]: row for row in csv.DictReader(io.StringIO(text))}
