"""The live viewer, in a real browser."""

import io
import re
import shutil
import signal
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import trimesh
from PIL import Image
from playwright.sync_api import sync_playwright

VIEW = {"x": 0, "y": 0, "width": 400, "height": 600}
SLOW_ANIMATION = "window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 100)"


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--enable-unsafe-swiftshader"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        page.set_viewport_size({"width": 720, "height": 600})
        page.set_default_timeout(300_000)
        page.add_init_script(SLOW_ANIMATION)  # it draws on the CPU here
        yield page


def see(page, test):
    """Wait until the scene, as red, green and blue planes in 0..255, passes a test."""
    for _ in range(240):
        if test(*np.asarray(Image.open(io.BytesIO(page.screenshot(clip=VIEW))).convert("RGB"), int).transpose(2, 0, 1)):
            return
        page.wait_for_timeout(250)
    pytest.fail("The viewer never showed what was expected.")


def choose(page, output):
    page.get_by_label("Output type").click()
    page.get_by_role("option", name=output, exact=True).click()


def glaze(red, green, blue):
    return ((green > red + 30) & (blue > red + 30)).mean() > 0.01 and (red > 250).mean() > 0.5


def clay(red, green, blue):
    return ((red > blue + 10) & (red < 225)).mean() > 0.03 and not glaze(red, green, blue)


def listens_on(process):
    sockets = psutil.Process(process.child.pid).net_connections()
    return {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}


def test_watching_and_exporting_leave_training_unchanged(page, launch, capture, small, trained, tmp_path):
    run = tmp_path / "teapot/adele/run"
    options = ["--output-dir", tmp_path, "--timestamp=run", "--viewer.quit-on-train-completion=False"]
    process = launch("ns-train", "adele", "--data", capture, *small, *options, "--start-paused=True")
    requests = []
    page.route(re.compile("^http"), lambda route: (requests.append(route.request.url), route.continue_()))
    page.goto(process.viewer_url())
    assert listens_on(process) == {"127.0.0.1"}
    page.get_by_text(re.compile(r"Resolution: \d+x512px")).wait_for()

    page.get_by_role("button", name="Resume Training").click()
    for output in "volumetric", "wireframe", "rgb":
        choose(page, output)
        page.mouse.move(50, 550)
        page.mouse.down()
        page.mouse.move(80, 550, steps=5)
        page.mouse.up()
    process.wait_until(lambda: "Press Ctrl-C" in process.output)
    page.get_by_text("Step: 300").wait_for()
    assert (run / "mesh.ply").read_bytes() == (trained / "mesh.ply").read_bytes()

    see(page, glaze)
    choose(page, "clay")
    see(page, clay)
    for name, colour in {
        "mesh": lambda red, green, blue: (blue > red + 30).mean() > 0.03,
        "grid points": lambda red, green, blue: (red > green + 50).mean() > 0.003,
        "region": lambda red, green, blue: ((green > red + 40) & (green > blue + 30)).mean() > 0.001,
    }.items():
        page.get_by_label(f"Show {name}").click()
        see(page, colour)
        page.get_by_label(f"Show {name}").click()
        see(page, lambda *planes, colour=colour: clay(*planes) and not colour(*planes))
    for output, look in {
        "normals": lambda red, green, blue: (abs(red + green + blue - 383) < 9).mean() > 0.5,
        "volumetric": glaze,
        "depth": lambda red, green, blue: (red > green + 50).mean() > 0.5,
    }.items():
        choose(page, output)
        see(page, look)

    page.get_by_role("button", name="Export mesh").click()
    process.wait_until(lambda: re.search("Export: (done|failed)", process.output))
    assert trimesh.load(next(run.glob("exports/*/mesh.ply"))).is_watertight
    assert {urlsplit(url).hostname for url in requests} == {"127.0.0.1"}
    process.child.send_signal(signal.SIGINT)
    process.finish()


def test_ns_viewer_shows_a_moved_run_to_its_own_page_only(page, launch, copy_run):
    process = launch("ns-viewer", "--load-config", copy_run() / "config.yml")
    url = process.viewer_url()
    assert listens_on(process) == {"127.0.0.1"}
    page.goto(url)
    see(page, glaze)

    def status(path, **headers):
        connection = HTTPConnection(urlsplit(url).netloc)
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status

    assert status("/index.html") == 200
    assert (
        status("/../package.json") == status("/", Origin="http://other.test") == status("/", Host="other.test") == 403
    )
    process.child.send_signal(signal.SIGINT)
    process.finish()
