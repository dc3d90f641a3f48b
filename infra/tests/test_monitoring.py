"""Alarms and the dashboard watch what the functions emit, and each alarm has a runbook entry."""

import json
import re

import pytest

from harness import ROOT, STACK
from harness.world import SECRETS
from stories import all_traces

# From AWS's documentation: each metric's namespace, and its dimension.
AWS_METRICS = {
    ("AWS/ApiGateway", "5xx", "ApiId"),
    ("AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName"),
}


@pytest.fixture
def alarms(template):
    all_alarms = [template.properties(name) for name in template.names("AWS::CloudWatch::Alarm")]
    return {alarm["AlarmName"].removeprefix(f"{STACK}-"): alarm for alarm in all_alarms}


def declared_metrics():
    source = (ROOT / "shared/service/src/ports.rs").read_text()
    variants = re.search(r"pub enum Metric \{(.*?)\n\}", source, re.DOTALL)[1]
    return set(re.findall(r"^ +(\w+),", variants, re.MULTILINE))


def recorded_metrics():
    sources = "".join(path.read_text() for path in ROOT.glob("shared/service/src/**/*.rs"))
    return declared_metrics() & set(re.findall(r"Metric::(\w+)", sources))


def printed_lines():
    return [json.loads(line) for trace in all_traces() for lines in trace.output.values() for line in lines]


def test_every_alarm_watches_a_metric_that_is_emitted(alarms):
    for name, alarm in alarms.items():
        [dimension] = alarm["Dimensions"]
        if alarm["Namespace"] == "Tallyhold":
            assert alarm["MetricName"] in recorded_metrics(), name
            assert dimension == {"Name": "Stack", "Value": STACK}, name
        else:
            assert (alarm["Namespace"], alarm["MetricName"], dimension["Name"]) in AWS_METRICS, name
        assert alarm["AlarmActions"] == ["AlarmTopic"], name


def test_silence_raises_the_alarms_on_schedules(alarms):
    on_silence = {it["MetricName"] for it in alarms.values() if it["TreatMissingData"] == "breaching"}
    assert on_silence == {"SweeperRuns", "ReporterRuns", "ReconcilerRuns", "ReconcilerPasses"}


def test_the_runbook_has_an_entry_per_alarm(alarms):
    entries = re.findall(r"^## ([a-z-]+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert sorted(entries) == sorted(alarms)
    for name, alarm in alarms.items():
        assert alarm["AlarmDescription"].endswith(f"docs/runbook.md#{name}")


def test_the_dashboard_shows_every_alarm_and_metric(template):
    widgets = [it["properties"] for it in json.loads(template.properties("Dashboard")["DashboardBody"])["widgets"]]
    shown = [metric for widget in widgets for metric in widget.get("metrics", []) if metric[0] == "Tallyhold"]
    assert sorted(shown) == sorted(["Tallyhold", name, "Stack", STACK] for name in recorded_metrics())
    shown_alarms = [alarm for widget in widgets for alarm in widget.get("alarms", [])]
    assert shown_alarms == [f"{name}.Arn" for name in template.names("AWS::CloudWatch::Alarm")]


def test_the_docs_list_every_metric():
    listed = re.findall(r"^\| `([A-Z]\w+[a-z])` \|", (ROOT / "docs/operations.md").read_text(), re.MULTILINE)
    assert set(listed) == declared_metrics()


def test_metrics_are_printed_as_the_alarms_expect():
    printed = set()
    for line in filter(lambda line: "_aws" in line, printed_lines()):
        [definition] = line["_aws"]["CloudWatchMetrics"]
        assert (definition["Namespace"], definition["Dimensions"], line["Stack"]) == ("Tallyhold", [["Stack"]], STACK)
        assert all(isinstance(line[metric["Name"]], int) for metric in definition["Metrics"])
        printed |= {metric["Name"] for metric in definition["Metrics"]}
    assert printed == declared_metrics()


def test_every_log_line_is_json_with_its_request_id_and_no_secret():
    logged = [
        (line, trace.request_ids[function])
        for trace in all_traces()
        for function, lines in trace.output.items()
        for line in lines
        if "_aws" not in json.loads(line)
    ]
    assert logged
    for line, request_ids in logged:
        assert json.loads(line)["span"]["request_id"] in request_ids, line
        assert not any(secret in line for secret in SECRETS.values()), line
