#!/usr/bin/env bats
# Trims through the tracker, checked against the kernel's figures and the subject's own.

load ../helpers
load ../recorder
load ../hotspot
load ../track_actions

anonymous() {
    proc_bytes "$SUBJECT" smaps_rollup Anonymous
}

threads() {
    ps -o nlwp= -p "$SUBJECT" | tr -d ' '
}

# assert_trims CALL [PREFIX...]: a trim makes that call, and releases what the kernel says it has.
assert_trims() {
    local before
    before=$(anonymous)
    run -0 "${@:2}" memrecorder trim --pid "$SUBJECT" --timeout 60s --json trim.json
    assert_json trim.json '.method == "tracker"' ".call | startswith(\"$1\")" \
        '.released_bytes > 40 * MiB' '.rss_after_bytes < .rss_before_bytes - 40 * MiB'
    assert_near trim.json .released_bytes "$((before - $(anonymous)))" '2 * MiB'
    assert_intact
}

# trims_on ALLOCATOR CALL [MODE]: trims a busy subject, and then an idle one through the thread.
trims_on() {
    use_allocator "$1"
    start_subject "${TRACKED[@]}" freed_heap busy "${@:3}"
    assert_equal "$(threads)" 1
    assert_trims "$2"
    start_subject "${TRACKED[@]}" "$THREAD" freed_heap "${@:3}"
    assert_trims "$2"
}

@test "glibc is trimmed" { trims_on glibc malloc_trim; }
@test "jemalloc is trimmed" { trims_on jemalloc mallctl; }
@test "tcmalloc is trimmed" { trims_on tcmalloc ReleaseFreeMemory; }
@test "mimalloc is trimmed" { trims_on mimalloc mi_collect empties; }
@test "Scudo is trimmed" { trims_on scudo mallopt; }

@test "an allocator with no call is left alone, though glibc's malloc_trim is in the process" {
    need cc
    cc -shared -fPIC -o libplain.so -x c - <<'END'
#include <stddef.h>
void *__libc_malloc(size_t), __libc_free(void *);
void *malloc(size_t size) { return __libc_malloc(size); }
void free(void *block) { __libc_free(block); }
END
    start_subject env "LD_PRELOAD=$TRACKER:$SCRATCH/libplain.so" freed_heap busy
    run memrecorder trim --pid "$SUBJECT" --json trim.json
    assert_error 3 'libplain.so, has no call'
    refute_output --partial 'start it with'
    assert_json trim.json '.method == null' '.released_bytes == null'
    (($(anonymous) > 60 << 20))
}

@test "an idle process times out with the remedy, and the request is withdrawn" {
    start_subject "${TRACKED[@]}" freed_heap
    run memrecorder trim --pid "$SUBJECT" --timeout 200ms --json trim.json
    assert_error 3 'no allocator call.*--track-thread.*MEMRECORDER_TRACK_THREAD=1'
    assert_json trim.json '.method == "tracker"' '.released_bytes == null'
    assert_intact
    (($(anonymous) > 60 << 20))
    grep -qE '^SigCgt:\s0+$' "/proc/$SUBJECT/status"
}

@test "a dry run only names the call, and several trims at once are all answered" {
    local pids=() pid
    start_subject "${TRACKED[@]}" freed_heap busy
    run -0 memrecorder trim --pid "$SUBJECT" --dry-run
    assert_line --regexp '^call +malloc_trim$'
    assert_intact
    (($(anonymous) > 60 << 20))

    for _ in 1 2 3 4; do
        background memrecorder trim --pid "$SUBJECT" --timeout 60s >/dev/null
        pids+=("$STARTED")
    done
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    (($(anonymous) < 16 << 20))
}

@test "the owner and root may ask, and another user may not" {
    use_nobody
    start_subject "${TRACKED[@]}" freed_heap busy
    run "${AS_NOBODY[@]}" memrecorder trim --pid "$SUBJECT"
    assert_error 3 'as its user, or as root'
    assert_intact
    (($(anonymous) > 60 << 20))

    start_subject "${AS_NOBODY[@]}" "${TRACKED[@]}" freed_heap busy
    assert_trims malloc_trim "${AS_NOBODY[@]}"
    start_subject "${AS_NOBODY[@]}" "${TRACKED[@]}" freed_heap busy
    assert_trims malloc_trim
}

@test "a daemon that closed its descriptors is still reached" {
    start_subject "${TRACKED[@]}" "$THREAD" freed_heap closes
    assert_trims malloc_trim
}

@test "the thread blocks every signal, and starts again after a fork" {
    local status blocked
    start_subject "${TRACKED[@]}" "$THREAD" freed_heap forks
    follow pid
    assert_equal "$(threads)" 2
    assert_trims malloc_trim
    status=$(grep -lx $'Name:\tmemrecorder' "/proc/$SUBJECT"/task/*/status)
    blocked=$(awk '$1 == "SigBlk:" { print $2 }' "$status")
    # Every signal is blocked but KILL, STOP and the two that the C library keeps for itself.
    assert_equal "$(printf %x $((0x$blocked | 0x180040100)))" ffffffffffffffff
}

@test "the thread outlives the main one, and does not keep the process alive" {
    start_subject "${TRACKED[@]}" "$THREAD" freed_heap leaves
    run -0 memrecorder trim --pid "$SUBJECT" --timeout 60s --json trim.json
    assert_json trim.json '.method == "tracker"'
    kill -USR2 "$SUBJECT"
    await goodbye
    wait "$SUBJECT"
}

@test "a tracked JVM is trimmed, by the tracker if it can be" {
    need_jdk
    ((JDK >= 17)) || skip "needs JDK 17"
    need_class Fragments
    local java=(java -Xmx32m -Xint -XX:+UseSerialGC -XX:-UsePerfData Fragments)

    start_subject "${TRACKED[@]}" "$THREAD" "${java[@]}"
    run -0 memrecorder trim --pid "$SUBJECT" --timeout 60s --json trim.json
    assert_json trim.json '.method == "tracker"' '.released_bytes > 40 * MiB'
    run ! grep -qx "Attach Listener" "/proc/$SUBJECT"/task/*/comm

    start_subject "${TRACKED[@]}" "${java[@]}"
    run -0 memrecorder trim --pid "$SUBJECT" --timeout 60s --json trim.json
    assert_json trim.json '.released_bytes > 40 * MiB'
}

@test "--trim-every trims a busy child, round after round, beside its idle shell" {
    record --track --trim-every 50ms -- sh -c 'freed_heap busy; :'
    await_report '.trim.count >= 5 and .trim.released_bytes > 40 * MiB'
    refute_warning so-far.json trim_failed
    assert_intact
}

@test "--trim-every warns of an idle program, and trims it with --track-thread" {
    start_subject "${TRACKED[@]}" freed_heap
    attach --trim-every 100ms --cpu-budget 100%
    await_report 'any(.warnings[]; .code == "trim_idle")'
    interrupt
    record --track-thread --trim-every 100ms -- freed_heap
    await_report '.trim.released_bytes > 40 * MiB'
    refute_warning so-far.json trim_idle
}
