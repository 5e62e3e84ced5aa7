#!/usr/bin/env bats
# Periodic disclaim, judged by the subject's pagemap and by the subject reading its data back.

load ../helpers
load ../recorder
load ../hotspot
load ../disclaim

resident_bytes() {
    resident "$SUBJECT" <<<"range $(fact mapping)" | cut -d ' ' -f 3
}

has_resident() {
    (($(resident_bytes) >= $1 << 20))
}

# assert_resident LEAST MOST: in MiB. Hot pages that the last round took need a moment to return.
assert_resident() {
    local bytes
    wait_until has_resident "$1" || :
    bytes=$(resident_bytes)
    ((bytes >= $1 << 20 && bytes <= $2 << 20)) || fail "$bytes bytes are resident, not $1 to $2 MiB"
}

assert_intact() {
    advance
    await intact
}

# rounds_until FILTER OPTION...: rounds on the subject, until that is true of the report's `disclaim`.
# On a busy machine a round may get less done, so a test that needs an amount waits for it.
rounds_until() {
    record_until ".disclaim | $1" --cpu-budget 100% --disclaim-cost 100% \
        --disclaim-every 100ms "${@:2}"
}

# rounds N OPTION...: that many rounds, or a few more.
rounds() {
    rounds_until ".rounds >= $1" "${@:2}"
}

need_small_pages() {
    (($(getconf PAGESIZE) == 4096)) || skip "needs pages of 4 KiB"
}

