"""Keeping pyarrow from importing pandas, which takes a fifth of a small run, until something uses pandas."""

import sys


def defer_pandas() -> None:
    """Let pyarrow look for pandas, as it does when it builds its first array, and find none."""
    if "pandas" in sys.modules:
        return
    import pyarrow as pa

    # This is private to pyarrow. Without it, pyarrow could not be told to look again.
    if not hasattr(pa.lib, "_pandas_api"):
        return
    hook = _ImportHook()
    sys.meta_path.insert(0, hook)
    try:
        pa.array([])
    finally:
        hook.is_hiding = False


class _ImportHook:
    """Hides pandas at first, and later has pyarrow look again if a user's function imports it."""

    is_hiding = True

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas" and self.is_hiding:
            raise ModuleNotFoundError(name=name)
        # Asking whether pandas is installed, as polars does, reaches no submodule.
        if name == "pandas.core":
            sys.modules["pyarrow"].lib._pandas_api.__init__()
