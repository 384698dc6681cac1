"""The page, in Chromium, against the real service."""

import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from edge_reid.gallery import sightings
from tests.needs import require
from tests.station.serving import TOKEN, serving

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
PATIENCE = 120_000  # ms: a first match may have to compile
MARKUP = "<img src=x onerror=alert(1)> & co"


@pytest.fixture(scope="module")
def browser():
    program = require(shutil.which("chromium"), "chromium")
    expect.set_options(timeout=PATIENCE)
    rebound = "--host-resolver-rules=MAP rebound.test 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic", rebound]
        )


@contextmanager
def opened(browser, http, path="", device=PHONE):
    """A page that must raise no error, ask no other host, and fit the screen's width."""
    with browser.new_context(**device) as context:
        context.set_default_timeout(PATIENCE)
        page, faults, own = context.new_page(), [], (http.url, "blob:", "data:")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        page.goto(http.url + path)
        yield page
        assert page.evaluate("document.body.scrollWidth") <= page.viewport_size["width"]
        assert not faults


def press(page, name, role="button"):
    page.get_by_role(role, name=name).last.click()


def go_to(page, section):
    page.get_by_role("navigation").get_by_text(section).click()


def says(page, title):
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


def test_a_photo_is_recognised_and_a_stranger_named_then_removed(browser, blocks, photo):
    with serving(blocks) as http, opened(browser, http) as page:
        with page.expect_file_chooser() as chooser:
            press(page, "Take a photo")
        chooser.value.set_files(photo(1, 1))
        says(page, "block-1")
        expect(page.get_by_alt_text("enrolled photo")).not_to_have_js_property("naturalWidth", 0)
        press(page, "Texture")
        expect(page.get_by_text("Green agrees")).to_be_visible()

        page.set_input_files("#files", photo(8))
        says(page, "Unknown")
        press(page, "Show the nearest")
        expect(page.get_by_alt_text("enrolled photo")).to_be_visible()
        page.get_by_label("Name it").fill(MARKUP)
        page.keyboard.press("Enter")
        says(page, MARKUP)
        assert http("POST", "/api/match", photo(8, 1)).json["identity"] == MARKUP

        go_to(page, "Gallery")
        page.get_by_label("Search names").fill("& CO")
        expect(page.get_by_role("listitem")).to_have_count(1)
        press(page, MARKUP, "link")
        press(page, "Remove")
        assert MARKUP in http.names()
        press(page, "Remove")
        says(page, "Gallery")
        assert MARKUP not in http.names()


def test_a_near_miss_is_settled_behind_a_token(browser, blocks, photo):
    with serving(blocks, TOKEN) as http, opened(browser, http, "#/review") as page:
        page.get_by_label("Token").fill("wrong")
        press(page, "Unlock")
        expect(page.get_by_role("alert")).to_have_text("The token is wrong.")
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Unlock")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        with sightings.Sightings(blocks) as log:
            log.add("north", sightings.NEAR_MISS, score=0.2, crop=photo(2, 1).read_bytes())
        press(page, "Near miss", "link")
        press(page, "It is block-2")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        go_to(page, "Gallery")
        press(page, "block-2 1 photo", "link")
        expect(page.get_by_role("listitem").filter(has_text="north")).to_contain_text("block-2")


ATTEMPTS = """async ([gate, id]) => {
    const read = (path, options) => fetch(gate + path, options).then((r) => r.ok, () => false);
    const image = Object.assign(new Image(), { src: `${gate}api/photos/${id.cover}` });
    const body = await (await fetch(`${location.origin}/0.jpg`)).arrayBuffer();
    return [
        await image.decode().then(() => true, () => false),
        await read("api/identities"),
        await read(`api/identities/${id.id}`, { method: "DELETE" }),
        await read("api/enroll?identity=planted", { method: "POST", mode: "no-cors", body }),
    ];
}"""


def test_another_site_can_neither_read_nor_change_the_gallery(browser, blocks, photo):
    files = partial(SimpleHTTPRequestHandler, directory=photo(9).parent)
    with serving(blocks) as http, HTTPServer(("127.0.0.1", 0), files) as other:
        before = http("GET", "/api/identities").json["identities"]
        threading.Thread(target=other.serve_forever, daemon=True).start()
        with browser.new_page() as page:
            page.goto(f"http://127.0.0.1:{other.server_port}/")
            assert page.evaluate(ATTEMPTS, [http.url, before[0]]) == [False] * 4
            assert page.goto(f"http://rebound.test:{http.port}/api/identities").status == 403
        other.shutdown()
        assert http("GET", "/api/identities").json["identities"] == before


@pytest.mark.matrix
def test_a_phone_s_sideways_photo_of_a_scene_is_cropped_to_the_face(
    browser, blocks, photo, tmp_path
):
    scene = Image.open(photo(9)).resize((4000, 3000))
    scene.paste(Image.open(photo(3, 1)).resize((1600, 900)), (2000, 1500))
    exif = Image.Exif()
    exif[0x0112] = 6  # the orientation: to be turned clockwise
    scene.rotate(90, expand=True).save(file := tmp_path / "scene.jpg", quality=95, exif=exif)
    with serving(blocks) as http, opened(browser, http) as page:
        page.set_input_files("#camera", file)
        says(page, "Unknown")
        press(page, "Crop")
        page.get_by_label("Corner top left").drag_to(page.locator(".cropper canvas"), force=True)
        for key in ["ArrowLeft"] * 10 + ["ArrowUp"] * 20:
            page.get_by_label("Corner bottom right").press(key)
        press(page, "Match this")
        says(page, "block-3")


DROP = """(bytes) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "photo.jpg", { type: "image/jpeg" }));
    dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""


@pytest.mark.matrix
def test_on_a_desktop_a_photo_is_dropped_and_failures_are_explained(browser, blocks, photo):
    with serving(blocks, TOKEN) as http, opened(browser, http, f"#token={TOKEN}", {}) as page:
        expect(page).to_have_url(f"{http.url}#/identify")
        page.evaluate(DROP, list(b"no photo"))
        says(page, "No answer")
        page.context.set_offline(True)
        page.evaluate(DROP, list(photo(0, 1).read_bytes()))
        expect(page.get_by_role("main")).to_contain_text("No connection")
        page.context.set_offline(False)
        press(page, "Try again")
        says(page, "block-0")

        page.goto(f"{http.url}docs")
        page.get_by_text("POST /api/match").click()
        expect(page.get_by_text("The photo's bytes").first).to_be_visible()


@pytest.mark.matrix
def test_an_objection_is_overruled_only_on_purpose(browser, blocks, photo):
    with sightings.Sightings(blocks) as log:
        for block in (2, 3):
            log.add("north", sightings.NEAR_MISS, crop=photo(block, 1).read_bytes())
    with serving(blocks) as http, opened(browser, http, "#/review/1") as page:
        page.get_by_label("Name it").fill(name := "twin-" * 60)
        press(page, "Enrol")
        expect(page.get_by_role("dialog")).to_contain_text("already enrolled as 'block-2'")
        press(page, "Cancel")
        assert name not in http.names()
        page.get_by_role("button", name="Enrol", exact=True).click()
        press(page, "Enrol anyway")
        says(page, "Review")
        assert name in http.names()
        press(page, "Near miss", "link")
        press(page, "leave it unknown")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()

        go_to(page, "Gallery")
        press(page, "block-0", "link")
        press(page, "Rename")
        page.get_by_label("New name").fill("block-1")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("is taken")
        page.get_by_label("New name").fill(name * 2)
        page.keyboard.press("Enter")
        says(page, name * 2)
