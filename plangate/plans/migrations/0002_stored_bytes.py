from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_BYTES = {"sqlite": "length(CAST(text AS BLOB))", "postgresql": "octet_length(text)"}


def measure_plans(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    sums = (
        f"(SELECT coalesce(sum({_BYTES[editor.connection.vendor]}), 0) FROM {table} WHERE plan_id = plans_plan.id)"
        for table in ("plans_planrecord", "plans_frozentext")
    )
    editor.execute(f"UPDATE plans_plan SET stored_bytes = {' + '.join(sums)}")


class Migration(migrations.Migration):
    dependencies = [("plans", "0001_initial")]

    operations = [
        migrations.AddField("plan", "stored_bytes", models.PositiveBigIntegerField(default=0)),
        migrations.AddIndex(
            "plan",
            models.Index(
                fields=["author", "state", "stored_bytes"], condition=models.Q(has_run=False), name="plans_in_quota"
            ),
        ),
        migrations.RunPython(measure_plans),
    ]
