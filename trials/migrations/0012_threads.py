import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("trials", "0011_own_words"),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredThread",
            fields=[
                ("hash", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("json", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="corpusversion",
            name="style",
            field=models.CharField(default="labelled", max_length=10),
        ),
        migrations.AddField(
            model_name="generation",
            name="style",
            field=models.CharField(default="labelled", max_length=10),
        ),
        migrations.AddField(
            model_name="history",
            name="thread_name",
            field=models.CharField(max_length=200, null=True, verbose_name="thread"),
        ),
        migrations.AddIndex(
            model_name="history",
            index=models.Index(fields=["version", "family"], name="trials_hist_version_0cbd31_idx"),
        ),
        migrations.AddField(
            model_name="publicpart",
            name="thread",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.storedthread"
            ),
        ),
    ]
