"""The text that a reader sees in HTML."""

from collections.abc import Container

from lxml import etree

UNSEEN = frozenset({"script", "style", "template", "noscript", "title", "svg", "iframe", "textarea", "datalist"})
BLOCKS = frozenset(
    "address article aside blockquote br caption dd details dialog div dl dt fieldset figcaption figure footer form "  # noqa: SIM905
    "h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option p pre section summary table tr ul".split()
)
_SEPARATORS = dict.fromkeys(BLOCKS, "\0") | {"td": " ", "th": " "}


def html_to_text(html: str, *, with_urls: bool = False) -> str:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(html.encode(errors="replace"), parser) if html.strip() else None
    return "" if root is None else text_of(root, with_urls=with_urls, keeps_lines_of=("pre",))


def text_of(element: etree._Element, *, with_urls: bool = False, keeps_lines_of: Container[str] = ()) -> str:
    """The text that a reader sees, with a line for each block. It leaves out what is hidden inside the element.

    Inside the tags of `keeps_lines_of`, a line break in the source ends a line too.
    """
    if not len(element):
        return " ".join((element.text or "").split())
    # No parsed page holds a NUL, so it can mark the ends of lines.
    parts = []
    depth_in_kept = 0
    walk = etree.iterwalk(element, events=("start", "end"))
    for event, each in walk:
        parts.append(_SEPARATORS.get(each.tag, ""))
        if each.tag in keeps_lines_of:
            depth_in_kept += 1 if event == "start" else -1
        text = None
        if each is element:
            text = each.text if event == "start" else None
        elif event == "end":
            if with_urls and each.tag == "a" and not is_unseen(each):
                parts.append(_url_after(each))
            text = each.tail
        elif is_unseen(each):
            walk.skip_subtree()
        else:
            text = each.text
        if text:
            parts.append(text.replace("\n", "\0") if depth_in_kept else text)
    lines = (" ".join(line.split()) for line in "".join(parts).split("\0"))
    return "\n".join(filter(None, lines))


def _url_after(link: etree._Element) -> str:
    """Nothing for a link that stays on the page, or whose text is its URL."""
    url = link.get("href", "").strip()
    if not url or url.startswith("#") or (link.text or "").strip() == url.removeprefix("mailto:"):
        return ""
    return f" <{url}>"


def is_unseen(element: etree._Element) -> bool:
    if element.tag in UNSEEN or element.get("hidden") is not None:
        return True
    return "display:none" in element.get("style", "").replace(" ", "").lower()
