#!/usr/bin/env bats
# Each cause on a program that has it, and on one that is like it and does not.

load ../helpers
load ../recorder

setup() {
    common_setup
    need_memory_access
}

snapshot() {
    memrecorder snapshot --pid "$SUBJECT" "$@" --json snapshot.json >snapshot.txt
}

# assert_finding FILE CAUSE BYTES TOLERANCE: that is its only finding.
assert_finding() {
    assert_json "$1" "[.findings[].cause] == [\"$2\"]" '.findings[0] | .message != "" and .remedy != ""'
    assert_near "$1" .findings[0].bytes "$3" "$4"
}

# assert_both CAUSE BYTES TOLERANCE [OPTION]: a snapshot and a recording have that finding.
assert_both() {
    snapshot "${@:4}"
    assert_finding snapshot.json "${@:1:3}"
    record_walks 3
    assert_finding report.json "${@:1:3}"
}

assert_healthy() {
    snapshot "$@"
    record_walks 3
    assert_json snapshot.json '.findings == []'
    assert_json report.json '.findings == []'
    run -1 grep Finding snapshot.txt summary.txt
}

@test "a program that uses what it has gets no finding" {
    start_subject actor anon=64M small=64M ready stay
    assert_healthy
}

@test "free blocks among live ones are fragmentation, which a trim helps only if they span pages" {
    start_subject fragments sparse 0 64M
    assert_both fragmentation '61 * MiB' 10%
    assert_json snapshot.json '.findings[0].saves_bytes == .malloc.trimmable_bytes' \
        '.findings[0].remedy == "memrecorder --track-thread --trim-every 10s -- fragments sparse 0 64M"'
    start_subject fragments alternate 0 64M
    snapshot
    assert_finding snapshot.json fragmentation '32 * MiB' 10%
    assert_json snapshot.json '.findings[0] | .saves_bytes == null and (.message | test("no trim helps"))'
}

@test "a launched program with more free blocks than a sample may visit is found to be fragmented" {
    # shellcheck disable=SC2016 # that shell expands it
    launch --cpu-budget 100% -- sh -c 'echo ready $$; exec fragments alternate 0 128M >/dev/null'
    await_report 'any(.findings[]; .cause == "fragmentation" and .bytes > 48 * MiB)'
}

@test "too many arenas: the remedy saves what it says" {
    local before
    start_subject env WAIT=1 arena_jobs 8 8 8
    assert_both fragmentation '64 * MiB' 10%
    assert_json snapshot.json '.findings[0].remedy == "MALLOC_ARENA_MAX=2"'
    before=$(json snapshot.json .totals.rss_bytes)
    start_subject env WAIT=1 MALLOC_ARENA_MAX=2 arena_jobs 8 8 8
    assert_near snapshot.json .findings[0].saves_bytes "$before - $(proc_bytes "$SUBJECT" smaps_rollup Rss)" 25%
}

@test "Python's arenas that a few objects pin are fragmentation" {
    need python3
    start_subject python3 "$ROOT/test/subjects/busy_heap.py"
    snapshot
    assert_finding snapshot.json fragmentation "$(json snapshot.json .counters.pymalloc_free.bytes)" 1%
}

@test "huge pages that were hardly written are bloat, and full ones are not" {
    local huge
    start_subject sparse_pages huge 128M 25
    huge=$(proc_bytes "$SUBJECT" smaps_rollup AnonHugePages)
    ((huge == 128 << 20)) || skip "needs transparent huge pages"
    assert_both huge_page_bloat '96 * MiB' 3%
    assert_near snapshot.json .findings[0].saves_bytes '96 * MiB' 0.1%
    assert_equal "$(proc_bytes "$SUBJECT" smaps_rollup AnonHugePages)" "$huge"
    start_subject sparse_pages huge 128M 100
    assert_healthy
}

@test "lazily freed pages" {
    start_subject page_kinds lazy 64M
    assert_both lazy_free '32 * MiB' 10%
}

