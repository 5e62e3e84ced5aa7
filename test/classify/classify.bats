#!/usr/bin/env bats
# What a native process's pages are, against what the process itself made.

load ../helpers
load ../recorder

setup() {
    common_setup
    need_memory_access
}

# snapshot [PREFIX...]: into snapshot.json, which must be sound whatever the subject.
snapshot() {
    local before
    before=$(proc_bytes "$SUBJECT" smaps Rss)
    "$@" memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >snapshot.txt
    assert_sound_snapshot snapshot.json
    # The two are equal unless the kernel has reclaimed a cold page in between.
    assert_json snapshot.json ".totals.rss_bytes | . <= $before and
        . >= $(proc_bytes "$SUBJECT" smaps Rss)"
}

# assert_range STEP CATEGORY [EVIDENCE]: all the memory that the actor made in that step.
assert_range() {
    assert_ranges snapshot.json "$1" ".category == \"$2\"${3:+ and .evidence == \"$3\"}"
}

@test "a snapshot's totals are the kernel's, and memory with no evidence stays unknown" {
    start_subject actor pin plain=24M anon=8M shared=8M ready stay
    snapshot
    assert_range plain unknown
    assert_range anon unknown
    assert_json snapshot.json '.schema == "memrecorder.snapshot/1"' \
        '[.warnings[].code] == ["large_unknown"]' \
        ".target.pid == $SUBJECT and .target.runtime == \"native\"" \
        '.totals | .swap_bytes == 0 and .lazy_free_bytes == 0 and .hugetlb_bytes == 0' \
        ".totals.anon_swap_bytes == $(proc_bytes "$SUBJECT" smaps Anonymous)"
    assert_near snapshot.json .totals.pss_bytes "$(proc_bytes "$SUBJECT" smaps_rollup Pss)" MiB
    assert_near snapshot.json .totals.uss_bytes '40 * MiB' MiB
}

@test "--ranges lists the ranges in the text" {
    start_subject actor memfd=8M ready stay
    local range
    range=$(fact memfd)
    run -0 memrecorder snapshot --pid "$SUBJECT"
    assert_line --regexp 'shared.memory.* 8'
    refute_output --partial "${range%-*}"
    run -0 memrecorder snapshot --pid "$SUBJECT" --ranges
    assert_line --regexp "${range%-*}.*shared.memory"
}

@test "a program's bss belongs to libraries, with its code and libc" {
    start_subject actor bss=12M ready stay
    snapshot
    assert_range bss libraries
    assert_json snapshot.json '.categories.libraries.rss_bytes > 12 * MiB' \
        '[.ranges[] | select(.label // "" | test("libc[.-]|vdso"))]
            | length > 2 and all(.category == "libraries")' \
        '.categories.unknown.rss_bytes < 64 * KiB'
}

@test "a data file is a mapped file, even after it is deleted" {
    make_file data 4
    make_file gone 2
    start_subject actor pinned=data pinned=gone ready stay
    rm gone
    snapshot
    assert_json snapshot.json "any(.ranges[]; .label == \"$SCRATCH/data\" and
        .category == \"mapped_files\" and .evidence == \"name\" and .rss_bytes == 4 * MiB)"
    assert_range pinned mapped_files
    assert_json snapshot.json '.categories.mapped_files.rss_bytes == 6 * MiB'
}

@test "shared anonymous memory, memfd and System V segments are shared memory" {
    start_subject actor shared=1M memfd=2M sysv=4M reserve=8M ready stay
    snapshot
    assert_json snapshot.json \
        '.categories.shared_memory | .rss_bytes == 7 * MiB and .reserved_bytes == 15 * MiB'
}

map_a_file_on_tmpfs() {
    mkdir ram
    mount -t tmpfs tmpfs ram
    make_file ram/data 4
    actor dirty=ram/data ready stay >facts &
    wait_until grep -qs ^ready facts
    memrecorder snapshot --pid $! --json snapshot.json
}

@test "a file on a tmpfs is shared memory, wherever that is mounted" {
    need_namespaces
    run -0 in_namespaces map_a_file_on_tmpfs
    assert_json snapshot.json '.categories.shared_memory.rss_bytes == 4 * MiB'
}

