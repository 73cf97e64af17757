"""Real servers from conda-forge, on loopback: SeaweedFS for its REST catalog, and MinIO for SSE-C."""

import contextlib
import datetime as dt
import ipaddress
import os
import socket
import subprocess
from pathlib import Path

import boto3
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .cloud import ENVIRONMENT
from .waiting import until

PROGRAMS = Path(os.environ.get("HIBERG_SERVERS") or Path(__file__).parents[3] / "target/tmp/servers/bin")
KEY, SECRET = ENVIRONMENT["AWS_ACCESS_KEY_ID"], ENVIRONMENT["AWS_SECRET_ACCESS_KEY"]


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def _running(folder, command, answers, **environment):
    program, log = PROGRAMS / command[0], folder / "log"
    assert program.is_file(), f"there is no {program}: run the cases with `cargo test`, which installs it"
    with log.open("w") as output:
        environment = os.environ | {"HOME": str(folder)} | environment
        server = subprocess.Popen([program, *command[1:]], stdout=output, stderr=output, cwd=folder, env=environment)

    def ready():
        assert server.poll() is None, f"{command[0]} did not start:\n{log.read_text()[-3000:]}"
        with contextlib.suppress(requests.RequestException):
            return answers()

    try:
        until(ready, seconds=120)
        yield
    finally:
        server.kill()
        server.wait()


class Seaweed:
    def __init__(self, s3_port, rest_port):
        self.s3_url, self.rest_url = f"http://127.0.0.1:{s3_port}", f"http://127.0.0.1:{rest_port}"
        self.s3 = boto3.client("s3", endpoint_url=self.s3_url)

    def create_warehouse(self, name):
        boto3.client("s3tables", endpoint_url=self.s3_url).create_table_bucket(name=name)

    def send(self, method, path, body=b""):
        """A signed request to the REST catalog."""
        request = AWSRequest(method, self.rest_url + path, {"content-type": "application/json"}, body)
        SigV4Auth(boto3.Session().get_credentials(), "s3", "us-east-1").add_auth(request)
        return requests.request(method, request.url, headers=dict(request.headers), data=body, timeout=60)


@contextlib.contextmanager
def seaweed(folder):
    names = [f"{part}.port{kind}" for part in ("s3", "master", "filer", "volume", "admin") for kind in ("", ".grpc")]
    ports = dict(zip([*names, "s3.port.iceberg"], _free_ports(len(names) + 1), strict=True))
    server = Seaweed(ports["s3.port"], ports["s3.port.iceberg"])
    command = ["weed", "mini", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-admin.ui=false", "-webdav=false"]
    command += [
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=8",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]

    def answers():
        has_volumes = "DataNodes" in requests.get(f"http://127.0.0.1:{ports['master.port']}/dir/status").text
        return has_volumes and server.send("GET", "/v1/config").ok and requests.get(server.s3_url).text

    with _running(folder, command, answers):
        yield server


class Minio:
    def __init__(self, port, authority):
        self.url, self.authority = f"https://127.0.0.1:{port}", authority
        self.s3 = boto3.client("s3", endpoint_url=self.url, verify=str(authority))


@contextlib.contextmanager
def minio(folder):
    (port,) = _free_ports(1)
    server = Minio(port, _write_certificates(folder))
    command = ["minio", "server", f"--address=127.0.0.1:{port}", f"--certs-dir={folder}", str(folder / "data")]
    quiet = {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "MINIO_CI_CD": "on"}

    def answers():
        return requests.get(f"{server.url}/minio/health/cluster", verify=server.authority).ok

    with _running(folder, command, answers, MINIO_ROOT_USER=KEY, MINIO_ROOT_PASSWORD=SECRET, **quiet):
        yield server


def _write_certificates(folder):
    """A server's certificate and key, under the names that MinIO looks for. Returns the file of their authority."""
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now, day = dt.datetime.now(dt.UTC), dt.timedelta(days=1)

    def issue(file, subject, subject_key, extension):
        names = (x509.Name.from_rfc4514_string(f"CN={name}") for name in ("authority", subject))
        draft = x509.CertificateBuilder(
            *names, subject_key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        signed = draft.add_extension(extension, critical=True).sign(authority_key, hashes.SHA256())
        (folder / file).write_bytes(signed.public_bytes(serialization.Encoding.PEM))

    issue("authority.pem", "authority", authority_key, x509.BasicConstraints(ca=True, path_length=None))
    issue("public.crt", "store", key, x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]))
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "private.key").write_bytes(key.private_bytes(*formats))
    return folder / "authority.pem"
