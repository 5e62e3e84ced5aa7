#!/usr/bin/env bats
# Pages from the hugetlb pool, and transparent huge pages that nobody asked for.

load ../helpers
load ../recorder
load guest

@test "hugetlb pages have a figure of their own, and are in neither RSS nor a category" {
    start_subject page_kinds hugetlb 8M
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_output --regexp 'hugetlb +8.0 MiB'
    assert_json snapshot.json '.totals | .hugetlb_bytes == 8 * MiB and .rss_bytes < 4 * MiB'
    assert_sound_snapshot snapshot.json
}

@test "malloc that empties the hugetlb pool goes on in ordinary pages, which are all found" {
    start_subject env GLIBC_TUNABLES=glibc.malloc.hugetlb=2 fragments wide 0 40M
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_json snapshot.json '.warnings == []' '.totals.hugetlb_bytes == 16 * MiB' \
        '.categories.malloc_arenas.rss_bytes > 16 * MiB' \
        "(.categories.unknown.rss_bytes // 0) < 64 * KiB + $(huge_page_slack)"
    assert_near snapshot.json .malloc.in_use_bytes "$(fact in_use)" 0
    assert_near snapshot.json .malloc.free_bytes "$(fact free)" 0
}

@test "a recording has the hugetlb pages, and a budget on them holds" {
    start_subject page_kinds hugetlb 8M
    attach
    await_report '.footprint.hugetlb.last_bytes == 8 * MiB'
    interrupt
    grep -E '^hugetlb +8.0 MiB' summary.txt
    run -1 memrecorder report run.jsonl --max hugetlb.peak=4M
}

@test "hugetlb pages that a tree shares count once" {
    launch -- shmem_holder hugetlb 8M 3
    await_report '.most_processes == 4 and .processes[3].pss != null'
    assert_json so-far.json '.footprint.hugetlb.last_bytes == 8 * MiB'
}

@test "a huge page that two categories share is divided between them" {
    start_subject actor plain=31M large=31M ready stay
    (($(proc_bytes "$SUBJECT" smaps AnonHugePages) >= 58 << 20))
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_sound_snapshot snapshot.json
    assert_near snapshot.json .categories.malloc_large.rss_bytes '31 * MiB' '64 * KiB'
    assert_near snapshot.json .categories.unknown.rss_bytes '31 * MiB' '256 * KiB'
}

@test "the huge zero page is in no category, and watching splits no huge page" {
    start_subject actor zero=32M large=32M ready stay
    local before
    before=$(grep '^thp_split' /proc/vmstat)
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_equal "$(grep '^thp_split' /proc/vmstat)" "$before"
    assert_sound_snapshot snapshot.json
    assert_near snapshot.json .categories.malloc_large.rss_bytes '32 * MiB' '64 * KiB'
    assert_json snapshot.json "(.categories.unknown.rss_bytes // 0) <= $(huge_page_slack)"
}

@test "periodic disclaim takes the cold huge pages, and leaves the hot ones whole" {
    start_subject hot_and_cold 16M huge
    assert_equal "$(proc_bytes "$SUBJECT" smaps AnonHugePages)" $((16 << 20))
    attach --disclaim all --disclaim-every 500ms --cpu-budget 100%
    await_report '.disclaim | .rounds > 5 and .last.in_swap_bytes >= 12 * MiB and
        any(.skipped[]?; .reason == "huge_page" and .bytes == 4 * MiB)'
    interrupt
    assert_equal "$(proc_bytes "$SUBJECT" smaps AnonHugePages)" $((4 << 20))
    assert_equal "$(resident "$SUBJECT" <<<"range $(fact mapping)" | cut -d ' ' -f 3)" $((4 << 20))
    advance
    await intact
}
