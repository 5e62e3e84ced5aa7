#!/usr/bin/env bats
# make install and make uninstall.

load helpers

# With the build under test, and none of the flags of the make that runs the tests.
run_make() {
    run -0 env -u MAKEFLAGS -u PREFIX make -C "$ROOT" --assume-old=all BUILD="$BUILD" \
        DESTDIR="$SCRATCH/stage" "$@"
}

@test "install puts the program and its manuals under DESTDIR and PREFIX" {
    run_make install PREFIX=/some/where
    run -0 stage/some/where/bin/memrecorder --version
    [[ -s stage/some/where/share/man/man1/memrecorder.1 ]]
    [[ -s stage/some/where/share/man/man5/memrecorder-recording.5 ]]
    run find stage -type f ! -path 'stage/some/where/*'
    refute_output
}

@test "PREFIX is /usr/local by default, and uninstall takes everything away" {
    run_make install
    [[ -x stage/usr/local/bin/memrecorder ]]
    run_make uninstall
    run find stage -type f
    refute_output
}

@test "plain make installs no package" {
    run -0 env -u MAKEFLAGS make -C "$ROOT" --dry-run BUILD="$SCRATCH/build"
    assert_output --partial libmemrecorder.a
    refute_line --regexp '^scripts/deps|apt-get'
}
