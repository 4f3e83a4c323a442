"""Times every command, and every page and route that answers a GET, on one bench and on one ten times as large.

Each size has a labelled corpus, a corpus of threads, a closed study, a suite, conversations, runs and an experiment.
"""

import json

from tests.benchmarks.running import write_suite
from tests.benchmarks.stage import bench, seconds_of
from tests.benchmarks.stand_in import stand_in
from tests.support import conversations
from tests.support.crowd import Crowd, locked_study
from tests.support.samples import WORKED_ANSWER
from tests.support.service import wait_for

WORST = 25
WALK = """
import json, time
from django.test import Client
from tests.support.routes import patterns, urls
from trials.models import *
from trials.services import people
from trials.services.answering import practice
from django.apps import apps
root = User.objects.get(username="root")
browser = Client(headers={"Host": "localhost", "Accept-Encoding": "gzip"}, raise_request_exception=False)
browser.force_login(root, backend="django.contrib.auth.backends.ModelBackend")
thread = History.objects.filter(version__corpus__name="threads").first()
trial = practice.start(reader=root, corpus_name="threads", history_name=thread.name, arm_name="full_history").pk
runs = list(Run.objects.filter(experiment=None).values_list("uuid", flat=True))
studies = Study.objects.filter(run__experiment=None)
experiments = list(Run.objects.exclude(experiment=None).values_list("experiment", flat=True).distinct())
values = {
    **dict.fromkeys(("id", "session_id"), [trial]),
    **dict.fromkeys(("runs/id", "run_id"), runs),
    **dict.fromkeys(("experiments/id", "experiment_id"), experiments),
    **dict.fromkeys(("position", "url", "content_type_id", "object_id", "token_id", "secret", "join_secret"), [1]),
    "slug": [study.slug for study in studies],
    "cell_id": [study.cells.first().pk for study in studies if study.cells.exists()],
    "row_id": [row.pk for study in studies for row in AuditRow.objects.filter(study=study)[:1]],
    "name": ["labelled", "threads"], "report/name": ["report"], "extension": ["html"], "figure": ["oracle"],
    "condition": ["bm25"], "filename": ["usage.csv"], "pseudonym": ["R01"], "app_label": ["trials"],
}
for model in apps.get_app_config("trials").get_models():
    keys = model._default_manager.order_by("pk").values_list("pk", flat=True)
    values[f"{model._meta.model_name}/object_id"] = sorted({keys.first(), keys.last()} - {None})
def seconds_for(url):
    started = time.perf_counter()
    reply = browser.get(url)
    for _ in reply:
        pass
    assert reply.status_code < 500, url
    return time.perf_counter() - started if reply.status_code == 200 else 0
worst = {}
for route in patterns():
    for url in urls(route, values):
        for query in ("", "?corpus=threads") if route in ("/checks/", "/bench/", "/export/") else ("",):
            if first := seconds_for(url + query):
                worst[route] = max(worst.get(route, 0), first if first > 1 else min(first, seconds_for(url + query)))
print(json.dumps(worst))
"""


def write_inputs(service, model, size):
    write_suite(service, "facts", 60 * size, 300 * size)
    talks = [
        talk | {"sample_id": f"{talk['sample_id']}-{copy}"}
        for copy in range(3 * size)
        for talk in conversations.locomo()
    ]
    shared = {"worker": {"base_url": model.url, "model": "0"}, "repeats": 1, "concurrency": 8}
    revision = shared | {"task": "revision", "corpus": "threads", "arms": ["bm25", "full_history"]}
    documents = {
        "talks": talks,
        "revision": revision,
        "recall": shared | {"suite": "facts.json", "modes": ["baseline", "memory"]},
        "conversations": shared | {"suite": "talks.json", "arms": ["bm25", "full_history"]},
        "experiment": revision
        | {"corpus": "labelled", "arms": ["recent"], "limit": 3, "word_cap": list(range(99, 99 + 2 * size))},
    }
    for name, document in documents.items():
        (service.folder / f"{name}.json").write_text(json.dumps(document))


def timings(size):
    """The seconds of each command and route."""
    seconds = {}
    with bench(embedded=True) as service, stand_in() as model:
        model.answer_with(WORKED_ANSWER)
        write_inputs(service, model, size)

        def run(line, *untimed, **env):
            seconds[line] = seconds_of(service, *line.split(), *untimed, **env)

        for line in ("--help", "setup", "adduser ann", "link ann", "token ann", "example locomo", "schema run"):
            run(line)
        run("generate --name labelled --out labelled.json", f"--families={7 * size}", "--seed=77")
        run(
            "generate --name threads --out threads.json --style thread",
            "--families=3",
            f"--messages={1300 * size}",
            "--seed=77",
        )
        for name in ("labelled", "threads"):
            names = [
                history["id"] for history in json.loads((service.folder / f"{name}.json").read_text())["histories"]
            ]
            answers = (json.dumps({"history": one, "arm": "bm25", "answer": WORKED_ANSWER}) + "\n" for one in names)
            (service.folder / "answers.jsonl").write_text("".join(answers))
            for line in (
                f"importcorpus {name}.json",
                f"exportcorpus {name} --out again.json",
                f"preflight {name}",
                f"score {name} answers.jsonl",
                f"checkarm bm25 --corpus {name}",
                f"retrieval {name} --arm bm25 recent --out ranked-{name}",
                f"explain ranked-{name}",
            ):
                run(line)
        run("retrieval talks.json --arm bm25")
        for name in ("revision", "recall", "conversations", "experiment"):
            run(f"run {name}.json --dry-run")
            run(f"run {name}.json --out {name}")
        run("run revision.json --out cached --cache")
        for line in (
            "explain revision",
            "compare revision cached",
            "verify revision/bundle.zip",
            "verify recall/bundle.zip",
        ):
            run(line)
        service.start()
        admin = service.client("root", "admin")
        study = {"slug": "closed", "corpus": "labelled", "arms": ["decision_ledger", "recent"], "overlap": 2}
        admin.post("studies/", json=study | {"slug": "draft"}).raise_for_status()
        with Crowd([service.port], "closed", locked_study(service, admin, study, 900)) as crowd:
            crowd.finish()
        admin.post("studies/closed/close/").raise_for_status()
        wait_for(lambda: admin.get("studies/closed/bundle.zip").status_code == 200, 900)
        for name in ("labelled", "threads"):
            wait_for(lambda name=name: admin.get(f"corpora/{name}/checks/").status_code == 200, 900)
        service.stop()
        seconds |= json.loads(service.script(WALK, 1800))
        for line in ("backup backup.zip", "prune --dry-run", "prune"):
            run(line)
        run("restore backup.zip", REVBENCH_HOME=str(service.folder / "restored"))
    return seconds


def everything():
    small, large = timings(1), timings(10)
    yield "commands and routes timed", len(large), None, None
    for is_route in (False, True):
        own = [name for name in large if name.startswith("/") == is_route and name in small]
        for name in sorted(own, key=large.get, reverse=True)[:WORST]:
            yield f"{name[:54]}, {small[name]:.2f} s and", large[name], None, None
    yield "the steepest growth, times", max(large[name] / small[name] for name in small if large[name] > 0.5), "<=", 15
