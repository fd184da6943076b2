"""Finding a column that the user has named, among headings as people write them."""

import re
from collections.abc import Collection

WITH_UNIT = re.compile(r"(.+?)\s*[\[(](?!\d+[\])])[^\[\]]*[\])]")  # In `obs[2]`, the 2 is no unit.


def matching(header: list[str], wanted: str, taken: Collection[str]) -> list[int]:
    """The very heading, or else one that differs by case and punctuation, or else by a unit too."""
    if wanted in header:
        return [index for index, heading in enumerate(header) if heading == wanted]
    free = {index: heading for index, heading in enumerate(header) if heading not in taken}
    bare = {index: parts[1] for index, heading in free.items() if (parts := WITH_UNIT.fullmatch(heading))}
    for headings in (free, bare):
        if found := [index for index, heading in headings.items() if _loose(heading) == _loose(wanted)]:
            return found
    return []


def _loose(heading: str) -> str:
    """Other marks are kept, since x' and |x| are not x."""
    return re.sub(r"(?<=\w)[\s._-]+(?=\w)", "_", heading.casefold()).replace(" ", "")
