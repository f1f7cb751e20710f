"""The `plangate` command, which here also reports each run's last commit, and each preview's, by UDP."""

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver

from benchmarks.tools import send_report
from plangate.cli import main
from plangate.runs.signals import run_stopped


@receiver(run_stopped)
def report_stop(outcome, **_):
    send_report(outcome)


@receiver(post_save, sender="plans.PreviewText")
def report_preview(**_):
    transaction.on_commit(lambda: send_report("previewed"))


if __name__ == "__main__":
    main()
