import os
import subprocess
import sys


def pytest_says(folder, **env):
    """Runs a pytest of its own there, as in the project of someone who writes tools."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("DJANGO_", "PYTEST_"))}
    command = [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", "-p", "pytest_django.plugin"]
    # Of this suite's plugins only Django's could get in the way, and loading the others takes most of the time.
    inherited["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return subprocess.run(command, cwd=folder, env=inherited | env, text=True, stdout=subprocess.PIPE).stdout
