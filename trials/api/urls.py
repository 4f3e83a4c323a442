"""The API's routes."""

from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.urls import path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.exceptions import NotAuthenticated

from trials.api import corpora, readers, runs, sessions, studies


class _Viewer(SpectacularSwaggerSplitView):
    url_name = "api:schema"
    template_name = "pages/api_docs.html"

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, NotAuthenticated) and "text/html" in self.request.headers.get("Accept", ""):
            return redirect_to_login(self.request.get_full_path())
        return super().handle_exception(exc)


app_name = "api"
urlpatterns = [
    path("corpora/", corpora.Corpora.as_view()),
    path("corpora/<str:name>/", corpora.OneCorpus.as_view()),
    path("corpora/<str:name>/histories/", corpora.Histories.as_view()),
    path("corpora/<str:name>/checks/", corpora.Checks.as_view()),
    path("corpora/<str:name>/export/", corpora.Export.as_view()),
    path("sessions/", sessions.Sessions.as_view()),
    path("sessions/<uuid:id>/", sessions.Session.as_view(), name="session"),
    path("sessions/<uuid:id>/submissions/", sessions.Submissions.as_view(), name="submissions"),
    path("sessions/<uuid:id>/reveal/", sessions.Reveal.as_view()),
    path("sessions/<uuid:id>/problems/", sessions.Problems.as_view(), name="problems"),
    path("studies/", studies.Studies.as_view()),
    path("studies/<slug:slug>/", studies.OneStudy.as_view()),
    path("studies/<slug:slug>/plan/", studies.StudyPlan.as_view()),
    path("studies/<slug:slug>/lock/", studies.Lock.as_view()),
    path("studies/<slug:slug>/close/", studies.Close.as_view()),
    path("studies/<slug:slug>/amendments/", studies.Amendments.as_view()),
    path("studies/<slug:slug>/results.jsonl", studies.ResultLines.as_view()),
    path("studies/<slug:slug>/results.csv", studies.ResultTable.as_view()),
    path("studies/<slug:slug>/codebook.csv", studies.Codebook.as_view()),
    path("studies/<slug:slug>/integrity.csv", studies.IntegrityTable.as_view()),
    path("studies/<slug:slug>/agreement/", studies.Agreement.as_view()),
    path("studies/<slug:slug>/report/", studies.Report.as_view()),
    path("studies/<slug:slug>/bundle.zip", studies.BundleFile.as_view()),
    path("studies/<slug:slug>/readers/", readers.Readers.as_view()),
    path("studies/<slug:slug>/invites/", readers.Invites.as_view()),
    path("studies/<slug:slug>/join-link/", readers.JoinLink.as_view()),
    path("studies/<slug:slug>/erase-ids/", readers.EraseIds.as_view()),
    path("studies/<slug:slug>/payments.csv", readers.Payments.as_view()),
    path("studies/<slug:slug>/bonuses.csv", readers.Bonuses.as_view()),
    path("studies/<slug:slug>/me/", readers.OwnPlace.as_view(), name="own-place"),
    path("studies/<slug:slug>/consent/", readers.Consent.as_view(), name="consent"),
    path("studies/<slug:slug>/next/", readers.NextTrial.as_view(), name="next-trial"),
    path("studies/<slug:slug>/withdraw/", readers.Withdraw.as_view(), name="withdraw"),
    path("endpoints/", runs.Endpoints.as_view()),
    *runs.routes("run"),
    path("runs/<uuid:id>/conditions/<str:condition>/hypotheses.jsonl", runs.HypothesesFile.as_view()),
    *runs.routes("experiment"),
    path("instructions/", sessions.Instructions.as_view(), name="instructions"),
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("docs/", _Viewer.as_view(), name="docs"),
]
