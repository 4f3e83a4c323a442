"""Corpora with their histories and checks, and the packets and spaces of arms."""

import zlib
from functools import cached_property, lru_cache

from django.db import models
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.formats.text import MAX_NAME_CHARS
from trials.core.memory import packet
from trials.core.memory.built_in import Tag, tag
from trials.core.memory.history import Message, PublicHistory, Style, Thread, decode_public
from trials.core.tasks.revision.corpus import Level, Origin
from trials.core.tasks.revision.reference import REFERENCES
from trials.models.accounts import User


class StoredCorpora(models.Manager["Corpus"]):
    def get_queryset(self) -> models.QuerySet["Corpus"]:
        return super().get_queryset().filter(staged_until=None)


class Corpus(models.Model):
    name = models.CharField(max_length=80, unique=True)
    builtin = models.BooleanField(default=False)
    coordinators = models.ManyToManyField(User, related_name="granted_corpora", blank=True)
    # Arms that an author has asked to have in its checks, besides the built-in ones.
    more_arms = models.JSONField(default=list)
    # How many times its checks have been requested. Checks that follow an edit reuse the last round's packets.
    check_round = models.PositiveIntegerField(null=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    retired_at = models.DateTimeField(null=True)
    # Set on the placeholder that holds an import's histories until all are stored. See `services.corpora.staging`.
    # Once it has passed, the corpus is swept away. A deleted corpus has it too.
    staged_until = models.DateTimeField(null=True)

    objects = StoredCorpora()
    with_staged = models.Manager["Corpus"]()

    class Meta:
        verbose_name_plural = "corpora"
        ordering = ("-builtin", "name")

    def __str__(self) -> str:
        return self.name

    @property
    def grants_hash(self) -> str:
        return jsontext.digest(sorted(self.coordinators.values_list("pk", flat=True)))

    @property
    def more_arms_hash(self) -> str:
        return jsontext.digest(self.more_arms)

    @cached_property
    def current(self) -> "CorpusVersion":
        return self.versions.get(is_current=True)

    @property
    def is_reference(self) -> bool:
        """False for a user's own corpus that had such a name before the reference corpora existed."""
        return self.name in REFERENCES and self.current.content_hash == REFERENCES[self.name].digest


class CorpusVersion(models.Model):
    """A corpus's content. Once anyone has a trial on it, it never changes."""

    corpus = models.ForeignKey(Corpus, models.PROTECT, related_name="versions")
    number = models.PositiveIntegerField()
    is_current = models.BooleanField(default=True)
    status = models.CharField(max_length=40)
    style: "models.CharField[Style, Style]" = models.CharField(max_length=10, default="labelled")
    # Null unless the corpus has a background or was reworded.
    origin_json = models.TextField(null=True)  # noqa: DJ001
    content_hash = models.CharField(max_length=64)
    history_count = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["corpus", "number"], name="version_number_once"),
            models.UniqueConstraint(fields=["corpus"], condition=models.Q(is_current=True), name="one_current_version"),
        )

    def __str__(self) -> str:
        return f"{self.corpus.name}, version {self.number}"

    @property
    def origin(self) -> Origin:
        return jsontext.decode(self.origin_json or "{}", Origin)


class StoredThread(models.Model):
    """A thread's messages, stored once under their hash."""

    hash = models.CharField(max_length=64, primary_key=True)
    json = models.TextField()

    def __str__(self) -> str:
        return self.hash


# A hash always stands for the same messages, so the cache never goes stale. A family has two threads.
@lru_cache(maxsize=4)
def thread_with_hash(thread_hash: str) -> Thread:
    thread = Thread(jsontext.decode(StoredThread.objects.get(pk=thread_hash).json, list[Message]))
    thread.hash = thread_hash  # Computing it would take longer than decoding.
    return thread


class PacketBody(models.Model):
    """A packet's content, stored once under its hash for every arm, cap, run and trial that has it."""

    hash = models.CharField(max_length=64, primary_key=True)
    # The packet's stored form, as JSON compressed with zlib.
    packed = models.BinaryField()

    def __str__(self) -> str:
        return self.hash


def unpack_packet(packed: bytes | memoryview) -> packet.Packet:
    """Return a `PacketBody`'s packet in its stored form, which lacks a whole thread and a conversation's turns."""
    return jsontext.decode(zlib.decompress(packed), packet.Packet)


