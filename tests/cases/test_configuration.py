"""Catalogs that `config.toml` describes."""

from support.sources import SHOP_ROWS


def test_a_catalog_with_its_own_endpoint_and_account_is_the_default(aws_shops):
    hiberg, source, dest = aws_shops.hiberg, aws_shops.source, aws_shops.dest
    hiberg.env["AWS_ENDPOINT_URL"] = "http://127.0.0.1:9"
    entry = f'type = "glue"\nendpoint = "{aws_shops.proxy.url}"\ncatalog-id = "123456789012"'
    hiberg.configure(f'default-catalog = "prod"\n[catalogs.prod]\n{entry}')
    source.name, dest.name = source.name.removeprefix("glue:"), dest.name.removeprefix("glue:")
    assert aws_shops.start()["destination"] == f"prod:{dest.name}"
    aws_shops.delivered(SHOP_ROWS)
    assert {call.arguments.get("CatalogId") for call in aws_shops.proxy.calls if call.is_glue} == {"123456789012"}


def test_a_catalogs_profile_outranks_the_environment(aws_shops, tmp_path):
    (tmp_path / "profiles").write_text("[other]\naws_access_key_id = dummy-other\naws_secret_access_key = dummy\n")
    aws_shops.hiberg.env["AWS_SHARED_CREDENTIALS_FILE"] = str(tmp_path / "profiles")
    aws_shops.hiberg.configure('[catalogs.glue]\nprofile = "other"')
    aws_shops.run("plan")
    assert {"Credential=dummy-other/" in call.headers["authorization"] for call in aws_shops.proxy.calls} == {True}


def test_a_read_only_catalog_can_be_the_source(aws_shops, local):
    aws_shops.hiberg.configure("[catalogs.glue]\nread-only = true")
    aws_shops.dest = local.dest
    aws_shops.start()
    aws_shops.delivered(SHOP_ROWS)
