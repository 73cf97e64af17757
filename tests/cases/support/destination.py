"""Reads an Iceberg table without hiberg, and checks that its manifests tell the truth about its files."""

import datetime as dt
import functools
import math
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs
import pyarrow.parquet as pq
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.conversions import from_bytes
from pyiceberg.io.pyarrow import ArrowProjectionVisitor

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


def _restoring_nulls(visit):
    """PyIceberg 0.12 turns a null list or map of structs into an empty one."""

    def wrapper(self, kind, array, *children):
        projected = visit(self, kind, array, *children)
        if projected is None or not array.null_count:
            return projected
        return projected.take(
            pa.array([i if valid else None for i, valid in enumerate(array.is_valid().to_pylist())], "int64")
        )

    return wrapper


for _container in ("list", "map"):
    setattr(ArrowProjectionVisitor, _container, _restoring_nulls(getattr(ArrowProjectionVisitor, _container)))


def plain(value):
    """A value that can be hashed and compared: containers become tuples, dates days, and timestamps microseconds."""
    match value:
        case dict():
            return plain(list(value.values()))
        case list() | tuple():
            return tuple(plain(item) for item in value)
        case dt.datetime():
            return (value.replace(tzinfo=value.tzinfo or dt.UTC) - EPOCH) // dt.timedelta.resolution
        case dt.date():
            return value.toordinal() - EPOCH.toordinal()
        case float() if math.isnan(value):
            return "nan"
    return value


class Destination:
    def __init__(self, catalog_name, open_catalog, database, table, bucket=None):
        self.name, self.database, self.table, self.bucket = (
            f"{catalog_name}:{database}.{table}",
            database,
            table,
            bucket,
        )
        self._catalog_name, self._open_catalog = catalog_name, functools.cache(open_catalog)

    @classmethod
    def local(cls, home, database, table):
        def open_catalog():
            (home / "lake").mkdir(parents=True, exist_ok=True)
            return SqlCatalog("local", uri=f"sqlite:///{home}/lake/catalog.db", warehouse=f"file://{home}/lake")

        return cls("local", open_catalog, database, table)

    @classmethod
    def glue(cls, account, database, table, bucket):
        properties = {"s3.endpoint": account.url, "s3.region": "us-east-1"}
        return cls("glue", lambda: GlueCatalog("glue", account.glue, **properties), database, table, bucket)

    def sibling(self, table, database=None):
        return Destination(self._catalog_name, self._open_catalog, database or self.database, table, self.bucket)

    @property
    def catalog(self):
        return self._open_catalog()

    def exists(self):
        return self.catalog.table_exists((self.database, self.table))

    def load(self):
        return self.catalog.load_table((self.database, self.table))

    def create_foreign(self):
        """Takes the name with a table that hiberg did not make."""
        self.catalog.create_namespace_if_not_exists(self.database)
        return self.catalog.create_table((self.database, self.table), pa.schema({"theirs": pa.int64()}))

    def types(self):
        return {field.name: str(field.field_type) for field in self.load().schema().fields}

    def snapshots(self):
        return sorted(self.load().snapshots(), key=lambda snapshot: snapshot.sequence_number)

    def files(self):
        return [task.file for task in self.load().scan().plan_files()]

    def paths(self):
        """The live data files of a table on disk."""
        return sorted(Path(file.file_path.removeprefix("file://")) for file in self.files())

    def footers(self):
        table = self.load()
        return [_open(table, task.file).metadata for task in table.scan().plan_files()]

    def referenced(self):
        """The data and Avro files that some snapshot needs."""
        table, needed = self.load(), set()
        for snapshot in table.snapshots():
            needed.add(snapshot.manifest_list)
            for manifest in snapshot.manifests(table.io):
                needed.add(manifest.manifest_path)
                needed.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io))
        return needed

    def stored(self):
        """The data and Avro files under the table's location."""
        table = self.load()
        filesystem, root = pa.fs.FileSystem.from_uri(table.location() + self._endpoint(table))
        scheme = table.location().partition("://")[0]
        found = filesystem.get_file_info(pa.fs.FileSelector(root, recursive=True))
        return {f"{scheme}://{file.path}" for file in found if file.extension in ("parquet", "avro")}

    def _endpoint(self, table):
        host = table.io.properties.get("s3.endpoint", "").removeprefix("http://")
        return f"?scheme=http&region=us-east-1&endpoint_override={host}" if self.bucket else ""

    def rows(self, **scan):
        return _rows(self.load().scan(**scan).to_arrow())

    def holds(self, rows):
        """The table has exactly these rows, each a tuple or a lone value, and its metadata is right."""
        table = self.load()
        expected = Counter(plain(row if isinstance(row, tuple) else (row,)) for row in rows)
        found = _rows(table.scan().to_arrow())
        missing, extra = list((expected - found).items())[:10], list((found - expected).items())[:10]
        assert not missing and not extra, f"missing {missing}, extra {extra}"
        files = [task.file for task in table.scan().plan_files()]
        for file in files:
            _check_file(table, file)
        if snapshot := table.current_snapshot():
            totals = [int(snapshot.summary[f"total-{name}"]) for name in ("records", "data-files", "files-size")]
            assert totals == [found.total(), len(files), sum(file.file_size_in_bytes for file in files)]


