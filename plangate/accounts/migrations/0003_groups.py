from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_sessions_and_invitations"),
    ]

    operations = [
        migrations.AddField(
            model_name="account",
            name="assigned_groups",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="account",
            name="claimed_groups",
            field=models.JSONField(db_default=[], default=list),
        ),
    ]
