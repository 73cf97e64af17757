"""`--partition-by` without a sort: small source partitions share files, and rows are routed to their partitions."""

import datetime as dt
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.loading import alter, load
from support.proxy import Gate, refuse
from support.sources import noise, with_a_damaged_page
from support.waiting import until
from test_executor import is_data


class HourlyTable:
    """A source with a partition for each hour, and the rows that it should give."""

    def __init__(self, migration, hours):
        self.migration, self.objects = migration, {}
        migration.source.declare({"id": "bigint", "ts": "timestamp"}, {"hour": "int"})
        for hour in hours:
            if hasattr(migration.source, "add_partition"):
                migration.source.add_partition(hour)
            self.write(hour, [hour])

    def write(self, hour, ids, name="a"):
        at = dt.datetime(2024, 1, 1) + dt.timedelta(hours=hour)
        self.migration.source.write(f"hour={hour}/{name}", {"id": ids, "ts": [at] * len(ids)})
        self.objects[hour, name] = [(id_, at, hour) for id_ in ids]

    def delete(self, hour, name="a"):
        self.migration.source.delete(f"hour={hour}/{name}")
        del self.objects[hour, name]

    def check(self):
        self.migration.delivered([row for rows in self.objects.values() for row in rows])


def test_hours_share_the_file_of_their_day_and_a_sync_rewrites_only_that_day(aws):
    table = HourlyTable(aws, range(72))
    aws.start("--partition-by=day(ts)")
    table.check()
    before = set(aws.dest.paths())
    assert len(before) == 3
    aws.hiberg.forget()
    table.write(30, [300, 301]), table.delete(31)
    aws.proxy.calls.clear()
    aws.sync()
    hours = {call.key.split("/")[-2] for call in aws.proxy.seen("GetObject") if aws.is_source(call)}
    assert hours == {f"hour={hour}" for hour in range(24, 48) if hour != 31}
    assert len(set(aws.dest.paths()) - before) == 1 and len(aws.dest.paths()) == 3
    table.check()


def test_hours_that_arrive_one_by_one_are_merged(local):
    table = HourlyTable(local, [0])
    local.start("--partition-by=day(ts)")
    for hour in range(1, 9):
        table.write(hour, [hour])
        local.sync()
    assert len(local.dest.paths()) == 2
    table.check()


def test_rows_that_may_outlive_their_object_share_no_file_across_partitions(local):
    table = HourlyTable(local, range(3))
    local.start("--partition-by=day(ts)", "--source-deletes=keep")
    local.source.delete("hour=0/a")
    table.write(1, [10])
    local.sync()
    table.check()


def test_verify_names_the_partition_that_is_behind_and_a_sync_repairs_a_shared_file(local):
    table = HourlyTable(local, range(4))
    local.start("--partition-by=day(ts)")
    table.write(2, [20])
    found = local.json("verify", "--deep", exits=None)
    assert [(one["name"], one["tableRows"]) for one in found["partitions"]] == [("hour=2", 1)]
    assert sorted((row["side"], row["values"]["id"]) for row in found["differingRows"]) == [
        ("source", 20),
        ("table", 2),
    ]
    local.sync()
    local.dest.paths()[0].write_bytes(b"torn")
    assert not local.json("verify", "--deep", exits=None)["matches"]
    local.sync()
    table.check()


def test_a_bad_object_is_reported_in_its_own_partition_and_the_others_are_copied(local):
    local.source.declare({"id": "bigint"}, {"p": "int"})
    for p in (1, 3):
        local.source.write(f"p={p}/a", [p])
    local.source.write("p=2/a", with_a_damaged_page(1000))
    local.ends("failed", "start", "--partition-by=bucket(1, id)")
    assert {row["key"].split("/")[-2]: row["status"] for row in local.report("migration")} == {
        "p=1": "migrated",
        "p=2": "failed",
        "p=3": "migrated",
    }
    local.source.write("p=2/a", [2])
    local.sync()
    local.delivered([(p, p) for p in (1, 2, 3)])


@pytest.mark.parametrize("seed", range(2))
def test_random_changes_across_shared_files(local, seed):
    rng, table = random.Random(seed), HourlyTable(local, range(0, 72, 3))
    local.start("--partition-by=day(ts)", "--partition-by=bucket(2, id)")
    for _ in range(8):
        for _ in range(rng.randrange(1, 6)):
            table.write(rng.randrange(72), rng.sample(range(1000), rng.randrange(1, 4)), rng.choice("ab"))
        table.delete(*rng.choice(sorted(table.objects)))
        local.sync()
        table.check()


@pytest.mark.parametrize("partitions", [5, 300])
def test_scattered_rows_fill_one_file_for_each_partition_within_a_small_budget(local, partitions):
    rng, rows = random.Random(1), 300_000
    keys = [rng.randrange(partitions) for _ in range(rows)]
    local.source.write("a", {"id": range(rows), "k": keys, "pad": [rng.randbytes(40) for _ in range(rows)]})
    local.start("--partition-by=k", "--memory=32MiB")
    files = local.dest.files()
    assert sorted(file.partition[0] for file in files) == list(range(partitions))
    found = []
    for file in files:
        data = pq.read_table(file.file_path.removeprefix("file://"), columns=["id", "k"]).to_pydict()
        assert set(data["k"]) == {file.partition[0]} == {keys[id_] for id_ in data["id"]}
        found += data["id"]
    assert sorted(found) == list(range(rows))


