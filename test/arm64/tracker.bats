#!/usr/bin/env bats
# The tracker in real arm64 code, under qemu-user, which can pretend to have larger pages.

load emulator

TRACKER=$ARM64/libmemrecorder-track.so
STACKS=$ROOT/test/subjects/stacks
CONTRACT=$ROOT/test/subjects/contract

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    arm64_cc -O1 -fno-builtin -w -o contract "$CONTRACT"/{main,counts,family,processes,tables}.c -lm
    arm64_cc -O2 -shared -fPIC -Wl,-z,now -o oracle.so "$STACKS/oracle.c" \
        "$ROOT"/lib/track/{preload/stack,unwind}/*.c
}

# tracked SAMPLE-BYTES SCENARIO
tracked() {
    run qemu-aarch64 -E LD_PRELOAD="$TRACKER" -E MEMRECORDER_TRACK=detail \
        -E MEMRECORDER_TRACK_SAMPLE="$1" "$BATS_FILE_TMPDIR/contract" "$2"
    ((status == 0)) || fail "$2: status $status: $output"
    assert_line "passed on libc.so.6"
}

# assert_contract SCENARIO...: these and the usual ones. That of the plugins needs an address to be
# used again, and forks needs a mapping that QEMU refuses where it pretends to have larger pages.
assert_contract() {
    local scenario
    for scenario in sizes resizes failures sized-frees foreign through-libc early threads mappings \
        listed "$@"; do
        tracked 100000 "$scenario"
    done
}

# assert_agreement FRAMES COMMAND...: it runs, and libgcc sees the same frames, at least so many.
assert_agreement() {
    rm -f agreed
    AGREED=$PWD/agreed qemu-aarch64 -E LD_PRELOAD="$BATS_FILE_TMPDIR/oracle.so" "${@:2}" >/dev/null
    assert [ "$(sort -n agreed | tail -n 1)" -ge "$1" ]
}

@test "the malloc family keeps its contract and is counted exactly" {
    assert_contract forks
    tracked 1 samples
}

@test "the malloc family keeps its contract with pages of 64 KiB" {
    QEMU_PAGESIZE=65536 assert_contract
}

@test "the malloc family keeps its contract with memory tags" {
    GLIBC_TUNABLES=glibc.mem.tagging=3 assert_contract forks
}

@test "stacks are libgcc's, with and without frame pointers and signed return addresses" {
    local flag mode
    for flag in -fno-omit-frame-pointer -fomit-frame-pointer -mbranch-protection=pac-ret+leaf \
        -mbranch-protection=pac-ret+b-key; do
        arm64_cc -O2 "$flag" -o places "$STACKS/places.c"
        for mode in inlined deep realigned signal coroutine generated; do
            assert_agreement 2 ./places "$mode"
        done
    done
    assert_agreement 10000 "$ARM64/sysroot/bin/bash" -c 'echo {1..1000}'
}

@test "wrong unwind tables end a stack, not the program" {
    arm64_cc -O2 -o places "$STACKS/places.c"
    qemu-aarch64 -E LD_PRELOAD="$TRACKER" -E MEMRECORDER_TRACK=detail \
        -E MEMRECORDER_TRACK_SAMPLE=1 ./places wrong-tables
}

# QEMU has no seccomp filters, so the names come from this machine's build.
@test "the recorder finds the counts file, and a site is named by function and line" {
    need_memory_access
    arm64_cc -O2 -g -o places "$STACKS/places.c"
    arm64_cc -O2 -g -shared -fPIC -DNAME=one -o libone.so "$STACKS/plugin.c"
    start_subject qemu-aarch64 -E LD_PRELOAD="$TRACKER" -E MEMRECORDER_TRACK=detail \
        -E MEMRECORDER_TRACK_SAMPLE=1 ./places stay "$PWD/libone.so"
    arm64_memrecorder --pid "$SUBJECT" --duration 0.2 --json out.json
    assert_json out.json \
        'any(.allocations.sites[]; .live_bytes == 4096 and .library == "libone.so")'
    assert_warning out.json track_symbols

    memrecorder --pid "$SUBJECT" --duration 0.2 --json out.json
    assert_json out.json '.allocations.sites[] | select(.function == "one") |
        .live_bytes == 4096 and .library == "libone.so" and .line > 0 and
        any(.stack[]; .function == "main")'
}
