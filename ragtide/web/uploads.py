"""Datasets that a page sends. Each is kept in the store's work folder, under a name of ours."""

import re
import secrets
import shutil
from pathlib import Path
from typing import NamedTuple

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from ragtide.datasets.source import FORMATS
from ragtide.errors import BadInput, printable
from ragtide.files import io_errors
from ragtide.history.jobs import is_id, tidy, upload_folder
from ragtide.history.store import Store
from ragtide.language.translation import tr
from ragtide.web.site import Site

MOST_BYTES = 200_000_000


class Upload(NamedTuple):
    id: str
    path: Path
    name: str
    """This is the name that the file had. It is only shown."""


def find_upload(store: Store, upload: str) -> Upload:
    folder = upload_folder(store, upload)
    if not (is_id(upload) and (folder / "name").is_file()):
        raise BadInput(tr("That upload is no longer kept. Upload the file again."))
    return Upload(upload, next(folder.glob("dataset*")), (folder / "name").read_text("utf-8"))


def routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.post("/uploads")
    async def upload(request: Request, name: str) -> dict[str, str]:
        _check_size(int(request.headers.get("content-length", 0)))
        await run_in_threadpool(tidy, site.store)
        site.store.make_work()
        folder = upload_folder(site.store, secrets.token_hex(6))
        try:
            with io_errors(folder):
                folder.mkdir(parents=True)
                await _receive(request, folder / f"dataset{_suffixes(name)}")
                # Written last: readers treat this file as proof that the dataset is whole.
                (folder / "name").write_text(printable(name)[:200], "utf-8")
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return {"upload": folder.name}

    return router


async def _receive(request: Request, path: Path) -> None:
    size = 0
    with path.open("wb") as file:
        async for block in request.stream():
            _check_size(size := size + len(block))
            file.write(block)
    if not size:
        raise BadInput(tr("This file is empty. Choose another."))


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise BadInput(tr("This file is over the limit of {size} MB.", size=MOST_BYTES // 10**6))


def _suffixes(name: str) -> str:
    """Return the suffixes that say how to read the file. Without a known one, its content decides."""
    found = re.findall(r"\.([a-z]+)", name.lower())
    known = [suffix for suffix in found if suffix in FORMATS.names()][-1:]
    return "".join(f".{suffix}" for suffix in known + ["gz"] * (found[-1:] in (["gz"], ["gzip"])))
