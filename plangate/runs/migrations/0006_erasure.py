import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

from plangate.common.append_only import erasable

_IS_EMPTIED = "NEW.text = '' AND NEW.hash = '' AND NEW.run_id = OLD.run_id AND NEW.seq = OLD.seq"
_HAS_TOMBSTONE = "EXISTS (SELECT 1 FROM plans_tombstonetext WHERE run_id = OLD.run_id)"


class Migration(migrations.Migration):
    dependencies = [
        ("plans", "0005_erasure"),
        ("runs", "0005_waits_and_item_counts"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="lookup",
            name="artifacts",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="lookup",
            name="erased_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="lookup",
            name="erased_by",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="lookup",
            name="erasure_reason",
            field=models.TextField(db_default="", default=""),
        ),
        erasable("runs_batch", "update", f"{_IS_EMPTIED} AND {_HAS_TOMBSTONE}"),
    ]
