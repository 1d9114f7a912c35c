"""A kernel card as HTML. Raw HTML stays text, and nothing makes the reader's browser call elsewhere."""

import re
from collections import Counter
from collections.abc import Container
from itertools import pairwise
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from hubkernels.release.card import path_of, split_front_matter
from hubkernels.release.layout import CARD_FILE

_ALERT = re.compile(r"^> \[!(NOTE|TIP|IMPORTANT|WARNING|CAUTION)\][ \t]*$", re.MULTILINE)


def render_card(text: str, files: Container[str], files_url: str) -> Markup:
    """Links and images that name one of the revision's `files` lead to it, under `files_url`."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    _, body = split_front_matter(text)
    blocks = markdown.parse(_ALERT.sub(lambda alert: f"> **{alert[1].title()}:**", body))
    _name_headings(blocks)
    for token in (child for block in blocks for child in block.children or ()):
        if attribute := {"image": "src", "link_open": "href"}.get(token.type):
            address = str(token.attrs[attribute])
            path = path_of(address)
            if token.type == "link_open" and "#" in address and (address[0] == "#" or path == CARD_FILE):
                token.attrs[attribute] = "#" + unquote(address.partition("#")[2]).lower()
            elif path and path in files:
                token.attrs[attribute] = files_url + quote(path)
            elif token.type == "image":
                token.type = "text"  # Its description.
    html = markdown.renderer.render(blocks, markdown.options, {})
    # A style can give a width to an element in a cell, and not to the cell. The card's own tags are escaped.
    html = re.sub(r"<t[dh]\b[^>]*>", r'\g<0><span class="cell">', html)
    return Markup(re.sub(r"</t[dh]>", r"</span>\g<0>", html))


def _name_headings(blocks: list[Token]) -> None:
    """Gives each heading the id that the Hub and GitHub give it, so that `[x](#usage)` finds it."""
    counts: Counter[str] = Counter()
    for opening, content in pairwise(blocks):
        if opening.type == "heading_open":
            words = [each.content for each in content.children or () if each.type in ("text", "code_inline")]
            name = re.sub(r"[^\w -]", "", "".join(words).lower()).replace(" ", "-")
            opening.attrs["id"] = f"{name}-{counts[name]}" if counts[name] else name
            counts[name] += 1
