"""Sizes past which input is refused at once."""

from fairnorm.common.errors import Error

LIMITS = {
    "megabytes in a data file": 4000,
    "megabytes in a study or model file": 100,
    "items": 300,
    "categories in an item": 100,
    "levels in a covariate": 50,
    "characters in a formula": 2000,
    "terms in a regression": 200,
}


def within(limit: str, size: float, subject: str, remedy: str) -> None:
    """Refuse a subject whose size is past the named limit."""
    if size > LIMITS[limit]:
        raise Error(
            f"{subject} is past the limit of {LIMITS[limit]:,} {limit}, at {size:,.0f}. {remedy}"
        )
