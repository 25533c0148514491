#!/bin/sh
# Lays out app versions for update_versions. Run it in the project's root:
#     add_version.sh FOLDER...
# Each FOLDER is an unpacked release archive, such as pulsefold_0.2.0_windows_x86_64. A signature
# beside its program, in pulsefold.sig or pulsefold.exe.sig, is copied too.
set -eu
kit=$(dirname "$0")
app=${APP:-pulsefold}

fail() {
    echo "add_version.sh: $*" >&2
    exit 1
}

[ -f config.xml ] || fail "run this in the root of the BOINC project"
[ $# -gt 0 ] || fail "name the unpacked release archives"
for folder; do
    name=$(basename "$folder")
    release=$(echo "$name" | sed -nE 's/^pulsefold_([0-9]+\.[0-9]+\.[0-9]+)_.+/\1/p')
    [ -n "$release" ] || fail "$name is not named pulsefold_VERSION_PLATFORM"
    platform=${name#pulsefold_"$release"_}
    case $platform in
        windows*) suffix=.exe ;;
        *) suffix= ;;
    esac
    [ -f "$folder/pulsefold$suffix" ] || fail "$folder holds no pulsefold$suffix"
    # BOINC's versions have two parts: release 1.2.3 is its 102.03.
    version=$(echo "$release" | awk -F. '{ printf "%d.%02d", $1 * 100 + $2, $3 }')
    for class in mt opencl_nvidia opencl_ati opencl_intel_gpu; do
        target=apps/$app/$version/${platform}__$class
        program=$target/$name$suffix
        if [ -f "$target/version.xml" ] && ! cmp -s "$folder/pulsefold$suffix" "$program"; then
            fail "$program is another build of this release, and BOINC's files may never change"
        fi
        mkdir -p "$target"
        cp "$folder/pulsefold$suffix" "$program"
        [ ! -f "$folder/pulsefold$suffix.sig" ] || cp "$folder/pulsefold$suffix.sig" "$program.sig"
        sed "s/PROGRAM/$name$suffix/" "$kit/version.xml" > "$target/version.xml"
        echo "$target"
    done
done
