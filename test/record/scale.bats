#!/usr/bin/env bats
# The figures of very large targets. What they cost is in `make bench CASES=scale`.

load ../helpers
load ../recorder

setup() {
    common_setup
    need_memory_access
    PAGE=$(getconf PAGESIZE)
}

need_overcommit() {
    [[ $(</proc/sys/vm/overcommit_memory) != 2 && $(ulimit -v) == unlimited ]] ||
        skip "needs to reserve more than the machine's memory"
    ((PAGE == 4096)) || skip "needs 4 KiB pages, to fit in the address space and in memory"
}

has_scan() {
    memrecorder doctor --json doctor.json >/dev/null || :
    [[ $(json doctor.json '.checks[] | select(.name == "pagemap").status') == ok ]]
}

# look [PREFIX...]: a snapshot, a recording and a dry run of the subject, which is at rest.
look() {
    "$@" memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >/dev/null
    "$@" memrecorder disclaim --pid "$SUBJECT" --all --dry-run --json plan.json >/dev/null || :
    # shellcheck disable=SC2034
    local RECORDER_PREFIX=("$@")
    record_until '.categories != null' --interval 1h

    local rss
    rss=$(proc_bytes "$SUBJECT" smaps_rollup Rss)
    assert_json snapshot.json "[.totals.rss_bytes, ([.ranges[].rss_bytes] | add),
        ([.categories[].rss_bytes] | add)] | unique == [$rss]"
    assert_json report.json "([.categories[].rss.last_bytes] | add) == $rss"
    assert_near plan.json .selected_bytes "$rss" "4 * $PAGE"
}

# assert_holds CATEGORY BYTES MORE: the snapshot and the recording have that, or up to so much more.
assert_holds() {
    local within=". >= $2 and . <= $2 + $3"
    assert_json snapshot.json ".categories.$1.rss_bytes | $within"
    assert_json report.json ".categories.$1.rss.last_bytes | $within"
}

# bytes_read COMMAND...: how much it reads, from any file. A page is 8 bytes of pagemap.
bytes_read() {
    bash -c '"$@" >/dev/null 2>&1; sed -n "s/^rchar: //p" "/proc/$$/io"' - "$@"
}

@test "20,000 mappings" {
    ((PAGE == 4096)) || skip "needs room for them"
    start_subject actor mappings=20000 ready stay
    look
    assert_holds unknown "20000 * $PAGE" '128 * KiB'
}

@test "1,000 threads" {
    start_subject actor threads=1000 ready stay
    look
    assert_holds thread_stacks '1000 * 64 * KiB' "1000 * 3 * $PAGE"
    assert_json snapshot.json '.categories.unknown.rss_bytes < MiB' \
        '[.ranges[] | select(.category == "thread_stacks" and .evidence == "header" and
            .rss_bytes >= 64 * KiB)] | length == 1000'
}

@test "a tree of 500 processes" {
    (($(ulimit -Hn) > 2100)) || skip "needs 2,100 descriptors"
    start_subject actor anon=4M fork=499 ready stay
    record_until '.categories != null' --interval 1h
    refute_warning report.json incomplete_tree
    assert_json report.json '.processes | length == 500'
    assert_near report.json .categories.unknown.rss.last_bytes '500 * 4 * MiB' "500 * 8 * $PAGE"
    # The 4 MiB are shared, and count once.
    assert_json report.json \
        ".categories.unknown.pss.last_bytes | . >= 3.5 * MiB and . < 4 * MiB + 500 * 8 * $PAGE"
}

@test "1 TiB in one mapping is split between malloc's blocks and the rest" {
    need_overcommit
    has_scan || skip "needs PAGEMAP_SCAN"
    start_subject actor scattered=256G vast=256G scattered=256G vast=256G ready stay
    (($(wc -l <"/proc/$SUBJECT/maps") < 100))
    look
    assert_holds malloc_large "512 * 5 * $PAGE" 0
    assert_holds unknown "512 * 4 * $PAGE" '128 * KiB'
    assert_json snapshot.json '.warnings == []' 'all(.ranges[]; .estimated | not)' \
        '.categories | .malloc_large.reserved_bytes + .unknown.reserved_bytes > 1024 * GiB'
}

@test "without PAGEMAP_SCAN, the neighbours of 1 TiB are exact, and it is not read" {
    need_overcommit
    start_subject actor large=4M scattered=1T large=4M ready stay
    (($(bytes_read refuse pagemap-scan memrecorder snapshot --pid "$SUBJECT") < 64 << 20))
    look refuse pagemap-scan
    assert_holds malloc_large "2 * (4 * MiB + $PAGE)" 0
    assert_holds unknown "1024 * 4 * $PAGE" '128 * KiB'
    refute_warning snapshot.json too_sparse
}

@test "without PAGEMAP_SCAN, what cannot be split is estimated, and says so" {
    local command
    need_overcommit
    start_subject actor large=4M vast=256G scattered=768G ready stay
    for command in snapshot 'record --duration 1ms'; do
        # shellcheck disable=SC2086
        (($(bytes_read refuse pagemap-scan memrecorder $command --pid "$SUBJECT" \
            --json "${command%% *}.json") < 256 << 20))
        assert_warning "${command%% *}.json" too_sparse
    done
    assert_equal "$(json record.json '[.warnings[].code] - ["recorder_stalled"] | sort')" \
        "$(json snapshot.json '[.warnings[].code] | sort')"
    assert_sound_snapshot snapshot.json
    assert_json snapshot.json '.categories.malloc_large.estimated_bytes > 0' \
        "any(.ranges[]; .category == \"malloc_large\" and .rss_bytes == 4 * MiB + $PAGE and
            (.estimated | not))"
}

@test "without PAGEMAP_SCAN, no block is searched for in 1 TiB" {
    need_overcommit
    start_subject actor scattered=256G large=4M scattered=768G ready stay
    (($(bytes_read refuse pagemap-scan memrecorder snapshot --pid "$SUBJECT" \
        --json snapshot.json) < 64 << 20))
    assert_warning snapshot.json too_sparse
    assert_sound_snapshot snapshot.json
}

@test "without PAGEMAP_SCAN, a page-out reads a reservation only up to its last page" {
    need_overcommit
    # The shared mapping keeps it from merging with what the loader has touched above.
    start_subject actor shared=5M empty=1T plain=5M ready stay
    (($(bytes_read refuse pagemap-scan memrecorder disclaim --pid "$SUBJECT" --all --dry-run \
        --json plan.json) < 64 << 20))
    assert_near plan.json .selected_bytes .rss_before_bytes "4 * $PAGE"
}
