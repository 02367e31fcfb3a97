import json
import os
import random
import shutil
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pydoc_data.topics import topics

import bm25s
import numpy as np
import pytest
from semantic_text_splitter import TextSplitter

from ragtide.datasets.documents import cache, hashes, reading
from ragtide.datasets.documents.cache import FolderCache
from ragtide.datasets.documents.folder import Folder
from ragtide.errors import BadInput
from ragtide.language.words import terms
from ragtide.records import Context, digest
from ragtide.suite.loading import load_suite
from ragtide.suite.systems import FolderRetriever
from ragtide.systems import term_counts
from ragtide.systems.folder import FolderIndex
from ragtide.systems.kb_state import Pace

FOLDER = {"kind": "folder", "path": "docs"}
SENTENCES = [
    *topics["assignment"].split(". ")[:12],
    "退款會在五個工作天內完成。",
    "会员每月的费用是三十元，学生半价。",
    "Café 🙂 costs 1,200 e\u0301cus.\r\n",
    "?!",
]


def settings(size=60):
    return FolderRetriever(path="docs", chunk_size=size, top_k=4)


@pytest.fixture
def docs(project):
    project.file("docs/b.md", "Pears are green.")
    return project.file("docs/a.md", "Apples are red.").parent


@pytest.fixture
def opened(project, docs):
    (work := project.folder / "work").mkdir()
    return lambda root=docs: Folder(root, cache=FolderCache(root, work))


@pytest.fixture
def work_done(monkeypatch):
    """The sources that were read, and the texts that were cut."""
    done, read, cut = [], reading._read, term_counts.chunks
    monkeypatch.setattr(reading, "_read", lambda source, *rest: done.append(source) or read(source, *rest))
    monkeypatch.setattr(term_counts, "chunks", lambda text, *rest: done.append(text) or cut(text, *rest))
    return done


def found(folder, query="apples", size=60):
    return [context.text for context in FolderIndex(folder, settings(size)).search(query, None)]


def by_bm25s(documents, size, queries):
    splitter = TextSplitter(size, overlap=size // 10)
    chunks = [(document, chunk) for document in documents for chunk in splitter.chunks(document.text)]
    index = bm25s.BM25()
    index.index([terms(f"{one.title}\n{chunk}") or [" "] for one, chunk in chunks], show_progress=False)
    for query in queries:
        scores = index.get_scores(list(dict.fromkeys(terms(query))) or ["absent"])
        best = [at for at in np.argsort(-scores, kind="stable")[:4] if scores[at] > 0]
        yield [Context(chunks[at][1], chunks[at][0].source, float(scores[at])) for at in best]


@pytest.mark.parametrize("seed", range(3))
def test_after_any_changes_a_search_gives_what_bm25s_gives_from_nothing(project, docs, opened, seed):
    chance = random.Random(seed)

    def write(path):
        texts = [" ".join(chance.choices(SENTENCES, k=chance.randrange(4))) for _ in range(3)]
        rows = [{"id": chance.choice("xy"), "title": chance.choice(["", "Fees"]), "text": t} for t in texts]
        path.write_text("\n".join(map(json.dumps, rows)) if path.suffix == ".jsonl" else texts[0], "utf-8")

    (docs / "sub").mkdir()
    names = [docs / name for name in ("c.md", "d.txt", "e.jsonl", "f.jsonl", "sub/a.md", "sub.md")]
    for _ in range(25):
        for _ in range(chance.randrange(4)):
            one, other = chance.sample(names, 2)
            change = chance.choice([os.replace, shutil.copy, lambda path, _: path.unlink(), None, None])
            change(one, other) if change and one.exists() else write(one)
        folder, fresh, size = opened(), Folder(docs).read(), chance.choice([40, 200])
        assert folder.read() == fresh
        by_source = {}
        for document in fresh.documents:
            earlier = by_source.get(document.source)
            by_source[document.source] = digest(earlier, document.title, document.text)[:16]
        assert folder.source_hashes() == by_source
        index, queries = FolderIndex(folder, settings(size)), ["fees", *SENTENCES]
        assert [index.search(query, None) for query in queries] == list(
            by_bm25s(fresh.documents, size, queries)
        )


def test_only_what_changed_is_read_and_cut(project, docs, opened, work_done):
    found(opened())
    work_done.clear()
    assert found(opened()) == ["Apples are red."]
    assert work_done == []
    project.file("docs/a.md", "Apples are tart.")
    (docs / "b.md").rename(docs / "c.md")
    assert found(opened()) == ["Apples are tart."]
    assert work_done == ["a.md", "c.md", "Apples are tart."]


def test_a_run_sees_an_edit_that_leaves_the_size_and_every_time_as_they_were(docs, opened, monkeypatch):
    monkeypatch.setattr(hashes, "_stamp", lambda _: (1, 1, 1, 1))
    monkeypatch.setattr(hashes, "TICK_NS", -(10**9))
    found(opened())
    (docs / "a.md").write_text("Apples are big.")
    assert found(opened()) == ["Apples are big."]


@pytest.mark.parametrize("case", ["restored time", "same tick"])
def test_polling_sees_an_edit_of_equal_size(docs, monkeypatch, case):
    path = docs / "a.md"
    before = path.stat()
    if case == "same tick":
        monkeypatch.setattr(hashes, "_stamp", lambda _: (1, 1, 1, 1))
        monkeypatch.setattr(hashes, "TICK_NS", 10**12)
    else:
        monkeypatch.setattr(hashes, "TICK_NS", -(10**9))
    version = Folder(docs, trust_stamps=True).version()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text("Apples are big.")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert version != Folder(docs, trust_stamps=True).version() == Folder(docs).version()


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_a_file_written_after_the_listing_is_not_kept_under_its_old_hash(request, docs, opened, place):
    root = docs if place == "disk" else request.getfixturevalue("bucket") / "docs"
    (root / "a.md").write_bytes(b"Apples are red.")
    folder = opened(root)
    (root / "a.md").write_bytes(b"Apples are big.")
    assert found(folder) == ["Apples are big."]
    (root / "a.md").write_bytes(b"Apples are red.")
    assert found(opened(root)) == ["Apples are red."]
    work_done = request.getfixturevalue("work_done")
    assert (found(opened(root)), work_done) == (["Apples are red."], [])
    (root / "a.md").write_bytes(b"Apples are old.")
    assert found(opened(root)) == ["Apples are old."]


def test_a_failure_to_read_is_tried_again_and_other_code_reads_afresh(opened, monkeypatch):
    def failing(path):
        if path.name == "a.md":
            raise OSError("busy")
        return "Old pears."

    monkeypatch.setitem(reading._READERS, ".md", failing)
    assert list(opened().read().skipped) == ["a.md"]
    monkeypatch.setitem(reading._READERS, ".md", lambda _: "New text.")
    assert [document.text for document in opened().read().documents] == ["New text.", "Old pears."]
    monkeypatch.setattr(cache, "code_version", lambda: b"later")
    assert [document.text for document in opened().read().documents] == ["New text.", "New text."]


def test_the_codes_version_follows_its_source_and_the_libraries(project, monkeypatch):
    monkeypatch.setattr(cache.ragtide, "__file__", str(project.file("code/__init__.py", "")))
    monkeypatch.syspath_prepend(project.folder)
    versions = {cache.code_version.__wrapped__()}
    for name in ("code/readers/pdf.py", "pdfium-9.dist-info/METADATA"):
        project.file(name, "new")
        versions.add(cache.code_version.__wrapped__())
    assert len(versions) == 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(b"red", b"rod"),
        lambda content: content.replace(b"\1\0\0\0\1\0\0\0", b"\7\0\0\0\1\0\0\0"),
    ],
)
def test_a_damaged_cache_is_made_again(project, opened, work_done, damage):
    right = FolderIndex(opened(), settings()).search("red apples", None)
    for path in project.folder.glob("work/documents/*/*.zip"):
        path.write_bytes(damage(path.read_bytes()))
    for damaged in (True, False):
        work_done.clear()
        assert FolderIndex(opened(), settings()).search("red apples", None) == right
        assert bool(work_done) == damaged


