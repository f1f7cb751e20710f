import json
import logging

from prometheus_client.parser import text_string_to_metric_families

from plangate.runs.models import Run
from plangate.site.logs import LineFormatter
from plangate.site.metrics import _REGISTRY
from tests.support.documents import plan, send
from tests.support.programs import Postgres, wait_for

TOKEN = "a token for the scraper"


def test_metrics_are_off_until_they_have_a_token(server):
    assert server.client("admin").get("/metrics").status_code == 404


def test_a_scraper_sees_plans_runs_workers_and_requests_and_the_log_names_the_run(install):
    team = install(PLANGATE_METRICS_TOKEN=TOKEN)
    process = team.serve()
    team.submit(plan("start>a")).freeze()
    ran = team.start(plan("start>a"))
    ran.ends()

    for stranger in (None, "admin", "agent"):
        assert team.client(stranger).get("/metrics").status_code == 401
    text = team.client().get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert values["plangate_plans", "reviewable"] == values["plangate_runs", "completed"] == 1
    assert values["plangate_workers_alive",] == 1
    assert values["plangate_request_seconds_count", "api/plans", "2xx"] == 2
    assert ran.id not in text

    process.says(ran.id)
    lines = [json.loads(line) for line in process.output.splitlines() if line.startswith("{")]
    assert any(line.get("plan") == ran.id and line.get("run") for line in lines)


def test_health_follows_the_database(install, postgres):
    with Postgres() as own:
        team = install(empty=True, DATABASE_URL=own.url())
        team.web()
        assert team.client().get("/healthz").status_code == 200
        own.crash()
        assert team.client().get("/healthz").status_code == 503
        own.start()
        wait_for(lambda: team.client().get("/healthz").status_code == 200, "recovery")


def record_of_a_failure():
    error = ValueError("the key hunter2 was refused")
    fields = {"msg": "%s", "args": ("hunter2\nERROR forged \x1b[2J",), "levelname": "INFO", "plan": "refund", "run": 7}
    return logging.makeLogRecord(fields | {"exc_info": (ValueError, error, None)})


def mask(text):
    return text.replace("hunter2", "***")


def test_a_json_line_masks_secrets_in_the_message_and_the_traceback():
    line = LineFormatter(mask, as_json=True).format(record_of_a_failure())
    assert line.isprintable()
    assert "hunter2" not in line
    assert (
        json.loads(line).items()
        >= {"plan": "refund", "run": "7", "traceback": "ValueError: the key *** was refused"}.items()
    )


def test_a_text_line_cannot_be_forged():
    first, second = LineFormatter(mask, as_json=False).format(record_of_a_failure()).splitlines()
    assert first.endswith(r"INFO ***\nERROR forged \u001b[2J plan=refund run=7")
    assert second == "    ValueError: the key *** was refused"


def test_a_run_that_holds_a_call_and_cannot_be_read_needs_one_person(runner):
    runner.start(plan("start>a", a=send(confirm=True))).waits("confirm")
    assert _REGISTRY.get_sample_value("plangate_runs_needing_a_person") == 1
    Run.objects.update(needs_person=True)
    assert _REGISTRY.get_sample_value("plangate_runs_needing_a_person") == 1
