"""The hub's pages as a visitor meets them, in Chromium at the width of a phone."""

import json
import re
import shutil

import pytest
from support.hub import hub_in_thread
from support.releases import REPO, client_of, contents, release, text

import hubkernels

sync_api = pytest.importorskip("playwright.sync_api")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]

WIDTH, HEIGHT = 390, 844
VARIANTS = ["torch-universal", *(f"torch-stable-abi210-cu{cuda}-x86_64-linux" for cuda in (126, 128, 130))]


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as driver:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


@pytest.fixture
def page(browser, hub, tmp_path):
    context = browser.new_context(base_url=hub.direct_url, viewport={"width": WIDTH, "height": HEIGHT})
    with context, client_of(hub.url, tmp_path / "kernels", hub.token):
        yield context.new_page()


def publish(hub, mark, variants=VARIANTS[:1], **options):
    source = f'"""Release {mark}."""\nMARK = {mark}'
    return release(hub, source, variants, archs=["7.5", "8.0", "9.0+PTX"], **options)


def words(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    return " ".join(page.locator("body").inner_text().split())


def run_example(page):
    [example] = page.locator("pre", has_text="get_kernel(").all_inner_texts()
    scope = {"help": id}
    exec(example, scope)
    return scope["kernel"].MARK


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in").click()


@pytest.mark.parametrize("width", [WIDTH, 1280])
def test_which_gpus_has_one_readable_answer_on_the_first_screen(hub, page, width):
    publish(hub, 1, VARIANTS)
    page.set_viewport_size({"width": width, "height": HEIGHT})
    page.goto(f"/kernels/{REPO}")
    assert words(page).count("H100") == 1
    answer = page.locator("li", has_text="H100").bounding_box()
    assert answer["y"] + answer["height"] < HEIGHT / 2 and answer["width"] > 0.75 * width
    assert max(row.bounding_box()["height"] for row in page.locator("article tr").all()) < 72


def test_each_pages_example_loads_the_revision_that_it_shows(hub, page):
    old = publish(hub, 1).commit
    publish(hub, 2)
    publish(hub, 3, pr=True)
    hub.api.create_tag(REPO, repo_type="kernel", tag="first", revision=old)
    for address, mark in {"": 2, f"/commit/{old}": 1, "/tree/first": 1, "/discussions/1": 3}.items():
        page.goto(f"/kernels/{REPO}{address}")
        assert run_example(page) == mark
    hub.upload(REPO, {"README.md": b"An author's card with no example."})
    page.goto(f"/kernels/{REPO}")
    assert run_example(page) == 2


def test_a_rollback_is_marked_near_the_top_and_older_commits_are_reachable(hub, page, monkeypatch):
    monkeypatch.setattr("hubkernels.server.pages._COMMITS_ON_A_PAGE", 4)
    oldest, good, bad = (publish(hub, mark).commit for mark in (1, 2, 3))
    live = hubkernels.rollback(REPO).commit
    page.goto(f"/kernels/{REPO}")
    rows = page.get_by_role("list", name="Commits").get_by_role("listitem").all()
    marked = [row.inner_text().split()[:2] for row in rows]
    assert marked == [[live[:10], "live"], [bad[:10], "withdrawn"], [good[:10], "restored"]]
    assert rows[-1].bounding_box()["y"] < HEIGHT
    page.get_by_role("link", name=bad[:10]).click()
    assert "A rollback withdrew this commit" in words(page)
    page.get_by_role("link", name="what users of v1 get now").click()
    page.get_by_role("link", name="All commits").click()
    assert oldest[:10] in words(page) and "initial commit" not in words(page)
    page.get_by_role("link", name="Older commits").click()
    assert "initial commit" in words(page)


def test_a_private_repo_says_what_each_visitor_should_do(hub, page):
    publish(hub, 1, private=True)
    right = hubkernels.create_token(hub.directory, "reader", organizations=["org"])
    other = hubkernels.create_token(hub.directory, "stranger", organizations=["other"])
    address = f"{hub.direct_url}/kernels/{REPO}/tree/v1"
    page.goto(address)
    page.get_by_role("link", name="sign in to see it").click()
    sign_in(page, "hf_wrong")
    assert "does not know that token" in words(page) and "hf_wrong" not in page.content()
    sign_in(page, other)
    assert page.url == address and "Your token, stranger, is only for other" in words(page)
    page.get_by_role("link", name="sign in with a token for org").click()
    sign_in(page, f" {right} ")
    assert page.url == address and "export HF_TOKEN=" in words(page)

    [cookie] = page.context.cookies()
    assert right not in cookie["value"] + page.content() and cookie["httpOnly"]
    assert page.request.post(f"/api/kernels/{REPO}/branch/new").status == 401
    assert page.request.get(f"/api/kernels/{REPO}/xet-write-token/v1").status == 403
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("link", name="sign in to see it").wait_for()
    page.context.add_cookies([cookie])
    assert page.goto(address).status == 401

    page.get_by_role("link", name="sign in to see it").click()
    sign_in(page, right)
    hubkernels.revoke_token(hub.directory, "reader")
    page.reload()
    assert "does not know your token, or it was revoked" in words(page)


def test_back_after_signing_out_brings_no_private_page(hub, page):
    publish(hub, 1, private=True)
    page.goto("/sign-in")
    sign_in(page, hubkernels.create_token(hub.directory, "reader"))
    page.get_by_role("link", name=REPO).click()
    assert "Release 1." in words(page)
    page.get_by_role("link", name="All commits").click()
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("link", name="sign in to see it").wait_for()
    while page.url != f"{hub.direct_url}/":
        page.go_back()
        assert "Signed in as" not in words(page) and "Release" not in words(page)


def test_no_address_is_a_dead_end(hub, page):
    publish(hub, 1)
    home = f"/kernels/{REPO}"
    for address in [f"/{REPO}", f"/{REPO}/", f"{home}/", f"{home}/tree/v1/", f"/{REPO}/tree/v1"]:
        assert page.goto(address).status == 200 and "Release 1." in words(page)
    for address in ["/kernels", "/kernels/", "/org", "/kernels/org/"]:
        assert page.goto(address).status == 200 and REPO in words(page)
    for address in [f"{home}/tree/v9", f"{home}/discussions/7", f"{home}/blob/v1/x", f"{home}/commit/0"]:
        assert page.goto(address).status == 404
        assert page.get_by_role("link", name=REPO).get_attribute("href") == home
    for address in ["/nope", "/org/nope", "/kernels/org/" + "long" * 40]:
        assert page.goto(address).status in (401, 404) and "Not found" in words(page)
        assert page.get_by_role("link", name="All kernels").get_attribute("href") == "/"


def test_pull_requests_show_their_state_and_a_merge_updates_main(hub, http, page):
    publish(hub, 1)
    for _ in range(9):
        hub.api.upload_file(
            path_or_fileobj=b"",
            path_in_repo="notes",
            repo_id=REPO,
            repo_type="kernel",
            revision="v1",
            commit_message="Add notes",
            create_pr=True,
        )
    publish(hub, 2, pr=True)
    page.goto(f"/kernels/{REPO}/discussions/10")
    assert "open Pull request #10: Release tiny-op on v1. It is not in v1 yet" in words(page)

    http.post(f"/api/kernels/{REPO}/discussions/10/merge").raise_for_status()
    page.reload()
    assert "It was merged into v1" in words(page)
    page.get_by_text("Pull requests (0 open of 10)").click()
    assert re.findall(r"#(\d+) [^#]*?(merged|outdated)", words(page))[:10] == [
        ("10", "merged"),
        *((str(number), "outdated") for number in range(9, 0, -1)),
    ]
    page.get_by_role("link", name="main").click()
    assert "Release 2." in words(page)
    record = json.loads(text(hub, "hubkernels.json", "main"))
    assert f"git:{contents(hub, 'main')['README.md']}" in record["files"]["README.md"]
    publish(hub, 3)
    assert "Release 3." in text(hub, "README.md", "main")

    hub.upload(REPO, {"README.md": b"Mine."}, branch="main")
    publish(hub, 4, pr=True)
    http.post(f"/api/kernels/{REPO}/discussions/11/merge").raise_for_status()
    assert text(hub, "README.md", "main") == "Mine."


def status(page, number):
    page.goto(f"/kernels/{REPO}/discussions/{number}")
    return " ".join(page.get_by_role("status").inner_text().split())


def test_a_pull_request_that_was_accepted_by_publishing_says_so(hub, page):
    publish(hub, 1, pr=True)
    publish(hub, 1)
    assert re.match("published .* published on v1, so", status(page, 1))
    publish(hub, 2, pr=True, id="_two", provenance={"kernel": {"commit": "a" * 40, "dirty": False}})
    publish(hub, 3, pr=True)
    publish(hub, 2, id="_two", provenance={"kernel": {"commit": "b" * 40, "dirty": False}})
    hubkernels.rollback(REPO)
    assert re.match("published .* on v1, and later withdrawn", status(page, 2))
    assert re.match("outdated .* Publish it again", status(page, 3))


def test_a_pull_request_for_a_new_version_says_that_publish_must_make_it(hub, http, page):
    publish(hub, 1)
    publish(hub, 2, version=2, pr=True)
    assert re.match("open .* v2 does not exist yet.* hubkernels publish", status(page, 1))
    http.post(f"/api/kernels/{REPO}/discussions/1/merge").raise_for_status()
    assert re.match("merged .* into main. v2 does not exist yet.* hubkernels publish", status(page, 1))
    publish(hub, 2, version=2)
    assert status(page, 1).endswith("It was merged into main.")


@pytest.mark.parametrize("only", ["torch-universal", "*cu128*"])
def test_a_partial_mirror_shows_only_the_variants_that_it_has(hub, page, tmp_path, only):
    publish(hub, 1, VARIANTS)
    assert "any torch, on a slow path" in text(hub, "README.md")
    hubkernels.mirror(REPO, tmp_path / "mirror", only=[only])
    with hub_in_thread(tmp_path / "mirror") as mirror:
        page.goto(f"{mirror.direct_url}/kernels/{REPO}")
        shown = words(page)
    assert shown.count("Where it runs") == 1 and "has 1 of the release's 4 variants" in shown
    assert "12.6" not in shown and "cu130" not in shown
    answer = (shown.count("slow path"), shown.count("H100"), "NVIDIA" in shown)
    assert answer == ((1, 0, False) if only == "torch-universal" else (0, 1, True))


def test_a_cards_links_to_its_own_headings_lead_there(hub, page):
    publish(hub, 1)
    links = {"#usage": "Usage", "README.md#usage-1": "Usage!", "#Größe-of-x_y": "Größe of x_y"}
    links["#where-it-runs"] = "Where it runs"
    card = " ".join(f"[link]({address})" for address in links) + "\n# Usage\n# *Usage*!\n## Größe of `x_y`"
    hub.upload(REPO, {"README.md": card.encode()})
    page.goto(f"/kernels/{REPO}")
    for number, heading in enumerate(links.values()):
        page.get_by_role("link", name="link").nth(number).click()
        assert page.locator(":target").inner_text() == heading


def test_a_hub_with_only_private_repos_suggests_signing_in(hub, page):
    page.goto("/")
    empty = words(page)
    publish(hub, 1, private=True)
    page.reload()
    assert words(page) == empty and "no public kernels" in empty
    page.get_by_role("link", name="Sign in to see private kernels").click()
    sign_in(page, hubkernels.create_token(hub.directory, "reader"))
    assert REPO in words(page) and "Sign in" not in words(page)