def test_runs_at_once_each_search_the_documents_that_they_saw(docs, opened):
    folders = []
    for number in range(6):
        (docs / "a.md").write_text(f"Apples cost {number}.")
        folders.append(opened())
        folders[-1].read()
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(found, folders * 3)) == [[f"Apples cost {n}."] for n in range(6)] * 3
    assert found(opened()) == ["Apples cost 5."]


def test_a_full_disk_stops_nothing_and_leaves_no_old_text(project, docs, opened, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    found(opened())
    (docs / "b.md").unlink()
    monkeypatch.setattr(zipfile.ZipFile, "writestr", full)
    assert found(opened()) == ["Apples are red."]
    assert [path.name for path in project.folder.glob("work/documents/*/*") if path.name != "lock"] == []


def test_no_index_or_draft_keeps_a_deleted_documents_words(project, docs, opened, work_done):
    def holding(word):
        return [path for path in project.folder.glob("work/documents/*/*") if word in path.read_bytes()]

    for size in (60, 80):
        found(opened(), size=size)
    shutil.copy(text := holding(b"Pears")[0], text.with_name("draft"))
    assert len(holding(b"green")) == 4
    (docs / "b.md").unlink()
    work_done.clear()
    found(opened())
    assert holding(b"green") == []
    assert (found(opened(), size=80), work_done) == (["Apples are red."], [])
    (docs / "a.md").unlink()
    with pytest.raises(BadInput):
        opened()
    assert holding(b"appl") == []


def test_the_least_recently_used_indexes_and_folders_go(project, opened):
    for size in range(20, 31):
        found(opened(), size=size)
    kept = {path.stem for path in project.folder.glob("work/documents/*/*.zip")}
    assert len(kept) == 1 + cache.INDEXES and kept >= {"text", "index-30-3"}
    for number in range(10):
        opened(project.file(f"other{number}/a.md", "Plums.").parent).read()
    assert len(list(project.folder.glob("work/documents/*"))) == cache.FOLDERS


def test_a_run_keeps_a_private_cache_that_a_dry_run_only_reads(project, docs, work_done):
    def files():
        return {path: path.stat().st_mtime_ns for path in project.store.rglob("*")}

    project.write([{"question": "Apples?", "gold_ids": ["a.md"]}], ["mrr"], retriever=FOLDER)
    project.cli("run", "ragtide.toml", "--dry-run", "--direct")
    assert not project.store.exists()
    project.run()
    assert stat.S_IMODE((project.store / "work").stat().st_mode) == 0o700
    (docs / "b.md").write_text("Plums.")
    before = files()
    work_done.clear()
    project.cli("run", "ragtide.toml", "--dry-run", "--direct")
    assert (files(), work_done) == (before, ["b.md", "Plums."])


@pytest.mark.parametrize(("poll", "waits"), [({}, [2, 2, 20, 20, 2]), ({"poll": 1}, [1] * 5)])
def test_a_folder_that_is_costly_to_look_at_is_polled_less_unless_poll_is_set(project, poll, waits):
    project.write([{"question": "Apples?"}], ["mrr"], retriever=FOLDER, schedule={"on_sync": "docs"} | poll)
    pace = Pace(load_suite(project.suite))
    assert [pace.after(seconds) for seconds in (9, 0.4, 0.4, 9, 0.001)] == waits
