#!/usr/bin/env bats
# The findings of managed runtimes. Each remedy is applied, and must save what it says.

load ../helpers
load ../recorder
load ../hotspot

setup() {
    common_setup
    need_memory_access
}

snapshot() {
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >snapshot.txt
}

# assert_remedy_saves REGEX COMMAND...: the command has an idle heap, and that remedy.
assert_remedy_saves() {
    local finding
    start_subject "${@:2}"
    snapshot
    finding='.findings[] | select(.cause == "idle_heap")'
    assert_regex "$(json snapshot.json "$finding | .remedy")" "$1"
    end_session "$SUBJECT"
    start_subject sh -c "$(json snapshot.json "$finding | .remedy") exec \"\$@\"" sh "${@:2}"
    assert_near snapshot.json "$finding | .saves_bytes" \
        "$(json snapshot.json .totals.rss_bytes) - $(proc_bytes "$SUBJECT" smaps_rollup Rss)" 25%
    end_session "$SUBJECT"
}

@test "HotSpot: a limit overrides the sizes on the command line, under each collector" {
    local collector
    need_class Wasteful
    for collector in G1 Serial Parallel; do
        assert_remedy_saves "^_JAVA_OPTIONS='-Xmx(80|88)m -Xms(80|88)m -Xmn2.m'$" \
            java "-XX:+Use${collector}GC" -Xms400m -Xmx400m -Xmn300m Wasteful 8 1000 0
    done
}

@test "HotSpot: a heap that was touched at the start and never used is idle" {
    need_class Wasteful
    assert_remedy_saves "^_JAVA_OPTIONS='-Xmx" java -XX:+UseG1GC -Xms300m -XX:+AlwaysPreTouch Wasteful 0 0 0
}

@test "HotSpot: without a size on the command line, the variable is JAVA_TOOL_OPTIONS" {
    need_class Wasteful
    ((JDK > 8)) || skip "JDK 8 does not tell whether a size was given"
    start_subject java -XX:+UseSerialGC -XX:MaxRAM=2g -XX:InitialRAMPercentage=25 Wasteful 8 1000 0
    record_walks 2
    assert_json report.json '.findings[0].remedy | test("^JAVA_TOOL_OPTIONS=-Xmx[0-9]+m$")' \
        '.findings[0].variables[-1].value | test("ShrinkHeapInSteps")'
}

@test "HotSpot: a heap that is in use is not idle, even if it has not been collected" {
    need_class Wasteful
    start_subject java -XX:+UseSerialGC -Xmx256m Wasteful 100 20 0
    snapshot
    assert_json snapshot.json '.findings == []'
    start_subject java -XX:+UseSerialGC -Xms600m -Xmn500m Wasteful 200 0 0
    snapshot
    assert_json snapshot.json '.findings == []'
}

assert_direct_buffers() {
    start_subject "$@" Wasteful 0 0 100
    snapshot
    assert_near snapshot.json .counters.off_heap_buffers.bytes "$(fact direct)" 0.1%
    assert_json snapshot.json '[.findings[].cause] == ["off_heap_buffers"]'
    end_session "$SUBJECT"
}

@test "HotSpot: direct buffers are those of BufferPoolMXBean, and the remedy leaves them room" {
    need_class Wasteful
    assert_direct_buffers java -XX:+UseSerialGC -XX:-UseCompressedOops -Xshare:off
    ((JDK < 25)) || assert_direct_buffers java -XX:+UseCompactObjectHeaders
    assert_direct_buffers java -XX:+UseG1GC
    start_subject sh -c "$(json snapshot.json .findings[0].remedy) exec java Wasteful 0 0 100"
}

@test "OpenJ9: direct buffers, and a limit that saves what it says" {
    [[ -n ${OPENJ9_HOME-} ]] || skip "needs OPENJ9_HOME"
    need_class Wasteful
    assert_direct_buffers "$OPENJ9_HOME/bin/java" -Xshareclasses:none
    assert_remedy_saves '^_JAVA_OPTIONS=.-Xmx' "$OPENJ9_HOME/bin/java" -Xshareclasses:none -Xms1g -Xmx1g \
        Wasteful 8 2000 0
}

@test "Node: Buffers are those of process.memoryUsage, and a heap that is in use is not idle" {
    need "${NODE:-node}"
    start_subject "${NODE:-node}" -e 'globalThis.kept = Array.from({length: 100}, () => Buffer.alloc(1 << 20, 1));
        console.log("buffers", process.memoryUsage().arrayBuffers, "\nready"); setTimeout(() => {}, 600000)'
    snapshot
    assert_near snapshot.json .counters.off_heap_buffers.bytes "$(fact buffers)" 1%
    assert_json snapshot.json '[.findings[].cause] == ["off_heap_buffers"]'

    start_subject "${NODE:-node}" "$ROOT/test/subjects/heap.js" objects=64
    snapshot
    assert_json snapshot.json '.findings == []'
}

# record_busy_node FILE [VARIABLE]: what survives at start-up makes V8 grow its semispaces, and garbage
# then fills them.
record_busy_node() {
    rm -f ready
    memrecorder --json "$1" --interval 100ms --ready 'test -e ready' --load 'sleep 1' -- env "${@:2}" "${NODE:-node}" -e '
        globalThis.kept = Array.from({length: 32000}, () => new Array(122).fill(0));
        for (let i = 0; ; i++) {
            globalThis.garbage = new Array(60).fill(i % 100);
            if (i == 1e6) require("fs").writeFileSync("ready", "");
        }' 2>/dev/null >&2
}

@test "Node: under a load, a young generation that has grown" {
    need "${NODE:-node}"
    NODE_OPTIONS=--max-semi-space-size=2 "${NODE:-node}" -e '' || skip "needs Node 18 or later"
    record_busy_node before.json
    assert_json before.json '.findings[0].remedy | test("^NODE_OPTIONS=--max-semi-space-size=[0-9]+$")'
    record_busy_node after.json "$(json before.json .findings[0].remedy)"
    assert_near before.json .findings[0].saves_bytes \
        "$(json before.json .footprint.rss.last_bytes) - $(json after.json .footprint.rss.last_bytes)" 25%
}

@test "Go: a high GOGC" {
    need "${GO:-go}"
    GOCACHE=${GOCACHE:-$SCRATCH/cache} GOTOOLCHAIN=local CGO_ENABLED=0 "${GO:-go}" build -o program \
        "$ROOT/test/subjects/busy_heap.go"
    start_subject env GOGC=400 ./program
    snapshot
    assert_json snapshot.json '.findings[0] | .cause == "idle_heap" and .remedy == "GOGC=100"'
}
