"""A throwaway PgBouncer in transaction mode, in front of a throwaway PostgreSQL."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.programs import NotInstalled, free_port, listens, wait_for

# Round robin moves a client from one server connection to another as often as it can.
_CONFIGURATION = """
[databases]
* = host=127.0.0.1 port={server_port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {size}
server_round_robin = 1
"""


class PgBouncer:
    def __init__(self, postgres, size=3):
        self.program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self.program:
            raise NotInstalled("PgBouncer is missing: apt install pgbouncer")
        self.postgres, self.port = postgres, free_port()
        self.file = Path(postgres.folder) / f"pgbouncer-{self.port}.ini"
        self.file.write_text(_CONFIGURATION.format(server_port=postgres.port, port=self.port, size=size))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()

    def start(self):
        self.process = subprocess.Popen([self.program, "--quiet", self.file], user=self.postgres.user)
        wait_for(lambda: listens(self.port), "PgBouncer starting")

    def crash(self):
        self.process.kill()
        self.process.wait()

    def new_database(self):
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{self.port}/")
