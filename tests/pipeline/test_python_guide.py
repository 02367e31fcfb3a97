import re
import runpy
from functools import partial

from support.paths import DOCS

import ragtide


def test_the_guides_examples_run_in_order(project, server, monkeypatch):
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / "python.md").read_text("utf-8"), re.M | re.S)
    without_server = partial(ragtide.evaluate.fn)
    without_server.fn = without_server
    monkeypatch.setattr(ragtide, "evaluate", without_server)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "testing")
    runpy.run_path(str(project.file("guide.py", "\n".join(blocks))), run_name="__main__")
    assert server.requests, "no example called the judge"
