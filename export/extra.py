"""The message for a command that needs an extra where it is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from exine.core.errors import ExineError


@contextmanager
def needs_extra(*names: str) -> Iterator[None]:
    """Turns a failed import in the block into a message that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ExineError(
            f"This needs {error.name}, from the {' or the '.join(names)} extra. "
            f"In exine's folder, run: pip install '.[{','.join(names)}]'"
        ) from error
