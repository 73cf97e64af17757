"""What scripts can rely on, read from the executable as lines of text. A release's lines must never disappear."""

import csv
import json
import re
import uuid

import pyarrow as pa

from .sources import GlueTable, parquet


def of_commands(hiberg):
    """Each command, with its flags, their choices and their defaults."""
    lines = set()
    for command, page in re.findall(r"^## (hiberg.*)\n\n```text\n((?:.*\n)*?)```", hiberg("manual").stdout, re.M):
        lines.add(f"command {command}")
        for flag, rest in re.findall(r"^  (?:-\w, |    )(--[\w-]+)(.*(?:\n {8,}.*|\n(?=\n {8,}))*)", page, re.M):
            lines.add(f"flag {command} {flag}")
            for choices in re.findall(r"\[possible values: (.*?)\]", " ".join(rest.split())):
                lines.update(f"choice {command} {flag} {choice}" for choice in choices.split(", "))
            lines.update(f"choice {command} {flag} {choice}" for choice in re.findall(r"^ +- (\w+):", rest, re.M))
            for default in re.findall(r"\[default: (\w+)\]", " ".join(rest.split())):
                lines.add(f"default {command} {flag} {default}")
    return lines


def _fields(value, path=""):
    """A null gives a field's name alone, since it says nothing of the type."""
    yield path
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _fields(inner, f"{path}.{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, f"{path}[]")
    elif value is not None:
        yield f"{path} {({bool: 'boolean', str: 'string'}).get(type(value), 'number')}"


class Tour:
    """Takes tables in Glue through every command that prints JSON or CSV, and notes its fields and its exit code."""

    def __init__(self, hiberg, account):
        self.hiberg, self.lines, tag = hiberg, set(), uuid.uuid4().hex[:8]
        hiberg.env["AWS_ENDPOINT_URL"] = account.url
        self.hive, self.lake = f"hive_{tag}", f"lake_{tag}"
        for role in ("hive", "lake"):
            account.s3.create_bucket(Bucket=f"{role}-{tag}")
            account.glue.create_database(DatabaseInput={"Name": f"{role}_{tag}", "LocationUri": f"s3://{role}-{tag}"})
        self.source = GlueTable(account, self.hive, "events", f"hive-{tag}")
        self.source.declare({"id": "bigint"}, {"shop": "int"})
        self.source.add_partition(1)
        self.source.write("shop=1/a", {"id": [1], "extra": ["x"]})

    def note(self, case, *arguments):
        done = self.hiberg(*arguments, exits=None)
        self.lines.add(f"exit {case}: {done.returncode}")
        return done.stdout

    def json(self, case, *arguments, flag="--json"):
        printed = json.loads(self.note(case, *arguments, *filter(None, [flag])))
        # All these print a run, whose fields would otherwise be listed a dozen times.
        is_run = isinstance(printed, dict) and "migrationId" in printed
        self.lines.update(f"json {'a run' if is_run else case}: {field}" for field in _fields(printed) if field)
        if is_run:
            self.lines.add(f"state {case}: {printed['type']} {printed['state']}")
        return printed

    def csv(self, case, *arguments):
        header = next(csv.reader(self.note(case, *arguments).splitlines()))
        self.lines.update(f"column {case}: {position} {name}" for position, name in enumerate(header, 1))

    def walk(self):
        self.migrate_one(), self.migrate_many(), self.load_and_edit()
        self.json("list", "list"), self.json("audit", "audit")
        self.note("wrong usage", "start", "--no-such-flag")
        self.note("unknown table", "sync", f"{self.lake}.none")
        return self.lines

    def migrate_one(self):
        source, dest, drop = self.source.name, f"glue:{self.lake}.events", "--unmatched-source-fields=drop"
        self.json("doctor", "doctor", source, dest)
        self.json("policy", "policy", source, dest, "--only=migration", flag=None)
        self.json("blocked plan", "plan", source), self.json("plan", "plan", source, drop)
        self.json("start --review", "start", source, dest, "--review"), self.json("cancel", "cancel", dest)
        self.json("blocked start", "start", source, dest), self.json("status of a failed run", "status", dest)
        self.hiberg("start", source, dest, "--review")
        self.json("review", "review", dest, drop), self.json("approve", "approve", dest)
        for report in ("table", "objects", "migration"):
            self.csv(f"report {report}", "report", dest, report)
            rows = self.json(f"report {report}", "report", dest, report)
            inner = [json.loads(row.get("details") or row["result_message"]) for row in rows]
            self.lines.update(f"json report {report}, last cell: {field}" for field in _fields(inner) if field)
        self.source.write("shop=1/b", [2])
        self.json("verify behind", "verify", dest), self.note("complete behind", "complete", dest, "--yes")
        self.json("sync", "sync", dest), self.json("verify --deep", "verify", dest, "--deep")
        self.note("complete unconfirmed", "complete", dest), self.note("read-only sync", "sync", dest, "--read-only")
        self.json("complete", "complete", dest, "--yes")
        (
            self.json("cutover", "cutover", dest, "--yes"),
            self.json("cutover --undo", "cutover", "--undo", source, "--yes"),
        )

    def migrate_many(self):
        other, drop = self.source.sibling("other"), "--unmatched-source-fields=drop"
        other.declare({"id": "bigint"})
        other.write("a", [1])
        sources, dests = f"glue:{self.hive}.oth*", f"glue:{self.lake}.oth*"
        self.csv("assessment", "plan", f"glue:{self.hive}.*", drop, "--format=csv")
        self.json("assessment", "plan", f"glue:{self.hive}.*", drop, flag="--format=json")
        self.json("start of many", "start", sources, f"glue:{self.lake}")
        self.json("verify of many", "verify", dests), self.note("no match", "sync", f"glue:{self.lake}.none*")
        self.json("delete", "delete", f"glue:{self.lake}.other", "--yes")
        listed = f'destination = "glue:{self.lake}"\n[defaults]\ncodec = "gzip"\n[[tables]]\nsource = "{sources}"\n'
        (self.hiberg.folder / "tables.toml").write_text(listed)
        self.json("apply --dry-run", "apply", "tables.toml", "--dry-run"), self.note("apply", "apply", "tables.toml")
        self.json("complete of many", "complete", dests, "--yes")

    def load_and_edit(self):
        table, folder = "local:dev.t", self.hiberg.folder
        (folder / "a.parquet").write_bytes(parquet(pa.table({"id": [1]})))
        self.json("load", "load", table, "a.parquet", "--create", "--yes")
        (folder / "job.toml").write_text(f'mode = "append"\n[[load]]\ndestination = "{table}"\nfiles = ["a.parquet"]\n')
        self.note("load --job", "load", "--job=job.toml", "--yes")
        self.json("sql", "sql", f"ALTER TABLE {table} ADD COLUMN n int", "--yes")
        self.note("failed assertion", "sql", f"ASSERT TABLE {table} HAS (missing int)", "--yes")
        self.json("compact", "compact", table, "--yes")
        self.json("expire-snapshots", "expire-snapshots", table, "--max-age=0s", "--min-snapshots=1", "--yes")
        (folder / "migrations").mkdir()
        script = "-- upgrade\nALTER TABLE t ADD COLUMN m int;\n-- downgrade\nALTER TABLE t DROP COLUMN m;\n"
        (folder / "migrations/0001_add.sql").write_text(script)
        for command, *flags in [("upgrade", "--yes"), ("status",), ("downgrade", "--yes")]:
            self.json(f"schema {command}", "schema", command, "--catalog=local", "--namespace=dev", *flags)
