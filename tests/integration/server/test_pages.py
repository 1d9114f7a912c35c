import json
from html.parser import HTMLParser

import pytest

from hubkernels.server import limits

MARKUP = "<img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.tags, self.links, self.text = set(), set(), ""
        self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links |= {value for name, value in attributes if name in ("href", "src")}

    def handle_data(self, data):
        self.text += data


def test_the_pages_show_repos_cards_and_variants(hub, http, release):
    assert "no kernels" in http.get("/").text
    for version in (2, 10):
        hub.upload("org/op", release(version, ["torch-cuda"], archs=["8.0", "9.0"]), branch=f"v{version}")
    hub.upload("org/op", {"README.md": b"---\nlicense: mit\n---\n# Tenth\n"}, branch="v10")
    hub.upload("org/op", {"a": b""}, branch="staging/x")
    assert "/kernels/org/op" in Page(http.get("/")).links
    page = Page(http.get("/kernels/org/op"))
    assert (
        all(text in page.text for text in ("Tenth", "torch-cuda", "8.0, 9.0")) and "license" not in page.text
    )
    assert {http.get(link, follow_redirects=True).status_code for link in page.links} == {200}


def test_what_publishers_wrote_stays_text(hub, http):
    card = f"<script>alert(1)</script>\n\n{MARKUP} [a](javascript:alert(1)) ![b](/tracker)"
    metadata = json.dumps({"backend": {"archs": [MARKUP]}}).encode()
    hub.upload("org/op", {"README.md": card.encode(), f"build/{MARKUP}/metadata.json": metadata})
    where = {"repo_id": "org/op", "repo_type": "kernel", "revision": "v1"}
    hub.api.upload_file(
        path_or_fileobj=MARKUP.encode(), path_in_repo="a.html", commit_message=MARKUP, **where
    )
    page = Page(http.get("/kernels/org/op"))
    assert page.text.count(MARKUP) == 4 and not page.tags & {"script", "img"}
    assert all(link.startswith("/") for link in page.links)
    error = Page(http.get(f"/kernels/org/op/tree/{MARKUP}", headers={"Accept": "text/html"}))
    assert MARKUP in error.text and "img" not in error.tags
    raw = http.get("/kernels/org/op/resolve/v1/a.html").headers
    assert (raw["content-type"], raw["x-content-type-options"]) == ("application/octet-stream", "nosniff")


def test_a_card_shows_its_own_images_and_links_to_its_own_files(hub, http):
    card = b"![plot](./benchmark/plot.svg) [report](<benchmark/a b.json>)"
    hub.upload("org/op", {"README.md": card, "benchmark/plot.svg": b"<svg/>", "benchmark/a b.json": b"{}"})
    page = Page(http.get("/kernels/org/op"))
    report, plot = (http.get(link) for link in sorted(page.links) if "/resolve/" in link)
    assert "img" in page.tags and (report.text, plot.headers["content-type"]) == ("{}", "image/svg+xml")
    assert plot.headers["content-security-policy"].startswith("sandbox;")


def test_odd_files_do_not_break_a_page(hub, http):
    odd = [
        b"",
        b"\xff",
        b"[" * 100_000,
        b"[]",
        b'{"backend": {"archs": [1]}}',
        b'{"backend": {"archs": ["\\ud800"]}}',
    ]
    files = {f"build/{number}/metadata.json": content for number, content in enumerate(odd)}
    card = b"\xef\xbb\xbf---\r\nlicense: mit\r\n---\r\n# Title\r\n" + b"long " * limits.SHOWN_BYTES
    hub.upload("org/op", {**files, "README.md": card})
    page = http.get("/kernels/org/op").text
    assert ">Title</h1>" in page and "too long to show" in page and "license" not in page


def test_signing_in_asks_the_browser_for_a_token(hub, http):
    assert http.get("/sign-in", auth=("me", "wrong")).headers["WWW-Authenticate"].startswith("Basic")
    assert "Signed in as owner" in http.get("/sign-in", auth=("me", hub.token), follow_redirects=True).text


@pytest.mark.parametrize("following", ["//elsewhere", "/\\elsewhere", "https://elsewhere", "/\t/elsewhere"])
def test_signing_in_leads_only_to_this_hubs_pages(hub, http, following):
    form = {"token": hub.token, "next": following}
    assert http.post("/sign-in", data=form).headers["location"] == "/"
    assert http.post("/sign-in", data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
