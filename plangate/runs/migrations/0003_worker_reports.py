"""Lets a worker report more than that it is alive. Stored rows become those of workers that have gone."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_double_effects_and_waiting_runs")]

    operations = [
        migrations.AlterField("workerseen", "name", models.TextField(primary_key=True, serialize=False)),
        migrations.RenameField("workerseen", "at", "alive_until"),
        migrations.AddField("workerseen", "report", models.TextField(db_default="{}")),
    ]
