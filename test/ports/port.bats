#!/usr/bin/env bats
# A build for another system, beside this machine's. scripts/ports runs this with the build in $PORT,
# its emulator in $EMULATOR if it needs one, and PORT_TRACKS set if it must have the tracker.

load ../helpers
load ../daemon

setup() {
    common_setup
    mkdir port
    local program
    for program in memrecorder memrecorderd; do
        printf '#!/bin/sh\nexec %s "%s" "$@"\n' "${EMULATOR-}" "$PORT/$program" >"port/$program"
        chmod +x "port/$program"
    done
}

# assert_same ARGUMENT...: both builds succeed, and print the same.
assert_same() {
    memrecorder "$@" >here.out
    port/memrecorder "$@" >there.out
    assert [ -s here.out ]
    diff -a here.out there.out >difference || fail "$*: $(head -n 20 difference | cut -c 1-300)"
}

@test "a live process is found by name and classified alike" {
    need_memory_access
    start_subject actor "name=$(tag port)" small=16M arena=16M large=8M plain=4M ready stay
    memrecorder snapshot --pid "$SUBJECT" --json here.json
    port/memrecorder snapshot --name "^actor name=$(tag port)" --json there.json
    assert_sound_snapshot there.json
    assert_json there.json ".target.pid == $SUBJECT"
    local figure
    for figure in .categories.{malloc_arenas,malloc_large,unknown}.rss_bytes .malloc.in_use_bytes; do
        assert_near there.json "$figure" "$(json here.json "$figure")" '64 * KiB'
    done
}

@test "children that were there before the recording are listed and followed" {
    start_subject actor plain=32M fork=3 ready stay
    run -0 port/memrecorder --pid "$SUBJECT" --duration 1s --interval 200ms --json report.json
    assert_json report.json '(.processes | length) == 4'
    assert_near report.json .footprint.anon_swap.last_bytes '32 * MiB' '2 * MiB'
}

@test "a launched command is recorded, and its status is passed on" {
    [[ ${EMULATOR-} != qemu-* ]] || skip "qemu-user refuses PR_SET_CHILD_SUBREAPER"
    run -7 port/memrecorder --json report.json --interval 50ms -- \
        actor small=16M sleep=500 large=8M sleep=1000 exit=7
    assert_near report.json .footprint.rss.peak_bytes '25 * MiB' '3 * MiB'
}

@test "a recording replays alike in every format" {
    start_subject actor small=16M ready churn=8M
    run -0 port/memrecorder --pid "$SUBJECT" --duration 2s --interval 100ms -o run.jsonl --json report.json
    assert_near report.json .categories.malloc_arenas.rss.last_bytes '16 * MiB' MiB
    local format
    for format in text json csv markdown junit perfetto html svg; do
        assert_same report run.jsonl --format "$format"
    done
}

@test "saved files are classified alike" {
    local folder
    assert_same snapshot --smaps "$ROOT/test/fixtures/actor.smaps" --json -
    for folder in "$ROOT"/test/fixtures/openj9-*; do
        gzip -dc "$folder/smaps.gz" >smaps
        gzip -dc "$folder/javacore.txt.gz" >javacore.txt
        assert_same snapshot --smaps smaps --javacore javacore.txt --json -
    done
}

@test "an error gives the system's cause" {
    run port/memrecorder report absent.jsonl
    assert_error 2 'absent.jsonl: No such file or directory'
}

@test "the daemon serves metrics, writes its textfile, and stops" {
    start_subject actor plain=32M ready stay
    echo "$SUBJECT" >pid
    daemon_config "textfile = $SCRATCH/m.prom" 'interval = 200ms' <<<"[target api]
pidfile = $SCRATCH/pid"
    PATH=$SCRATCH/port:$PATH start_daemon
    await_metric 'resident_bytes api unknown' '>= 32 * MiB'
    wait_until grep -qs '^memrecorder_resident_bytes{target="api"' m.prom
    stop_daemon
}

@test "--track works, or is refused with the reason before the command runs" {
    run port/memrecorder --track --json report.json -- sh -c 'touch ran; exec actor small=16M sleep=1500'
    if [[ -n ${PORT_TRACKS-} ]]; then
        assert_success
        assert_json report.json '.allocations.libraries | any(.peak_bytes > 15 * MiB)'
    else
        assert_error 3 'this build has no tracker'
        [[ ! -e ran ]]
        run port/memrecorder doctor
        assert_output --partial 'This build has no tracker'
    fi
}
