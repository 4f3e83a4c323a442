from django.db import migrations, models


class Migration(migrations.Migration):
    """Only names in the code change. The tables and their columns stay as they are."""

    dependencies = [("trials", "0008_run_analyses")]
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("mark", "trials_mark"),
                migrations.AlterModelTable("marktotal", "trials_marktotal"),
                migrations.RenameModel("Mark", "AuditRow"),
                migrations.RenameModel("MarkTotal", "AuditTotal"),
                migrations.RenameField("note", "mark", "row"),
                migrations.AlterField(
                    "note",
                    "row",
                    models.ForeignKey("trials.auditrow", models.CASCADE, related_name="notes", db_column="mark_id"),
                ),
            ]
        )
    ]
