"""Pages as responses."""

from collections.abc import Sequence
from typing import Any

from fastapi.responses import HTMLResponse

from ragtide.report.html import render


def page(
    template: str, scripts: Sequence[str] = (), styles: Sequence[str] = (), status: int = 200, **context: Any
) -> HTMLResponse:
    return HTMLResponse(render(template, scripts, styles, served=True, **context), status)
