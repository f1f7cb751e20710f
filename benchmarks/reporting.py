"""The `plangate` command, which here also reports each run's last commit by UDP."""

from django.dispatch import receiver

from benchmarks.tools import send_report
from plangate.cli import main
from plangate.runs.signals import run_stopped


@receiver(run_stopped)
def report_stop(outcome, **_):
    send_report(outcome)


if __name__ == "__main__":
    main()
