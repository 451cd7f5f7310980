"""Frames from videos that the tests film themselves: a mottled ball, at known angles."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

from adele_ns.capture import video as video_module
from adele_ns.capture.video import extract_frames
from adele_ns.capture.video_motion import Odometer, choose
from adele_ns.errors import AdeleError

NOISE = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32), (0, 0), 2)
MOTTLE = (128 + 50 * NOISE / NOISE.std()).clip(0, 255).astype(np.uint8)


def view(degrees, elevation=30, radius=0.3, turntable=True, width=240, height=180):
    """A ball on a floor, from one unit away. On a turntable, the floor stays still."""
    turn, tilt = np.radians(degrees), np.radians(elevation)
    x, y = np.meshgrid(np.arange(width) / width - 0.5, (np.arange(height) - height / 2) / width)
    eye = np.array([0, -np.cos(tilt), np.sin(tilt)])
    rays = np.stack([x, np.cos(tilt) - y * np.sin(tilt), -np.sin(tilt) - y * np.cos(tilt)], -1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    inside = (rays @ eye) ** 2 - 1 + radius**2
    ball = eye + rays * (-(rays @ eye) - np.sqrt(inside.clip(0)))[..., None]
    floor = eye + rays * ((eye[2] + radius) / (-rays[..., 2]).clip(0.25))[..., None]
    floor = (floor[..., 0] + 1j * floor[..., 1]) * np.exp(0 if turntable else 1j * turn) * 80
    u = np.where(inside > 0, (np.arctan2(ball[..., 1], ball[..., 0]) + turn) / np.pi * 128, floor.real)
    v = np.where(inside > 0, np.arcsin((ball[..., 2] / radius).clip(-1, 1)) / np.pi * 128, floor.imag)
    return cv2.remap(MOTTLE, np.float32(u % 256), np.float32(v % 256), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def film(path, frames, times=None, codec="libx264", sound=False, turn=None, mux=None, **settings):
    """`frames` are grey arrays or PyAV's frames, and `times` are in thirtieths of a second."""
    frames = [av.VideoFrame.from_ndarray(f, "gray") if isinstance(f, np.ndarray) else f for f in frames]
    with av.open(str(path), "w", options=mux or {}) as container:
        options = {"preset": "ultrafast", "crf": "14", "x265-params": "log-level=none"}
        stream = container.add_stream(codec, 30, options if codec == "libx265" else {"preset": "veryfast", "crf": "14"})
        for name, value in ({"width": frames[0].width, "height": frames[0].height} | settings).items():
            setattr(stream.codec_context, name, value)
        if turn:
            stream.set_display_rotation(*turn)
        if sound:
            audio = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            container.mux(audio.encode(silence) + audio.encode())
        for frame, time in zip(frames, range(len(frames)) if times is None else times, strict=True):
            frame.pts, frame.time_base = int(time), Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def views():
    return [view(degrees) for degrees in range(0, 24, 2)]


def first_frame(video):
    return np.asarray(Image.open(extract_frames([video], video.parent / "frames")[0]))


def measured(frames):
    odometer = Odometer()
    for frame in frames:
        odometer.add(frame)
    return odometer


def travelled(degrees):
    odometer = Odometer()
    odometer.degrees, odometer.sharpness = list(degrees), [1.0] * len(degrees)
    return odometer


@pytest.mark.parametrize("turntable", [True, False])
@pytest.mark.parametrize(("elevation", "radius"), [(15, 0.3), (45, 0.12), (80, 0.3)])
def test_travel_is_about_the_angle_round_the_subject(turntable, elevation, radius):
    odometer = measured(view(degrees, elevation, radius, turntable) for degrees in range(21))
    assert 20 / 1.4 < odometer.degrees[-1] < 20 * 1.4


def shaken(frame, random):
    motion = cv2.getRotationMatrix2D((120, 90), random.normal(0, 0.3), 1)
    motion[:, 2] += random.normal(0, 1.5, 2)
    return cv2.warpAffine(frame, motion, (240, 180))[8:-8, 8:-8]


def test_a_turntable_may_be_filmed_by_hand():
    random = np.random.default_rng(0)
    odometer = measured(shaken(view(degrees, radius=0.15), random) for degrees in range(21))
    assert 20 / 1.5 < odometer.degrees[-1] < 20 * 1.5


