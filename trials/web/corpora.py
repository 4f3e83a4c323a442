"""A corpus's pages: Checks, Bench and Export. The last two show keys."""

from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from trials import access
from trials.core.formats.tables import counted
from trials.core.memory.built_in import title_of
from trials.core.tasks.revision.checks import canary, shortcut
from trials.core.tasks.revision.checks.preflight import CHECKS, Checks
from trials.core.tasks.revision.checks.tally import ROLES
from trials.core.tasks.revision.diagnosis import OBSTACLES
from trials.core.tasks.revision.examples import WORKED_HISTORY
from trials.core.tasks.revision.files.corpus import ILLUSTRATIVE
from trials.core.tasks.revision.metrics import ERROR_MEANINGS, METRIC_NAMES
from trials.errors import ConflictError, NotFoundError
from trials.models import Exposure, Role
from trials.presentation.charts import Bar, BarChart, BarGroup, Chart, Line, LineChart, chart_download
from trials.presentation.downloads import corpus_download
from trials.presentation.forms import SignedInRequest, wants_fragment
from trials.services.corpora import corpus_queries
from trials.services.keys import showing


@require_safe
def bench(request: SignedInRequest) -> HttpResponse:
    corpus = corpus_queries.managed(request.user, request.GET.get("corpus", ILLUSTRATIVE))
    names = list(corpus.current.histories.values_list("name", flat=True))
    picker = {"corpora": corpus_queries.visible(request.user), "chosen_corpus": corpus, "histories": names}
    if wants_fragment(request):
        return render(request, "parts/history_options.html", picker)
    # Opening a history records an exposure, so only the worked example, which everyone knows, opens by default.
    name = request.GET.get("history") or (WORKED_HISTORY if corpus.builtin else None)
    if name is None or (name not in names and "history" not in request.GET):
        return render(request, "pages/bench.html", picker)
    row = corpus_queries.history_named(corpus, name)
    view = showing.inspect(author=request.user, row=row, source=Exposure.Source.BENCH)
    return render(request, "pages/bench.html", picker | {"chosen_history": name, "row": row, "view": view})


@require_safe
def export(request: SignedInRequest) -> HttpResponse:
    access.require_role(request.user, Role.AUTHOR)
    return render(request, "pages/export.html", {"versions": corpus_queries.current_versions(request.user)})


@require_safe
def download(request: SignedInRequest, name: str) -> StreamingHttpResponse:
    return corpus_download(request.user, corpus_queries.managed(request.user, name).current, request.GET)


@require_safe
def checks(request: SignedInRequest) -> HttpResponse:
    access.require_not_blind(request.user)
    state = corpus_queries.checks_of(request.user, request.GET.get("corpus", ILLUSTRATIVE))
    context = {
        "state": state,
        "corpora": corpus_queries.visible(request.user),
        "charts": state.result and _charts(state.corpus.name, state.result),
        "check_titles": CHECKS | {shortcut.CHECK: shortcut.MEANING, canary.CHECK: canary.MEANING},
        "roles": ROLES,
        "obstacles": OBSTACLES,
        "error_meanings": ERROR_MEANINGS,
    }
    return render(request, "parts/checks.html" if wants_fragment(request) else "pages/checks.html", context)


@require_safe
def chart(request: SignedInRequest, name: str, figure: str) -> StreamingHttpResponse:
    access.require_not_blind(request.user)
    result = corpus_queries.checks_of(request.user, name).result
    if result is None:
        raise ConflictError("The checks have not been computed yet. Try again shortly.")
    if figure not in (charts := _charts(name, result)):
        raise NotFoundError(f"The charts are {', '.join(charts)}.")
    return chart_download(charts[figure], f"{name}-{figure}.svg")


def _charts(name: str, result: Checks) -> dict[str, Chart]:
    rows = result.oracle
    total = rows[0].histories
    source = f"{name}, status {result.status}, {counted(total, 'history')}{', STALE' * result.stale}."
    at_cap = f"Cap {result.word_cap} words."
    caution = "These figures describe the corpus. They are not model scores."

    def curve(key: str, axis: str, note: str) -> LineChart:
        lines = [
            Line(title_of(row.arm), row.label, [p.support_in_packet for p in points])
            for row in rows
            if (points := getattr(row, key))
        ]
        title = f"Packets with the proof, by {axis.lower()}"
        steps = [point.at for point in getattr(rows[0], key)]
        return LineChart(title, axis, steps, total, lines, [f"{source} {note}", caution])

    groups = [
        BarGroup(row.arm, row.label, [Bar(row.support_in_packet, total), Bar(row.grounded, total)])
        for row in rows
        if row.support_in_packet is not None and row.grounded is not None
    ]
    series = [METRIC_NAMES["support_in_packet"], METRIC_NAMES["primary"]]
    captions = [f"{source} {at_cap}", caution]
    thinned = "The shorter histories are these ones, thinned at random of all that may not be cited."
    return {
        "oracle": BarChart("A perfect reader, held to each arm's packet", series, groups, captions),
        "cap": curve("by_word_cap", "Word cap", "Arms that are made elsewhere or from the key are left out."),
        "length": curve("by_length", "Mean number of messages", f"{at_cap} {thinned}"),
    }
