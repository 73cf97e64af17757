"""Random column types, nested ones included, with values for them. Seeded by the caller's generator."""

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa


@dataclass
class Column:
    declared: str
    stored: pa.DataType
    draw: Callable
    nullable: bool = True

    def field(self, name):
        return pa.field(name, self.stored, self.nullable)


def _scalar(rng):
    def decimal(stored, declared):
        def draw():
            return Decimal(f"{rng.randrange(1 - 10**stored, 10**stored)}e-2")

        return Column(f"decimal({declared},2)", pa.decimal128(stored, 2), draw)

    scalars = [
        Column("boolean", pa.bool_(), lambda: rng.random() < 0.5),
        Column("int", pa.int32(), lambda: rng.randrange(1, 5)),
        Column("bigint", pa.int16(), lambda: rng.randrange(-500, 500)),
        Column("bigint", pa.int64(), lambda: rng.randrange(-(2**63), 2**63)),
        Column("double", pa.float32(), lambda: rng.randrange(100) / 4),
        Column("double", pa.float64(), lambda: rng.choice([rng.random(), math.nan, -0.0])),
        Column("string", pa.string(), lambda: rng.choice(["", "é" * rng.randrange(40), str(rng.random())])),
        Column("binary", pa.binary(), lambda: rng.randbytes(rng.randrange(20))),
        Column("date", pa.date32(), lambda: dt.date.fromordinal(rng.randrange(1, 3_000_000))),
        Column(
            "timestamp", pa.timestamp("ms"), lambda: dt.datetime.min + dt.timedelta(milliseconds=rng.getrandbits(46))
        ),
        *(decimal(stored, declared) for stored, declared in [(5, 5), (12, 12), (5, 20), (20, 22), (38, 38)]),
    ]
    return rng.choice(scalars)


def _nested(rng, depth):
    members = {f"f{number}": random_column(rng, depth - 1) for number in range(rng.randrange(1, 4))}
    inner = members["f0"]

    def several():
        return [inner.draw() for _ in range(rng.choice([0, 1, 3]))]

    def entries():
        return [(str(key), value) for key, value in enumerate(several())]

    struct = Column(
        "struct<" + ",".join(f"{name}:{member.declared}" for name, member in members.items()) + ">",
        pa.struct([member.field(name) for name, member in members.items()]),
        lambda: {name: member.draw() for name, member in members.items()},
    )
    array = Column(f"array<{inner.declared}>", pa.list_(inner.field("item")), several)
    mapping = Column(f"map<string,{inner.declared}>", pa.map_(pa.string(), inner.field("value")), entries)
    return rng.choice([struct, struct, array, mapping])


def random_column(rng, depth=3):
    column = _nested(rng, depth) if depth and rng.random() < 0.6 else _scalar(rng)
    nullable = rng.random() < 0.7
    share = rng.choice([0, 0.2, 0.2, 0.9, 1]) if nullable else 0
    return Column(column.declared, column.stored, lambda: None if rng.random() < share else column.draw(), nullable)