def test_a_shaking_hand_and_noise_are_no_travel(views):
    random = np.random.default_rng(0)
    frames = [shaken(views[0], random) for _ in range(40)]
    noisy = [(frame + random.normal(0, 4, frame.shape)).clip(0, 255).astype(np.uint8) for frame in frames]
    assert measured(noisy).degrees[-1] < 2
    assert measured(random.normal(60, 10, (360, 640)).astype(np.uint8) for _ in range(10)).degrees[-1] == 0


def test_frames_are_sharp_and_even_through_a_pause_and_haste(tmp_path, monkeypatch):
    monkeypatch.setattr("adele_ns.capture.video_motion.FEWEST_FRAMES", 1)
    angles = np.cumsum([0.7] * 40 + [0] * 20 + [3] * 12)
    frames = [cv2.blur(view(a), (3, 1)) if i % 2 and i < 60 else view(a) for i, a in enumerate(angles)]
    times = np.cumsum(np.random.default_rng(0).integers(1, 4, len(frames)))
    paths = extract_frames([film(tmp_path / "a.mov", frames, times, sound=True)], tmp_path / "frames")
    numbers = [int(path.stem) for path in paths]
    assert all(number % 2 == 0 for number in numbers if number < 60)
    steps = np.diff(angles[numbers])
    assert 7 <= steps.mean() <= 10 and steps.min() > 3 and steps.max() < 14


@pytest.mark.parametrize(("laps", "fewest", "most"), [([0.5], 50, 51), ([1], 50, 60), ([2, 5, 0.1], 140, 150)])
def test_the_number_of_frames_is_bounded_for_all_videos_together(laps, fewest, most):
    chosen = choose([travelled(np.arange(0, 360 * lap, 0.5)) for lap in laps])
    assert fewest <= sum(map(len, chosen)) <= most and all(chosen)


def test_several_videos_give_the_same_files_every_time(tmp_path, views):
    videos = [film(tmp_path / "b.mp4", views), film(tmp_path / "b.MOV", views, codec="libx265")]
    first, second = (extract_frames(videos, tmp_path / "run" / name) for name in ("first", "second"))
    assert first == sorted((tmp_path / "run/first").rglob("*.jpg"))
    assert {path.parent.name for path in first} == {"1-b", "2-b"} and first[0].name == "000000.jpg"
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]
    assert JpegImagePlugin.get_sampling(Image.open(first[0])) == 0
    with pytest.raises(AdeleError, match="not empty"):
        extract_frames(videos, tmp_path / "run/first")


@pytest.mark.parametrize(("quarters", "mirrored"), [(1, False), (2, False), (3, False), (0, True), (1, True)])
def test_frames_are_upright(tmp_path, views, quarters, mirrored):
    shown = np.rot90(views[0], quarters)[:, :: -1 if mirrored else 1]
    frame = first_frame(film(tmp_path / "a.mp4", views[:6], turn=(90 * quarters, mirrored)))
    assert abs(frame[..., 1] - shown.astype(int)).mean() < 5


def test_pixels_become_square_before_turning(tmp_path, views):
    video = film(tmp_path / "a.mp4", views[:6], turn=(90,), sample_aspect_ratio=Fraction(4, 3))
    assert first_frame(video).shape == (320, 180, 3)


