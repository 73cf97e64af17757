"""A sync follows the source, reads only what changed, and never shows a reader a gap or doubles."""

import pyarrow as pa
import pytest

from support.proxy import refuse
from support.sources import SHOP_ROWS, noise
from support.waiting import until


def row_counts(migration):
    return [int(snapshot.summary["total-records"]) for snapshot in migration.dest.snapshots()]


@pytest.mark.parametrize("journal_is_lost", [False, True])
def test_every_kind_of_change_at_once_reads_only_the_new_objects(aws_shops, journal_is_lost):
    source = aws_shops.source
    aws_shops.start()
    source.write("shop=1/a1", [19])
    source.write("shop=1/c1", [12])
    source.delete("shop=2/a2")
    source.drop_partition(3)
    source.write(source.add_partition(4) + "/a4", [40])
    if journal_is_lost:
        aws_shops.hiberg.forget()
    aws_shops.proxy.calls.clear()
    run = aws_shops.sync()
    assert aws_shops.source_reads() == {"a1", "c1", "a4"}
    assert (run["type"], run["migrationStats"]["objectsMigrated"]) == ("sync", 3)
    aws_shops.delivered([(19, 1), (11, 1), (12, 1), (21, 2), (40, 4)])


def test_no_change_reads_no_data_and_writes_nothing(aws_shops):
    aws_shops.source.write("shop=1/no-rows", [])
    aws_shops.start()
    aws_shops.source.write("shop=1/a1", [10])
    aws_shops.proxy.calls.clear()
    aws_shops.sync()
    assert aws_shops.source_reads() == set()
    assert not [call for call in aws_shops.proxy.calls if call.is_write]


@pytest.mark.parametrize("deletes", ["mirror", "keep"])
def test_a_relocated_partition_has_only_its_new_rows(aws_shops, deletes):
    aws_shops.start("--source-deletes", deletes)
    aws_shops.source.drop_partition(1)
    aws_shops.source.write(aws_shops.source.add_partition(1, at="v2/shop=1") + "/a1", [10, 12])
    aws_shops.sync()
    aws_shops.delivered([(10, 1), (12, 1), *SHOP_ROWS[2:]])


def test_an_overwritten_partition_is_swapped_in_one_snapshot(local):
    local.hiberg.configure('commit-interval = "0s"')
    for number in range(4):
        local.source.write(f"old-{number}", noise(500, number))
    local.start("--target-file-size=4KiB")
    before = len(row_counts(local))
    for number in range(4):
        local.source.delete(f"old-{number}")
        local.source.write(f"new-{number}", noise(500, 10 + number))
    local.sync()
    assert row_counts(local)[before:] == [2000]
    local.delivered([value for number in range(4) for value in noise(500, 10 + number)])


def test_a_partition_that_moves_on_after_the_plan_is_left_for_the_next_sync(shops):
    shops.start()
    shops.source.delete("shop=1/a1", "shop=1/b1")
    shops.source.write("shop=1/first-half", [15])
    shops.source.write("shop=2/c2", [22])
    shops.review("sync")
    shops.source.write("shop=1/second-half", [16])
    assert "shop=1" in str(shops.ends("succeeded", "approve")["warnings"])
    shops.dest.holds([*SHOP_ROWS, (22, 2)])
    shops.sync()
    shops.delivered([(15, 1), (16, 1), *SHOP_ROWS[2:], (22, 2)])
    assert shops.dest.stored() == shops.dest.referenced()


def test_old_rows_stay_while_their_replacement_cannot_be_copied(local):
    local.source.declare({"word": "string"})
    local.source.write("old", {"word": ["old"]})
    local.start()
    local.source.delete("old")
    local.source.write("new-good", {"word": ["good"]})
    local.source.write("new-bad", {"word": [b"\xff"]})
    local.fails("objectMigrationReport", "sync")
    local.dest.holds(["old"])
    local.source.write("new-bad", {"word": ["mended"]})
    local.sync()
    local.delivered(["good", "mended"])


def test_an_archived_neighbour_is_rebuilt_from_the_tables_own_files(aws_shops):
    aws_shops.start()
    aws_shops.source.write("shop=1/b1", [11], storage_class="GLACIER")
    aws_shops.source.delete("shop=1/a1")
    aws_shops.sync()
    aws_shops.dest.holds(SHOP_ROWS[1:])
    assert aws_shops.json("verify", "--deep")["rowsNotCompared"] == 1


def test_objects_leave_a_unit_of_several_files_one_by_one(local):
    objects = {f"part-{n}": [f"{n}-{row:06}" for row in range(30_000)] for n in range(4)}
    for name, words in objects.items():
        local.source.write(name, {"word": words}, compression="zstd", use_dictionary=False, row_group_size=7000)
    local.start("--target-file-size=256KiB", "--codec=uncompressed")
    assert len(local.dest.files()) > 4
    for name in ("part-1", "part-3"):
        local.source.delete(name)
        del objects[name]
        local.hiberg.forget()
        local.sync()
        local.delivered([word for words in objects.values() for word in words])


