#!/bin/bash
# Installs other vendors' OpenCL runtimes under $PULSEFOLD_TEST_TOOLS, on x86-64 Debian 12.
#     tests/runtimes.sh [pocl7] [intel] [rusticl25] [rusticl22] [pocl32]
# None is registered with the system. Each gets a script NAME/run that runs a command with it alone.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/setup.sh

pocl7() {
    conda_create "$1" 'pocl-cpu=7.1'
    echo "OCL_ICD_VENDORS='$1/lib/libpocl.so.2' POCL_CACHE_DIR='$1/cache' exec \"\$@\""
}

intel() {
    apt_install python3-pip >&2
    # The first needs the second but does not say so.
    python3 -m pip install --quiet --ignore-installed --prefix "$1" \
        intel-opencl-rt==2026.2.1 intel-cmplr-lib-rt==2026.2.1 >&2
    echo "OCL_ICD_VENDORS='$(find "$1" -name libintelocl.so | head -1)' exec \"\$@\""
}

# unpack FOLDER SUITE PROCESSOR PACKAGE: unpacks a Debian package with all that it needs.
unpack() {
    local mirror package options=(-qq -o "Dir::Etc::SourceList=$1/apt/list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$1/apt/lists" -o "Dir::State::status=$1/apt/status" -o "Dir::Cache=$1/apt"
        -o "APT::Architecture=$3" -o "APT::Architectures=$3" -o APT::Sandbox::User=root)
    mkdir -p "$1"/{apt/lists/partial,apt/archives/partial,tmp,proc,dev,sys}
    : > "$1/apt/status"
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' | sed -n 1p)
    echo "deb [arch=$3 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" > "$1/apt/list"
    apt-get "${options[@]}" update >&2
    apt-get "${options[@]}" --yes --download-only --no-install-recommends install "$4" >&2
    for package in "$1"/apt/archives/*.deb; do
        dpkg -x "$package" "$1"
    done
    rm -r "$1/apt"
}

# Debian's PoCL for 32-bit x86, whose package cannot be installed beside a 64-bit compiler.
pocl32() {
    local libraries=$1/usr/lib/i386-linux-gnu
    unpack "$1" bookworm i386 pocl-opencl-icd
    echo "LD_LIBRARY_PATH='$libraries:$1/lib/i386-linux-gnu' OCL_ICD_VENDORS='$libraries/libpocl.so.2' \\"
    echo "    POCL_CACHE_DIR='$1/cache' exec \"\$@\""
}

# rusticl FOLDER SUITE: Mesa reads its compiler's files from fixed paths, and a newer Debian's needs
# that Debian's C library. So it runs with FOLDER as its root, in which /tmp is the real one.
rusticl() {
    unpack "$1" "$2" amd64 mesa-opencl-icd
    rm "$1/etc/OpenCL/vendors/mesa.icd"
    [ -e "$1/lib" ] || ln -s usr/lib "$1/lib"
    [ -e "$1/lib64" ] || ln -s usr/lib64 "$1/lib64"
    touch "$1/program"
    cat <<RUN
RUSTICL_ENABLE=llvmpipe LP_CL=1 exec unshare --map-root-user --mount sh -ec '
    for place in proc dev tmp; do mount --rbind /\$place "\$0/\$place"; done
    mount --bind "\$1" "\$0/program"
    shift
    exec unshare --root "\$0" --wd "\$PWD" /program "\$@"' '$1' "\$@"
RUN
}

rusticl25() { rusticl "$1" trixie; }
rusticl22() { rusticl "$1" bookworm; }

[ $# -gt 0 ] || set -- pocl7 intel rusticl25 rusticl22 pocl32
for name; do
    folder=$PULSEFOLD_TEST_TOOLS/$name
    [ ! -x "$folder/run" ] || continue
    rm -rf "${folder:?}"
    "$name" "$folder" > "$folder.run"
    { echo '#!/bin/sh'; cat "$folder.run"; } > "$folder/run"
    rm "$folder.run"
    chmod +x "$folder/run"
done
