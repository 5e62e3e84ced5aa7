#!/usr/bin/env bats
# Chromium's V8, and real runtimes whose heap is not read. CHROMIUM, RUBY and DOTNET name other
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
        puts "heap #{GC.stat(:heap_allocated_pages) * GC::INTERNAL_CONSTANTS[:HEAP_PAGE_SIZE]}"
        puts "ready"; $stdout.flush; sleep'
    ! grep -q 'anon:Ruby:GC' "/proc/$SUBJECT/maps" || skip "this Ruby names its heap's mappings"
}

@test "Ruby's heap is null, live and in a saved smaps" {
    start_ruby
    snapshot --pid "$SUBJECT"
    assert_null heap ruby_unrecognised
    assert_json snapshot.json '.target.runtime == "native"'
    assert_json snapshot.json ".categories.unknown.rss_bytes >= $(fact heap) * 0.9"
    cp "/proc/$SUBJECT/smaps" saved
    snapshot --smaps saved
    assert_null heap ruby_unrecognised
}

# bats test_tags=swap
@test "disclaim leaves Ruby's heap alone, and does not call it empty" {
    need_page_out
    start_ruby
    run -0 memrecorder disclaim --pid "$SUBJECT" --category heap --dry-run --json disclaim.json
    assert_warning disclaim.json ruby_unrecognised
    refute_warning disclaim.json no_match

    need_swap
    record_until '.disclaim.rounds >= 3' --disclaim all --disclaim-every 100ms --cpu-budget 100%
    assert_json report.json '.disclaim.categories | .unknown == null and length > 0'
}

@test ".NET's heap is null" {
    need "${DOTNET:-dotnet}"
    cat >hold.fsx <<'END'
let kept = Array.init 65536 (fun _ -> Array.create 1024 1uy)
printfn "heap %d\nready" (System.GC.GetTotalMemory true)
System.Threading.Thread.Sleep -1
printfn "%d" kept.Length
END
    start_subject env HOME="$SCRATCH" DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 \
        DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 "${DOTNET:-dotnet}" fsi hold.fsx
    snapshot --pid "$(ps --sid "$SUBJECT" --sort -rss -o pid= | awk 'NR == 1 { print $1 }')"
    assert_null heap dotnet_unrecognised
    assert_json snapshot.json ".categories.unknown.rss_bytes > $(fact heap)"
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
