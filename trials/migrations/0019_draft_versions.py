from django.db import migrations, models


def give_versions(apps, editor):
    """The edits that a draft has had so far count as those of one page, which has no name."""
    drafts = apps.get_model("trials", "Draft").objects
    for revision in list(drafts.values_list("revision", flat=True).distinct()):
        drafts.filter(revision=revision).update(version={"": revision})


class Migration(migrations.Migration):
    dependencies = [
        ("trials", "0018_packets_for_each_run"),
    ]

    operations = [
        migrations.AddField(model_name="draft", name="version", field=models.JSONField(default=dict)),
        migrations.RunPython(give_versions, migrations.RunPython.noop),
        # With a default, the column can be put back.
        migrations.AlterField(model_name="draft", name="revision", field=models.PositiveIntegerField(default=0)),
        migrations.RemoveField(model_name="draft", name="revision"),
    ]
