"""Measures many small tables against one table of the same objects, and the board. Exits 1 if a limit is missed.

The objects are on disk. Glue is a stand-in on loopback, which keeps its tables in memory and counts its calls.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True

from console import Bench  # noqa: E402
from tables import ROOT, noise, save  # noqa: E402

TIMES_ONE_TABLE, BOARD_MS = 3, 200
COLUMNS, PAGES, PAGE_SIZE, DATABASES = 4, 200, 100, 20


class Glue(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, lake: Path) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.lake = lake
        self.tables: dict[tuple[str, str], dict[str, Any]] = {}
        self.partitions: list[dict[str, Any]] = []
        self.databases = ["many"]
        self.calls: list[str] = []
        self.paged_at: list[float] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, operation: str, asked: dict[str, Any]) -> dict[str, Any] | None:
        """`None` is a table that does not exist."""
        self.calls.append(operation)
        database = asked.get("DatabaseName", "")
        match operation:
            case "GetDatabases":
                return {"DatabaseList": [{"Name": name} for name in self.databases]}
            case "GetDatabase":
                return {"Database": {"Name": asked["Name"], "LocationUri": (self.lake / asked["Name"]).as_uri()}}
            case "GetTables" if database == "paged" and len(self.paged_at) < PAGES:
                self.paged_at.append(time.perf_counter())
                return {"TableList": [], "NextToken": str(-len(self.paged_at))}
            case "GetTables":
                listed = [table for (owner, _), table in list(self.tables.items()) if owner == database]
                end = max(int(asked.get("NextToken", 0)), 0) + PAGE_SIZE
                return {
                    "TableList": listed[end - PAGE_SIZE : end],
                    "NextToken": str(end) if end < len(listed) else None,
                }
            case "GetTable":
                table = self.tables.get((database, asked["Name"]))
                return table and {"Table": table}
            case "GetPartitions":
                return {"Partitions": self.partitions}
            case "CreateTable" | "UpdateTable":
                version = str(int(asked.get("VersionId", 0)) + 1)
                self.tables[database, asked["TableInput"]["Name"]] = asked["TableInput"] | {"VersionId": version}
        return {}

    def seconds_per_call(self, bench: Bench) -> float:
        """What one call costs hiberg, with its SDK: the time between the pages of a listing that has many."""
        self.paged_at = []
        bench.run("plan", "paged.*", "--quick")
        return statistics.median(later - earlier for earlier, later in itertools.pairwise(self.paged_at))


class Connection(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1
    server: Glue

    def log_request(self, *_: object, **__: object) -> None:
        pass

    def do_POST(self) -> None:
        body, target = self.rfile.read(int(self.headers["content-length"])), self.headers.get("x-amz-target")
        answer = self.server.answer(target.split(".")[-1], json.loads(body)) if target else None
        reply = json.dumps({"__type": "EntityNotFoundException"} if answer is None else answer).encode()
        self.send_response_only(400 if answer is None else 200)
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


def declare(glue: Glue, folder: Path, tables: int, rows: int) -> None:
    """Each folder is both a table of the database `many` and a partition of `one.whole`."""

    def storage(place: Path) -> dict[str, Any]:
        return {"Location": place.as_uri(), "Columns": [{"Name": f"c{n}", "Type": "double"} for n in range(COLUMNS)]}

    save(noise(COLUMNS, rows), folder / "_original")
    keys = [{"Name": "p", "Type": "int"}]
    glue.tables = {("one", "whole"): {"Name": "whole", "StorageDescriptor": storage(folder), "PartitionKeys": keys}}
    glue.tables["paged", "any"] = {"Name": "any", "StorageDescriptor": storage(folder / "p_0")}
    glue.partitions = []
    for number in range(tables):
        place, name = folder / f"p_{number}", f"table_{number:05}"
        place.mkdir()
        os.link(folder / "_original", place / "part-0.parquet")
        glue.tables["many", name] = {"Name": name, "StorageDescriptor": storage(place)}
        glue.partitions.append({"Values": [str(number)], "StorageDescriptor": storage(place)})


def machine_seconds() -> list[float]:
    """The time that all cores have spent in hiberg's code, in the kernel, in this process's Glue, and idle."""
    ticks = map(int, Path("/proc/stat").read_text().split()[1:8])
    user, nice, system, idle, waiting, *interrupts = (count / os.sysconf("SC_CLK_TCK") for count in ticks)
    own = os.times()
    return [user + nice - own.user, system + sum(interrupts) - own.system, own.user + own.system, idle + waiting]


def seconds_to_write_again(folder: Path) -> float:
    """What the disk alone takes for the tables in `folder`: a copy of their files, each synced with its folder."""
    copy = 'cp -r "$0" "$0.copy" && find "$0.copy" -print0 | xargs -0 -P16 -n200 sync'
    began = time.perf_counter()
    subprocess.run(["sh", "-c", copy, folder], check=True)
    return time.perf_counter() - began


def compare(bench: Bench, glue: Glue, tables: int, rows: int, runs: int) -> None:
    folder = bench.folder / f"source-{rows}"
    declare(glue, folder, tables, rows)
    print(f"{tables:,} tables of {rows:,} rows, {(folder / '_original').stat().st_size / 1e3:,.0f} kB each")
    seconds: dict[str, list[float]] = {"one": [], "many": []}
    calls, spent, on_disk = {}, [], []
    for number in range(runs):
        for shape, source, name in [("one", "one.whole", ".whole"), ("many", "many.*", "")]:
            database = bench.new_home(f"{shape}_{rows}_{number}", "glue").name
            glue.calls, before, began = [], machine_seconds(), time.perf_counter()
            result = json.loads(bench.run("start", source, database + name, "--json"))
            seconds[shape].append(time.perf_counter() - began)
            calls[shape], ended = Counter(glue.calls), result if shape == "many" else [result]
            assert sum(run["migrationStats"]["rowsMigrated"] for run in ended) == tables * rows
        spent.append([now - then for now, then in zip(machine_seconds(), before, strict=True)])
        on_disk.append(seconds_to_write_again(glue.lake / database))
    one, many = (statistics.median(times) for times in seconds.values())
    allowance = calls["many"].total() * glue.seconds_per_call(bench)
    bench.tell("as one table's partitions", one * 1000, "ms")
    bench.tell("as tables, in one call", many * 1000, "ms")
    bench.tell("their catalog calls, one by one", allowance * 1000, "ms")
    bench.tell("their files, copied and synced", statistics.median(on_disk) * 1000, "ms")
    for where, times in zip(["in hiberg", "in the kernel", "in Glue", "idle"], zip(*spent, strict=True), strict=True):
        bench.tell(f"core time for a table, {where}", statistics.median(times) / tables * 1000, "ms")
    bench.tell("times one table", many / one, "x")
    bench.tell("times one table, without the calls", (many - allowance) / one, "x", TIMES_ONE_TABLE)
    bench.tell("peak memory", max(run["peakMemoryBytes"] for run in ended) / 1e6, "MB")
    for shape, counted in calls.items():
        print(f"  {counted.total():,} calls for {shape}:", ", ".join(f"{n:,} {call}" for call, n in counted.items()))


def board(bench: Bench, glue: Glue, tables: int) -> None:
    print(f"The board of {tables:,} migrations in {DATABASES} databases")
    declare(glue, bench.folder / "source-board", tables, 10)
    glue.databases = [f"db_{number:02}" for number in range(DATABASES)]
    sources = [table for (database, _), table in glue.tables.items() if database == "many"]
    glue.tables = {(glue.databases[n % DATABASES], table["Name"]): table for n, table in enumerate(sources)}
    bench.new_home("board", "glue")
    bench.run("start", "*.*", "*.*_iceberg")
    print(" From the journal that ran them")
    open_board(bench, f"{tables:,} in sync")
    print(" From an empty journal, with the tables' files gone")
    bench.new_home("colleague", "glue")
    for database in glue.databases:
        shutil.rmtree(glue.lake / database)
    glue.calls = []
    open_board(bench, f"{tables:,} synced")
    assert set(glue.calls) == {"GetDatabases", "GetTables"}, Counter(glue.calls)


def open_board(bench: Bench, whole: str) -> None:
    with bench.console() as console:
        console.shows("db_00")
        began = time.perf_counter()
        console.press("b", "Board")
        bench.tell("appears", (time.perf_counter() - began) * 1000, "ms", BOARD_MS)
        console.shows("Tables 1/")
        bench.tell("first rows", (time.perf_counter() - began) * 1000, "ms", BOARD_MS)
        bench.measure(console, "", whole)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--tables", type=int, default=500)
    parser.add_argument("--migrations", type=int, default=2000, help="on the board")
    parser.add_argument("--rows", type=int, nargs="*", default=[50_000], help="of each table; several are run in turn")
    parser.add_argument("--runs", type=int, default=3, help="of which the median counts")
    arguments = parser.parse_args()
    ROOT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT) as folder, Glue(Path(folder, "lake")) as glue:
        bench = Bench(arguments.binary.resolve(), Path(folder), f"http://127.0.0.1:{glue.server_port}")
        for rows in arguments.rows:
            compare(bench, glue, arguments.tables, rows, arguments.runs)
        board(bench, glue, arguments.migrations)
        glue.shutdown()
    return int(bench.missed)


if __name__ == "__main__":
    sys.exit(main())
