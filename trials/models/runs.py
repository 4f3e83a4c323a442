"""Model runs and their trials and results, and the endpoints and suites that they use."""

import uuid

from django.db import models

from trials.core.formats import jsontext
from trials.core.runs.memory_kinds import MEMORY_KINDS, MemorySettings
from trials.core.runs.settings import Price
from trials.models.accounts import User
from trials.models.corpora import PacketBody
from trials.models.fields import NotDeleted
from trials.models.studies import Slot, Study


def endpoint_kinds() -> dict[str, str]:
    """Return the choices for `Endpoint.kind`. They are a function so that a new kind of memory needs no migration."""
    return {"chat": "OpenAI-compatible chat", "jev": "Jev"} | {name: kind.title for name, kind in MEMORY_KINDS.items()}


class Endpoint(models.Model):
    """A service that an admin allows runs, studies and checks to call."""

    name = models.SlugField(max_length=60, unique=True)
    kind = models.CharField(max_length=20, choices=endpoint_kinds)
    base_url = models.CharField(max_length=500, blank=True)
    model = models.CharField(max_length=200, blank=True)
    api_key_env = models.CharField(max_length=100, blank=True)
    # A memory's further keys, or a model's price, as a protocol would give them.
    options = models.JSONField(default=dict)
    in_use = models.BooleanField(default=True)

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    @property
    def settings_hash(self) -> str:
        address = [self.base_url, self.model, self.api_key_env]
        return jsontext.digest([self.name, self.kind, *address, self.options, self.in_use])

    @property
    def price(self) -> Price | None:
        return jsontext.convert(self.options["price"], Price, "options.price") if "price" in self.options else None

    @property
    def memory_settings(self) -> MemorySettings:
        """The endpoint as a memory's settings. The `model` field holds a version for every kind but compaction."""
        label = "model" if self.kind == "compaction" else "version"
        own = {"base_url": self.base_url, "api_key_env": self.api_key_env, label: self.model}
        stated = {key: value for key, value in own.items() if value} | {"kind": self.kind}
        return jsontext.convert(self.options | stated, MemorySettings, "options")


class RecallSuite(models.Model):
    """A stored recall suite. A run keeps its own copy, so replacing a suite changes no result."""

    name = models.CharField(max_length=80, unique=True)
    json = models.TextField()
    case_count = models.PositiveIntegerField()
    # Set only for a suite of conversations, whose `json` has a `Transcript`'s hash in place of each one's turns.
    conversation_count = models.PositiveIntegerField(null=True)
    # Notices from reading the suite's files. Every run on the suite repeats them.
    notices = models.JSONField(default=list)
    retired_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name


class Transcript(models.Model):
    """A conversation's turns, which every suite and run that has them shares. A trigger refuses to change one."""

    hash = models.CharField(max_length=64, primary_key=True)
    # JSON, compressed with zlib.
    packed = models.BinaryField()

    def __str__(self) -> str:
        return f"transcript {self.hash[:10]}"


class Run(models.Model):
    class Status(models.TextChoices):
        RUNNING = "running"
        # Waiting for the earlier runs of its experiment.
        WAITING = "waiting"
        PAUSED = "paused"
        CANCELLED = "cancelled"
        FINISHED = "finished"

    uuid = models.UUIDField(unique=True, default=uuid.uuid4)
    # Null for a run that a command started on the server. Only admins see such a run.
    owner = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    # True if `revbench run` makes the calls itself, with its own environment. Otherwise Celery workers do.
    by_command = models.BooleanField()
    # Runs that share this were frozen together from one protocol. They take turns, in the order of their ids.
    experiment = models.UUIDField(null=True, db_index=True)
    task = models.CharField(max_length=10)
    dataset = models.CharField(max_length=80, db_index=True, db_column="material")
    model_name = models.CharField(max_length=200)
    frozen_hash = models.CharField(max_length=64)
    product = models.JSONField()
    # A revision run's answers are this study's submissions.
    study = models.OneToOneField(Study, models.PROTECT, null=True, related_name="run")
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING)
    message = models.TextField(blank=True)
    planned = models.PositiveIntegerField()
    # While a memory is making its packets: its name, and how many of its spaces are done and planned.
    building = models.JSONField(null=True)
    # Null until ingestion and warm-up are over.
    ingestion = models.JSONField(null=True)
    # For each service, the trials in its current streak of errors.
    streaks = models.JSONField(default=dict)
    # True while a job has been sent to advance the run, so that no second one is sent.
    advancing = models.BooleanField(default=False)
    # A note for each time that the run's errors were retried after it had finished.
    amendments = models.JSONField(default=list)
    # Null until a price or `max_cost` has changed since the freeze.
    pricing = models.JSONField(null=True)
    # For each service, the tokens of every call that was really made, at warm-up too.
    tokens = models.JSONField(null=True)
    # For each service, what its calls have shown about its server. See `core.runs.calling.Learned`.
    learned = models.JSONField(null=True)
    # True if the browser or the API started the run with the cache on. A command passes its own flag each time.
    use_cache = models.BooleanField(null=True)
    # True if some of the run's packets are copies of an earlier run's.
    has_cached_packets = models.BooleanField(null=True)
    # A `Summary` of its calls, once it has finished.
    figures_json = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True)
    # A deleted run keeps this row alone, so that later runs still list it among the earlier ones.
    deleted_at = models.DateTimeField(null=True)

    objects = NotDeleted["Run"]()
    with_deleted = models.Manager["Run"]()

    class Meta:
        constraints = (
            models.CheckConstraint(
                condition=models.Q(status="finished", finished_at__isnull=False) & ~models.Q(figures_json="")
                | ~models.Q(status="finished") & models.Q(finished_at=None, figures_json=""),
                name="only_a_finished_run_has_figures",
            ),
        )

    def __str__(self) -> str:
        return f"run:{self.uuid}"

    @property
    def is_prepared(self) -> bool:
        """Whether its packets are made, its trials planned and its services warmed up."""
        return self.ingestion is not None

    @property
    def dataset_and_version(self) -> str:
        version = self.study.version if self.study else None
        return f"{self.dataset}, version {version.number}" if version else self.dataset

    @property
    def short_name(self) -> str:
        """A short name for the run, which is also the name of its study, if it has one."""
        return f"run-{self.uuid.hex[:12]}"

    @property
    def study_slug(self) -> str | None:
        return self.study.slug if self.study else None


