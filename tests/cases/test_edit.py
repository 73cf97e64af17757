"""`hiberg sql`, on tables that PyIceberg made."""

import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField

from support.destination import Destination
from support.proxy import Gate, lose_answer

DAY = dt.datetime(2024, 5, 6)
DATA = pa.table(
    {
        "id": pa.array([1], pa.int32()),
        "name": ["a"],
        "ts": [DAY],
        "addr": [{"city": "x"}],
        "items": pa.array([[{"price": Decimal("1.50")}]], pa.list_(pa.struct({"price": pa.decimal128(5, 2)}))),
    }
)
ROW = (1, "a", DAY, ("x",), [(Decimal("1.50"),)])


class Editing:
    def __init__(self, hiberg, dest):
        self.hiberg, self.dest = hiberg, dest
        self.command = ("sql", "--catalog", dest.name.split(":")[0], "--namespace", dest.database)

    def create(self, data=DATA, **options):
        self.dest.catalog.create_namespace_if_not_exists(self.dest.database)
        self.dest.catalog.create_table((self.dest.database, "t"), data.schema, **options).append(data)
        return self

    def sql(self, text, *flags):
        return self.hiberg(*self.command, "--yes", text, *flags).stdout

    def alter(self, *clauses):
        return self.sql(";\n".join(f"ALTER TABLE t {clause}" for clause in clauses))

    def refuses(self, text, *saying):
        before = self.dest.load().metadata_location
        self.hiberg.refuses(*self.command, "--yes", text, saying=saying)
        assert self.dest.load().metadata_location == before


@pytest.fixture
def blank(hiberg):
    return Editing(hiberg, Destination.local(hiberg.home, "dev", "t"))


@pytest.fixture
def dev(blank):
    return blank.create()


@pytest.fixture
def glue(aws):
    return Editing(aws.hiberg, aws.dest.sibling("t"))


def test_many_column_edits_are_one_commit_and_keep_the_data(dev):
    commits = len(dev.dest.load().metadata.metadata_log)
    said = dev.alter(
        "ADD COLUMN addr.zip string COMMENT 'postal' FIRST",
        "RENAME COLUMN NAME TO `the label`",
        "ALTER COLUMN id TYPE long",
        "ALTER COLUMN items.element.price TYPE decimal(20,2)",
        "ADD COLUMN items.tags map<string,array<int>>",
        "ALTER COLUMN id AFTER ts",
    )
    assert "~ id: int -> long" in said and "+ addr.zip string" in said
    assert len(dev.dest.load().metadata.metadata_log) == commits + 1
    assert list(dev.dest.types()) == ["the label", "ts", "id", "addr", "items"]
    dev.dest.holds([("a", DAY, 1, (None, "x"), [(Decimal("1.50"), None)])])


@pytest.mark.parametrize(
    ("clause", "saying"),
    [
        ("DROP COLUMN nmae", "line 2, column 27: there is no column nmae"),
        ("DROP COLUMN addr.city", "only field"),
        ("DROP COLUMN items.element", "not a struct"),
        ("ENFORCE RENAME addr.city TO city", "another struct"),
        ("ADD COLUMN ID int", "already exists"),
        ("ADD COLUMN n int NOT NULL", "cannot be required"),
        ("ADD COLUMN n uniontype<int>", "no type"),
        ("ADD COLUMN n timestamp_ns", "format version 3"),
        ("ADD COLUMN n " + "array<" * 200 + "int" + ">" * 200, "deeper than 100"),
        ("ALTER COLUMN items.price TYPE decimal(9,3)", "same scale"),
        ("ALTER COLUMN id SET NOT NULL", "cannot become required"),
        ("ADD PARTITION FIELD day(name)", "does not apply"),
        ("ADD PARTITION FIELD day(ts) AS name", "both a column and a partition field"),
        ("WRITE ORDERED BY items.price", "one plain value"),
        ("WRITE ORDERED BY id; ALTER TABLE t DROP COLUMN id", "sort order uses it"),
        ("ADD PARTITION FIELD id; ALTER TABLE t ENFORCE RENAME name TO id", "cannot be archived"),
        ("SET TBLPROPERTIES ('hiberg.migration' = '')", "hiberg's own"),
        ("SET TBLPROPERTIES ('write.target-file-size-bytes' = '1 GB')", "number of bytes"),
        ("ROLLBACK TO SNAPSHOT 7", "no snapshot 7"),
        ("DROP TAG main", "is a branch"),
        ("DROP COLUMN name; ASSERT TABLE t HAS (name string)", "assertion fails"),
        ("DROP COLUMN name; ASSERT TABLE t HAS (id int NOT NULL)", "optional"),
    ],
    ids=lambda text: text[:40],
)
def test_a_refusal_gives_its_cause_and_commits_nothing(dev, clause, saying):
    dev.refuses(f"ALTER TABLE t ADD COLUMN fine int;\nALTER TABLE t {clause}", "line 2, column", saying)


