#!/usr/bin/env bats
# Watching changes nothing in the target.

load helpers

setup() {
    common_setup
    need_memory_access
}

# look_hard [PREFIX...]
look_hard() {
    run -0 "$@" memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    run -0 "$@" memrecorder --pid "$SUBJECT" --detail full --interval 50ms --duration 300ms
    assert_json snapshot.json '.categories.malloc_large.rss_bytes > 0' # its memory was read
}

# A signal or a stop would wake the process, and a read of an absent page would make a page table.
vital_signs() {
    grep -E '^(State|TracerPid|Vm(HWM|RSS|PTE)|Rss|SigPnd|ShdPnd|voluntary)' "/proc/$SUBJECT/status"
    grep -E '^(Rss|Anonymous|Private_Dirty):' "/proc/$SUBJECT/smaps_rollup"
}

is_asleep() {
    [[ $(ps -L -o state= -p "$SUBJECT" | sort -u) == S ]]
}

@test "classifying a forked child unshares none of its pages" {
    start_subject actor plain=100M large=50M small=25M large=25M fork=1 ready stay
    follow child
    wait_until is_asleep
    local before
    before=$(proc_bytes "$SUBJECT" smaps_rollup Private_Dirty)
    look_hard
    assert_equal "$(proc_bytes "$SUBJECT" smaps_rollup Private_Dirty)" "$before"
    ((before < 1 << 20))
}

@test "the target is not woken, and no page of it is faulted in" {
    start_subject actor reserve=256M sparse=1G large=4M arena=1M stack=1M ready stay
    wait_until is_asleep
    vital_signs >before
    look_hard
    look_hard refuse pagemap-scan
    vital_signs | diff before -
}

@test "the kernel's record of which pages were used is kept" {
    start_subject actor large=32M ready stay
    look_hard
    (($(proc_bytes "$SUBJECT" smaps_rollup Referenced) > 32 << 20))
}

@test "a stopped target is measured, and stays stopped" {
    start_subject actor large=4M ready stay
    kill -STOP "$SUBJECT"
    wait_until grep -q '^State:.T' "/proc/$SUBJECT/status"
    look_hard
    grep -q '^State:.T' "/proc/$SUBJECT/status"
}
