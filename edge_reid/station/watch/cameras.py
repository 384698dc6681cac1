"""Each kind of camera, as a generator of BGR frames that raises SourceError when it fails.

No message here quotes an address or a pipeline, since either may hold a password.
"""

import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Generator
from typing import IO

import cv2
import numpy as np

from edge_reid.errors import EdgeReidError, UsageError

# Each frame with its seconds into the stream, where the source tells.
Stream = Generator[tuple[np.ndarray, float], None, None]

SIZE = (1280, 720)  # asked of cameras by default; left alone, most give 640 × 480
PATIENCE = 10  # seconds without a frame, after which a stream counts as lost
USUAL_RATE = 30.0  # frames a second, of a recording that does not say
DAMAGED_FRAMES = 100  # in a row, after which a recording has ended
LAUNCHER = "gst-launch-1.0"


class SourceError(EdgeReidError):
    """A camera, stream or video cannot be opened, or has stopped."""


def silence_opencv() -> None:
    """OpenCV and FFmpeg both print the address of a stream that fails, password and all."""
    os.environ.pop("OPENCV_FFMPEG_DEBUG", None)
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # AV_LOG_QUIET
    logging = getattr(cv2.utils, "logging", cv2)  # it has moved between releases
    logging.setLogLevel(0)


def _captured(capture: cv2.VideoCapture, advice: str, retries: int = 0) -> Stream:
    try:
        if not capture.isOpened():
            raise SourceError(advice)
        rate = capture.get(cv2.CAP_PROP_FPS)
        step, seconds, failures = 1 / (rate if 0 < rate < 1000 else USUAL_RATE), 0.0, 0
        while failures <= retries:
            read, pixels = capture.read()
            failures = 0 if read else failures + 1
            if read:
                yield pixels, seconds
                seconds += step
    finally:
        capture.release()


def video(path: str) -> Stream:
    if not path.isprintable():  # OpenCV crashes on a name that is not UTF-8
        raise SourceError("its name holds characters that OpenCV cannot take: rename it")
    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG)
    yield from _captured(capture, "it is no video that FFmpeg can read", DAMAGED_FRAMES)


def network(address: str) -> Stream:
    settings = [
        *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 1000 * PATIENCE),
        *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, 1000 * PATIENCE),
        *(cv2.CAP_PROP_N_THREADS, 2),  # each further thread holds back one frame
    ]
    capture = cv2.VideoCapture(address, cv2.CAP_FFMPEG, settings)
    yield from _captured(capture, "check the address, the password and that the camera is on")


def usb(device: int | str, size: tuple[int, int]) -> Stream:
    capture = cv2.VideoCapture(device, cv2.CAP_V4L2 if isinstance(device, str) else cv2.CAP_ANY)
    # Uncompressed, USB 2 carries 720p at only 10 frames a second.
    capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
    yield from _captured(
        capture,
        "check that it is plugged in and free, and that you are in the group video. "
        "The Pi's own camera is the source picamera",
    )


def pi_camera(number: int, size: tuple[int, int]) -> Stream:
    try:
        from picamera2 import Picamera2
    except (ImportError, ValueError) as error:  # the latter under a numpy that it was not built for
        raise SourceError(f"picamera2 does not load ({error}): run `edge-reid doctor`") from error
    try:
        camera = Picamera2(number)
        try:
            # libcamera's RGB888 is blue, green, red in memory, as OpenCV has it.
            main = {"format": "RGB888", "size": size}
            camera.configure(camera.create_video_configuration(main=main))
            camera.start()
            while True:
                job = camera.capture_array("main", wait=False)
                yield camera.wait(job, timeout=PATIENCE), 0.0
        finally:
            camera.close()
    except Exception as error:  # it has no error type of its own
        raise SourceError(f"check its cable, and that it is free ({error!r})") from error


def pipeline(description: str) -> Stream:
    """Run by GStreamer's own launcher, since pip's OpenCV is built without GStreamer."""
    if shutil.which(LAUNCHER) is None:
        raise SourceError(
            f"it needs {LAUNCHER}: sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-good"
        )
    try:  # pipelines written for OpenCV end in an appsink
        words = shlex.split(re.sub(r"!\s*appsink\b[^!]*$", "", description))
    except ValueError:
        raise UsageError("the GStreamer pipeline has a quote that is not closed") from None
    # Not stdout, on which a Jetson's camera prints; and a socket, since that can time out.
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE)
    sink = (
        "! videoconvert ! videoscale ! video/x-raw,format=I420,colorimetry=bt601,"
        f"width=[8,16384,8],height=[2,16384,2] ! y4menc ! fdsink sync=false fd={theirs.fileno()}"
    )
    with ours, theirs, tempfile.TemporaryFile() as log, ours.makefile("rb") as output:
        process = subprocess.Popen(
            [LAUNCHER, "-q", *words, *sink.split()], pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log,
        )  # fmt: skip
        theirs.close()
        try:
            yield from _y4m_frames(output)
            failed = process.wait(PATIENCE)
        except (TimeoutError, subprocess.TimeoutExpired):
            raise SourceError(f"no frame for {PATIENCE} seconds") from None
        finally:
            process.kill()
            process.wait()
        if failed:
            log.seek(0)
            missing = re.search(rb'no element "\w+"', log.read(10_000))
            cause = f"GStreamer has {missing[0].decode()}" if missing else "it failed"
            raise SourceError(f"{cause}; to see more, run it with {LAUNCHER}, ending in fakesink")


def _y4m_frames(stream: IO[bytes]) -> Stream:
    header = re.search(rb" W(\d+) H(\d+) .*F(\d+):(\d+)", stream.readline())
    if header is None:
        return
    width, height, frames, per_seconds = map(int, header.groups())
    step, seconds = per_seconds / frames if frames else 1 / USUAL_RATE, 0.0
    size = width * height * 3 // 2
    while stream.readline().startswith(b"FRAME") and len(data := stream.read(size)) == size:
        planes = np.frombuffer(data, np.uint8).reshape(-1, width)
        yield cv2.cvtColor(planes, cv2.COLOR_YUV2BGR_I420), seconds
        seconds += step
