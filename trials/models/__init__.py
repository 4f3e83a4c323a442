from importlib import import_module

from trials.models.accounts import ApiToken, Role, SignInLink, User
from trials.models.arms import MemoryLease, OpenSpace, SourcePacket, UploadedArm, UploadedPacket
from trials.models.audit import AuditRow, AuditTotal, CellTotal, Note, Rescore, Ruling
from trials.models.checks import CheckBatch, CheckReport
from trials.models.corpora import Corpus, CorpusVersion, Generation, History, Packet, PublicPart, StoredThread
from trials.models.exposures import Exposure
from trials.models.jobs import Job, Pulse
from trials.models.log import Erasure, Event
from trials.models.recruits import IdKey, JoinLink, Recruit, TurnedAway
from trials.models.replies import StoredReply
from trials.models.runs import (
    BundlePart,
    CachedReply,
    Endpoint,
    FrozenRun,
    RecallSuite,
    Run,
    RunAnalysis,
    RunScores,
    RunShare,
    RunTrial,
    Transcript,
)
from trials.models.seats import Cell, Participant, Seat, Slot
from trials.models.sessions import Draft, IntegrityCounts, Problem, Submission, TrialSession
from trials.models.studies import Amendment, Analysis, Bundle, Study

# Django must load the sealed table, but this package does not hand it out.
import_module("trials.models.keys")

__all__ = [
    "Amendment",
    "Analysis",
    "ApiToken",
    "AuditRow",
    "AuditTotal",
    "Bundle",
    "BundlePart",
    "CachedReply",
    "Cell",
    "CellTotal",
    "CheckBatch",
    "CheckReport",
    "Corpus",
    "CorpusVersion",
    "Draft",
    "Endpoint",
    "Erasure",
    "Event",
    "Exposure",
    "FrozenRun",
    "Generation",
    "History",
    "IdKey",
    "IntegrityCounts",
    "Job",
    "JoinLink",
    "MemoryLease",
    "Note",
    "OpenSpace",
    "Packet",
    "Participant",
    "Problem",
    "PublicPart",
    "Pulse",
    "RecallSuite",
    "Recruit",
    "Rescore",
    "Role",
    "Ruling",
    "Run",
    "RunAnalysis",
    "RunScores",
    "RunShare",
    "RunTrial",
    "Seat",
    "SignInLink",
    "Slot",
    "SourcePacket",
    "StoredReply",
    "StoredThread",
    "Study",
    "Submission",
    "Transcript",
    "TrialSession",
    "TurnedAway",
    "UploadedArm",
    "UploadedPacket",
    "User",
]
