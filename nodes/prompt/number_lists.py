"""Parses a typed list of numbers."""

import re
import unicodedata

MAX_VALUE_COUNT = 64
MAX_TEXT_LENGTH = 2000
MAX_SHOWN_LENGTH = 40
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
COMMA_SEPARATED_INTEGERS = re.compile(r"[+-]?\d+(,\d+)+")
LEADING_ZERO_AFTER_COMMA = re.compile(r",0\d+(,|$)")


def parse_numbers(
    name: str, text: str, minimum: float, maximum: float, allowed: str, *, integers: bool = False
) -> list[float]:
    """Return the distinct numbers of `text` in order. Raise a ValueError that names the input `name` and the cause.

    `allowed` describes the valid numbers in that error. At queue time, `maximum` may be only an upper bound on them.
    """
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"{name} has {len(text)} characters; the maximum is {MAX_TEXT_LENGTH}.")
    # NFKC converts the full-width digits and separators of East Asian keyboards to ASCII.
    normalized = unicodedata.normalize("NFKC", text).replace("、", ",").strip().strip("[]")
    groups = [group.strip(",") for group in re.split(r"[\s;]+", normalized)]
    tokens = [token for group in groups for token in group.split(",") if token]
    if len(tokens) > MAX_VALUE_COUNT:
        raise ValueError(f"{name} has {len(tokens)} numbers; the maximum is {MAX_VALUE_COUNT}.")
    for group in groups:
        if not integers and _may_have_decimal_comma(group):
            raise ValueError(
                f"{name} is ambiguous: a comma in {group[:MAX_SHOWN_LENGTH]!r} may be a decimal mark or a separator. "
                "Write decimals with a point, and put a space between numbers."
            )
    for token in tokens:
        is_in_range = NUMBER.fullmatch(token) and minimum <= float(token) <= maximum
        if not is_in_range or (integers and not float(token).is_integer()):
            raise ValueError(f"{name} must hold {allowed}, but holds {token[:MAX_SHOWN_LENGTH]!r}.")
    return list(dict.fromkeys(map(float, tokens)))


def _may_have_decimal_comma(group: str) -> bool:
    """Return whether `group`, which has no whitespace, is plausible with decimal commas, as "1,1,1,2" is."""
    if LEADING_ZERO_AFTER_COMMA.search(group):
        return True
    if not COMMA_SEPARATED_INTEGERS.fullmatch(group):
        return False
    numbers = [int(token) for token in group.split(",")]
    ascending = sorted(set(numbers))
    is_strictly_monotonic = numbers in (ascending, ascending[::-1])
    return len(numbers) == 2 or not is_strictly_monotonic
