#!/usr/bin/env bats
# Steady growth, in programs whose leak is known. A busy machine can blur a short stretch, so the
# tests wait for a verdict with the right rate.

load helpers
load recorder
load hotspot

# await_growth FILTER MIB: an entry for which the filter is true grows at that rate, within 15%.
# It is left in entry.json.
await_growth() {
    local entry=".growing[]? | select($1)"
    wait_until replay_shows "any($entry; (.growth_bytes_per_second / ($2 * MiB) - 1 | fabs) < 0.15)"
    json so-far.json "$entry" >entry.json
    assert_json so-far.json \
        'any(.warnings[]; .code == "steady_growth") == (.duration_seconds >= 10)'
}

assert_no_growth() {
    await_seconds 5
    interrupt
    assert_json report.json '.growing == []' '.recorder.heavy_samples >= 24'
    refute_warning report.json steady_growth
}

start_leaking_jvm() {
    need_jdk
    need_memory_access
    javac -d . "$ROOT/test/subjects/Leaker.java"
    start_subject java -XX:+UseSerialGC -Xmx512m -Xmn16m "${@:2}" -cp . Leaker "$1" 32
}

@test "a leak under a sawtooth is found in its own range, and a replay agrees" {
    start_subject leaker pages 4M 512M 16M
    attach --interval 40ms --detail full
    await_growth '.category == "unknown" and .counter == null' 4
    assert_json entry.json ".ranges[0] | .pid == $SUBJECT and
        \"\(.start[2:])-\(.end[2:])\" == \"$(fact leak)\""
    assert_near entry.json '.ranges[0].growth_bytes_per_second' '4 * MiB' 25%
    interrupt
    memrecorder report run.jsonl --json replayed.json >replayed.txt
    diff report.json replayed.json
    diff summary.txt replayed.txt
}

@test "a malloc leak is found in the arena that the kernel calls [heap]" {
    need_memory_access
    start_subject leaker malloc 4M 512M 4K
    attach --detail full
    await_growth '.category == "malloc_arenas" and .counter == null' 4
    local heap
    heap=$(sed -n '/\[heap\]/ { s/-.*//p; q }' "/proc/$SUBJECT/maps")
    assert_json entry.json ".ranges[0] | .start == \"0x$heap\" and .label != \"\""
    assert_json so-far.json 'all(.growing[]; .category == "malloc_arenas")'
    await_report 'any(.warnings[]; .code == "steady_growth" and (.message | contains("malloc_arenas")))'
}

@test "a plateau after warm-up raises no alarm" {
    launch --detail full -- leaker pages 16M 32M 4K
    await_seconds 5
    assert_json so-far.json '.growing == []' '.categories.unknown.rss.growth_bytes_per_second > 0'
}

@test "a sawtooth raises no alarm" {
    start_subject leaker pages 0 4K 64M
    attach --interval 70ms --detail full
    assert_no_growth
    assert_json report.json '.categories.unknown.rss | .peak_bytes > .mean_bytes + 16 * MiB'
}

@test "without categories, growth is null" {
    memrecorder --detail light --json report.json -- actor sleep=50 2>/dev/null
    assert_json report.json 'has("growing") and .growing == null'
}

@test "Node's leak is in its old space, whose chunks lie far apart" {
    need node
    need_memory_access
    start_subject node --max-semi-space-size=1 -e 'const kept = [], start = Date.now();
        console.log("ready");
        setInterval(() => {
            while (kept.length < Math.min(Date.now() - start, 90000)) kept.push(Array(1024).fill(0));
        }, 10)'
    attach --detail full
    await_growth '.category == "heap" and .counter == null' 7.9
    assert_json entry.json '.ranges[0].label == "old space"'
}

@test "a JVM's leak shows in its heap" {
    start_leaking_jvm 4 -Xms512m
    attach --detail full
    await_growth '.category == "heap" and .counter == null' 4
    assert_json entry.json '.ranges | length > 0'
}

@test "a JVM's leak shows in heap_used when its heap is resident from the start" {
    start_leaking_jvm 4 -Xms256m -XX:+AlwaysPreTouch
    attach --detail full
    await_growth '.counter == "heap_used"' 4
    assert_json so-far.json 'all(.growing[]; .category != "heap" or .counter != null)'
}

@test "a JVM that only makes garbage raises no alarm" {
    start_leaking_jvm 0
    attach --detail full
    assert_no_growth
    assert_json report.json '.counters.heap_used.stats | .peak_bytes > .mean_bytes + 2 * MiB'
}
