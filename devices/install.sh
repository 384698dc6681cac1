#!/usr/bin/env bash
# Install edge-reid and its services on Raspberry Pi OS or JetPack. Run it again to upgrade: the
# gallery and the settings stay.
set -euo pipefail
umask 022

usage() {
    cat >&2 <<'END'
usage: sudo devices/install.sh [--source SOURCE] [--python PYTHON] [--gpu-wheel WHEEL] [--root DIR]
  --source     the camera, as `edge-reid watch` takes it; starts the services, now and at boot
  --python     a Python from 3.10 on; by default the last one used, or python3
  --gpu-wheel  the file or address of onnxruntime-gpu for this JetPack; kept for later runs
  --root       install under DIR and change nothing else: no apt, and nothing is started
END
    exit 2
}
fail() { echo "Error: $*" >&2; exit 1; }

camera='' python='' gpu_wheel='' root=''
while (($#)); do
    [[ -n ${2:-} ]] || usage
    case $1 in
        --source) camera=$2 ;;
        --python) python=$2 ;;
        --gpu-wheel) gpu_wheel=$2 ;;
        --root) root=$(realpath -m "$2") ;;
        *) usage ;;
    esac
    shift 2
done

here=$(dirname "$(realpath "$0")")
home=$root/opt/edge-reid
venv=$home/venv
settings=$root/etc/edge-reid.conf
services=(edge-reid-watch.service edge-reid-serve.service)
board=$(tr -d '\0' 2>/dev/null <"$root/proc/device-tree/model" || true)
started=("${services[@]}")
memory_kb=$(awk '/^MemTotal/ { print $2 }' "$root/proc/meminfo" 2>/dev/null || true)
((${memory_kb:-1000000} > 600000)) || started=(edge-reid-watch.service)  # 512 MB holds only one
[[ -n $python ]] || python=$(realpath -e "$venv/bin/python" 2>/dev/null || echo python3)

check_machine() {
    [[ $camera != *$'\n'* ]] || fail "the source must be one line"
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
        fail "$python is not Python 3.10 or later: install one, and name it with --python"
    "$python" -c 'import sys; sys.exit(sys.maxsize < 2**32)' ||
        fail "this system is 32-bit, for which numba has no build: install the 64-bit edition"
    [[ -n $root || $EUID -eq 0 ]] || fail "run this with sudo"
}

install_system_packages() {
    local wanted=(python3-venv) missing=() package
    [[ $board != Raspberry* ]] || wanted+=(python3-picamera2)
    [[ $board != NVIDIA* && $camera != *!* ]] || wanted+=(gstreamer1.0-{tools,plugins-{base,good}})
    for package in "${wanted[@]}"; do
        dpkg-query -Wf '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    if ((${#missing[@]})); then
        apt-get update
        apt-get install --yes --no-install-recommends "${missing[@]}"
    fi
}

pip() { "$venv/bin/python" -m pip --disable-pip-version-check --no-cache-dir --quiet "$@"; }

install_python_packages() {
    # With the system's packages, since picamera2 comes from apt alone.
    if [[ $("$venv/bin/python" -V 2>/dev/null) != "$("$python" -V)" || ! -e $venv/bin/pip ]]; then
        "$python" -m venv --clear --system-site-packages "$venv"
    fi
    # It is built for the system's numpy, as a Jetson's GPU wheel is, and breaks under
    # another major version.
    "$python" -I -c 'import numpy; print("numpy==" + numpy.__version__.split(".")[0] + ".*")' \
        >"$scratch/constraints" 2>/dev/null || true

    # From a copy, so that the build leaves nothing of root's in the checkout.
    mkdir "$scratch/source"
    tar -C "$here/.." --exclude __pycache__ -c pyproject.toml README.md LICENSE edge_reid |
        tar -C "$scratch/source" -x
    local extras=serve,fleet
    [[ $board != Raspberry* ]] || extras+=,tflite
    pip install --prefer-binary --constraint "$scratch/constraints" "$scratch/source[$extras]"

    if [[ -n $gpu_wheel ]]; then
        pip download --no-deps --dest "$scratch/gpu" "$gpu_wheel"
        rm -rf "$home/gpu"
        mv "$scratch/gpu" "$home/gpu"
    fi
    if [[ -d $home/gpu ]]; then  # the two builds share their files, so only one may be there
        pip uninstall --yes onnxruntime
        pip install --no-deps --force-reinstall "$home"/gpu/*.whl
    fi
    mkdir -p "$root/usr/local/bin"
    ln -sf "$venv/bin/edge-reid" "$root/usr/local/bin/edge-reid"
}

install_services() {
    mkdir -p "$root/etc/sysusers.d" "$root/etc/systemd/system"
    echo 'u edge-reid - "edge-reid services" /var/lib/edge-reid' >"$root/etc/sysusers.d/edge-reid.conf"
    systemd-sysusers ${root:+"--root=$root"} edge-reid.conf
    local service
    for service in "${services[@]}"; do
        install -m 644 "$here/$service" "$root/etc/systemd/system/$service"
    done
    # For root's eyes only: a stream's address may hold a password.
    [[ -e $settings ]] || install -m 600 "$here/edge-reid.conf" "$settings"
    if [[ -n $camera ]]; then
        local escaped=${camera//\\/\\\\}
        install -m 600 /dev/null "$settings.new"
        grep -v '^EDGE_REID_SOURCE=' "$settings" >>"$settings.new" || true
        printf 'EDGE_REID_SOURCE="%s"\n' "${escaped//\"/\\\"}" >>"$settings.new"
        mv "$settings.new" "$settings"
        systemctl ${root:+"--root=$root"} enable "${started[@]}"
    fi
}

start_services() {
    install -d -o edge-reid -g edge-reid -m 750 /var/lib/edge-reid
    # An empty gallery, in which the page can name the first objects.
    [[ -e /var/lib/edge-reid/gallery.db ]] || (cd /var/lib/edge-reid &&
        runuser -u edge-reid -- "$venv/bin/python" -c 'import edge_reid
edge_reid.Gallery("gallery.db").close()')
    systemctl daemon-reload
    systemctl try-restart "${services[@]}"
    [[ -z $camera ]] || systemctl start "${started[@]}"
}

check_machine
echo "Installing edge-reid in $home, on ${board:-a machine that is no known board}."
mkdir -p "$home"
scratch=$(mktemp -d "$home/scratch.XXXXXX")  # /tmp may be in a small board's memory
trap 'rm -rf "$scratch"' EXIT
export TMPDIR=$scratch
[[ -n $root ]] || install_system_packages
install_python_packages
install_services
unset TMPDIR NUMBA_CACHE_DIR  # the kernels go beside the code, where every user finds them
(cd "$home" && "$venv/bin/edge-reid" doctor --compile) || trouble=1
[[ -n $root ]] || start_services
[[ -z ${trouble:-} ]] || fail "edge-reid is installed, but has the problems shown above"
if grep -q '^EDGE_REID_SOURCE=' "$settings"; then
    echo "Done. Names appear in: journalctl -fu edge-reid-watch"
else
    echo "Done. To start the services, run this again with --source."
fi
