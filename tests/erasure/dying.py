"""A wrapper that kills its process just before the function of the erasure that `TEST_DIE_BEFORE` names."""

import importlib
import os
import signal

from plangate.cli import main
from plangate.site.startup import load_django

if __name__ == "__main__":
    load_django()
    module, name = os.environ["TEST_DIE_BEFORE"].split(".")
    erasure = importlib.import_module(f"plangate.audit.erasure.{module}")
    assert hasattr(erasure, name)
    setattr(erasure, name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    main()
