import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from trials.models import ApiToken, SignInLink, User
from trials.services import people

PASSWORD = "a long and odd phrase"
NEW_PASSWORD = {"new_password1": PASSWORD, "new_password2": PASSWORD}


def signed_in(client):
    return client.get("/account/").status_code == 200


def test_a_link_survives_a_preview_and_works_once(annotator, client):
    link = people.issue_link(actor=None, user=annotator.user)
    assert link.split("/")[-2] not in str(SignInLink.objects.values())
    assert client.get(link).status_code == 200
    assert signed_in(client) is False
    assert client.post(link).status_code == 302
    assert signed_in(client) is True
    assert Client().post(link).status_code == 404


def test_a_replaced_or_expired_link_is_dead(annotator, client):
    old, new = (people.issue_link(actor=None, user=annotator.user) for _ in range(2))
    assert client.post(old).status_code == 404
    SignInLink.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert "Ask for a new one" in client.post(new).text
    assert not signed_in(client)


def test_the_first_link_creates_one_admin(db, client):
    link = people.issue_first_admin_link()
    spare = people.issue_first_admin_link()
    assert "too short" in client.post(link, {"username": "boss", "password1": "x", "password2": "x"}).text
    client.post(link, {"username": "boss", "password1": PASSWORD, "password2": PASSWORD})
    assert User.objects.get().roles == {"admin"}
    assert signed_in(client) is True
    assert Client().get(spare).status_code == 404
    assert people.issue_first_admin_link() is None


def test_the_first_link_dies_once_a_command_has_made_an_admin(db, client):
    link = people.issue_first_admin_link()
    people.create_user(actor=None, username="boss", roles=["admin"])
    assert client.get(link).status_code == 404


def test_a_password_is_set_and_then_needs_the_old_one_unless_by_link(annotator, client):
    assert annotator.browser.post("/account/password/", NEW_PASSWORD).status_code == 302
    client.post("/sign-in/", {"username": "ann", "password": PASSWORD})
    assert "This field is required" in client.post("/account/password/", NEW_PASSWORD).text
    client.post(people.issue_link(actor=None, user=annotator.user))
    assert client.post("/account/password/", NEW_PASSWORD).status_code == 302


def test_wrong_passwords_are_throttled(annotator, client):
    people.set_password(user=annotator.user, password=PASSWORD)
    statuses = [client.post("/sign-in/", {"username": "ann", "password": "guess"}).status_code for _ in range(8)]
    assert statuses == [200] * 7 + [429]
    assert client.post("/sign-in/", {"username": "ann", "password": PASSWORD}).status_code == 429


@pytest.mark.slow
def test_guesses_spread_over_accounts_or_over_addresses_are_throttled_too(db, client):
    def guess(name, address):
        return client.post("/sign-in/", {"username": name, "password": "guess"}, REMOTE_ADDR=address).status_code

    assert [guess(f"name{number}", "192.0.2.1") for number in range(40)] == [200] * 39 + [429]
    assert [guess("ann", f"198.51.100.{number}") for number in range(40)] == [200] * 39 + [429]
    assert [guess(name, "192.0.2.2") for name in ["bo"] * 45 + ["cy"]][-2:] == [429, 200]


@pytest.mark.parametrize("username", ["a\x00b", "x" * 5000])
def test_an_impossible_username_is_just_wrong(db, client, username):
    assert client.post("/sign-in/", {"username": username, "password": "guess"}).status_code == 200


def test_a_token_is_shown_once_hashed_at_rest_and_revocable(annotator, author):
    secret = re.search(r'id="new-token">(.*?)<', annotator.browser.post("/account/tokens/", {"label": "CI"}).text)[1]
    script = Client(headers={"Authorization": f"Bearer {secret}"})
    assert script.get("/api/v1/sessions/").status_code == 200
    assert secret not in str(list(ApiToken.objects.values())) + annotator.browser.get("/account/").text
    revoke = f"/account/tokens/{ApiToken.objects.get(label='CI').pk}/revoke/"
    assert author.browser.post(revoke).status_code == 404
    annotator.browser.post(revoke)
    assert script.get("/api/v1/sessions/").status_code == 401


def test_the_api_viewer_sends_a_browser_to_sign_in(client, db):
    assert client.get("/api/v1/docs/", headers={"Accept": "text/html"}).url == "/sign-in/?next=/api/v1/docs/"
    assert client.get("/api/v1/docs/").status_code == 401
