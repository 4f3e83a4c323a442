from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("trials", "0018_packets_for_each_run"),
    ]

    operations = [
        migrations.AddField(model_name="draft", name="version", field=models.JSONField(null=True)),
    ]
