"""A database of the local lake, on its way to `local:lake`."""

from .destination import Destination
from .sources import FolderTable


class Database:
    def __init__(self, hiberg):
        self.hiberg, self.lake = hiberg, Destination.local(hiberg.home, "lake", "any")

    def table(self, name, content, columns=None, **more):
        table = FolderTable(self.hiberg.home / "lake/hive/sales" / name)
        table.declare(columns or {"id": "bigint"}, **more)
        table.write("a", content)
        return table

    def ids(self, name):
        return sorted(row[0] for row in self.lake.sibling(name).rows())

    def states(self, *command, exits=0):
        """By the source's name, the state of each run that the command prints."""
        return {run["source"].rpartition(".")[2]: run["state"] for run in self.hiberg.json(*command, exits=exits)}
