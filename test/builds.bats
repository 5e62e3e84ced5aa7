#!/usr/bin/env bats
# What can be checked of the builds for other systems without their libraries. `make test-ports`
# links and runs them.

load helpers

# plan ARGUMENT...: the commands that make would run for a new build.
plan() {
    env -u MAKEFLAGS -u SANITIZE make -n -C "$ROOT" BUILD="$SCRATCH/build" "$@"
}

assert_compiles() {
    run -0 env -u MAKEFLAGS PORTS_FOLDER="$SCRATCH" "$ROOT/scripts/ports" --compile "$1"
    assert_line "$1: the sources compile"
}

assert_has_no_tracker() {
    run -0 plan CC="$1" install
    assert_output --partial -DMR_NO_TRACKER
    assert_output --partial 'HAS_TRACKER=""'
    refute_output --partial lib/track/preload/
}

@test "the sources compile against musl, and the tracker is left out" {
    need musl-gcc
    assert_compiles musl
    assert_has_no_tracker musl-gcc
}

@test "the sources compile for ppc64el, and the tracker is left out" {
    need powerpc64le-linux-gnu-gcc
    assert_compiles ppc64el
    assert_has_no_tracker powerpc64le-linux-gnu-gcc
}

@test "an installation without the tracker has the programs and the changelog, and is removed whole" {
    local make=(env -u MAKEFLAGS make -s -C "$ROOT" -o all BUILD="$BUILD" HAS_TRACKER= DESTDIR="$SCRATCH/stage")
    run -0 "${make[@]}" install
    assert [ -x stage/usr/local/bin/memrecorder ]
    cmp "$ROOT/CHANGELOG.md" stage/usr/local/share/doc/memrecorder/CHANGELOG.md
    assert_equal "$(find stage -name '*.so')" ''
    run -0 "${make[@]}" uninstall
    assert_equal "$(find stage ! -type d)" ''
}

@test "libprocps is used where there is no libproc2" {
    mkdir packages
    printf 'Name: libprocps\nDescription: procps 3\nVersion: 3.3.17\nLibs: -lprocps\n' >packages/libprocps.pc
    local name
    for name in libcjson libelf inih libmicrohttpd; do
        printf 'Name: %s\nDescription: a library\nVersion: 1\n' "$name" >"packages/$name.pc"
    done
    PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$SCRATCH/packages run -0 plan
    assert_line --regexp '-DMR_PROCPS_3 .*lib/proc/list.c'
    assert_line --regexp '-o [^ ]*/memrecorder .* -lprocps '

    sed 's/procps/proc2/' packages/libprocps.pc >packages/libproc2.pc
    PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$SCRATCH/packages run -0 plan
    refute_output --partial -DMR_PROCPS_3
    assert_line --regexp '-o [^ ]*/memrecorder .* -lproc2 '
}