def test_an_identifier_field_stays_required_and_survives_edits(blank):
    blank.dest.catalog.create_namespace("dev")
    fields = [NestedField(number, name, LongType(), required=True) for number, name in [(1, "id"), (2, "n")]]
    blank.dest.catalog.create_table("dev.t", Schema(*fields, identifier_field_ids=[1]))
    blank.refuses("ALTER TABLE t DROP COLUMN id", "identifies")
    blank.refuses("ALTER TABLE t ALTER COLUMN id DROP NOT NULL", "identifies")
    blank.alter("ENFORCE COLUMN n string ARCHIVE LEGACY", "ENFORCE COLUMN n date ARCHIVE LEGACY")
    schema = blank.dest.load().schema()
    assert schema.identifier_field_ids == [1]
    assert [(field.name, field.required, field.doc) for field in schema.fields[1:]] == [
        ("n__legacy_1", False, "[ARCHIVED]"),
        ("n__legacy_2", False, "[ARCHIVED]"),
        ("n", False, None),
    ]


def test_enforce_reaches_into_structs_and_repeats_safely(dev):
    clauses = ["ENFORCE COLUMN addr struct<zip:int> COMMENT 'where'", "ENFORCE RENAME name TO label"]
    clauses.append("ENFORCE COLUMN name int")
    dev.alter(*clauses)
    assert dev.alter(*clauses) == "nothing to change\n"
    dev.dest.holds([(1, "a", DAY, ("x", None), ROW[4], None)])


def test_a_column_that_files_are_still_partitioned_by_is_not_dropped(dev):
    dev.alter("ADD PARTITION FIELD day(ts)")
    dev.dest.load().append(DATA)
    dev.refuses("ALTER TABLE t DROP PARTITION FIELD ts_day; ALTER TABLE t DROP COLUMN ts", "still partitioned")
    dev.alter("ADD PARTITION FIELD bucket(4, id)")
    dev.alter("DROP PARTITION FIELD bucket(4, id)", "DROP COLUMN id")
    assert sorted(dev.dest.load().specs()) == [0, 1]
    dev.dest.holds([ROW[1:]] * 2)


def test_files_without_ids_follow_a_rename_and_a_dropped_name_stays_dead(blank, tmp_path):
    data = pa.table({"a": [1], "b": [2]})
    pq.write_table(data, tmp_path / "plain.parquet")
    blank.dest.catalog.create_namespace("dev")
    blank.dest.catalog.create_table("dev.t", data.schema).add_files([f"file://{tmp_path}/plain.parquet"])
    blank.alter("RENAME COLUMN a TO c", "DROP COLUMN b", "ADD COLUMN b long", "ADD COLUMN a long")
    assert list(blank.dest.rows()) == [(1, None, None)]


@pytest.mark.parametrize("version", ["1", "2"])
def test_tags_rollback_and_partition_fields_in_each_format_version(blank, version):
    dest = blank.create(properties={"format-version": version}).dest
    first = dest.load().current_snapshot().snapshot_id
    dest.load().manage_snapshots().create_branch(first, "theirs").commit()
    blank.alter("CREATE TAG first", "CREATE TAG gone", "ADD PARTITION FIELD day(ts)")
    dest.load().append(DATA)
    blank.alter("DROP TAG gone", "DROP PARTITION FIELD ts_day", "ADD PARTITION FIELD month(ts)")
    dest.holds([ROW] * 2)
    blank.alter(f"ROLLBACK TO SNAPSHOT {first}")
    blank.alter("SET TBLPROPERTIES ('format-version' = '2')")
    assert {name: ref.snapshot_id for name, ref in dest.load().refs().items()} == dict.fromkeys(
        ["main", "theirs", "first"], first
    )
    dest.holds([ROW])


