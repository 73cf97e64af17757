"""Random schemas from random writers come through a copy and a rebuild with their rows and their metrics right."""

import random

import pyarrow as pa
import pytest

from support.random_tables import random_column

WRITER_CHOICES = {
    "compression": ["zstd", "snappy", "none"],
    "data_page_size": [1000, 1 << 20],
    "data_page_version": ["1.0", "2.0"],
    "row_group_size": [7, 1000],
    "store_decimal_as_integer": [False, True],
    "use_compliant_nested_type": [False, True],
    "use_dictionary": [False, True],
    "write_page_checksum": [False, True],
    "write_statistics": [False, True],
}


@pytest.mark.parametrize("seed", range(15))
def test_a_random_table(local, seed):
    rng, rows = random.Random(seed), {}
    columns = {f"c{number}": random_column(rng) for number in range(5)}
    schema = pa.schema([column.field(name) for name, column in columns.items()])

    def write(name):
        rows[name] = [tuple(column.draw() for column in columns.values()) for _ in range(60)]
        options = {option: rng.choice(choices) for option, choices in WRITER_CHOICES.items()}
        local.source.write(name, pa.table(list(zip(*rows[name], strict=True)), schema=schema), **options)

    local.source.declare({name: column.declared for name, column in columns.items()})
    for name in "abcd":
        write(name)
    local.start("--target-file-size", rng.choice(["8KiB", "512MiB"]), "--format-version", rng.choice("23"))
    local.delivered([row for of_object in rows.values() for row in of_object])
    local.source.delete("a")
    del rows["a"]
    write("c")
    local.sync()
    local.delivered([row for of_object in rows.values() for row in of_object])