@test "many stacks and deep stacks get different advice" {
    start_subject sparse_pages stacks 400 64K
    assert_both thread_stacks '400 * 72 * 1024' 15%
    assert_json snapshot.json '.findings[0] | (.message | test("^401 threads")) and (.advice | test("pools"))'
    start_subject sparse_pages stacks 20 1M
    assert_both thread_stacks '20 * MiB' 5%
    assert_json report.json '.findings[0].advice | test("deep")'
    bash -c "$(json snapshot.json .findings[0].remedy)" | grep -q ' MiB  thread_stacks .* sparse_pages$'
}

@test "pages that forked children copied are unshared, and those that they mapped themselves are not" {
    start_subject sparse_pages fork 64M 50
    assert_both unshared_after_fork '64 * MiB' 3% --children
    start_subject sparse_pages fork 64M 0
    assert_healthy --children
}

@test "an open memfd, whose remedy lists it first" {
    start_subject shmem_holder written 64M
    assert_both unmapped_shmem '64 * MiB' 1%
    run -0 bash -c "$(json snapshot.json .findings[0].remedy)"
    assert_line --index 0 --regexp '^67108864.*memfd'
}

# write_run USED FREE: a recording of 30 s in which malloc's blocks in use and its free space each grow
# by that many KiB a second, from 20 MiB.
write_run() {
    local second size
    echo '{"schema":"memrecorder.recording/1","pid":42,"command":["app","it'\''s <b>"],"launched":true,"detail":"auto","interval_us":1000000,"unix_seconds":1,"page_bytes":4096,"kernel":"6"}'
    echo '{"type":"join","us":0,"slot":0,"pid":42,"name":"app"}'
    for second in {0..30}; do
        size=$((20480 + second * ($1 + $2)))
        printf '{"type":"heavy","us":%d,"rss":%d,"pss":%d,"runtime":"native","categories":{"malloc_arenas":%d},' \
            $((second * 1000000)) "$size" "$size" "$size"
        printf '"counters":{"malloc_in_use":[%d,"malloc_arenas"],"malloc_free":[%d,"malloc_arenas"]}}\n' \
            $((20480 + second * $1)) $((second * $2))
    done
    echo '{"type":"end","us":30000000,"outcome":"ok","cpu_us":1}'
}

@test "the bytes in use tell a leak from fragmentation, and the text does not repeat the warning" {
    write_run 2048 0 >run.jsonl
    memrecorder report run.jsonl --json report.json >report.txt
    assert_finding report.json leak '60 * MiB' 10%
    assert_warning report.json steady_growth
    assert_equal "$(grep -c 'Growing steadily' report.txt)" 1
    assert_equal "$(tail -n 1 report.txt)" \
        "    memrecorder --track=detail -- app 'it'\\''s <b>' # or, as it runs: memrecorder leaks --pid PID --stacks"

    sed -i '1s/"launched":true/"launched":false/' run.jsonl
    memrecorder report run.jsonl --json report.json >/dev/null
    assert_json report.json '.findings[0].remedy == "memrecorder leaks --pid \(.target.pid) --stacks"'

    write_run 0 2048 >run.jsonl
    memrecorder report run.jsonl --json report.json >report.txt
    assert_finding report.json fragmentation '45 * MiB' 10%
    run -1 grep warning report.txt
}

@test "every format ends with the findings, or gives them on standard error" {
    local format
    write_run 2048 0 >run.jsonl
    for format in text json markdown junit html svg perfetto; do
        memrecorder report run.jsonl --format $format >out 2>/dev/null
        grep -q 'memrecorder --track=detail' out || fail "no remedy in $format"
        [[ $format == @(text|json|perfetto|markdown) ]] || ! grep -qF "s <b>" out || fail "markup in $format"
    done
    for format in csv bencher bencher-v1 github-benchmark; do
        memrecorder report run.jsonl --format $format 2>errors >/dev/null
        grep -q 'finding: leak.*memrecorder --track=detail' errors || fail "no remedy with $format"
    done

    memrecorder report run.jsonl -o report.json
    memrecorder report report.json --format markdown | grep -q 'Finding: leak'
    gojq 'del(.findings[0].bytes)' report.json >damaged.json
    run memrecorder report damaged.json --format markdown
    assert_error 2 'findings must have a cause and bytes'
}
