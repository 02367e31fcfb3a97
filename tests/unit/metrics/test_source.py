import importlib
import sys

import pytest

from ragtide.metrics.source import source_hash

HEAD = "import functools\nimport numpy\n\n"
HELPER = "def helper(text, n=0):\n    return len(text) > LIMIT\n"


def imported(folder, text):
    (folder / "own_checks.py").write_text(text)
    sys.modules.pop("own_checks", None)
    return importlib.import_module("own_checks").check


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        HELPER + "ALL = [helper]\ndef check(answer):\n    return all(one(answer) for one in ALL)",
        HELPER + "def check(answer, use=helper):\n    return use(answer)",
        "short = functools.partial(max, LIMIT)\ndef check(answer):\n    return short(answer)",
        HELPER + "ALL = {helper}\ndef check(answer):\n    return all(one(answer) for one in ALL)",
        "import re\nfind = re.compile('LIMIT').search\ndef check(answer):\n    return find(answer)",
        "def short(f):\n    @functools.wraps(f)\n    def own(answer):\n        return len(answer) < LIMIT\n"
        "    return own\n@short\ndef check(answer):\n    return True",
        "most = numpy.int64(LIMIT)\ndef check(answer):\n    return len(answer) < most",
        "def cut(n):\n    return lambda f: functools.wraps(f)(lambda answer: f(answer[:n]))\n"
        "def plain(answer):\n    return True\ncheck = cut(LIMIT)(plain)",
    ],
)
def test_an_edit_to_what_a_function_uses_changes_its_hash(folder, text):
    first, same, edited = (source_hash(imported(folder, HEAD + text.replace("LIMIT", n))) for n in "112")
    assert first == same != edited


def test_code_that_was_edited_after_it_was_imported_is_not_taken_for_the_edit(folder):
    old = imported(folder, "def check(answer):\n    return False\n")
    new = imported(folder, "def check(answer):\n    return True\n")
    assert source_hash(old) != source_hash(new)


def test_a_default_that_the_function_fills_is_no_part_of_its_hash(folder):
    check = imported(folder, "def check(answer, cache={}):\n    cache[answer] = True\n")
    before = source_hash(check)
    check("An answer.")
    assert source_hash(check) == before
