"""Fill an emulated root's numba cache from the host, many times faster than qemu would compile.

The host's numba is the root's, and its LLVM has every back end, so it needs only to be told the
core. This process learns the kernels' types by running them. A second, on the root's version of
Python, compiles for those types and runs nothing. What it misses, the emulator compiles itself.
"""

import argparse
import fcntl
import os
import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

HERE = Path(__file__).resolve().parent
ASK_LLVM = (
    "import llvmlite.binding as b; "
    "print(b.get_process_triple(), b.get_host_cpu_name(), b.get_host_cpu_features().flatten())"
)


def loaded_kernels() -> list[tuple[str, str, Any]]:
    """The module and name of each kernel that has been called, except the simulator's."""
    from numba.core.dispatcher import Dispatcher

    return [
        (module, name, value)
        for module in sorted(sys.modules)
        if module.startswith("edge_reid.") and not module.startswith("edge_reid.data")
        for name, value in vars(sys.modules[module]).items()
        if isinstance(value, Dispatcher) and value.__module__ == module and value.signatures
    ]


def used_kernels() -> list[tuple[str, str, tuple]]:
    """The module, name and argument types of each call that a device makes."""
    from edge_reid.model.file import load_model
    from edge_reid.station.warmup import warm_up

    warm_up(load_model())
    return [(*where, types) for *where, kernel in loaded_kernels() for types in kernel.signatures]


def compile_for(triple: str, assembly: str) -> None:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.get_process_triple = lambda: triple
    llvm.Target.from_default_triple = lambda: llvm.Target.from_triple(triple)
    for module, name, types in pickle.load(sys.stdin.buffer):
        getattr(import_module(module), name).compile(types)
    for module, name, kernel in loaded_kernels() if assembly else ():
        Path(assembly, f"{module}.{name}.s").write_text("".join(kernel.inspect_asm().values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", type=Path, help="made by arm-root.sh")
    parser.add_argument("core", help="as for arm-run.sh")
    parser.add_argument("--assembly", type=Path, help="a folder for each kernel's NEON")
    given = parser.parse_args()
    root = given.root.resolve()
    asked = [HERE / "arm-run.sh", root, given.core, "-c", ASK_LLVM]
    triple, name, features = subprocess.check_output(asked, text=True).split()
    if given.assembly:
        given.assembly.mkdir(parents=True, exist_ok=True)
    scratch = TemporaryDirectory()  # for assembly, which a cached kernel does not have
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, (HERE, HERE.parent, root / "host"))),
        "NUMBA_CACHE_DIR": scratch.name if given.assembly else str(root / "kernels"),
        "NUMBA_CPU_NAME": name,
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_USE_LLVMLITE_MEMORY_MANAGER": "1",  # keeps sections within reach of ARM's branches
    }
    python = (root / "usr/bin/python3").readlink().name
    code = "import sys, cross_compile; cross_compile.compile_for(*sys.argv[1:])"
    command = [python, "-S", "-c", code, triple, given.assembly or ""]
    # Two writers at once could give one of the cache's files to two signatures.
    fcntl.flock(os.open(root, os.O_RDONLY), fcntl.LOCK_EX)
    with scratch:
        subprocess.run(command, input=pickle.dumps(used_kernels()), env=environment, check=True)


if __name__ == "__main__":
    main()
