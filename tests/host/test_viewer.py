"""The live viewer, in a real browser."""

import io
import json
import re
import shlex
import shutil
import signal
import socket
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import trimesh
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from adele_ns.errors import AdeleError
from adele_ns.host.run import open_run
from adele_ns.sources import inputs
from adele_ns.sources.masking import write_mask
from adele_ns.utils.progress import counted

TRAINING_CONTROLS = re.compile("(Pause|Resume) Training|Train (Util|Speed)")
VIEW = {"x": 0, "y": 0, "width": 400, "height": 600}
FITS = "(text) => text.scrollWidth <= text.clientWidth && text.scrollHeight < text.closest('[role=alert]').clientHeight"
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


@pytest.fixture
def port():
    """A page keeps trying its address after the end, and must not find another run's viewer there."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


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


def button(page, name):
    return page.get_by_role("button", name=name)


def fill(page, label, text, place=0):
    field = page.locator(f"div:has(label:text-is('{label}')):has(input)").last.locator("input").nth(place)
    field.fill(text)
    field.evaluate("() => new Promise((done) => setTimeout(done, 120))")  # viser drops an edit that another follows


def last_words(page):
    """What is left on the page once its server has gone."""
    page.get_by_role("tab").first.wait_for(state="detached")
    words = page.locator(".mantine-Notification-description").filter(has_text=re.compile(r"\w"))
    page.wait_for_function(FITS, arg=words.element_handle())
    expect(page.get_by_text("Connecting...")).to_have_count(0)
    return words.inner_text()


def listens_on(process):
    sockets = psutil.Process(process.child.pid).net_connections()
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


def test_the_page_shows_the_stage_the_cameras_and_the_subject_before_training_and_then_a_failure(
    page, port, call, capture, tmp_path, monkeypatch, capsys
):
    photos = shutil.copytree(capture, tmp_path / "photos")
    for path in photos.glob("images/*"):
        Image.open(path).convert("RGB").save(path)
    failure = "Cannot read <b>{1 + 1}</b> ![a](b.png) *c*\nand " + "long/" * 30

    class Masker:
        def __init__(self, *_):
            page.goto(re.search(r"Viewer: (\S+)", capsys.readouterr().out)[1])
            page.get_by_text("Finding the subject").wait_for()
            see(page, lambda red, green, blue: 0.002 < (red[:500] > 90).mean() < 0.2)
            expect(page.get_by_alt_text("The subject")).to_have_count(0)

        def write_all(self, shots, _):
            for index in counted("Finding the subject", len(shots)):
                write_mask(shots[index], Image.open(capture / "images" / shots[index].photo.name).getchannel("A"))
                if index == 9:
                    page.get_by_text(re.compile(rf"9 of {len(shots)}\s.* elapsed, about .* left")).wait_for()

    def reconcile(*_):
        page.get_by_text("Comparing the masks in 3D").wait_for()
        sheet = np.asarray(Image.open(io.BytesIO(page.get_by_alt_text("The subject").screenshot())).convert("L"))
        assert 0.03 < (sheet > 80).mean() < 0.5
        raise AdeleError(failure)

    monkeypatch.setattr(inputs, "Masker", Masker)
    monkeypatch.setattr(inputs, "reconcile", reconcile)
    with pytest.raises(SystemExit, match="Cannot read"):
        call("ns-train", "adele", "--data", photos, "--viewer.websocket-port", port)
    assert last_words(page) == f"Error: {failure}"
    assert page.get_by_text("The run has failed").first.is_visible()


def test_a_pause_holds_and_watching_leaves_training_unchanged(page, port, launch, capture, small, trained, tmp_path):
    run = tmp_path / "teapot/adele/run"
    options = ["--output-dir", tmp_path, "--timestamp=run", "--viewer.quit-on-train-completion=False"]
    options.append("--start-paused=True")
    process = launch("ns-train", "adele", "--data", capture, *small, *options, f"--viewer.websocket-port={port}")
    requests = []
    page.route(re.compile("^http"), lambda route: (requests.append(route.request.url), route.continue_()))
    page.goto(process.viewer_url())
    assert listens_on(process) == {"127.0.0.1"}
    page.get_by_text(re.compile(r"Resolution: \d+x512px")).wait_for()
    page.get_by_text(re.compile(r"Training is paused\s*Step 0 of 300")).wait_for()

    button(page, "Resume Training").dblclick()
    page.get_by_text(re.compile(r"of 300\s.* left")).wait_for()
    button(page, "Pause Training").dblclick(delay=50)
    paused = page.locator("div:has(> b:text('Training is paused'))")
    words = paused.inner_text()
    choose(page, "clay")
    see(page, clay)
    page.reload()
    see(page, clay)
    assert paused.inner_text() == words and not button(page, "Pause Training").is_visible()

    button(page, "Resume Training").click()
    for output in "volumetric", "wireframe", "rgb":
        choose(page, output)
        page.mouse.move(50, 550)
        page.mouse.down()
        page.mouse.move(80, 550, steps=5)
        page.mouse.up()
    process.wait_until(lambda: "Press Ctrl-C" in process.output)
    finished = page.locator("div:has(> b:text('The run has finished'))").inner_text()
    assert "300 of 300" in finished and str(run / "mesh.ply") in finished
    expect(page.get_by_text(TRAINING_CONTROLS)).to_have_count(0)
    assert (run / "mesh.ply").read_bytes() == (trained / "mesh.ply").read_bytes()

    see(page, glaze)
    choose(page, "clay")
    see(page, clay)
    for name, colour in {
        "mesh": lambda red, green, blue: (blue > red + 5).mean() > 0.03,
        "grid points": lambda red, green, blue: (red > green + 50).mean() > 0.003 and clay(red, green, blue),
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

    assert {urlsplit(url).hostname for url in requests} == {"127.0.0.1"}
    process.child.send_signal(signal.SIGINT)
    process.finish()


def test_a_cropped_export_outlasts_the_run_whose_end_stays_on_the_page(page, port, launch, copy_run, trained):
    run = copy_run(9)
    config = run / "config.yml"
    text = config.read_text().replace("start_paused: false", "start_paused: true")
    config.write_text(text.replace("websocket_port: null", f"websocket_port: {port}"))
    saved = open_run(config)
    low, high = (corner.numpy() for corner in saved.reconstruction.mesh().vertices.aminmax(dim=0))
    centre, sides = ((low + high) / 2).round(2), ((high - low) * [0.3, 0.4, 2]).round(2)
    process = launch("ns-train", "adele", "--load-config", config)
    page.goto(process.viewer_url())

    page.get_by_label("Enable").last.click()
    for name, values in {"Crop center": centre, "Crop scale": sides}.items():
        for axis, value in enumerate(values):
            fill(page, name, f"{value:.2f}", axis)
    see(page, lambda red, green, blue: ((red > green + 150) & (blue > green + 150)).mean() > 0.001)

    page.get_by_role("tab", name="Export").click()
    fill(page, "Height", "<b>{tall}</b>")
    button(page, "Export mesh").click()
    page.get_by_text(re.compile(r"Export failed.*<b>\{tall\}</b>")).wait_for()
    fill(page, "Height", "168mm")
    for name in "PLY", "GLB", "STL":
        page.get_by_label(name, exact=True).click()
    with page.expect_download() as download:
        button(page, "Export mesh").dblclick()
        page.get_by_text("Export under way").wait_for()
        button(page, "Resume Training").click()
    assert process.finish().count("Export under way") == 1
    assert (run / "mesh.ply").read_bytes() == (trained / "mesh.ply").read_bytes()
    words = last_words(page)
    assert str(run / "mesh.ply") in words and shlex.join(["ns-viewer", "--load-config", str(config)]) in words
    assert page.get_by_text("The run has finished").first.is_visible()

    (file,) = run.glob("exports/*/mesh.*")
    assert download.value.suggested_filename == file.name == "mesh.stl"
    assert Path(download.value.path()).read_bytes() == file.read_bytes()
    mesh = trimesh.load(file)
    assert mesh.is_volume and mesh.bounds[:, 2] == pytest.approx([0, 168], abs=0.01)
    to_file = json.loads(file.with_name("report.json").read_text())["files"][file.name]["input_to_file"]
    mesh.apply_transform(np.linalg.inv(to_file @ saved.model_to_input.numpy()))
    assert mesh.bounds[:, :2] == pytest.approx(np.stack([centre - sides / 2, centre + sides / 2])[:, :2], abs=1e-4)


def test_ns_viewer_shows_a_moved_run_to_its_own_page_only(page, port, launch, copy_run, capture):
    run, photos = copy_run(), set(capture.rglob("*"))
    process = launch("ns-viewer", "--load-config", run / "config.yml", "--viewer.websocket-port", port)
    url = process.viewer_url()
    assert listens_on(process) == {"127.0.0.1"}
    page.goto(url)
    see(page, glaze)
    page.get_by_text("The run has finished").wait_for()
    expect(page.get_by_text(TRAINING_CONTROLS)).to_have_count(0)
    page.get_by_role("tab", name="Render").click()
    button(page, "Generate Command").first.click()
    page.get_by_text("ns-render camera-path").wait_for()
    assert list(run.glob("camera_paths/*.json")) and set(capture.rglob("*")) == photos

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
