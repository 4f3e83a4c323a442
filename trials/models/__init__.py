"""The database's tables. Every model that is imported here is exported."""

# ruff: noqa: F401
# mypy: implicit-reexport

from importlib import import_module

from trials.models.accounts import ApiToken, Role, SignInLink, User
from trials.models.audit import AuditRow, AuditTotal, CellTotal, Note, Rescore, Ruling
from trials.models.corpora import (
    CheckBatch,
    CheckReport,
    Corpus,
    CorpusVersion,
    Generation,
    History,
    MemoryLease,
    OpenSpace,
    Packet,
    PacketBody,
    PublicPart,
    RewordingOrder,
    RewordingReply,
    SourcePacket,
    StoredThread,
    UploadedArm,
    UploadedPacket,
)
from trials.models.jobs import Job, Pulse, StoredReply
from trials.models.log import Erasure, Event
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
from trials.models.sessions import Draft, Exposure, IntegrityCounts, Problem, Submission, TrialSession, Twin
from trials.models.studies import (
    Amendment,
    Analysis,
    Bundle,
    Cell,
    IdKey,
    JoinLink,
    Participant,
    Recruit,
    Seat,
    Slot,
    Study,
    TurnedAway,
)

# Django must load the tables of sealed keys, but this package does not export them.
import_module("trials.models.keys")
