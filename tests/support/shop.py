"""A question set whose documents change, with a scripted model to repair it."""

import json
import re

from support.question_writer import QuestionWriter, blocks


class Shop:
    """Four documents with a question each, and two that are still to come."""

    def __init__(self, project, server, language="en", **sections):
        self.project, self.server, self.model = project, server, QuestionWriter(language)
        self.names, self.rewritten = list(self.model.documents), lambda reply: reply
        self.rows = []
        for name in self.names[:4]:
            self.add(name)
            self.rows.append(
                self.model.facts[self.model.documents[name].split("\n")[0]] | {"gold_ids": [name]}
            )
        sections = {"judge": server.section()} | sections
        sections = {name: section for name, section in sections.items() if section}
        project.write(self.rows, ["recall@1", "evidence_recall@1"], retriever={"path": "docs"}, **sections)
        self.file, self.docs = project.folder / "questions.jsonl", project.folder / "docs"
        server.script = self.reply

    def reply(self, request):
        if not blocks(request, "old_reference"):
            return self.model(request)
        quote = next(line for line in blocks(request, "passage")[0].split("\n") if re.search(r"9\d", line))
        return json.dumps(self.rewritten({"evidence": [quote], "reference": re.search(r"9\d", quote)[0]}))

    def add(self, name):
        self.project.file(f"docs/{name}", self.model.documents[name])

    def change(self):
        """Rename the second document, edit the third and delete the fourth."""
        (self.docs / self.names[1]).rename(self.docs / "renamed.md")
        self.project.file(f"docs/{self.names[2]}", self.model.documents[self.names[2]].replace("31", "99"))
        (self.docs / self.names[3]).unlink()

    def refresh(self, *options, status=0):
        arguments = ("questions", "refresh", self.project.suite, "--direct", *options)
        return self.project.cli(*arguments, status=status)

    def states(self):
        found = self.project.cli("questions", "check", self.project.suite, "--json")
        return {row["id"]: row["state"] for row in found}

    def files(self):
        return {path: path.read_bytes() for path in self.project.folder.rglob("*") if path.is_file()}
