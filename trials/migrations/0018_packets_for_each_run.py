from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("trials", "0017_integrity"),
    ]

    operations = [
        migrations.CreateModel(
            name="MemoryLease",
            fields=[
                ("memory", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("subject", models.CharField(max_length=80)),
                ("holder", models.UUIDField()),
                ("until", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="corpus",
            name="check_round",
            field=models.PositiveIntegerField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="has_cached_packets",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="learned",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="use_cache",
            field=models.BooleanField(null=True),
        ),
    ]
