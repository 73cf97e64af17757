"""Saves and restores what a release stored: a home, tables on disk, and two Glue databases with their buckets."""

import contextlib
import fcntl
import json
import shutil
import tarfile
from pathlib import Path

from .product import Hiberg

# Iceberg's files name one another by absolute path, so they can only be opened where they were made.
PLACE = Path("/tmp/hiberg-release")
TABLE_INPUT = ("Name", "TableType", "Parameters", "PartitionKeys", "StorageDescriptor")


class Site:
    """The executable at home in `PLACE`, and a release's own names in a shared account."""

    def __init__(self, account, version):
        self.account, self.hiberg = account, Hiberg(PLACE)
        self.hiberg.env.update(AWS_ENDPOINT_URL=account.url, USER="operator", SUDO_USER="operator")
        self.hive, self.lake = (f"{role}{version.replace('.', 'x')}" for role in ("hive", "lake"))
        for name in (self.hive, self.lake):
            account.s3.create_bucket(Bucket=name)
            account.glue.create_database(DatabaseInput={"Name": name, "LocationUri": f"s3://{name}"})

    def save(self, archive):
        glue, entries = self.account.glue, []
        for name in (self.hive, self.lake):
            for key in self.account.objects(name):
                file = PLACE / "s3" / name / key
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(self.account.s3.get_object(Bucket=name, Key=key)["Body"].read())
            for table in glue.get_tables(DatabaseName=name)["TableList"]:
                partitions = glue.get_partitions(DatabaseName=name, TableName=table["Name"])["Partitions"]
                partitions = [{key: part[key] for key in ("Values", "StorageDescriptor")} for part in partitions]
                entries.append([name, {key: table[key] for key in TABLE_INPUT if key in table}, partitions])
        (PLACE / "glue.json").write_text(json.dumps(entries))
        with tarfile.open(archive, "w:xz") as packed:
            packed.add(PLACE, ".", filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))

    def restore(self, archive):
        with tarfile.open(archive) as packed:
            packed.extractall(PLACE, filter="data")
        for file in filter(Path.is_file, (PLACE / "s3").rglob("*")):
            bucket, key = str(file.relative_to(PLACE / "s3")).split("/", 1)
            self.account.s3.put_object(Bucket=bucket, Key=key, Body=file.read_bytes())
        for database, table, partitions in json.loads((PLACE / "glue.json").read_text()):
            self.account.glue.create_table(DatabaseName=database, TableInput=table)
            for partition in partitions:
                place = {"DatabaseName": database, "TableName": table["Name"]}
                self.account.glue.create_partition(**place, PartitionInput=partition)


@contextlib.contextmanager
def empty_site(account, version):
    """Other runs of the tests on this machine wait for their turn."""
    with open(PLACE.with_suffix(".lock"), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(PLACE, ignore_errors=True)
        PLACE.mkdir()
        site = Site(account, version)
        try:
            yield site
        finally:
            site.hiberg.kill_executors()
            shutil.rmtree(PLACE)
