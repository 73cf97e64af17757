"""The first run of a migration."""


def test_a_folder_becomes_a_table_in_the_embedded_catalog(local):
    local.source.write("hour=01/a", [1, 2])
    local.source.write("hour=/b", [3])
    local.start()
    local.delivered([(1, "01"), (2, "01"), (3, "")])


def test_a_glue_table_becomes_a_glue_table(aws):
    aws.source.declare({"id": "bigint"}, {"shop": "int"})
    for shop in (7, 70):
        aws.source.write(aws.source.add_partition(shop) + "/a", [shop + 1])
    aws.start()
    aws.delivered([(8, 7), (71, 70)])
