"""What a corpus on threads costs in time and memory, by command and in the service."""

import subprocess
import time
from pathlib import Path

from tests.benchmarks.stage import bench, cost_of
from tests.benchmarks.work import until_checked
from tests.support.service import descendants

MOST_MEGABYTES = 1500


def generating_and_checking(service, *options):
    return {
        "generating": cost_of(service, "generate", "--name=corpus", "--out=corpus.json", "--seed=1", *options),
        "checking": cost_of(service, "preflight", "corpus.json"),
    }


def thread_cost():
    with bench(embedded=True) as service:
        yield (
            "checking 480 labelled histories, CPU seconds",
            generating_and_checking(service)["checking"][0],
            "<=",
            15.5,
        )
        default = generating_and_checking(service, "--style=thread", "--messages=10000")
        for (work, (seconds, megabytes)), most in zip(default.items(), (60, 80), strict=True):
            yield f"{work} 60 families, CPU seconds", seconds, "<=", most
            yield f"{work} 60 families, MB", megabytes, "<=", 500
        seconds, megabytes = cost_of(service, "preflight", "corpus.json", "--json")
        yield "checking them with the curves of --json, CPU seconds", seconds, None, None
        yield "checking them with the curves of --json, MB", megabytes, "<=", 500
        least, short, long = (
            generating_and_checking(service, "--style=thread", f"--families={families}", f"--messages={messages}")
            for families, messages in ((2, 300), (6, 10_000), (6, 100_000))
        )
        for work, (seconds, megabytes) in long.items():
            start_up = least[work][0]
            ratio = (seconds - start_up) / (short[work][0] - start_up)
            yield f"{work} 6 families of ten times the messages, ratio", ratio, "<=", 12
            yield f"{work} 6 families of ten times the messages, MB", megabytes, "<=", MOST_MEGABYTES


def reference_speed():
    with bench(embedded=True) as service:
        # With an empty cache of bytecode, as on the first start after an install.
        cold = service.env | {"PYTHONPYCACHEPREFIX": str(service.folder / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
        for start, env, target in (("a new process", service.env, ("<=", 4)), ("no bytecode", cold, (None, None))):
            started = time.perf_counter()
            command = [*service.command, "retrieval", "threads-s", "--arm", "bm25"]
            subprocess.run(command, env=env, cwd=service.folder, capture_output=True, check=True)
            yield f"retrieval threads-s --arm bm25, from {start}, seconds", time.perf_counter() - started, *target
        for name, target in (("threads-m", ("<=", 30)), ("threads-l", (None, None))):
            seconds, megabytes = cost_of(service, "retrieval", name, "--arm", "bm25")
            yield f"retrieval {name} --arm bm25, CPU seconds", seconds, *target
            yield f"retrieval {name} --arm bm25, MB", megabytes, "<=", MOST_MEGABYTES


def largest_process(service):
    """The most megabytes that any of its processes has held."""
    peaks = [0]
    for pid in [service.process.pid, *descendants(service.process.pid)]:
        try:
            lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        except OSError:  # It has just ended.
            continue
        peaks += [int(line.split()[1]) for line in lines if line.startswith("VmHWM:")]
    return max(peaks) / 1024


def thread_service():
    """A corpus of 60 families of 10,000 messages is uploaded, checked, locked into a study, bundled and verified."""
    with bench() as service:
        cost_of(
            service, "generate", "--name=corpus", "--out=corpus.json", "--seed=1", "--style=thread", "--messages=10000"
        )
        yield "the corpus file, MB", (service.folder / "corpus.json").stat().st_size / 2**20, None, None
        service.start()
        admin = service.client("root", "admin")
        protocol = {"slug": "s", "corpus": "corpus", "arms": ["keyword_tracker", "needed_only", "full_history"]}
        peaks = []

        def seconds_for(*requests):
            started = time.perf_counter()
            for route, options in requests:
                admin.post(route, **options).raise_for_status()
            until_checked(service, lambda: peaks.append(largest_process(service)))
            return time.perf_counter() - started

        upload = {
            "data": (service.folder / "corpus.json").read_bytes(),
            "headers": {"Content-Type": "application/json"},
        }
        yield "uploading and checking, seconds", seconds_for(("corpora/", upload)), None, None
        yield "locking, seconds", seconds_for(("studies/", {"json": protocol}), ("studies/s/lock/", {})), None, None
        yield "closing, seconds", seconds_for(("studies/s/close/", {})), None, None
        while (bundle := admin.get("studies/s/bundle.zip")).status_code == 202:
            seconds_for()
        (service.folder / "bundle.zip").write_bytes(bundle.content)
        yield "the service's largest process, MB", max(*peaks, largest_process(service)), "<=", MOST_MEGABYTES
        yield "verifying the bundle, MB", cost_of(service, "verify", "bundle.zip")[1], "<=", MOST_MEGABYTES
