#!/usr/bin/env bats
# Recordings of cgroups that are made of files. test/guest has real ones, and real kills.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers
load ../recorder
load ../cgroups

# follow_cgroup FOLDER OPTION...: as attach does for a process.
follow_cgroup() {
    background "${AS_NOBODY[@]}" memrecorder --cgroup "$@" --interval 100ms -o run.jsonl \
        --json report.json 2>summary.txt
    RECORDER=$STARTED
    await_report '.cgroup != null'
}

@test "an OOM kill is recognised, with its victim and what grew, and a replay says the same" {
    start_subject actor ready wait large=200M ready=grown stay
    make_cgroup group 1 "$SUBJECT"
    follow_cgroup group
    await_report '.cgroup.last_minute.after.libraries > 0'
    advance
    await grown
    charge group 250
    await_report '.cgroup.last_minute.after.malloc_large > 199 * MiB'
    oom_kill group "$SUBJECT"
    await_exit 0
    assert_json report.json '.cgroup.oom_kills == 1' '.findings[0].cause == "oom_kill"' \
        ".cgroup.last_minute | .killed and .victim == {pid: $SUBJECT, name: \"actor\"}" \
        '.cgroup.last_minute | .grew == "malloc_large" and (.after | add) == 251 * MiB' \
        '.cgroup.working_set_bytes.peak_bytes == 251 * MiB'
    grep -E '^malloc_large .* \+200\.0 MiB$' summary.txt
    memrecorder report run.jsonl --format json | cmp - report.json
    memrecorder report run.jsonl --format markdown | grep -F '| At the kill |'
    memrecorder report run.jsonl --format html | grep -F "<section id='cgroup'>"
}

# kill_and_remove FOLDER TYPED: the recorder runs in FOLDER, and is given pod/app as TYPED.
kill_and_remove() {
    start_subject actor anon=8M ready stay
    make_cgroup pod 9
    make_cgroup pod/app 9 "$SUBJECT"
    background env -C "$1" "${AS_NOBODY[@]}" memrecorder --cgroup "$2" --interval 100ms \
        -o "$PWD/run.jsonl" --json "$PWD/report.json" 2>summary.txt
    RECORDER=$STARTED
    await_report '.cgroup != null and .recorder.heavy_samples > 0'
    kill -STOP "$RECORDER"
    oom_kill pod "$SUBJECT"
    rm -r pod/app
    kill -CONT "$RECORDER"
    await_exit 0
    assert_json report.json '.cgroup.oom_kills == 1 and .cgroup.last_minute.killed'
}

@test "a kill counts even if the runtime has removed the cgroup before the next sample" {
    kill_and_remove . pod/app
}

@test "a kill in a removed cgroup counts if its path ends with a slash" {
    kill_and_remove . pod/app/
}

@test "a kill in a removed cgroup counts if its path is only its name" {
    kill_and_remove pod app
}

@test "a kill in a removed cgroup counts if it was the working directory" {
    kill_and_remove pod/app .
}

# Puts the recorder into a cgroup that is killed as a whole, and fills that almost to its limit.
fill_cgroup_around_recorder() {
    make_cgroup group 9 "$SUBJECT"
    replace group/memory.oom.group 1
    follow_cgroup group
    replace group/cgroup.procs "$SUBJECT" "$RECORDER"
    [[ $(<"/proc/$RECORDER/oom_score_adj") == "$(</proc/self/oom_score_adj)" ]]
    charge group 250
    await_report '.cgroup.working_set_bytes.peak_bytes == 251 * MiB'
}

@test "a recorder inside a full cgroup exempts itself from the OOM killer, and not its target" {
    sh -c 'echo -1000 >/proc/self/oom_score_adj' 2>/dev/null || skip "needs CAP_SYS_RESOURCE"
    start_subject actor anon=8M ready stay
    fill_cgroup_around_recorder
    [[ $(<"/proc/$RECORDER/oom_score_adj") == -1000 ]]
    [[ $(<"/proc/$SUBJECT/oom_score_adj") == "$(</proc/self/oom_score_adj)" ]]
    interrupt
    assert_json report.json 'all(.warnings[]; .code != "recorder_at_risk")'
}

@test "a recorder that cannot exempt itself warns that an OOM kill would end it too" {
    use_nobody
    start_subject "${AS_NOBODY[@]}" actor anon=8M ready stay
    fill_cgroup_around_recorder
    interrupt
    assert_json report.json 'any(.warnings[]; .code == "recorder_at_risk")'
}

@test "an earlier kill, or a SIGKILL from someone else, is no OOM kill of this run" {
    start_subject actor anon=8M ready stay
    make_cgroup group 9 "$SUBJECT"
    replace group/memory.events 'oom_kill 3'
    follow_cgroup group
    kill -KILL "$SUBJECT"
    await_exit 0
    assert_json report.json '.cgroup.oom_kills == 0 and .findings == []'
}

