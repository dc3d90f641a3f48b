"""The template's table is the one that `dev`, and so every other test, runs on."""

import socket
import subprocess
from contextlib import closing

import pytest

from harness import BINARIES, aws, resources


def shape(dynamodb, name):
    table = dynamodb.describe_table(TableName=name)["Table"]
    indexes = table.get("GlobalSecondaryIndexes", []) + table.get("LocalSecondaryIndexes", [])
    return {
        "attributes": {it["AttributeName"]: it["AttributeType"] for it in table["AttributeDefinitions"]},
        "keys": table["KeySchema"],
        "indexes": {it["IndexName"]: (it["KeySchema"], it["Projection"]) for it in indexes},
        "billing": table["BillingModeSummary"]["BillingMode"],
        "expiry": dynamodb.describe_time_to_live(TableName=name)["TimeToLiveDescription"],
    }


def shape_in(template):
    with closing(aws.Aws()) as moto:
        resources.create_table(moto, template, "table")
        return shape(moto.client("dynamodb"), "table")


@pytest.fixture(scope="module")
def shape_in_dev(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [BINARIES / "tallyhold", "dev", "--port", "0", "--dynamodb-port", str(port)],
        cwd=tmp_path_factory.mktemp("dev"),
        env={"AWS_EC2_METADATA_DISABLED": "true"},
        stdout=subprocess.PIPE,
        text=True,
    ) as dev:
        try:
            assert dev.stdout.readline().startswith("listening on ")
            return shape(aws.client("dynamodb", f"http://127.0.0.1:{port}"), "tallyhold")
        finally:
            dev.kill()


def test_the_tables_are_the_same(template, shape_in_dev):
    assert shape_in(template) == shape_in_dev


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda it: it["TimeToLiveSpecification"].update(AttributeName="ttl"), id="expiry"),
        pytest.param(lambda it: it["AttributeDefinitions"][3].update(AttributeType="S"), id="type"),
        pytest.param(lambda it: it["GlobalSecondaryIndexes"][0]["Projection"].update(ProjectionType="ALL"), id="index"),
    ],
)
def test_a_difference_is_seen(template, shape_in_dev, change):
    change(template.source["Resources"]["Table"]["Properties"])
    assert shape_in(template) != shape_in_dev
