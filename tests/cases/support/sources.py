"""Hive tables to migrate: a folder on disk, or an entry in Glue with its objects in S3."""

import json
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
SHOP_ROWS = [(10, 1), (11, 1), (20, 2), (21, 2), (30, 3), (31, 3)]
PARQUET_FORMAT = {
    "InputFormat": "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    "OutputFormat": "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
    "SerdeInfo": {"SerializationLibrary": "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"},
}


def parquet(content, footer=None, **options):
    """The bytes of a file. `content` is bytes, an Arrow table, a dict of columns, or the values of a bigint `id`."""
    if isinstance(content, bytes):
        return content
    table = pa.table({"id": pa.array(content, pa.int64())} if isinstance(content, list | range) else content)
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, **_writer_options(options)) as writer:
        writer.write_table(table, options.get("row_group_size"))
        if footer:
            writer.add_key_value_metadata(footer)
    return sink.getvalue().to_pybytes()


def _writer_options(options):
    return {"store_schema": False} | {name: value for name, value in options.items() if name != "row_group_size"}


def glue_entry(name, location, columns, keys=None, parameters=None, storage=None, **more):
    """Glue's `TableInput`. A column is `name: type`, or `name: (type, comment)`."""

    def listed(columns):
        described = {name: (kind,) if isinstance(kind, str) else kind for name, kind in columns.items()}
        return [dict(zip(("Name", "Type", "Comment"), (name, *rest), strict=False)) for name, rest in described.items()]

    return {
        "Name": name,
        "TableType": "EXTERNAL_TABLE",
        "Parameters": parameters or {},
        "PartitionKeys": listed(keys or {}),
        "StorageDescriptor": {"Columns": listed(columns), "Location": location, **PARQUET_FORMAT, **(storage or {})},
        **more,
    }


class FolderTable:
    def __init__(self, folder):
        self.folder, self.name, self.location = folder, str(folder), str(folder)
        folder.mkdir(parents=True)

    def declare(self, columns, keys=None, **more):
        """Gives the folder its types, or new ones. Without this they come from the files."""
        entry = glue_entry(self.folder.name, self.location, columns, keys, **more)
        (self.folder / "_table.json").write_text(json.dumps({"Table": entry}))

    def write(self, path, content, **options):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        before = file.stat().st_mtime_ns if file.exists() else 0
        file.write_bytes(parquet(content, **options))
        if file.stat().st_mtime_ns <= before:  # a coarse clock must not hide an overwrite
            os.utime(file, ns=(before + 1, before + 1))
        return file

    def delete(self, *paths):
        for path in paths:
            (self.folder / path).unlink()

    def fingerprint(self):
        stats = {path: path.lstat() for path in self.folder.rglob("*")}
        return {path: (stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()}


class GlueTable:
    def __init__(self, account, database, table, bucket):
        self.account, self.database, self.table, self.bucket = account, database, table, bucket
        self.name, self.location, self.entry = f"glue:{database}.{table}", f"s3://{bucket}/{table}", None

    def sibling(self, table):
        return GlueTable(self.account, self.database, table, self.bucket)

    def declare(self, columns, keys=None, **more):
        """Creates the table, or redefines it."""
        save = self.account.glue.update_table if self.entry else self.account.glue.create_table
        self.entry = glue_entry(self.table, self.location, columns, keys, **more)
        save(DatabaseName=self.database, TableInput=self.entry)

    def add_partition(self, *values, at=None, storage=None):
        """Registers a partition at a URI or a path under the table, by default `key=value`. Returns that place."""
        keys = (key["Name"] for key in self.entry["PartitionKeys"])
        at = at or "/".join(f"{key}={value}" for key, value in zip(keys, values, strict=True))
        descriptor = self.entry["StorageDescriptor"] | {"Location": self._uri(at)} | (storage or {})
        partition = {"Values": [str(value) for value in values], "StorageDescriptor": descriptor}
        self.account.glue.create_partition(DatabaseName=self.database, TableName=self.table, PartitionInput=partition)
        return at

    def drop_partition(self, *values):
        values = [str(value) for value in values]
        self.account.glue.delete_partition(DatabaseName=self.database, TableName=self.table, PartitionValues=values)

    def write(self, path, content, storage_class="STANDARD", **options):
        """`path` is a URI, or a path under the table."""
        self.account.s3.put_object(**self._object(path), Body=parquet(content, **options), StorageClass=storage_class)
        return self._uri(path)

    def delete(self, *paths):
        for path in paths:
            self.account.s3.delete_object(**self._object(path))

    def _uri(self, path):
        return path if "://" in path else f"{self.location}/{path}"

    def _object(self, path):
        return dict(zip(("Bucket", "Key"), self._uri(path).split("/", 3)[2:], strict=True))


def noise(count, seed=0):
    """Bigints that no codec can shrink, so that a file's size is known."""
    generator = random.Random(seed)
    return [generator.getrandbits(63) for _ in range(count)]


def with_a_damaged_page(rows, **options):
    """The damage lies late in the file, and only its page's checksum shows it."""
    content = bytearray(parquet(noise(rows), write_page_checksum=True, use_dictionary=False, **options))
    content[len(content) * 4 // 5] ^= 1
    return bytes(content)
