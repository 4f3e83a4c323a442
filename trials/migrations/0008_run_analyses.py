from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("trials", "0007_runners")]
    operations = [
        migrations.CreateModel(
            "RunAnalysis",
            [
                (
                    "run",
                    models.OneToOneField(
                        "trials.run", models.PROTECT, primary_key=True, related_name="+", serialize=False
                    ),
                ),
                ("figures_json", models.TextField()),
                ("bundle", models.BinaryField()),
            ],
        )
    ]
