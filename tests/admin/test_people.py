import pytest

from trials.models import User


def test_an_admin_adds_a_person_and_gets_their_link(administrator, client):
    page = administrator.browser.post("/admin/trials/user/add/", {"username": "bo", "roles": ["author", "coordinator"]})
    client.post(page.context["link"])
    assert User.objects.get(username="bo").roles == {"author", "coordinator"}
    assert client.get("/bench/").status_code == 200
    assert (
        "is taken"
        in administrator.browser.post("/admin/trials/user/add/", {"username": "BO", "roles": ["author"]}).text
    )


@pytest.mark.parametrize("route", ["user/", "user/add/", "user/{}/change/", "user/{}/link/", "apitoken/", "event/"])
def test_an_author_cannot_manage_people(author, route):
    reply = author.browser.post(f"/admin/trials/{route.format(author.user.pk)}", {"username": "x", "roles": ["admin"]})
    assert reply.status_code == 404


def test_deactivating_ends_sign_ins_and_tokens(administrator, annotator):
    administrator.browser.post(f"/admin/trials/user/{annotator.user.pk}/change/", {"roles": ["annotator"]})
    assert annotator.get("sessions/").status_code == 401
    assert annotator.browser.get("/guide/").status_code == 302


def test_the_last_admin_stays(administrator):
    page = administrator.browser.post(
        f"/admin/trials/user/{administrator.user.pk}/change/", {"roles": ["author"], "active": "on"}
    )
    assert "needs one active admin" in page.text
    assert User.objects.get().roles == {"admin"}


def test_an_admin_revokes_anyones_token(administrator, annotator):
    administrator.browser.post(
        "/admin/trials/apitoken/", {"action": "revoke", "_selected_action": [annotator.user.tokens.get().pk]}
    )
    assert annotator.get("sessions/").status_code == 401
