#!/usr/bin/env bats
# heap_live, judged by what the program itself reads after a full collection. JAVA_HOME, OPENJ9_HOME
# and NODE choose the runtimes.

# shellcheck disable=SC2030,SC2031 # each test has its own copy of the variables

# bats file_tags=slow

load ../helpers
load ../hotspot

LIVE_KIB=65536 SLACK_KIB=16384

setup() {
    common_setup
    need_memory_access
}

# Each of these sets the array PROGRAM to a command that takes the subject's steps.

use_hotspot() {
    need_class Live
    PROGRAM=(java -XX:+UnlockExperimentalVMOptions -Xms512m -Xmx512m -Xmn24m "$@")
    "${PROGRAM[@]}" -version 2>/dev/null || skip "JDK $JDK does not take $*"
    PROGRAM+=(Live)
}

use_openj9() {
    [[ -n ${OPENJ9_HOME-} ]] || skip "needs an OpenJ9 JDK in OPENJ9_HOME"
    JAVA_HOME=$OPENJ9_HOME need_class Live
    PROGRAM=(java -Xshareclasses:none -Xms512m -Xmx512m "$@" Live)
}

use_node() {
    need "${NODE:-node}"
    # Tests run side by side, so each takes a free port.
    PROGRAM=("${NODE:-node}" --expose-gc --inspect-port=0 "$@" "$ROOT/test/subjects/live.js")
}

snapshot_after() {
    start_subject "${PROGRAM[@]}" "$@"
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >snapshot.txt
}

assert_own_figure() {
    assert_near snapshot.json .counters.heap_live.bytes "$(<own)" 2%
    assert_json snapshot.json ".counters.heap_live.basis == \"$1\""
}

check_full_collection() {
    snapshot_after $LIVE_KIB garbage gc
    assert_own_figure full_collection
    assert_json snapshot.json ".counters.heap_live.bytes / KiB - $LIVE_KIB | . > -5000 and . < $SLACK_KIB"
}

# The garbage that came after the full collection is in use, and is not live.
check_old_garbage() {
    snapshot_after $LIVE_KIB gc garbage churn
    assert_own_figure earlier_full_collection
    run grep -A 1 '^ *heap_live is' snapshot.txt
    assert_output --partial 'an earlier full collection'
}

record_with_final_gc() {
    memrecorder --final-gc --ready 'test -e ready' --load true -o run.jsonl --json run.json -- \
        "${PROGRAM[@]}" "$@" >run.txt 2>&1
}

check_final_gc() {
    record_with_final_gc $LIVE_KIB garbage churn "$@"
    refute_warning run.json final_gc_failed
    run ! grep 'Full thread dump' run.txt
    assert_json run.json '.counters.heap_live.basis == "requested_collection"'
    assert_near run.json .counters.heap_live.stats.last_bytes "$(<own)" 2%
}

check_hotspot() {
    use_hotspot "$@"
    check_full_collection
    rm ready own
    check_final_gc
}

@test "HotSpot, G1: heap_live is the heap in use after a full collection, its own or a requested one" {
    check_hotspot -XX:+UseG1GC
}

@test "HotSpot, the parallel collector: the same" {
    check_hotspot -XX:+UseParallelGC
}

@test "HotSpot, the serial collector: the same" {
    check_hotspot -XX:+UseSerialGC
}

@test "HotSpot, CMS: the same" {
    check_hotspot -XX:+UseConcMarkSweepGC -XX:-IgnoreUnrecognizedVMOptions
}

# These two, and OpenJ9's balanced policy, count whole regions, so 2% of a small heap would be less than one.
@test "HotSpot, ZGC: the same" {
    LIVE_KIB=327680 SLACK_KIB=65536
    check_hotspot -XX:+UseZGC -Xmx1g
}

@test "HotSpot, Shenandoah: the same" {
    LIVE_KIB=327680 SLACK_KIB=32768
    check_hotspot -XX:+UseShenandoahGC
}

@test "HotSpot needs no performance counters for it" {
    use_hotspot -XX:+UseG1GC -XX:-UsePerfData
    check_full_collection
}

@test "HotSpot needs no symbols for it" {
    use_hotspot -XX:+UseG1GC
    need strip
    copy_jdk
    find jdk -name libjvm.so -type f -exec strip {} +
    PROGRAM[0]=$(find jdk/ -name java -type f | head -n 1)
    check_full_collection
    assert_warning snapshot.json hotspot_stripped
}

@test "HotSpot: old garbage that came after the last full collection is not live" {
    use_hotspot -XX:+UseG1GC
    check_old_garbage
    assert_json snapshot.json '.counters | .heap_used.bytes > .heap_live.bytes + 30 * MiB'
}

@test "HotSpot: without a full collection, the figure says that it may include old garbage" {
    use_hotspot -XX:+UseG1GC
    snapshot_after $LIVE_KIB garbage churn
    assert_json snapshot.json '.counters.heap_live | .basis == "partial_collection" and .bytes > 96 * MiB'
}

@test "HotSpot: after G1's mixed collections, the last full one no longer counts" {
    use_hotspot -XX:+UseG1GC -XX:InitiatingHeapOccupancyPercent=1 -XX:G1HeapWastePercent=0
    snapshot_after $LIVE_KIB gc thin
    assert_json snapshot.json ".counters.heap_live | .basis == \"partial_collection\" and .bytes < $(<own) * 0.9"
}

@test "before the first collection, heap_live is null" {
    use_hotspot -XX:+UseSerialGC
    snapshot_after 1024
    assert_json snapshot.json '.counters.heap_live == {category: "heap", basis: null, bytes: null}'
}

