#!/usr/bin/env bats
# disclaim, checked against the subject's pagemap, against fincore, and by reading the data back.
# shellcheck disable=SC2034 # disclaim.bash reads AS_USER

load ../helpers
load ../hotspot
load ../disclaim

# A page in another CPU's LRU batch cannot be reclaimed yet, so a few may stay.
SLACK='2 * MiB'

cached() {
    fincore --bytes --noheadings --output RES "$1"
}

# part RANGE FROM TO: the range between those offsets into it.
part() {
    printf '%x-%x\n' $((0x${1%-*} + $2)) $((0x${1%-*} + $3))
}

# The subject's libraries are locked, so a host that reclaims pages cannot change its RSS.
start_with_file() {
    make_file data 32
    start_subject actor pin file=data "$@" ready stay
}

@test "a clean file leaves the process and RAM, and nothing else does" {
    need_page_out
    need fincore
    make_file other 8
    make_file data 32
    start_subject actor pin file=other file=data ready stay
    local range
    range=$(fact file)

    disclaim --path data
    assert_success
    assert_line --regexp '^paged out +3[0-2]\.[0-9] MiB'
    assert_json out.json '.dry_run == false' '.selected_bytes == 32 * MiB' \
        ".paged_out_bytes == 32 * MiB - $(resident_in "$range")" \
        '.rss_before_bytes - .rss_after_bytes == .paged_out_bytes' \
        '.categories | keys == ["mapped_files"]' \
        ".rss_after_bytes == $(proc_bytes "$SUBJECT" smaps Rss)"
    assert_near out.json .paged_out_bytes '32 * MiB' "$SLACK"
    assert_near out.json .still_in_ram_bytes "$(cached data) - $(resident_in "$range")" "$SLACK"
    assert_equal "$(resident_in "$(sed -n '1s/^file //p' "$FACTS")")" $((8 << 20))
}

@test "a dirty file leaves the process, and what stays in the page cache is not called freed" {
    need_page_out
    need fincore
    make_file data 32
    start_subject actor dirty=data ready stay
    disclaim --path "$SCRATCH/d*"
    assert_success
    assert_near out.json .paged_out_bytes '32 * MiB' "$SLACK"
    assert_near out.json .still_in_ram_bytes "$(cached data)" "$SLACK"
}

@test "when part of a file takes its neighbours along, there is a warning" {
    need_page_out
    start_with_file
    disclaim --range "$(part "$(fact file)" $((1 << 16)) $((3 << 16)))"
    assert_json out.json '.selected_bytes == 128 * KiB' '.paged_out_bytes == 0 or
        any(.warnings[]; .code == "beyond_selection") ==
            (.rss_before_bytes - .rss_after_bytes > 1.1 * .paged_out_bytes)'
}

@test "a dry run changes nothing, and plans what the real run then does" {
    need_page_out
    start_with_file locked=1M
    local rss planned
    rss=$(proc_bytes "$SUBJECT" smaps Rss)
    disclaim --category mapped-files --range "$(fact locked)" --dry-run
    assert_success
    assert_line --regexp '^would page out +32\.0 MiB'
    assert_json out.json .dry_run '.paged_out_bytes == 0' '.selected_bytes == 33 * MiB' \
        '.skipped == [{reason: "locked", bytes: MiB}]' ".rss_after_bytes == $rss"
    assert_equal "$(proc_bytes "$SUBJECT" smaps Rss)" "$rss"

    planned=$(json out.json .planned_bytes)
    disclaim --category mapped-files --range "$(fact locked)"
    assert_success
    assert_near out.json .paged_out_bytes "$planned" "$SLACK"
}

@test "selections add up, count no page twice, and take a page when they hold most of it" {
    start_subject actor anon=4M ready stay
    local range page
    range=$(fact anon) page=$(getconf PAGESIZE)
    disclaim --dry-run --range "$(part "$range" 0 $((1 << 20)))" \
        --range "0x$(part "$range" $((1 << 19)) $((2 << 20)))"
    assert_json out.json '.selected_bytes == 2 * MiB'
    disclaim --dry-run --range "$(part "$range" 16 $((3 * page + 16)))"
    assert_json out.json ".selected_bytes == 3 * $page"
}

@test "--all selects the whole RSS, and neither the zero page nor a reservation" {
    start_subject actor anon=8M zero=64M reserve=1G ready stay
    disclaim --all --dry-run
    assert_success
    assert_json out.json '.selected_bytes == .rss_before_bytes' '.selected_bytes < 16 * MiB'
}

@test "--all works on a kernel without PAGEMAP_SCAN" {
    need_page_out
    start_with_file zero=64M
    AS_USER=(refuse pagemap-scan)
    disclaim --all
    assert_success
    assert_json out.json '.selected_bytes == .rss_before_bytes'
    assert_near out.json .categories.mapped_files.paged_out_bytes '32 * MiB' "$SLACK"
}

