"""A change to a page's text as the lines that went and came, for people to read."""

from collections import Counter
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
    old_lines, new_lines = old.splitlines(), new.splitlines()
    old_counts, new_counts = Counter(old_lines), Counter(new_lines)
    gone, came = old_counts - new_counts, new_counts - old_counts
    # The next line of each is its last element, and None its end.
    before, after = [None, *reversed(old_lines)], [None, *reversed(new_lines)]
    lines = []
    while len(before) > 1 or len(after) > 1:
        old_line, new_line = before[-1], after[-1]
        if old_line is not None and old_line != new_line and gone[old_line]:
            gone[old_line] -= 1
            lines.append(f"- {before.pop()}")
        elif new_line is not None and old_line != new_line and came[new_line]:
            came[new_line] -= 1
            lines.append(f"+ {after.pop()}")
        else:
            del before[max(len(before) - 1, 1) :], after[max(len(after) - 1, 1) :]
    return "\n".join(lines) or "The same lines are in another order."
