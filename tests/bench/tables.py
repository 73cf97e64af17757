"""The benchmark's Hive-layout tables. Each is generated once."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[2] / "target" / "bench"


def save(table: pa.Table, path: Path, **options: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, compression="snappy", store_decimal_as_integer=True, store_schema=False, **options)


def lineitem() -> pa.Table:
    """TPC-H's largest table at scale factor 2: 12 million rows."""
    if not (ROOT / "lineitem.parquet").exists():
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([generator, "parquet", "-s2", "--tables=lineitem", f"--output-dir={ROOT}"], check=True)
    rows = pq.read_table(ROOT / "lineitem.parquet")
    plain = {
        name: pa.string() if kind == pa.string_view() else kind
        for name, kind in zip(rows.schema.names, rows.schema.types, strict=True)
    }
    return rows.cast(pa.schema(plain))


def bulk(folder: Path) -> None:
    rows = lineitem()
    for year in range(1992, 1999):
        shipped = rows.filter(pc.year(pc.field("l_shipdate")) == year)
        for number, first in enumerate(range(0, shipped.num_rows, 250_000)):
            save(shipped[first : first + 250_000], folder / f"p={year}" / f"{number}.parquet")


def crumbs(folder: Path) -> None:
    rows = lineitem()
    for number in range(10_000):
        save(rows[300 * number : 300 * (number + 1)], folder / f"p={number // 100}" / f"{number}.parquet")


def noise(columns: int, rows: int) -> pa.Table:
    return pa.table({f"c{column}": pc.random(rows, initializer=column) for column in range(columns)})


def wide(folder: Path) -> None:
    """1,000 columns, in 8 objects of 160 MB."""
    rows = noise(1_000, 20_000)
    for number in range(8):
        save(rows, folder / f"{number}.parquet", use_dictionary=False)


def tall(folder: Path) -> None:
    """One object that is one row group of 2 GiB."""
    save(noise(16, 1 << 24), folder / "0.parquet", use_dictionary=False, row_group_size=1 << 24)


def linked(partitions: int, each: int, rows: int) -> Callable[[Path], None]:
    """Objects that are hard links to a few files, so that a million are made in seconds and fit the page cache."""

    def make(folder: Path) -> None:
        for partition in range(partitions):
            original = folder / f"_original-{partition * each // 50_000}"
            if not original.exists():
                save(noise(4, rows), original)
            (folder / f"p={partition}").mkdir()
            for number in range(each):
                os.link(original, folder / f"p={partition}" / f"part-{number:05}.snappy.parquet")

    return make


MAKERS = {
    "bulk": bulk,
    "crumbs": crumbs,
    "wide": wide,
    "tall": tall,
    "scattered": linked(4_000, 1, 10_000),
    "speck": linked(1, 1, 10),
    "packed": linked(100, 1_000, 10),
    **{f"objects-{count}": linked(count // 10, 10, 10) for count in (10_000, 100_000, 1_000_000)},
}


def table(name: str) -> Path:
    folder, draft = ROOT / "tables" / name, ROOT / "tables" / "draft"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        MAKERS[name](draft)
        draft.rename(folder)
    return folder
