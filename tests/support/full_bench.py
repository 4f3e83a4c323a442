"""A bench that has a row for every route to show, and the values that lead each route to one."""

from django.apps import apps
from msgspec.structs import replace

from tests.support import conversations
from tests.support.people import run_jobs
from tests.support.recruits import RECRUITMENT, Visitor
from tests.support.runs import REVISION, Running, register, store_conversations
from tests.support.studies import PROTOCOL, Pilot
from trials.core.tasks.recall.suite_files import builtin_suite
from trials.models import AuditRow, JoinLink, Run, Study
from trials.services import people
from trials.services.runs import catalogue

RECRUITS_ID = "MARKEDPLATFORMID"


def add_studies_and_runs(owner, scripted, answer):
    """On the corpus `private`: a study in design, a closed one, a run and an experiment. And three of recall."""
    assert owner.post("studies/", PROTOCOL | {"slug": "design"}).status_code == 201
    closed = Pilot(owner, slug="closed", arms=["decision_ledger"], recruitment=RECRUITMENT, integrity=True)
    reader = closed.seat("closed-reader")
    reader.post(f"{closed.route}consent/", {"version": "1"})
    closed.answer(reader, 2, lambda _: answer)
    Visitor(closed, RECRUITS_ID).joined()
    closed.close()
    register(scripted)
    catalogue.store_suite(actor=None, suite=replace(builtin_suite(), name="own"))
    Running(owner, modes=["memory"], repeats=1).go()
    store_conversations(conversations.locomo())
    on_conversations = {"worker": {"endpoint": "chat"}, "suite": "talks", "arms": ["bm25"], "repeats": 1, "limit": 2}
    assert owner.post("runs/", on_conversations).status_code == 202
    assert owner.post("experiments/", on_conversations).status_code == 202
    run_jobs()
    scripted.draft = lambda asked: answer
    Running(owner, **REVISION).go()
    sweep = REVISION | {"worker": {"endpoint": "chat"}, "word_cap": [60, 512], "limit": 1}
    assert owner.post("experiments/", sweep).status_code == 202
    run_jobs()


def route_values(owner, sessions):
    """`sessions` are the ids of the trials to try."""
    runs = list(Run.objects.filter(experiment=None).values_list("uuid", flat=True))
    experiments = sorted(set(Run.objects.exclude(experiment=None).values_list("experiment", flat=True)))
    closed = Study.objects.get(slug="closed")
    people.issue_token(actor=None, user=owner.user)  # A spare one, since a walk may revoke it.
    values = {
        "id": sessions,
        "session_id": sessions,
        "runs/id": runs,
        "run_id": runs,
        "experiments/id": experiments,
        "experiment_id": experiments,
        "condition": ["bm25"],
        "filename": ["primary-by-cap.svg", "usage.csv"],
        "position": [1],
        "slug": list(Study.objects.filter(run__experiment=None).values_list("slug", flat=True)),
        "pseudonym": ["R01"],
        "cell_id": [closed.cells.first().pk],
        "audit/row_id": [AuditRow.objects.filter(study=study).first().pk for study in _audited()],
        "row_id": [(AuditRow.objects.filter(study=None) or AuditRow.objects.all())[0].pk],
        "name": ["illustrative", "private"],
        "report/name": ["report"],
        "extension": ["html"],
        "figure": ["oracle"],
        "token_id": [owner.user.tokens.latest("pk").pk],
        "app_label": ["trials"],
        "secret": [people.issue_link(actor=None, user=owner.user).split("/")[-2]],
        "join_secret": list(JoinLink.objects.values_list("secret", flat=True)),
        "url": ["1"],
        "content_type_id": ["1"],
        "object_id": ["1"],
    }
    for model in apps.get_app_config("trials").get_models():
        keys = model.objects.order_by("pk").values_list("pk", flat=True)
        values[f"{model._meta.model_name}/object_id"] = sorted({keys.first(), keys.last()} - {None})
    return values


def _audited():
    return Study.objects.filter(pk__in=AuditRow.objects.values("study"))