@test "the requested collection is outside the measured area, and survives a replay" {
    use_hotspot -XX:+UseSerialGC
    check_final_gc
    assert_json run.json '.counters.heap_live.stats | .peak_bytes > .last_bytes + 30 * MiB' \
        '.phases[-1].counters.heap_live | .basis == "requested_collection"'
    memrecorder report run.jsonl --json replayed.json >/dev/null
    assert_equal "$(json replayed.json '.counters, .phases')" "$(json run.json '.counters, .phases')"
}

@test "a JVM that refuses the request is named, and its figure does not claim to be requested" {
    use_hotspot -XX:+UseSerialGC -XX:+DisableAttachMechanism
    record_with_final_gc $LIVE_KIB churn
    assert_warning run.json final_gc_failed
    assert_json run.json '.counters.heap_live.basis == "partial_collection"' '.outcome == "ok"'
}

@test "a request that G1 makes concurrent gives no exact figure" {
    use_hotspot -XX:+UseG1GC -XX:+ExplicitGCInvokesConcurrent
    record_with_final_gc $LIVE_KIB churn
    assert_json run.json 'any(.warnings[]; .message | test("no record of a full collection"))' \
        '.counters.heap_live.basis == "partial_collection"'
}

@test "record asks for no collection unless it is told to" {
    use_hotspot -XX:+UseSerialGC
    memrecorder --ready 'test -e ready' --load true --json run.json -- "${PROGRAM[@]}" 32768 churn
    assert_json run.json '.counters.heap_live.basis == "partial_collection"'
    run memrecorder --final-gc --pid $$ --duration 1s
    assert_error 2 '--final-gc is for a program that is launched'
}

check_openj9() {
    use_openj9 "-Xgcpolicy:$1"
    check_full_collection
    rm ready own
    check_final_gc
    assert_equal "$(stat -c %a /tmp/.com_ibm_tools_attach/_attachlock)" 666
}

@test "OpenJ9, gencon: heap_live is the heap in use after a global collection" {
    SLACK_KIB=4096 # far less than the survivor space, which the VM counts as used
    check_openj9 gencon
}

@test "OpenJ9, balanced: the same" {
    LIVE_KIB=327680
    check_openj9 balanced
}

@test "OpenJ9, optthruput: the same" {
    check_openj9 optthruput
}

@test "OpenJ9: old garbage that came after the last global collection is not live" {
    use_openj9 -Xmn24m
    check_old_garbage
}

@test "OpenJ9 without its attach API is named" {
    use_openj9 -Dcom.ibm.tools.attach.enable=no
    record_with_final_gc 1024
    assert_json run.json 'any(.warnings[]; .code == "final_gc_failed" and (.message | test("attach API is off")))'
}

@test "Node: heap_live is the heap in use after a full collection, its own or a requested one" {
    use_node
    check_full_collection
    rm ready own
    check_final_gc
}

@test "Node: old garbage that came after the last full collection is not live" {
    use_node --initial-old-space-size=512 --no-memory-reducer --no-incremental-marking
    check_old_garbage
}

@test "Node: the workers' heaps are collected and counted too" {
    use_node
    check_final_gc worker worker
    assert_json run.json '.counters.heap_live.stats.last_bytes > 90 * MiB'
}

@test "Node: two processes share one inspector port, and their heaps are added" {
    use_node
    local port
    port=$("${PROGRAM[0]}" -e 's = require("net").createServer().listen(0, "127.0.0.1", () => {
        console.log(String(s.address().port)); s.close() })')
    mkdir a b
    # shellcheck disable=SC2016
    memrecorder --final-gc --ready 'test -e a/ready -a -e b/ready' --load true --json run.json -- \
        bash -c 'trap "" TERM; (cd a && exec "$@") & (cd b && exec "$@") & wait' - \
        "${PROGRAM[@]/--inspect-port=0/--inspect-port=$port}" $LIVE_KIB garbage >run.txt 2>&1
    refute_warning run.json final_gc_failed
    assert_near run.json .counters.heap_live.stats.last_bytes "$(<a/own) + $(<b/own)" 2%
}

@test "Node: a port that answers SIGUSR1 and is no inspector fails the request, and not the run" {
    use_node
    cat >impostor.js <<'END'
const answers = {
    silent: '',
    endless: 'x'.repeat(1 << 20),
    short: 'HTTP/1.1 101 Yes\r\n\r\n\x81\x7e\x7f {"id": "a" } ]',
};
const server = require('net').createServer((socket) => socket.on('error', () => {})
    .once('data', () => socket.end(answers[process.argv[2]], 'latin1')));
process.on('SIGUSR1', () => server.listening || server.listen(0, '127.0.0.1'));
setInterval(() => {}, 1e9);
require('fs').writeFileSync('ready', '');
END
    PROGRAM[-1]=impostor.js
    local case
    for case in 'silent=hung up' 'endless=longer than 64 KiB' 'short=hung up'; do
        rm -f ready
        record_with_final_gc "${case%=*}"
        assert_json run.json '.outcome == "ok" and .counters.heap_live.basis != "requested_collection"' \
            "any(.warnings[]; .code == \"final_gc_failed\" and (.message | test(\"${case#*=}\")))"
    done
}

@test "a program without a managed heap gets no signal and no warning" {
    memrecorder --final-gc --duration 200ms --json run.json -- sleep 60
    refute_warning run.json final_gc_failed
    assert_json run.json '.counters.heap_live == null' '.target.signal == 15'
}
