#!/usr/bin/env bats
# glibc's free and trimmable bytes, judged by mallinfo2 and by a real malloc_trim.

load ../helpers
load ../recorder
load ../hotspot

setup() {
    common_setup
    need_memory_access
}

snapshot() {
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >snapshot.txt
}

assert_agrees_with_mallinfo() {
    assert_json snapshot.json '.malloc.complete'
    refute_warning snapshot.json malloc_incomplete
    assert_near snapshot.json .malloc.free_bytes "$(fact free)" 0
    assert_near snapshot.json .counters.malloc_in_use.bytes "$(fact in_use)" KiB
}

# assert_predicts_trim ROUND AT_LEAST
assert_predicts_trim() {
    snapshot
    assert_agrees_with_mallinfo
    advance
    await "trimmed $1"
    assert_near snapshot.json .malloc.trimmable_bytes "$(fact released)" '16 * KiB'
    assert_json snapshot.json ".malloc.trimmable_bytes >= $2"
}

# check_two_trims AT_LEAST COMMAND...: the second round finds the chunks still free, and their pages gone.
check_two_trims() {
    start_subject "${@:2}"
    assert_predicts_trim 1 "$1"
    assert_predicts_trim 2 0
    assert_json snapshot.json '.malloc.trimmable_bytes < 64 * KiB' '.malloc.free_bytes > 8 * MiB'
}

@test "most blocks freed" {
    check_two_trims '32 * MiB' fragments sparse 0 64M
}

@test "every second block freed: much is free and nothing can be trimmed" {
    check_two_trims 0 fragments alternate 0 32M
}

@test "fastbin chunks, which only a trim joins" {
    check_two_trims '16 * MiB' fragments fast 0 32M
}

@test "a free tail goes back from the main arena" {
    check_two_trims '24 * MiB' fragments tail 0 32M
}

@test "a free tail stays in a thread arena" {
    check_two_trims '16 * MiB' fragments tail 2 24M
    assert_json snapshot.json '.categories.malloc_arenas.rss_bytes > 16 * MiB'
}

@test "thread arenas" {
    check_two_trims '32 * MiB' fragments sparse 6 12M
}

@test "an arena of several heaps" {
    check_two_trims '64 * MiB' fragments wide 1 150M
    assert_json snapshot.json '.categories.malloc_arenas.reserved_bytes >= 192 * MiB'
}

# Threads that share an arena and run in turn reuse what the last freed, so one's bytes must do.
@test "the prediction holds under malloc's tunables" {
    check_two_trims '8 * MiB' env MALLOC_ARENA_MAX=2 MALLOC_TOP_PAD_=4000000 \
        GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0 fragments sparse 4 16M
}

@test "a static, stripped program" {
    need cc
    cc -D_GNU_SOURCE -O2 -static -s -o static "$ROOT/test/subjects/fragments.c" ||
        skip "needs a static glibc"
    check_two_trims '16 * MiB' ./static tail 2 24M
}

@test "the walk brings no page back" {
    start_subject fragments sparse 2 16M
    advance
    await "trimmed 1"
    local before
    before=$(proc_bytes "$SUBJECT" smaps Rss)
    snapshot
    assert_json snapshot.json .malloc.complete
    (($(proc_bytes "$SUBJECT" smaps Rss) <= before))
}

# bats test_tags=swap
@test "lists in swap stay there, and the result is incomplete" {
    need_swap
    start_subject fragments sparse 0 32M
    memrecorder disclaim --pid "$SUBJECT" --category malloc_arenas
    local before
    before=$(proc_bytes "$SUBJECT" smaps Swap)
    snapshot
    assert_json snapshot.json '.malloc.complete == false' '.counters.malloc_in_use.bytes == null'
    assert_warning snapshot.json malloc_incomplete
    (($(proc_bytes "$SUBJECT" smaps Swap) >= before))
}

snapshot_is_incomplete() {
    snapshot && [[ $(json snapshot.json .malloc.complete) == false ]]
}

@test "a busy target is marked incomplete" {
    (($(nproc) > 1)) || skip "needs a second processor, on which the target runs meanwhile"
    start_subject fragments busy 2 32M
    wait_until snapshot_is_incomplete
    assert_warning snapshot.json malloc_incomplete
    assert_sound_snapshot snapshot.json
}

@test "a recording has the bytes in use and free" {
    start_subject fragments sparse 3 16M
    record_until '.recorder.heavy_samples >= 5 and .counters.malloc_free.stats != null' \
        --detail full --interval 20ms --cpu-budget 100%
    assert_near report.json .counters.malloc_in_use.stats.mean_bytes "$(fact in_use)" KiB
    assert_near report.json .counters.malloc_free.stats.last_bytes "$(fact free)" KiB
}

# Compilers at work would touch trimmed pages again before they are counted.
jvm_is_quiet() {
    [[ $(jcmd "$SUBJECT" Compiler.queue) != *::* ]] && snapshot &&
        [[ $(json snapshot.json .malloc.complete) == true ]]
}

# Every five seconds a JVM frees its compilers' scratch memory. A trim that meets this is not the
# one that was predicted, and it cannot be made twice: the next attempt needs a new JVM. So does a
# JVM that happens to have nothing to trim.
trim_undisturbed_jvm() {
    [[ -z ${SUBJECT-} ]] || end_session "$SUBJECT"
    start_subject java Server 64 idle
    jcmd "$SUBJECT" help | grep -q System.trim_native_heap || skip "JDK $JDK cannot trim"
    wait_until jvm_is_quiet || return
    mv snapshot.json before.json
    jcmd "$SUBJECT" System.trim_native_heap && snapshot &&
        gojq -se 'map(.malloc) | all(.complete) and .[0].trimmable_bytes > 0 and
            (.[0].in_use_bytes - .[1].in_use_bytes | fabs) < 16384' before.json snapshot.json
}

@test "a JVM's System.trim_native_heap" {
    need_jdk
    wait_until trim_undisturbed_jvm
    local arenas=.categories.malloc_arenas.rss_bytes
    assert_near before.json .malloc.trimmable_bytes "$arenas - $(json snapshot.json "$arenas")" 3%
}
