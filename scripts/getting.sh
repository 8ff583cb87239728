# What the scripts that get a server share. Each sets `home` and defines `installed`, `from_conda_forge` and
# `from_debian`, then calls `get`.

conda_forge_create() {
    micromamba create --yes --quiet --prefix "$home" --override-channels --channel conda-forge "$@"
}

# With package lists of its own, apt needs no root to fetch.
private_apt() {
    apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o Debug::NoLocking=1 \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

# Installing Debian's packages would start system services, so they are only unpacked, with whatever they
# need that the machine lacks.
debian_unpack() {
    mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/files" || return
    private_apt update || return
    private_apt install --yes --download-only --no-install-recommends "$@" || return
    for package in "$work"/cache/archives/*.deb; do
        dpkg-deb --extract "$package" "$work/files" || return
    done
    mv "$work/files/usr" "$home"
}

# Tries one route, on no remains of another.
attempt() {
    rm -rf "$home"
    "$1" && [ -n "$(installed)" ]
}

# get NAME ADVICE…: does nothing if the machine has it, and leaves no half of an installation behind.
get() {
    name=$1
    shift
    found=$(installed)
    if [ -z "$found" ]; then
        mkdir -p "$(dirname -- "$home")"
        work=$(mktemp -d "$home-download.XXXXXX")
        trap 'rm -rf "$work"; [ -n "$found" ] || rm -rf "$home"' EXIT
        trap 'exit 130' INT TERM
        { have micromamba && say "Getting $name from conda-forge, into $home" && attempt from_conda_forge; } ||
            { have apt-get && say "Getting Debian's $name, into $home" && attempt from_debian; } ||
            fail "Could not get $name: that takes a working micromamba or apt-get." "$@"
        found=$(installed)
    fi
    say "$name is in $found"
}
