"""Resolvers that name content by its hash, so that two families can share it."""

import hashlib

from tests.support.tools import ledger_folder


def path_of(locator):
    return ledger_folder() / f"{locator}.bucket"


class OldBucket:
    def save(self, content):
        data = content.read()
        locator = hashlib.sha256(data).hexdigest()
        path_of(locator).write_bytes(data)
        return locator

    def open(self, locator):
        return path_of(locator).open("rb")


class Bucket(OldBucket):
    def erase(self, locator):
        path_of(locator).unlink(missing_ok=True)
