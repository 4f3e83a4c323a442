"""A form that writes over something stored is refused if that has changed since the form was opened."""

from tests.support.forms import form_values
from trials.models import Endpoint, User
from trials.services import people
from trials.services.corpora import checks, managing
from trials.services.runs import catalogue

REFUSED = "has been changed since you opened it"


def test_a_stale_form_does_not_reactivate_a_person(administrator, annotator):
    page = f"/admin/trials/user/{annotator.user.pk}/change/"
    stale = form_values(administrator.browser.get(page))
    people.change_access(actor=administrator.user, user=annotator.user, roles=["annotator"], active=False)
    assert REFUSED in administrator.browser.post(page, stale).text
    assert not User.objects.get(username="ann").is_active


def test_a_stale_form_does_not_give_back_a_withdrawn_grant(author, coordinator, sample):
    managing.grant(actor=author.user, corpus=sample, coordinators=[coordinator.user])
    page = f"/admin/trials/corpus/{sample.pk}/"
    stale = author.browser.get(f"{page}change/").context["grant_form"].initial["opened_hash"]
    managing.grant(actor=author.user, corpus=sample, coordinators=[])
    reply = author.browser.post(f"{page}grant/", {"opened_hash": stale, "coordinators": coordinator.user.pk})
    assert REFUSED in reply.text
    assert not sample.coordinators.exists()


def test_a_stale_form_does_not_drop_an_arm_from_the_checks(author, sample):
    page = f"/admin/trials/corpus/{sample.pk}/"
    stale = author.browser.get(f"{page}change/").context["rerun_form"].initial["opened_hash"]
    catalogue.save_endpoint(actor=None, name="served", kind="http", base_url="http://127.0.0.1:1")
    checks.rerun(actor=None, corpus=sample, more_arms=["served"])
    assert REFUSED in author.browser.post(f"{page}rerun/", {"opened_hash": stale}).text


def test_a_stale_form_does_not_undo_a_change_to_an_endpoint(administrator):
    endpoint = catalogue.save_endpoint(actor=None, name="local", kind="chat", model="m", base_url="http://127.0.0.1:1")
    page = f"/admin/trials/endpoint/{endpoint.pk}/change/"
    stale = form_values(administrator.browser.get(page))
    Endpoint.objects.update(in_use=False)
    assert REFUSED in administrator.browser.post(page, stale).text
