#!/usr/bin/env bats
# Paging out what one library has allocated, checked against the subject's own pagemap.

load ../helpers
load ../recorder
load ../track_actions

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    cc -shared -fPIC -O0 -o libfirst.so.1.2 -x c "$ROOT/test/subjects/owner_library.h"
    cp libfirst.so.1.2 libsecond.so
}

OWNERS=(owners "$BATS_FILE_TMPDIR/libfirst.so.1.2" "$BATS_FILE_TMPDIR/libsecond.so")

start_owners() {
    start_subject "${TRACKED[@]}" "${OWNERS[@]}" "$@"
}

# disclaims_first LAYOUT: nearly all of the first library's memory is paged out, and almost none
# of the second's.
disclaims_first() {
    need_page_out
    need_swap
    start_owners "$1"
    run -0 memrecorder disclaim --pid "$SUBJECT" --owner libfirst.so --json out.json
    assert_line --regexp '^reached .* (9.|100)\..% of what it owns$'
    assert_intact
    assert_json out.json '.owner.libraries == ["libfirst.so.1.2"]' '.owner.reached_share > 0.9' \
        ".owner.owned_bytes == $(fact first)" "$(fact second_away) < 1 * MiB"
    assert_near out.json .owner.reached_bytes "$(fact first_away)" 1%
}

# bats test_tags=swap
@test "small blocks that lie together" { disclaims_first separate; }

# bats test_tags=swap
@test "large blocks, among another library's" { disclaims_first large; }

# bats test_tags=swap
@test "anonymous mappings, among another library's" { disclaims_first mapped; }

# bats test_tags=swap
@test "small blocks of jemalloc's" { use_allocator jemalloc && disclaims_first separate; }

# bats test_tags=swap
@test "small blocks of tcmalloc's" { use_allocator tcmalloc && disclaims_first separate; }

# bats test_tags=swap
@test "small blocks of mimalloc's" { use_allocator mimalloc && disclaims_first separate; }

# bats test_tags=swap
@test "small blocks of Scudo's" { use_allocator scudo && disclaims_first separate; }

# bats test_tags=swap
@test "blocks that were sampled for their stacks" {
    TRACKED+=(MEMRECORDER_TRACK=detail MEMRECORDER_TRACK_SAMPLE=1)
    disclaims_first separate
}

# bats test_tags=swap
@test "interleaved blocks have a low share, and the two together a high one" {
    need_page_out
    need_swap
    start_owners interleaved
    run memrecorder disclaim --pid "$SUBJECT" --owner libfirst --json out.json
    assert_error 3 'fills no resident page by more than half'
    assert_json out.json '.owner.reached_share == 0'
    assert_near out.json .owner.scattered_bytes "$(fact first)" 1%

    run -0 memrecorder disclaim --pid "$SUBJECT" --owner 'libf*.so' --owner libsecond --json out.json
    assert_intact
    assert_json out.json '.owner.libraries | length == 2' '.owner.reached_share > 0.9'
    assert_near out.json .owner.reached_bytes "$(fact first_away) + $(fact second_away)" 1%
}

# bats test_tags=swap
@test "a dry run takes nothing, and a search brings nothing back from swap" {
    need_page_out
    need_swap
    start_owners separate
    memrecorder disclaim --pid "$SUBJECT" --owner libfirst --dry-run --json dry.json
    assert_json dry.json '.owner.reached_share > 0.9'
    assert_equal "$(proc_bytes "$SUBJECT" smaps_rollup Swap)" 0

    memrecorder disclaim --pid "$SUBJECT" --owner libfirst --json out.json
    memrecorder disclaim --pid "$SUBJECT" --owner libfirst --dry-run --json dry.json
    assert_json dry.json '.owner.reached_share < 0.1'
    assert_equal "$(proc_bytes "$SUBJECT" smaps_rollup Swap)" "$(json out.json .swap_after_bytes)"
}

@test "--owner adds up with other selections, and no page counts twice" {
    need_page_out
    start_owners separate
    selected() {
        memrecorder disclaim --pid "$SUBJECT" --dry-run --json - "$@" | gojq .selected_bytes
    }
    assert_equal "$(selected --owner libfirst --category thread_stacks)" \
        $(($(selected --owner libfirst) + $(selected --category thread_stacks)))
    assert_equal "$(selected --owner libfirst --category malloc_arenas)" \
        "$(selected --category malloc_arenas)"
}

