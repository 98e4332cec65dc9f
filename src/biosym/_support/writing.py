"""Writing a file so that a failure leaves the old one as it was."""

import os
import shutil
from pathlib import Path

from biosym._errors import InputError

Where = str | os.PathLike[str]


def write_text(path: Where, text: str) -> None:
    target = writable(path)
    draft = target.with_name(f".{os.urandom(6).hex()}.biosym.tmp")
    try:
        with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Any earlier file is unchanged.") from None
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
