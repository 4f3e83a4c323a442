from typing import Any
from unicodedata import normalize

from django.db import migrations, models


def fold_names(apps: Any, editor: Any) -> None:
    """Of two people whose names fold alike, the earlier gets the folded name."""
    people = apps.get_model("trials", "User").objects
    taken = set()
    for pk, username in people.order_by("pk").values_list("pk", "username"):
        folded = normalize("NFKC", normalize("NFKC", username).casefold()).strip()
        if folded not in taken:
            taken.add(folded)
            people.filter(pk=pk).update(folded_name=folded)


class Migration(migrations.Migration):
    dependencies = [("trials", "0005_stored_replies")]
    operations = [
        migrations.AlterModelManagers("user", []),
        migrations.AddField("user", "signed_out_at", models.DateTimeField(null=True, editable=False)),
        migrations.AddField("user", "folded_name", models.TextField(null=True, unique=True, editable=False)),
        migrations.RunPython(fold_names, migrations.RunPython.noop),
    ]
