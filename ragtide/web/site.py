"""What `ragtide ui` was given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ragtide.errors import BadInput
from ragtide.history.store import Store
from ragtide.language.translation import tr
from ragtide.progress import notice
from ragtide.suite.loading import DEFAULT_SUITE, find_store, is_suite_file, load_suite
from ragtide.suite.suite import Suite


@dataclass(frozen=True)
class Site:
    store: Store
    suites: dict[str, Path] = field(default_factory=dict)
    """These are the suite files, by name. A page gives only the name, so it can reach no other file."""

    def suite(self, name: str) -> Suite:
        """Read a suite as its file has it now, with this store."""
        if name not in self.suites:
            raise BadInput(tr('No suite called "{name}" was given to `ragtide ui`.', name=name))
        return load_suite(self.suites[name], store=str(self.store.root))


def open_site(files: Sequence[Path], store: str | None) -> Site:
    """Return the site for these suites, which share a store, or else for ./ragtide.toml if that loads."""
    suites: dict[str, Path] = {}
    stores = set()
    for file in files or filter(Path.is_file, [DEFAULT_SUITE]):
        try:
            if not is_suite_file(file):
                raise BadInput(f"{file}: expected a suite file, ending in .toml.")
            suite = load_suite(file, store=store)
        except BadInput as error:
            if files:
                raise
            notice(f"{error}\nThe pages cannot run this suite.")
            continue
        if suites.setdefault(suite.name, file.resolve()) != file.resolve():
            raise BadInput(f'{file}: another suite is called "{suite.name}" too. Give each its own `name`.')
        stores.add(suite.store)
    if len(stores) > 1:
        raise BadInput("These suites have different stores. Name one with --store, or serve them apart.")
    root = stores.pop() if stores else find_store(store)
    notice(f"Store: {root}")
    return Site(Store(root), suites)
