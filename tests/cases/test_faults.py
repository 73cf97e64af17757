"""A network, a service or a disk that fails. Each case ends in the right rows, at once or after a sync."""

import itertools
import resource
import signal

import pytest

from support.proxy import Answer, break_body, lose_answer, lose_request, refuse
from support.sources import SHOP_ROWS, noise


def apply_then_fail(call, send):
    send(call)
    return Answer.error(call, 500, "InternalServiceException")


def every(nth):
    counter = itertools.count(1)
    return lambda call: next(counter) % nth == 0


@pytest.mark.parametrize("fault", [lose_answer, apply_then_fail])
def test_every_commit_lands_and_none_is_acknowledged(aws_shops, fault):
    aws_shops.proxy.on("CreateTable UpdateTable", fault)
    aws_shops.start()
    aws_shops.source.write("shop=1/a1", [19])
    aws_shops.sync()
    aws_shops.run("complete", "--yes")
    aws_shops.delivered([(19, 1), *SHOP_ROWS[1:]])
    assert len(aws_shops.dest.snapshots()) == 3


def test_a_commit_that_arrives_after_it_was_given_up_is_not_made_twice(aws_shops):
    delayed = []

    def deliver_the_delayed_one_first(call, send):
        send(delayed[0])
        return send(call)

    aws_shops.proxy.on("UpdateTable", lambda call, send: delayed.append(call), times=1)
    late = aws_shops.proxy.on("UpdateTable", deliver_the_delayed_one_first, times=1)
    aws_shops.start()
    aws_shops.delivered(SHOP_ROWS)
    assert late.hits == len(aws_shops.dest.snapshots()) == 1


def test_nothing_is_deleted_while_a_commits_fate_is_unknown(aws_shops):
    def go_dark(call, send):
        send(call)
        aws_shops.proxy.on("GetTable UpdateTable", refuse(400, "ExpiredTokenException"))

    aws_shops.proxy.on("UpdateTable", go_dark, times=1)
    aws_shops.ends("failed", "start")
    aws_shops.dest.holds(SHOP_ROWS)
    aws_shops.proxy.heal()
    assert aws_shops.sync()["migrationStats"]["objectsMigrated"] == 0
    aws_shops.delivered(SHOP_ROWS)


def test_a_delete_whose_answer_is_lost(aws_shops, moto):
    aws_shops.start()
    aws_shops.proxy.on("DeleteTable", lose_answer, times=1)
    aws_shops.run("delete", "--yes")
    assert moto.objects(aws_shops.dest.bucket) == {}


@pytest.mark.parametrize("fault", [lose_request, break_body, refuse(500, "InternalError")], ids=["lost", "cut", "500"])
def test_one_call_in_four_fails(aws_shops, fault):
    rule = aws_shops.proxy.on("", fault, every(4))
    aws_shops.start()
    aws_shops.delivered(SHOP_ROWS)
    assert rule.hits > 5


def test_throttling_is_waited_out_and_said(aws_shops):
    aws_shops.proxy.on("GetPartitions", refuse(400, "ThrottlingException"), times=5)
    aws_shops.proxy.on("UpdateTable", refuse(400, "ThrottlingException"), times=2)
    aws_shops.proxy.on("GetObject PutObject ListObjects", refuse(503, "SlowDown"), every(3))
    assert "throttled by Glue" in aws_shops.run("start").stderr
    aws_shops.proxy.heal()
    aws_shops.delivered(SHOP_ROWS)


def test_a_download_that_never_works_is_not_taken_for_a_bad_object(aws_shops):
    aws_shops.proxy.on("GetObject", break_body, lambda call: call.key.endswith("/a2"))
    assert "shop=2/a2" in aws_shops.fails("interrupted", "start", "--bad-objects=skip")
    aws_shops.proxy.heal()
    aws_shops.sync()
    aws_shops.delivered(SHOP_ROWS)


@pytest.mark.parametrize(
    "operation, code", [("GetObject", "sourcePermissions"), ("PutObject", "destinationPermissions")]
)
def test_credentials_that_expire_in_mid_copy(aws_shops, operation, code):
    aws_shops.review("start", "--bad-objects=skip")
    aws_shops.proxy.on(operation, lambda call, send: send(call), times=2)
    aws_shops.proxy.on(operation, refuse(400, "ExpiredToken"))
    assert "expired" in aws_shops.fails(code, "approve")
    aws_shops.proxy.heal()
    aws_shops.sync()
    aws_shops.delivered(SHOP_ROWS)
    assert aws_shops.dest.stored() == aws_shops.dest.referenced()


def test_a_large_file_goes_up_in_parts_through_lost_answers(aws, moto):
    rows = noise(1_200_000)
    aws.source.declare({"id": "bigint"})
    aws.source.write("large", rows, compression="none", use_dictionary=False)
    faults = [aws.proxy.on(operation, lose_answer, times=1) for operation in ("UploadPart", "CompleteMultipartUpload")]
    aws.start("--codec=uncompressed")
    assert [fault.hits for fault in faults] == [1, 1]
    assert sorted(aws.dest.load().scan().to_arrow()["id"].to_pylist()) == sorted(rows)
    assert "Uploads" not in moto.s3.list_multipart_uploads(Bucket=aws.dest.bucket)


def test_a_full_disk(local):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    rows = noise(200_000)
    local.source.write("large", rows)
    assert "disk space" in local.run("start", "--bad-objects=skip", exits=1, preexec_fn=limit_file_size).stderr
    assert local.json("status")["state"] == "failed"
    local.sync()
    local.delivered(rows)
    assert local.dest.stored() == local.dest.referenced()


def test_an_error_whose_body_is_cut_off_is_asked_for_again(aws_shops):
    aws_shops.proxy.on("GetTable", break_body, times=1)
    aws_shops.start()
    aws_shops.delivered(SHOP_ROWS)
