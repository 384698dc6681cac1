"""Which machine a time was measured on."""

import platform
import re
from contextlib import suppress
from pathlib import Path

from edge_reid.parallel import cores

# A board names itself in its device tree, and a PC its processor.
NAMES = (("/proc/device-tree/model", r"([^\0]+)"), ("/proc/cpuinfo", r"model name\s*: (.+)"))


def machine() -> str:
    return f"{_name()} ({platform.system()} {platform.machine()}, {cores()} cores)"


def _name() -> str:
    for file, pattern in NAMES:
        with suppress(OSError):
            if found := re.search(pattern, Path(file).read_text(errors="replace")):
                return found[1].strip()
    return platform.processor() or "an unnamed processor"
