"""Server-side encryption, on each kind of write."""

import base64
import hashlib
import json
import re
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.exceptions import ClientError

from support.sources import SHOP_ROWS, noise, parquet

KEY = b"dummy-customer-key-never-shown-0"
KMS_KEY = "arn:aws:kms:us-east-1:123456789012:key/dummy"
PREFIX = "x-amz-server-side-encryption"
LARGE = 1_150_000  # rows of noise that make a file of two parts
KINDS = {r"\.parquet", r"-m0\.avro", r"[0-9a-f]{12}\.avro", r"\.metadata\.json", r"\.csv"}


def encoded(data):
    return base64.b64encode(data).decode()


MODES = {
    "s3": ('sse = "AES256"', {"": "AES256"}),
    "kms": (
        f'sse = "aws:kms"\nsse-key = "{KMS_KEY}"\nsse-context = {{ team = "data" }}',
        {"": "aws:kms", "-aws-kms-key-id": KMS_KEY, "-context": encoded(b'{"team":"data"}')},
    ),
    "customer": (
        'sse = "customer"\nsse-key = "env:LAKE_KEY"',
        {
            "-customer-algorithm": "AES256",
            "-customer-key": encoded(KEY),
            "-customer-key-md5": encoded(hashlib.md5(KEY).digest()),
        },
    ),
}


def kinds_among(keys):
    return {kind for key in keys for kind in KINDS if re.search(f"{kind}$", key)}


@pytest.mark.parametrize("mode", MODES)
def test_every_write_carries_the_headers(aws_shops, mode, tmp_path):
    lake, (entry, expected) = aws_shops, MODES[mode]
    lake.hiberg.configure(f"[catalogs.glue]\n{entry}")
    lake.hiberg.env["LAKE_KEY"] = encoded(KEY)
    lake.source.write("shop=1/large", noise(LARGE), use_dictionary=False)
    lake.start(f"--reports=s3://{lake.dest.bucket}/reports")
    lake.source.delete("shop=1/large")
    lake.run("sync")
    lake.run("approve")
    lake.run("complete", "--yes")
    (tmp_path / "more.parquet").write_bytes(parquet({"id": [7], "shop": pa.array([2], pa.int32())}))
    lake.run("load", "more.parquet", "--yes")
    lake.hiberg("sql", "--yes", f"ALTER TABLE {lake.dest.database}.events SET TBLPROPERTIES ('owner' = 'data')")
    lake.run("compact", "--yes")

    def sent(*operations):
        calls = [call for call in lake.proxy.calls if call.operation in operations]
        assert {call.operation for call in calls} == set(operations)
        headers = ({k.removeprefix(PREFIX): v for k, v in call.headers.items() if PREFIX in k} for call in calls)
        return [json.loads(distinct) for distinct in {json.dumps(one, sort_keys=True) for one in headers}]

    assert kinds_among(call.key for call in lake.proxy.seen("PutObject")) == KINDS
    assert sent("PutObject", "CreateMultipartUpload") == [expected]
    assert sent("UploadPart", "CompleteMultipartUpload", "GetObject") == [expected if mode == "customer" else {}]
    lake.dest.holds([*SHOP_ROWS, (7, 2)])
    assert not lake.hiberg.has_stored(encoded(KEY))


def test_a_store_that_enforces_customer_keys(hiberg, minio, tmp_path):
    bucket, keyed = f"lake-{uuid.uuid4().hex[:8]}", {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": KEY}
    minio.s3.create_bucket(Bucket=bucket)
    ids = noise(LARGE)
    minio.s3.put_object(Bucket=bucket, Key="hive/p=1/plain", Body=parquet(ids, use_dictionary=False))
    minio.s3.put_object(Bucket=bucket, Key="hive/p=2/keyed", Body=parquet([1]), **keyed)
    (tmp_path / "key").write_bytes(KEY)
    hiberg.env["SSL_CERT_FILE"] = str(minio.authority)
    entry = f'[catalogs.glue]\ns3.endpoint = "{minio.url}"\n'
    hiberg.configure(f'{entry}sse = "customer"\nsse-key = "file:~/key"')
    places = f"--location=s3://{bucket}/lake", f"--reports=s3://{bucket}/reports"
    hiberg("start", f"s3://{bucket}/hive", "local:lake.events", *places)
    minio.s3.put_object(Bucket=bucket, Key="hive/p=2/later", Body=parquet([2]))
    hiberg("sync", "local:lake.events")
    hiberg("verify", "local:lake.events", "--deep")
    hiberg("complete", "local:lake.events", "--yes")

    written = [entry for entry in minio.s3.list_objects_v2(Bucket=bucket)["Contents"] if entry["Key"][:5] != "hive/"]
    assert kinds_among(entry["Key"] for entry in written) == KINDS
    assert any(entry["ETag"].endswith('-2"') for entry in written), "no file was written in parts"
    found = []
    for key in (entry["Key"] for entry in written):
        with pytest.raises(ClientError, match="InvalidRequest"):
            minio.s3.get_object(Bucket=bucket, Key=key)
        body = minio.s3.get_object(Bucket=bucket, Key=key, **keyed)["Body"].read()
        found += pq.read_table(pa.BufferReader(body))["id"].to_pylist() if key.endswith(".parquet") else []
    assert sorted(found) == sorted([*ids, 1, 2])

    (tmp_path / "key").write_bytes(KEY[::-1])
    hiberg.refuses("compact", "local:lake.events", "--yes", saying="`sse-key` is the object's key")
    hiberg.configure(entry)
    hiberg.refuses("compact", "local:lake.events", "--yes", saying='sse = "customer"')


def test_a_key_of_the_wrong_length_is_not_shown(aws_shops):
    aws_shops.hiberg.configure(f"[catalogs.glue]\n{MODES['customer'][0]}")
    aws_shops.hiberg.env["LAKE_KEY"] = "dummy-never-shown"
    done = aws_shops.run("start", exits=1)
    assert "not 32 bytes" in done.stdout + done.stderr and not aws_shops.hiberg.has_stored("never-shown")
