#!/usr/bin/env bats
# Steady growth: the verdicts on generated recordings, and then on programs whose leak is known.
# test/unit/analyze tries the rules themselves on thousands of series.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers
load ../recorder
load ../hotspot

# report_on SECONDS HEAP HEAP_USED: writes report.json for a run with four heavy samples a second.
# The heap's RSS and the counter heap_used are jq expressions of the time $t, in MiB.
report_on() {
    gojq -nc --argjson seconds "$1" '
        {schema: "memrecorder.recording/1", pid: 7, command: ["java"], launched: false,
            detail: "full", interval_us: 250000, unix_seconds: 0, page_bytes: 4096, kernel: "6"},
        {type: "join", us: 0, slot: 0, pid: 7, name: "java"},
        (range($seconds * 4 + 1) | (. * 250000) as $us | (. / 4) as $t
            | ['"$2, $3"' | . * 1024 | floor] as [$heap, $used]
            | {type: "light", $us, samples: [[0, 0, $heap]]},
            {type: "heavy", $us, rss: $heap, pss: $heap, uss: $heap, swap: 0, anon_swap: $heap,
                categories: {$heap}, counters: {heap_used: [$used, "heap"]}}),
        {type: "end", us: ($seconds * 1000000), outcome: "ok", cpu_us: 1}' >run.jsonl
    memrecorder report run.jsonl --format json >report.json
}

# await_growth MIB FILTER: waits for an entry that grows at that rate, within 15%, and of which the
# filter is true. A busy machine can blur the rate over a short stretch.
await_growth() {
    await_report "any(.growing[]?;
        (.growth_bytes_per_second / ($1 * MiB) - 1 | fabs) < 0.15 and ($2))"
}

@test "a leak is listed with its rate, and gets a warning once the run has lasted 10 s" {
    report_on 9 '(50 + 4 * $t)' 20
    assert_json report.json \
        '[.growing[] | .category, .counter, (.growth_bytes_per_second / MiB | round)] == ["heap", null, 4]'
    refute_warning report.json steady_growth
    report_on 10 '(50 + 4 * $t)' 20
    assert_json report.json \
        '.warnings[] | select(.code == "steady_growth").message | contains("heap +4.0 MiB/s")'
}

@test "a leak in a heap that is resident from the start shows only in heap_used" {
    report_on 20 256 '(4 * $t + ($t * 4 % 3) * 5)'
    assert_json report.json '[.growing[] | .category, .counter] == ["heap", "heap_used"]'
    assert_near report.json '.growing[0].growth_bytes_per_second' '4 * MiB' 5%
    assert_warning report.json steady_growth
}

@test "a plateau after warm-up, a sawtooth and mere garbage raise no alarm" {
    report_on 20 '([16 * $t, 32] | min)' '(8 + $t * 4 % 7 * 2)'
    assert_json report.json '.growing == []' '.categories.heap.rss.growth_bytes_per_second > 0' \
        '.counters.heap_used.stats | .peak_bytes > .mean_bytes + 2 * MiB'
    refute_warning report.json steady_growth
    report_on 20 '(8 + $t * 4 % 5 * 16)' 8
    assert_json report.json '.growing == []' \
        '.categories.heap.rss | .peak_bytes > .mean_bytes + 16 * MiB'
    refute_warning report.json steady_growth
}

@test "without categories, growth is null" {
    memrecorder --detail light --json report.json -- actor sleep=50 2>/dev/null
    assert_json report.json 'has("growing") and .growing == null'
}

@test "a leak under a sawtooth is found in its own range, and a replay agrees" {
    start_subject leaker pages 4M 512M 8M
    attach --interval 40ms --detail full
    await_growth 4 ".category == \"unknown\" and .counter == null and (.ranges[0] // empty |
        .pid == $SUBJECT and \"\(.start[2:])-\(.end[2:])\" == \"$(fact leak)\" and
        (.growth_bytes_per_second / (4 * MiB) - 1 | fabs) < 0.25)"
    interrupt
    memrecorder report run.jsonl --json replayed.json >replayed.txt
    diff report.json replayed.json
    diff summary.txt replayed.txt
}

@test "a malloc leak is found in the arena that the kernel calls [heap]" {
    need_memory_access
    start_subject leaker malloc 4M 512M 4K
    local heap
    heap=$(sed -n '/\[heap\]/ { s/-.*//p; q }' "/proc/$SUBJECT/maps")
    attach --detail full
    await_growth 4 ".category == \"malloc_arenas\" and .counter == null and
        .ranges[0].start == \"0x$heap\" and .ranges[0].label != \"\""
    assert_json so-far.json 'all(.growing[]; .category == "malloc_arenas")'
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
    await_growth 7.9 '.category == "heap" and .counter == null and .ranges[0].label == "old space"'
}

@test "a JVM's leak shows in its heap and in heap_used" {
    need_class Leaker
    need_memory_access
    # A small young generation is collected often, so the floor shows within seconds.
    start_subject java -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xms512m -Xmx512m -Xmn2m Leaker 4 16
    attach --detail full
    await_growth 4 '.category == "heap" and .counter == null and (.ranges | length > 0)'
    await_growth 4 '.counter == "heap_used"'
}
