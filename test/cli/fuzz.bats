#!/usr/bin/env bats
# The fuzzers' seeds, and the inputs that once broke something, through the same harnesses.

load ../helpers

@test "every harness holds on its saved inputs" {
    local name
    shopt -s nullglob
    for name in $(basename -s .c "$ROOT"/test/fuzz/*.c); do
        [[ $name != environment || -e $BUILD/libmemrecorder-track.so ]] || continue
        "$BUILD/test/fuzz/$name" {"$ROOT/test/fuzz/inputs","$BUILD/test/fuzz/seeds"}/"$name"/* >log 2>&1 ||
            fail "$name: $(tail -n 40 log)"
    done
}
