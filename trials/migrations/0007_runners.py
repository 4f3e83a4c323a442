from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("trials", "0006_names_and_sign_outs")]
    operations = [migrations.AddField("run", "runner", models.UUIDField(null=True))]
