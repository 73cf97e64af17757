"""A table bucket in moto, with the calls of S3 Tables that moto lacks."""

import json

from pyiceberg.table import StaticTable

from .destination import Destination
from .proxy import Answer

DEFAULT_JOBS = {
    "icebergCompaction": {"status": "enabled", "settings": {"icebergCompaction": {"targetFileSizeMB": 512}}},
    "icebergSnapshotManagement": {
        "status": "enabled",
        "settings": {"icebergSnapshotManagement": {"minSnapshotsToKeep": 1, "maxSnapshotAgeHours": 120}},
    },
}


class TableBucket:
    """Also a catalog, as far as `Destination` needs one: PyIceberg reads the metadata file that a table points at."""

    def __init__(self, account, proxy, name):
        self.account, self.client = account, account.client("s3tables")
        self.arn = self.client.create_table_bucket(name=name)["arn"]
        self.jobs, self.encryption = {}, {}
        self.entry = f'[catalogs.tables]\ntype = "s3tables"\nwarehouse = "{self.arn}"\n'
        proxy.stand_ins["s3tables"] = self._serve

    def destination(self, namespace, table):
        return Destination("tables", lambda: self, namespace, table)

    def names(self):
        return [table["name"] for table in self.client.list_tables(tableBucketARN=self.arn)["tables"]]

    def table_exists(self, identifier):
        return identifier[1] in self.names()

    def load_table(self, identifier):
        where = {"tableBucketARN": self.arn, "namespace": identifier[0], "name": identifier[1]}
        location = self.client.get_table_metadata_location(**where)["metadataLocation"]
        return StaticTable.from_metadata(location, {"s3.endpoint": self.account.url, "s3.region": "us-east-1"})

    def compacts(self, table):
        return self.jobs[table]["icebergCompaction"]["status"] == "enabled"

    def retention(self, table):
        settings = self.jobs[table]["icebergSnapshotManagement"]["settings"]["icebergSnapshotManagement"]
        return settings["minSnapshotsToKeep"], settings["maxSnapshotAgeHours"]

    def _serve(self, call, relay):
        name = call.arguments.get("name")
        match call.operation:
            case "PutTableMaintenanceConfiguration":
                self.jobs[name][call.arguments["type"]] = call.arguments["value"]
                return Answer(204)
            case "GetTableMaintenanceConfiguration":
                return Answer.of_json({"tableARN": f"{self.arn}/table/{name}", "configuration": self.jobs[name]})
            case "GetTableBucketMaintenanceConfiguration":
                job = {"status": "enabled", "settings": {"icebergUnreferencedFileRemoval": {"unreferencedDays": 4}}}
                return Answer.of_json(
                    {"tableBucketARN": self.arn, "configuration": {"icebergUnreferencedFileRemoval": job}}
                )
            case "GetTableEncryption":
                return Answer.of_json(
                    {"encryptionConfiguration": self.encryption.get(name, {"sseAlgorithm": "AES256"})}
                )
        answer = relay(call)
        if answer.status == 200 and call.operation == "CreateTable":
            self.jobs[name] = dict(DEFAULT_JOBS)
            self.encryption[name] = call.arguments.get("encryptionConfiguration", {"sseAlgorithm": "AES256"})
        if answer.status == 200 and call.operation == "UpdateTableMetadataLocation":
            # moto gives a string where the API has a list.
            return Answer.of_json(json.loads(answer.body) | {"namespace": [call.arguments["namespace"]]})
        return answer
