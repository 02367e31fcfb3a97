import os
import zipfile
from datetime import datetime

import docx
import openpyxl
import pptx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from fpdf import FPDF
from semantic_text_splitter import TextSplitter
from support.paths import DOCS

from ragtide.datasets.documents import archives
from ragtide.datasets.documents.folder import Folder
from ragtide.datasets.documents.sheets import csv_text
from ragtide.errors import BadInput
from ragtide.language.sentences import sentences
from ragtide.language.words import terms
from ragtide.passages import plain_contexts
from ragtide.records import Case, Context
from ragtide.suite.systems import FolderRetriever
from ragtide.systems import term_counts

FOLDER = {"kind": "folder", "path": "docs", "top_k": 2}
W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
PLANS = [["Plan", "Term", "Fee"], ["Basic", "month", "5"], ["", "year", "50"]]
PLAN_ROWS = ["Plan: Basic; Term: month; Fee: 5", "Plan: Basic; Term: year; Fee: 50"]


@pytest.fixture
def docs(project):
    return project.file("docs/fine.md", "Apples are red.").parent


def read(root):
    documents, skipped = Folder(root).read()
    return {document.source: document.text for document in documents}, skipped


def pdf(*lines, password=None):
    file = FPDF()
    if password:
        file.set_encryption(owner_password=password, user_password=password)
    file.add_page()
    file.set_font("helvetica")
    for line in lines:
        file.cell(text=line, new_x="LMARGIN", new_y="NEXT")
    return bytes(file.output())


def fill(table):
    for row, cells in enumerate(PLANS):
        for column, text in enumerate(cells):
            table.cell(row, column).text = text
    table.cell(1, 0).merge(table.cell(2, 0))


def test_word_keeps_tables_text_boxes_insertions_and_notes(docs):
    file = docx.Document()
    file.sections[0].header.paragraphs[0].text = "Internal"
    paragraph = file.add_paragraph("Fees are ")
    box = "<w:txbxContent><w:p><w:r><w:t>In a box</w:t></w:r></w:p></w:txbxContent>"
    for xml in (
        f"<w:del {W}><w:r><w:delText>high</w:delText></w:r></w:del>",
        f"<w:ins {W}><w:r><w:t>low.</w:t></w:r></w:ins>",
        f'<w:r {W} xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006">'
        f"<mc:AlternateContent><mc:Choice>{box}</mc:Choice>"
        f"<mc:Fallback>{box}</mc:Fallback></mc:AlternateContent></w:r>",
    ):
        paragraph._p.append(parse_xml(xml))
    fill(file.add_table(3, 3))
    notes = f"<w:footnotes {W}><w:p><w:r><w:t>Before tax</w:t></w:r></w:p></w:footnotes>"
    part = Part(PackURI("/word/footnotes.xml"), "application/xml", notes.encode(), file.part.package)
    file.part.relate_to(part, docx.opc.constants.RELATIONSHIP_TYPE.FOOTNOTES)
    file.save(docs / "a.docx")
    expected = ["Fees are low.", "In a box", *PLAN_ROWS, "Before tax", "Internal"]
    assert read(docs)[0]["a.docx"].split("\n\n") == expected


def test_slides_keep_tables_groups_and_notes(docs):
    file = pptx.Presentation()
    slide = file.slides.add_slide(file.slide_layouts[5])
    slide.shapes.title.text = "價格"
    slide.shapes.add_group_shape().shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    fill(slide.shapes.add_table(3, 3, 0, 0, 900, 900).table)
    slide.notes_slide.notes_text_frame.text = "Say this aloud"
    file.save(docs / "a.pptx")
    assert read(docs)[0]["a.pptx"].split("\n\n") == ["價格", "Grouped", *PLAN_ROWS, "Say this aloud"]


