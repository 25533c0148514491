# Sourced by tests/run.sh, .ci/run and tests/cross/toolchains.sh, from the repository's root.

export PULSEFOLD_TEST_TOOLS=${PULSEFOLD_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/pulsefold-tests}

# Installs those of the named packages that are missing.
apt_install() {
    local package missing=() as_root=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "no apt-get here; what follows needs the likes of: ${missing[*]}" >&2
        return 0
    fi
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}"
}
export -f apt_install

conda_program() {
    command -v micromamba || command -v mamba || command -v conda
}

# conda_create PREFIX ARGUMENT...: makes an environment of packages from conda-forge.
conda_create() {
    local program
    if ! program=$(conda_program); then
        echo "${*:2} comes from conda-forge, which needs micromamba, mamba or conda on the PATH" >&2
        return 1
    fi
    "$program" create --quiet --yes --channel conda-forge --prefix "$@" >&2
}
export -f conda_program conda_create

install_test_tools() {
    local script
    mkdir -p "$PULSEFOLD_TEST_TOOLS"
    for script in tests/setup/*.sh; do
        bash -e "$script"
    done
}
