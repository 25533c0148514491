#!/bin/bash
# Makes the release archives and SHA256SUMS in dist/, on x86-64 Debian or Ubuntu.
#     release/build.sh [PLATFORM...]
# docs/releases.md describes them. release/check.sh runs them.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/cross/toolchains.sh
. tests/cross/toolchains.sh

NATIVE=x86_64-pc-linux-gnu
GLIBC=2.17
version=$(cargo pkgid | sed 's/.*[#@]//')
targets=${CARGO_TARGET_DIR:-target}
dist=$PWD/dist
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
# A flag such as target-cpu=native would make a program that other computers cannot run.
unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS

fail() {
    echo "release/build.sh: $*" >&2
    exit 1
}

# Zig's linker carries the symbol lists of old versions of glibc. A static program is no way out,
# because it could not load an OpenCL driver.
use_zig() {
    if [ ! -e "$CROSS/zig/complete" ]; then
        python3 -m venv "$CROSS/zig"
        "$CROSS/zig/bin/pip" install -q cargo-zigbuild==0.24.1 ziglang==0.17.1
        touch "$CROSS/zig/complete"
    fi
    PATH=$CROSS/zig/bin:$PATH
}

# build_linux TARGET: sets program.
build_linux() {
    use_zig
    cargo zigbuild --locked --release --bin pulsefold --target "$1.$GLIBC"
    program=$targets/$1/release/pulsefold
    local newest
    newest=$(readelf -V "$program" | grep -o 'GLIBC_[0-9.]*' | sort -uV | tail -1)
    [ "$(printf '%s\n' "$newest" "GLIBC_$GLIBC" | sort -V | tail -1)" = "GLIBC_$GLIBC" ] ||
        fail "$program needs $newest"
}

# build PLATFORM: sets program.
build() {
    case $1 in
        "$NATIVE") build_linux x86_64-unknown-linux-gnu ;;
        aarch64-unknown-linux-gnu)
            use_aarch64
            unset CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER
            build_linux aarch64-unknown-linux-gnu
            ;;
        i686-pc-linux-gnu)
            use_target i686-unknown-linux-gnu
            build_linux i686-unknown-linux-gnu
            ;;
        arm-unknown-linux-gnueabihf)
            use_arm
            unset CARGO_TARGET_ARM_UNKNOWN_LINUX_GNUEABIHF_LINKER
            build_linux arm-unknown-linux-gnueabihf
            ;;
        windows_intelx86)
            apt_install gcc-mingw-w64-i686-win32
            use_target i686-pc-windows-gnu
            cargo build --locked --release --bin pulsefold --target i686-pc-windows-gnu
            program=$targets/i686-pc-windows-gnu/release/pulsefold.exe
            ;;
        windows_x86_64)
            use_windows
            cargo build --locked --release --bin pulsefold --target x86_64-pc-windows-gnu
            program=$targets/x86_64-pc-windows-gnu/release/pulsefold.exe
            ;;
        *) fail "no such platform: $1" ;;
    esac
    grep -qa 'API_VERSION_[0-9]' "$program" || fail "$program lacks BOINC's API version"
}

# pack PLATFORM: archives $program with what every platform shares.
pack() {
    local name=pulsefold_${version}_$1
    cp -R "$work/shared" "$work/$name"
    cp "$program" "$work/$name/"
    chmod -R u=rwX,go=rX "$work/$name"
    find "$work/$name" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
    rm -f "$dist/$name".*
    case $1 in
        windows*) (cd "$work" && find "$name" | sort | zip -qX "$dist/$name.zip" -@) ;;
        *) tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -c "$name" |
            gzip -9n > "$dist/$name.tar.gz" ;;
    esac
}

[ $# -gt 0 ] || set -- "$NATIVE" windows_x86_64 aarch64-unknown-linux-gnu \
    i686-pc-linux-gnu windows_intelx86 arm-unknown-linux-gnueabihf
apt_install binutils python3-venv zip
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$dist" "$work/shared"

build "$NATIVE"
"$program" manual --out "$work/shared"
cp -R README.md LICENSE* app_info docs "$work/shared/"
python3 release/notices.py > "$work/shared/THIRD-PARTY-LICENSES.txt"
for platform; do
    build "$platform"
    pack "$platform"
done
cd "$dist"
sha256sum "pulsefold_${version}"_* | tee SHA256SUMS