def test_every_sheet_is_read_row_by_row_under_its_header(docs):
    book = openpyxl.Workbook()
    for row in [["Price list"], [], *PLANS]:
        book.active.append([cell or None for cell in row])
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("A4:A5")
    other = book.create_sheet("Offers")
    other.append(["Off", "Until", "Code", "Cap"])
    other.append([0.07, datetime(2030, 1, 2), 7, 9.5])
    other["A2"].number_format, other["C2"].number_format, other["D2"].number_format = "0%", "000", "$0.00"
    other["XFD50000"] = "Far away"
    book.save(docs / "a.xlsx")
    first, second = (sheet.split("\n\n") for sheet in read(docs)[0]["a.xlsx"].split("\n\n\n"))
    assert first == ["Sheet", "Price list", *PLAN_ROWS]
    assert second == ["Offers", "Off: 7%; Until: 2030-01-02; Code: 007; Cap: $9.5", "Far away"]


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        (
            "a.csv",
            '\ufeff品名;價格\r\n"茶,\n熱";007\r\n水;;多\r\n',
            "品名: 茶, 熱; 價格: 007\n\n品名: 水; 多",
        ),
        ("a.tsv", "\tFee\nBasic\t5\n", "Basic; Fee: 5"),
        ("a.csv", "Name,Fee\n", "Name; Fee"),
        ("a.mdx", "# Fees\n<Note>Low</Note>\n", "# Fees\n<Note>Low</Note>\n"),
        ("a.rst", "Fees\n====\n.. note:: Low\n", "Fees\n====\n.. note:: Low\n"),
        (
            "a.txt",
            "退貨\r\n商品送達後的七天之內可以申\r\n請退貨。",
            "退貨\n商品送達後的七天之內可以申請退貨。",
        ),
        ("a.html", '<?xml version="1.0" encoding="utf-8"?><p>茶</p>', "茶"),
        (
            "a.pdf",
            pdf("A can-", "celled well-", "known, well-known trip."),
            "A cancelled well-known, well-known trip.",
        ),
    ],
    ids=range(8),
)
def test_a_files_text(project, docs, name, content, text):
    project.file(f"docs/{name}", content)
    assert read(docs) == ({"fine.md": "Apples are red.", name: text}, {})


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("商品送達之後的七天之內都可以申\n請退貨，運費由本公司負擔，最多\n200元。", 1),
        ("退貨政策\n商品送達後七天之內可以申請退貨。", 2),
        ("申請人的身分證正反面影本\n申請人最近的戶籍謄本", 2),
        ("問：商品送達之後可以退貨嗎\n答：可以。", 2),
        ("- 商品送達後七天之內可以退貨\n- 運費自付。", 2),
    ],
)
def test_a_wrapped_chinese_sentence_is_one_but_headings_and_lists_are_not_joined(text, count):
    assert len(sentences(text)) == count


def test_a_soft_hyphen_does_not_split_a_word():
    assert terms("re\u00adfunds") == terms("refunds")


def test_a_passage_that_shows_nothing_is_empty():
    assert plain_contexts(["\u200b \ufeff\u2060\n", "\u200b!"]) == [Context("\u200b!")]
    assert Case("?", contexts=(Context("\u200b\u3164", "a.md"),)).passages == []


def test_unclosed_tags_are_read_or_named(project, docs):
    for name, count in (("a.html", 1500), ("b.html", 5000)):
        project.file(f"docs/{name}", "<div>word" * count + "<script>x()</script><p>End")
    texts, skipped = read(docs)
    assert texts["a.html"].split() == ["word"] * 1500 + ["End"]
    assert "Close the tags" in skipped["b.html"]


def test_linked_folders_are_read_once_and_loops_are_named(project, docs):
    project.file("docs/z/own.md", "Own.")
    shared = project.file("shared/far.md", "Far.").parent
    links = {
        "linked": shared,
        "linked/back": docs,
        "alias": docs / "z",
        "up": docs.parent,
        "self": docs / "self",
    }
    for name, target in links.items():
        (docs / name).symlink_to(target)
    texts, skipped = read(docs)
    assert list(texts) == ["fine.md", "linked/far.md", "z/own.md"]
    assert skipped.keys() == {"linked/back", "alias", "up", "self"}


def test_the_run_goes_on_and_lists_every_skipped_file_with_why(project, docs):
    files = {
        "empty.pdf": (b"", "empty"),
        "locked.pdf": (pdf("Secret", password="x"), "encrypted"),
        "scan.pdf": (pdf(), "no text"),
        "junk.pdf": (b"junk", "cannot be read"),
        "junk.docx": (b"junk", "damaged"),
        "old.doc": (b"junk", ".docx"),
        "photo.png": (b"junk", "kind of file"),
        "part.jsonl": ([{"_id": "x", "text": "Pears."}, {"id": "y"}], "left out: 2."),
    }
    for name, (content, _) in files.items():
        project.file(f"docs/{name}", content)
    for name in ("~$junk.docx", ".hidden.csv", os.fsdecode(b"caf\xe9.md")):
        project.file(f"docs/{name}", "Pears.")
    project.write([{"id": "q", "question": "Pears?", "gold_ids": ["x"]}], ["mrr"], retriever=FOLDER)
    summary = project.cli("run", project.suite, "--direct", "--json")
    expected = {name: why for name, (_, why) in files.items()} | {r"caf\xe9.md": "not UTF-8"}
    listed = {row["file"]: row["why"] for row in summary["skipped_files"]}
    assert listed.keys() == expected.keys()
    assert all(why in listed[name] for name, why in expected.items()), listed
    shown = project.cli("show")
    assert all(name in shown for name in expected)
    assert project.scores("mrr") == {"q": 1}
    assert "empty.pdf" in project.cli("check", project.suite)


def test_a_folder_with_nothing_readable_says_why(project):
    with pytest.raises(BadInput, match=r"no document.*\na\.pdf: the file is empty"):
        read(project.file("docs/a.pdf", b"").parent)


