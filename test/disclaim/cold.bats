#!/usr/bin/env bats
# cold, on subjects that use a known part of their memory, and on real runtimes.

load ../helpers
load ../disclaim
load ../hotspot

# The subject's own small mappings are in `unknown` too.
SLACK='256 * KiB'

assert_sums() {
    assert_json cold.json '.schema == "memrecorder.cold/1"' \
        '.cold_bytes == .really_free_bytes + ([.would_stay[].bytes] | add // 0)' \
        '. as $all | all("rss_bytes", "cold_bytes", "really_free_bytes", "auto_really_free_bytes";
            $all[.] == ([$all.categories[][.]] | add))' \
        'all(.categories[] | values; .really_free_bytes <= .cold_bytes and .cold_bytes <= .rss_bytes)'
}

# cold [OPTION...]: watches the subject, into cold.json, and checks that the figures add up.
cold() {
    run "${AS_USER[@]}" memrecorder cold --pid "$SUBJECT" --duration 1s --json cold.json "$@"
    assert_success
    assert_sums
}

# staying REASON: prints a filter for the cold bytes that would stay for that reason.
staying() {
    echo "[.would_stay[] | select(.reason == \"$1\").bytes] | add // 0"
}

# start_watch [PREFIX...]: returns once the watch has begun, with its pid in $WATCHER.
start_watch() {
    background "$@" memrecorder cold --pid "$SUBJECT" --duration 1h --json cold.json >text 2>errors
    WATCHER=$STARTED
    wait_until is_cleared
}

is_cleared() {
    (($(proc_bytes "$SUBJECT" smaps Rss) - $(proc_bytes "$SUBJECT" smaps Referenced) > 24 << 20))
}

assert_watch_ends() {
    local status=0
    wait_until has_ended "$WATCHER"
    wait "$WATCHER" || status=$?
    assert_equal "$status" "$1"
}

faults() {
    read_stat "$SUBJECT" && echo $((STAT[7] + STAT[9]))
}

@test "where half of a mapping is hot, the other half is cold" {
    start_subject idle_pages 32M
    cold
    assert_line --index 1 --regexp '^would free +[0-9.]+ [KM]?i?B '
    assert_line --regexp '^unknown +64\.[0-9] MiB +48\.[0-9] MiB'
    assert_near cold.json .categories.unknown.rss_bytes '64 * MiB' "$SLACK"
    assert_near cold.json .categories.unknown.cold_bytes '48 * MiB' "$SLACK"
    assert_json cold.json '.duration_seconds == 1' '.categories.unknown.auto_really_free_bytes == 0'
}

@test "two categories in one mapping each get their own cold bytes, and no page is moved" {
    need_memory_access
    start_subject partly_hot merged 32M
    grep -qE '^Rss: +6[5-9][0-9]{3} kB' "/proc/$SUBJECT/smaps"
    local anonymous
    anonymous=$(proc_bytes "$SUBJECT" smaps Anonymous)
    # What the first run reads must not count in the second.
    for _ in 1 2; do
        cold
        assert_near cold.json .categories.malloc_large.cold_bytes '24 * MiB' "$SLACK"
        assert_near cold.json .categories.unknown.cold_bytes '8 * MiB' "$SLACK"
        assert_json cold.json '.estimated_bytes == 0'
    done
    assert_equal "$(proc_bytes "$SUBJECT" smaps Anonymous)" "$anonymous"
}