def decode_packet(packed: bytes | memoryview) -> packet.Packet:
    return unpack_packet(packed).restored(thread_with_hash)


class PublicPart(models.Model):
    """A history's question and messages, stored once under its hash and shared by copies and versions."""

    hash = models.CharField(max_length=64, primary_key=True)
    json = models.TextField()
    # The result of `scorer.outline_of`, so that a long history costs little more to serve and score.
    outline_json = models.TextField()
    # If `thread` is set, `json` has no messages.
    thread = models.ForeignKey(StoredThread, models.PROTECT, null=True, related_name="+")

    def __str__(self) -> str:
        return self.hash

    @property
    def value(self) -> PublicHistory:
        """The decoded public part. A thread is not cached on the row, so that many rows can be in memory at once."""
        return replace(self.outline, messages=thread_with_hash(self.thread_id)) if self.thread_id else self._labelled

    @cached_property
    def _labelled(self) -> PublicHistory:
        return jsontext.decode(self.json, PublicHistory)

    @cached_property
    def outline(self) -> PublicHistory:
        return decode_public(self.outline_json)


class History(models.Model):
    version = models.ForeignKey(CorpusVersion, models.CASCADE, related_name="histories", db_index=False)
    position = models.PositiveIntegerField()
    name = models.CharField("id", max_length=MAX_NAME_CHARS)
    family = models.CharField(max_length=MAX_NAME_CHARS)
    pair = models.CharField(max_length=MAX_NAME_CHARS, blank=True)
    kind = models.CharField(max_length=MAX_NAME_CHARS, blank=True)
    public = models.ForeignKey(PublicPart, models.PROTECT, related_name="+")
    # Null in a labelled corpus.
    thread_name = models.CharField("thread", max_length=MAX_NAME_CHARS, null=True)  # noqa: DJ001
    # Null in a labelled corpus.
    level: "models.CharField[Level | None, Level | None]" = models.CharField(max_length=10, null=True)  # noqa: DJ001
    content_hash = models.CharField(max_length=64)
    # A worker sets `scorable` and `findings`. Until then `scorable` is null.
    scorable = models.BooleanField(null=True)
    findings = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "histories"
        ordering = ("version_id", "position")
        constraints = (models.UniqueConstraint(fields=["version", "name"], name="history_id_once"),)
        indexes = (
            models.Index(fields=["version", "pair"]),
            models.Index(fields=["version", "position"]),
            models.Index(fields=["version", "family"]),
        )

    def __str__(self) -> str:
        return self.name

    def matched(self) -> "History | None":
        """Return the other history of the pair, if any."""
        if not self.pair:
            return None
        return History.objects.filter(version_id=self.version_id, pair=self.pair).exclude(pk=self.pk).first()


class Packet(models.Model):
    """What one arm kept of one public part. `services.memories.packets.Scope` says what `arm_version` holds."""

    public = models.ForeignKey(PublicPart, models.PROTECT, related_name="+", db_index=False)
    arm = models.CharField(max_length=80)
    arm_version = models.CharField(max_length=200)
    word_cap = models.PositiveIntegerField()
    # False while this packet calls for its arm's warning.
    tested = models.BooleanField()
    body = models.ForeignKey(PacketBody, models.PROTECT, related_name="+")
    # Null unless an outside memory was called for it.
    effort = models.JSONField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["public", "arm", "arm_version", "word_cap"], name="packet_once"),
        )

    def __str__(self) -> str:
        return f"packet {self.pk}"

    @cached_property
    def value(self) -> packet.Packet:
        return decode_packet(self.body.packed)

    @property
    def method(self) -> Tag:
        return tag(self.arm, tested=self.tested)


class Generation(models.Model):
    """A corpus that a worker has yet to generate. The row, with its seed, is deleted once the corpus is stored."""

    name = models.CharField(max_length=80)
    families = models.PositiveIntegerField()
    messages = models.PositiveIntegerField()
    style: "models.CharField[Style, Style]" = models.CharField(max_length=10, default="labelled")
    level = models.CharField(max_length=10, default="mixed")
    seed = models.CharField(max_length=200)
    # Whoever chose the seed can work out every key.
    seed_known_to = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    # For a background: the chat, with no names left in it, and its share of each thread.
    chat_json = models.TextField(null=True)  # noqa: DJ001
    background_share = models.FloatField(null=True)

    def __str__(self) -> str:
        return f"generation:{self.name}"

    @property
    def job_subject(self) -> str:
        return f"generation:{self.pk}"


