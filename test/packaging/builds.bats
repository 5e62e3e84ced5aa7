#!/usr/bin/env bats
# How the Makefile adapts to other systems. `scripts/ports --compile` checks the sources for them,
# and `make test-ports` links and runs them.

load ../helpers

# plan ARGUMENT...: the commands that make would run for a new build.
plan() {
    env -u MAKEFLAGS -u SANITIZE make -n -C "$ROOT" BUILD="$SCRATCH/build" "$@"
}

assert_has_no_tracker() {
    run -0 plan CC="$1" install
    assert_output --partial -DMR_NO_TRACKER
    assert_output --partial 'HAS_TRACKER=""'
    refute_output --partial lib/track/preload/
}

@test "with musl, the tracker is left out" {
    need musl-gcc
    assert_has_no_tracker musl-gcc
}

@test "for ppc64el, the tracker is left out" {
    need powerpc64le-linux-gnu-gcc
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
    for name in libcjson libelf libmicrohttpd; do
        printf 'Name: %s\nDescription: a library\nVersion: 1\n' "$name" >"packages/$name.pc"
    done
    PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$SCRATCH/packages run -0 plan
    assert_line --regexp '-DMR_PROCPS_3 .* lib/proc/'
    assert_line --regexp '-o [^ ]*/memrecorder .* -lprocps '

    sed 's/procps/proc2/' packages/libprocps.pc >packages/libproc2.pc
    PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$SCRATCH/packages run -0 plan
    refute_output --partial -DMR_PROCPS_3
    assert_line --regexp '-o [^ ]*/memrecorder .* -lproc2 '
}