@test "an untracked process, an unknown owner and a folder's name are refused" {
    start_subject freed_heap
    run memrecorder disclaim --pid "$SUBJECT" --owner libfirst
    assert_error 3 'is not tracked.*--track'
    start_owners separate
    run memrecorder disclaim --pid "$SUBJECT" --owner libfirst --owner libfir
    assert_error 3 "no owner 'libfir'. It has libsecond.so \(48.* libfirst.so.1.2 \(16"
    run memrecorder disclaim --pid "$SUBJECT" --owner /usr/lib/
    assert_error 2 "not a library's name"
}

# bats test_tags=swap
@test "--disclaim-owner reaches as much as the subject finds in swap" {
    need_page_out
    need_swap
    start_owners separate
    record_until '.disclaim.owner.reached_share > 0.9' --disclaim-owner libfirst.so \
        --disclaim-every 50ms --disclaim-after 10ms --cpu-budget 100%
    # It counts only now, as a round briefly maps the pages that it removes from the swap cache.
    assert_intact
    gojq -s 'map(select(.owned)) | last' run.jsonl >last-round.json
    assert_near last-round.json '.reached * 1024' "$(fact first_away)" 1%
}

# bats test_tags=swap
@test "--disclaim-owner learns the owner's hot pages, and reports the share that stays out" {
    need_page_out
    need_swap
    record --disclaim-owner libfirst.so --disclaim-every 50ms -- "${OWNERS[@]}" separate hot
    await_report '.disclaim.owner.reached_share > 0.5'
    # Hot pages are tried again now and then, so the share is briefly higher.
    await_report ".disclaim | .rounds >= $(json so-far.json '.disclaim.rounds + 16') and
        .owner.reached_share > 0.7 and .owner.reached_share < 0.8"
    cp so-far.json settled.json
    assert_intact
    # Without learning, every round would page out the 4 MiB that are hot.
    assert_json settled.json '.disclaim | .paged_out_bytes < 16 * MiB + .rounds * MiB / 2' \
        "$(fact second_away) < 1 * MiB"

    # The subject has read everything back to check it, and now keeps all of it in use.
    await_report '.disclaim.owner.reached_share < 0.1'
    # The share also falls in the rounds that page nothing out. The last line may be unfinished.
    sed '$d' run.jsonl | gojq -s 'map(select(.owned and .in_swap))' >rounds.json
    assert_json rounds.json 'length > 16' 'all(.reached <= .in_swap)'
    kill "$SUBJECT"
    await_exit 143
    grep -q "Rounds reached" "$FACTS"
    memrecorder report run.jsonl --format json >replay.json
    assert_equal "$(json replay.json .disclaim)" "$(json report.json .disclaim)"
}

# bats test_tags=swap
@test "--disclaim-owner works in bench, and warns of an owner that it does not find" {
    need_page_out
    need_swap
    cat >load.sh <<'END'
status=/proc/$(sed -n 's/^pid //p' said)/status
until [ "$(awk '$1 == "VmSwap:" { print $2 }' "$status")" -gt 15000 ]; do sleep 0.05; done
END
    memrecorder bench --runs 1 --ready 'grep -q ready said' --load 'sh load.sh' --json bench.json \
        --disclaim-owner libfirst --disclaim-owner libabsent --disclaim-every 50ms --cpu-budget 100% \
        "${OWNERS[*]} large >said"
    json bench.json '.runs[0]' >report.json
    assert_json report.json '.disclaim.owner.reached_share > 0.9' \
        'any(.warnings[]; .code == "no_owner" and (.message | test("libabsent.*libsecond")))'

    start_subject freed_heap
    attach --disclaim-owner libfirst --disclaim-every 100ms --disclaim-after 10ms
    await_report 'any(.warnings[]; .code == "no_owner" and (.message | test("not tracked")))'
    assert_json so-far.json '.disclaim.paged_out_bytes == 0' '.disclaim.owner == null'
}
