import uuid

import django.contrib.auth.models
import django.contrib.auth.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import trials.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="Amendment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("note", "Note"),
                            ("unblinding", "Unblinding"),
                            ("exclusion", "Exclusion"),
                            ("correction", "Correction"),
                            ("withdrawal", "Withdrawal"),
                        ],
                        max_length=12,
                    ),
                ),
                ("score_version", models.PositiveIntegerField(null=True)),
                ("text", models.TextField()),
                ("at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ("pk",),
            },
        ),
        migrations.CreateModel(
            name="Study",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.CharField(max_length=60, unique=True)),
                ("read_by_model", models.BooleanField(default=False)),
                ("protocol_json", models.TextField()),
                (
                    "status",
                    models.CharField(
                        choices=[("DESIGN", "Design"), ("LOCKED", "Locked"), ("CLOSED", "Closed")],
                        default="DESIGN",
                        max_length=6,
                    ),
                ),
                ("seat_count", models.PositiveIntegerField()),
                ("lock_error", models.TextField(blank=True)),
                ("lock_hash", models.CharField(blank=True, max_length=64)),
                ("manifest", models.JSONField(null=True)),
                ("salt", models.CharField(blank=True, max_length=64)),
                ("instructions", models.TextField(blank=True)),
                ("score_version", models.PositiveIntegerField(default=1)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("locked_at", models.DateTimeField(null=True)),
                ("unblinded_at", models.DateTimeField(null=True)),
                ("closed_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="CheckReport",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("content_hash", models.CharField(max_length=64)),
                ("word_cap", models.PositiveIntegerField()),
                ("recipe", models.TextField()),
                ("arms", models.JSONField()),
                ("result", models.JSONField(null=True)),
                ("computed_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Corpus",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=80, unique=True)),
                ("builtin", models.BooleanField(default=False)),
                ("more_arms", models.JSONField(default=list)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("retired_at", models.DateTimeField(null=True)),
            ],
            options={
                "verbose_name_plural": "corpora",
                "ordering": ("-builtin", "name"),
            },
        ),
        migrations.CreateModel(
            name="CorpusVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("is_current", models.BooleanField(default=True)),
                ("status", models.CharField(max_length=40)),
                ("content_hash", models.CharField(max_length=64)),
                ("history_count", models.PositiveIntegerField(default=0)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="TrialSession",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "purpose",
                    models.CharField(
                        choices=[
                            ("practice", "Practice"),
                            ("preview", "Preview"),
                            ("qualification", "Qualification"),
                            ("study", "Study"),
                        ],
                        default="practice",
                        max_length=13,
                    ),
                ),
                ("opened_at", models.DateTimeField(auto_now_add=True)),
                ("scored_at", models.DateTimeField(null=True)),
                ("revealed_at", models.DateTimeField(null=True)),
                (
                    "ending",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("replaced", "Replaced"),
                            ("closed", "Closed"),
                            ("withdrawn", "Withdrawn"),
                            ("erased", "Erased"),
                        ],
                        max_length=9,
                    ),
                ),
                ("seconds", models.FloatField(default=0)),
                ("clock_from", models.DateTimeField(null=True)),
                ("watched", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(max_length=60, unique=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("chat", "OpenAI-compatible chat"),
                            ("hindsight", "Hindsight"),
                            ("jev", "Jev"),
                            ("arm", "A memory system as an arm, over HTTP"),
                        ],
                        max_length=10,
                    ),
                ),
                ("base_url", models.CharField(blank=True, max_length=500)),
                ("model", models.CharField(blank=True, max_length=200)),
                ("api_key_env", models.CharField(blank=True, max_length=100)),
                ("in_use", models.BooleanField(default=True)),
            ],
            options={
                "ordering": ("name",),
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uuid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("by_command", models.BooleanField()),
                ("task", models.CharField(max_length=10)),
                ("material", models.CharField(db_index=True, max_length=80)),
                ("model_name", models.CharField(max_length=200)),
                ("frozen_hash", models.CharField(max_length=64)),
                ("product", models.JSONField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("cancelled", "Cancelled"),
                            ("finished", "Finished"),
                        ],
                        default="running",
                        max_length=10,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("planned", models.PositiveIntegerField()),
                ("ingestion", models.JSONField(null=True)),
                ("streaks", models.JSONField(default=dict)),
                ("advancing", models.BooleanField(default=False)),
                ("figures_json", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("finished_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="History",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveIntegerField()),
                ("name", models.CharField(max_length=200, verbose_name="id")),
                ("family", models.CharField(max_length=200)),
                ("pair", models.CharField(blank=True, max_length=200)),
                ("kind", models.CharField(blank=True, max_length=200)),
                ("content_hash", models.CharField(max_length=64)),
                ("scorable", models.BooleanField(null=True)),
                ("findings", models.TextField(blank=True)),
            ],
            options={
                "verbose_name_plural": "histories",
                "ordering": ("version_id", "position"),
            },
        ),
        migrations.CreateModel(
            name="Packet",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("arm", models.CharField(max_length=80)),
                ("arm_version", models.CharField(max_length=200)),
                ("word_cap", models.PositiveIntegerField()),
                ("tested", models.BooleanField()),
                ("json", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Participant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("pseudonym", models.CharField(max_length=12)),
                ("label", models.CharField(blank=True, max_length=80)),
                ("invited", models.BooleanField()),
                ("share", models.PositiveIntegerField()),
                ("insider", models.BooleanField(default=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("seated", "Seated"),
                            ("replaced", "Replaced"),
                            ("unqualified", "Unqualified"),
                            ("withdrawn", "Withdrawn"),
                            ("finished", "Finished"),
                            ("closed", "Closed"),
                        ],
                        default="seated",
                        max_length=12,
                    ),
                ),
                ("consent_version", models.CharField(blank=True, max_length=200)),
                ("consented_at", models.DateTimeField(null=True)),
                ("qualified_at", models.DateTimeField(null=True)),
                ("answered", models.PositiveIntegerField(default=0)),
                ("seconds", models.FloatField(default=0)),
                ("last_answer", models.DateTimeField(null=True)),
                ("position", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="PublicPart",
            fields=[
                ("hash", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("json", models.TextField()),
                ("outline_json", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Pulse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="RecallSuite",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=80, unique=True)),
                ("json", models.TextField()),
                ("case_count", models.PositiveIntegerField()),
            ],
            options={
                "ordering": ("name",),
            },
        ),
        migrations.CreateModel(
            name="Seat",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("size", models.PositiveIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Slot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="UploadedArm",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=60, unique=True)),
                ("version", models.PositiveIntegerField(default=1)),
            ],
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Designates that this user has all permissions without explicitly assigning them.",
                        verbose_name="superuser status",
                    ),
                ),
                (
                    "username",
                    models.CharField(
                        error_messages={"unique": "A user with that username already exists."},
                        help_text="Required. 150 characters or fewer. Letters, digits and @/./+/-/_ only.",
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                        verbose_name="username",
                    ),
                ),
                ("first_name", models.CharField(blank=True, max_length=150, verbose_name="first name")),
                ("last_name", models.CharField(blank=True, max_length=150, verbose_name="last name")),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="email address")),
                (
                    "is_staff",
                    models.BooleanField(
                        default=False,
                        help_text="Designates whether the user can log into this admin site.",
                        verbose_name="staff status",
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Designates whether this user should be treated as active. Unselect this instead of deleting accounts.",
                        verbose_name="active",
                    ),
                ),
                ("date_joined", models.DateTimeField(default=django.utils.timezone.now, verbose_name="date joined")),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            options={
                "verbose_name": "person",
                "verbose_name_plural": "people",
            },
            managers=[
                ("objects", django.contrib.auth.models.UserManager()),
            ],
        ),
        migrations.CreateModel(
            name="CorrectedPart",
            fields=[
                (
                    "amendment",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="trials.amendment",
                    ),
                ),
                ("json", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Analysis",
            fields=[
                (
                    "study",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="trials.study",
                    ),
                ),
                ("basis", models.CharField(max_length=80)),
                ("result", models.JSONField()),
                ("cells", models.JSONField()),
                ("choices", models.JSONField()),
                ("computed_at", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="Bundle",
            fields=[
                (
                    "study",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="trials.study",
                    ),
                ),
                ("content", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="study",
            name="owner",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="amendment",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="amendments", to="trials.study"
            ),
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("label", models.CharField(blank=True, max_length=80)),
                ("hint", models.CharField(max_length=12)),
                ("secret_hash", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tokens", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "verbose_name": "API token",
            },
        ),
        migrations.CreateModel(
            name="CheckBatch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("history_ids", models.JSONField()),
                ("tally", models.JSONField(null=True)),
                (
                    "report",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="batches", to="trials.checkreport"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="study",
            name="corpus",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.corpus"),
        ),
        migrations.AddField(
            model_name="corpus",
            name="coordinators",
            field=models.ManyToManyField(blank=True, related_name="granted_corpora", to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name="study",
            name="version",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.corpusversion"
            ),
        ),
        migrations.AddField(
            model_name="corpusversion",
            name="corpus",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="versions", to="trials.corpus"
            ),
        ),
        migrations.AddField(
            model_name="checkreport",
            name="version",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="reports", to="trials.corpusversion"
            ),
        ),
        migrations.CreateModel(
            name="Draft",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="trials.trialsession",
                    ),
                ),
                ("text", trials.models.fields.ExactTextField()),
                ("revision", models.PositiveIntegerField()),
            ],
        ),
        migrations.AddField(
            model_name="trialsession",
            name="reader",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="trialsession",
            name="study",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.study"
            ),
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(auto_now_add=True)),
                ("action", models.CharField(max_length=40)),
                ("subject", models.CharField(db_index=True, max_length=200)),
                ("detail", models.TextField(blank=True)),
                (
                    "actor",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "log entry",
                "verbose_name_plural": "log",
            },
        ),
        migrations.CreateModel(
            name="Exposure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("public_hash", models.CharField(max_length=64)),
                (
                    "road",
                    models.CharField(
                        choices=[
                            ("served", "Served"),
                            ("reveal", "Reveal"),
                            ("bench", "Bench"),
                            ("export", "Export"),
                            ("upload", "Upload"),
                            ("admin", "Admin"),
                            ("audit", "Audit"),
                            ("results", "Results"),
                            ("bundle", "Bundle"),
                            ("earlier_text", "Before an edit"),
                        ],
                        max_length=16,
                    ),
                ),
                ("first_at", models.DateTimeField(auto_now_add=True)),
                (
                    "session",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="trials.trialsession",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FrozenRun",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="trials.run",
                    ),
                ),
                ("json", models.TextField()),
                ("earlier_runs", models.JSONField()),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="owner",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="study",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="run", to="trials.study"
            ),
        ),
        migrations.CreateModel(
            name="Generation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=80)),
                ("families", models.PositiveIntegerField()),
                ("messages", models.PositiveIntegerField()),
                ("seed", models.CharField(max_length=200)),
                (
                    "seed_known_to",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SealedPart",
            fields=[
                (
                    "history",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="trials.history",
                    ),
                ),
                ("json", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="trialsession",
            name="history",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.history"),
        ),
        migrations.AddField(
            model_name="history",
            name="version",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="histories",
                to="trials.corpusversion",
            ),
        ),
        migrations.CreateModel(
            name="Cell",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("qualifying", models.BooleanField(default=False)),
                ("known_to_all", models.BooleanField()),
                ("answers", models.PositiveIntegerField(default=0)),
                (
                    "study",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="cells",
                        to="trials.study",
                    ),
                ),
                (
                    "history",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.history"
                    ),
                ),
                (
                    "packet",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="trials.packet",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="amendment",
            name="history",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.history"
            ),
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("kind", models.CharField(max_length=40)),
                ("target", models.BigIntegerField()),
                ("subject", models.CharField(db_index=True, max_length=100)),
                (
                    "status",
                    models.CharField(
                        choices=[("queued", "Queued"), ("running", "Running"), ("done", "Done"), ("failed", "Failed")],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("steps_done", models.PositiveIntegerField(default=0)),
                ("steps", models.PositiveIntegerField(default=1)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("lease_until", models.DateTimeField(db_index=True, null=True)),
                ("error", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("lease_until__isnull", False), ("status__in", ["queued", "running"])),
                            models.Q(("lease_until__isnull", True), ("status__in", ["done", "failed"])),
                            _connector="OR",
                        ),
                        name="unfinished_job_has_lease",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Mark",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("family", models.CharField(max_length=200)),
                ("reader", models.CharField(max_length=12)),
                ("arm", models.CharField(max_length=80)),
                ("exposed", models.BooleanField()),
                ("decision_id", models.CharField(max_length=200)),
                ("is_target", models.BooleanField()),
                ("expected", models.CharField(max_length=6)),
                ("given", models.CharField(blank=True, max_length=6)),
                ("failure_bits", models.PositiveSmallIntegerField()),
                ("cause", models.CharField(blank=True, max_length=10)),
                ("stance", models.CharField(max_length=16)),
                (
                    "cell",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.cell"
                    ),
                ),
                (
                    "corpus",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="trials.corpus",
                    ),
                ),
                (
                    "history",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="trials.history",
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="trials.study",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tag", models.CharField(blank=True, max_length=40)),
                ("text", models.TextField(blank=True)),
                ("at", models.DateTimeField(auto_now_add=True)),
                (
                    "author",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "mark",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="notes", to="trials.mark"
                    ),
                ),
            ],
            options={
                "ordering": ("pk",),
            },
        ),
        migrations.AddField(
            model_name="trialsession",
            name="packet",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.packet"
            ),
        ),
        migrations.AddField(
            model_name="trialsession",
            name="participant",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="sessions", to="trials.participant"
            ),
        ),
        migrations.AddField(
            model_name="participant",
            name="study",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="participants",
                to="trials.study",
            ),
        ),
        migrations.AddField(
            model_name="participant",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.CreateModel(
            name="Problem",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", trials.models.fields.ExactTextField()),
                ("at", models.DateTimeField(auto_now_add=True)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.trialsession"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="packet",
            name="public",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.publicpart"
            ),
        ),
        migrations.AddField(
            model_name="history",
            name="public",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.publicpart"
            ),
        ),
        migrations.CreateModel(
            name="Ruling",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "verdict",
                    models.CharField(
                        choices=[
                            ("reader_error", "reader error"),
                            ("ambiguous", "ambiguous"),
                            ("key_wrong", "key wrong"),
                        ],
                        max_length=12,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("at", models.DateTimeField(auto_now_add=True)),
                (
                    "author",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "cell",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="rulings", to="trials.cell"
                    ),
                ),
            ],
            options={
                "ordering": ("pk",),
            },
        ),
        migrations.AddField(
            model_name="trialsession",
            name="seat",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="sessions", to="trials.seat"
            ),
        ),
        migrations.AddField(
            model_name="seat",
            name="study",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="seats", to="trials.study"
            ),
        ),
        migrations.AddField(
            model_name="participant",
            name="seat",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="participants", to="trials.seat"
            ),
        ),
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("secret_hash", models.CharField(max_length=64, unique=True)),
                ("is_invite", models.BooleanField(default=False)),
                ("expires_at", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="trialsession",
            name="slot",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="trials.slot",
            ),
        ),
        migrations.AddField(
            model_name="slot",
            name="cell",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.cell"),
        ),
        migrations.AddField(
            model_name="slot",
            name="seat",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="slots", to="trials.seat"
            ),
        ),
        migrations.CreateModel(
            name="RunTrial",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveIntegerField()),
                ("row", models.CharField(max_length=200)),
                ("row_number", models.PositiveIntegerField()),
                ("column", models.CharField(max_length=80)),
                ("repeat", models.PositiveSmallIntegerField()),
                ("taken", models.BooleanField(default=False)),
                ("disposition", models.CharField(blank=True, max_length=8)),
                ("success", models.BooleanField(default=False)),
                ("result_json", models.TextField(blank=True)),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="trials",
                        to="trials.run",
                    ),
                ),
                (
                    "slot",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="trials.slot",
                    ),
                ),
            ],
            options={
                "ordering": ("position",),
            },
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("answer", trials.models.fields.ExactTextField()),
                ("result", models.JSONField()),
                ("scorer_version", models.PositiveSmallIntegerField()),
                ("after_reveal", models.BooleanField()),
                ("final", models.BooleanField()),
                ("exposed", models.BooleanField()),
                ("absence", models.CharField(blank=True, max_length=8)),
                ("submitted_at", models.DateTimeField(auto_now_add=True)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="submissions",
                        to="trials.trialsession",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rescore",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField()),
                ("result", models.JSONField()),
                (
                    "submission",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="trials.submission",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="mark",
            name="submission",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="trials.submission"
            ),
        ),
        migrations.CreateModel(
            name="UploadedPacket",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("positions", models.JSONField()),
                (
                    "arm",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="packets",
                        to="trials.uploadedarm",
                    ),
                ),
                (
                    "public",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="trials.publicpart",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="MarkTotal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("arm", models.CharField(max_length=80)),
                ("kind", models.CharField(max_length=200)),
                ("exposed", models.BooleanField()),
                ("excluded", models.BooleanField()),
                ("is_target", models.BooleanField()),
                ("expected", models.CharField(max_length=6)),
                ("given", models.CharField(max_length=6)),
                ("failure_bits", models.PositiveSmallIntegerField()),
                ("cause", models.CharField(max_length=10)),
                ("weight", models.PositiveIntegerField()),
                (
                    "analysis",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="totals", to="trials.analysis"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CellTotal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                ("arm", models.CharField(max_length=80)),
                ("excluded", models.BooleanField()),
                ("answers", models.PositiveIntegerField()),
                ("stances", models.PositiveIntegerField()),
                ("failed", models.PositiveIntegerField()),
                ("unsupported", models.PositiveIntegerField()),
                (
                    "cell",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.cell"
                    ),
                ),
                (
                    "analysis",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="trials.analysis"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="study",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("closed_at", None), ("lock_hash", ""), ("locked_at", None), ("status", "DESIGN")),
                    models.Q(
                        ("closed_at", None),
                        ("locked_at__isnull", False),
                        ("status", "LOCKED"),
                        ("version__isnull", False),
                    ),
                    models.Q(
                        ("closed_at__isnull", False),
                        ("locked_at__isnull", False),
                        ("status", "CLOSED"),
                        ("version__isnull", False),
                    ),
                    _connector="OR",
                ),
                name="study_status_has_its_times",
            ),
        ),
        migrations.AddConstraint(
            model_name="corpusversion",
            constraint=models.UniqueConstraint(fields=("corpus", "number"), name="version_number_once"),
        ),
        migrations.AddConstraint(
            model_name="corpusversion",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_current", True)), fields=("corpus",), name="one_current_version"
            ),
        ),
        migrations.AddConstraint(
            model_name="checkreport",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("computed_at__isnull", True), ("result__isnull", True)),
                    models.Q(("computed_at__isnull", False), ("result__isnull", False)),
                    _connector="OR",
                ),
                name="report_result_has_time",
            ),
        ),
        migrations.AddIndex(
            model_name="exposure",
            index=models.Index(fields=["public_hash", "user"], name="trials_expo_public__e328bf_idx"),
        ),
        migrations.AddConstraint(
            model_name="exposure",
            constraint=models.UniqueConstraint(
                condition=models.Q(("session", None)), fields=("user", "public_hash", "road"), name="exposure_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("finished_at__isnull", False),
                        ("status", "finished"),
                        models.Q(("figures_json", ""), _negated=True),
                    ),
                    models.Q(
                        models.Q(("status", "finished"), _negated=True), ("figures_json", ""), ("finished_at", None)
                    ),
                    _connector="OR",
                ),
                name="only_a_finished_run_has_figures",
            ),
        ),
        migrations.AddConstraint(
            model_name="amendment",
            constraint=models.UniqueConstraint(fields=("study", "score_version"), name="score_version_once"),
        ),
        migrations.AddConstraint(
            model_name="amendment",
            constraint=models.UniqueConstraint(
                condition=models.Q(("kind", "exclusion")), fields=("study", "history"), name="excluded_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="cell",
            constraint=models.UniqueConstraint(fields=("study", "history", "packet", "qualifying"), name="cell_once"),
        ),
        migrations.AddConstraint(
            model_name="packet",
            constraint=models.UniqueConstraint(fields=("public", "arm", "arm_version", "word_cap"), name="packet_once"),
        ),
        migrations.AddIndex(
            model_name="history",
            index=models.Index(fields=["version", "pair"], name="trials_hist_version_bea814_idx"),
        ),
        migrations.AddIndex(
            model_name="history",
            index=models.Index(fields=["version", "position"], name="trials_hist_version_4850b4_idx"),
        ),
        migrations.AddConstraint(
            model_name="history",
            constraint=models.UniqueConstraint(fields=("version", "name"), name="history_id_once"),
        ),
        migrations.AddConstraint(
            model_name="seat",
            constraint=models.UniqueConstraint(fields=("study", "number"), name="seat_number_once"),
        ),
        migrations.AddConstraint(
            model_name="participant",
            constraint=models.UniqueConstraint(fields=("study", "user"), name="one_seat_a_person"),
        ),
        migrations.AddConstraint(
            model_name="participant",
            constraint=models.UniqueConstraint(fields=("study", "pseudonym"), name="pseudonym_once"),
        ),
        migrations.AddConstraint(
            model_name="participant",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "seated")), fields=("seat",), name="one_person_a_seat"
            ),
        ),
        migrations.AddIndex(
            model_name="trialsession",
            index=models.Index(fields=["reader", "opened_at"], name="trials_tria_reader__c3026f_idx"),
        ),
        migrations.AddConstraint(
            model_name="trialsession",
            constraint=models.CheckConstraint(
                condition=models.Q(("revealed_at__isnull", True), ("scored_at__isnull", False), _connector="OR"),
                name="no_reveal_before_a_score",
            ),
        ),
        migrations.AddConstraint(
            model_name="trialsession",
            constraint=models.CheckConstraint(
                condition=models.Q(("ending", ""), ("scored_at", None), _connector="OR"), name="scored_or_ended"
            ),
        ),
        migrations.AddConstraint(
            model_name="trialsession",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("participant__isnull", False),
                        ("purpose", "study"),
                        ("seat__isnull", False),
                        ("slot__isnull", False),
                    ),
                    models.Q(models.Q(("purpose", "study"), _negated=True), ("slot", None)),
                    _connector="OR",
                ),
                name="only_a_study_trial_has_a_slot",
            ),
        ),
        migrations.AddConstraint(
            model_name="trialsession",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ending", ""), ("scored_at", None)), fields=("seat",), name="one_open_trial_a_seat"
            ),
        ),
        migrations.AddConstraint(
            model_name="trialsession",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ending", "")), fields=("slot",), name="one_result_a_slot"
            ),
        ),
        migrations.AddConstraint(
            model_name="slot",
            constraint=models.UniqueConstraint(fields=("seat", "position"), name="slot_position_once"),
        ),
        migrations.AddIndex(
            model_name="runtrial",
            index=models.Index(
                condition=models.Q(("disposition", "")), fields=["run", "position"], name="trials_to_run"
            ),
        ),
        migrations.AddIndex(
            model_name="runtrial",
            index=models.Index(condition=models.Q(("taken", True)), fields=["run"], name="trials_in_hand"),
        ),
        migrations.AddConstraint(
            model_name="runtrial",
            constraint=models.UniqueConstraint(fields=("run", "position"), name="trial_position_once"),
        ),
        migrations.AddConstraint(
            model_name="runtrial",
            constraint=models.UniqueConstraint(
                fields=("run", "row_number", "column", "repeat"), name="one_row_a_planned_trial"
            ),
        ),
        migrations.AddConstraint(
            model_name="submission",
            constraint=models.UniqueConstraint(
                condition=models.Q(("final", True)), fields=("session",), name="one_final_submission"
            ),
        ),
        migrations.AddConstraint(
            model_name="rescore",
            constraint=models.UniqueConstraint(fields=("submission", "version"), name="rescore_once"),
        ),
        migrations.AddIndex(
            model_name="mark",
            index=models.Index(fields=["study", "id"], name="trials_mark_study_i_9926fb_idx"),
        ),
        migrations.AddIndex(
            model_name="mark",
            index=models.Index(fields=["study", "reader", "id"], name="trials_mark_study_i_65ac11_idx"),
        ),
        migrations.AddIndex(
            model_name="mark",
            index=models.Index(fields=["study", "family", "id"], name="trials_mark_study_i_3c825a_idx"),
        ),
        migrations.AddIndex(
            model_name="mark",
            index=models.Index(condition=models.Q(("study", None)), fields=["corpus", "id"], name="practice_marks"),
        ),
        migrations.AddConstraint(
            model_name="uploadedpacket",
            constraint=models.UniqueConstraint(fields=("arm", "public"), name="uploaded_packet_once"),
        ),
    ]