def test_files_follow_the_tables_parquet_properties(dev, tmp_path):
    properties = {"row-group-size-bytes": "20000", "bloom-filter-enabled.column.id": "true"}
    dev.create(
        pa.schema({"id": pa.int64(), "n": pa.int64()}),
        **{f"write.parquet.{key}": value for key, value in properties.items()},
    )
    ids = random.Random(1).sample(range(2**40), 20_000)
    pq.write_table(pa.table({"id": ids, "n": [1] * len(ids)}), tmp_path / "a.parquet")
    for _ in range(2):
        dev.hiberg("load", dev.dest.name, tmp_path / "a.parquet", "--yes")
    loaded = dev.dest.footers()
    dev.compact()
    for footer in loaded + dev.dest.footers():
        columns = [footer.row_group(0).column(position) for position in range(2)]
        assert footer.num_row_groups > 3 and all(one.has_column_index and one.has_offset_index for one in columns)
        assert [one.bloom_filter_offset is not None for one in columns] == [True, False]
        assert [one.has_dictionary_page for one in columns] == [False, True]
    dev.dest.holds([(id_, 1) for id_ in ids] * 2)


@pytest.mark.parametrize(
    ("key", "value"),
    [("page-size-bytes", "1MB"), ("compression-level", "high"), ("bloom-filter-fpp.column.id", "1%")],
)
def test_a_parquet_property_that_a_load_could_not_read_is_refused(local, key, value):
    load(local, "a", [1], "--create")
    statement = f"ALTER TABLE {local.dest.name} SET TBLPROPERTIES ('write.parquet.{key}' = '{value}')"
    local.hiberg.refuses("sql", "--yes", statement, saying=f"{key} must be")
    properties = {f"write.parquet.{key}": value, "write.parquet.bloom-filter-enabled.column.id": "true"}
    local.dest.load().transaction().set_properties(properties).commit_transaction()
    assert value in load(local, "b", [2], exits=1).stderr


@pytest.mark.parametrize("key", ["compression-codec", "bloom-filter-enabled.column.id"])
def test_a_parquet_property_that_a_load_would_ignore_is_refused(local, key):
    load(local, "a", [1], "--create")
    statement = f"ALTER TABLE {local.dest.name} SET TBLPROPERTIES ('write.parquet.{key}' = 'yes')"
    local.hiberg.refuses("sql", "--yes", statement, saying=f"{key} must be")


def test_a_renamed_column_keeps_its_bloom_filter(local):
    load(local, "a", [1], "--create")
    alter(local, "SET TBLPROPERTIES ('write.parquet.bloom-filter-enabled.column.id' = 'true')")
    alter(local, "RENAME COLUMN id TO serial")
    load(local, "b", {"serial": [2]}, "--mode=overwrite")
    assert local.dest.footers()[0].row_group(0).column(0).bloom_filter_offset is not None


def test_shared_files_cannot_be_amended_to_keep_deleted_rows(local):
    HourlyTable(local, range(2))
    local.start("--partition-by=day(ts)")
    local.refuses("amend", "--source-deletes=keep", "--yes", saying="mix source partitions")


def test_damage_in_the_source_is_reported_for_its_own_partition(local):
    local.source.declare({"id": "bigint"}, {"p": "int"})
    local.source.write("p=1/a", [1])
    file = local.source.write("p=2/a", noise(1000), write_page_checksum=True, use_dictionary=False)
    local.start("--partition-by=bucket(1, id)")
    times = file.stat()
    file.write_bytes(with_a_damaged_page(1000))
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert [one["name"] for one in local.json("verify", "--deep", exits=None)["partitions"]] == ["p=2"]


def test_a_dictionary_keeps_to_the_tables_limit(dev, tmp_path):
    dev.create(pa.schema({"s": pa.string()}), **{"write.parquet.dict-size-bytes": "4096"})
    pq.write_table(pa.table({"s": [f"{n // 20:0100}" for n in range(10_000)]}), tmp_path / "a.parquet")
    dev.hiberg("load", dev.dest.name, tmp_path / "a.parquet", "--yes", "--codec=uncompressed")
    column = dev.dest.footers()[0].row_group(0).column(0)
    assert 4096 < column.data_page_offset - column.dictionary_page_offset < 5200


@pytest.mark.parametrize("failing", [0, 5, 11])
def test_one_failed_upload_among_a_units_files_commits_and_leaves_none_of_them(aws, failing):
    aws.source.declare({"id": "bigint"})
    aws.source.write("a", range(12))
    aws.proxy.on("PutObject", refuse(403, "AccessDenied"), lambda call: call.key.endswith(f"-{failing}.parquet"))
    aws.ends("failed", "start", "--partition-by=id")
    assert not aws.dest.files()
    assert not [key for key in aws.source.account.objects(aws.dest.bucket) if "/data/" in key]
    aws.proxy.heal()
    aws.sync()
    aws.delivered([(id_,) for id_ in range(12)])


def test_a_units_files_are_uploaded_together_and_committed_after_the_slowest(aws):
    aws.source.declare({"id": "bigint"})
    aws.source.write("a", range(12))
    gate = Gate()
    aws.proxy.on("PutObject", gate, is_data, times=1)
    aws.run("start", "--partition-by=id", "--detach")
    until(lambda: sum(map(is_data, aws.proxy.seen("PutObject"))) == 12)
    assert not aws.dest.files()
    gate.open()
    aws.reaches("succeeded")
    aws.delivered([(id_,) for id_ in range(12)])


def test_the_planned_number_of_files_is_a_minimum_when_the_rows_decide_the_partitions(local):
    local.source.write("a", range(12))
    assert "into about 1 file\n" in local.run("plan").stdout
    assert "into about 1 file or more\n" in local.run("plan", "--partition-by=id").stdout
