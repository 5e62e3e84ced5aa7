#!/usr/bin/env bats
# disclaim --idle, on a subject that uses a known part of its memory. Only root has idle-page
# tracking, so a test that runs as nobody gets clear_refs on any kernel.

load ../helpers
load ../disclaim

BITMAP=/sys/kernel/mm/page_idle/bitmap

# A few pages may be in a CPU's LRU batch, or in its TLB.
SLACK='4 * MiB'

setup() {
    common_setup
    need_page_out
}

start_idler() {
    start_subject "${AS_USER[@]}" idle_pages 64M
    BLOCKS=(--range "$(fact cold)" --range "$(fact hot)" --range "$(fact beside)")
}

referenced() {
    proc_bytes "$SUBJECT" smaps Referenced
}

# start_watch TIME: returns once the watch has begun, with its pid in $STARTED.
start_watch() {
    background "${AS_USER[@]}" memrecorder disclaim --pid "$SUBJECT" --all --idle "$1" 2>errors
    wait_until is_cleared
}

is_cleared() {
    (($(referenced) < 8 << 20))
}

assert_watch_fails() {
    local status=0
    wait_until has_ended "$STARTED"
    wait "$STARTED" || status=$?
    assert_equal "$status" 3
    assert_regex "$(<errors)" "$1"
}

# bats test_tags=swap
@test "by mapping, the cold one leaves and the one in use stays whole" {
    need_swap
    as_nobody_with sys_nice
    start_idler
    disclaim "${BLOCKS[@]}" --idle 1s
    assert_success
    assert_line --regexp '^  not_idle +64\.0 MiB'
    assert_line --regexp '^Watched for 1(\.0)? s with clear_refs\.'
    assert_json out.json '.selected_bytes == 128 * MiB' "($(skipped not_idle)) == 64 * MiB" \
        '.idle | .seconds == 1 and .method == "clear_refs" and .granularity == "mapping"' \
        '.idle.disturbed | test("whole process")' \
        ".paged_out_bytes == 64 * MiB - $(resident_in "$(fact cold)")" \
        "$(resident_in "$(fact beside)") == 32 * MiB"
    assert_near out.json .paged_out_bytes '64 * MiB' "$SLACK"
}

# bats test_tags=swap
@test "by page, the cold half of a mapping leaves too" {
    [[ -w $BITMAP ]] || skip "needs idle-page tracking"
    need_swap
    start_idler
    disclaim "${BLOCKS[@]}" --idle 1s
    assert_success
    assert_json out.json '.idle | .method == "page_idle" and .granularity == "page"' \
        "$(resident_in "$(fact cold)") + $(resident_in "$(fact beside)") <= $SLACK"
    assert_near out.json "$(skipped not_idle)" '32 * MiB' "$SLACK"
}

@test "use outside the selection keeps a mapping, and a selection with nothing idle fails" {
    as_nobody_with sys_nice
    start_idler
    disclaim --range "$(fact beside)" --idle 1s
    assert_error 3 'nothing was paged out: 32.0 MiB skipped as not_idle'
    refute_warning out.json no_swap
}

@test "a dry run watches, says so, and pages nothing out" {
    as_nobody_with sys_nice
    start_idler
    disclaim --all --idle 1s --dry-run
    assert_success
    refute_output --partial 'nothing was changed'
    assert_output --partial 'cleared'
    assert_json out.json '.paged_out_bytes == 0' "$(resident_in "$(fact cold)") == 64 * MiB" \
        "$(referenced) < 64 * MiB" "($(skipped shared)) > 0"
    assert_near out.json "$(skipped not_idle)" '64 * MiB' "$SLACK"
    assert_near out.json ".planned_bytes + ($(skipped no_swap))" '64 * MiB' "$SLACK"
}

@test "no bit is cleared without --idle, without a selection, or without the right to page out" {
    as_nobody_with
    start_idler
    disclaim --all --idle 1h
    assert_error 3 CAP_SYS_NICE
    assert_json out.json '.idle.method == null' '[.skipped[].reason] == ["not_permitted"]'

    as_nobody_with sys_nice
    disclaim --path no-such-file --idle 1h
    assert_failure 3
    assert_warning out.json no_match

    disclaim --all --dry-run
    assert_json out.json 'has("idle") | not' "$(referenced) >= 120 * MiB"
}

@test "another user's clear_refs is refused with the remedy" {
    start_idler
    use_nobody sys_nice sys_ptrace dac_read_search
    run "${AS_NOBODY[@]}" memrecorder disclaim --pid "$SUBJECT" --all --idle 1h
    assert_error 3 'clear_refs .*CAP_DAC_OVERRIDE'
}

@test "an exit ends the watch at once" {
    as_nobody_with sys_nice
    start_subject "${AS_USER[@]}" actor anon=32M ready wait
    start_watch 1h
    advance
    assert_watch_fails 'exited while it was watched'
}

@test "after an exec during the watch, the new program is left alone" {
    as_nobody_with sys_nice
    start_subject "${AS_USER[@]}" actor anon=32M ready wait exec actor ready=again stay
    start_watch 2s
    kill -STOP "$STARTED"
    advance
    await again
    kill -CONT "$STARTED"
    assert_watch_fails 'called exec'
}

@test "--idle takes a time above zero" {
    local time
    for time in 0 -1s soon ''; do
        run memrecorder disclaim --pid $$ --all --dry-run --idle "$time"
        assert_error 2 --idle
    done
}
