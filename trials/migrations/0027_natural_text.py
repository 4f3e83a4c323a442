"""Stores how a corpus was made, the chat that is to be woven into one, and rewordings that are under way."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("trials", "0026_deleting"),
    ]

    operations = [
        migrations.AddField(
            model_name="corpusversion",
            name="origin_json",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="generation",
            name="background_share",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="generation",
            name="chat_json",
            field=models.TextField(null=True),
        ),
        migrations.CreateModel(
            name="Twin",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("public_hash", models.CharField(max_length=64)),
                ("twin_hash", models.CharField(max_length=64)),
            ],
            options={"constraints": [models.UniqueConstraint(fields=("public_hash", "twin_hash"), name="twin_once")]},
        ),
        migrations.CreateModel(
            name="RewordingOrder",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("content_hash", models.CharField(max_length=64)),
                ("name", models.CharField(max_length=80)),
                ("models_json", models.TextField()),
                ("problem", models.TextField(blank=True)),
                (
                    "corpus",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="rewording", to="trials.corpus"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RewordingReply",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("json", models.TextField()),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="replies", to="trials.rewordingorder"
                    ),
                ),
            ],
        ),
    ]
