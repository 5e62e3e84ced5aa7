#!/usr/bin/env bats
# make install and make uninstall.

load ../helpers

# With the build under test, and none of the flags of the make that runs the tests.
run_make() {
    run -0 env -u MAKEFLAGS -u PREFIX make -C "$ROOT" --assume-old=all BUILD="$BUILD" \
        DESTDIR="$SCRATCH/stage" "$@"
}

# same_files FOLDER FILE...: the folder has a copy of each.
same_files() {
    local file
    for file in "${@:2}"; do
        cmp "$file" "$1/${file##*/}"
    done
}

@test "install puts all that is shipped under DESTDIR and PREFIX, for all to read" {
    umask 077
    run_make install PREFIX=/some/where
    run find stage ! -type d ! -path 'stage/some/where/*' -o ! -perm -444
    refute_output
    cd stage/some/where
    same_files bin "$BUILD"/memrecorder{,d}
    same_files lib/memrecorder "$BUILD/libmemrecorder-track.so"
    same_files etc/memrecorder "$ROOT/daemon/memrecorderd.conf"
    for section in 1 5 8; do
        same_files "share/man/man$section" "$ROOT"/man/*."$section"
    done
    same_files share/memrecorder "$ROOT"/daemon/{alerts.yml,daemonset.yml,grafana.json,memrecorderd.conf}
    same_files share/memrecorder/systemd "$ROOT"/daemon/systemd/*
    same_files share/memrecorder/schemas "$ROOT"/schemas/*.json
    same_files share/zsh/site-functions "$ROOT/scripts/completions/_memrecorder"
    cmp share/bash-completion/completions/memrecorder "$ROOT/scripts/completions/memrecorder.bash"
    cmp share/bash-completion/completions/memrecorder{,d}
    cmp lib/sysusers.d/memrecorder.conf "$ROOT/daemon/memrecorder.sysusers"
}

@test "by default it goes to /usr/local and /etc, is not enabled, and uninstall takes it all away" {
    run_make install
    grep -qxF 'ExecStart=/usr/local/bin/memrecorderd --config /etc/memrecorder/memrecorderd.conf' \
        stage/usr/local/lib/systemd/system/memrecorderd.service
    run find stage ! -type d ! -path 'stage/usr/local/*' -o -name '*.wants'
    assert_output stage/etc/memrecorder/memrecorderd.conf
    run_make uninstall
    run find stage ! -type d -o -name '*memrecorder*'
    refute_output
}

@test "neither install nor uninstall touches a config that was edited, or is a link" {
    local config=stage/settings/memrecorder/memrecorderd.conf
    run_make install SYSCONFDIR=/settings
    echo '; mine' >>"$config"
    cp "$config" edited
    for goal in install uninstall; do
        run_make "$goal" SYSCONFDIR=/settings
        assert_line --partial "Kept $SCRATCH/$config"
        cmp edited "$config"
    done

    ln -sf /not/mounted/yet "$config"
    run_make install SYSCONFDIR=/settings
    run_make uninstall SYSCONFDIR=/settings
    assert_equal "$(readlink "$config")" /not/mounted/yet
}

@test "a PREFIX with a space, & and % gives a unit that systemd finds the daemon by" {
    need systemd-analyze
    local prefix="$SCRATCH/R&D 100%"
    run_make install DESTDIR= PREFIX="$prefix"
    cp "$prefix/lib/systemd/system/memrecorderd.service" .
    run -0 systemd-analyze verify --man=no ./memrecorderd.service
    refute_output --partial memrecorderd
    run_make uninstall DESTDIR= PREFIX="$prefix"
    run find "$prefix" ! -type d
    refute_output
}

@test "a relative PREFIX is refused before anything is written" {
    run -2 env -u MAKEFLAGS make -C "$ROOT" --assume-old=all BUILD="$BUILD" \
        DESTDIR="$SCRATCH/stage/" PREFIX=here install
    assert_output --partial 'must be an absolute path'
    [[ ! -e stage ]]
}

@test "plain make installs no package" {
    run -0 env -u MAKEFLAGS make -C "$ROOT" --dry-run BUILD="$SCRATCH/build"
    assert_output --partial libmemrecorder.a
    refute_line --regexp '^scripts/deps|apt-get'
}
