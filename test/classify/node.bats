#!/usr/bin/env bats
# A real Node, judged by v8.getHeapStatistics(). NODE names the binary; by default the one on PATH.

load ../helpers
load ../recorder

V8_RSS='.categories | .heap.rss_bytes + .code_cache.rss_bytes'

setup() {
    common_setup
    NODE=${NODE:-node}
    need "$NODE"
    need_memory_access
    SCRIPT=$ROOT/test/subjects/heap.js
}

# v8_total FIELD: V8's own figure, over all isolates.
v8_total() {
    json v8.json "map($1) | add"
}

labelled() {
    echo "[.ranges[] | select(.label == \"$1\").rss_bytes] | add"
}

ask_v8() {
    local count
    count=$(fact figures)
    kill -USR2 "$SUBJECT"
    await "figures $((count + 1))"
}

# V8 collects when it likes, so a snapshot counts only if V8's figures are alike on both sides.
try_snapshot() {
    local figures='[map(.total_physical_size), map(.used_heap_size)] | map(add)' before
    before=$(json v8.json "$figures")
    cp "/proc/$SUBJECT/smaps" saved
    "$@" memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >snapshot.txt
    ask_v8
    [[ $(json v8.json "[$figures, $before] | transpose
        | all(.[0] - .[1] | fabs < 256 * KiB)") == true ]]
}

snapshot_beside_v8() {
    wait_until try_snapshot "$@"
    assert_sound_snapshot snapshot.json
}

assert_agrees_with_v8() {
    assert_json snapshot.json '.target.runtime == "v8"' \
        '(.categories.unknown.rss_bytes // 0) <= .totals.rss_bytes / 100'
    assert_near snapshot.json "$V8_RSS" "$(v8_total .total_physical_size)" 2%
    assert_near snapshot.json .counters.heap_used.bytes "$(v8_total .used_heap_size)" 2%
    refute_warning snapshot.json v8_unknown_layout
}

print_row() {
    [[ -n ${MATRIX-} ]] || return 0
    {
        echo "# | Node | V8 | Heap and code | \`heap_used\` | \`unknown\`, of RSS |"
        json snapshot.json "def percent: . * 10000 | round / 100 + 0 | \"\(.)%\";
            \"# | $("$NODE" -p 'process.versions.node + " | " + parseFloat(process.versions.v8)')\"
            + \" | \(($V8_RSS) / $(v8_total .total_physical_size) - 1 | percent)\"
            + \" | \(.counters.heap_used.bytes / $(v8_total .used_heap_size) - 1 | percent)\"
            + \" | \((.categories.unknown.rss_bytes // 0) / .totals.rss_bytes | percent) |\""
    } >&3
}

@test "heap, code and used bytes are what V8 says, and so is each space, with or without PAGEMAP_SCAN" {
    start_subject "$NODE" "$SCRIPT" objects=160 large=16 buffers=16
    snapshot_beside_v8
    assert_agrees_with_v8
    local space
    for space in large_object code; do
        assert_near snapshot.json "$(labelled "${space/_/ } space")" \
            "$(v8_total ".spaces.${space}_space.physical_space_size")" MiB
    done
    # V8 counts whole chunks of these, also those that a collection has filled only in part.
    for space in old new; do
        assert_near snapshot.json "$(labelled "$space space")" \
            "$(v8_total ".spaces.${space}_space.physical_space_size")" '2 * MiB'
    done
    assert_json snapshot.json '.categories.code_cache.rss_bytes > 0' \
        '.categories | .malloc_large.rss_bytes + .malloc_arenas.rss_bytes > 16 * MiB'
    print_row

    snapshot_beside_v8 refuse pagemap-scan
    assert_agrees_with_v8
}

@test "workers are included" {
    start_subject "$NODE" "$SCRIPT" objects=96 large=8 workers=2
    snapshot_beside_v8
    assert_json v8.json 'length == 3'
    assert_agrees_with_v8
}

@test "wasm memory is apart from the heap, and a saved smaps gives the totals and no used bytes" {
    start_subject "$NODE" "$SCRIPT" objects=160 wasm=24
    snapshot_beside_v8
    assert_agrees_with_v8
    assert_json snapshot.json "($(labelled 'wasm memory')) == 24 * MiB" \
        '.categories.runtime_other.rss_bytes >= 24 * MiB'

    sed -E 's|/(lib)?node[^/]*$|/renamed|' saved >renamed
    run -0 memrecorder snapshot --smaps renamed --json saved.json
    assert_sound_snapshot saved.json
    assert_json saved.json '.target.runtime == "v8" and .counters.heap_used.bytes == null' \
        "($(labelled 'wasm memory')) == 24 * MiB"

    # Pooled chunks cannot be told from the heap without their headers.
    assert_near saved.json "$V8_RSS" "$(v8_total .total_physical_size) +
        $(json snapshot.json "$(labelled 'pooled chunks') // 0")" 2%
}

@test "a renamed Node is recognised, also with no JIT" {
    # In a folder beside its libraries, which it may look for from where it is.
    local program flag
    program=$(realpath "$(command -v "$NODE")")
    mkdir bin
    ln -s "${program%/*}/../lib" lib
    cp "$program" bin/server
    for flag in --no-warnings --jitless; do
        start_subject bin/server "$flag" "$SCRIPT" objects=160
        snapshot_beside_v8
        assert_agrees_with_v8
        end_session "$SUBJECT"
    done
}

@test "without MADV_DONTFORK, or without any flags, the chunks' addresses give the heap" {
    (($("$NODE" -p 'parseInt(process.versions.node)') < 24)) ||
        skip "Node 24 and later do not scatter their chunks"
    start_subject "$NODE" "$SCRIPT" objects=64
    cp "/proc/$SUBJECT/smaps" saved
    memrecorder snapshot --smaps saved --json saved.json
    local edit
    for edit in '/^VmFlags/s/ dc//' '/^VmFlags/d'; do
        sed "$edit" saved >edited
        memrecorder snapshot --smaps edited --json edited.json
        assert_json edited.json '.target.runtime == "v8" and .categories.heap.rss_bytes > 64 * MiB'
        assert_near edited.json "$V8_RSS" "$(json saved.json "$V8_RSS")" 1%
    done
}

@test "a busy Node gives its heap over time" {
    start_subject "$NODE" "$SCRIPT" objects=64 busy
    record_until '.recorder.heavy_samples >= 10' --interval 50ms --cpu-budget 100%
    is_running "$SUBJECT"
    assert_json report.json '.target.runtime == "v8"' \
        '.categories.heap.rss.p50_bytes > 60 * MiB' \
        '.counters.heap_used.stats.p50_bytes > 60 * MiB' \
        '.counters.heap_used.stats.mean_bytes < .categories.heap.rss.mean_bytes' \
        '(.categories.unknown.rss.p50_bytes // 0) <= .footprint.rss.p50_bytes / 100'
}

@test "chunks that come and go are followed without smaps, and agree with it" {
    need strace
    start_subject "$NODE" "$SCRIPT" objects=64 busy
    ASAN_OPTIONS=detect_leaks=0 background strace -f --seccomp-bpf -e trace=openat -o calls.txt \
        memrecorder --pid "$SUBJECT" --interval 100ms --cpu-budget 100% -o run.jsonl 2>summary.txt
    has_spared_smaps() {
        replay_shows '.categories.heap.rss | .peak_bytes - .p50_bytes > 2 * MiB' &&
            (($(json so-far.json .recorder.heavy_samples) > $(grep -c '"smaps"' calls.txt) + 10))
    }
    wait_until has_spared_smaps
    kill -STOP "$SUBJECT"
    equals_snapshot() {
        memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >/dev/null
        replay_shows ".categories.heap.rss.last_bytes + (.categories.runtime_other.rss.last_bytes // 0) -
            $(json snapshot.json '.categories | .heap.rss_bytes + (.runtime_other.rss_bytes // 0)')
            | fabs < 256 * KiB"
    }
    wait_until equals_snapshot
    assert_json so-far.json '(.categories.unknown.rss.p50_bytes // 0) <= .footprint.rss.p50_bytes / 100'
}

@test "a Node that is launched is recognised once it has started" {
    background memrecorder --interval 50ms --cpu-budget 100% -o run.jsonl --json report.json -- \
        "$NODE" "$SCRIPT" objects=64 busy >summary.txt 2>&1
    # shellcheck disable=SC2034 # await_report reads it
    RECORDER=$STARTED
    await_report '.target.runtime == "v8" and .counters.heap_used.stats.peak_bytes > 60 * MiB'
    refute_warning so-far.json v8_unknown_layout
}