# bats test_tags=swap
@test "with a quarter hot, 20 rounds leave 35% at most and page out under twice the size" {
    need_page_out
    need_swap
    start_subject hot_and_cold 32M scattered
    rounds 20 --disclaim auto,unknown --disclaim-every 60ms
    assert_resident 8 11
    assert_json report.json '.disclaim.paged_out_bytes | . > 22 * MiB and . < 64 * MiB' \
        '.disclaim.refaulted_bytes <= 17 * MiB' '.disclaim.last.in_swap_bytes > 21 * MiB' \
        '.disclaim.last | .really_free_bytes + .in_swap_cache_bytes + .in_zram_bytes +
            (.in_page_cache_bytes // 0) == .out_bytes'
    assert_near report.json .footprint.anon_swap.last_bytes '32 * MiB' 2%
    assert_intact

    run cat summary.txt
    assert_output --partial anon_swap
    memrecorder report run.jsonl --format json >replay.json
    assert_equal "$(json replay.json .disclaim)" "$(json report.json .disclaim)"
}

# bats test_tags=swap
@test "auto leaves unknown memory alone, and says so" {
    need_page_out
    need_swap
    start_subject hot_and_cold 16M scattered
    # A round that ends before the first walk has selected nothing.
    record_until '.disclaim.skipped != null' --cpu-budget 100% --disclaim auto --disclaim-every 100ms
    assert_resident 16 16
    assert_json report.json '.disclaim.categories.unknown == null'
    assert_warning report.json unknown_kept
}

@test "a file needs no swap, and anonymous pages are left alone without it" {
    need_page_out
    need_no_swap
    start_subject hot_and_cold 32M file=data
    rounds_until '.rounds >= 5 and .last.really_free_bytes >= 22 * MiB' --disclaim all
    assert_resident 8 12
    assert_warning report.json no_swap
    assert_json report.json '.disclaim.last.in_swap_bytes == 0' \
        '.disclaim.categories.mapped_files.paged_out_bytes | . >= 20 * MiB and . <= 48 * MiB' \
        '.disclaim.last.really_free_bytes >= 16 * MiB'
    assert_intact
}

# bats test_tags=swap
@test "only the named categories go" {
    need_page_out
    need_swap
    make_file data 16
    start_subject actor file=data anon=16M ready stay
    rounds 4 --disclaim Mapped-Files
    assert_json report.json '.disclaim.categories | keys == ["mapped_files"]' \
        '.footprint.swap.peak_bytes == 0'
}

# bats test_tags=alone
@test "a tenth of swap stays free" {
    need_page_out
    need_no_swap
    need_swap 32
    start_subject actor anon=48M ready stay
    record_until 'any(.warnings[]; .code == "no_swap")' --cpu-budget 100% --disclaim all \
        --disclaim-every 100ms
    assert_warning report.json no_swap
    assert_json report.json '.footprint.swap.peak_bytes | . > 16 * MiB and . < 29 * MiB'
}

# bats test_tags=swap
@test "it keeps to the rate, and the next round goes on" {
    need_page_out
    need_swap
    start_subject actor anon=16M ready stay
    record_until '.disclaim.paged_out_bytes > MiB' --cpu-budget 100% --disclaim all \
        --disclaim-every 100ms --disclaim-rate 4M
    # A round takes what the rate allows in nine tenths of its period, and one slice more.
    assert_json report.json '.disclaim.paged_out_bytes <= .disclaim.rounds * 448 * KiB'
}

# bats test_tags=swap
@test "a range that becomes another category during a round is left alone" {
    need_page_out
    need_swap
    start_subject actor anon=16M ready wait free shared=16M ready=changed stay
    attach --cpu-budget 100% --disclaim unknown --disclaim-every 1h --disclaim-rate 4M
    has_swapped() { (($(proc_bytes "$SUBJECT" status VmSwap) > 0)); }
    wait_until has_swapped
    kill -STOP "$RECORDER"
    advance
    await changed
    kill -CONT "$RECORDER"
    await_report '.disclaim.rounds == 1'
    local old new
    old=$(fact anon) new=$(fact shared)
    ((0x${new%-*} < 0x${old#*-} && 0x${old%-*} < 0x${new#*-})) ||
        skip "the kernel chose another address"
    # The recorder may have been stopped between its check of a slice and the slice's page-out.
    (($(proc_bytes "$SUBJECT" status RssShmem) >= (16 << 20) - (256 << 10)))
}

has_no_huge_page() {
    (($(proc_bytes "$SUBJECT" smaps AnonHugePages) == 0))
}

# assert_cold_huge_pages_go FIELD CATEGORY: the subject has 16 MiB under that field of smaps.
assert_cold_huge_pages_go() {
    (($(proc_bytes "$SUBJECT" smaps "$1") == 16 << 20)) || skip "needs $1"
    record_until ".disclaim.last.out_bytes >= 12 * MiB" --cpu-budget 100% --disclaim "$2" \
        --disclaim-every 500ms
    assert_equal "$(proc_bytes "$SUBJECT" smaps "$1")" $((4 << 20))
    assert_resident 4 4
    assert_json report.json ".disclaim | $(skipped huge_page) > 0"
}

# bats test_tags=swap
@test "cold huge pages go, and hot ones stay whole unless it is told otherwise" {
    need_page_out
    need_swap
    start_subject hot_and_cold 16M huge
    assert_cold_huge_pages_go AnonHugePages unknown
    # khugepaged may make them whole again, so this looks while the rounds go on.
    rm run.jsonl report.json
    attach --cpu-budget 100% --disclaim-cost 100% --disclaim-every 100ms --disclaim all \
        --disclaim-split-huge
    wait_until has_no_huge_page
    interrupt
    assert_intact
}

# bats test_tags=swap
@test "huge pages in constant use are whole in the end too" {
    need_page_out
    need_swap
    start_subject hot_and_cold 16M huge spin write
    assert_cold_huge_pages_go AnonHugePages unknown
    assert_intact
}

# bats test_tags=swap
@test "hot huge pages that went while their process did not run are made whole by the next round" {
    need_page_out
    need_swap
    start_subject hot_and_cold 16M huge write
    (($(proc_bytes "$SUBJECT" smaps AnonHugePages) == 16 << 20)) || skip "needs AnonHugePages"
    kill -STOP "$SUBJECT"
    attach --cpu-budget 100% --disclaim-cost 100% --disclaim unknown --disclaim-every 1h
    await_report '.disclaim.last.out_bytes >= 16 * MiB'
    kill -CONT "$SUBJECT"
    wait_until has_resident 4
    has_no_huge_page || skip "khugepaged made them whole first"
    interrupt
    assert_equal "$(proc_bytes "$SUBJECT" smaps AnonHugePages)" $((4 << 20))
    assert_resident 4 4
    assert_intact
}

@test "the cold huge pages of a file go, and its hot ones stay" {
    need_page_out
    start_subject hot_and_cold 16M huge file=data
    assert_cold_huge_pages_go FilePmdMapped mapped_files
    assert_intact
}

# bats test_tags=alone
@test "cold pages leave the swap cache, hot ones cost no major fault, and the kernel agrees" {
    need_page_out
    need_swap
    [[ -n ${SWAP_FILE-} ]] || skip "needs a swap file of its own"
    start_subject hot_and_cold 32M
    # Under a cost limit, how many hot pages it tries would depend on the speed of the disk.
    record_until '.disclaim.last.really_free_bytes > 23 * MiB' --cpu-budget 100% \
        --disclaim unknown --disclaim-every 500ms --disclaim-cost 100%
    assert_near report.json .disclaim.last.really_free_bytes "$(swap_not_in_ram)" MiB
    assert_json report.json '.disclaim.major_faults < 50' '.disclaim.refaulted_bytes > 4 * MiB'
    assert_intact
}

# bats test_tags=alone
@test "what readahead brings back into the swap cache is not called free, and goes again" {
    need_page_out
    need_swap
    [[ -n ${SWAP_FILE-} ]] || skip "needs a swap file of its own"
    start_subject hot_and_cold 32M glance
    attach --cpu-budget 100% --disclaim unknown --disclaim-every 200ms --disclaim-cost 100%
    await_report '.disclaim.last.really_free_bytes > 31 * MiB'
    kill -STOP "$RECORDER"
    advance
    await glanced
    local free rounds
    free=$(swap_not_in_ram) rounds=$(json so-far.json .disclaim.rounds)
    ((free < 22 << 20)) || skip "the kernel read too little ahead"
    kill -CONT "$RECORDER"
    await_report ".disclaim.rounds > $rounds + 2 and .disclaim.last.really_free_bytes > 30 * MiB"
    (($(swap_not_in_ram) > 29 << 20))
}

@test "a file's pages that came back into the page cache along with a fault go again" {
    need_page_out
    need fincore
    start_subject hot_and_cold 32M file=data glance
    attach --cpu-budget 100% --disclaim mapped_files --disclaim-every 200ms --disclaim-cost 100%
    await_report '.disclaim.last.really_free_bytes > 31 * MiB'
    kill -STOP "$RECORDER"
    advance
    await glanced
    cksum data # how much a fault reads ahead depends on the disk, so this stands in for it
    kill -CONT "$RECORDER"
    has_left_cache() { (($(fincore -bno RES data) < 8 << 20)); }
    wait_until has_left_cache
}

# bats test_tags=swap
@test "minor faults from the swap cache count as stalls" {
    need_page_out
    need_swap
    start_subject hot_and_cold 32M
    record_until '.disclaim.held_rounds >= 1' --cpu-budget 100% --disclaim unknown \
        --disclaim-every 100ms --disclaim-cost 0.001%
    assert_json report.json '.disclaim | .stall_seconds > 0 and .paged_out_bytes < 8 * MiB'
    assert_warning report.json disclaim_held
}

# bats test_tags=swap
@test "every resident byte has a reason" {
    need_page_out
    need_swap
    start_subject actor anon=8M locked=2M shared=4M ready stay
    record_until '.disclaim.paged_out_bytes > 7 * MiB and .disclaim.rounds > 2' --cpu-budget 100% \
        --disclaim auto,unknown --disclaim-every 100ms
    assert_near report.json '[.disclaim.skipped[].bytes] | add' \
        "$(proc_bytes "$SUBJECT" smaps Rss)" '256 * KiB'
    assert_json report.json ".disclaim | $(skipped locked) == 2 * MiB" \
        ".disclaim | $(skipped not_selected) == 4 * MiB" ".disclaim | $(skipped shared) > 0" \
        ".disclaim | $(skipped not_yet) < 256 * KiB"
}

# bats test_tags=swap
@test "gentle rounds mark each page once, and take none" {
    need_page_out
    need_swap
    start_subject hot_and_cold 32M
    rounds_until '.rounds >= 6 and .marked_cold_bytes >= 32 * MiB' --disclaim unknown --disclaim-gentle
    assert_resident 32 32
    assert_json report.json '.disclaim.paged_out_bytes == 0'
    assert_near report.json .disclaim.marked_cold_bytes '32 * MiB' 5%
}

@test "it holds off while a change of load keeps the process stalling" {
    need_page_out
    need_small_pages
    start_subject hot_and_cold 32M file=data roam
    attach --cpu-budget 100% --disclaim mapped_files --disclaim-every 100ms --disclaim-cost 0.1%
    await_report '.disclaim.held_rounds >= 2'
    interrupt
    assert_warning report.json disclaim_held
    assert_json report.json '.disclaim.major_faults > 0 and .disclaim.stall_seconds >= 0.005'
}

@test "a launched command is left alone until it is ready" {
    need_page_out
    launch --cpu-budget 100% --disclaim all --disclaim-every 50ms --ready 'test -e go' -- actor ready stay
    await_report '.categories != null'
    assert_json so-far.json '.disclaim == null'
    touch go
    await_report '.disclaim.rounds >= 1'
}

@test "without --ready it waits for RSS to settle, and says so if the run ends first" {
    need_page_out
    run -0 memrecorder --disclaim all --disclaim-every 10ms --json report.json -- actor sleep=50
    assert_warning report.json not_begun
    assert_json report.json '.disclaim == null'
}

# bats test_tags=swap
@test "a target that remaps all the time keeps its data" {
    need_page_out
    need_swap
    start_subject hot_and_cold 32M remap
    record_until '.disclaim.paged_out_bytes > 16 * MiB' --cpu-budget 100% --disclaim all \
        --disclaim-every 20ms
    assert_json report.json '.disclaim.last.out_bytes <= 34 * MiB'
    refute_warning report.json round_failed
    assert_intact
}

# bats test_tags=swap
@test "an exec in the middle of a round starts the learning again" {
    need_page_out
    need_swap
    start_subject hot_and_cold 8M exec=1
    attach --cpu-budget 100% --disclaim all --disclaim-every 50ms --disclaim-rate 8M
    await_report '.disclaim.paged_out_bytes > 10 * MiB'
    interrupt
    refute_warning report.json round_failed
    assert_json report.json '.disclaim.last.out_bytes <= 10 * MiB'
    is_running "$SUBJECT"
}

# bats test_tags=swap
@test "an exit in the middle of a round ends the run with what was taken" {
    need_page_out
    need_swap
    start_subject hot_and_cold 32M
    attach --cpu-budget 100% --disclaim all --disclaim-every 1m --disclaim-rate 2M
    await_report '.footprint.swap.last_bytes > MiB'
    kill -KILL "$SUBJECT"
    await_exit 0
    assert_json report.json '.disclaim.rounds == 1' '.disclaim.paged_out_bytes >= MiB'
    refute_warning report.json round_failed
}

# bats test_tags=swap
@test "children are disclaimed too, also those that come later" {
    need_page_out
    need_swap
    launch --cpu-budget 100% --disclaim all --disclaim-every 100ms --disclaim-after 10ms -- \
        bash -c 'echo ready $$; until test -e go; do sleep 0.1; done; hot_and_cold 16M; :'
    await_report '.disclaim.rounds >= 2'
    touch go
    await_report '.disclaim.last.in_swap_bytes > 10 * MiB'
}

# bats test_tags=swap
@test "a JVM keeps its heap, and goes on working" {
    need_page_out
    need_class Shop
    need_swap
    need curl
    local get="curl -sf --noproxy '*' http://127.0.0.1:\$(cat port)/"
    launch --cpu-budget 100% --disclaim all --disclaim-every 200ms --ready "test -s port && $get" -- \
        bash -c 'echo ready $$; exec java -Xmx128m -XX:TieredStopAtLevel=1 Shop port 16384 0'
    await_report '.disclaim.rounds >= 3 and .disclaim.categories.class_segments.paged_out_bytes > 0'
    assert_json so-far.json '.categories.heap.swap.peak_bytes == 0' \
        '.categories.heap.rss.last_bytes > 16 * MiB' '.disclaim.categories.heap == null'
    run bash -c "$get"
    assert_success
}

# bats test_tags=swap
@test "auto takes a JVM's old generation up to the pause limit, and the young one once it is idle" {
    need_page_out
    need_class Shop
    need_swap
    need curl
    local get="curl -sf --noproxy '*' http://127.0.0.1:\$(cat port)/"
    launch --cpu-budget 100% --disclaim auto --disclaim-every 500ms --disclaim-pause 10ms \
        --disclaim-cost 100% --interval 1s --ready "test -s port && $get" -- bash -c 'echo ready $$
        exec java -Xms96m -Xmx96m -Xmn16m -XX:+UseSerialGC -XX:+AlwaysPreTouch -Xint Shop port 49152 0'
    await_report ".disclaim | $(skipped young_heap) > 16 * MiB"
    assert_json so-far.json ".disclaim | $(skipped pause_limit) > 16 * MiB" \
        '.disclaim.categories.heap.paged_out_bytes | . > 0 and . < 16 * MiB'
    await_report '.disclaim.categories.heap.paged_out_bytes > 32 * MiB'
    assert_json so-far.json ".disclaim | $(skipped pause_limit) > 16 * MiB"

    # What a later command needs to classify the JVM has stayed.
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    refute_warning snapshot.json hotspot_unreadable
    run bash -c "$get"
    assert_success
}

@test "without the privilege it warns, and the recording goes on" {
    use_nobody
    need_memory_access
    start_subject "${AS_NOBODY[@]}" actor anon=8M ready stay
    rounds 2 --disclaim all
    assert_warning report.json not_permitted
    assert_json report.json '.disclaim.paged_out_bytes == 0' '.disclaim.skipped | map(.reason) == ["not_permitted"]'
}

@test "another user's file stays, with a warning" {
    need_page_out
    use_nobody sys_nice sys_ptrace
    make_file data 8
    chmod 644 data
    start_subject "${AS_NOBODY[@]}" actor file=data ready stay
    rounds 2 --disclaim mapped_files
    assert_warning report.json not_owner
    assert_json report.json '.disclaim.paged_out_bytes == 0'
}

@test "wrong options are refused with the cause" {
    run memrecorder --disclaim jit_dat -- true
    assert_error 2 "did you mean 'jit_data'"
    run memrecorder --disclaim , -- true
    assert_error 2 "the choices are .*auto, all"
    run memrecorder --disclaim-every 1ms -- true
    assert_error 2 "not between 10 ms and"
    run memrecorder --disclaim auto --disclaim-rate 128 -- true
    assert_error 2 "not a size of 64.0 KiB or more"
    run memrecorder bench --disclaim-gentle true
    assert_error 2 "add --disclaim auto"
}
