from django.urls import include, path

from trials.web.studies import audit, comparing, designing, joining, reading, recruiting, report, rulings, running

_one_study = [
    path("", running.overview, name="study"),
    path("edit/", designing.study_form, name="edit-study"),
    path("protocol.json", designing.protocol_file, name="protocol-file"),
    path("preview/", designing.preview, name="preview"),
    path("preview/trial/", designing.preview_trial, name="preview-trial"),
    path("lock/", designing.lock, name="lock"),
    path("delete/", designing.delete, name="delete-study"),
    path("invite/", running.invite, name="invite"),
    path("seat/", running.seat_user, name="seat-user"),
    path("readers/<pseudonym>/", running.reader, name="reader"),
    path("join-link/", recruiting.change_link, name="join-link"),
    path("payments/", recruiting.payments_page, name="payments"),
    path("payments.csv", recruiting.payments_file, name="payments-file"),
    path("bonuses.csv", recruiting.bonuses_file, name="bonuses-file"),
    path("problems/", running.problems, name="problems"),
    path("amendments/", running.amendments, name="amendments"),
    path("close/", running.close, name="close"),
    path("report/", report.page, name="report"),
    path("report/<slug:name>.<slug:extension>", report.file),
    path("bundle.zip", report.bundle, name="bundle"),
    path("report/recompute/", report.recompute, name="recompute"),
    path("results.jsonl", report.download, {"extension": "jsonl"}, name="results-jsonl"),
    path("results.csv", report.download, {"extension": "csv"}, name="results-csv"),
    path("codebook.csv", report.codebook, name="codebook"),
    path("audit/", audit.table, name="audit"),
    path("audit/failures.svg", audit.chart),
    path("audit/<int:row_id>/", audit.decision),
    path("queue/", rulings.queue, name="queue"),
    path("queue/<int:cell_id>/", rulings.cell, name="cell"),
    path("queue/<int:cell_id>/correct/", rulings.correction, name="correction"),
]

urlpatterns = [
    path("studies/", designing.study_list, name="studies"),
    # No slug starts with a hyphen.
    path("studies/-/new/", designing.study_form, name="new-study"),
    path("studies/-/compare/", comparing.compare, name="compare"),
    path("studies/-/plan/", designing.planner, name="planner"),
    path("studies/-/practice/<name>/", audit.table, name="practice-audit"),
    path("studies/-/practice/<name>/failures.svg", audit.chart),
    path("studies/-/practice/<name>/<int:row_id>/", audit.decision),
    path("studies/<slug:slug>/", include(_one_study)),
    path("join/<join_secret>/", joining.join, name="join"),
    path("take-part/<slug:slug>/", reading.place, name="place"),
    path("take-part/<slug:slug>/consent/", reading.consent, name="consent"),
    path("take-part/<slug:slug>/next/", reading.next_trial, name="next-trial"),
    path("take-part/<slug:slug>/withdraw/", reading.withdraw, name="withdraw"),
]
