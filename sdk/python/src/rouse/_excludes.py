"""What a copy of a folder leaves out."""

import re
from collections.abc import Iterable

_ANY_FOLDERS = "(?:.*/)?"


class Excludes:
    """Patterns as a .gitignore has them, with *, ? and **."""

    def __init__(self, patterns: str | Iterable[str]) -> None:
        self._patterns = [_compile(pattern) for pattern in ([patterns] if isinstance(patterns, str) else patterns)]

    def match(self, path: str, is_dir: bool) -> bool:
        """Says whether a path, or a folder that it is in, is left out. The path is relative to the copy."""
        return path != "." and any(pattern.match(path + "/" if is_dir else path) for pattern in self._patterns)


def _compile(pattern: str) -> re.Pattern[str]:
    if re.search(r"^!|[\[\\]", pattern):
        raise ValueError(
            f"cannot exclude {pattern!r}: a pattern has no leading !, no [ and no \\; use ? for such a character"
        )
    names = pattern.removesuffix("/").split("/")
    expression = _ANY_FOLDERS if len(names) == 1 else ""
    if len(names) > 1 and names[0] in ("", "."):
        del names[0]
    for i, name in enumerate(names):
        if name in ("", ".", ".."):
            raise ValueError(f"cannot exclude {pattern!r}: a pattern names something inside the folder")
        if name == "**" and i < len(names) - 1:
            expression += _ANY_FOLDERS
        elif not name.strip("*"):
            expression += "[^/]+/"
        else:
            expression += re.escape(name).replace(r"\*", "[^/]*").replace(r"\?", "[^/]") + "/"
    return re.compile(expression if pattern.endswith("/") else expression[:-1] + r"(?:/|\Z)", re.DOTALL)
