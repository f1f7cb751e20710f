import django.db.models.deletion
from django.db import migrations, models

import plangate.notices.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("plans", "0008_inbox_indexes"),
    ]

    operations = [
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("message_id", models.CharField(default=plangate.notices.models.new_message_id, max_length=36)),
                ("event", models.CharField(max_length=16)),
                ("at", models.DateTimeField()),
                ("path", models.TextField()),
                ("content", models.TextField()),
                ("receiver", models.CharField(max_length=32)),
                ("place", models.TextField()),
                ("queued_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("leased_until", models.DateTimeField(null=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("error", models.TextField(default="")),
                ("was_refused", models.BooleanField(default=False)),
                (
                    "plan",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="plans.plan",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["receiver", "due_at", "id"], name="delivery_due"),
                    models.Index(fields=["plan", "receiver"], name="delivery_order"),
                    models.Index(
                        condition=models.Q(("leased_until__isnull", False)), fields=["receiver"], name="delivery_leased"
                    ),
                ],
            },
        ),
    ]
