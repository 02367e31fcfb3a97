"""Tables of named things, which the modules that define those things fill in."""

import importlib
import pkgutil
from typing import Generic, TypeVar

T = TypeVar("T")


class Registry(Generic[T]):
    """A module in one of `packages` calls `add` as it is imported, so no other file has to name it.

    A lookup first imports only the module of that name, because some are slow to load.
    """

    def __init__(self, *packages: str) -> None:
        self._packages = packages
        self._entries: dict[str, T] = {}
        self._is_complete = False

    def add(self, name: str, entry: T) -> None:
        self._entries[name] = entry

    def get(self, name: str) -> T | None:
        if name not in self._entries:
            self._import(only=name)
        if name not in self._entries:
            self._import()
        return self._entries.get(name)

    def names(self) -> list[str]:
        self._import()
        return sorted(self._entries)

    def _import(self, only: str | None = None) -> None:
        if self._is_complete:
            return
        for package in self._packages:
            for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
                if only in (None, module.name):
                    importlib.import_module(f"{package}.{module.name}")
        self._is_complete = only is None
