"""Profiles with MFA or `aws login`, and a private certificate authority."""

import base64
import hashlib
import json
import os
import ssl
from contextlib import closing

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.proxy import Proxy
from support.servers import _write_certificates
from support.sources import SHOP_ROWS, noise
from test_console import console, plan
from test_terminal import at_a_terminal

DEVICE = "arn:aws:iam::123456789012:mfa/operator"


def use_profile(hiberg, text):
    (hiberg.folder / "aws-config").write_text(text)
    del hiberg.env["AWS_ACCESS_KEY_ID"], hiberg.env["AWS_SECRET_ACCESS_KEY"]
    hiberg.env |= {"AWS_CONFIG_FILE": str(hiberg.folder / "aws-config"), "AWS_PROFILE": "admin"}


@pytest.fixture
def mfa(aws_shops):
    user = "[profile user]\naws_access_key_id=user-key\naws_secret_access_key=dummy\n"
    role = f"[profile admin]\nsource_profile=user\nrole_arn=arn:aws:iam::123456789012:role/mover\nmfa_serial={DEVICE}"
    use_profile(aws_shops.hiberg, user + role)
    return aws_shops


def check_one_code_served_all(migration):
    (asked,) = [call for call in migration.proxy.calls if call.access_key == "user-key"]
    assert [asked.arguments[key] for key in ("Action", "SerialNumber", "TokenCode")] == [
        "GetSessionToken",
        DEVICE,
        "123456",
    ]
    token = migration.proxy.seen("AssumeRole")[0].headers["x-amz-security-token"]
    assert not migration.hiberg.has_stored(token[:40])
    migration.dest.holds(SHOP_ROWS)


def test_a_command_asks_for_the_code_once_and_its_executor_gets_the_session(mfa):
    with at_a_terminal(mfa.hiberg, "start", mfa.source.name, mfa.dest.name) as terminal:
        terminal.shows(f"MFA code for {DEVICE}")
        os.write(terminal.keyboard, b"123 456\n")
        terminal.shows("succeeded")
    check_one_code_served_all(mfa)


def test_the_console_asks_for_the_code_before_it_opens(mfa):
    with console(mfa.hiberg) as screen:
        screen.until(lambda _: b"MFA code" in screen.output)
        screen.press("123456 Enter")
        plan(screen, mfa)
        screen.press("A", "Press y")
        screen.press("y", "SUCCEEDED")
    check_one_code_served_all(mfa)


def test_without_a_terminal_the_need_for_a_code_is_named(mfa):
    assert "MFA code" in mfa.run("plan", exits=1).stderr
    assert not mfa.proxy.calls


def test_a_profile_of_aws_login_is_used(aws_shops):
    hiberg, session = aws_shops.hiberg, "arn:aws:iam::123456789012:user/operator"
    use_profile(hiberg, f"[profile admin]\nlogin_session={session}")
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    keys = {"accessKeyId": "login-key", "secretAccessKey": "dummy", "sessionToken": "dummy"}
    cached = {
        "accessToken": keys | {"accountId": "123456789012", "expiresAt": "2099-01-01T00:00:00Z"},
        "tokenType": "aws_sigv4",
        "refreshToken": "dummy",
        "idToken": "dummy",
        "clientId": "dummy",
        "dpopKey": ec.generate_private_key(ec.SECP256R1()).private_bytes(*formats).decode(),
    }
    folder = hiberg.folder / ".aws/login/cache"
    folder.mkdir(parents=True)
    (folder / f"{hashlib.sha256(session.encode()).hexdigest()}.json").write_text(json.dumps(cached))
    aws_shops.run("plan")
    assert {call.access_key for call in aws_shops.proxy.calls} == {"login-key"}


def test_aws_ca_bundle_is_trusted_and_a_damaged_one_is_named(aws_shops, moto):
    folder, env = aws_shops.hiberg.folder, aws_shops.hiberg.env
    authority = _write_certificates(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "public.crt", folder / "private.key")
    with closing(Proxy(moto.url)) as proxy:
        proxy._server.socket = context.wrap_socket(proxy._server.socket, server_side=True)
        env |= {"AWS_ENDPOINT_URL": proxy.url.replace("http:", "https:"), "AWS_CA_BUNDLE": str(authority)}
        aws_shops.start()
    authority.write_text("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
    assert "CA bundle" in aws_shops.run("plan", exits=1).stderr


def test_no_program_that_an_executor_starts_gets_the_session(mfa):
    hiberg = mfa.hiberg
    command = "echo ran ${HIBERG_MFA_SESSIONS:+with the session} >> seen; echo key"
    hiberg.configure(f"[catalogs.glue.s3]\naccess-key-id = 'command:{command}'\nsecret-access-key = 'env:HOME'")
    with at_a_terminal(hiberg, "start", mfa.source.name, mfa.dest.name) as terminal:
        terminal.shows("MFA code")
        os.write(terminal.keyboard, b"123456\n")
        terminal.shows("succeeded")
    assert set((hiberg.folder / "seen").read_text().splitlines()) == {"ran"}


@pytest.fixture(params=["config.toml", "variable", "services section"])
def plain_http(request, aws):
    """S3 is the test's own server, under an address that does not count as loopback. Returns the catalog's settings."""
    url = aws.proxy.url.replace("127.0.0.1", "0.0.0.0")
    aws.source.declare({"id": "bigint"})
    aws.source.write("a", noise(1_300_000))
    if request.param == "variable":
        aws.hiberg.env["AWS_ENDPOINT_URL_S3"] = url
    elif request.param == "services section":
        keys = "aws_access_key_id=testing\naws_secret_access_key=testing"
        profile = f"[profile admin]\n{keys}\nendpoint_url={aws.hiberg.env.pop('AWS_ENDPOINT_URL')}\nservices=own"
        use_profile(aws.hiberg, f"{profile}\n[services own]\ns3 =\n  endpoint_url = {url}\n")
    return "[catalogs.glue]\n" + (f"s3.endpoint = '{url}'\n" if request.param == "config.toml" else "")


def test_a_part_that_crosses_a_network_without_tls_is_signed(aws, plain_http):
    aws.hiberg.configure(plain_http)
    aws.start()
    parts = aws.proxy.seen("UploadPart")
    assert {part.headers["host"].split(":")[0] for part in parts} == {"0.0.0.0"}
    assert "UNSIGNED-PAYLOAD" not in [part.headers["x-amz-content-sha256"] for part in parts]


def test_a_customer_key_never_crosses_a_network_without_tls(aws, plain_http):
    aws.hiberg.env["TABLE_KEY"] = base64.b64encode(bytes(range(32))).decode()
    aws.hiberg.configure(plain_http + "sse = 'customer'\nsse-key = 'env:TABLE_KEY'")
    done = aws.run("start", exits=1)
    assert not [call for call in aws.proxy.calls if "x-amz-server-side-encryption-customer-key" in call.headers]
    assert "would cross the network in the clear" in done.stderr
