"""MCP servers that others publish, at fixed versions. Their package managers fetch them."""

import json
import os
import re
import shutil

import pytest

GIT_SERVER = ["uvx", "mcp-server-git==2026.10.19"]
FILE_SERVER = ["npx", "--yes", "@modelcontextprotocol/server-filesystem@2026.8.31"]

_INSTALL = {"uvx": "pip install uv", "npx": "apt install npm"}
_REACHES_A_REGISTRY = re.compile(r"UV_(?!RUN)|NPM_CONFIG_|SSL_CERT_|NODE_EXTRA_CA|PYENV_|(HTTPS?|NO)_PROXY", re.I)


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is missing: {_INSTALL[program]}")


def registry_settings():
    """Lines for a server's table: the time and the variables that its first download needs."""
    env = [f"env.{name} = {json.dumps(os.environ[name])}\n" for name in os.environ if _REACHES_A_REGISTRY.match(name)]
    return "".join(["start_seconds = 100\n", *env])


def declared(name, command):
    require(command[0])
    return f"[mcp.{name}]\ncommand = {json.dumps(command)}\n{registry_settings()}"
