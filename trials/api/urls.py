from django.urls import path
from drf_spectacular.views import SpectacularAPIView

from trials.api import corpora, readers, runs, sessions, studies, viewer

app_name = "api"
urlpatterns = [
    path("corpora/", corpora.Corpora.as_view()),
    path("corpora/<str:name>/histories/", corpora.Histories.as_view()),
    path("corpora/<str:name>/checks/", corpora.Checks.as_view()),
    path("corpora/<str:name>/export/", corpora.Export.as_view()),
    path("sessions/", sessions.Sessions.as_view()),
    path("sessions/<uuid:id>/", sessions.Session.as_view()),
    path("sessions/<uuid:id>/submissions/", sessions.Submissions.as_view()),
    path("sessions/<uuid:id>/reveal/", sessions.Reveal.as_view()),
    path("sessions/<uuid:id>/problems/", sessions.Problems.as_view()),
    path("studies/", studies.Studies.as_view()),
    path("studies/<slug:slug>/", studies.OneStudy.as_view()),
    path("studies/<slug:slug>/plan/", studies.StudyPlan.as_view()),
    path("studies/<slug:slug>/lock/", studies.Lock.as_view()),
    path("studies/<slug:slug>/close/", studies.Close.as_view()),
    path("studies/<slug:slug>/amendments/", studies.Amendments.as_view()),
    path("studies/<slug:slug>/results.jsonl", studies.ResultLines.as_view()),
    path("studies/<slug:slug>/results.csv", studies.ResultTable.as_view()),
    path("studies/<slug:slug>/codebook.csv", studies.Codebook.as_view()),
    path("studies/<slug:slug>/agreement/", studies.Agreement.as_view()),
    path("studies/<slug:slug>/report/", studies.Report.as_view()),
    path("studies/<slug:slug>/bundle.zip", studies.BundleFile.as_view()),
    path("studies/<slug:slug>/readers/", readers.Readers.as_view()),
    path("studies/<slug:slug>/invites/", readers.Invites.as_view()),
    path("studies/<slug:slug>/me/", readers.OwnPlace.as_view()),
    path("studies/<slug:slug>/consent/", readers.Consent.as_view()),
    path("studies/<slug:slug>/next/", readers.NextTrial.as_view()),
    path("studies/<slug:slug>/withdraw/", readers.Withdraw.as_view()),
    path("endpoints/", runs.Endpoints.as_view()),
    path("runs/", runs.Runs.as_view()),
    path("runs/<uuid:id>/", runs.OneRun.as_view()),
    path("runs/<uuid:id>/cancel/", runs.Cancel.as_view()),
    path("runs/<uuid:id>/resume/", runs.Resume.as_view()),
    path("runs/<uuid:id>/results.json", runs.Results.as_view()),
    path("instructions/", sessions.Instructions.as_view()),
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("docs/", viewer.Viewer.as_view(), name="docs"),
]
