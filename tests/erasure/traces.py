"""Plans that hold a person's address everywhere, and the places where it could be left."""

import gc
import subprocess
import sys
import types
from datetime import timedelta

import msgspec
from django.db import connection
from django.utils import timezone

from plangate.audit.erasure import families
from plangate.audit.evidence.tombstone import read_tombstone
from plangate.common.environment import home
from plangate.common.keys import signing_key
from plangate.plans.models import Plan
from plangate.runs.models import Lookup
from tests.support.documents import call, expr, look, plan, send

ADDRESS = "forget-me@example.com"
REASON = "Request 17."


def personal(address=ADDRESS):
    """It has the address in its title, an argument, a file, and a value that is too large for the log."""
    nodes = {
        "mail": send({"to": address}),
        "file": call("test.make_file", {"text": f"Dear {address}"}),
        "large": look(expr(f"'x' * 1100000 + '{address}'")),
    }
    return plan("start>mail>file>large", title=f"Write to {address}", **nodes)


def erase(cast, plan_id, **options):
    return families.erase_family(cast.admin, plan_id, REASON, **options)


def tombstone_of(plan_id):
    return read_tombstone(Plan.objects.get(pk=plan_id).tombstone.text, signing_key().public_key())


def looked_up(cast, plan_id=None, days_ago=0):
    at, args = timezone.now() - timedelta(days_ago), f'{{"to":"{ADDRESS}"}}'
    return Lookup.objects.create(account=cast.agent, at=at, plan_id=plan_id, tool="t", args=args, result_sha256="ab")


def files_holding(text, folder=None):
    """Another process reads them: closing SQLite's file in this one would drop its locks."""
    command = ["grep", "-rlaF", "--exclude=*.ledger", text, folder or home()]
    found = subprocess.run(command, capture_output=True, text=True)
    assert found.returncode in (0, 1), found.stderr
    return found.stdout.splitlines()


def tables_holding(text):
    with connection.cursor() as cursor:
        return [
            table
            for table in connection.introspection.table_names()
            if cursor.execute(f"SELECT * FROM {table}") and text in repr(cursor.fetchall())
        ]


def modules_holding(text):
    """The names in Plangate's modules through which the text can still be reached."""
    modules = {name: module for name, module in sys.modules.items() if name.startswith("plangate")}
    seen = {id(vars(module)) for module in sys.modules.copy().values() if hasattr(module, "__dict__")}
    found = []
    for name, module in modules.items():
        for attribute, value in vars(module).items():
            pending = [value]
            while pending:
                if id(each := pending.pop()) in seen or isinstance(each, types.ModuleType | types.FrameType):
                    continue
                seen.add(id(each))
                if isinstance(each, str | bytes | msgspec.Raw):
                    if text in each if isinstance(each, str) else text.encode() in bytes(each):
                        found.append(f"{name}.{attribute}")
                elif isinstance(each, msgspec.Struct):  # the collector does not see into all of them
                    pending += msgspec.structs.astuple(each)
                elif isinstance(each, dict):  # nor the keys of this
                    pending += [part for item in list(dict.items(each)) for part in item]
                elif not (isinstance(each, type) and not each.__module__.startswith("plangate")):
                    pending += gc.get_referents(each)
    return sorted(set(found))
