"""From frames to passes: a pass lasts while something covers the middle of the region."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import cv2
import numpy as np

from edge_reid import images
from edge_reid.features.texture import has_texture
from edge_reid.station.watch.backdrop import EMPTY, MIDDLE, Backdrop, sketch_of
from edge_reid.station.watch.frames import Frame
from edge_reid.station.watch.region import Region, cut

ARRIVED, LEFT = 0.7, 0.3  # shares of the middle; far apart, so that no flicker parts one pass
# Shares of the region.
OBJECT = 0.55  # a pallet's narrow block covers two thirds of a region set for the wide one
FILLED = 0.85
# Seconds.
STILL = 0.15  # without change, after which a scene may be the backdrop
PARKED = 1.0  # after which an object that stands is reported, without waiting for it to leave
LEARNING = 3.0  # of ceaseless change, after which that is taken for a moving belt
ENDLESS = 60.0  # of one pass in ceaseless change, after which the belt is learnt anew
BREAK = 2.0  # between frames, after which the next may show another object

KEPT = 16  # frames of one pass, however long it lasts
VIEWS = 3  # of those, the best ones, which are matched
OFF_CENTRE = 0.3  # the share of the region that a frame in mid-pass is worth over one at its end


@dataclass(frozen=True)
class Pass:
    crops: tuple[np.ndarray, ...]  # the best first; none for a photo that cannot be read
    time: datetime
    filled: float  # the share of the region that the object covers in the best
    seconds: float | None = None  # how far into a recording


@dataclass(frozen=True)
class _View:
    frame: Frame  # cut to the region
    sketch: np.ndarray
    covered: float = 1.0

    def kept(self) -> "_View":
        """No larger than the matcher would make it, and with no hold on the whole frame."""
        return replace(self, frame=replace(self.frame, pixels=images.load(self.frame.pixels)))

    def has_texture(self) -> bool:
        return has_texture(cv2.cvtColor(images.load(self.frame.pixels), cv2.COLOR_BGR2GRAY))


class _Reel:
    """Evenly spaced views of a stretch of any length."""

    def __init__(self) -> None:
        self.views: list[_View] = []
        self._offered, self._stride = 0, 1

    def offer(self, view: _View) -> None:
        if self._offered % self._stride == 0:
            self.views.append(view.kept())
        self._offered += 1
        if len(self.views) > KEPT:
            self.views, self._stride = self.views[::2], 2 * self._stride


def _best_of(views: list[_View]) -> Pass:
    """Of the frames that the object fills most, those in which it is nearest the centre."""
    peak = max(view.covered for view in views)
    full = [view.frame.clock for view in views if view.covered > peak - EMPTY]
    centre, span = (full[0] + full[-1]) / 2, views[-1].frame.clock - views[0].frame.clock or 1
    ranked = sorted(
        views, key=lambda v: OFF_CENTRE * abs(v.frame.clock - centre) / span - v.covered
    )
    best, crops = ranked[0], tuple(view.frame.pixels for view in ranked[:VIEWS])
    return Pass(crops, best.frame.time, best.covered, best.frame.seconds)


class PassFinder:
    """The backdrop is the first scene that holds still, until another proves to be it."""

    def __init__(
        self,
        region: Region | None,
        is_known: Callable[[np.ndarray], bool],
        say: Callable[[str], None],
    ) -> None:
        self._region, self._is_known, self._say = region, is_known, say
        self._shape: tuple[int, ...] = ()
        self._clock = 0.0
        self._hinted = False
        self._start_learning()

    def _start_learning(self) -> None:
        self._backdrop: Backdrop | None = None
        self._former: Backdrop | None = None
        self._first: _View | None = None  # the backdrop, while it may yet be an object at rest
        self._first_known = False
        self._scene: Backdrop | None = None  # the frame since which nothing has changed
        self._scene_since, self._settled = 0.0, False
        self._close()

    def _close(self) -> None:
        self._reel = _Reel()
        self._since: float | None = None  # when the pass began
        self._peak, self._reported = 0.0, False
        self._parked: Backdrop | None = None  # what first stood in the region, during this pass
        self._in_front = _Reel()  # what has hidden that since

    def feed(self, frame: Frame) -> Iterator[Pass]:
        """The passes that this frame completes."""
        if frame.pixels.shape != self._shape:
            yield from self.finish()
            self._shape = frame.pixels.shape
            self._start_learning()
        elif frame.clock - self._clock > BREAK and not self._reported and self._backdrop:
            yield from self.finish()
        self._clock = frame.clock
        crop = cut(frame.pixels, self._region)
        view = _View(replace(frame, pixels=crop), sketch_of(crop))
        settles = self._settles(view)
        if self._backdrop is None:
            yield from self._learn(view, settles)
            return
        yield from self._track(view)
        if self._since is not None:
            yield from self._reconsider(view, settles)

    def finish(self) -> Iterator[Pass]:
        """End the pass that is under way, if any."""
        if self._backdrop and self._since is not None and not self._reported:
            if self._peak >= OBJECT and self._reel.views:
                yield _best_of(self._reel.views)
            elif not self._hinted:
                self._hinted = True
                self._say(
                    f"Something passed that filled only {self._peak:.0%} of the region, too little "
                    "for an object. If it was one, fit --roi to it: --setup shows how."
                )
        self._close()

    def _settles(self, view: _View) -> bool:
        """True in the one frame in which a scene has been still for long enough."""
        if self._scene is None or self._scene.has_changed(view.sketch):
            self._scene, self._scene_since = Backdrop([view.sketch]), self._clock
            self._settled = False
        elif not self._settled and self._clock - self._scene_since >= STILL:
            self._settled = True
            return True
        return False

    def _learn(self, view: _View, settles: bool) -> Iterator[Pass]:
        self._reel.offer(view)
        early = self._reel.views
        if not settles and self._clock - early[0].frame.clock < LEARNING:
            return
        self._backdrop = Backdrop([each.sketch for each in ([view] if settles else early)])
        self._close()
        known = settles and self._is_known(view.frame.pixels)
        if known:
            yield _best_of([view.kept()])
        else:
            for each in early:
                yield from self._track(each)
        if settles:
            self._first, self._first_known = view.kept(), known

    def _track(self, view: _View) -> Iterator[Pass]:
        assert self._backdrop is not None
        cells = self._backdrop.differing(view.sketch)
        covered, middle = float(cells.mean()), float(cells[MIDDLE].mean())
        if covered > OBJECT and self._backdrop.is_relit(view.sketch, cells):
            self._backdrop, covered, middle = Backdrop([view.sketch]), 0.0, 0.0
        elif covered <= EMPTY and middle < LEFT:
            self._backdrop.follow(view.sketch)
        if self._since is None and middle > ARRIVED:
            self._since = view.frame.clock
        if self._since is not None and middle < LEFT:
            if self._peak >= OBJECT:
                self._first = None  # it has come back, as no object does
            yield from self.finish()
        elif self._since is not None:
            self._peak = max(self._peak, covered)
            if covered >= OBJECT:
                self._reel.offer(replace(view, covered=covered))

    def _reconsider(self, view: _View, settles: bool) -> Iterator[Pass]:
        """In mid-pass: what stands in the region is an object at rest, or the true backdrop."""
        assert self._since is not None
        if self._former and self._former.differing(view.sketch).mean() <= EMPTY:
            self._backdrop, self._former = self._former, None
            self._close()
        elif self._parked and self._has_come_back(self._parked, view):
            yield _best_of(self._in_front.views)
            self._former, self._backdrop, self._first = self._backdrop, self._parked, None
            self._close()
        elif settles and self._first and self._peak >= OBJECT and self._outdoes(self._first, view):
            if not self._first_known:  # too unsure an object to be enrolled unasked
                yield replace(_best_of([self._first]), filled=OBJECT)
            self._former = None if self._first_known else self._backdrop
            self._backdrop, self._first = Backdrop([view.sketch]), None
            self._close()
        elif settles and self._parked is None:
            self._parked = self._scene
        elif self._settled and self._clock - self._scene_since >= PARKED:
            self._since, views = self._clock, self._reel.views
            if not self._reported and views and views[-1].covered >= FILLED:
                self._reported = True
                yield _best_of(views)
        elif self._clock - self._since > ENDLESS:
            yield from self.finish()
            self._start_learning()

    def _has_come_back(self, parked: Backdrop, view: _View) -> bool:
        """Whether something has passed in front of it, with the backdrop never seen between."""
        covered = float(parked.differing(view.sketch).mean())
        if covered >= OBJECT and not self._in_front.views and parked.is_shifted(view.sketch):
            self._parked = None  # it has moved, as no backdrop does
        elif covered >= OBJECT:
            self._in_front.offer(replace(view, covered=covered))
        return covered <= EMPTY and bool(self._in_front.views)

    def _outdoes(self, first: _View, later: _View) -> bool:
        """Whether a later still scene makes the likelier backdrop."""
        if self._first_known:
            return not self._is_known(later.frame.pixels)
        return first.has_texture() and not later.has_texture()
