"""Extracting from videos the frames that are worth reconstructing from."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from adele_ns.capture.video_colour import picture
from adele_ns.capture.video_motion import STEP, TRACKED_SIZE, Odometer, choose
from adele_ns.errors import AdeleError
from adele_ns.utils.console import say
from adele_ns.utils.files import write_whole

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v")
MOST_MINUTES = 10
"""Of all videos together."""
SHORTEST_INTERVAL = 1 / 40
"""Seconds between the frames that are looked at, so that 60 frames a second cost no more tracking than 30."""
MEASURED_SIZE = 2 * TRACKED_SIZE
"""The longer side of the picture in which sharpness is measured."""
REPORT_PIXELS = 1e9
"""Progress is shown whenever this many have been decoded."""


def extract_frames(videos: list[Path], folder: Path) -> list[Path]:
    """Writes sharp frames at even steps round the subject, and returns them in order.

    `folder` must be new or empty. It appears whole or not at all.
    """
    seconds = [_seconds(video) for video in videos]
    if sum(seconds) > 60 * MOST_MINUTES:
        raise AdeleError(
            f"Too much video: {sum(seconds):.0f} s in {', '.join(map(str, videos))}. "
            f"The limit is {MOST_MINUTES} minutes in all, and a minute for each lap round the subject is plenty."
        )
    try:
        if folder.exists() and any(folder.iterdir()):
            raise AdeleError(f"Cannot write the frames to {folder}: it is not empty.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as staging:
            partial = Path(staging, "frames")
            frames = _extract(videos, partial)
            if folder.exists():
                folder.rmdir()
            partial.rename(folder)
    except OSError as error:
        raise AdeleError(f"Cannot write the frames to {folder}: {error.strerror}.") from error
    return [folder / frame.relative_to(partial) for frame in frames]


def _extract(videos: list[Path], folder: Path) -> list[Path]:
    numbers, odometers = zip(*map(_survey, videos), strict=True)
    frames = []
    for index, (video, places) in enumerate(zip(videos, choose(list(odometers)), strict=True)):
        subfolder = folder / f"{index + 1:0{len(str(len(videos)))}}-{video.stem}"
        frames += _write(video, {numbers[index][place] for place in places}, subfolder)
    return frames


def _survey(video: Path) -> tuple[list[int], Odometer]:
    """The numbers of the frames that were looked at, and what was measured in them."""
    say(f"Choosing frames from {video}")
    numbers, odometer, scaler, due = [], Odometer(), VideoReformatter(), -math.inf
    size: tuple[int, int] | None = None
    with _opened(video) as stream:
        for number, time, frame in _decoded(stream, video):
            if time < due:
                continue
            due, scale = time + SHORTEST_INTERVAL, min(MEASURED_SIZE / max(frame.width, frame.height), 1)
            size = size or (math.ceil(frame.width * scale), math.ceil(frame.height * scale))
            odometer.add(scaler.reformat(frame, *size, "gray", interpolation="AREA", threads=1).to_ndarray())
            numbers.append(number)
    if odometer.degrees[-1] < STEP:
        raise AdeleError(
            f"The view in {video} hardly moves, or shows nothing with any detail. "
            "Walk round the subject while filming, or turn it on a turntable."
        )
    return numbers, odometer


def _write(video: Path, numbers: set[int], folder: Path) -> list[Path]:
    say(f"Writing {len(numbers)} frames of {video}")
    folder.mkdir(parents=True)
    paths = []
    with _opened(video) as stream:
        for number, _, frame in _decoded(stream, video):
            if number in numbers:
                jpeg = BytesIO()
                picture(frame, float(stream.sample_aspect_ratio or 1)).save(jpeg, "JPEG", quality=95, subsampling=0)
                paths.append(folder / f"{number:06}.jpg")
                write_whole(paths[-1], jpeg.getvalue())
    return paths


@contextmanager
def _opened(video: Path) -> Iterator[av.VideoStream]:
    try:
        if not video.stat().st_size:
            raise AdeleError(f"Cannot read {video}: the file is empty.")
        # FFmpeg reads a colon in a relative path as a protocol, and some other formats name further files to open.
        container = av.open(str(video.absolute()), format="mov")
    except av.FFmpegError as error:
        raise AdeleError(
            f"Cannot read {video}: it is damaged, cut short, or not an MP4 or MOV video ({error.strerror})."
        ) from error
    except OSError as error:
        raise AdeleError(f"Cannot read {video}: {error.strerror}.") from error
    with container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.disposition & stream.disposition.attached_pic:
            raise AdeleError(f"Cannot read {video}: it holds no pictures, or is damaged.")
        if stream.codec_context is None:
            raise AdeleError(f"Cannot read {video}: its codec is unknown. Convert it to H.264 or HEVC.")
        yield stream


def _seconds(video: Path) -> float:
    with _opened(video) as stream:
        return _length(stream)


def _length(stream: av.VideoStream) -> float:
    return float((stream.duration or 0) * (stream.time_base or 0))


def _decoded(stream: av.VideoStream, video: Path) -> Iterator[tuple[int, float, av.VideoFrame]]:
    """Every frame with its number and time. Left alone, a decoder paints over damage and ends quietly at a cut."""
    stream.codec_context.thread_type = "AUTO"
    stream.codec_context.options = {"err_detect": "explode"}
    listed, packets, number, start, read = len(stream.index_entries), 0, 0, None, 0.0

    def damaged() -> AdeleError:
        return AdeleError(
            f"Cannot read {video}: it is damaged or cut short. Only the first {read:.1f} s of {_length(stream):.1f} s "
            f"({number} frames) could be read. Copy it from the camera again."
        )

    try:
        for packet in cast(InputContainer, stream.container).demux(stream):
            packets += packet.size > 0
            if packet.is_corrupt:
                raise damaged()
            for frame in packet.decode():
                if frame.is_corrupt or frame.time is None:
                    raise damaged()
                start = frame.time if start is None else start
                read = frame.time - start
                yield number, read, frame
                number += 1
                if number % math.ceil(REPORT_PIXELS / (frame.width * frame.height)) == 0:
                    say(f"  {read:.0f} s of {_length(stream):.0f} s")
    except av.FFmpegError as error:
        raise damaged() from error
    if packets < listed or not number:
        raise damaged()