class FrozenRun(models.Model):
    """A run's protocol, suite and prompts. A trigger refuses to change one, or to delete it before its run."""

    run = models.OneToOneField(Run, models.PROTECT, primary_key=True, related_name="+")
    json = models.TextField()
    earlier_runs = models.JSONField()

    def __str__(self) -> str:
        return f"frozen run {self.pk}"


class RunShare(models.Model):
    """A part of a run's concurrency, which one job or command uses. The row is deleted when that has stopped."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="shares")
    # How many trials the share may run at once.
    slots = models.PositiveSmallIntegerField()
    # The latest claimant. An earlier holder, which was presumed lost, then takes no more trials.
    holder = models.UUIDField(null=True)
    seen_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"share {self.pk}"


class RunTrial(models.Model):
    """One planned trial, and its result once it has one."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="trials", db_index=False)
    position = models.PositiveIntegerField()
    # The sample's id, and its place among the samples.
    sample = models.CharField(max_length=200, db_column="row")
    sample_number = models.PositiveIntegerField(db_column="row_number")
    # The condition's name.
    condition = models.CharField(max_length=80, db_column="column")
    repeat = models.PositiveSmallIntegerField()
    slot = models.ForeignKey(Slot, models.PROTECT, null=True, related_name="+", db_index=False)
    # True while a `RunShare` is running the trial. `share` is that share's id.
    taken = models.BooleanField(default=False)
    share = models.BigIntegerField(null=True)
    # Empty until the trial has a result.
    disposition = models.CharField(max_length=8, blank=True)
    success = models.BooleanField(default=False)
    result_json = models.TextField(blank=True)
    # Whether the result only names its instructions and evidence. See `services.runs.traces`.
    # Null if an earlier release stored it.
    is_shortened = models.BooleanField(null=True)
    # The evidence that the result refers to. Null if the result holds its evidence itself.
    packet = models.ForeignKey(PacketBody, models.PROTECT, null=True, related_name="+")

    class Meta:
        ordering = ("position",)
        indexes = (
            models.Index(fields=["run", "position"], condition=models.Q(disposition=""), name="trials_to_run"),
            models.Index(fields=["run"], condition=models.Q(taken=True), name="trials_in_hand"),
            models.Index(fields=["slot"], name="trials_of_a_slot"),
        )
        constraints = (
            models.UniqueConstraint(fields=["run", "position"], name="trial_position_once"),
            models.UniqueConstraint(
                fields=["run", "sample_number", "condition", "repeat"], name="one_row_a_planned_trial"
            ),
        )

    def __str__(self) -> str:
        return f"trial {self.position}"


class RunAnalysis(models.Model):
    """The estimates and the bundle of a run that has no study to hold them."""

    run = models.OneToOneField(Run, models.PROTECT, primary_key=True, related_name="+")
    # `Estimates`, as in the bundle's report.json.
    figures_json = models.TextField()
    # The bundle, or the start of a large one.
    bundle = models.BinaryField()
    # The `attempt` of any `BundlePart`s that hold the rest.
    rest = models.UUIDField(null=True)

    def __str__(self) -> str:
        return f"analysis of run {self.pk}"


class BundlePart(models.Model):
    """A part of a run's bundle, which can be too large for one database value or for a process's memory."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    # Shared by the parts of one attempt to build the bundle. They are joined in the order of their ids.
    attempt = models.UUIDField()
    data = models.BinaryField()

    def __str__(self) -> str:
        return f"bundle part {self.pk}"


class RunScores(models.Model):
    """A finished run's table of trials, and its estimates with ranks and usage."""

    run = models.OneToOneField(Run, models.PROTECT, primary_key=True, related_name="+")
    # The hash of all the inputs to the scores, apart from the trials.
    basis = models.CharField(max_length=64)
    # A `Part`, as JSON.
    overview_json = models.TextField()
    # A `TrialTable`, as JSON compressed with zlib.
    sheet = models.BinaryField()

    def __str__(self) -> str:
        return f"scores of run {self.pk}"


class CachedReply(models.Model):
    """A model's or a reviewer's reply. Every run stores them, and only one with the cache on reads them."""

    # The hash of the address, the model, the request and the repeat.
    key = models.CharField(max_length=64)
    # The hash of the trial's place in its run. Several trials can make the same request and get different replies.
    place = models.CharField(max_length=16)
    run = models.ForeignKey(Run, models.PROTECT, related_name="+", db_index=False)
    json = models.TextField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["key", "place"], name="one_cached_reply_a_place"),)

    def __str__(self) -> str:
        return f"cached reply {self.pk}"
