"""Athena's partition projection: the partitions are those that the table's properties describe."""

import datetime as dt

import pytest


def project(source, keys, template=None):
    """`keys` gives each key's Hive type, then its projection's properties."""
    parameters = {"projection.enabled": "true"} | ({"storage.location.template": template} if template else {})
    for key, (_, properties) in keys.items():
        parameters |= {f"projection.{key}.{name}": value for name, value in properties.items()}
    source.declare({"id": "bigint"}, {key: kind for key, (kind, _) in keys.items()}, parameters=parameters)


def test_all_four_kinds_in_one_template(aws):
    keys = {
        "region": ("string", {"type": "enum", "values": "eu, eu-west,us"}),
        "shard": ("int", {"type": "integer", "range": "0,20", "interval": "5", "digits": "3"}),
        "day": ("date", {"type": "date", "format": "yyyy-MM-dd", "range": "2024-02-28,NOW"}),
        "device": ("string", {"type": "injected"}),
    }
    project(aws.source, keys, aws.source.location + "/${day}/${region}/s${shard}/d=${device}")
    aws.source.write("2024-02-29/eu-west/s005/d=a b/a", [1])
    aws.source.write("2024-03-01/eu/s020/d=7/deeper/a", [2])
    unseen = ["2024-02-27/eu/s005", "2999-01-01/eu/s005", "2024-03-01/asia/s005", "2024-03-01/eu/s006"]
    for number, folder in enumerate([*unseen, "2024-03-01/eu/s5", "2024-03-01/eu/s025"]):
        aws.source.write(f"{folder}/d=x/unseen{number}", [666])
    aws.source.add_partition("us", 0, "2024-02-27", "x", at="2024-02-27")
    aws.start("--stray-objects=skip")
    aws.delivered([(1, "eu-west", 5, dt.date(2024, 2, 29), "a b"), (2, "eu", 20, dt.date(2024, 3, 1), "7")])
    assert len(aws.objects("skipped")) == 6


def test_the_hours_that_firehose_writes_outside_the_tables_location(aws):
    hours = {"type": "date", "format": "yyyy/MM/dd/HH", "range": "2020/01/01/00,NOW", "interval.unit": "HOURS"}
    stream = f"s3://{aws.source.bucket}/stream"
    project(aws.source, {"hour": ("string", hours | {"interval": "1"})}, stream + "/${hour}/")
    aws.source.write(f"{stream}/2021/12/31/23/a", [1])
    aws.start()
    aws.source.write(f"{stream}/2022/01/01/00/a", [2])
    aws.sync()
    aws.delivered([(1, "2021/12/31/23"), (2, "2022/01/01/00")])


def test_without_a_template_the_folders_are_hives(aws):
    project(aws.source, {"n": ("bigint", {"type": "integer", "range": "-5,9000000000000"})})
    aws.source.write("n=-5/a", [1])
    aws.source.write("n=8000000000000/a", [2])
    aws.start()
    aws.delivered([(1, -5), (2, 8_000_000_000_000)])


def test_keys_with_nothing_between_them(aws):
    keys = {
        "year": ("int", {"type": "integer", "range": "2000,2030"}),
        "month": ("int", {"type": "integer", "range": "1,12", "digits": "2"}),
    }
    project(aws.source, keys, f"s3://{aws.source.bucket}/by-month/${{year}}${{month}}")
    aws.source.write(f"s3://{aws.source.bucket}/by-month/202403/a", [1])
    aws.start()
    aws.delivered([(1, 2024, 3)])


@pytest.mark.parametrize(
    "properties, template, phrase",
    [
        ({}, None, "`type` is missing"),
        ({"type": "hash"}, None, "hash"),
        ({"type": "integer", "range": "1"}, None, "range"),
        ({"type": "date", "format": "yyyy", "range": "2020,LATER"}, None, "LATER"),
        ({"type": "injected"}, "s3://somewhere/${other}", "other"),
    ],
)
def test_a_projection_that_cannot_be_followed(aws, properties, template, phrase):
    project(aws.source, {"p": ("string", properties)}, template)
    assert phrase in aws.fails("sourceNotSupported", "start")
