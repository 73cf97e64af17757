"""The first run of a migration: what it finds, what it writes, and the settings that shape it."""

import json

import pyarrow as pa
import pytest

from support.proxy import Answer
from support.sources import SHOP_ROWS, FolderTable, noise


def test_a_folder_takes_its_keys_as_text_and_its_columns_from_the_footers(local):
    local.source.write("hour=01/a", {"id": pa.array([1], "int32")})
    local.source.write("hour=/b", {"id": [2**40], "note": ["n"]})
    local.source.write("hour=a%2Fb/c", [3])
    local.start()
    local.delivered([(1, None, "01"), (2**40, "n", ""), (3, None, "a/b")])
    assert local.dest.types() == {"id": "long", "note": "string", "hour": "string"}


def test_a_glue_table_keeps_its_partitions_and_has_its_files_compacted(aws_shops):
    run = aws_shops.start()
    aws_shops.delivered(SHOP_ROWS)
    table = aws_shops.dest.load()
    assert [(field.name, str(field.transform)) for field in table.spec().fields] == [("shop", "identity")]
    assert [len(list(table.scan(row_filter=only).plan_files())) for only in ("true", "shop = 2", "id > 25")] == [
        3,
        1,
        1,
    ]
    assert table.location() == f"s3://{aws_shops.dest.bucket}/db/events"
    assert (run["type"], run["hasValidPlan"], run["executorPid"], run["failureReason"]) == ("start", True, None, None)
    planned, copied = run["planningStats"], run["migrationStats"]
    assert [planned[name] for name in ("objectsScanned", "objectsPlanned", "partitionCount")] == [6, 6, 3]
    assert [copied[name] for name in ("objectsMigrated", "rowsMigrated", "objectsPendingMigration")] == [6, 6, 0]
    assert min(copied["bytesRead"], copied["bytesWritten"], run["peakMemoryBytes"]) > 0


def test_glue_is_given_what_athena_needs_and_commits_are_conditional(aws, moto):
    aws.source.declare({"id": ("bigint", "two\nlines " + "é" * 200)})
    aws.source.write("a", [1])
    aws.start()
    entry = moto.glue.get_table(DatabaseName=aws.dest.database, Name="events")["Table"]
    assert (entry["TableType"], entry["Parameters"]["table_type"]) == ("EXTERNAL_TABLE", "ICEBERG")
    assert entry["Parameters"]["previous_metadata_location"] != entry["Parameters"]["metadata_location"]
    [column] = entry["StorageDescriptor"]["Columns"]
    assert (column["Name"], column["Type"]) == ("id", "bigint")
    assert len(column["Comment"].encode()) <= 255 and "\n" not in column["Comment"]
    assert aws.dest.load().schema().find_field("id").doc == "two\nlines " + "é" * 200
    commits = [call.arguments for call in aws.proxy.seen("UpdateTable")]
    assert commits and all("VersionId" in commit and commit["SkipArchive"] for commit in commits)


def test_a_folder_in_s3_needs_no_catalog_entry(aws):
    aws.source.name = aws.source.location
    aws.source.write("shop=01/a", [1])
    aws.start()
    aws.delivered([(1, "01")])


def test_the_local_catalog_has_hive_tables_and_never_uses_the_network(local, aws):
    local.source = FolderTable(local.hiberg.home / "lake/hive/sales/orders")
    local.source.name = "local:sales.orders"
    local.source.write("a", [1])
    local.start()
    local.delivered([1])
    assert aws.proxy.calls == []


def test_markers_and_hidden_files_hold_no_rows(aws):
    aws.source.location += "/_below_a_hidden_folder"
    aws.source.declare({"id": "bigint"}, {"shop": "int"})
    aws.source.add_partition(1)
    aws.source.write("shop=1/000000_0", [1])
    aws.source.write("shop=1/union/deeper/000000_0", [2])
    aws.source.write("shop=1/no-rows", {"other": pa.array([], "string")})
    for hidden in ("shop=1/_tmp/a", "shop=1/union/.staging/a", "shop=1/.a.crc", "_metadata", "_temporary/shop=1/a"):
        aws.source.write(hidden, [666])
    for marker in ("", "shop=1/", "shop=1_$folder$", "shop=1/_SUCCESS", "shop=1/zero-bytes"):
        aws.source.write(marker, b"")
    aws.start()
    aws.delivered([(1, 1), (2, 1)])


def test_every_page_of_every_listing_is_read(aws_shops):
    def one_key_a_page(call, send):
        call.target += "&max-keys=1"
        return send(call)

    def one_partition_a_page_after_an_empty_one(call, send):
        page = int(call.arguments.pop("NextToken", 0))
        partitions = json.loads(send(call).body)["Partitions"]
        more = {"NextToken": str(page + 1)} if page < len(partitions) else {}
        return Answer.of_json({"Partitions": partitions[page - 1 : page] if page else [], **more})

    aws_shops.proxy.on("ListObjects", one_key_a_page)
    aws_shops.proxy.on("GetPartitions", one_partition_a_page_after_an_empty_one)
    aws_shops.start()
    aws_shops.delivered(SHOP_ROWS)


