"""Bringing a suite's questions up to date with its documents."""

from dataclasses import asdict

from ragtide.records import Row
from ragtide.suite.suite import Suite
from ragtide.tasks.apply_repairs import apply_repairs
from ragtide.tasks.propose_repairs import propose_repairs


def refresh_questions(
    suite: Suite, drop_gone: bool = False, model: str | None = None, add: int | None = None, dry: bool = False
) -> Row:
    """Propose the repairs and make them all. Return what `questions refresh --json` prints."""
    proposal = propose_repairs(suite, drop_gone, model, add, dry)
    copies = [] if dry or proposal.unwritable else apply_repairs(suite, proposal)
    shown = {
        name: value
        for name, value in asdict(proposal).items()
        if name not in ("documents", "documents_version")
    }
    return shown | {"dry_run": dry, "copies": copies}
