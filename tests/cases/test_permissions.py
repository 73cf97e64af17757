"""`policy` and `doctor`."""

import email.utils
import json
import os
import pty
import re
import termios
import time

import pytest

from support.iam import Enforcer
from support.proxy import amend, refuse
from support.sources import SHOP_ROWS, noise

MOTO = "arn:aws:sts::123456789012:user/moto"


def documents(migration, *flags):
    return {policy["name"]: policy["document"] for policy in json.loads(migration.run("policy", *flags).stdout)}


def doctor(migration, *flags, exits=0):
    return {check["check"]: check for check in migration.json("doctor", *flags, exits=exits)}


@pytest.fixture(params=["aws_shops", "tables"])
def either(request):
    return request.getfixturevalue(request.param)


def test_the_policy_allows_a_whole_migration_and_nothing_that_it_does_not_use(either, moto):
    either.source.add_partition(4, at=f"s3://{either.source.bucket}/moved")
    either.source.write(f"s3://{either.source.bucket}/moved/large", noise(1_150_000), use_dictionary=False)
    moto.s3.create_bucket(Bucket=f"reports-{either.source.bucket}")
    reports = f"--reports=s3://reports-{either.source.bucket}/runs"
    found = documents(either, reports)
    assert list(found) == ["migration", "fence"] and len(json.dumps(found["migration"], separators=(",", ":"))) < 6144
    iam = Enforcer(*found.values(), principal=MOTO)
    either.proxy.on("", iam)

    assert either.start(reports)["warnings"] == []
    assert {check["status"] for check in doctor(either).values()} == {"ok", "skipped"}
    either.run("delete", "--yes")
    either.source.drop_partition(4)
    either.start()
    either.source.write("shop=1/a1", [10])
    assert either.sync()["warnings"] == []
    either.run("complete", "--yes")
    either.dest.holds(SHOP_ROWS)
    assert iam.denied == []
    assert iam.unused() == set()


def test_the_fence_stops_everyone_else(either):
    either.start()
    either.source.write("shop=1/c1", [12])
    iam = Enforcer(*documents(either).values(), principal="arn:aws:iam::123456789012:role/another")
    either.proxy.on("", iam)
    assert "destinationPermissions" in either.run("sync", "--json", exits=1).stdout
    assert iam.denied[0][0] in ("s3:PutObject", "s3tables:PutTableData")
    either.dest.holds(SHOP_ROWS)


def test_only_a_cut_over_is_granted_writes_to_the_source(aws_shops):
    def on_source(*flags):
        document = json.loads(aws_shops.run("policy", "--only=migration", *flags).stdout)
        about = [one for one in document["Statement"] if "hive" in str(one["Resource"]) or one["Resource"] == ["*"]]
        return {action for one in about for action in one["Action"]}

    reads = {"glue:GetTable", "glue:GetPartitions", "s3:ListBucket", "s3:GetObject", "s3:GetLifecycleConfiguration"}
    assert on_source() == reads
    assert "glue:DeleteTable" not in on_source("--cutover")
    aws_shops.start()
    aws_shops.run("complete", "--yes")
    iam = Enforcer(documents(aws_shops, "--cutover")["migration"], principal=MOTO)
    aws_shops.proxy.on("", iam)
    aws_shops.run("cutover", "--yes")
    aws_shops.hiberg("cutover", "--undo", aws_shops.source.name, "--yes")
    assert iam.denied == []
    assert [grant for grant in iam.unused() if grant[0].startswith("CutOver")] == []


def test_workers_may_write_files_past_the_fence_and_commit_nothing(aws_shops):
    role = "arn:aws:iam::123456789012:role/emr"
    found = documents(aws_shops, f"--worker-role={role}")
    actions = {action for statement in found["workers"]["Statement"] for action in statement["Action"]}
    assert {"s3:GetObject", "s3:PutObject"} <= actions and not [name for name in actions if name.startswith("glue:")]
    assert role in str(found["fence"])


def test_each_identity_gets_a_policy_of_its_own(aws_shops):
    role, key = "arn:aws:iam::123456789012:role/mover", "arn:aws:kms:us-east-1:123456789012:key/dummy"
    aws_shops.hiberg.configure(f'[catalogs.lake]\nrole-arn = "{role}"\nsse = "aws:kms"\nsse-key = "{key}"')
    aws_shops.dest.name = aws_shops.dest.name.replace("glue:", "lake:")
    found = documents(aws_shops)
    assert list(found) == ["source", "destination", "fence"]
    assert role in str(found["source"]) and role in str(found["fence"]) and key in str(found["destination"])
    iam = {name: Enforcer(found[name]) for name in ("source", "destination")}
    aws_shops.proxy.on("", iam["source"], when=lambda call: call.access_key == "dummy-key")
    aws_shops.proxy.on("", iam["destination"])
    aws_shops.start()
    assert ("AssumeRoles", "sts:AssumeRole") in iam["source"].used


