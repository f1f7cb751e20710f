"""What a command does before it touches an install's data."""

import os

import django

from plangate.site.migrating import migrate


def load_django() -> None:
    """Loads Django's settings and apps. Models can be imported only after this."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "plangate.site.settings"
    django.setup()


def set_up() -> None:
    """Loads Django, and creates or migrates the tables."""
    load_django()
    migrate()
