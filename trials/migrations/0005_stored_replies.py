from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("trials", "0004_suite_notices")]
    operations = [
        migrations.CreateModel(
            "StoredReply",
            [
                ("request_hash", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("user", models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")),
                ("encrypted", models.BinaryField(default=b"")),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
        )
    ]
