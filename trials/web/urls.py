from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LogoutView
from django.urls import include, path

from trials.web import accounts, corpora, home, read

urlpatterns = [
    path("", home.home, name="home"),
    path("healthz", home.healthz),
    path("readyz", home.readyz),
    path("guide/", home.guide, name="guide"),
    path("guide/threads/", home.thread_guide, name="thread-guide"),
    path("protocol/", home.protocol, name="protocol"),
    path("read/", read.read, name="read"),
    path("read/start/", read.start, name="start-trial"),
    path("read/thread-example/", read.thread_example, name="thread-example"),
    path("read/histories/", read.history_options, name="history-options"),
    path("read/ended/", read.ended),
    path("read/<uuid:session_id>/", read.trial, name="trial"),
    path("read/<uuid:session_id>/draft/", read.save_draft, name="save-draft"),
    path("read/<uuid:session_id>/score/", read.score, name="score"),
    path("read/<uuid:session_id>/reveal/", read.reveal, name="reveal"),
    path("read/<uuid:session_id>/worked-example/", read.back_to_worked_example, name="worked-example"),
    path("read/<uuid:session_id>/presence/", read.presence, name="presence"),
    path("read/<uuid:session_id>/problem/", read.report_problem, name="report-problem"),
    path("", include("trials.web.studies.urls")),
    path("runs/", include("trials.web.runs.urls")),
    path("trials/", read.my_trials, name="my-trials"),
    path("bench/", corpora.bench, name="bench"),
    path("export/", corpora.export, name="export"),
    path("export/<name>/", corpora.download, name="download-corpus"),
    path("checks/", corpora.checks, name="checks"),
    path("checks/<name>/<slug:figure>.svg", corpora.chart, name="checks-chart"),
    path("sign-in/", accounts.SignInView.as_view(), name="sign-in"),
    path("sign-out/", login_not_required(LogoutView.as_view()), name="sign-out"),
    path("link/<secret>/", accounts.follow_link, name="link"),
    path("account/", accounts.account, name="account"),
    path("account/password/", accounts.set_password, name="set-password"),
    path("account/tokens/", accounts.create_token, name="create-token"),
    path("account/tokens/<int:token_id>/revoke/", accounts.revoke_token, name="revoke-token"),
]
