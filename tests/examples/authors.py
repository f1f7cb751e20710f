import os
import subprocess
import sys


def pytest_says(folder, **env):
    """Runs a pytest of its own there, as in the project of someone who writes tools."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("DJANGO_", "PYTEST_"))}
    command = [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider"]
    return subprocess.run(command, cwd=folder, env=inherited | env, text=True, stdout=subprocess.PIPE).stdout
