"""Throwaway PostgreSQL and Redis servers on the loopback address."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg


class NotInstalled(Exception):
    pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, what, seconds=30):
    """Polls for something that another process or thread does, and gives the first true result."""
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > give_up:
            raise TimeoutError(f"{what} did not happen within {seconds} s")
        time.sleep(0.01)
    return result


def _postgres_programs():
    if initdb := shutil.which("initdb"):
        return Path(initdb).parent
    if installed := list(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return max(installed, key=lambda initdb: float(initdb.parts[-3])).parent
    raise NotInstalled("PostgreSQL is missing: apt install postgresql")


class Postgres:
    def __init__(self):
        self.programs = _postgres_programs()
        self.folder, self.port = tempfile.mkdtemp(prefix="plangate-postgres-"), free_port()
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)

    def __enter__(self):
        self._run("initdb", "--pgdata=data", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories='' -c max_connections=200"
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", f"--options={options}")

    def crash(self):
        self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self, template=None):
        """The URL of a new database: empty, or a copy of the one at the URL `template`."""
        name = f"plangate_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {(template or 'template1').rpartition('/')[2]}")
        return self.url(name)


class Redis:
    def __init__(self):
        if not shutil.which("redis-server"):
            raise NotInstalled("Redis is missing: apt install redis-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()

    def start(self):
        """Always comes back empty."""
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(lambda: listens(self.port), "Redis starting")

    def crash(self):
        self.process.kill()
        self.process.wait()
