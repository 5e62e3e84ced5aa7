#!/usr/bin/env bats
# With less than root's rights: what can still be measured is, and the rest is null and explained.

load ../helpers
load ../recorder

assert_kernel_totals_only() {
    record_until '.warnings != []'
    run -0 cat summary.txt
    assert_output --regexp 'root|sudo|CAP_SYS_PTRACE'
    assert_near report.json .footprint.rss.mean_bytes '17 * MiB' '2 * MiB'
    assert_json report.json '.footprint | .pss == null and .uss == null' '.categories == null'
    assert_warning report.json not_permitted

    run -0 "${AS_NOBODY[@]}" memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_near snapshot.json .totals.rss_bytes '17 * MiB' '2 * MiB'
    assert_json snapshot.json '.totals | .pss_bytes == null and .uss_bytes == null' \
        '.categories == null'
    assert_warning snapshot.json not_permitted
}

@test "another user's process gives its kernel totals, and a warning with the remedy" {
    use_nobody
    start_subject actor anon=16M ready stay
    assert_kernel_totals_only
}

@test "our own process that is not dumpable gives its kernel totals, and that warning" {
    use_nobody
    start_subject "${AS_NOBODY[@]}" actor undumpable anon=16M ready stay
    assert_kernel_totals_only
}

@test "a process that closes its smaps midway leaves a gap, not zeros" {
    use_nobody
    start_subject "${AS_NOBODY[@]}" actor anon=16M ready wait undumpable anon=1M ready=closed stay
    attach
    await_report '.recorder.heavy_samples > 0'
    advance
    await closed
    await_report 'any(.warnings[]; .code == "not_permitted")'
    await_seconds 0.3
    interrupt
    assert_near report.json .footprint.pss.mean_bytes '17 * MiB' '2 * MiB'
    assert_warning report.json not_permitted
}

# The capability opens smaps but not /proc/PID/mem, which is how things stand under Yama.
assert_classified_by_name_and_shape() {
    use_nobody "$1"
    make_file data 8
    start_subject actor pinned=data shared=16M small=4M stack=2M plain=32M large=32M ready stay
    "${AS_NOBODY[@]}" cat "/proc/$SUBJECT/smaps" >/dev/null || skip "$1 does not open smaps here"

    run -0 "${AS_NOBODY[@]}" memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_warning snapshot.json memory_unreadable
    # A library's headers come from its file.
    assert_json snapshot.json \
        'all(.ranges[]; .category == "libraries" or (.evidence | IN("header", "runtime") | not))' \
        '([.categories[].rss_bytes] | add) == .totals.rss_bytes' \
        '.categories.mapped_files.rss_bytes == 8 * MiB' \
        '.categories.shared_memory.rss_bytes == 16 * MiB' \
        '.categories.malloc_arenas.rss_bytes >= 4 * MiB' \
        '.categories.thread_stacks.rss_bytes >= 2 * MiB' \
        '.categories.unknown.rss_bytes >= 32 * MiB'

    record_until '.categories != null'
    assert_warning report.json memory_unreadable
    assert_json report.json '.categories.shared_memory.rss.mean_bytes == 16 * MiB'
}

@test "with CAP_PERFMON alone, memory is classified by name and shape, and it says so" {
    assert_classified_by_name_and_shape perfmon
}

@test "with CAP_SYS_PTRACE alone, another user's memory is classified by name and shape" {
    assert_classified_by_name_and_shape sys_ptrace
}

@test "a command that we launch is classified in full without privileges" {
    use_nobody
    if grep -qs '[23]' /proc/sys/kernel/yama/ptrace_scope; then
        skip "Yama forbids it"
    fi
    launch -- actor plain=32M large=32M ready stay
    await_report '.categories.malloc_large.rss.last_bytes >= 32 * MiB'
    assert_near so-far.json .categories.unknown.rss.last_bytes '32 * MiB' MiB
    refute_warning so-far.json memory_unreadable
    refute_warning so-far.json not_permitted
}

record_under_hidepid() {
    actor anon=16M ready stay >facts &
    wait_until grep -qs ^ready facts
    mount -t proc -o "hidepid=$HIDEPID" proc /proc
    "${AS_NOBODY[@]}" memrecorder --pid $! --duration 300ms
}

@test "under hidepid nothing can be measured, and the error says why" {
    need_namespaces
    use_nobody
    HIDEPID=1 run in_namespaces record_under_hidepid
    assert_error 3 hidepid
    HIDEPID=2 run in_namespaces record_under_hidepid
    assert_error 3 hidepid
}