@pytest.mark.parametrize(
    ("matrix", "full", "primaries", "transfer", "signal", "expected"),
    [
        (1, False, 1, 1, (0.8, 0.2, 0.1), (204, 51, 26)),
        (1, True, 1, 1, (0.8, 0.2, 0.1), (204, 51, 26)),
        (6, False, 6, 6, (0.8, 0.2, 0.1), (204, 51, 26)),
        (6, True, 6, 6, (0.8, 0.2, 0.1), (204, 51, 26)),
        (2, False, 2, 2, (0.8, 0.2, 0.1), (204, 51, 26)),  # untagged and small: BT.601
        (6, True, 12, 1, (0.9175, 0.2003, 0.1386), (255, 0, 0)),  # sRGB's red in Display P3
        (9, False, 9, 18, (0.38,) * 3, (101,) * 3),  # the grey card and white paper of BT.2408
        (9, False, 9, 16, (0.38,) * 3, (101,) * 3),
        (9, False, 9, 18, (0.75,) * 3, (225,) * 3),
        (9, False, 9, 16, (0.58,) * 3, (225,) * 3),
        (9, False, 9, 16, (0.4484, 0.3325, 0.2593), (170, 63, 39)),  # linear sRGB (0.4, 0.05, 0.02)
    ],
)
def test_colours_become_srgb(tmp_path, views, matrix, full, primaries, transfer, signal, expected):
    red, blue = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}.get(matrix, (0.299, 0.114))
    luma, deep = np.dot(signal, (red, 1 - red - blue, blue)), matrix == 9
    yuv = np.array([luma, (signal[2] - luma) / (2 - 2 * blue), (signal[0] - luma) / (2 - 2 * red)])
    codes = yuv * 255 + (0, 128, 128) if full else yuv * (219, 224, 224) + (16, 128, 128)
    tags = {"colorspace": matrix, "color_range": 1 + full, "color_primaries": primaries, "color_trc": transfer}
    pixel_format, frames = "yuv420p10le" if deep else "yuv420p", []
    for grey in views[:6]:
        planes = np.vstack([grey, np.full((45, 240), codes[1]), np.full((45, 240), codes[2])])
        planes[:32, :32] = codes[0]
        planes = (planes * 4).round().astype("<u2") if deep else planes.round().astype(np.uint8)
        frames.append(av.VideoFrame(240, 180, pixel_format))
        for plane, values in zip(frames[-1].planes, np.split(planes, [180, 225]), strict=True):
            padded = np.zeros((plane.height, plane.line_size // planes.itemsize), planes.dtype)
            padded[:, : plane.width] = values.reshape(plane.height, plane.width)
            plane.update(padded)
        for name, value in tags.items():
            setattr(frames[-1], name, value)
    video = film(tmp_path / "a.mov", frames, codec="libx265" if deep else "libx264", pix_fmt=pixel_format, **tags)
    assert first_frame(video)[12, 12] == pytest.approx(expected, abs=4)


def refused(videos, match):
    before = set(videos[0].parent.rglob("*"))
    with pytest.raises(AdeleError, match=match) as error:
        extract_frames(videos, videos[0].parent / "frames")
    assert str(videos[-1]) in str(error.value)
    assert set(videos[0].parent.rglob("*")) == before


def test_bad_videos_are_named_and_leave_nothing(tmp_path, views):
    good, bad = film(tmp_path / "good.mp4", views), tmp_path / "bad.mp4"
    refused([good, bad], "No such file")
    for content, match in ((b"", "empty"), (b"text" * 99, "not an MP4"), (good.read_bytes()[:5000], "cut short")):
        bad.write_bytes(content)
        refused([good, bad], match)
    for frames in ([views[0]] * 20, views[:1], [views[0] * 0] * 5):
        refused([good, film(bad, frames)], "hardly moves")


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_broken_video_says_how_much_was_read(tmp_path, views, codec):
    video = film(tmp_path / "a.mp4", views * 3, codec=codec, mux={"movflags": "faststart"})
    with av.open(str(video)) as container:
        at = [packet.pos for packet in container.demux(video=0)][27]
    whole = video.read_bytes()
    for content in (whole[:at], whole[: at + 20], whole[:at] + bytes(2000) + whole[at + 2000 :]):
        video.write_bytes(content)
        refused([video], r"first 0\.[1-9] s of 1\.2 s")


def test_long_videos_are_refused_from_their_headers(tmp_path, views, monkeypatch):
    monkeypatch.delattr(video_module, "_decoded")
    videos = [film(tmp_path / name, views, range(0, 12000, 1000), max_b_frames=0) for name in ("a.mp4", "b.mp4")]
    refused(videos, "limit is 10 minutes")


def test_an_interruption_leaves_no_folder(tmp_path, views, monkeypatch):
    def write_then_stop(path, content):
        path.write_bytes(content)
        raise KeyboardInterrupt

    monkeypatch.setattr(video_module, "write_whole", write_then_stop)
    video = film(tmp_path / "a.mp4", views)
    with pytest.raises(KeyboardInterrupt):
        extract_frames([video], tmp_path / "frames")
    assert list(tmp_path.iterdir()) == [video]
