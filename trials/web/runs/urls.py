from django.urls import URLPattern, path

from trials.presentation import run_files
from trials.web.runs import pages, starting


def _shared(prefix: str, noun: str) -> list[URLPattern]:
    """Return the routes that runs and experiments both have. Only a run has a bundle."""
    filenames = [name for name in run_files.FILENAMES if noun == "run" or name != "bundle.zip"]
    return [
        path(prefix, pages.run_page, name=noun),
        path(f"{prefix}delete/", pages.delete, name=f"delete-{noun}"),
        path(f"{prefix}figures/<str:filename>", pages.figure),
        *(path(prefix + name, pages.download, {"filename": name}) for name in filenames),
    ]


urlpatterns = [
    path("", pages.run_list, name="runs"),
    path("new/", starting.new_run, name="new-run"),
    *_shared("<uuid:run_id>/", "run"),
    *_shared("experiments/<uuid:experiment_id>/", "experiment"),
    path("<uuid:run_id>/cancel/", pages.cancel, name="cancel-run"),
    path("<uuid:run_id>/resume/", pages.resume, name="resume-run"),
    path("<uuid:run_id>/retry-errors/", pages.retry_errors, name="retry-run-errors"),
    path("<uuid:run_id>/trials/<int:position>/", pages.trial, name="run-trial"),
    path(f"<uuid:run_id>/conditions/<str:condition>/{run_files.HYPOTHESES}", pages.hypotheses, name="run-hypotheses"),
]
