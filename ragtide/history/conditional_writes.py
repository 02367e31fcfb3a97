"""Writing an S3 object only if it does not exist, which is how several machines share one store."""

import random
import time
from http import HTTPStatus

from upath import UPath

from ragtide.errors import BadInput

_TRIES = 6


def create_object(path: UPath, content: bytes) -> bool:
    """Write the object unless it exists, and return whether it was written."""
    tries = 0
    while True:
        try:
            path.fs.pipe_file(path.path, content, mode="create")
        except OSError as error:
            # s3fs raises FileExistsError only for AWS's own wording of a 412, so the status is read instead.
            status, code = _refusal(error)
            if status == HTTPStatus.PRECONDITION_FAILED:
                return False
            if status == HTTPStatus.NOT_IMPLEMENTED or code == "NotImplemented":
                raise _unsupported(path, "refuses") from error
            # A 409 means that another write to this key was under way, and that may have failed.
            tries += 1
            if status != HTTPStatus.CONFLICT or tries == _TRIES:
                raise
            time.sleep(2**tries * random.uniform(0.025, 0.05))
        else:
            return True


def check_conditional_writes(probe: UPath) -> None:
    """Raise unless the server, which may also ignore the condition, refuses to write `probe` twice."""
    if all(create_object(probe, b"") for _ in range(2)):
        raise _unsupported(probe, "ignores")


def _refusal(error: OSError) -> tuple[int | None, str | None]:
    """Return the HTTP status and the code of the botocore error behind this one."""
    response = getattr(error.__cause__, "response", None) or {}
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode"), response.get("Error", {}).get("Code")


def _unsupported(path: UPath, how: str) -> BadInput:
    return BadInput(
        f"{path.parent}: the server {how} conditional writes (If-None-Match), which keep one run from "
        "overwriting another. Upgrade the server, or keep the store on S3 itself or in a folder."
    )
