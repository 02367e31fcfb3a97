"""Each question's state through a rename, a move, an edit and a deletion, in English and Chinese."""

import pytest

ENGLISH = {
    "docs": {
        "returns.md": "# Returns\n\nKeep your receipt safe. "
        "A bicycle can be returned within 30 days of delivery. Refunds go to the original card.",
        "helmets.md": "# Helmets\n\nFit comes first. A helmet can be returned within 10 days of delivery. "
        "Replace it after any crash.",
        "shipping.md": "# Shipping\n\nOrders leave from Leeds. Parcels usually arrive after 3 working days.",
    },
    "question": "How long may a bicycle be returned?",
    "reference": "30 days",
    "evidence": "A bicycle can be returned within 30 days of delivery.",
    "edit": ("30 days", "45 days"),
    "elsewhere": "Gift cards expire after 30 days.",
}
CHINESE = {
    "docs": {
        "returns.md": "# 退貨\n\n請妥善保管收據。自行車可在到貨後三十天內退貨。款項會退回原本的信用卡。",
        "helmets.md": "# 安全帽\n\n合頭最重要。安全帽可在到貨後十天內退貨。摔車之後請立刻更換。",
        "shipping.md": "# 運送\n\n訂單由台中出貨。包裹通常在三個工作天後送達。",
    },
    "question": "自行車多久之內可以退？",
    "reference": "三十天",
    "evidence": "自行車可在到貨後三十天內退貨。",
    "edit": ("三十天", "四十五天"),
    "elsewhere": "禮券的效期是三十天。",
}


def changes(shop):
    """Each change, as the files that it writes or removes, with the state and the source that follow."""
    text, shipping, evidence = shop["docs"]["returns.md"], shop["docs"]["shipping.md"], shop["evidence"]
    edited, without = text.replace(*shop["edit"]), text.replace(evidence, "")
    return [
        ({"returns.md": text.replace(evidence, f"**{evidence}**") + "\n\nMore."}, "intact", None),
        ({"returns.md": None, "policies/back.md": text}, "moved", "policies/back.md"),
        ({"returns.md": None, "policies/returns.md": text + "\n\nMore."}, "moved", "policies/returns.md"),
        ({"returns.md": without, "shipping.md": f"{shipping}\n\n{evidence}"}, "moved", "shipping.md"),
        ({"returns.md": edited}, "changed", None),
        ({"returns.md": None, "back.md": edited}, "changed", "back.md"),
        ({"returns.md": without}, "gone", None),
        ({"returns.md": None}, "gone", None),
        ({"returns.md": None, "gifts.md": shop["elsewhere"]}, "gone", None),
    ]


def put(project, files):
    for name, text in files.items():
        if text is None:
            (project.folder / "docs" / name).unlink(missing_ok=True)
        else:
            project.file(f"docs/{name}", text)


def write(project, shop, columns, metrics=("recall@1",), **sections):
    put(project, shop["docs"])
    row = {"id": "q", "gold_ids": ["returns.md"]} | {name: shop[name] for name in ("question", *columns)}
    other = {"id": "other", "question": "Shipping 運送?", "reference": "soon", "gold_ids": ["shipping.md"]}
    return project.write([row, other], list(metrics), retriever={"path": "docs"}, **sections)


@pytest.mark.parametrize("shop", [ENGLISH, CHINESE], ids=["en", "zh"])
@pytest.mark.parametrize("has_evidence", [True, False], ids=["evidence", "history"])
def test_each_change_gives_its_state(project, shop, has_evidence):
    write(project, shop, ["reference", "evidence"] if has_evidence else ["reference"])
    if not has_evidence:
        project.run()
    for files, state, source in changes(shop):
        put(project, files)
        found, other = project.cli("questions", "check", project.suite, "--json")
        moved = [move["new"] for move in found["moves"]]
        assert (found["state"], moved, other["state"]) == (state, [source] * bool(source), "unknown"), files
        if state == "changed":
            (edit,) = found["edits"]
            assert (edit["old"], edit["new"]) == (shop["evidence"], shop["evidence"].replace(*shop["edit"]))
        put(project, dict.fromkeys(files) | shop["docs"])


