"""Rows are changed in place, and every other byte stays."""

import gzip

import polars as pl
import pytest

from ragtide.datasets.dataset import Dataset
from ragtide.datasets.editing import Changes, Editor, IdsChange
from ragtide.datasets.index import build_index
from ragtide.datasets.row_files import Unwritable
from ragtide.suite.reading import Read


def editor(path, columns=None, **read):
    index = build_index(Dataset(path, path.parent / ".scratch", columns or {}, Read(**read)))
    items = list(index.rows(index.index))
    return Editor(index.dataset, items, lambda _: False), [item["item_id"] for item in items]


def test_json_lines_keep_their_marks_names_numbers_and_grades(tmp_path):
    first = '\ufeff{"q":"One?",   "want":"1"}\r\n\r\n'
    second = (
        '{"score": 1.10, "want": "old", "q": "Two\u2028?", "gold_doc_ids": {"a.md": 2, "b.md": 1, "c": 0} }'
    )
    (path := tmp_path / "set.jsonl.gz").write_bytes(gzip.compress((first + second).encode()))
    edit, ids = editor(path, {"question": "q", "reference": "want"})
    changes = Changes(
        {ids[1]: {"reference": ["新"], "evidence": ["e"], "gold_ids": ["z.md", "b.md"]}},
        {ids[1]: [("a.md", "z.md")]},
        added=[{"question": "Three?", "gold_ids": ["n.md"]}],
    )
    assert gzip.decompress(edit.edited(changes)[path][1]).decode() == (
        first
        + second.replace('"old', '"新').replace("a.md", "z.md").replace("} }", '}, "evidence": "e" }')
        + '\r\n{"q": "Three?", "gold_doc_ids": ["n.md"]}\r\n'
    )


@pytest.mark.parametrize(("encoding", "separator"), [("cp950", ";"), ("utf-16", "\t"), ("utf-8-sig", ",")])
def test_a_grid_keeps_its_encoding_separator_and_other_cells(tmp_path, encoding, separator):
    def content(*rows):
        head = ["問題|標準答案|備註|證據", '"第一題\r\n兩行？"|一| 5" 寬 |']
        return "".join(f"{row}\r\n" for row in [*head, *rows]).replace("|", separator).encode(encoding)

    (path := tmp_path / "set.csv").write_bytes(content('"走\n了？"|二|x|', '第三題？|"舊\n的"|"照舊"|'))
    edit, ids = editor(path, encoding=encoding.removesuffix("-sig"))
    changes = Changes(
        {ids[2]: {"reference": ["=1"], "evidence": ['他說"好"']}},
        dropped={ids[1]},
        added=[{"id": "no column", "question": "新題？", "reference": ["四"]}],
    )
    assert edit.edited(changes)[path][1] == content('第三題？|"[""=1""]"|"照舊"|"他說""好"""', "新題？|四||")
    assert edit.lacking(["evidence", "gold_ids"]) == ["gold_ids"]


def test_only_the_file_with_the_row_changes_and_no_id_is_handed_on(tmp_path):
    (folder := tmp_path / "set").mkdir()
    for name in "ab":
        (folder / f"{name}.jsonl").write_text(f'{{"id": 1, "question": "{name}?", "reference": "old"}}\n')
    edit, ids = editor(folder)
    assert list(edit.edited(Changes({ids[1]: {"reference": ["new"]}}))) == [folder / "b.jsonl"]
    with pytest.raises(IdsChange):
        edit.edited(Changes(dropped={ids[0]}))


def test_other_layouts_are_refused(tmp_path):
    pl.DataFrame({"question": ["a?"], "reference": ["b"]}).write_parquet(tmp_path / "set.parquet")
    (tmp_path / "set.json").write_text('[{"question": "a?", "reference": "b"}]')
    (tmp_path / "set.jsonl").write_text('{"question": "a?", "out": {"text": "b"}}\n')
    for name, columns in (("set.parquet", {}), ("set.json", {}), ("set.jsonl", {"reference": "out.text"})):
        edit, ids = editor(tmp_path / name, columns)
        with pytest.raises(Unwritable):
            edit.edited(Changes({ids[0]: {"reference": ["new"]}}))
