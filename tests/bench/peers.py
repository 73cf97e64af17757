"""One run of another tool, in a process of its own: `peers.py TOOL SOURCE OUTPUT SCRATCH`. Prints its figures as JSON.

The clock starts after the imports. Polars only rewrites the Parquet, and makes no Iceberg table.
"""

import json
import os
import re
import sys
import time
from pathlib import Path

import polars as pl
import pyarrow.dataset
import pyarrow.fs
from pyiceberg.catalog.sql import SqlCatalog


def with_polars(source: str, output: str) -> int:
    for partition in Path(source).glob("p=*"):
        rows = pl.scan_parquet(partition / "*.parquet", hive_partitioning=True)
        rows.sink_parquet(f"{output}/{partition.name}.parquet", compression="zstd", mkdir=True)
    return sum(file.stat().st_size for file in Path(output).iterdir())


def with_pyiceberg(source: str, output: str, scratch: str, in_place: bool) -> int:
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    files = pyarrow.fs.S3FileSystem(endpoint_override=endpoint) if source.startswith("s3://") else None
    rows = pyarrow.dataset.dataset(source.removeprefix("s3://"), filesystem=files, partitioning="hive")
    settings = {
        "uri": f"sqlite:///{scratch}/catalog.db",
        "warehouse": output,
        "s3.endpoint": endpoint,
        "s3.region": "us-east-1",
    }
    catalog = SqlCatalog("peer", **settings)
    catalog.create_namespace("bench")
    table = catalog.create_table("bench.t", rows.schema)
    if in_place:
        # add_files cannot take a partition's value from the path, so its table has no partitions.
        table.add_files(rows.files)
        return 0
    table.update_spec().add_identity("p").commit()
    table.append(rows.to_table().combine_chunks())
    summary = table.snapshots()[-1].model_dump()["summary"]
    return int(summary["total-files-size"])


if __name__ == "__main__":
    tool, source, output, scratch = sys.argv[1:]
    began = time.monotonic()
    written = (
        with_polars(source, output)
        if tool == "polars"
        else with_pyiceberg(source, output, scratch, tool == "add_files")
    )
    seconds = time.monotonic() - began
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    print(json.dumps([seconds, int(peak) * 1024, written]))