def test_an_archive_over_the_limit_is_not_unpacked(docs, monkeypatch):
    assert f"{archives.UNPACKED_BYTES:,} bytes" in (DOCS / "documents.md").read_text("utf-8")
    names = ("a.docx", "a.pptx", "a.xlsx")
    for name in names:
        with zipfile.ZipFile(docs / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("part.xml", " " * 1001)
    monkeypatch.setattr(archives, "UNPACKED_BYTES", 1000)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    assert read(docs)[1] == dict.fromkeys(names, "it unpacks to more than 1,000 bytes, the limit. Split it.")


def test_a_document_that_becomes_unreadable_is_lost_in_the_comparison(project, docs):
    project.file("docs/trips.pdf", pdf("Trips are booked centrally."))
    project.file("docs/old/trips.pdf", pdf("Trips were once free."))
    rows = [{"question": f"How are trips booked, {n}?", "gold_ids": ["trips.pdf"]} for n in range(12)]
    project.write(rows, ["mrr"], retriever=FOLDER, gate={"max_drop": 0.05}).run()
    project.file("docs/trips.pdf", b"cut short")
    summary = project.run()
    assert (summary["verdict"], summary["metrics"]["mrr"]["mean"]) == ("fail", 0)
    (lost,) = summary["comparisons"][0]["documents"]
    assert (lost["source"], lost["change"]) == ("trips.pdf", "removed")


@pytest.mark.parametrize("kind", ["docx", "pptx", "xlsx", "csv", "mdx", "rst"])
def test_the_watched_version_follows_new_kinds_but_not_their_lock_files(project, docs, kind):
    before = Folder(docs).version()
    project.file(f"docs/~$a.{kind}", "lock")
    assert Folder(docs).version() == before
    project.file(f"docs/a.{kind}", "new")
    assert Folder(docs).version() != before


def test_the_suites_own_files_are_no_documents(project, docs):
    dataset = project.file("docs/set.csv", "question,gold_ids\nAre apples red?,fine.md\n")
    (docs / "alias.csv").symlink_to(dataset)
    project.file("docs/store/notes.csv", "Are apples red?")
    project.write([], ["mrr"], retriever=FOLDER)
    project.store = docs / "store"
    project.run({"dataset": "docs/set.csv"}, store=project.store)
    project.cli("export", "-o", "docs/out.xlsx", "--store", project.store)
    summary = project.run({"dataset": "docs/set.csv"}, store=project.store)
    assert {row["source"] for row in project.sql("from contexts")} == {"fine.md"}
    assert [row["file"] for row in summary["skipped_files"]] == ["out.xlsx"]
    by_glob = Folder(docs, without=[docs / "s*.csv", project.store]).read()
    assert [document.source for document in by_glob.documents] == ["fine.md"]


@pytest.mark.parametrize("gap", [" ", ""])
def test_an_endless_line_is_split_in_short_stretches_and_loses_nothing(monkeypatch, gap):
    text, shown = gap.join(f"w{n}" for n in range(6000)), []

    class Watched:
        def __init__(self, *arguments, **options):
            self.real = TextSplitter(*arguments, **options)

        def __getattr__(self, name):
            return lambda part: shown.append(len(part)) or getattr(self.real, name)(part)

    monkeypatch.setattr(term_counts, "TextSplitter", Watched)
    cut = list(term_counts.chunks(text, FolderRetriever(path="docs", chunk_size=500, chunk_overlap=0)))
    found = [text[start : start + len(chunk)] for start, chunk in cut]
    assert gap.join(found) == text
    assert len(found) <= len(TextSplitter(500).chunks(text)) + 1
    assert max(shown) <= 4000
    assert sum(shown) < 2 * len(text)


def test_documents_on_s3_are_read_without_the_datasets_of_a_glob(bucket):
    for name in ("fees.csv", "set1.csv", "~$fees.csv"):
        (bucket / "docs" / name).write_bytes(b"Plan,Fee\nBasic,5\n")
    (bucket / "docs/a.pdf").write_bytes(b"junk")
    documents, skipped = Folder(bucket / "docs", without=[bucket / "docs/set*.csv"]).read()
    assert [(found.source, found.text) for found in documents] == [("fees.csv", "Plan: Basic; Fee: 5")]
    assert list(skipped) == ["a.pdf"]


def test_qrels_among_the_documents_are_not_searched(project):
    project.file("docs/fees.md", "The fee is five dollars.")
    project.file("docs/gold.tsv", "query-id\tcorpus-id\tscore\nfee\tfees.md\t1\n")
    sections = {"retriever": {"kind": "folder", "path": "docs"}, "read": {"qrels": "docs/gold.tsv"}}
    project.write([{"id": "fee", "question": "Which query is the fee?"}], ["recall@5"], **sections).run()
    assert project.scores("recall@5") == {"fee": 1}
    assert project.sql("select distinct source from contexts") == [{"source": "fees.md"}]


def test_a_title_does_not_hide_a_csv_documents_separator(project):
    path = project.file("fees.csv", "Prices\nPlan;Fee\nPro;9,5\n")
    assert csv_text(path) == "Prices\n\nPlan: Pro; Fee: 9,5"
