import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edge_reid.station.watch import cameras, frames
from edge_reid.station.watch.cameras import SourceError
from tests.needs import require

PASSWORD = "hunter2-secret"
SYSTEM_PYTHON = "/usr/bin/python3"


@pytest.fixture
def stills(belt, tmp_path):
    """The first pallet as numbered JPEG files, and their pattern."""
    for number, (pixels, _) in zip(range(75), cameras.video(str(belt.video)), strict=False):
        cv2.imwrite(str(tmp_path / f"{number:03d}.jpg"), pixels)
    return tmp_path / "%03d.jpg"


@pytest.fixture
def rtsp(photo):
    """The block stands still, so that frames which a busy machine drops do not matter."""
    probe = [SYSTEM_PYTHON, "-c", "import gi; gi.require_version('GstRtspServer', '1.0')"]
    present = shutil.which(SYSTEM_PYTHON) and subprocess.run(probe, check=False).returncode == 0
    require(present, "python3-gi, gir1.2-gst-rtsp-server-1.0 and gstreamer1.0-plugins-good")

    def start(block, port=0):
        script = Path(__file__).with_name("rtsp_server.py")
        words = [SYSTEM_PYTHON, script, photo(block, 1), str(port), PASSWORD]
        server = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE))
        stack.callback(server.kill)
        return server, int(server.stdout.readline())

    with ExitStack() as stack:
        yield start


def test_a_lost_rtsp_stream_is_taken_up_again_and_its_password_is_in_no_log(
    rtsp, running, blocks, eventually
):
    server, port = rtsp(0)
    address = f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/gate"
    chatty = {"OPENCV_LOG_LEVEL": "DEBUG", "OPENCV_FFMPEG_LOGLEVEL": "48"}
    watch = running(blocks, EDGE_REID_SOURCE=address, OPENCV_VIDEOIO_DEBUG="1", **chatty)
    assert watch.event()["identity"] == "block-0"
    server.kill()
    eventually(lambda: f"Lost rtsp://127.0.0.1:{port}" in watch.log())
    server.wait()
    rtsp(1, port)
    assert watch.event()["identity"] == "block-1"
    assert "Reconnected" in watch.log()
    watch.process.send_signal(signal.SIGTERM)
    assert watch.process.wait() == 0
    assert PASSWORD not in watch.log()


def test_a_wrong_password_ends_in_an_error_that_does_not_show_it(rtsp, running, tmp_path):
    address = f"rtsp://admin:wrong-secret@127.0.0.1:{rtsp(0)[1]}/gate"
    watch = running("no.db", address, "--setup", tmp_path / "a.jpg", OPENCV_FFMPEG_DEBUG="1")
    assert (watch.event(), watch.process.wait()) == (None, 1)
    assert "check the address, the password" in watch.log()
    assert "secret" not in watch.log()


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://me:secret@cam/a",
        "RTSP://me:a@secret@cam/a",
        "rtsp://secret:1/secret@cam/a",
        "rtsp://me:secret",
        "rtsp://cam/user=me&password=secret",
        "http://cam?pwd=a@secret",
        "rtsp:/me:secret@cam",
        "me:secret@cam/a",
        "rtspsrc user-pw=secret ! decodebin",
    ],
)
def test_no_way_of_writing_a_password_is_shown(text):
    try:
        shown = frames.source_named(text).name
    except SourceError as error:
        shown = str(error)
    assert "secret" not in shown


def test_a_gstreamer_pipeline_gives_the_same_names(cli, gate, belt, stills):
    require(shutil.which(cameras.LAUNCHER), "gstreamer1.0-tools and gstreamer1.0-plugins-good")
    pipeline = (
        f'multifilesrc location="{stills}" caps="image/jpeg,framerate=(fraction)30/1" ! jpegdec '
        "! videoconvert ! video/x-raw, format=BGR ! appsink drop=true"
    )
    done = cli("watch", gate, pipeline, *belt.roi, "--json")
    assert [record["identity"] for record in done.records][:3] == belt.shown[:3]
    failed = cli("watch", gate, "nosuchsrc user-pw=secret ! videoconvert")
    assert failed.status == 1
    assert "nosuchsrc" in failed.stderr
    assert "secret" not in failed.stderr


def test_a_slow_reader_of_a_live_camera_gets_the_newest_frames():
    taken, filmed = threading.Event(), threading.Event()

    def film():
        for number in range(100):
            yield np.array(number), 0.0
            taken.wait()
        filmed.set()

    source = frames.Source("camera", film)
    with closing(frames.frames_of(source, threading.Event(), print, reconnect=False)) as seen:
        next(seen)
        taken.set()
        filmed.wait()
        assert [int(frame.pixels) for frame in seen] == list(range(100 - frames.BACKLOG, 100))


class FakePicamera2:
    """As picamera2's manual has it: RGB888 is BGR in memory, and the default has four channels."""

    scene, closed = None, 0

    def __init__(self, camera_num=0):
        if camera_num:
            raise IndexError("list index out of range")
        self.started = False

    def create_video_configuration(self, main):
        return {"main": {"format": "XBGR8888"} | main}

    def configure(self, configuration):
        self.main = configuration["main"]

    def start(self):
        self.started = True

    def capture_array(self, name="main", wait=None):
        assert self.started
        order = {"RGB888": [0, 1, 2], "BGR888": [2, 1, 0], "XBGR8888": [2, 1, 0, 0]}
        pixels = cv2.resize(self.scene, self.main["size"])[..., order[self.main["format"]]]
        return SimpleNamespace(result=pixels) if wait is False else pixels

    def wait(self, job, timeout=None):
        return job.result

    def close(self):
        type(self).closed += 1


def test_a_pi_camera_s_frame_is_as_a_file_of_it(monkeypatch, photo):
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=FakePicamera2))
    FakePicamera2.scene = cv2.imread(str(photo(0)))
    with closing(frames.source_named("picamera", (480, 288)).open()) as stream:
        assert np.array_equal(next(stream)[0], FakePicamera2.scene)
    assert FakePicamera2.closed == 1
    with pytest.raises(SourceError, match="cable"):
        next(frames.source_named("picamera:1").open())
    monkeypatch.setitem(sys.modules, "picamera2", None)
    with pytest.raises(SourceError, match="doctor"):
        next(frames.source_named("picamera").open())