@test "threads' stacks are found" {
    start_subject actor stack=3M plain=8M stack=5M ready stay
    snapshot
    assert_range stack thread_stacks
    assert_range plain unknown
    assert_near snapshot.json .categories.thread_stacks.rss_bytes '8 * MiB' \
        "256 * KiB + 2 * $(huge_page_slack)"
}

@test "the main arena and threads' arenas hold what mallinfo2 says" {
    # 70 MiB is more than one heap of an arena can hold.
    start_subject actor small=10M arena=70M arena=5M mallinfo ready stay
    snapshot
    assert_near snapshot.json .categories.malloc_arenas.rss_bytes "$(fact arena_bytes)" 0.5%
    assert_json snapshot.json '.categories.unknown.rss_bytes < 64 * KiB' \
        '[.ranges[] | select(.category == "malloc_arenas" and .evidence == "header").rss_bytes]
            | add > 75 * MiB'
}

start_merged_subject() {
    start_subject actor large=5000K plain=6M large=300K zero=8M large=9M plain=1M large=33M \
        mallinfo ready stay
    # The kernel has to have merged them, or there is nothing to split.
    awk '/^Size:/ && $2 > 40 * 1024 { found = 1 } END { exit !found }' "/proc/$SUBJECT/smaps"
}

assert_split_by_page() {
    assert_range large malloc_large header
    assert_range plain unknown
    assert_range zero unknown
    assert_json snapshot.json ".categories.malloc_large.rss_bytes == $(fact mapped_bytes)"
    # The zero page is present in pagemap, but it is not RSS.
    assert_near snapshot.json .categories.unknown.rss_bytes '7 * MiB' \
        "64 * KiB + $(huge_page_slack)"
}

@test "malloc's mapped blocks are split from the mappings they merged with" {
    start_merged_subject
    snapshot
    assert_split_by_page
}

@test "mapped blocks are split without PAGEMAP_SCAN" {
    start_merged_subject
    snapshot refuse pagemap-scan
    assert_split_by_page
}

@test "mapped blocks are split in a forked process, whose pages are all mapped twice" {
    start_subject actor large=5000K plain=6M large=9M plain=1M large=33M mallinfo fork=1 ready stay
    snapshot
    assert_json snapshot.json ".categories.malloc_large.rss_bytes == $(fact mapped_bytes)"
    assert_near snapshot.json .categories.malloc_large.pss_bytes "$(fact mapped_bytes) / 2" 1%
    snapshot refuse pagemap-scan
    assert_json snapshot.json ".categories.malloc_large.rss_bytes == $(fact mapped_bytes)"
}

@test "a recording splits mapped blocks too, and follows new blocks" {
    start_subject actor large=9M plain=6M ready wait large=33M plain=1M mallinfo ready=grown stay
    attach
    await_report '.categories.malloc_large.rss.last_bytes >= 9 * MiB'
    advance
    await grown
    await_report ".categories.malloc_large.rss.last_bytes == $(fact mapped_bytes)"
}

@test "ten thousand mappings add up" {
    start_subject actor mappings=10000 ready stay
    snapshot
    assert_near snapshot.json .categories.unknown.rss_bytes "10000 * $(getconf PAGESIZE)" 1%
}

# bats test_tags=swap
@test "swapped pages are counted in their category, and stay swapped" {
    need_swap
    start_subject actor large=32M plain=16M mallinfo ready wait pageout ready=out stay
    advance
    await out
    local swap
    swap=$(proc_bytes "$SUBJECT" smaps Swap)
    ((swap > 8 << 20)) || skip "the kernel swapped out too little"
    snapshot
    assert_json snapshot.json ".totals.swap_bytes == $swap" \
        ".categories.unknown.swap_bytes == $swap" \
        ".categories.malloc_large.rss_bytes == $(fact mapped_bytes)"
    assert_near snapshot.json .totals.anon_swap_bytes '48 * MiB' MiB
    assert_equal "$(proc_bytes "$SUBJECT" smaps Swap)" "$swap"
}
