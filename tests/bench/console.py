"""Measures the console of a hiberg executable in a pseudo-terminal. Exits 1 if a figure misses its limit.

A key's time runs from writing it to the first byte of the frame that answers it. A frame is sent in one write.
"""

import argparse
import json
import os
import shutil
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[1] / "cases"))

from support.console import KEYS, Console  # noqa: E402

SIZE = (160, 48)
FIRST_FRAME_MS, KEY_MS, MEMORY_MB, IDLE_CPU_PERCENT = 100, 16, 150, 1
IDLE_SECONDS = 5
PATIENCE = 1800
# Each of these changes the screen: moving, sorting, typing a filter and clearing it, and the palette.
ROUND = "j j PgDn G k g o o / 1 2 3 Enter j Esc : t 1 Esc".split()  # noqa: SIM905


class Bench:
    def __init__(self, binary: Path, folder: Path, endpoint: str) -> None:
        self.binary, self.folder, self.missed = binary, folder, False
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_ENDPOINT_URL": endpoint,
        }
        self.sample = folder / "sample.parquet"
        pq.write_table(pa.table({"id": [1, 2, 3]}), self.sample)

    def tell(self, what: str, figure: float, unit: str, limit: float | None = None) -> None:
        is_over = limit is not None and figure > limit
        self.missed |= is_over
        verdict = "" if limit is None else f"  limit {limit}{'  MISSED' if is_over else ''}"
        print(f"  {what:36}{figure:9.1f} {unit:5}{verdict}", flush=True)

    def new_home(self, name: str, catalog: str = "local") -> Path:
        home = self.folder / name
        home.mkdir()
        (home / "config.toml").write_text(f"default-catalog = '{catalog}'")
        self.env["HIBERG_HOME"] = str(home)
        return home

    def run(self, *arguments: str) -> str:
        return subprocess.run(
            [self.binary, *arguments], env=self.env, check=True, stdout=subprocess.PIPE
        ).stdout.decode()

    def console(self) -> Console:
        return Console([self.binary], self.env, SIZE)

    def put_sample(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        shutil.copyfile(self.sample, folder / "part-0.parquet")

    def first_frame(self) -> None:
        print("First frame, while Glue never answers")
        self.new_home("first", "glue")
        times = []
        for _ in range(11):
            with self.console() as console:
                console.shows("? help")
                times.append((time.perf_counter() - console.began) * 1000)
        self.tell("first ever, which makes the journal", times[0], "ms", FIRST_FRAME_MS)
        self.tell("median of 10 later ones", statistics.median(times[1:]), "ms", FIRST_FRAME_MS)

    def tables(self, count: int) -> None:
        print(f"{count:,} tables")
        database = self.new_home("tables") / "lake/hive/sales"
        for number in range(count):
            self.put_sample(database / f"table_{number:05}" / "dt=2026-01-01")
        with self.console() as console:
            console.shows(">sales")
            self.measure(console, "Enter", f"Tables 1/{count:,}")

    def partitions(self, count: int) -> None:
        print(f"{count:,} partitions")
        table = self.new_home("partitions") / "lake/hive/sales/orders"
        for number in range(count):
            self.put_sample(table / f"day={number // 100:04}" / f"shop={number % 100:02}")
        with self.console() as console:
            console.shows(">sales")
            console.press("Enter", ">orders")
            self.measure(console, "Enter", f"partitions 1/{count:,}")

    def report(self, count: int) -> None:
        """The plan of one object is real. Its entry in the journal is then copied under names like Spark's."""
        print(f"{count:,} report rows")
        home = self.new_home("report")
        self.put_sample(home / "lake/hive/sales/orders/dt=0")
        run = json.loads(self.run("plan", "sales.orders", "--json"))["migrationId"]
        with closing(sqlite3.connect(home / "state/journal.db")) as journal, journal:
            [(_, inspection)] = json.loads(journal.execute("SELECT page FROM objects").fetchone()[0])
            for first in range(1, count, 1000):
                partition = f"dt={first // 1000:04}"
                names = [f"part-{number:05}-{uuid.uuid4()}" for number in range(min(1000, count - first))]
                folder = f"s3://lake/sales/orders/{partition}"
                page = [
                    [{"uri": f"{folder}/{name}.c000.snappy.parquet", "etag": name[-32:], "size": 1000}, inspection]
                    for name in names
                ]
                journal.execute("INSERT INTO objects VALUES (NULL, ?, ?, ?)", (run, partition, json.dumps(page)))
        with self.console() as console:
            console.press("2", "succeeded")
            console.press("t", "[Data]", "read just now")
            console.press("l l j", ">Object compatibility")
            self.measure(console, "Enter", f"Object compatibility 1/{count:,}")

    def measure(self, console: Console, opening_key: str, whole: str) -> None:
        began = time.perf_counter()
        console.press(opening_key)
        console.until(lambda screen: whole in screen and "loading" not in screen, PATIENCE, whole)
        self.tell("all rows loaded", time.perf_counter() - began, "s")
        times, slowest_rows = [], 0.0
        for key in ROUND * 3:
            began = time.perf_counter()
            os.write(console.keyboard, KEYS.get(key, key).encode())
            if console.has_output(2):
                times.append((time.perf_counter() - began) * 1000)
            console.read(0.02)
            console.until(lambda screen: "searching" not in screen, PATIENCE)
            slowest_rows = max(slowest_rows, time.perf_counter() - began if key in ("o", "1", "2", "3") else 0)
            while console.has_output(0.05):
                console.read()
        assert len(times) > len(ROUND) * 2, "too few keys changed the screen"
        self.tell(f"key, median of {len(times)}", statistics.median(times), "ms", KEY_MS)
        self.tell("key, slowest", max(times), "ms", KEY_MS)
        self.tell("slowest filter or sort, to its rows", slowest_rows * 1000, "ms")
        self.idle(console)

    def idle(self, console: Console) -> None:
        process = Path(f"/proc/{console.process.pid}")

        def ticks() -> int:
            return sum(map(int, (process / "stat").read_text().rsplit(")", 1)[1].split()[11:13]))

        # What the last keys began must have ended.
        while console.has_output(2):
            console.read()
        sent, used, before = len(console.output), ticks(), console.screen.text
        time.sleep(IDLE_SECONDS)
        console.read()
        has_aged = [line for line in before.splitlines() if " read " in line] != [
            line for line in console.screen.text.splitlines() if " read " in line
        ]
        percent = (ticks() - used) / os.sysconf("SC_CLK_TCK") / IDLE_SECONDS * 100
        self.tell(f"idle for {IDLE_SECONDS} s: CPU", percent, "%", IDLE_CPU_PERCENT)
        self.tell(
            "idle: output" + " (an age changed)" * has_aged,
            len(console.output) - sent,
            "bytes",
            None if has_aged else 0,
        )
        peak = int((process / "status").read_text().split("VmHWM:")[1].split()[0])
        self.tell("peak memory", peak * 1024 / 1e6, "MB", MEMORY_MB)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--scale", type=float, default=1, help="a fraction of the full sizes, for a quick try")
    arguments = parser.parse_args()
    # It takes connections and never answers them.
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0), backlog=128) as silent:
        bench = Bench(arguments.binary.resolve(), Path(folder), f"http://127.0.0.1:{silent.getsockname()[1]}")
        bench.first_frame()
        bench.tables(int(10_000 * arguments.scale))
        bench.partitions(int(100_000 * arguments.scale))
        bench.report(int(1_000_000 * arguments.scale))
    return int(bench.missed)


if __name__ == "__main__":
    sys.exit(main())