def _rows(data):
    return Counter(zip(*(map(plain, column.to_pylist()) for column in data.columns), strict=True))


def _open(table, file):
    with table.io.new_input(file.file_path).open() as stream:
        content = stream.read()
    assert len(content) == file.file_size_in_bytes
    return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)


def _leaves(fields, columns):
    """The field id and the values of each scalar that is in no list or map."""
    for field, column in zip(fields, columns, strict=True):
        if pa.types.is_struct(field.type):
            yield from _leaves(field.type, column.flatten())
        elif not pa.types.is_nested(field.type) and b"PARQUET:field_id" in (field.metadata or {}):
            yield int(field.metadata[b"PARQUET:field_id"]), column


def _check_file(table, file):
    data, schema = _open(table, file).read(), table.schema()
    assert 0 < data.num_rows == file.record_count
    leaves = {id_: column for id_, column in _leaves(data.schema, data.columns) if schema.find_column_name(id_)}
    assert leaves or table.name_mapping() or not any(f.field_type.is_primitive for f in schema.fields), "no field ids"
    for id_, column in leaves.items():
        _check_metrics(file, schema.find_field(id_), column)
    for position, part in enumerate(table.specs()[file.spec_id].fields):
        if part.source_id in leaves:
            apply = part.transform.transform(schema.find_type(part.source_id))
            values = {apply(plain(value)) for value in leaves[part.source_id].unique().to_pylist()}
            assert values == {plain(file.partition[position])}, f"{file.file_path} is in the wrong partition"


def _check_metrics(file, field, column):
    def check(counts, true):
        assert (counts or {}).get(field.field_id, true) == true, f"a count of {field.name} is wrong"

    check(file.value_counts, len(column))
    check(file.null_value_counts, column.null_count)
    column = column.drop_null()
    if pa.types.is_floating(column.type):
        numbers = column.filter(pc.invert(pc.is_nan(column)))
        check(file.nan_value_counts, len(column) - len(numbers))
        column = numbers
    elif pa.types.is_temporal(column.type):
        column = column.cast(f"int{column.type.bit_width}")
    elif isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    lower, upper = ((bounds or {}).get(field.field_id) for bounds in (file.lower_bounds, file.upper_bounds))
    if len(column):
        extremes = pc.min_max(column).as_py()
        assert lower is None or from_bytes(field.field_type, lower) <= extremes["min"], f"{field.name}'s lower bound"
        assert upper is None or from_bytes(field.field_type, upper) >= extremes["max"], f"{field.name}'s upper bound"
