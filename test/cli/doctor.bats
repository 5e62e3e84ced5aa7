#!/usr/bin/env bats
# doctor, under conditions that each test sets up.

load ../helpers

# assert_check NAME STATUS [REGEX]: the regex must match the finding and the remedy together.
assert_check() {
    assert_json out.json ".checks[] | select(.name == \"$1\") |
        .status == \"$2\" and (\"\(.finding) \(.remedy)\" | test(\"${3-}\"))"
}

@test "every check has a finding, and a remedy unless it is ok" {
    run memrecorder doctor --json out.json
    assert_success
    assert_line --regexp '^ok +smaps '
    assert_json out.json '.schema == "memrecorder.doctor/1"' ".kernel == \"$(uname -r)\"" \
        '.target == null' '.checks | length > 0' \
        'all(.checks[]; (.finding | length > 0) and (.remedy == null) == (.status == "ok"))'
}

@test "breakpoints work where perf's do, and a refusal names the capability" {
    refuse perf memrecorder doctor --json out.json
    assert_check breakpoints missing CAP_PERFMON

    need perf
    perf stat -e mem:0x1000:xu true 2>&1 | grep -qE '^ +0 +mem:' || skip "perf cannot set a breakpoint"
    memrecorder doctor --json out.json
    assert_check breakpoints ok
}

@test "the text fits a narrow terminal" {
    COLUMNS=40 run memrecorder doctor
    assert_success
    # A path stays whole, to be copied.
    run -0 grep -v '^  /' <<<"$output"
    refute_line --regexp '^.{41}'
}

@test "without swap it says so, with the remedy" {
    need_no_swap
    run memrecorder doctor --json out.json
    assert_success
    assert_check swap missing swapon
    assert_warning out.json no_swap
    assert_json out.json 'all(.checks[]; .name != "swap_speed")' \
        '.swap | .areas == [] and ([.zswap, .freed_share, .fault_seconds, .too_slow] | all(. == null))'
}

# bats test_tags=alone
@test "with swap it says so, and whether the process fits" {
    need_swap 16
    memrecorder doctor --json out.json
    assert_check swap ok Room
    assert_json out.json '.swap | .fault_seconds > 0 and .too_slow == (.fault_seconds > .fault_limit_seconds)' \
        '.swap.too_slow == any(.warnings[]; .code == "slow_device")' \
        '.checks[] | select(.name == "swap_speed").finding | test("in [0-9.]+ ms.*auto")'
    [[ -n ${SWAP_FILE-} ]] || return 0
    assert_check swap ok "a file .$SWAP_FILE, 16.0 MiB"
    assert_json out.json ".swap.areas | map([.path, .kind, .size_bytes, .zram]) ==
        [[\"$SWAP_FILE\", \"file\", $(awk 'NR == 2 { print $3 }' /proc/swaps) * KiB, null]]" \
        '.swap | .zswap != null or .freed_share == 1'
    start_subject actor anon=32M ready stay
    memrecorder doctor --pid "$SUBJECT" --json out.json
    assert_check swap limited 'Too little'
}

@test "an ordinary user is told of CAP_SYS_NICE, which is then enough" {
    use_nobody
    "${AS_NOBODY[@]}" memrecorder doctor --json out.json
    assert_check smaps ok
    assert_check other_users limited CAP_SYS_PTRACE
    assert_check page_out missing CAP_SYS_NICE
    use_nobody sys_nice
    "${AS_NOBODY[@]}" memrecorder doctor --json out.json
    assert_check page_out limited 'works.*CAP_FOWNER'
}

@test "root in a user namespace is told that this is not enough" {
    unshare --map-root-user true 2>/dev/null || skip "needs user namespaces"
    unshare --map-root-user memrecorder doctor --json out.json
    assert_check page_out missing 'user namespace'
}

@test "another user's process is closed, and the capabilities in the remedy open it" {
    use_nobody
    start_subject actor ready stay
    "${AS_NOBODY[@]}" memrecorder doctor --pid "$SUBJECT" --json out.json
    assert_json out.json ".target.pid == $SUBJECT"
    assert_check smaps missing CAP_SYS_PTRACE
    assert_check memory limited
    assert_check page_out missing 'another user'
    use_nobody sys_ptrace dac_read_search sys_nice fowner
    "${AS_NOBODY[@]}" memrecorder doctor --pid "$SUBJECT" --json out.json
    assert_check smaps ok
    assert_check page_out ok
    assert_json out.json '.checks[] | select(.name == "pagemap").status != "missing"'
}

@test "features are found by trying them" {
    refuse process-madvise memrecorder doctor --json out.json
    assert_check page_out missing 'Linux 5.10'
    refuse pagemap-scan memrecorder doctor --json out.json
    assert_check pagemap limited PAGEMAP_SCAN
}

@test "it pages nothing out" {
    make_file data 8
    start_subject actor file=data ready stay
    local rss
    rss=$(proc_bytes "$SUBJECT" smaps Rss)
    memrecorder doctor --pid "$SUBJECT"
    (($(proc_bytes "$SUBJECT" smaps Rss) > rss - (2 << 20))) # the kernel may drop its libraries
}

@test "a process that is not there is an error" {
    local unused
    unused=$(cat /proc/sys/kernel/pid_max)
    run memrecorder doctor --pid "$unused"
    assert_error 3 "$unused"
}
