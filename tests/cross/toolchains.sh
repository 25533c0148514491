# shellcheck shell=bash
# Toolchains for other platforms, for scripts to source. Each function installs what is missing
# (by apt, by rustup or under $PULSEFOLD_TEST_TOOLS) and exports what cargo needs.
#
#   use_windows     cargo build --target x86_64-pc-windows-gnu
#   use_wine        cargo run and cargo test for that target; $WINE PROGRAM.exe
#   use_windows32   cargo build, run and test --target i686-pc-windows-gnu; $WINE32 PROGRAM.exe
#   use_linux32     the same for i686-unknown-linux-gnu
#   use_aarch64     the same for aarch64-unknown-linux-gnu; $QEMU_AARCH64 PROGRAM
#   use_arm         the same for arm-unknown-linux-gnueabihf; $QEMU_ARM PROGRAM
#   use_target TARGET check    cargo check --target TARGET
#
# A target's standard library comes from rustup. Where that fails it is compiled from conda-forge's
# rust-src, which takes a minute; RUSTFLAGS must then be unset.

# shellcheck source=tests/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/../setup.sh"

CROSS=$PULSEFOLD_TEST_TOOLS/cross
RUST_VERSION=$(rustc -V | cut -d' ' -f2)
SYSROOT=$CROSS/sysroot-$RUST_VERSION
mkdir -p "$CROSS"

# compile_std TARGET [check]: fills $SYSROOT. With `check` it makes only what `cargo check` reads.
compile_std() (
    set -e
    target=$1
    out=$SYSROOT/lib/rustlib/$target/lib
    source=$CROSS/rust-src-$RUST_VERSION
    library=$source/lib/rustlib/src/rust/library
    build=$CROSS/std-build-$target
    exec 9>"$CROSS/$target.lock"
    flock 9
    [ ! -e "$out/complete" ] || exit 0
    [ -d "$library" ] || flock "$CROSS/source.lock" bash -c '[ -d "$1" ] ||
        conda_create "$2" --no-deps "rust-src=$3"' \
        bash "$library" "$source" "$RUST_VERSION"

    export RUSTC_BOOTSTRAP=1
    RUSTFLAGS="-Zforce-unstable-if-unmarked -Cembed-bitcode=yes" CARGO_PROFILE_RELEASE_DEBUG=0 \
        cargo "${2:-build}" -q --locked --release --target "$target" \
        --features backtrace,panic-unwind \
        --manifest-path "$library/sysroot/Cargo.toml" --target-dir "$build"
    mkdir -p "$out"
    find "$build/$target/release/deps" \( -name '*.rlib' -o -name '*.rmeta' \) -exec cp -t "$out" {} +
    if [[ $target = *-windows-gnu ]]; then
        # MinGW links these two around every program, and no crate of the library produces them.
        for object in rsbegin rsend; do
            rustc --target "$target" --sysroot "$SYSROOT" -O --emit=obj \
                "$library/rtstartup/$object.rs" -o "$out/$object.o"
        done
    fi
    rm -rf "$build"
    touch "$out/complete"
)

# use_target TARGET [check]: makes the target's standard library available to cargo.
use_target() {
    local prefix=CARGO_TARGET_${1//-/_}
    [ ! -d "$(rustc --print sysroot)/lib/rustlib/$1" ] || return 0
    if command -v rustup >/dev/null && rustup -q target add "$1" 2>/dev/null; then
        return 0
    fi
    compile_std "$@"
    export "${prefix^^}_RUSTFLAGS=--sysroot=$SYSROOT" "${prefix^^}_RUSTDOCFLAGS=--sysroot=$SYSROOT"
}

use_windows() {
    apt_install gcc-mingw-w64-x86-64-win32
    use_target x86_64-pc-windows-gnu
}

use_wine() {
    apt_install gcc-mingw-w64-x86-64-win32 wine wine64
    WINE=/usr/lib/wine/wine64
    [ -x "$WINE" ] || WINE=$(command -v wine)
    export WINE WINEPREFIX=$CROSS/wine WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml="
    export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=$WINE
    [ -e "$WINEPREFIX/complete" ] || make_prefix "$WINE" "$WINEPREFIX" x86_64
}

# make_prefix WINE FOLDER PROCESSOR
make_prefix() {
    local shim=$2/drive_c/windows/system32/bcryptprimitives.dll
    "$1" wineboot -i
    "$1" winecfg -v win10
    # Rust's standard library imports ProcessPrng, which Windows 10 has and Wine 8 lacks.
    [ -e "$shim" ] || "$3-w64-mingw32-gcc" -shared -O2 -Wl,--kill-at -x c - -ladvapi32 -o "$shim" <<'C'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID buffer, ULONG length);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T length) {
    return SystemFunction036(buffer, (ULONG)length);
}
C
    touch "$2/complete"
}

use_aarch64() {
    apt_install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    export QEMU_AARCH64="qemu-aarch64 -L /usr/aarch64-linux-gnu"
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$QEMU_AARCH64
    use_target aarch64-unknown-linux-gnu
}

use_arm() {
    apt_install qemu-user gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
    export QEMU_ARM="qemu-arm -L /usr/arm-linux-gnueabihf"
    export CARGO_TARGET_ARM_UNKNOWN_LINUX_GNUEABIHF_LINKER=arm-linux-gnueabihf-gcc
    export CARGO_TARGET_ARM_UNKNOWN_LINUX_GNUEABIHF_RUNNER=$QEMU_ARM
    use_target arm-unknown-linux-gnueabihf
}

# Installs Debian's 32-bit x86 builds of these packages beside the 64-bit ones.
apt_install_i386() {
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    dpkg --print-foreign-architectures | grep -qx i386 || "${as_root[@]}" dpkg --add-architecture i386
    apt_install "${@/%/:i386}"
}

use_linux32() {
    apt_install gcc-i686-linux-gnu libc6-dev-i386-cross
    apt_install_i386 libc6 libgcc-s1 ocl-icd-libopencl1
    export CARGO_TARGET_I686_UNKNOWN_LINUX_GNU_LINKER=i686-linux-gnu-gcc
    use_target i686-unknown-linux-gnu
}

# A prefix that was made with only 64-bit Wine cannot run 32-bit programs, so they get their own.
use_windows32() {
    apt_install gcc-mingw-w64-i686-win32 wine
    apt_install_i386 wine32 ocl-icd-libopencl1
    use_target i686-pc-windows-gnu
    WINE32=$CROSS/wine32/run
    export CARGO_TARGET_I686_PC_WINDOWS_GNU_RUNNER=$WINE32
    [ ! -e "$CROSS/wine32/complete" ] || return 0
    mkdir -p "$CROSS/wine32"
    printf '#!/bin/sh\nWINEPREFIX="%s" WINEARCH=win32 WINEDEBUG=-all WINEDLLOVERRIDES=%s exec /usr/lib/wine/wine "$@"\n' \
        "$CROSS/wine32" '${WINEDLLOVERRIDES:-mscoree,mshtml=}' > "$WINE32"
    chmod +x "$WINE32"
    make_prefix "$WINE32" "$CROSS/wine32" i686
}
