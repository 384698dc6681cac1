"""The libraries, the runtimes and the cameras' back ends, each tried in earnest."""

import re
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from edge_reid.evaluate.boards import Board
from edge_reid.station.doctor.findings import PIP, Answer, Finding, ask

# What numpy, and the modules built against another major version of it, say as they are imported.
CLASH = re.compile(
    r"compiled using NumPy 1|numpy\.dtype size changed|_ARRAY_API not found"
    r"|multiarray failed to import|Numba needs NumPy|compiled against (ABI|API) version"
)
ONNX_BUILDS = ("onnxruntime", "onnxruntime-gpu")
TFLITE_BUILDS = ("ai-edge-litert", "tflite-runtime")
SELF_TEST = "from edge_reid.model.file import load_model; print(load_model({!r}).providers)"
# Prints the GPU providers that do not load, for which onnxruntime logs the reason.
UNLOADED = """
import zipfile
from edge_reid.model import file, providers
import onnxruntime
net = zipfile.ZipFile(file.BUILT_IN["builtin"]).read("nets/judge.onnx")
def loads(name):
    return name in onnxruntime.InferenceSession(net, providers=[name]).get_providers()
print("unloaded:", *(each for each in providers.offered() if not loads(providers.NAMES[each])))
"""
OPENCV = "import cv2; print(cv2.__version__, cv2.videoio_registry.hasBackend(cv2.CAP_FFMPEG))"
PI_CAMERAS = (
    "from picamera2 import Picamera2; "
    "print(', '.join(camera['Model'] for camera in Picamera2.global_camera_info()))"
)
INSTALLER = "run sudo devices/install.sh"


def versions(*packages: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for package in packages:
        for distribution in metadata.distributions(name=package):
            found.setdefault(package, distribution.version)
    return found


def numba() -> Iterator[Finding]:
    answer = ask(
        "import numpy, numba, simplejpeg, PIL.Image; "
        "print(f'{numba.__version__}, with numpy {numpy.__version__}')"
    )
    fix = "in the edge-reid folder, run pip install --force-reinstall ."
    yield _broken("numba", answer, fix) if answer.failed else Finding("numba", answer.text)


def onnx(board: Board | None) -> Iterator[Finding]:
    builds, answer = versions(*ONNX_BUILDS), ask(SELF_TEST.format("builtin"))
    if len(builds) > 1:
        fix = f"{PIP} uninstall {' '.join(builds)}, then install the GPU build alone"
        yield Finding("onnxruntime", "two builds have overwritten each other's files", fix, True)
    if answer.failed:
        yield _broken("onnxruntime", answer, f"{PIP} install --upgrade 'onnxruntime!=1.21.0'")
        return
    yield Finding("onnxruntime", f"{_spelt(builds)} passes the self-test")
    if answer.text != "{}":
        yield Finding("GPU", re.sub("[{}']", "", answer.text).replace(":", " on"))
        if (tried := ask(UNLOADED)).text != "unloaded:":
            reason = re.search(r"with error: (.*)", tried.log)
            fix = "install the CUDA, cuDNN and TensorRT that this onnxruntime-gpu was built for"
            yield Finding(
                "GPU", f"{tried.text} ({reason[1] if reason else 'no reason given'})", fix
            )
    elif board and board.gpu:
        fix = f"{INSTALLER} --gpu-wheel WHEEL, with onnxruntime-gpu for your JetPack"
        yield Finding("GPU", "onnxruntime does not use it", fix)


def tflite(board: Board | None) -> Iterator[Finding]:
    fix = f"{PIP} install --upgrade ai-edge-litert"
    if not (builds := versions(*TFLITE_BUILDS)):
        needed = board is not None and board.target == "tflite"
        yield Finding("TFLite", "not installed, so only ONNX models run", fix, needed)
    elif (answer := ask(SELF_TEST.format("builtin-tflite"))).failed:
        yield _broken("TFLite", answer, fix)
    else:
        yield Finding("TFLite", f"{_spelt(builds)} passes the self-test")


def opencv() -> Iterator[Finding]:
    if (answer := ask(OPENCV)).failed:
        yield _broken("OpenCV", answer, f"{PIP} install --force-reinstall opencv-python-headless")
        return
    version, has_ffmpeg = answer.text.split()
    if has_ffmpeg == "True":
        yield Finding("OpenCV", f"{version}, with FFmpeg for video files and RTSP")
    else:
        fix = f"{PIP} install opencv-python-headless"
        yield Finding("OpenCV", f"{version}, without FFmpeg for video files and RTSP", fix)


def gstreamer(board: Board | None) -> Iterator[Finding]:
    if path := shutil.which("gst-launch-1.0"):
        yield Finding("GStreamer", path)
        return
    fix = "sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-good"
    if board and board.name.startswith("jetson"):
        yield Finding("GStreamer", "not installed, so a CSI camera cannot open", fix, True)
    else:
        yield Finding("GStreamer", "not installed, which only a pipeline needs", fix)


def pi_camera(board: Board | None) -> Iterator[Finding]:
    answer, topic = ask(PI_CAMERAS), "Pi camera"
    if answer.lacks("picamera2"):
        if board and board.name.startswith("pi"):
            fix = f"{INSTALLER}: it must come from apt, into a venv with --system-site-packages"
            yield Finding(topic, "picamera2 is not installed", fix)
    elif answer.failed:
        yield _broken(topic, answer, "sudo apt install --reinstall python3-picamera2")
    elif answer.text:
        yield Finding(topic, answer.text)
    else:
        fix = "check the cable with the power off, then try rpicam-hello --list-cameras"
        yield Finding(topic, "picamera2 finds no camera", fix)


def _broken(topic: str, answer: Answer, fix: str) -> Finding:
    if not CLASH.search(answer.log):
        return Finding(topic, answer.text, fix, True)
    numpy = versions("numpy").get("numpy", "")
    wanted = "'numpy<2' 'opencv-python-headless<4.12'"  # the later ones need numpy 2
    if "Numba needs" in answer.log:
        wanted = "--upgrade numba"
    elif numpy.startswith("1."):
        wanted = "'numpy>=2'"
    found = f"it was built for another numpy than {numpy}, from {_numpy_folder()}"
    return Finding(topic, found, f"{PIP} install {wanted}", True)


def _numpy_folder() -> Path:
    return Path(str(metadata.distribution("numpy").locate_file("")))


def _spelt(builds: dict[str, str]) -> str:
    return " and ".join(map(" ".join, builds.items())) or "it"
