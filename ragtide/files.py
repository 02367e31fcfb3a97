"""Users' files and folders, on disk or on S3."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from upath import UPath

from ragtide.errors import BadInput, RagtideError

PathLike = Path | UPath


def resolve_path(text: str | PathLike, beside: Path = Path()) -> PathLike:
    """Return an absolute path or an S3 address. Any other kind of address is bad input."""
    text = str(text)
    if text.lower().startswith("s3://") and text[5:].strip("/"):
        # With a listing cache, what other machines write would stay invisible.
        return UPath(f"s3://{text[5:].rstrip('/')}", use_listings_cache=False, client_kwargs=_region())
    if "://" in text:
        raise BadInput(f"{text}: expected a path on this machine, or s3://BUCKET/PATH.")
    return (beside / Path(text).expanduser()).resolve()


def as_typed(text: str | PathLike) -> PathLike:
    """Return the path as `resolve_path` does, but keep a local one as it was typed, for messages."""
    return resolve_path(text) if "://" in str(text) else Path(str(text))


def _region() -> dict[str, str]:
    return {"region_name": region} if (region := os.environ.get("AWS_REGION")) else {}


@contextmanager
def io_errors(where: PathLike, failure: type[RagtideError] = BadInput) -> Iterator[None]:
    """Turn a failure to read or write into a plain message."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, OSError) or type(error).__module__.startswith(("botocore", "aiobotocore"))):
            raise
        what = getattr(error, "strerror", None) or str(error)
        if isinstance(where, Path):
            raise failure(f"{where}: {what}. Check the path, its permissions and the free space.") from error
        what = "No such bucket or object" if isinstance(error, FileNotFoundError) else what.rstrip(".")
        raise failure(
            f"{where}: {what}. Check the address, the AWS credentials and their permissions."
        ) from error


def read_bytes(path: PathLike) -> bytes:
    with io_errors(path):
        return path.read_bytes()


def write_bytes(path: PathLike, content: bytes) -> None:
    with io_errors(path):
        # On S3, making a folder would try to make the bucket.
        if isinstance(path, Path):
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def replace_file(path: Path, content: bytes) -> None:
    """Write a local file so that a reader sees it whole or not at all."""
    (draft := draft_of(path)).write_bytes(content)
    draft.replace(path)


def draft_of(path: Path) -> Path:
    """Return a name to write a file under first. Deleting a run finds a crash's draft by that name."""
    return path.with_name(f".{path.name}.{secrets.token_hex(8)}.draft")


def file_hash(path: PathLike) -> str:
    digest = hashlib.sha256()
    with io_errors(path), path.open("rb") as file:
        while block := file.read(2**22):
            digest.update(block)
    return digest.hexdigest()


def files_under(root: PathLike) -> dict[str, tuple[PathLike, str | None]]:
    """Return each file by its relative path, with its ETag on S3. A root that is a file gives itself."""
    with io_errors(root):
        if isinstance(root, Path):
            base = root if root.is_dir() else root.parent
            found = sorted(root.rglob("*")) if root.is_dir() else [root]
            return {path.relative_to(base).as_posix(): (path, None) for path in found if path.is_file()}
        prefix = root.path.rstrip("/")
        listed = sorted(root.fs.find(prefix, detail=True).items())
    names = {key: key.removeprefix(f"{prefix}/") for key, _ in listed if key.startswith(f"{prefix}/")}
    if not names:
        return {root.name: (root, listed[0][1].get("ETag"))} if listed else {}
    return {
        names[key]: (root / names[key], info.get("ETag"))
        for key, info in listed
        if key in names and key[-1] != "/"
    }
