# A clone of the working tree, and the tarball that it makes, for the tests of packaging.

# bats 1.8 takes a skip in here for a failure, so setup does the skipping.
setup_file() {
    common_setup_file
    command -v git >/dev/null || return 0
    export GIT_CONFIG_GLOBAL=/dev/null
    unset MAKEFLAGS MAKELEVEL PREFIX DESTDIR WERROR SOURCE_DATE_EPOCH "${!GIT_DIR@}" "${!GIT_INDEX@}"

    # The working tree as it would be committed, whether or not it has been.
    git init -q --bare origin.git
    local git=(git -C "$ROOT" --git-dir "$SHARED/origin.git" --work-tree .)
    "${git[@]}" add --all
    "${git[@]}" -c user.name=test -c user.email=test@localhost commit -qm test
    clone clone
    build clone dist
    VERSION=$(memrecorder --version | awk '{ print $2; exit }')
    export VERSION TARBALL=$SHARED/clone/build/memrecorder-$VERSION.tar.gz
}

setup() {
    common_setup
    need git
}

clone() {
    git clone -q "file://$SHARED/origin.git" "$1"
}

# unpack FOLDER
unpack() {
    mkdir -p "$1"
    tar -xzf "$TARBALL" -C "$1" --strip-components 1
}

# build FOLDER ARGUMENT...
build() {
    env -u BUILD -u SANITIZE -u CFLAGS make -s -j"$(nproc)" -C "$@"
}

# Any call of git is a failure.
hide_git() {
    mkdir no-git
    printf '#!/bin/sh\ntouch "%s/git-was-called"; exit 127\n' "$SCRATCH" >no-git/git
    chmod +x no-git/git
    PATH=$SCRATCH/no-git:$PATH
}
