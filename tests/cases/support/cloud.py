"""A stand-in for an AWS account: moto on loopback."""

import contextlib
import os
import socket
import subprocess
import sys

import boto3

from .waiting import until

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "dummy-key",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-never-shown",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",  # nothing listens there
}


class Account:
    def __init__(self, url):
        self.url = url
        self.s3, self.glue = self.client("s3"), self.client("glue")

    def client(self, service):
        return boto3.client(service, endpoint_url=self.url)

    def objects(self, bucket):
        """Each key in the bucket, with its ETag."""
        found = {}
        for page in self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket):
            found.update((entry["Key"], entry["ETag"]) for entry in page.get("Contents", ()))
        return found


@contextlib.contextmanager
def moto(log):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    with log.open("w") as output:
        command = [sys.executable, "-m", "moto.server", f"--host={host}", f"--port={port}"]
        server = subprocess.Popen(command, stdout=output, stderr=output)

    def listening():
        assert server.poll() is None, f"moto did not start:\n{log.read_text()}"
        with socket.socket() as client:
            return client.connect_ex((host, port)) == 0

    try:
        until(listening, seconds=120)
        yield Account(f"http://{host}:{port}")
    finally:
        server.kill()
        server.wait()