def test_a_plan_writes_nothing(aws_shops):
    run = aws_shops.json("plan")
    assert (run["hasValidPlan"], run["planningStats"]["objectsPlanned"]) == (True, 6)
    aws_shops.source.write("shop=1/odd", {"id": ["text"]})
    assert aws_shops.json("plan", exits=1)["hasValidPlan"] is False
    assert aws_shops.json("plan", "--incompatible-values=setNull")["hasValidPlan"] is True
    assert not [call for call in aws_shops.proxy.calls if call.is_write]


def test_an_empty_source_makes_an_empty_table_that_fills_later(local):
    local.source.declare({"id": "bigint"}, {"shop": "int"})
    local.start()
    local.delivered([])
    local.source.write("shop=1/a", [1])
    local.sync()
    local.delivered([(1, 1)])


@pytest.mark.parametrize(
    "flags, blocked",
    [
        ([], ["extra", "mistyped"]),
        (["--unmatched-source-fields=drop"], ["mistyped"]),
        (["--incompatible-values=setNull"], ["extra"]),
        (["--unmatched-source-fields=drop", "--incompatible-values=setNull"], []),
    ],
)
def test_each_policy_lets_through_only_its_own_kind(local, flags, blocked):
    local.source.declare({"id": "bigint", "note": "string"})
    local.source.write("clean", {"id": [1], "note": ["a"]})
    local.source.write("extra", {"id": [2], "note": ["b"], "debug": [True]})
    local.source.write("mistyped", {"id": [3.0, 4.0, None], "note": ["c", "d", "e"]})
    if blocked:
        local.fails("objectCompatibilityReport", "start", *flags)
        assert local.objects("blocked") == blocked
        assert not local.dest.exists() and not (local.hiberg.home / "lake/lake").exists()
    else:
        assert local.start(*flags)["migrationStats"]["valuesSetNull"] == 2
        local.delivered([(1, "a"), (2, "b"), (None, "c"), (None, "d"), (None, "e")])


@pytest.mark.parametrize("codec", ["zstd", "snappy", "gzip", "uncompressed"])
def test_the_codec_is_the_chosen_one_and_is_left_for_later_writers(local, codec):
    local.source.write("a", [1, 2], compression="brotli")
    local.start("--codec", codec)
    local.delivered([1, 2])
    assert local.dest.footers()[0].row_group(0).column(0).compression == codec.upper()
    assert local.dest.load().properties["write.parquet.compression-codec"] == codec


def test_no_dictionary_holds_for_large_row_groups_too(local):
    local.source.write("a", {"word": ["yes", "no"] * 100_000}, compression="zstd")
    local.start("--no-dictionary")
    local.delivered(["yes", "no"] * 100_000)
    assert not local.dest.footers()[0].row_group(0).column(0).has_dictionary_page


def test_format_version_3_gives_each_row_an_id(shops):
    shops.start("--format-version=3")
    shops.source.delete("shop=1/a1")
    shops.sync()
    shops.delivered(SHOP_ROWS[1:])
    metadata = shops.dest.load().metadata
    assert metadata.format_version == 3 and metadata.next_row_id >= 7
    assert shops.dest.snapshots()[0].first_row_id == 0


def test_files_come_near_the_target_size_whatever_the_size_of_the_objects(local):
    rows = noise(120_000)
    local.source.write("large", rows[:60_000], row_group_size=4000, use_dictionary=False)
    for start in range(60_000, 120_000, 2000):
        local.source.write(f"small-{start}", rows[start : start + 2000], use_dictionary=False)
    local.start("--target-file-size=128KiB")
    local.delivered(rows)
    sizes = [file.file_size_in_bytes for file in local.dest.files()]
    assert len(sizes) <= 14 and max(sizes) <= 1.5 * 128 * 1024, sizes


def test_a_location_of_the_operators_choice(shops, tmp_path):
    shops.start("--location", "a folder/ü")
    shops.delivered(SHOP_ROWS)
    assert all(path.is_relative_to(tmp_path / "a folder/ü") for path in shops.dest.paths())


def test_a_schema_in_iceberg_json(local):
    fields = [
        {"id": 7, "name": "id", "type": "long", "required": True},
        {"id": 3, "name": "later", "type": "date", "required": False, "doc": "not there yet"},
    ]
    local.source.write("a", {"id": pa.array([1], "int16")})
    local.start(local.schema(json.dumps({"type": "struct", "fields": fields})))
    local.delivered([(1, None)])
    found = local.dest.load().schema().fields
    assert [(field.required, field.doc) for field in found] == [(True, None), (False, "not there yet")]


def test_a_column_list_as_an_editor_saves_it(shops):
    shops.start(shops.schema("\ufeffID STRING COMMENT 'as text',\r\n\r\n  tags array<string>\r\n"))
    shops.delivered([(str(id_), None, shop) for id_, shop in SHOP_ROWS])


@pytest.mark.parametrize(
    "column, code",
    [
        ({"id": [1, None]}, "objectMigrationReport"),
        ({"id": [1.5]}, "objectCompatibilityReport"),
        ({"other": [1]}, "objectCompatibilityReport"),
    ],
    ids=["null", "mistyped", "missing"],
)
def test_a_required_column_is_never_set_to_null(local, column, code):
    local.source.declare({"id": "bigint", "other": "bigint"})
    local.source.write("a", column, write_statistics=False)
    schema = local.schema("id bigint NOT NULL, other bigint")
    assert "required" in local.fails(code, "start", schema, "--incompatible-values=setNull", "--bad-objects=skip")
    assert not local.dest.exists() or not local.dest.rows()
