import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

from plangate.common.append_only import append_only


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("plans", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="WorkerSeen",
            fields=[
                ("name", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("started_at", models.DateTimeField(db_index=True)),
                ("outcome", models.CharField(db_default="running", max_length=10)),
                ("stop_kind", models.CharField(db_default="", max_length=24)),
                ("stopped_at", models.DateTimeField(null=True)),
                ("needs_person", models.BooleanField(db_default=False)),
                ("handled_failures", models.PositiveIntegerField(db_default=0)),
                ("skipped", models.PositiveIntegerField(db_default=0)),
                ("tools", models.TextField(db_default="")),
                ("seal", models.CharField(db_default="", max_length=128)),
                ("holder", models.CharField(db_default="", max_length=32)),
                ("due_at", models.FloatField(null=True)),
                (
                    "plan",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="run", to="plans.plan"
                    ),
                ),
                (
                    "started_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.PositiveIntegerField()),
                ("text", models.TextField()),
                ("hash", models.CharField(max_length=64)),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="batches",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="run_due"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("needs_person", True)), fields=["stopped_at"], name="run_needs_person"
            ),
        ),
        append_only("runs_batch"),
    ]
