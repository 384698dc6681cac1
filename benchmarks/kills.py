"""Kills at random moments, and the proof that the disk is synced before any acknowledgement."""

import multiprocessing
import random
import re
import secrets
import signal
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from subprocess import PIPE

import numpy as np

from edge_reid import EdgeReidError, Gallery
from edge_reid.data.simulate import FIRST_UNSEEN, photograph, simulate, surface
from edge_reid.gallery import mirror
from edge_reid.progress import progress

BLOCKS = 16
LIFE = 0.4  # seconds at most, which hold a few changes of each kind
CALL = re.compile(r"\d+ +(\w+)\((\d+)<([^>]*)>(.*)")  # as `strace -f -y` prints one


@dataclass
class Outcome:
    during: Counter[str] = field(default_factory=Counter)  # what each kill interrupted
    acknowledged: int = 0
    faults: list[str] = field(default_factory=list)


@cache
def _block(number: int) -> np.ndarray:
    return photograph("lab", FIRST_UNSEEN + number, 0, surface("lab", FIRST_UNSEEN + number))


def photo_of(name: str) -> np.ndarray:
    """A name is a block's number, and what tells its enrolments apart."""
    return _block(int(name.partition("-")[0]))


def kills(folder: Path, count: int) -> Outcome:
    """Each victim is a fork of this process, so that none dies while it is still importing."""
    path, log, outcome = folder / "killed.db", folder / "said", Outcome()
    for block in range(BLOCKS):  # once, for all the forks
        _block(block)
    with Gallery(path) as gallery:
        gallery.enroll("0", photo_of("0"))
    held = _examine(path, {"0"}, set(), outcome)
    for _ in progress(range(count), "killing"):
        log.write_text("")
        victim = multiprocessing.get_context("fork").Process(target=_change, args=(path, log))
        victim.start()
        time.sleep(random.uniform(0, LIFE))
        if not victim.is_alive():
            outcome.faults.append("a process failed by itself")
        victim.kill()
        victim.join()
        gone, doing = set(), "open"
        for word, *names in map(str.split, log.read_text().splitlines()):
            if word == "enrolled":
                held |= set(names)
            elif word == "removed":
                gone |= set(names)
            else:
                held, doing = held - set(names), word
            outcome.acknowledged += word in ("enrolled", "removed")
        outcome.during[doing] += 1
        held = _examine(path, held, gone, outcome)
    return outcome


def _examine(path: Path, held: set[str], gone: set[str], outcome: Outcome) -> set[str]:
    """Notes what is wrong, and returns the names that are there."""
    try:
        with Gallery(path, create=False) as gallery:
            names = set(gallery.identities())
            outcome.faults += gallery.check()
            outcome.faults += [f"{name} is lost" for name in held - names]
            outcome.faults += [f"{name} is back" for name in gone & names]
            outcome.faults += [
                f"{name} is not found"
                for name in names
                if gallery.match(photo_of(name), top=1).identity != name
            ]
        return names
    except EdgeReidError as error:
        outcome.faults.append(str(error))
        return set()


def _change(path: Path, log: Path) -> None:
    def say(*words: str) -> None:
        with log.open("a") as file:
            file.write(" ".join(words) + "\n")

    mirror.UNSAVED_PHOTOS = 1  # so that a gallery this small writes its index too
    chance = random.Random()
    while True:
        say("open")
        with Gallery(path, create=False) as gallery:
            for _ in range(chance.randint(1, 3)):
                names = list(gallery.identities())
                if chance.random() < 0.1:
                    say("rebuild")
                    gallery.rebuild()
                elif len(names) > chance.randint(1, BLOCKS - 2):
                    say("remove", name := chance.choice(names))
                    gallery.remove(name)
                    say("removed", name)
                else:
                    say("enrol")
                    free = set(range(BLOCKS)) - {int(name.partition("-")[0]) for name in names}
                    blocks = chance.sample(sorted(free), chance.randint(1, 2))
                    new = [f"{block}-{secrets.token_hex(8)}" for block in blocks]
                    for result in gallery.enroll_many((name, photo_of(name)) for name in new):
                        say(*(("enrolled", result.identity) if result.added else ("enrol",)))
            say("index")


def interrupts(folder: Path, count: int) -> list[str]:
    """Ctrl-C at random moments of the commands. Returns what any did but stop quietly."""
    simulate("lab", photos := folder / "interrupted", BLOCKS, FIRST_UNSEEN, views=2)
    path, faults = folder / "interrupted.db", []
    commands = (
        ("enroll", path, photos, "--force"),
        ("match", path, photos, "--explain", folder / "why"),
        ("gallery", "rebuild", path),
        ("gallery", "check", path),
        ("evaluate", photos),
    )
    lives = [_interrupt(words, None)[0] for words in commands]
    for turn in progress(range(count), "interrupting"):
        words, life = commands[turn % len(commands)], lives[turn % len(commands)]
        _, status, said = _interrupt(words, random.uniform(0, life))
        if status not in (0, 130, -signal.SIGINT) or "Traceback" in said:
            faults.append(f"{words[0]}: status {status}, {said[-300:]}")
    with Gallery(path) as gallery:
        return faults + gallery.check()


def _interrupt(arguments: tuple[object, ...], delay: float | None) -> tuple[float, int, str]:
    """The seconds, status and messages. Python's own start is not ours to guard, nor counted."""
    code = "from edge_reid.cli import main; print(flush=True); main()"
    words = [sys.executable, "-c", code, *map(str, arguments)]
    with subprocess.Popen(words, stdout=PIPE, stderr=PIPE, text=True) as process:
        process.stdout.readline()
        start = time.perf_counter()
        if delay is not None:
            time.sleep(delay)
            process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    return time.perf_counter() - start, process.returncode, said


def traced(folder: Path, blocks: int) -> list[bool]:
    """For each acknowledgement of the command line, whether its change was on the disk by then."""
    simulate("lab", photos := folder / "photos", blocks, FIRST_UNSEEN, views=1)
    lone, *others = sorted(photos.iterdir())
    path = folder / "traced.db"
    # SQLite's pages show in the trace: a name as it is enrolled, and then a change of the kind
    # "remove", which the command acknowledges with "Removed".
    return [
        *_synced(path, [lone.name], "enroll", path, lone, "--id-from", "folder"),
        *_synced(path, [each.name for each in others], "enroll", path, photos),
        *_synced(path, ["emove"], "gallery", "remove", path, lone.name, "--yes"),
    ]


def _synced(path: Path, marks: list[str], *arguments: object) -> list[bool]:
    """Whether each mark was written to the gallery's log, and synced, before it was printed."""
    trace = path.with_suffix(".trace")
    calls = "trace=write,pwrite64,fsync,fdatasync"
    words = ["strace", "-f", "-y", "-s", 5000, "-e", calls, "-o", trace, sys.executable, "-m"]
    words += ["edge_reid", *arguments]
    subprocess.run(list(map(str, words)), capture_output=True, check=True)
    written, durable, printed = set(), set(), {}
    for call, descriptor, file, data in CALL.findall(trace.read_text()):
        found = {mark for mark in marks if mark in data}
        if file.endswith(f"{path.name}-wal"):
            written |= found
            durable |= written if call.endswith("sync") else set()
        elif descriptor in ("1", "2"):
            printed = {mark: mark in durable for mark in found} | printed
    return [printed[mark] for mark in marks]
