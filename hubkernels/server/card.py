"""A kernel card as HTML. Raw HTML stays text, and nothing makes the reader's browser call elsewhere."""

import re
from collections.abc import Container
from urllib.parse import quote

from markdown_it import MarkdownIt
from markupsafe import Markup

from hubkernels.release.card import path_of, split_front_matter

_ALERT = re.compile(r"^> \[!(NOTE|TIP|IMPORTANT|WARNING|CAUTION)\][ \t]*$", re.MULTILINE)


def render_card(text: str, files: Container[str], files_url: str) -> Markup:
    """Links and images that name one of the revision's `files` lead to it, under `files_url`."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    _, body = split_front_matter(text)
    blocks = markdown.parse(_ALERT.sub(lambda alert: f"> **{alert[1].title()}:**", body))
    for token in (child for block in blocks for child in block.children or ()):
        if attribute := {"image": "src", "link_open": "href"}.get(token.type):
            path = path_of(str(token.attrs[attribute]))
            if path and path in files:
                token.attrs[attribute] = files_url + quote(path)
            elif token.type == "image":
                token.type = "text"  # Its description.
    html = markdown.renderer.render(blocks, markdown.options, {})
    # A style can give a width to an element in a cell, and not to the cell. The card's own tags are escaped.
    html = re.sub(r"<t[dh]\b[^>]*>", r'\g<0><span class="cell">', html)
    return Markup(re.sub(r"</t[dh]>", r"</span>\g<0>", html))
