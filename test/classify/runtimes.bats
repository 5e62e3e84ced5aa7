#!/usr/bin/env bats
# Chromium's V8, and what is said of a runtime whose heap cannot be read. CHROMIUM and RUBY name other
# programs.

load ../helpers
load ../recorder

setup() {
    common_setup
    need_memory_access
}

snapshot() {
    memrecorder snapshot "$@" --json snapshot.json >snapshot.txt
    assert_sound_snapshot snapshot.json
}

# assert_null CATEGORY WARNING
assert_null() {
    assert_json snapshot.json ".categories | has(\"$1\") and .$1 == null"
    assert_warning snapshot.json "$2"
}

start_ruby() {
    need "${RUBY:-ruby}"
    start_subject "${RUBY:-ruby}" -e '$kept = Array.new(1_000_000) { Object.new }
        puts "ready"; $stdout.flush; sleep'
    ! grep -q 'anon:Ruby:GC' "/proc/$SUBJECT/maps" || skip "this Ruby names its heap's mappings"
}

@test "Ruby's heap is null in a saved smaps" {
    start_ruby
    cp "/proc/$SUBJECT/smaps" saved
    snapshot --smaps saved
    assert_null heap ruby_unrecognised
    assert_json snapshot.json '.target.runtime == "ruby"'
}

# bats test_tags=swap
@test "a recording keeps Ruby's heap while its pages are in swap" {
    need_page_out
    need_swap
    start_ruby
    attach --detail full --cpu-budget 100%
    await_report '.categories.heap.rss.last_bytes > 32 * MiB'
    memrecorder disclaim --pid "$SUBJECT" --category heap >/dev/null
    await_report '.categories.heap.swap.last_bytes > 32 * MiB'
    interrupt
    assert_json report.json '.categories.unknown.swap.last_bytes < MiB'
}

# mapping START END PERMISSIONS OFFSET NAME: an entry of smaps, all of it resident. Its inode is the name's length.
mapping() {
    printf '%x-%x %s %08x 00:01 %d %s\n' "${@:1:4}" "${#5}" "$5"
    printf '%s: %d kB\n' Size $((($2 - $1) / 1024)) Rss $((($2 - $1) / 1024))
}

@test "a saved smaps of .NET has its code, that code's second mapping, and no heap" {
    {
        mapping 0x7f0000000000 0x7f0004000000 rw-p 0 ''
        mapping 0x7f1000000000 0x7f1000040000 r-xs 0x10000 '/memfd:doublemapper (deleted)'
        mapping 0x7f1000040000 0x7f1000060000 rw-s 0x50000 '/memfd:doublemapper (deleted)'
        mapping 0x7f2000000000 0x7f2000002000 rw-s 0x12000 '/memfd:doublemapper (deleted)'
    } >saved
    snapshot --smaps saved
    assert_null heap dotnet_unrecognised
    assert_json snapshot.json '.target.runtime == "dotnet"' \
        '[.ranges[1:][] | [.category, .label]] == [["code_cache", ".NET code"],
            ["class_segments", ".NET loader heaps"], ["code_cache", ".NET code, mapped again"]]'
}

@test "shared anonymous memory is PostgreSQL's buffers in PostgreSQL, and never /dev/zero" {
    local program
    for program in postgres:'PostgreSQL shared buffers' nginx:'shared anonymous memory'; do
        {
            mapping 0x550000000000 0x550000100000 r-xp 0 "/usr/bin/${program%:*}"
            mapping 0x7f0000000000 0x7f0008000000 rw-s 0 '/dev/zero (deleted)'
        } >saved
        snapshot --smaps saved
        assert_json snapshot.json ".ranges[1] | .category == \"shared_memory\" and .label == \"${program#*:}\""
    done
}

@test "a program with a jemalloc of its own whose tables are not found gets a warning" {
    need cc
    echo 'int je_mallctl(void) { return 0; }' >own.c
    cc -D_GNU_SOURCE -pthread -rdynamic -o program own.c "$ROOT/test/subjects/heap_holder.c"
    start_subject ./program
    snapshot --pid "$SUBJECT"
    assert_warning snapshot.json allocator_not_read
}

@test "Python's arenas are null in a saved smaps, until a rule names them" {
    need python3
    start_subject python3 "$ROOT/test/subjects/heap_holder.py"
    cp "/proc/$SUBJECT/smaps" saved
    snapshot --smaps saved
    assert_null malloc_arenas python_unrecognised
    printf '[rule arenas]\ncategory = malloc_arenas\npermissions = rw-p\nonly_unknown = yes\n' >rules
    snapshot --smaps saved --rules rules
    assert_json snapshot.json '.categories.malloc_arenas.rss_bytes > 32 * MiB'
    refute_warning snapshot.json python_unrecognised
}

# V8 gives freed pages back a little later, so this is tried until the two agree.
renderer_agrees_with_v8() {
    local total renderer
    total=$(grep -aoP '"total \K\d+' chromium.log | tail -n 1) && [[ -n $total ]] || return
    for renderer in $(ps --sid "$STARTED" -o pid=,args= | awk '/--type=renderer/ { print $1 }'); do
        memrecorder snapshot --pid "$renderer" --json snapshot.json >/dev/null || continue
        [[ $(json snapshot.json ".categories | (.heap.rss_bytes // 0) + (.code_cache.rss_bytes // 0)
            | . / ($total - 16 * MiB) - 1 | fabs < 0.03") == false ]] || return 0
    done
    return 1
}

@test "a Chromium renderer's heap is what its V8 says" {
    need "${CHROMIUM:-chromium}"
    ((EUID == 0)) || skip "needs root, as a sandboxed renderer cannot be read"
    background "${CHROMIUM:-chromium}" --headless --disable-gpu --disable-quic --no-first-run \
        --disable-sync --disable-background-networking --disable-component-update --no-sandbox \
        --user-data-dir="$SCRATCH/profile" --remote-debugging-port=0 --enable-logging=stderr \
        --enable-precise-memory-info --js-flags=--expose-gc \
        "file://$ROOT/test/subjects/heap.html" >chromium.log 2>&1
    wait_until renderer_agrees_with_v8
    assert_sound_snapshot snapshot.json
    assert_json snapshot.json '.target.runtime == "v8" and .categories.heap.rss_bytes > 48 * MiB'
    grep -q 'anon:partition_alloc' "/proc/$(json snapshot.json .target.pid)/maps" ||
        assert_null malloc_arenas allocator_unrecognised
    assert_near snapshot.json '[.ranges[] | select(.label == "V8 sandbox").rss_bytes] | add' \
        '16 * MiB' MiB
}
