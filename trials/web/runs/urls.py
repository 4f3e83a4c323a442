from django.urls import path

from trials.presentation import experiment_files, run_files
from trials.web.runs import experiments, pages, starting

urlpatterns = [
    path("", pages.run_list, name="runs"),
    path("new/", starting.new_run, name="new-run"),
    path("<uuid:run_id>/", pages.run_page, name="run"),
    path("<uuid:run_id>/cancel/", pages.cancel, name="cancel-run"),
    path("<uuid:run_id>/resume/", pages.resume, name="resume-run"),
    path("<uuid:run_id>/retry-errors/", pages.retry_errors, name="retry-run-errors"),
    path("<uuid:run_id>/outcomes.svg", pages.chart, name="run-chart"),
    path("<uuid:run_id>/trials/<int:position>/", pages.trial, name="run-trial"),
    path(f"<uuid:run_id>/conditions/<str:condition>/{run_files.HYPOTHESES}", pages.hypotheses, name="run-hypotheses"),
    *(path(f"<uuid:run_id>/{name}", pages.download, {"filename": name}) for name in run_files.FILES),
    path("experiments/<uuid:experiment_id>/", experiments.experiment_page, name="experiment"),
    path("experiments/<uuid:experiment_id>/figures/<str:filename>", experiments.figure),
    *(
        path(f"experiments/<uuid:experiment_id>/{name}", experiments.download, {"filename": name})
        for name in experiment_files.FILES
    ),
]