@test "--path follows a link, and a selector that names nothing is pointed out" {
    start_with_file
    ln -s data link
    disclaim --dry-run --path ./link --path '*.jar' --category heap
    assert_success
    assert_json out.json '.selected_bytes == 32 * MiB' \
        '.warnings[] | select(.code == "no_match").message |
            contains("*.jar") and contains("heap") and (contains("link") | not)'
}

@test "without swap, anonymous and shared memory stay, and the message has the remedy" {
    need_page_out
    need_no_swap
    start_subject actor anon=16M memfd=8M ready stay
    disclaim --range "$(fact anon)" --category shared_memory
    assert_error 3 'no swap.*swapon'
    assert_json out.json '.paged_out_bytes == 0' '.skipped == [{reason: "no_swap", bytes: (24 * MiB)}]'
    assert_warning out.json no_swap
    assert_equal "$(resident_in "$(fact memfd)")" $((8 << 20))
}

@test "without swap, lazily freed pages go and the rest is intact" {
    need_page_out
    need_no_swap
    start_subject page_kinds lazy 32M
    disclaim --range "$(fact block)" --dry-run
    assert_near out.json .planned_bytes '16 * MiB' "$SLACK"
    disclaim --range "$(fact block)"
    assert_success
    assert_near out.json .paged_out_bytes '16 * MiB' "$SLACK"
    assert_near out.json "$(skipped no_swap)" '16 * MiB' "$SLACK"
    assert_json out.json '.still_in_ram_bytes == 0'
    advance
    await intact
}

@test "without swap, a private file mapping gives up its clean half and keeps its copies" {
    need_page_out
    need_no_swap
    make_file data 32
    start_subject page_kinds copied 32M data
    disclaim --path data
    assert_success
    assert_json out.json "($(skipped no_swap)) == 16 * MiB"
    assert_near out.json .paged_out_bytes '16 * MiB' "$SLACK"
    advance
    await intact
}

# bats test_tags=swap
@test "with swap, anonymous memory leaves, and comes back intact" {
    need_page_out
    need_swap
    start_subject page_kinds anon 48M
    disclaim --range "$(fact block)"
    assert_success
    assert_near out.json .paged_out_bytes '48 * MiB' "$SLACK"
    assert_json out.json ".paged_out_bytes == $(proc_bytes "$SUBJECT" smaps Swap)" \
        '.swap_after_bytes - .swap_before_bytes == .paged_out_bytes'
    refute_warning out.json no_swap
    advance
    await intact
}

# bats test_tags=alone
@test "what goes to a swap file leaves the swap cache too, and the result leads with that" {
    need_page_out
    need_swap
    [[ -n ${SWAP_FILE-} ]] || skip "needs a swap file of its own"
    start_subject actor anon=32M memfd=16M ready stay
    disclaim --category unknown,shared_memory
    assert_line --index 1 --regexp '^really freed +3[12]'
    assert_near out.json .really_free_bytes "$(swap_not_in_ram)" "$SLACK"
    assert_near out.json .really_free_bytes '32 * MiB' "$SLACK"
    assert_near out.json .still_in_ram_bytes '16 * MiB' "$SLACK" # tmpfs pages cannot be dropped
}

# bats test_tags=swap
@test "with swap, shared memory leaves too" {
    need_page_out
    need_swap
    start_subject actor memfd=16M shared=16M ready stay
    disclaim --category shared_memory
    assert_success
    assert_near out.json .paged_out_bytes '32 * MiB' "$SLACK"
    assert_near out.json .swap_after_bytes '32 * MiB' "$SLACK"
    assert_json out.json '.still_in_ram_bytes != null'
}

# bats test_tags=alone
@test "with too little swap, what fits goes and the rest is no_swap" {
    need_page_out
    need_swap 16
    [[ -n ${SWAP_FILE-} ]] || skip "needs a small swap file of its own"
    start_subject page_kinds anon 48M
    disclaim --range "$(fact block)"
    assert_success
    assert_near out.json .paged_out_bytes '16 * MiB' "$SLACK"
    assert_near out.json "$(skipped no_swap)" '32 * MiB' "$SLACK"
    assert_warning out.json no_swap
    assert_warning out.json swap_cache_kept
    # The swap file is this test's own, so all of the swap cache is the subject's.
    assert_near out.json .still_in_ram_bytes \
        "$(awk '$1 == "SwapCached:" { print $2 }' /proc/meminfo) * KiB" '4 * MiB'
}

# bats test_tags=swap
@test "huge pages leave whole, and those outside the selection stay huge" {
    need_page_out
    need_swap
    start_subject page_kinds huge 32M
    (($(proc_bytes "$SUBJECT" smaps AnonHugePages) == 32 << 20)) || skip "got no huge pages"
    disclaim --range "$(part "$(fact block)" 0 $((16 << 20)))"
    assert_json out.json '.paged_out_bytes == 16 * MiB'
    assert_equal "$(proc_bytes "$SUBJECT" smaps AnonHugePages)" $((16 << 20))
    advance
    await intact
}

