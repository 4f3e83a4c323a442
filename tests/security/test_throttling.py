from django.test import Client

from trials.services import people


def test_dead_links_are_throttled_by_address_and_a_live_one_still_works(annotator):
    guesser = Client(REMOTE_ADDR="127.0.0.2")
    assert [guesser.post(f"/link/guess{number}/").status_code for number in range(10)] == [404] * 7 + [429] * 3
    assert Client().get("/link/guess/").status_code == 404
    assert guesser.post(people.issue_link(actor=None, user=annotator.user)).status_code == 302
