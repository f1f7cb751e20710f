"""The `plangate` command, with its clock set to TEST_NOW. Approvals and idempotency keys expire as an install ages."""

import os
from datetime import datetime

import time_machine

from plangate.cli import main

if __name__ == "__main__":
    with time_machine.travel(datetime.fromisoformat(os.environ["TEST_NOW"]).timestamp()):
        main()