@test "idle-page tracking decides where the kernel has it, here a file in place of its bitmap" {
    need_root
    need_namespaces
    need python3
    mkdir -p mm/page_idle
    : >mm/page_idle/bitmap
    start_subject partly_hot merged 32M
    # shellcheck disable=SC2016 # the inner shell expands it
    start_watch unshare --mount sh -c 'mount --bind mm /sys/kernel/mm && exec "$@"' -
    # As the kernel would, clear the bits of the hot pages; and of malloc's cold ones, to tell.
    # shellcheck disable=SC2046 # a list of ranges
    python3 - "$SUBJECT" $(sed -n 's/^hot //p' "$FACTS") "$(fact cold)" <<'END'
import mmap, os, struct, sys
with open(f"/proc/{sys.argv[1]}/pagemap", "rb") as pagemap, open("mm/page_idle/bitmap", "r+b") as file:
    bits = mmap.mmap(file.fileno(), 0)
    for span in sys.argv[2:]:
        for page in range(*(int(end, 16) // mmap.PAGESIZE for end in span.split("-"))):
            frame = struct.unpack("Q", os.pread(pagemap.fileno(), 8, page * 8))[0] % 2**55
            bits[frame // 8] &= ~(1 << frame % 8)
END
    kill -INT "$WATCHER"
    assert_watch_ends 0
    assert_json cold.json '.method == "page_idle"' ".categories.malloc_large.cold_bytes < $SLACK"
    assert_near cold.json .categories.unknown.cold_bytes '8 * MiB' "$SLACK"
}

@test "two categories in one mapping of huge pages are told apart too, and no page is split" {
    need_page_out
    start_subject partly_hot merged-huge 64M
    local huge
    huge=$(proc_bytes "$SUBJECT" smaps AnonHugePages)
    ((huge >= 120 << 20)) || skip "needs huge pages"
    start_watch
    advance
    await read
    kill -INT "$WATCHER"
    assert_watch_ends 0
    assert_sums
    # The hot parts do not end where huge pages do.
    assert_near cold.json .categories.malloc_large.cold_bytes '48 * MiB' '4 * MiB'
    assert_near cold.json .categories.unknown.cold_bytes '16 * MiB' '4 * MiB'
    assert_equal "$(proc_bytes "$SUBJECT" smaps AnonHugePages)" "$huge"
}

@test "huge pages that a busy CPU keeps in its TLB are not cold" {
    start_subject partly_hot huge 32M
    (($(proc_bytes "$SUBJECT" smaps AnonHugePages) >= 32 << 20)) || skip "needs huge pages"
    cold --duration 300ms
    assert_near cold.json .categories.unknown.cold_bytes '16 * MiB' "$SLACK"
}

@test "the classifier's own reads are no use, and a sleeping process takes no fault" {
    start_subject actor small=16M ready stay
    local before
    before=$(faults)
    cold --duration 100ms
    assert_json cold.json '.categories.malloc_arenas | .rss_bytes > 16 * MiB and .cold_bytes > .rss_bytes - 64 * KiB'
    assert_equal "$(faults)" "$before"
}

@test "pages that come in during the watch are used, and Ctrl-C gives the result so far" {
    start_subject partly_hot growing 64M
    start_watch
    advance
    await grown
    kill -INT "$WATCHER"
    assert_watch_ends 0
    assert_sums
    assert_warning cold.json interrupted
    assert_json cold.json '.duration_seconds < 3600'
    assert_near cold.json .categories.unknown.rss_bytes '64 * MiB' "$SLACK"
    assert_near cold.json .categories.unknown.cold_bytes '32 * MiB' "$SLACK"
}

@test "without swap only clean files and lazily freed pages would be freed, and swap would add the rest" {
    need_no_swap
    make_file data 8
    start_subject page_kinds copied 8M data
    cold --duration 100ms
    assert_json cold.json '.categories.mapped_files | .swap_would_add_bytes == 4 * MiB and
        .really_free_bytes == .cold_bytes - 4 * MiB' \
        'any(.warnings[]; .code == "slow_device") or
            (.categories.mapped_files | .auto_really_free_bytes == .really_free_bytes)' \
        ".swap_would_add_bytes == ($(staying no_swap))"
    assert_line --regexp '^swap would add +4\.[0-9] MiB'
    assert_warning cold.json no_swap

    start_subject page_kinds lazy 16M
    cold --duration 100ms
    assert_near cold.json .categories.unknown.really_free_bytes '8 * MiB' "$SLACK"
    assert_near cold.json .categories.unknown.swap_would_add_bytes '8 * MiB' "$SLACK"
}

@test "locked, shared and dirty pages would stay, each with its reason" {
    start_subject actor locked=1M ready stay
    cold --duration 100ms
    assert_json cold.json "($(staying locked)) == MiB"

    start_subject actor anon=16M fork=1 ready stay
    cold --duration 100ms
    assert_json cold.json "($(staying shared)) >= 16 * MiB" '.really_free_bytes + .swap_would_add_bytes < MiB'

    dd if=/dev/zero of=data bs=1M count=8 status=none
    start_subject actor file=data ready stay
    cold --duration 100ms
    # The kernel may have written some of them by now.
    assert_json cold.json "($(staying dirty)) >= $(proc_bytes "$SUBJECT" smaps Private_Dirty) -
        $(proc_bytes "$SUBJECT" smaps Anonymous) - $SLACK" \
        ".categories.mapped_files | .cold_bytes >= 7 * MiB"
}

# It runs alone, as the readahead of another process's fault may put these pages in the swap cache.
# bats test_tags=alone
@test "it predicts what disclaim then frees" {
    need_page_out
    need_swap
    start_subject idle_pages 32M
    cold
    disclaim --range "$(fact cold)" --range "$(fact beside)"
    assert_success
    assert_near out.json .paged_out_bytes "$(json cold.json .categories.unknown.cold_bytes)" 5%
    # test/guest has zram and zswap, whose share depends on what else they hold.
    [[ $(json cold.json .swap.freed_share) != 1 ]] ||
        assert_near out.json .really_free_bytes "$(json cold.json .categories.unknown.really_free_bytes)" 10%
}

# bats test_tags=swap
@test "shared memory that goes to a disk would stay in the swap cache" {
    need_swap
    start_subject actor memfd=8M ready stay
    cold --duration 100ms
    [[ $(json cold.json .swap.freed_share) == 1 ]] || skip "needs swap on a disk"
    assert_json cold.json "($(staying swap_cache)) == 8 * MiB" \
        '.categories.shared_memory | .really_free_bytes + .swap_would_add_bytes == 0'
}

# bats test_tags=alone
@test "what would fill over half of the swap is not called free, and disclaim agrees" {
    need_page_out
    need_swap 32
    [[ -n ${SWAP_FILE-} ]] || skip "needs a swap file of its own"
    start_subject page_kinds anon 24M
    cold --duration 100ms
    [[ $(json cold.json .swap.zswap) == null ]] || skip "needs zswap to be off"
    assert_json cold.json '.categories.unknown.really_free_bytes == 0' "($(staying swap_cache)) >= 24 * MiB"
    assert_warning cold.json swap_cache_kept
    disclaim --range "$(fact block)"
    assert_json out.json '.paged_out_bytes > 20 * MiB' '.really_free_bytes < 12 * MiB'
    memrecorder doctor --json doctor.json
    assert_json doctor.json '.swap.freed_share == 0'
    assert_warning doctor.json swap_cache_kept
}

@test "an ordinary user can watch their own process, and is told what a disclaim needs" {
    as_nobody_with
    start_subject "${AS_USER[@]}" idle_pages 32M
    cold
    assert_near cold.json .categories.unknown.cold_bytes '48 * MiB' "$SLACK"
    assert_json cold.json '.warnings[] | select(.code == "not_permitted").message | test("CAP_SYS_NICE")' \
        '.really_free_bytes + .swap_would_add_bytes >= 16 * MiB'

    start_subject idle_pages 1M
    run "${AS_USER[@]}" memrecorder cold --pid "$SUBJECT"
    assert_error 3 'may not be read.*sudo'
}

@test "an exit or an exec ends the watch at once, with no result" {
    start_subject actor anon=32M ready wait
    start_watch
    advance
    assert_watch_ends 3
    assert_regex "$(<errors)" 'exit.* while it was watched'

    start_subject actor anon=32M ready wait exec actor stay
    start_watch
    advance
    assert_watch_ends 3
    assert_regex "$(<errors)" 'called exec'
    [[ ! -s cold.json && ! -s text ]]
}

@test "it needs a process, and a time above zero" {
    local time
    for time in 0 -1s soon '' 1e99h; do
        run memrecorder cold --pid $$ --duration "$time"
        assert_error 2 --duration
    done
    run memrecorder cold
    assert_error 2 'which process'
    run memrecorder cold --pid "$(</proc/sys/kernel/pid_max)"
    assert_error 3 "$(</proc/sys/kernel/pid_max)"
}

@test "a JVM at rest: its cache is cold, and auto would take it from the old generation" {
    need_jdk
    need_memory_access
    start_subject java -XX:+UseSerialGC -Xmn16m -Xmx160m -Dcollect=true Server 64 idle
    cold --disclaim-pause 1h
    assert_json cold.json '.target.runtime == "hotspot"' '.estimated_bytes == 0' \
        '.categories.heap | .cold_bytes > 64 * MiB and .cold_bytes > .rss_bytes - 4 * MiB' \
        '.categories.heap | .auto_really_free_bytes + .auto_swap_would_add_bytes |
            . > 32 * MiB and . < 72 * MiB' \
        '.categories.gc_data | .cold_bytes > 0 and .auto_really_free_bytes + .auto_swap_would_add_bytes == 0'
    assert_near cold.json .rss_bytes "$(proc_bytes "$SUBJECT" smaps Rss)" 3%

    # auto keeps no more out than would come back in that time.
    cold --duration 100ms --disclaim-pause 10ms
    assert_json cold.json '.categories.heap.auto_really_free_bytes + .categories.heap.auto_swap_would_add_bytes <=
        2 * 0.01 / (if .swap.too_slow == false then .swap.fault_seconds else 0.0001 end) * '"$(getconf PAGESIZE)"
}

@test "Node at rest: its objects and its buffers are cold" {
    need node
    need_memory_access
    start_subject node "$ROOT/test/subjects/heap.js" objects=32 buffers=16
    await figures
    # A process that is stopped starts no collection.
    kill -STOP "$SUBJECT"
    cold --duration 100ms
    assert_json cold.json '.target.runtime == "v8"' '.categories.heap.cold_bytes > 30 * MiB' \
        '.cold_bytes - .categories.heap.cold_bytes > 16 * MiB'
    assert_near cold.json .rss_bytes "$(proc_bytes "$SUBJECT" smaps Rss)" 3%
}

@test "a heap that is not recognised is null" {
    need cc
    cc -shared -o libruby.so.2.7 -x c /dev/null
    start_subject env LD_PRELOAD="$PWD/libruby.so.2.7" actor anon=8M ready stay
    cold --duration 100ms
    assert_json cold.json '.categories | has("heap") and .heap == null'
    assert_warning cold.json ruby_unrecognised
    assert_line --regexp '^heap +- +- '
}
