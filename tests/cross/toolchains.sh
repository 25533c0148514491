# shellcheck shell=bash
# Toolchains for other platforms, for scripts to source. Each function installs what is missing
# (by apt, by rustup or under $PULSEFOLD_TEST_TOOLS) and exports what cargo needs.
#
#   use_windows   cargo build --target x86_64-pc-windows-gnu
#   use_wine      cargo run and cargo test for that target; $WINE PROGRAM.exe
#   use_aarch64   cargo build, run and test --target aarch64-unknown-linux-gnu; $QEMU_AARCH64 PROGRAM
#   use_macos     cargo check --target aarch64-apple-darwin
#
# A target's standard library comes from rustup. Where that fails it is compiled from conda-forge's
# rust-src, which takes micromamba and a minute; RUSTFLAGS must then be unset.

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
    [ -d "$library" ] || flock "$CROSS/source.lock" sh -c '[ -d "$1" ] ||
        micromamba create -q -y -p "$2" -c conda-forge --no-deps "rust-src=$3" >/dev/null' \
        sh "$library" "$source" "$RUST_VERSION"

    export RUSTC_BOOTSTRAP=1
    RUSTFLAGS="-Zforce-unstable-if-unmarked -Cembed-bitcode=yes" CARGO_PROFILE_RELEASE_DEBUG=0 \
        cargo "${2:-build}" -q --locked --release --target "$target" \
        --features backtrace,panic-unwind \
        --manifest-path "$library/sysroot/Cargo.toml" --target-dir "$build"
    mkdir -p "$out"
    find "$build/$target/release/deps" \( -name '*.rlib' -o -name '*.rmeta' \) -exec cp -t "$out" {} +
    if [ "$target" = x86_64-pc-windows-gnu ]; then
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
    if command -v rustup >/dev/null && rustup -q target add "$1"; then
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
    local shim=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
    [ ! -e "$WINEPREFIX/complete" ] || return 0
    "$WINE" wineboot -i
    "$WINE" winecfg -v win10
    # Rust's standard library imports ProcessPrng, which Windows 10 has and Wine 8 lacks.
    [ -e "$shim" ] || x86_64-w64-mingw32-gcc -shared -O2 -x c - -ladvapi32 -o "$shim" <<'C'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID buffer, ULONG length);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T length) {
    return SystemFunction036(buffer, (ULONG)length);
}
C
    touch "$WINEPREFIX/complete"
}

use_aarch64() {
    apt_install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    export QEMU_AARCH64="qemu-aarch64 -L /usr/aarch64-linux-gnu"
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$QEMU_AARCH64
    use_target aarch64-unknown-linux-gnu
}

use_macos() {
    use_target aarch64-apple-darwin check
}
