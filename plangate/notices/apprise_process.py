"""Sends one notice through Apprise, in a child process that has a bounded size and life.

Apprise reads a service's whole answer, and its timeout leaves the reading thread running. It has no setting for either.
"""

import json
import logging
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from plangate.common.limits import MIB

if TYPE_CHECKING:
    from apprise import Apprise

logger = logging.getLogger(__name__)

_MOST_BYTES = 256 * MIB
_NICENESS = 5


def services_for(url: str) -> "Apprise":
    """It is empty if Apprise can't use the URL."""
    from apprise import Apprise, AppriseAsset

    services = Apprise(asset=AppriseAsset(http_redirects=False))
    services.add(url)
    return services


def notify(url: str, title: str, body: str, seconds: float) -> bool:
    """Whether the service took the notice. Raises `TimeoutError` after `seconds`."""
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=json.dumps([url, title, body, seconds]),  # not as arguments, which other users can read
        capture_output=True,
        errors="replace",
        start_new_session=True,  # out of reach of Ctrl-C
    )
    if child.returncode == -signal.SIGALRM:
        raise TimeoutError
    if child.returncode and child.stderr:
        logger.warning("Apprise: %s", child.stderr.strip())
    return child.returncode == 0


def _main() -> None:
    url, title, body, seconds = json.load(sys.stdin)
    # The signal ends this process, also if its worker has gone.
    signal.setitimer(signal.ITIMER_REAL, seconds)
    os.nice(_NICENESS)
    with suppress(ValueError, OSError):  # The limit is lower already, or the system has none.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    logging.basicConfig(format="%(message).10000s")  # A message may quote the whole answer.
    # Without Python's own exit, which would wait for Apprise's threads.
    os._exit(0 if services_for(url).notify(body, title, body_format="text") else 1)


if __name__ == "__main__":
    _main()
