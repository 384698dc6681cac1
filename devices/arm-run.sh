#!/usr/bin/env bash
# Run Python on this checkout on an emulated ARM core. It proves results, never speed.
set -euo pipefail

usage() {
    echo "usage: devices/arm-run.sh ROOT cortex-a53|cortex-a72|cortex-a76 PYTHON_ARGUMENT..." >&2
    exit 2
}
[[ $# -ge 3 ]] || usage
checkout=$(dirname "$(dirname "$(realpath "$0")")")
root=$(realpath -m "$1")
core=$2
shift 2
[[ -e $root/.ready ]] || { echo "first run devices/arm-root.sh $root" >&2; exit 2; }

features="fp asimd evtstrm crc32 cpuid"
case $core in
    cortex-a53) part=0xd03 ;;
    cortex-a72) part=0xd08 ;;
    cortex-a76) part=0xd0b features+=" atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp" ;;
    *) usage ;;
esac

# qemu looks for every path under -L first. So each core gets a view of the root with its own
# /proc/cpuinfo, which LLVM reads, and without which onnxruntime and LiteRT crash.
view=$root/cores/$core
if [[ ! -e $view/proc/cpuinfo ]]; then
    mkdir -p "$view/proc"
    ln -sfn ../../usr ../../lib "$view"
    for ((number = 0; number < $(getconf _NPROCESSORS_CONF); number++)); do
        printf '%s\t: %s\n' processor "$number" Features "$features" "CPU implementer" 0x41 \
            "CPU architecture" 8 "CPU variant" 0x0 "CPU part" "$part" "CPU revision" 3
        echo
    done >"$view/proc/cpuinfo.$$"
    mv "$view/proc/cpuinfo.$$" "$view/proc/cpuinfo"
fi

unset OPENBLAS_CORETYPE LD_LIBRARY_PATH LD_PRELOAD  # they would name the host's
export PYTHONHOME=$root/usr PYTHONPATH=$checkout:$root/wheels PYTHONNOUSERSITE=1
export NUMBA_CACHE_DIR=${ARM_KERNELS:-$root/kernels}  # an empty folder makes the emulator compile
exec qemu-aarch64-static -cpu "$core" -L "$view" "$root/usr/bin/python3" "$@"
