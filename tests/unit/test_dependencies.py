import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support.paths import ROOT

LOADED_BY_NAME = {"s3fs"}


def imported_packages():
    for folder in ("ragtide", "flows", "tasks", "metrics"):
        for file in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield node.module.partition(".")[0]


def test_what_is_imported_is_what_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"] + extras}
    outside = set(imported_packages()) - sys.stdlib_module_names - {"ragtide"}
    providers = packages_distributions()
    assert {canonicalize_name(providers[name][0]) for name in outside} | LOADED_BY_NAME == declared
