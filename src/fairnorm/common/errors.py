"""The one exception that users can cause, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(ValueError):
    """A fault in the data or the options. The message gives the cause and the remedy."""


def listing(things: Iterable[object], most: int = 8) -> str:
    """Join things as prose: "a, b and c", cut short after `most`."""
    words = [str(thing) for thing in things]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most} more"]
    if len(words) < 2:
        return "".join(words)
    comma = "; " if any(", " in word for word in words) else ", "
    return f"{comma.join(words[:-1])}{';' * (comma == '; ')} and {words[-1]}"


def counted(number: float, one: str, many: str = "") -> str:
    """A count with its noun: "1 row", "2,000 rows"."""
    return f"{number:,.0f} {one if number == 1 else many or one + 's'}"


def hint(word: str, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest choice, or else all of them."""
    names = [str(choice) for choice in choices]
    folded = {name.casefold(): name for name in names}
    near = get_close_matches(word.casefold(), folded, n=1)
    return (
        f"Did you mean '{folded[near[0]]}'?" if near else f"The choices are {listing(names, 20)}."
    )
