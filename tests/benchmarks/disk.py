"""What a long run adds to the disk, and what backing up, pruning, restoring and setting up cost."""

import json

from tests.benchmarks.stage import bench, cost_of, seconds_of, store
from tests.benchmarks.stand_in import stand_in
from tests.support.samples import DATA, WORKED_ANSWER

STORE_AS_RELEASE_0_2_DID = """
from trials.core.formats import jsontext
from trials.models import Run
from trials.services.runs.stores import store_of
from trials.services.runs.traces import Traces
for run in Run.objects.all():
    traces = Traces(run, store_of(run))
    for trial_id in list(run.trials.values_list("pk", flat=True)):
        whole = jsontext.encode(traces.whole(run.trials.get(pk=trial_id))).decode()
        run.trials.filter(pk=trial_id).update(result_json=whole, packet=None, is_shortened=None)
"""
STORE_A_HUGE_ROW = """
from trials.models import RecallSuite
RecallSuite.objects.create(name="huge", case_count=0, json="word " * 20_000_000)
"""


def database_megabytes(service):
    return sum(path.stat().st_size for path in (service.folder / "home").glob("revbench.sqlite3*")) / 2**20


def run_disk():
    """480 trials of `full_history`, on threads of 10,000 messages."""
    with bench(embedded=True) as service, stand_in() as model:
        model.answer_with(WORKED_ANSWER)
        store(service, "corpus", 60, 10_000, "--style=thread")
        protocol = {"task": "revision", "corpus": "corpus", "arms": ["full_history"], "repeats": 1, "concurrency": 4}
        protocol["worker"] = {"base_url": model.url, "model": "0"}
        (service.folder / "protocol.json").write_text(json.dumps(protocol))
        for out, flags in (("first", []), ("cached", ["--cache"])):
            before = database_megabytes(service)
            seconds, _ = cost_of(service, "run", "protocol.json", "--out", out, *flags)
            yield f"the {out} run adds to the database, MB", database_megabytes(service) - before, "<=", 20
            yield f"the {out} run, CPU seconds", seconds, None, None
        yield "its results.json, MB", (service.folder / "first/results.json").stat().st_size / 2**20, None, None
        compact = database_megabytes(service)
        service.script(STORE_AS_RELEASE_0_2_DID, 900)
        yield "the database, with traces as release 0.2 stored them, MB", database_megabytes(service), None, None
        yield "its backup, MB of memory", cost_of(service, "backup", "backup.zip")[1], "<=", 300
        yield "pruning it, MB of memory", cost_of(service, "prune")[1], "<=", 300
        yield "its size after that, times that with short traces", database_megabytes(service) / compact, "<=", 1
        service.script(STORE_A_HUGE_ROW)
        yield "a backup with a row of 100 MB, MB of memory", cost_of(service, "backup", "backup.zip")[1], "<=", 300


def setting_up():
    with bench(embedded=True) as service:
        service.run("--help")  # So that the bytecode is cached.
        yield "setup in a new folder, seconds", seconds_of(service, "setup"), "<=", 2
        seconds_of(service, "restore", DATA / "backup-0.2.zip")
        seconds_of(service, "backup", "today.zip")
        for name, backup in (("this release", "today.zip"), ("release 0.2", DATA / "backup-0.2.zip")):
            home = str(service.folder / name)
            yield (
                f"restore of a backup of {name}, seconds",
                seconds_of(service, "restore", backup, REVBENCH_HOME=home),
                "<=",
                4,
            )
