"""Tables at a terminal."""

import pytest

from ragtide.report import terminal


@pytest.mark.parametrize("text", ["退货 [b]policy[/b]", "two\nlines"])
def test_a_long_table_looks_like_a_short_one(capsys, monkeypatch, text):
    rows = [[text, None, 1], ["a", "b", 12_345]]
    terminal.print_table(["name", "note", "n"], rows, left=2)
    short = capsys.readouterr().out
    monkeypatch.setattr(terminal, "_LONG", 1)
    terminal.print_table(["name", "note", "n"], rows, left=2)
    assert capsys.readouterr().out == short