@test "the tree is the cgroup's processes, as they come and go" {
    local first
    start_subject actor anon=8M ready stay
    first=$SUBJECT
    start_subject actor anon=32M ready stay
    make_cgroup group 9
    follow_cgroup group
    replace group/cgroup.procs "$first"
    await_report '.processes_seen == 1'
    replace group/cgroup.procs "$first" "$SUBJECT"
    await_report '.footprint.rss.last_bytes > 40 * MiB'
    replace group/cgroup.procs "$first"
    await_report '.footprint.rss.last_bytes < 16 * MiB'
    replace group/cgroup.procs
    await_exit 0
    is_running "$first"
    assert_json report.json '.most_processes == 2 and .outcome == "ok"'
}

@test "the working set is a budget and a gate" {
    make_cgroup group 100
    charge group 100 40
    memrecorder --cgroup group --duration 100ms --json base.json --max working_set.peak=122M
    run -1 memrecorder --cgroup group --duration 100ms --max working_set.mean=120M
    assert_output --partial 'Over budget: working_set.mean is 121.0 MiB'
    charge group 150 40
    memrecorder --cgroup group --duration 100ms --json new.json
    run -1 memrecorder compare base.json new.json --metric working_set.mean --json out.json
    assert_json out.json '.metrics[] | select(.name == "working_set.mean").difference == 50 * MiB'
}

@test "near the limit, a small change gets a page walk before the interval is over" {
    start_subject actor anon=100M ready wait anon=3M ready=grown stay
    make_cgroup group 240 "$SUBJECT"
    background memrecorder --cgroup group --interval 1h -o run.jsonl 2>summary.txt
    RECORDER=$STARTED
    await_report '.recorder.heavy_samples == 1'
    advance
    await_report '.recorder.heavy_samples > 1'
}

@test "a cgroup that comes near its limit gets a walk even if the CPU budget is spent" {
    start_subject actor anon=8M ready wait large=100M ready=grown stay
    make_cgroup group 9 "$SUBJECT"
    follow_cgroup group --cpu-budget 0.001%
    await_report '.recorder.heavy_samples == 1'
    advance
    await grown
    charge group 240
    await_report '.cgroup.last_minute.grew == "malloc_large"'
}

# synthesise SECONDS FILTER: writes run.jsonl, of a JVM under a limit of 1000 MiB. The filter gives
# the MiB of heap, native, buffers, cache and shmem at a second, and the count of kills.
synthesise() {
    gojq -nc '{schema: "memrecorder.recording/1", pid: 7, command: ["java"], launched: false,
            detail: "auto", interval_us: 1e6, unix_seconds: 0, page_bytes: 4096, kernel: "6.1",
            cgroup: "/api", cgroup_is_target: true},
        {type: "join", us: 0, slot: 0, pid: 7, name: "java"},
        (range('"$1"') as $t | ($t * 1e6) as $us | $t
            | {heap: 100, native: 20, buffers: 0, cache: 0, shmem: 0, kills: 0} + ('"$2"')
            | .kills as $kills | map_values(. * 1024 | floor) | (.heap + .native) as $own
            | {type: "heavy", $us, rss: $own, pss: $own, runtime: "hotspot",
                categories: {heap, malloc_arenas: .native},
                counters: {off_heap_buffers: [.buffers, "malloc_arenas"]}},
            {type: "cgroup", $us, current: ($own + .cache + .shmem), reclaimable: .cache,
                working_set: ($own + .cache + .shmem), limit: 1024000, processes: $own,
                page_cache: .cache, unmapped_shmem: .shmem, kernel: 0, sockets: 0, other: 0,
                oom_kills: $kills}),
        {type: "end", us: ('"$1"' * 1e6), outcome: "ok", cpu_us: 0}' >run.jsonl
    memrecorder report run.jsonl -o report.json
}

@test "only the last minute before a kill says what grew, and cached files are never the cause" {
    synthesise 302 '{heap: ([., 200] | min * 3), shmem: ([. - 240, 0] | max * 2),
        cache: ([. - 240, 0] | max * 4), kills: (if . > 300 then 1 else 0 end)}'
    assert_json report.json '.cgroup.last_minute | .from_seconds == 240 and .to_seconds == 300' \
        '.cgroup.last_minute | .grew == "unmapped_shmem" and .grew_by_bytes == 120 * MiB' \
        '.findings[0] | .cause == "oom_kill" and (.message | contains("tmpfs"))'
}

@test "a kill for the heap and one for direct buffers each get their own bound" {
    synthesise 90 '{heap: (100 + . * 10), kills: (if . == 89 then 1 else 0 end)}'
    assert_json report.json '.cgroup.last_minute.grew == "heap"' \
        '.findings[0].remedy == "java -Xmx880m"'
    synthesise 90 '{native: (20 + . * 10), buffers: (. * 9), kills: (if . == 89 then 1 else 0 end)}'
    assert_json report.json '.cgroup.last_minute.grew == "off_heap_buffers"' \
        '[.findings[].remedy | scan("MaxDirectMemorySize=[0-9]+m")] == ["MaxDirectMemorySize=701m"]'
}

@test "a finding says how soon a steady growth reaches the limit, unless it is of cached files" {
    synthesise 101 '{native: (20 + .)}'
    assert_json report.json '.findings[] | select(.cause == "near_limit").message
        | contains("by 1.0 MiB/s, and so reaches the limit in 13m00s")'
    synthesise 101 '{cache: (. * 8.7)}'
    assert_json report.json '[.findings[].cause] == ["page_cache"]'
}
