from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("trials", "0002_permanent_rows")]
    operations = [migrations.AddField("corpus", "staged_until", models.DateTimeField(null=True))]