def test_kept_rows_survive_later_rebuilds_and_an_overwritten_key_is_still_replaced(shops):
    shops.start("--source-deletes=keep")
    shops.source.delete("shop=1/a1", "shop=2/a2", "shop=2/b2")
    shops.source.write("shop=1/b1", [19])
    shops.sync()
    shops.delivered([(10, 1), (19, 1), *SHOP_ROWS[2:]])
    shops.source.write("shop=2/a2", [29])
    shops.sync()
    shops.delivered([(10, 1), (19, 1), (29, 2), *SHOP_ROWS[3:]])
    shops.run("complete", "--yes")


def test_an_object_overwritten_with_no_rows(shops):
    shops.start()
    shops.source.write("shop=1/a1", [])
    shops.sync()
    shops.delivered(SHOP_ROWS[1:])
    shops.source.write("shop=1/a1", [10])
    shops.sync()
    shops.delivered(SHOP_ROWS)


def test_losing_more_than_half_of_the_rows_waits_for_review(shops):
    shops.start()
    shops.source.delete("shop=1/a1", "shop=1/b1", "shop=2/a2")
    shops.sync()
    shops.source.delete("shop=2/b2", "shop=3/a3", "shop=3/b3")
    assert "0 of" in shops.ends("pendingReview", "sync")["reviewReason"]
    shops.dest.holds(SHOP_ROWS[3:])
    shops.ends("succeeded", "approve")
    shops.delivered([])


@pytest.mark.parametrize("status, code", [(403, "AccessDenied"), (404, "NoSuchBucket"), (400, "InvalidRequest")])
def test_a_failed_listing_is_never_a_deletion(aws_shops, status, code):
    aws_shops.start()
    aws_shops.proxy.on("ListObjects", refuse(status, code), lambda call: "shop=2" in call.query["prefix"])
    assert "shop=2" in aws_shops.ends("failed", "sync")["failureReason"]["detail"]
    aws_shops.dest.holds(SHOP_ROWS)


def test_a_source_folder_that_has_gone_is_not_a_deletion(shops, tmp_path):
    shops.start()
    shops.source.folder.rename(tmp_path / "unmounted")
    shops.fails("resourceNotFound", "sync")
    shops.dest.holds(SHOP_ROWS)


def test_a_source_with_other_partition_keys_is_refused(aws_shops):
    aws_shops.start()
    aws_shops.source.declare({"id": "bigint"}, {"region": "int"})
    assert "partition keys" in aws_shops.fails("sourceNotSupported", "sync")


def test_policies_carry_over_in_the_table_itself(shops):
    shops.start("--incompatible-values=setNull", "--codec=gzip", "--partitions", "shop <> 3")
    shops.hiberg.forget()
    shops.source.write("shop=1/odd", {"id": ["twelve"]})
    shops.source.write("shop=3/unwanted", [32])
    shops.sync()
    shops.delivered([*SHOP_ROWS[:4], (None, 1)])
    assert {footer.row_group(0).column(0).compression for footer in shops.dest.footers()} == {"GZIP"}


def test_frequent_syncs_leave_few_files(local):
    local.source.write("0", [0])
    local.start()
    for number in range(1, 18):
        local.source.write(str(number), [number])
        local.sync()
    assert len(local.dest.files()) < 8
    local.source.delete("3")
    local.sync()
    local.delivered(set(range(18)) - {3})


@pytest.mark.parametrize("age, kept", [("0s", 2), ("1h", 5)])
def test_snapshots_expire_by_count_and_age_and_take_their_files_along(shops, age, kept):
    shops.start("--min-snapshots=2", "--max-snapshot-age", age)
    for id_ in range(4):
        shops.source.write("shop=1/a1", [id_])
        shops.sync()
    snapshots = shops.dest.snapshots()
    assert len(snapshots) == kept
    assert shops.dest.rows(snapshot_id=snapshots[-2].snapshot_id).total() == 6
    assert shops.dest.stored() == shops.dest.referenced()
    shops.hiberg.forget()
    shops.sync()
    shops.delivered([(3, 1), *SHOP_ROWS[1:]])


def test_a_tagged_snapshot_does_not_expire(shops):
    shops.start("--min-snapshots=1", "--max-snapshot-age=0s")
    table = shops.dest.load()
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "audited").commit()
    for id_ in range(2):
        shops.source.write("shop=1/a1", {"id": pa.array([id_], "int32")})
        shops.sync()
    assert sorted(shops.dest.rows(snapshot_id=first)) == SHOP_ROWS
    assert shops.dest.stored() == shops.dest.referenced()


def test_a_repeated_sync_that_cannot_begin_fails_in_sight(aws_shops):
    told = aws_shops.hiberg.folder / "told"
    aws_shops.hiberg.configure(f'notify-command = "cat >> {told}"')
    aws_shops.start()
    aws_shops.sync("--every=2s")
    try:
        aws_shops.proxy.on("GetTable", refuse(400, "ExpiredTokenException"))
        assert aws_shops.reaches("failed")["failureReason"]["code"].endswith("Permissions")
        until(lambda: told.exists() and '"failed"' in told.read_text())
        aws_shops.proxy.heal()
        aws_shops.reaches("succeeded")
    finally:
        aws_shops.run("cancel")
