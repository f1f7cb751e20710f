import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

from plangate.common.append_only import append_only, erasable

_HAS_TOMBSTONE = "EXISTS (SELECT 1 FROM plans_tombstonetext WHERE plan_id = OLD.plan_id)"


class Migration(migrations.Migration):
    dependencies = [
        ("plans", "0004_rules"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="TombstoneText",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("run_id", models.BigIntegerField(null=True, unique=True)),
                ("text", models.TextField()),
            ],
        ),
        migrations.RemoveIndex(
            model_name="plan",
            name="plans_waiting",
        ),
        migrations.AddField(
            model_name="plan",
            name="is_erased",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("state", "reviewable")),
                fields=["state", "ballot", "author", "state_since", "id", "family", "revision", "parent", "is_erased"],
                name="plans_waiting",
            ),
        ),
        migrations.AddField(
            model_name="tombstonetext",
            name="plan",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.PROTECT, related_name="tombstone", to="plans.plan"
            ),
        ),
        append_only("plans_tombstonetext"),
        erasable("plans_planrecord", "delete", _HAS_TOMBSTONE),
        erasable("plans_frozentext", "delete", _HAS_TOMBSTONE),
    ]
