#!/bin/bash
# Installs other vendors' OpenCL runtimes under $PULSEFOLD_TEST_TOOLS, on x86-64 Debian 12.
#     tests/runtimes.sh [pocl7] [intel] [rusticl25] [rusticl22]
# None is registered with the system. Each gets a script NAME/run that runs a command with it alone.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/setup.sh

pocl7() {
    "$(command -v micromamba || command -v mamba || command -v conda)" \
        create --quiet --yes --prefix "$1" --channel conda-forge 'pocl-cpu=7.1' >&2
    echo "OCL_ICD_VENDORS='$1/lib/libpocl.so.2' POCL_CACHE_DIR='$1/cache' exec \"\$@\""
}

intel() {
    apt_install python3-pip >&2
    # The first needs the second but does not say so.
    python3 -m pip install --quiet --ignore-installed --prefix "$1" \
        intel-opencl-rt==2026.2.1 intel-cmplr-lib-rt==2026.2.1 >&2
    echo "OCL_ICD_VENDORS='$(find "$1" -name libintelocl.so | head -1)' exec \"\$@\""
}

# rusticl FOLDER SUITE: Mesa reads its compiler's files from fixed paths, and a newer Debian's needs
# that Debian's C library. So it runs with FOLDER as its root, in which /tmp is the real one.
rusticl() {
    local mirror package options=(-qq -o "Dir::Etc::SourceList=$1/apt/list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$1/apt/lists" -o "Dir::State::status=$1/apt/status" -o "Dir::Cache=$1/apt")
    mkdir -p "$1"/{apt/lists/partial,apt/archives/partial,tmp,proc,dev,sys}
    : > "$1/apt/status"
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' | sed -n 1p)
    echo "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" > "$1/apt/list"
    apt-get "${options[@]}" update >&2
    apt-get "${options[@]}" --yes --download-only --no-install-recommends install mesa-opencl-icd >&2
    for package in "$1"/apt/archives/*.deb; do
        dpkg -x "$package" "$1"
    done
    rm -r "$1/apt" "$1/etc/OpenCL/vendors/mesa.icd"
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

[ $# -gt 0 ] || set -- pocl7 intel rusticl25 rusticl22
for name; do
    folder=$PULSEFOLD_TEST_TOOLS/$name
    [ ! -x "$folder/run" ] || continue
    rm -rf "${folder:?}"
    "$name" "$folder" > "$folder.run"
    { echo '#!/bin/sh'; cat "$folder.run"; } > "$folder/run"
    rm "$folder.run"
    chmod +x "$folder/run"
done
