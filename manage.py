#!/usr/bin/env python
"""Django's management commands, against the install that PLANGATE_HOME and DATABASE_URL name."""

import os
import sys

from django.core.management import execute_from_command_line

from plangate.common.errors import Refusal

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "plangate.site.settings")
    try:
        execute_from_command_line(sys.argv)
    except Refusal as refusal:
        sys.exit(f"Error: {refusal.message}\n{refusal.fix}")
