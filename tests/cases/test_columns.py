"""Which column of a file is which column of the table, and the limits on a schema."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest

from support.handmade import handmade

BY_POSITION = {"SerdeInfo": {"Parameters": {"parquet.column.index.access": "true"}}}


def test_names_match_in_any_case_and_any_order_at_every_level(local):
    local.source.declare({"größe": "bigint", "cart": "array<struct<sku:string,size:struct<w:bigint,h:bigint>>>"})
    local.source.write("a", {"GRÖßE": [1], "Cart": [[{"SKU": "a", "Size": {"W": 2, "H": 3}}]]})
    local.source.write("b", {"cart": [[{"size": {"h": 5, "w": 4}, "sku": "b"}]]})
    local.start()
    local.delivered([(1, [("a", (2, 3))]), (None, [("b", (4, 5))])])


@pytest.mark.parametrize("content", [{"n": [1], "N": [2]}, {"s": [{"a": 1, "A": 2}]}], ids=["column", "field"])
def test_two_spellings_in_one_file_block_under_any_policy(local, content):
    local.source.declare({"n": "bigint", "s": "struct<a:bigint>"})
    local.source.write("a", content)
    assert "letter case" in local.fails("objectCompatibilityReport", "start", "--unmatched-source-fields=drop")


def test_by_position_names_mean_nothing(local):
    local.source.declare({"a": "bigint", "b": "string"}, storage=BY_POSITION)
    local.source.write("swapped", {"b": [1], "a": ["x"]})
    local.source.write("short", {"_col0": [2]})
    local.source.write("long", {"_col0": [3], "_col1": ["y"], "a": [666]})
    local.fails("objectCompatibilityReport", "start")
    assert local.objects("blocked") == ["long"]
    local.start("--unmatched-source-fields=drop")
    local.delivered([(1, "x"), (2, None), (3, "y")])


def test_a_struct_is_null_only_where_it_was_null_whichever_fields_are_kept(local):
    local.source.declare({"s": "struct<kept:bigint>"})
    local.source.write("none-kept", {"s": [{"gone": 1}, None, {"gone": None}]})
    local.source.write("some-kept", {"s": [{"gone": 1, "kept": 2}]})
    assert "s.gone" in local.fails("objectCompatibilityReport", "start")
    local.start("--unmatched-source-fields=drop")
    local.delivered([((None,),), (None,), ((None,),), ((2,),)])


def test_a_mistyped_nested_field_alone_is_set_to_null(local):
    local.source.declare({"xs": "array<struct<n:int,s:string>>"})
    local.source.write("a", {"xs": [[{"n": 1.5, "s": "kept"}, None, {"n": None, "s": None}], [], None]})
    assert local.start("--incompatible-values=setNull")["migrationStats"]["valuesSetNull"] == 1
    local.delivered([([(None, "kept"), None, (None, None)],), ([],), (None,)])


def test_a_map_key_is_never_set_to_null(local):
    local.source.declare({"m": "map<int,string>"})
    local.source.write("a", {"m": pa.array([[("key", "v")]], pa.map_(pa.string(), pa.string()))})
    assert "m.key" in local.fails("objectCompatibilityReport", "start", "--incompatible-values=setNull")


def test_foreign_field_ids_are_ignored(local):
    def numbered(name, kind, id_):
        return pa.field(name, kind, metadata={"PARQUET:field_id": str(id_)})

    inner = pa.struct([numbered("x", pa.int64(), 4), numbered("y", pa.int64(), 3)])
    schema = pa.schema([numbered("id", pa.int64(), 2), numbered("s", inner, 1)])
    local.source.write("a", pa.table({"id": [1], "s": [{"x": 2, "y": 3}]}, schema))
    local.start()
    local.delivered([(1, (2, 3))])


def test_hives_spellings_of_types(local):
    spellings = {
        "INTEGER": "int",
        "double precision": "double",
        "NUMERIC( 9 , 2 )": "decimal(9, 2)",
        "decimal(7)": "decimal(7, 0)",
        "decimal": "decimal(10, 0)",
        "VARCHAR(65535)": "string",
        "timestamp with local time zone": "timestamptz",
        " map < string , array < smallint > > ": "map<string, list<int>>",
    }
    columns = {f"c{number}": text for number, text in enumerate(spellings)}
    local.source.declare(columns | {"s": "struct<`a:b,c`:int,$ref:string,with space:date COMMENT 'it\\'s, <ok>'>"})
    local.start()
    assert list(local.dest.types().values())[:-1] == list(spellings.values())
    assert [field.name for field in local.dest.load().schema().fields[-1].field_type.fields] == [
        "a:b,c",
        "$ref",
        "with space",
    ]


def test_columns_with_awkward_names_keep_them_and_their_comments(local):
    names = ["a.b", "with space", "1st", "select", "naïve", "a-b"]
    local.source.declare({name: ("bigint", f"about {name}") for name in names}, {"p": ("int", "about p")})
    local.source.write("p=6/a", {name: [number] for number, name in enumerate(names)})
    local.start()
    local.delivered([tuple(range(7))])
    assert [field.doc for field in local.dest.load().schema().fields] == [f"about {name}" for name in [*names, "p"]]


@pytest.mark.parametrize("in_parts", [False, True])
def test_sparks_real_schema_is_in_the_parameters(aws, in_parts):
    prices = {"type": "array", "elementType": "decimal(5,2)", "containsNull": True}
    types = {"Order Id": "long", "prices": prices, "shop": "integer"}
    fields = [{"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in types.items()]
    text, prefix = json.dumps({"type": "struct", "fields": fields}), "spark.sql.sources.schema"
    cut = text.index(" Id")
    parts = {f"{prefix}.numParts": "2", f"{prefix}.part.0": text[:cut], f"{prefix}.part.1": text[cut:]}
    parameters = {"spark.sql.sources.provider": "parquet", f"{prefix}.numPartCols": "1", f"{prefix}.partCol.0": "shop"}
    storage = {
        "Location": f"s3://{aws.source.bucket}/events-__PLACEHOLDER__",
        "InputFormat": "org.apache.hadoop.mapred.SequenceFileInputFormat",
        "SerdeInfo": {"Parameters": {"path": aws.source.location}},
    }
    parameters |= parts if in_parts else {prefix: text}
    aws.source.declare({"col": "array<string>"}, parameters=parameters, storage=storage)
    aws.source.write("shop=7/a", {"Order Id": [1], "prices": [[Decimal("1.25")]]})
    aws.start()
    aws.delivered([(1, [Decimal("1.25")], 7)])


def test_what_pandas_leaves_behind(local):
    categories = pa.array(["b", "a", "b"]).dictionary_encode()
    local.source.write("a", {"word": categories, "n": pa.nulls(3), "__index_level_0__": [7, 8, 9]}, store_schema=True)
    local.source.write("b", {"word": pa.array(["c"], pa.large_string()), "n": [1]}, store_schema=True)
    local.start()
    local.delivered([("b", None), ("a", None), ("b", None), ("c", 1)])


def test_pandas_index_is_kept_where_it_is_declared(local):
    local.source.declare({"id": "bigint", "__index_level_0__": "bigint"})
    local.source.write("a", {"id": [1], "__index_level_0__": [7]})
    local.start()
    local.delivered([(1, 7)])


@pytest.mark.parametrize("kind", ["uniontype<int,string>", "void", "interval_day_time", "decimal(39,0)", "array<oops"])
def test_a_type_that_iceberg_lacks_blocks_unless_its_column_is_dropped(local, kind):
    local.source.declare({"id": "bigint", "odd": kind})
    local.source.write("a", {"id": [1], "odd": ["x"]})
    assert "odd" in local.fails("tableCompatibilityReport", "start", "--incompatible-values=setNull")
    assert "schemaTransformation.unsupported" in local.said("table")
    local.start(local.schema("id bigint"), "--unmatched-source-fields=drop")
    local.delivered([1])


@pytest.mark.parametrize(
    "declared, stored", [("string", {"a": 1}), ("struct<a:int>", 1), ("array<int>", 1), ("map<string,int>", ["a"])]
)
def test_another_shape_blocks_under_any_policy(local, declared, stored):
    local.source.declare({"c": declared})
    local.source.write("a", {"c": [stored]})
    flags = ["--incompatible-values=setNull", "--checked-casts", "--bad-objects=skip"]
    assert "cannot become" in local.fails("objectCompatibilityReport", "start", *flags)


def nested_structs(depth):
    schema = "required group s {" * depth + "required int64 id;" + "}" * depth
    return handmade(schema, [(0, 0, 7)])


def test_deep_nesting_is_read_back(local):
    value = 7
    for level in range(30):
        value = [value] if level % 2 else {"s": value}
    local.source.write("a", {"deep": [value, None]})
    local.start()
    local.delivered([(value,), (None,)])


def test_nesting_at_the_limit_is_migrated_and_synced(local):
    """PyIceberg stops short of this depth, so the product's own verify is the only check."""
    local.source.write("a", nested_structs(100))
    local.start()
    local.source.write("b", nested_structs(100))
    local.sync()
    assert local.json("verify", "--deep")["rowsCompared"] == 2