def test_a_run_follows_a_rename_sets_an_edit_aside_and_counts_a_loss(project):
    metrics = ["recall@1", "token_f1"]
    write(project, ENGLISH, ["reference"], metrics, generator={"model": "extractive"}, gate={}).run()
    text = ENGLISH["docs"]["returns.md"]
    put(project, {"returns.md": None, "back.md": text})
    for _ in range(2):
        moved = project.run()
        assert (moved["verdict"], moved["comparisons"][0]["items"]["matched"]) == ("pass", 2)
        assert (moved["questions"]["states"]["moved"], project.scores("recall@1")["q"]) == (1, 1)

    put(project, {"back.md": text.replace("30", "45")})
    for _ in range(2):
        said = project.cli("run", project.suite, "--direct", status=3)
    changed = project.cli("show", "--json")
    assert [finding["kind"] for finding in changed["findings"]] == ["stale_references"]
    assert (changed["causes"]["stale_reference"], project.scores("token_f1", "status")["q"]) == (
        0.5,
        "not_applicable",
    )
    assert "30 days" in said and "45 days" in said
    assert "within 45 days" in (project.store / f"v1/reports/{changed['run_id']}.html").read_text("utf-8")

    put(project, {"back.md": None})
    gone = project.run()
    assert (gone["verdict"], gone["questions"]["states"]["gone"]) == ("fail", 1)


def test_a_remote_system_is_checked_against_a_copy_of_its_documents(project):
    put(project, {"back.md": ENGLISH["docs"]["returns.md"]})
    row = {name: ENGLISH[name] for name in ("question", "evidence")} | {"gold_ids": ["returns.md"]}
    row["contexts"] = [{"text": "A bicycle can be returned", "source": "s3://kb/back.md"}]
    project.write([row], ["recall@1", "evidence_recall@1"])
    assert "documents" in project.cli("questions", "check", status=2)
    means = {name: own["mean"] for name, own in project.run({"documents": "docs"})["metrics"].items()}
    assert means == {"recall@1": 1, "evidence_recall@1": 0}


def test_a_must_pass_item_needs_no_evidence_but_may_not_be_stale(project):
    put(project, ENGLISH["docs"])
    row = {name: ENGLISH[name] for name in ("question", "evidence")} | {"gold_ids": ["returns.md"]}
    other = {"question": "Shipping?", "evidence": "N/A", "gold_ids": ["shipping.md"]}
    rows = [own | {"must_pass": True} for own in (row, other)]
    project.write(rows, ["recall@1", "evidence_recall@1"], retriever={"path": "docs"}, gate={"max_drop": 0.6})
    assert [finding["kind"] for finding in project.run()["findings"]] == ["no_baseline"]
    put(project, {"returns.md": ENGLISH["docs"]["returns.md"].replace(*ENGLISH["edit"])})
    # Half of the items are stale, but all of those that have evidence.
    kinds = {finding["kind"] for finding in project.run()["findings"]}
    assert {"must_pass_unscored", "stale_references"} <= kinds


def test_evidence_as_people_write_it_is_scored_and_survives_an_export(project):
    text, evidence = ENGLISH["docs"]["returns.md"], ENGLISH["evidence"]
    cells = {"cut": "A bicycle can be [...] of delivery", "gap": [evidence, None], "page": 3, "odd": {"a": 1}}
    rows = [{"id": name, "question": name, "證據": cell, "contexts": [text]} for name, cell in cells.items()]
    rows.append({"id": "ids", "question": "ids", "證據": evidence, "context_ids": ["returns.md"]})
    expected = {"cut": 1, "gap": 1, "page": None, "odd": None, "ids": None}
    project.write(rows, ["evidence_recall@1"]).run()
    assert project.scores("evidence_recall@1") == expected
    project.cli("export", "-o", project.folder / "again.csv")
    project.run({"dataset": "again.csv"})
    assert project.scores("evidence_recall@1") == expected
