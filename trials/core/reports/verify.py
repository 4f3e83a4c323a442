"""Tells one kind of bundle from another."""

from trials.core.errors import InputError
from trials.core.formats.archives import Archive
from trials.core.reports.bundles import Verification
from trials.core.reports.run_bundle import COVER, RunVerification
from trials.core.reports.study.verification import StudyVerification


def verification_of(archive: Archive) -> Verification:
    if "study.json" in archive.names or "answers.jsonl" in archive.names:
        return StudyVerification(archive)
    if COVER in archive.names or "trials.jsonl" in archive.names:
        return RunVerification(archive)
    raise InputError("This zip file is not a study's bundle, nor a run's.")