def test_doctor_leaves_nothing_and_read_only_tries_no_write(aws_shops, moto):
    assert doctor(aws_shops)["identity: glue"]["detail"] == f"{MOTO} in us-east-1"
    assert moto.objects(aws_shops.dest.bucket) == {}
    assert moto.glue.get_tables(DatabaseName=aws_shops.dest.database)["TableList"] == []
    aws_shops.proxy.calls.clear()
    assert doctor(aws_shops, "--read-only")["destination: writes"]["status"] == "skipped"
    inside = doctor(aws_shops, f"--location={aws_shops.source.location}/copy", exits=1)
    assert "overlaps the source" in inside["destination: table"]["detail"]
    assert [call for call in aws_shops.proxy.calls if call.is_write] == []


@pytest.mark.parametrize(
    ("operation", "check", "action"),
    [
        ("GetPartitions", "source: partitions", "glue:GetPartitions"),
        ("GetObject", "source: objects", "s3:GetObject"),
        ("CreateTable", "destination: create", "glue:CreateTable"),
        ("UpdateTable", "destination: commit", "glue:UpdateTable"),
        ("AbortMultipartUpload", "destination: large files", "s3:AbortMultipartUpload"),
        ("DeleteTable", "destination: delete", "glue:DeleteTable"),
    ],
)
def test_doctor_names_the_missing_permission(aws_shops, moto, operation, check, action):
    aws_shops.proxy.on(operation, refuse(403, "AccessDenied"))
    found = doctor(aws_shops, exits=1)[check]
    assert found["status"] == "failed" and f"{action} on " in found["detail"] and MOTO in found["detail"]
    assert f"Allow {action}" in found["nextStep"]
    aws_shops.proxy.heal()
    doctor(aws_shops)
    assert moto.objects(aws_shops.dest.bucket) == {}


def test_doctor_warns_of_governance_lifecycle_rules_and_the_clock(aws_shops, moto):
    def rule(name, prefix, status="Enabled", **deeds):
        return {"ID": name, "Status": status, "Filter": {"Prefix": prefix}, **deeds}

    rules = [
        rule("expiring", "ev", Expiration={"Days": 30}),
        rule("freezing", "events/shop=1/", Transitions=[{"Days": 9, "StorageClass": "DEEP_ARCHIVE"}]),
        rule("cooling", "", Transitions=[{"Days": 90, "StorageClass": "GLACIER_IR"}]),
        rule("disabled", "", "Disabled", Expiration={"Days": 1}),
        rule("elsewhere", "events2/", Expiration={"Days": 1}),
    ]
    moto.s3.put_bucket_lifecycle_configuration(Bucket=aws_shops.source.bucket, LifecycleConfiguration={"Rules": rules})

    def late(call, send):
        answer = send(call)
        answer.headers["date"] = email.utils.formatdate(time.time() + 1000, usegmt=True)
        return answer

    aws_shops.proxy.on("GetCallerIdentity", late)
    governed = amend(lambda reply: reply["Table"].update(IsRegisteredWithLakeFormation=True))
    aws_shops.proxy.on("GetTable", governed, when=aws_shops.is_source)
    checks = aws_shops.json("doctor", exits=1)
    said = [(check["check"], check["detail"]) for check in checks if check["status"] in ("warning", "failed")]
    assert [name for name, _ in said] == ["clock", "source: Lake Formation", "source: lifecycle", "source: lifecycle"]
    assert "behind" in said[0][1] and "deletes them after 30 days" in said[2][1] and "DEEP_ARCHIVE" in said[3][1]


def test_doctor_describes_the_terminal(shops):
    keyboard, device = pty.openpty()
    termios.tcsetwinsize(device, (20, 70))
    shops.hiberg.env |= {"TERM": "vt100", "LC_ALL": "C", "NO_COLOR": "1"}
    assert shops.hiberg.spawn("doctor", shops.source.name, terminal=device).wait(60) == 0
    os.close(device)
    with open(keyboard, "rb", buffering=0) as screen:
        assert re.search(r"warning +terminal +TERM=vt100, 70x20, no colour.*ASCII", screen.read(4096).decode())


def test_doctor_needs_no_account_for_a_folder(shops):
    assert "FAILED" not in shops.run("doctor").stdout
    assert shops.dest.catalog.list_tables("lake") == []
