"""What a command does before it touches an install's data."""

import os

import django

from plangate.site.migrating import migrate


def set_up() -> None:
    """Loads Django, and creates or migrates the tables."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "plangate.site.settings"
    django.setup()
    migrate()
