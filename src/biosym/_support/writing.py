"""Writing a file so that a failure leaves the old one as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from biosym._errors import InputError

Where = str | os.PathLike[str]


def write_text(path: Where, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


@contextmanager
def replacing(path: Where) -> Iterator[Path]:
    """An empty file to write, which takes the place of `path` once it is complete."""
    target = writable(path)
    draft = target.with_name(f".{os.urandom(6).hex()}.biosym.tmp")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        # Windows refuses to replace a file that is open, as in Excel.
        remedy = "Close it in other programs" if isinstance(error, PermissionError) else "Mend that"
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Any earlier file is unchanged. {remedy}, and run this again."
        ) from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def writable(path: Where) -> Path:
    """The file that a path leads to. Commands ask before they start, so that no long run ends in a refusal."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if not os.path.isdir(target.parent):
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
    if os.path.exists(target) and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if not all(os.access(each, os.W_OK) for each in (target.parent, target) if os.path.exists(each)):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another place.")
    return target
