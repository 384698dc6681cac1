"""python -m benchmarks [SUITE...] [--json]: print each target beside the figure reached."""

import argparse
import json
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.sources import Sources

SUITES = (
    "kernels", "training", "profiling", "surfaces", "speed", "safety", "real", "watch", "serve",
    "faults",
)  # fmt: skip
SLOW = ("scale", "fleet", "people", "width", "installs", "chart")  # these run only when named


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES + SLOW))
    parser.add_argument("--json", action="store_true", help="a line of JSON per target")
    parser.add_argument(
        "--cache", type=Path, default=Path.home() / ".cache" / "edge-reid-benchmarks",
        help="where simulated photos are kept between runs",
    )  # fmt: skip
    parser.add_argument("--galleries", type=Path, help="keep galleries here, and reuse them")
    parser.add_argument("--tongji", type=Path, help="Tongji palms: holds train/ and val/")
    parser.add_argument("--pallet", type=Path, help="a folder of real gate photos of one block")
    parser.add_argument("--market", type=Path, help="Market-1501, as downloaded")
    parser.add_argument("--embeddings", type=Path, help="a checkout of psorus/PalletEns")
    parser.add_argument("--cgroup", type=Path, help="run `watch` in this, which caps its memory")
    args = parser.parse_args()
    if unknown := set(args.suites) - {*SUITES, *SLOW}:
        parser.error(f"no suite {unknown.pop()!r}: choose from {', '.join(SUITES + SLOW)}")

    with TemporaryDirectory() as scratch:
        sources = Sources(
            args.cache, args.galleries or Path(scratch), args.tongji, args.pallet, args.market,
            args.embeddings, args.cgroup,
        )  # fmt: skip
        for suite in args.suites or SUITES:
            print(f"{suite}:", file=sys.stderr, flush=True)
            for target in import_module(f"benchmarks.{suite}").run(sources):
                print(json.dumps(target.record()) if args.json else target.line(), flush=True)


main()
