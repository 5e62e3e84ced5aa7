#!/usr/bin/env bats
# Watching changes nothing in the target.

load ../helpers
load ../recorder
load ../hotspot

setup() {
    common_setup
    need_memory_access
}

# snapshot_and_record [PREFIX...]
snapshot_and_record() {
    run -0 "$@" memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    # shellcheck disable=SC2034 # attach reads it
    local RECORDER_PREFIX=("$@")
    record_walks 3
    assert_json snapshot.json '.categories.malloc_large.rss_bytes > 0' # its memory was read
}

# A signal or a stop would wake the process, and a read of an absent page would make a page table.
process_state() {
    grep -E '^(State|TracerPid|VmPTE|RssAnon|SigPnd|ShdPnd|voluntary)' "/proc/$SUBJECT/status"
    grep -E '^Anonymous:' "/proc/$SUBJECT/smaps_rollup"
}

memory_figures() {
    grep -E '^(Rss|Anonymous|Swap):' "/proc/$SUBJECT/smaps_rollup"
    grep -E '^VmPTE:' "/proc/$SUBJECT/status"
}

# assert_nothing_came_in FILE: since those memory_figures. Pages may have left, since a kernel that
# reclaims ahead of need takes cold ones at any time.
assert_nothing_came_in() {
    memory_figures | paste "$1" - | awk '
        $1 == "Swap:" ? $5 < $2 : $5 > $2 { print $1, $2, "kB, then", $5, "kB"; came_in = 1 }
        END { exit came_in || NR != 4 }'
}

is_asleep() {
    [[ $(ps -L -o state= -p "$SUBJECT" | sort -u) == S ]]
}

@test "classifying a forked child unshares none of its pages" {
    start_subject actor plain=16M large=8M small=8M large=8M fork=1 ready stay
    follow child
    wait_until is_asleep
    local before
    before=$(proc_bytes "$SUBJECT" smaps_rollup Private_Dirty)
    snapshot_and_record
    assert_equal "$(proc_bytes "$SUBJECT" smaps_rollup Private_Dirty)" "$before"
    ((before < 1 << 20))
}

@test "the target is not woken, and no page of it is faulted in" {
    start_subject actor reserve=256M sparse=1G large=4M arena=1M stack=1M ready stay
    wait_until is_asleep
    process_state >before
    memory_figures >figures
    snapshot_and_record
    snapshot_and_record refuse pagemap-scan
    process_state | diff before -
    assert_nothing_came_in figures
}

@test "the kernel's record of which pages were used is kept" {
    start_subject actor large=32M ready stay
    snapshot_and_record
    (($(proc_bytes "$SUBJECT" smaps_rollup Referenced) > 32 << 20))
}

@test "a stopped target is measured, and stays stopped" {
    start_subject actor large=4M ready stay
    kill -STOP "$SUBJECT"
    wait_until grep -q '^State:.T' "/proc/$SUBJECT/status"
    snapshot_and_record
    grep -q '^State:.T' "/proc/$SUBJECT/status"
}

# Runtimes are stopped first, so that any change in their memory is our doing.

is_stopped() {
    [[ $(ps -L -o state= -p "$SUBJECT" | sort -u) == T ]]
}

start_jvm() {
    need_jdk
    start_subject java -XX:NativeMemoryTracking=summary -Xmx256m Server 32 idle
}

start_node() {
    need "${NODE:-node}"
    start_subject "${NODE:-node}" -e '
        globalThis.kept = Array.from({length: 500000}, (_, i) => ({i, text: "item " + i}));
        console.log("ready");
        setInterval(() => {}, 1e6);'
}

assert_watching_changes_nothing() {
    memory_figures >before
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    run -0 refuse pagemap-scan memrecorder snapshot --pid "$SUBJECT"
    record_walks 3
    assert_nothing_came_in before
}

assert_runtime_is_left_alone() {
    kill -STOP "$SUBJECT"
    wait_until is_stopped
    assert_watching_changes_nothing
    assert_json snapshot.json '.categories.heap.rss_bytes > 16 * MiB'
}

# The roots of the walks go last: until then, resident pointers lead to swapped pages.
assert_swapped_pages_stay() {
    local selection
    assert_runtime_is_left_alone
    for selection in --category=heap,class_segments,thread_stacks --category=malloc_arenas --all; do
        run -0 memrecorder disclaim --pid "$SUBJECT" "$selection"
        (($(proc_bytes "$SUBJECT" smaps_rollup Swap) > 16 << 20))
        assert_watching_changes_nothing
    done
}

@test "watching a JVM adds nothing to its RSS" {
    start_jvm
    assert_runtime_is_left_alone
}

@test "watching Node adds nothing to its RSS" {
    start_node
    assert_runtime_is_left_alone
}

# These run alone, as any program that lists command lines reads a page of the stack back in.
# bats test_tags=alone
@test "watching a JVM reads no swapped page back in" {
    need_root
    need_swap
    start_jvm
    assert_swapped_pages_stay
}

# bats test_tags=alone
@test "watching Node reads no swapped page back in" {
    need_root
    need_swap
    start_node
    assert_swapped_pages_stay
}
