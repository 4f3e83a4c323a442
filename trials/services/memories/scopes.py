"""Says whose a stored packet is.

The bench cannot see a memory change, so each run, lock and round of checks gets packets of its own from every arm that
is not built in. They are stored under the arm's version, then "@" and the name of that scope.
"""

from collections.abc import Mapping
from typing import NamedTuple

from trials.core.memory.arm import Arm, companion_name
from trials.core.memory.built_in import is_built_in
from trials.models import Corpus, Job, Run, Study
from trials.queries import planning, runs
from trials.queries.readers import readers_of


class Scope(NamedTuple):
    # Empty for the packets that release 0.2 stored, which all its runs and checks shared.
    name: str = ""
    # By arm, where a run has frozen them.
    versions: Mapping[str, str] = {}

    def version_of(self, arm: Arm) -> str:
        frozen = self.versions.get(arm.name) or self.versions.get(companion_name(arm.name))
        return self.stored_version(arm.name, frozen or str(arm.version))

    def stored_version(self, arm: str, version: str) -> str:
        return f"{version}@{self.name}" if self.name and not is_built_in(arm) else version


def of_run(run: Run) -> Scope:
    """The runs of an experiment share one."""
    frozen = runs.frozen_of(run)
    return Scope((run.experiment or run.uuid).hex[:12] if frozen.version > 2 else "", frozen.memory_versions)


def of_lock(study: Study) -> Scope:
    """Each request for a lock has a job of its own, and that job goes on with its packets if it is sent again."""
    if run := readers_of(study).run:
        return of_run(run)
    job = Job.objects.filter(subject=planning.lock_subject(study)).order_by("created_at").last()
    return Scope(f"lock{study.pk}.{str(job.pk)[:8] if job else 0}")


def of_checks(corpus: Corpus) -> Scope:
    return Scope(f"checks{corpus.pk}.{corpus.check_round}" if corpus.check_round else "")
