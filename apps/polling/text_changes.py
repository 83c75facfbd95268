"""A change to a page's text as the lines that went and came, for people to read."""

from collections import Counter, deque
from typing import Any


def with_line_diffs(changes: dict[str, Any]) -> dict[str, Any]:
    """Adds `diff` to the change of `text`, and of any other field that has several lines."""
    for path, change in changes.items():
        old, new = change["from"] or "", change["to"] or ""
        if isinstance(old, str) and isinstance(new, str) and (path == "text" or "\n" in old or "\n" in new):
            change["diff"] = line_diff(old, new)
    return changes


def line_diff(old: str, new: str) -> str:
    """Each line that went after `- `, and each that came after `+ `, in the page's order. A moved line is neither.

    difflib would also find the moves, but takes quadratic time or worse.
    """
    before, after = deque(old.splitlines()), deque(new.splitlines())
    gone, came = Counter(before) - Counter(after), Counter(after) - Counter(before)
    lines = []
    while before or after:
        is_same = bool(before and after) and before[0] == after[0]
        if before and gone[before[0]] and not is_same:
            gone[before[0]] -= 1
            lines.append(f"- {before.popleft()}")
        elif after and came[after[0]] and not is_same:
            came[after[0]] -= 1
            lines.append(f"+ {after.popleft()}")
        else:
            for remaining in filter(None, (before, after)):
                remaining.popleft()
    return "\n".join(lines) or "The same lines are in another order."
