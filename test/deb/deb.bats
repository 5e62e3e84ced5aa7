#!/usr/bin/env bats
# The Debian package, built from the tarball without optimization. That compiles everything again,
# so `make test-deb` runs this file, and `make test` does not.

load ../helpers
load ../tarball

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
