"""Spark with two slots beside the local engine, and what the executor itself spends while Spark does the work."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tables import ROOT, table

FLAGS = ["--engine=spark", "--spark-master=local[2]", "--spark-conf=spark.driver.host=127.0.0.1"]


def use_own_spark() -> None:
    os.environ.pop("SPARK_HOME", None)
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")


def beside_local(seconds_of: Callable[..., float], runs: int) -> None:
    """Start-up is the whole time that Spark takes for a table of one tiny object."""
    bulk, speck = str(table("bulk")), str(table("speck"))
    rounds = [(seconds_of(bulk), seconds_of(bulk, *FLAGS), seconds_of(speck, *FLAGS)) for _ in range(runs)]
    local, spark, start_up = map(statistics.median, zip(*rounds, strict=True))
    print(f"bulk: local {local:.2f} s, Spark {spark:.2f} s, of which start-up {start_up:.2f} s")
    print(f"{(spark - start_up) / local:.2f} times the local time without start-up")


def executor_seconds(home: str, *arguments: object) -> float:
    """The CPU time of the one process, without Spark's and the workers'."""
    command = [os.environ["HIBERG"], *map(str, arguments), "local:bench.t", "--foreground", *FLAGS]
    with subprocess.Popen(command, env=os.environ | {"HIBERG_HOME": home}, stdout=subprocess.DEVNULL) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    if process.returncode != 0:
        sys.exit(f"{' '.join(command)} failed")
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def executor_cost(name: str) -> tuple[float, float, float]:
    """The seconds of planning and of copying, and the bytes of the journal."""
    with tempfile.TemporaryDirectory(dir=ROOT) as home:
        planning, copying = executor_seconds(home, "start", "--review", table(name)), executor_seconds(home, "approve")
        return planning, copying, sum(file.stat().st_size for file in Path(home, "state").glob("journal.db*"))


def executor_costs() -> None:
    """Two tables of 100,000 objects, in 10,000 units and in 100, give the two unknowns."""
    costs = [executor_cost(name) for name in ("speck", "objects-100000", "packed")]
    measures = [("planning", 1e6, "µs"), ("copying", 1e6, "µs"), ("the journal", 1, "bytes")]
    for (measure, scale, label), (fixed, many, few) in zip(measures, zip(*costs, strict=True), strict=True):
        unit = (many - few) / (10_000 - 100)
        each = (few - fixed - 100 * unit) / 100_000
        print(f"{measure} takes {unit * scale:.0f} {label} a unit and {each * scale:.1f} an object")
