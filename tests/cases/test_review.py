"""What the operator approved is what gets copied."""

from support.sources import SHOP_ROWS


def test_nothing_is_made_before_approval_and_nothing_newer_is_copied(shops):
    run = shops.review("start")
    assert (run["hasValidPlan"], run["executorPid"]) == (True, None)
    assert not shops.dest.exists() and len(shops.objects("planned")) == 6
    shops.source.write("shop=1/newer", [12])
    assert shops.ends("succeeded", "approve")["migrationId"] == run["migrationId"]
    shops.dest.holds(SHOP_ROWS)
    shops.refuses("approve", saying="no plan that waits")


def test_a_cancelled_review_leaves_nothing_and_frees_the_name(shops):
    shops.review("start")
    shops.ends("cancelled", "cancel")
    shops.refuses("approve", saying="cancelled")
    shops.refuses("cancel", saying="no run to cancel")
    assert not shops.dest.exists()
    shops.start()
    shops.delivered(SHOP_ROWS)


def test_a_sync_does_not_get_round_a_review_that_was_cancelled(shops):
    shops.review("start")
    shops.ends("cancelled", "cancel")
    shops.ends("pendingReview", "sync")
    assert not shops.dest.exists()


def test_a_policy_changed_in_review_is_judged_without_reading_again(aws_shops):
    aws_shops.source.write("shop=1/odd", {"id": [12], "debug": ["x"]})
    assert aws_shops.review("start")["hasValidPlan"] is False
    aws_shops.refuses("approve", saying=["blocked", "debug"])
    aws_shops.proxy.calls.clear()
    assert aws_shops.ends("pendingReview", "review", "--unmatched-source-fields=drop")["hasValidPlan"] is True
    assert aws_shops.proxy.calls == []
    aws_shops.ends("succeeded", "approve")
    aws_shops.delivered([*SHOP_ROWS, (12, 1)])


def test_a_subset_chosen_in_review_is_planned_again(shops):
    shops.review("start")
    assert shops.ends("pendingReview", "review", "--partitions", "shop < 3")["planningStats"]["objectsPlanned"] == 4
    shops.ends("succeeded", "approve")
    shops.delivered(SHOP_ROWS[:4])


def test_the_settings_are_fixed_once_the_start_is_approved(shops):
    shops.start()
    shops.refuses("sync", "--incompatible-values=setNull", exits=2)
    shops.source.write("shop=1/new", [12])
    shops.review("sync")
    shops.refuses("review", "--incompatible-values=setNull", saying="fixed")


def test_a_review_holds_off_every_other_operation(shops):
    shops.start()
    shops.source.write("shop=1/new", [12])
    shops.review("sync")
    for command in (["sync"], ["start"], ["complete", "--yes", "--force"], ["delete", "--yes"]):
        shops.refuses(*command, saying=["under way", "hiberg approve"])
    shops.ends("succeeded", "approve")
    shops.delivered([*SHOP_ROWS, (12, 1)])


def test_objects_that_change_after_the_plan_are_not_copied_unseen(aws_shops):
    aws_shops.review("start")
    aws_shops.source.write("shop=1/a1", [99])
    aws_shops.source.delete("shop=2/a2")
    assert "hiberg sync" in aws_shops.fails("objectMigrationReport", "approve")
    assert aws_shops.objects("failed", "migration") == ["a1", "a2"]
    aws_shops.dest.holds([(11, 1), *SHOP_ROWS[3:]])
    aws_shops.sync()
    aws_shops.delivered([(99, 1), (11, 1), *SHOP_ROWS[3:]])


def test_a_name_that_is_taken_during_the_review_is_left_alone(shops):
    shops.review("start")
    theirs = shops.dest.create_foreign()
    assert "exists" in shops.fails("destinationChanged", "approve")
    assert shops.dest.load().metadata_location == theirs.metadata_location


def test_a_plan_is_not_approved_into_another_region(aws_shops):
    aws_shops.review("start")
    aws_shops.hiberg.env["AWS_REGION"] = "eu-west-1"
    aws_shops.refuses("approve", saying=["us-east-1", "eu-west-1"])
