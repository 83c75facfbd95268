"""The everyday flaws of feeds, mended so that a flaw in one entry changes nothing in any other.

An entry whose id reads differently beside a flawed neighbour would fire again. That rules out feedparser, whose
lenient mode leaves `&amp;` in ids, and lxml's recovery on its own, which drops every named entity after an error.
"""

import re
from html import escape
from html.entities import html5

_CDATA_OR_COMMENT = re.compile(r"<!(?:\[CDATA\[(.*?)(?:\]\]>|\Z)|--.*?(?:-->|\Z))", re.DOTALL)
_PROSE = re.compile(
    r"(<(title|description|summary|content|content:encoded)(?:\s[^<>]*+)?(?<!/)>)"
    # Only text that has a `<` of its own.
    r"(?=[^<]*+<(?!/(?:\2|item|entry)\s*>))"
    r"((?:[^<]++|<(?!/(?:\2|item|entry)\s*>))*+)"
)
_TAG = re.compile(r"</?[A-Za-z][^<>]*+>")
_STRAY_BRACKET = re.compile(r"<(?![/?]?[^\W\d][\w:.-]*+(?:/?>|\s[^<>]*+>))")
_ODD_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|#[0-9]++|#x[0-9A-Fa-f]++);)(\w++;)?")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def sanitize_feed(markup: str) -> str:
    markup = _CDATA_OR_COMMENT.sub(lambda found: escape(found[1] or "", quote=False), markup)
    markup = _PROSE.sub(_html_as_text, markup)
    markup = _STRAY_BRACKET.sub("&lt;", _CONTROLS.sub("", markup))
    if "&" not in markup:
        return markup
    markup = _ODD_AMPERSAND.sub(lambda found: escape(html5.get(found[1], found[0])), markup)
    for name, number in (("&amp;", "&#38;"), ("&lt;", "&#60;"), ("&gt;", "&#62;"), ("&quot;", "&#34;")):
        markup = markup.replace(name, number)
    return markup


def _html_as_text(found: re.Match[str]) -> str:
    """HTML that was pasted in unescaped is often unbalanced, too."""
    opening, _, inner = found.groups()
    return opening + escape(inner, quote=False) if _TAG.search(inner) else found[0]
