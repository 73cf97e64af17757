"""Lists and maps as Hive, Avro, Thrift and Protocol Buffers wrote them before Parquet settled on one layout."""

import pytest

from support.handmade import handmade

# Each holds the rows [1, 2], [] and, where the list is optional, null.
LISTS = {
    "hive": ("optional group xs (LIST) { repeated group bag { optional int32 array_element; } }", 3, 1),
    "two-level": ("optional group xs (LIST) { repeated int32 array; }", 2, 1),
    "required": ("required group xs (LIST) { repeated group list { required int32 item; } }", 1, 0),
    "bare": ("repeated int32 xs;", 1, 0),
}
MAP = "optional group m (%s) { repeated group map (MAP_KEY_VALUE) { %s binary key (UTF8); optional int32 value; } }"


def test_lists_of_every_layout_in_one_table(local):
    local.source.declare({"xs": "array<bigint>"})
    for name, (schema, present, empty) in LISTS.items():
        entries = [(0, present, 1), (1, present, 2), (0, empty, None)] + [(0, 0, None)] * empty
        local.source.write(name, handmade(schema, entries))
    local.start()
    local.delivered([([1, 2],), ([],)] * 4 + [(None,)] * 2)


@pytest.mark.parametrize("name", ["array", "xs_tuple"])
def test_a_repeated_group_of_one_field_that_is_itself_the_element(local, name):
    schema = f"optional group xs (LIST) {{ repeated group {name} {{ required int32 n; }} }}"
    local.source.declare({"xs": "array<struct<n:int>>"})
    local.source.write("a", handmade(schema, [(0, 2, 1), (1, 2, 2), (0, 0, None)]))
    local.start()
    local.delivered([([(1,), (2,)],), (None,)])


def test_a_bare_repeated_group_and_a_two_level_list_of_lists(local):
    schema = """repeated group pairs { required int32 a; optional int32 b; }
        optional group grid (LIST) { repeated group array (LIST) { repeated int32 array; } }"""
    grid = [(0, 3, 1), (2, 3, 2), (1, 2, None)]
    local.source.write("a", handmade(schema, [(0, 1, 1), (1, 1, 2)], [(0, 2, 3), (1, 1, None)], grid))
    local.start()
    local.delivered([([(1, 3), (2, None)], [[1, 2], []])])


def test_maps_of_every_layout_in_one_table(local):
    local.source.declare({"m": "map<string,int>"})
    rest = [(0, 1, None), (0, 0, None)]
    for annotation in ("MAP", "MAP_KEY_VALUE"):
        for repetition, level in (("required", 2), ("optional", 3)):
            keys, values = [(0, level, b"a"), (1, level, b"b"), *rest], [(0, 3, 1), (1, 2, None), *rest]
            local.source.write(annotation + repetition, handmade(MAP % (annotation, repetition), keys, values))
    local.start()
    local.delivered([([("a", 1), ("b", None)],), ([],), (None,)] * 4)


def test_a_key_that_really_is_null_fails_its_object(local):
    local.source.declare({"m": "map<string,int>"})
    local.source.write("a", handmade(MAP % ("MAP", "optional"), [(0, 3, b"a"), (1, 2, None)], [(0, 3, 1), (1, 3, 2)]))
    assert "m.key" in local.fails("objectMigrationReport", "start")
    local.dest.holds([])


def test_an_enum_is_text(local):
    local.source.write("a", handmade("required binary suit (ENUM);", [(0, 0, b"CLUBS")]))
    local.start()
    local.delivered(["CLUBS"])
