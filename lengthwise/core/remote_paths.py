"""A URI as a strict path. It has a module to itself because its libraries are slow to import."""

from typing import Any

from upath.extensions import ProxyUPath

from lengthwise.core.strict_paths import Strict, naming_errors


class RemotePath(Strict, ProxyUPath):
    def _stored_kind(self) -> str:
        return self.fs.info(self.path)["type"]

    def _entries(self) -> dict[str, bool]:
        entries = {entry["name"].rstrip("/"): entry["type"] for entry in self.fs.ls(self.path, detail=True)}
        entries.pop(self.path.rstrip("/"), None)  # a store may list the folder itself
        return {name.rpartition("/")[2]: kind == "directory" for name, kind in entries.items()}

    def is_dir(self, **_: Any) -> bool:
        kind = self._kind()
        if kind == "file" and not self.protocol.startswith("http"):
            with naming_errors(self):  # Hadoop marks a folder with an empty object of the same name
                return self.fs.isdir(self.path)
        return kind == "directory"

    def open(self, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        if "r" not in mode:
            return super().open(mode, *arguments, **options)
        with naming_errors(self):
            return super().open(mode, *arguments, **options)

    def read_bytes(self) -> bytes:
        with naming_errors(self):
            return super().read_bytes()

    def read_text(self, *arguments: Any, **options: Any) -> str:
        return self.read_bytes().decode(*arguments, **options)
