#!/usr/bin/env bats
# `leaks` without --stacks: what accumulates, and what it is.

load ../helpers
load ../hotspot
load ../leaks

FIRST='.suspects[0]'

setup() {
    common_setup
    need_memory_access
}

stop_steps() {
    kill -USR1 "$SUBJECT"
    await leaked
}

@test "a leak has its size, count and rate, and the status is 1" {
    start_subject blocks plain
    find_leaks 1 4
    assert_line 'Suspected leak: blocks of 4008 bytes'
    assert_output --partial -- '--stacks names'
    assert_json leaks.json '.schema == "memrecorder.leaks/1"' '.suspects | length == 1' \
        "$FIRST | .block_bytes == 4008 and .bytes == .blocks * 4008 and .blocks > 3000" \
        "$FIRST | .type == null and .stack == null and .sites == null" '.breakpoints == null'
    assert_near leaks.json "$FIRST.growth_bytes_per_second" 4008000 15%
}

@test "small, mapped and aligned blocks in threads are counted, and as many as the program has" {
    start_subject blocks small mapped aligned timers
    find_leaks 1 4
    assert_json leaks.json '[.suspects[].smallest_block_bytes] | sort == [40, 200, 4008, 200688]'

    stop_steps
    find_leaks 0 3
    assert_line 'No suspect: no size of block accumulates.'
    # libc has a few of its own, and posix_memalign leaves some scraps in the thread's cache.
    assert_near leaks.json .malloc.blocks "$(fact leaked) + 20" 20
}

@test "blocks are known by a function that they point to, or as text, which is shown only if asked" {
    start_subject blocks text timers
    find_leaks 1 4
    assert_line 'Suspected leak: blocks of 200 bytes, that point to on_timeout'
    assert_json leaks.json '[.suspects[] | [.block_bytes, .type, .type_evidence, .contents]] | sort ==
        [[200, "on_timeout", "function", null], [4008, "text", "text", null]]'
    refute_output --partial password
    run -1 grep password leaks.json

    find_leaks 1 4 --contents
    assert_output --partial 'One begins: password=correct-horse-battery-staple\x0a\x1b'
    assert_json leaks.json 'any(.suspects[]; .contents | startswith("password="))'
}

@test "a C++ class is told from one of its size that churns, stripped or without RTTI" {
    need g++
    local flags
    for flags in -s '-fno-rtti -no-pie'; do
        # shellcheck disable=SC2086
        g++ -O1 -pthread $flags -o server "$SERVICES/server.cc"
        start_subject ./server 4
        find_leaks 1 4
        assert_line 'Suspected leak: blocks of 4008 bytes, of class shop::Session'
        assert_json leaks.json '.suspects | length == 1' "$FIRST.type_evidence == \"vtable\""
        kill "$SUBJECT"
    done
    start_subject ./server 0
    find_leaks 0 4
}

@test "a leak of many sizes is one suspect" {
    start_subject blocks spread
    find_leaks 1 5
    assert_json leaks.json '.suspects | length == 1' \
        "$FIRST | .type == \"text\" and .smallest_block_bytes < 2100 and .largest_block_bytes > 6900"
}

@test "a leak is found in a heap that is split and merged all the time" {
    start_subject blocks busy
    find_leaks 1 5
    assert_json leaks.json "$FIRST.block_bytes == 4008"
}

has_leaked_for_days() {
    (($(proc_bytes "$SUBJECT" status RssAnon) > 190 << 20))
}

@test "a slow leak is found after days of it" {
    start_subject blocks slow
    wait_until has_leaked_for_days
    find_leaks 1 10
    assert_json leaks.json "$FIRST | .block_bytes == 4008 and .blocks > 50000"
    assert_near leaks.json "$FIRST.growth_bytes_per_second" 160320 25%
}

@test "a cache that levels off, a sawtooth and churn are no suspects" {
    start_subject blocks cache sawtooth churn
    find_leaks 0 8
    assert_json leaks.json '.suspects == []' '.malloc.bytes > 6000000'
}

@test "freed blocks in the fastbins are not counted" {
    start_subject blocks fastbins
    find_leaks 0 3
    assert_near leaks.json .malloc.blocks 50010 10
}

@test "the walk goes on after a header that makes no sense" {
    start_subject blocks damaged
    find_leaks 0 3
    # Each of the 50 costs its own block and the one before.
    assert_near leaks.json .malloc.blocks 49920 30
}

@test "growth outside malloc is no suspect, and gets a warning" {
    start_subject blocks mappings
    find_leaks 0 4
    assert_warning leaks.json growth_outside_blocks
}

# bats test_tags=swap
@test "a leak that goes to swap is found, and stays there" {
    need_swap
    start_subject blocks swap
    wait_until grep -qE '^VmSwap:\s+[1-9]' "/proc/$SUBJECT/status"
    find_leaks 1 5
    assert_near leaks.json "$FIRST.growth_bytes_per_second" 4008000 25%
    assert_warning leaks.json malloc_incomplete

    stop_steps
    local swap
    swap=$(proc_bytes "$SUBJECT" smaps Swap)
    find_leaks 0 3
    assert_equal "$(proc_bytes "$SUBJECT" smaps Swap)" "$swap"
}

@test "a census faults no page in" {
    start_subject actor small=16M arena=16M large=8M anon=1M ready stay
    read_stat "$SUBJECT"
    local faults="${STAT[7]} ${STAT[9]}" rss
    rss=$(proc_bytes "$SUBJECT" smaps Rss)
    find_leaks 0 3
    read_stat "$SUBJECT"
    assert_equal "${STAT[7]} ${STAT[9]}" "$faults"
    assert [ "$(proc_bytes "$SUBJECT" smaps Rss)" -le "$rss" ]
}

@test "a process that ends is judged up to then, unless that was too soon" {
    start_subject blocks plain
    background sh -c "sleep 6; kill $SUBJECT"
    find_leaks 1 10
    assert_warning leaks.json target_ended

    start_subject actor small=1M ready sleep=1500
    find_leaks 3 60
    assert_error 3 'exited or called exec after [0-9] of the 16 censuses|no process'
}

@test "a program that a script is about to exec is the one that is watched" {
    start_subject sh -c 'echo ready; sleep 0.3; exec blocks plain'
    find_leaks 1 8
    assert_json leaks.json '.target.command[0] == "blocks"' "$FIRST.block_bytes == 4008"
}

@test "another allocator, another user's process and too short a time are refused with the cause" {
    run memrecorder leaks --pid 1 --duration 1s
    assert_error 2 'less than 3 s'

    start_subject env LD_PRELOAD=libjemalloc.so.2 blocks plain
    grep -q jemalloc "/proc/$SUBJECT/maps" || skip "needs jemalloc"
    find_leaks 3 3
    assert_error 3 'uses jemalloc.*--track=detail'

    use_nobody
    run "${AS_NOBODY[@]}" memrecorder leaks --pid "$SUBJECT"
    assert_error 3 'may not be read.*CAP_SYS_PTRACE'
}

@test "without the right to set breakpoints the census still runs, and names that right" {
    start_subject blocks plain
    run -1 refuse perf memrecorder leaks --pid "$SUBJECT" --duration 4s --stacks --json leaks.json
    assert_json leaks.json "$FIRST | .block_bytes == 4008 and .stack == null" \
        'any(.warnings[]; .code == "stacks_unavailable" and (.message | contains("CAP_PERFMON")))'
}
