from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("trials", "0003_staged_corpora")]
    operations = [migrations.AddField("recallsuite", "notices", models.JSONField(default=list))]
