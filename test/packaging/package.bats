#!/usr/bin/env bats
# The three ways to get memrecorder: a clone, the tarball that the clone makes, and the Debian
# package that the tarball makes. The tarball has just the clone's files, so only the package is
# compiled, without optimization.
# bats file_tags=slow

load ../helpers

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

# Builds it for the first test that asks, with no git at hand, and sets $DEB.
need_package() {
    need dh dpkg-buildpackage
    (cd "$ROOT" && dpkg-checkbuilddeps) || skip "needs Debian's packages of the libraries"
    if [[ ! -d $SHARED/deb ]]; then
        local PATH=$PATH
        hide_git
        unpack source
        DEB_CFLAGS_SET='-O0 -g1' DEB_CPPFLAGS_SET='' DEB_BUILD_OPTIONS=noautodbgsym run -0 build source deb
        [[ ! -e git-was-called ]] || fail "the build called git"
        mv source/build/deb "$SHARED"
        rm -rf source
    fi
    DEB=$SHARED/deb/memrecorder_${VERSION}_$(dpkg --print-architecture).deb
    [[ -f $DEB ]] || fail "no $DEB: is debian/changelog at the version in Makefile.flags?"
}

@test "installed from a clone, every command works after the clone is gone" {
    need_memory_access
    clone clone
    mkdir clone/build
    cp "$BUILD"/{memrecorder,memrecorderd,libmemrecorder-track.so} clone/build
    run -0 build clone --assume-old=all install PREFIX="$SCRATCH/prefix"
    rm -rf clone
    run -0 "$ROOT/test/every-command" "$SCRATCH/prefix" \
        "$SCRATCH/prefix/etc/memrecorder/memrecorderd.conf" "$BUILD/test/subjects" 3>&-
}

@test "the tarball has the tracked files, and is the same from another clone and from itself" {
    umask 077
    clone again
    echo secret >again/untracked
    touch -d 2001-02-03 again/Makefile
    TZ=Asia/Tokyo build again dist
    cmp "$TARBALL" again/build/*.tar.gz
    diff <(git -C again ls-files | sort) <(tar -tzf "$TARBALL" | cut -d / -f 2- | sort)

    hide_git
    unpack unpacked
    build unpacked dist
    build unpacked dist
    cmp "$TARBALL" unpacked/build/*.tar.gz
    [[ ! -e git-was-called ]]
}

@test "lintian has no error or warning for the packages, and libdw is a dependency" {
    need lintian
    need_package
    run -0 lintian --fail-on error,warning "$SHARED"/deb/*.changes
    run -0 dpkg-deb --field "$DEB" Depends
    assert_output --partial libdw1
    run -0 dpkg-deb --contents "$DEB"
    assert_output --partial usr/share/doc/memrecorder/CHANGELOG.md
}

# A copy of this system that takes every write in memory, with mocks where systemd would be.
enter_scratch_system() {
    mkdir layers root
    mount -t tmpfs tmpfs layers
    mkdir layers/{upper,work}
    mount -t overlay overlay -o lowerdir=/,upperdir=layers/upper,workdir=layers/work root || exit 77
    [[ -x root/usr/bin/dpkg && -d root/var/lib/dpkg ]] || exit 77
    mount -t proc proc root/proc
    mount --rbind /dev root/dev
    mount -t tmpfs tmpfs root/run
    mkdir -p root/run/systemd/system root/mocks root/job
    mount --bind job root/job
    for program in systemctl deb-systemd-invoke; do
        printf '#!/bin/sh\necho %s "$@" >>/job/calls\n' "$program" >"root/mocks/$program"
        chmod +x "root/mocks/$program"
    done
}

inside() {
    chroot root env -C /job PATH=/mocks:/usr/sbin:/usr/bin:/sbin:/bin "$@"
}

install_upgrade_and_purge() {
    local config=/etc/memrecorder/memrecorderd.conf
    enter_scratch_system
    inside dpkg --purge memrecorder
    : >job/calls

    inside dpkg --install memrecorder.deb
    cp job/calls calls-at-install
    find root/etc/systemd root/usr/lib/systemd -type l -name memrecorderd.service >enabled
    inside id memrecorder
    inside systemd-analyze verify --man=no memrecorderd.service
    inside ./every-command /usr "$config" /job/subjects

    echo '; mine' >>"root$config"
    inside dpkg --install memrecorder.deb
    grep -qx '; mine' "root$config"

    mkdir -p root/var/lib/memrecorder/api
    inside dpkg --purge memrecorder
    find layers/upper -name '*memrecorder*' ! -type c >left
}

@test "from the package, every command works; it starts nothing, and a purge leaves nothing" {
    need_root
    need_namespaces
    need_memory_access
    need systemd-analyze
    need_package
    mkdir job
    cp "$DEB" job/memrecorder.deb
    cp -r "$ROOT/test/every-command" "$BUILD/test/subjects" job
    run in_namespaces install_upgrade_and_purge
    ((status != 77)) || skip "needs an overlay on a root that holds /usr and /var"
    assert_success

    run cat enabled left
    refute_output
    run cat calls-at-install
    refute_output --regexp 'start|enable|preset'
    run cat job/calls
    assert_line --regexp 'try-restart memrecorderd.service'
    assert_line --regexp 'stop memrecorderd.service'
}