# bats test_tags=swap
@test "a JVM gives up the categories selected, keeps its heap, and still serves" {
    need_page_out
    need_memory_access
    need curl
    need_swap
    need_class Server
    start_subject java -XX:+UseG1GC -XX:TieredStopAtLevel=1 Server 32 idle
    disclaim --category class_segments,code_cache
    assert_success
    assert_json out.json '.categories | keys == ["class_segments", "code_cache"]' \
        '.selected_bytes > MiB' '.paged_out_bytes > .selected_bytes / 2'
    memrecorder snapshot --pid "$SUBJECT" --json after.json >/dev/null
    assert_json after.json '.categories.code_cache.swap_bytes > 0' \
        '.categories.heap | .rss_bytes > 32 * MiB and .swap_bytes == 0'
    curl --silent --fail --noproxy '*' --output /dev/null "http://127.0.0.1:$(fact port)/"
}

@test "hugetlb pages are skipped by name" {
    need_page_out
    (($(awk '$1 == "HugePages_Free:" { n = $2 } END { print n + 0 }' /proc/meminfo) >= 2)) ||
        skip "needs two free hugetlb pages"
    start_subject page_kinds hugetlb 4M
    disclaim --range "$(fact block)"
    assert_error 3 hugetlb
    assert_json out.json '.skipped == [{reason: "hugetlb", bytes: (4 * MiB)}]'
}

@test "pages that a fork shares are skipped as shared" {
    need_page_out
    start_subject actor anon=16M fork=1 ready stay
    disclaim --range "$(fact anon)"
    assert_error 3 'mapped more than once'
    assert_json out.json '.skipped == [{reason: "shared", bytes: (16 * MiB)}]'
}

@test "without CAP_SYS_NICE, even one's own process is refused, with the remedy" {
    need_page_out
    as_nobody_with
    make_file data 8
    chown "$NOBODY" data
    start_subject "${AS_NOBODY[@]}" actor file=data ready stay
    disclaim --path data
    assert_error 3 'CAP_SYS_NICE.*sudo'
    assert_json out.json '.skipped == [{reason: "not_permitted", bytes: (8 * MiB)}]'
    disclaim --path data --dry-run
    assert_success
    assert_warning out.json not_permitted
}

@test "with CAP_SYS_NICE alone, one's own file goes and root's does not" {
    need_page_out
    as_nobody_with sys_nice
    make_file mine 16
    make_file roots 8
    chown "$NOBODY" mine
    chmod 644 roots
    start_subject "${AS_NOBODY[@]}" actor file=mine file=roots ready stay
    disclaim --path mine --path roots
    assert_success
    assert_near out.json .paged_out_bytes '16 * MiB' "$SLACK"
    assert_json out.json "($(skipped not_owner)) == 8 * MiB"
    assert_warning out.json not_owner
}

@test "another user's process gives null, not 0, and the remedy" {
    as_nobody_with
    start_subject actor anon=8M ready stay
    disclaim --all --dry-run
    assert_error 3 'another user.*sudo'
    assert_json out.json '.selected_bytes == null' '.rss_before_bytes > 8 * MiB'
    assert_warning out.json not_permitted
}

@test "a kernel without process_madvise is named as the cause" {
    start_with_file
    AS_USER=(refuse process-madvise)
    disclaim --path data
    assert_error 3 'Linux 5.10'
    assert_json out.json '.skipped == [{reason: "unsupported", bytes: (32 * MiB)}]'
}

@test "a process whose main thread has exited is paged out, or told why not" {
    need_page_out
    start_with_file thread=alone
    wait_until has_ended "$SUBJECT"
    disclaim --path data
    assert_json out.json '.selected_bytes == 32 * MiB'
    ((status == 0)) || assert_error 3 'main thread has exited'
}

@test "an output that cannot be written is found before anything is paged out" {
    start_with_file
    run memrecorder disclaim --pid "$SUBJECT" --path data --json missing/out.json
    assert_error 3 missing/out.json
    assert_equal "$(resident_in "$(fact file)")" $((32 << 20))
}

@test "an empty selection and wrong usage name the cause" {
    start_subject actor ready stay
    disclaim --range 1000-2000
    assert_error 3 'no resident page'
    assert_json out.json '.selected_bytes == 0'
    run memrecorder disclaim --pid "$SUBJECT"
    assert_error 2 '--category, --range, --path, --owner or --all'
    run memrecorder disclaim --all
    assert_error 2 --pid
    run memrecorder disclaim --pid "$SUBJECT" --category haep
    assert_error 2 heap
    run memrecorder disclaim --pid "$SUBJECT" --range 7f00
    assert_error 2 START-END
    run memrecorder disclaim --pid "$SUBJECT" --range 2000-1000
    assert_error 2 'above its start'
}
