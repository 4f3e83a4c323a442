import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("trials", "0014_conversations"),
    ]

    operations = [
        migrations.AddField(
            model_name="runanalysis",
            name="rest",
            field=models.UUIDField(null=True),
        ),
        migrations.CreateModel(
            name="BundlePart",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("attempt", models.UUIDField()),
                ("data", models.BinaryField()),
                (
                    "run",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="trials.run"),
                ),
            ],
        ),
    ]
