"""The one error that users can cause, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data, a formula or a setting cannot be used. The message names the place and the remedy."""


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a column, operator or law that does not exist, with the nearest one that does."""
    names = [str(each) for each in known]
    by_lower_case = {each.lower(): each for each in names}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(names[:40]) + (f" and {len(names) - 40:,} more" if len(names) > 40 else "")
    return InputError(f"There is no {kind} {name!r}.{hint} Choose from: {listed}.")
