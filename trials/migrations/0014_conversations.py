from django.db import migrations, models

from trials.migrations._triggers import refuse


class Migration(migrations.Migration):
    dependencies = [
        ("trials", "0013_experiments"),
    ]

    operations = [
        migrations.CreateModel(
            name="Transcript",
            fields=[
                ("hash", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("packed", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="recallsuite",
            name="conversation_count",
            field=models.PositiveIntegerField(null=True),
        ),
        refuse("trials_transcript", "UPDATE"),
    ]