def test_size_retention_and_clustering(dev):
    dev.alter(
        "SET TARGET FILE SIZE 256 MB", "SET SNAPSHOT RETENTION MIN 5 MAX AGE 72 HOURS", "CLUSTER BY (id, ts) DESC"
    )
    table = dev.dest.load()
    assert table.properties == {
        "write.target-file-size-bytes": str(256 << 20),
        "history.expire.min-snapshots-to-keep": "5",
        "history.expire.max-snapshot-age-ms": str(72 * 3_600_000),
    }
    assert [(field.source_id, field.direction.value) for field in table.sort_order().fields] == [
        (1, "desc"),
        (3, "desc"),
    ]


def test_nothing_is_written_on_a_dry_run_unasked_or_read_only(dev):
    before, text = dev.dest.load().metadata_location, "ALTER TABLE t DROP COLUMN name"
    shown = dev.hiberg.json(*dev.command, text, "--dry-run")
    assert shown["changes"][0]["diff"] == [{"sign": "removed", "text": "name string", "losesData": True}]
    dev.hiberg.refuses(*dev.command, text, saying="--yes")
    dev.hiberg.refuses(*dev.command, text, "--yes", "--read-only", saying="read-only")
    assert dev.dest.load().metadata_location == before


def test_a_table_under_migration_refuses_everything(local):
    local.source.write("a.parquet", [1])
    local.start()
    for command in [
        ("sql", f"DROP TABLE {local.dest.name}"),
        ("compact", local.dest.name),
        ("expire-snapshots", local.dest.name),
    ]:
        local.hiberg.refuses(*command, "--yes", saying=["under migration", "hiberg complete"])
    local.delivered([1])


def test_create_makes_a_missing_database_and_drop_leaves_the_files(glue, moto):
    database, bucket = f"{glue.dest.database}_new", glue.dest.bucket
    create = f"CREATE TABLE {database}.t (id bigint NOT NULL COMMENT 'key', ts timestamp) PARTITIONED BY (days(ts))"
    glue.hiberg.refuses(*glue.command, "--yes", create, saying="LOCATION")
    glue.sql(f"{create}; ALTER TABLE {database}.t WRITE ORDERED BY id", "--location", f"s3://{bucket}/new")
    dest = glue.dest.sibling("t", database)
    table = dest.load()
    assert (table.location(), table.spec().fields[0].name) == (f"s3://{bucket}/new/t", "ts_day")
    table.append(pa.Table.from_pylist([{"id": 1, "ts": DAY}], table.schema().as_arrow()))
    dest.holds([(1, DAY)])
    files = moto.objects(bucket)
    glue.sql(f"DROP TABLE {database}.t; DROP TABLE IF EXISTS {database}.t")
    assert not dest.exists() and moto.objects(bucket) == files


def test_an_edit_is_refused_if_the_table_changes_under_it(glue, aws):
    gate = Gate()
    aws.proxy.on("UpdateTable", gate, times=1)
    edit = glue.create().hiberg.spawn(*glue.command, "--yes", "ALTER TABLE t ADD COLUMN n int")
    gate.wait()
    glue.dest.load().transaction().set_properties(theirs="1").commit_transaction()
    gate.open()
    assert edit.wait() == 1
    assert "n" not in glue.dest.types() and glue.dest.load().properties == {"theirs": "1"}


def test_an_edit_whose_answer_is_lost_lands_once_and_is_audited(glue, aws):
    aws.proxy.on("UpdateTable", lose_answer, times=1)
    glue.create().alter("ADD COLUMN n int")
    assert len(glue.dest.load().schemas()) == 2
    assert "ADD COLUMN n int" in json.dumps(glue.hiberg.json("audit"))
