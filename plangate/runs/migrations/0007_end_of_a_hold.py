from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0006_erasure"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="held_until",
            field=models.DateTimeField(null=True),
        ),
    ]
