"""Makes the table of participants, with the rows of `review.Credit`, which it replaces."""

import django.db.models.deletion
from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def copy_credits(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    columns = "plan_id, account_id, part"
    editor.execute(f"INSERT INTO audit_participant ({columns}) SELECT {columns} FROM review_credit")
    # PostgreSQL drops no table whose deferred checks are still pending in this transaction.
    editor.connection.check_constraints(["review_credit"])


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("plans", "0001_initial"),
        ("review", "0002_credit_inherited_authors"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Participant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("part", models.CharField(max_length=8)),
                (
                    "account",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "plan",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="plans.plan"),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("account", "part", "plan"), name="one_participant_for_a_part")
                ],
            },
        ),
        migrations.RunPython(copy_credits),
    ]
