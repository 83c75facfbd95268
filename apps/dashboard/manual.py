"""The manual: the Markdown pages that `docs/README.md` lists, rendered for the site."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from django.conf import settings
from django.templatetags.static import static
from django.urls import reverse
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin

DOCS: Path = settings.BASE_DIR / "docs"
CONTENTS = DOCS / "README.md"

_markdown = MarkdownIt("commonmark", {"html": False}).enable("table").use(anchors_plugin, max_level=4)
# Tables and code scroll sideways on a small screen, so the keyboard must be able to reach them.
_markdown.add_render_rule("table_open", lambda *_: '<div class="table-responsive" tabindex="0"><table class="table">')
_markdown.add_render_rule("table_close", lambda *_: "</table></div>")


class ManualLink(NamedTuple):
    title: str
    url: str


@dataclass(frozen=True)
class ManualPage:
    title: str
    headings: list[ManualLink]
    html: SafeString


@cache
def contents() -> dict[str, dict[Path, ManualLink]]:
    """The pages under each heading of the contents page."""
    sections: dict[str, dict[Path, ManualLink]] = {}
    tokens = _parse(CONTENTS)
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open" and opening.tag == "h2":
            section = sections[inline.content] = {}
        for link, text in pairwise(inline.children or []):
            if link.type == "link_open":
                file = (DOCS / str(link.attrs["href"])).resolve()
                section[file] = ManualLink(text.content, _url_of(file))
    return sections


def find(name: str) -> ManualPage | None:
    """The page of this name, such as `guides/editor`. No file but those in the contents is ever read."""
    files = [CONTENTS, *(file for section in contents().values() for file in section)]
    return next((_render(file) for file in files if _name_of(file) == name), None)


@cache
def _render(file: Path) -> ManualPage:
    tokens = _parse(file)
    headings = []
    for token, following in pairwise(tokens):
        if token.type == "heading_open" and token.tag in ("h1", "h2"):
            title = "".join(child.content for child in following.children or [])
            headings.append(ManualLink(title, f"#{token.attrs['id']}"))
        # The Content-Security-Policy allows no inline style, which is how a column is aligned.
        if token.attrs.pop("style", "") == "text-align:right":
            token.attrSet("class", "text-end")
        for child in token.children or []:
            _point_at_site(child, file)
    html = _markdown.renderer.render(tokens, _markdown.options, {}).replace("<pre>", '<pre class="data" tabindex="0">')
    return ManualPage(headings[0].title, headings[1:], mark_safe(html))


def _parse(file: Path) -> list[Token]:
    return _markdown.parse(file.read_text(encoding="utf-8"))


def _point_at_site(token: Token, file: Path) -> None:
    """Pages name each other, and their images, by file."""
    if token.type == "image":
        token.attrSet("src", static(f"manual/{Path(str(token.attrs['src'])).name}"))
    elif token.type == "link_open":
        target = urlsplit(str(token.attrs["href"]))
        if target.path and not target.scheme:
            token.attrSet("href", target._replace(path=_url_of((file.parent / target.path).resolve())).geturl())


def _url_of(file: Path) -> str:
    return reverse("dashboard:manual") + _name_of(file)


def _name_of(file: Path) -> str:
    if file == CONTENTS:
        return ""
    if file.is_relative_to(DOCS):
        return file.relative_to(DOCS).with_suffix("").as_posix()
    # The changelog stands beside the folder.
    return file.stem.lower()