class RewordingOrder(models.Model):
    """A rewording that an author has started. It is deleted, with its replies, once the new corpus is stored."""

    corpus = models.OneToOneField(Corpus, models.CASCADE, related_name="rewording")
    # Of the version that is being reworded.
    content_hash = models.CharField(max_length=64)
    name = models.CharField(max_length=80)
    models_json = models.TextField()
    # Why it has stopped, if it has.
    problem = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"rewording:{self.pk}"


class RewordingReply(models.Model):
    order = models.ForeignKey(RewordingOrder, models.CASCADE, related_name="replies")
    json = models.TextField()

    def __str__(self) -> str:
        return f"reply {self.pk}"


class CheckReport(models.Model):
    """Preflight and both tables for one content, cap and recipe. `result` is null until workers finish."""

    version = models.ForeignKey(CorpusVersion, models.CASCADE, related_name="reports")
    content_hash = models.CharField(max_length=64)
    word_cap = models.PositiveIntegerField()
    recipe = models.TextField()
    arms = models.JSONField()
    result = models.JSONField(null=True)
    computed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.CheckConstraint(
                condition=models.Q(result__isnull=True, computed_at__isnull=True)
                | models.Q(result__isnull=False, computed_at__isnull=False),
                name="report_result_has_time",
            ),
        )

    def __str__(self) -> str:
        return f"checks:{self.pk}"


class CheckBatch(models.Model):
    """One worker's share of a report. Batches are deleted once they have been added up."""

    report = models.ForeignKey(CheckReport, models.CASCADE, related_name="batches")
    history_ids = models.JSONField()
    tally = models.JSONField(null=True)

    def __str__(self) -> str:
        return f"batch {self.pk}"


class UploadedArm(models.Model):
    """An arm whose packets came in files."""

    name = models.CharField(max_length=60, unique=True)
    # Incremented by an upload that changes a packet, so that stored packets are not reused.
    version = models.PositiveIntegerField(default=1)

    def __str__(self) -> str:
        return self.name


class UploadedPacket(models.Model):
    arm = models.ForeignKey(UploadedArm, models.CASCADE, related_name="packets", db_index=False)
    public = models.ForeignKey(PublicPart, models.PROTECT, related_name="+", db_index=False)
    positions = models.JSONField()
    # Set, in place of positions, if the packet came as items. It is JSON text, so that any character can be stored.
    items_json = models.TextField(default="")

    class Meta:
        indexes = (models.Index(fields=["public"], name="uploads_of_a_part"),)
        constraints = (models.UniqueConstraint(fields=["arm", "public"], name="uploaded_packet_once"),)

    def __str__(self) -> str:
        return f"uploaded packet {self.pk}"


class SourcePacket(models.Model):
    """What an outside memory returned for one question about a source other than a history."""

    # A hash of the source's turns and the question.
    asked = models.CharField(max_length=64)
    arm = models.CharField(max_length=80)
    arm_version = models.CharField(max_length=200)
    word_cap = models.PositiveIntegerField()
    body = models.ForeignKey(PacketBody, models.PROTECT, related_name="+")
    effort = models.JSONField()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["arm", "arm_version", "word_cap", "asked"], name="source_packet_once"),
        )

    def __str__(self) -> str:
        return f"source packet {self.pk}"


class OpenSpace(models.Model):
    """A space that may exist in an outside memory. It is stored before the first call, so that a crash leaks none."""

    name = models.CharField(max_length=80, unique=True)
    arm = models.CharField(max_length=80)
    arm_version = models.CharField(max_length=200)
    # The run, the lock or the checks that opened it.
    subject = models.CharField(max_length=80, db_index=True)
    # Any process may be deleting an abandoned space, so its results are discarded.
    abandoned = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name


class MemoryLease(models.Model):
    """A lease on filling one memory's spaces. Runs take turns, so that its concurrency limit holds across them all."""

    # A hash of the memory's address.
    memory = models.CharField(max_length=64, primary_key=True)
    # The run, the lock or the checks that hold it.
    subject = models.CharField(max_length=80)
    holder = models.UUIDField()
    until = models.DateTimeField()

    def __str__(self) -> str:
        return f"lease of {self.subject}"