@pytest.mark.parametrize("depth", [101, 20_000])
def test_nesting_past_the_limit_is_refused_in_a_file_and_in_a_declared_type(local, depth):
    local.source.write("a", nested_structs(depth))
    assert "deeper than 100" in local.fails("objectCompatibilityReport", "start")
    local.source.delete("a")
    local.source.declare({"deep": "array<" * depth + "int" + ">" * depth})
    assert "100" in local.fails("tableCompatibilityReport", "start")


def test_a_wide_table_has_metrics_for_its_first_hundred_columns(local):
    local.source.write("a", {f"c{number}": [number] for number in range(300)})
    local.start()
    local.delivered([tuple(range(300))])
    assert sorted(local.dest.files()[0].lower_bounds) == list(range(1, 101))


def test_too_many_columns_are_refused(local):
    columns = range(20_001)
    local.source.write(
        "a", handmade("".join(f"required int32 c{n};" for n in columns), *([(0, 0, n)] for n in columns))
    )
    assert "20,000 columns" in local.fails("objectCompatibilityReport", "start")


@pytest.mark.parametrize("declared, stored, value", [("bigint", 7, 7), ("date", "1970-01-08", 7), ("string", 7, "7")])
def test_a_required_field_has_no_value_where_its_struct_is_null(local, declared, stored, value):
    kind = pa.struct([pa.field("n", pa.scalar(stored).type, nullable=False)])
    local.source.declare({"s": f"struct<n:{declared}>"})
    local.source.write("a", {"s": pa.array([{"n": stored}, None], kind)})
    local.start("--checked-casts")
    local.delivered([((value,),), (None,)])
    assert local.dest.footers()[0].row_group(0).column(0).statistics.null_count == 1
