#!/usr/bin/env bash
# Build an aarch64 root like Raspberry Pi OS's, for devices/arm-run.sh. It needs Debian, but neither
# root nor a container engine, and writes only under ROOT.
set -euo pipefail

[[ $# -eq 1 ]] || { echo "usage: devices/arm-root.sh ROOT" >&2; exit 2; }
here=$(dirname "$(realpath "$0")")
root=$(realpath -m "$1")
python=${PYTHON:-python3}  # any with pip

# Not those for some versions of Python only, which pip would judge by its own.
mapfile -t wanted < <(sed -n '/^dependencies/,/^]/s/^ *"\([^";]*\)".*/\1/p' "$here/../pyproject.toml")
wanted+=(ai-edge-litert)

mkdir -p "$root"
exec 9<"$root"
flock 9  # tests may ask at once
stamp=$(cat "$0" <(echo "${wanted[@]}") | sha256sum)
[[ $(cat "$root/.ready" 2>/dev/null) == "$stamp" ]] && exit
if [[ -n $(ls -A "$root") && ! -e $root/.arm-root ]]; then
    echo "$root holds other files: choose an empty folder" >&2
    exit 2
fi
find "$root" -mindepth 1 -delete
mkdir -p "$root"/apt/{lists/partial,archives/partial} "$root/usr/lib"
touch "$root/.arm-root" "$root/apt/status"
ln -s usr/lib "$root/lib"

apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "Dir::State=$root/apt" -o "Dir::State::status=$root/apt/status" -o "Dir::Cache=$root/apt"
    -o Debug::NoLocking=true -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update || true  # a third party's source may lack arm64; Debian's fails the next line
"${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6 libgomp1
for package in "$root"/apt/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"
done
rm -rf "$root/apt"

version=$(readlink "$root/usr/bin/python3")
version=${version#python}
# picamera2 holds Bookworm's users to its numpy.
[[ $version == 3.11 ]] && wanted+=("numpy==1.24.*")

wheels() {  # the architecture, the folder, and what to put there
    local platforms=(--platform "manylinux2014_$1") glibc
    for glibc in {17..36}; do
        platforms+=(--platform "manylinux_2_${glibc}_$1")
    done
    "$python" -m pip install -qq --disable-pip-version-check --no-compile --no-warn-conflicts \
        --target "$root/$2" --python-version "$version" --only-binary=:all: \
        "${platforms[@]}" "${@:3}"
}
wheels aarch64 wheels "${wanted[@]}"
# What the kernels import, in the same versions, for cross_compile.py.
mapfile -t same < <("$python" -m pip freeze --path "$root/wheels" |
    grep -iE '^(numba|llvmlite|numpy|opencv|pillow|simplejpeg|tqdm)')
wheels "$(uname -m)" host --no-deps "${same[@]}"

echo "$stamp" >"$root/.ready"
