#!/usr/bin/env bats
# The daemon's recordings: rotation, caps, last reports, a full disk, and `report` across segments.

load ../helpers
load ../daemon

# configure [SETTING...]: writes a config with one target, api, and the shortest segments.
configure() {
    daemon_config 'segment_age = 100ms' "$@" <<END
[target api]
name = $(tag api)
interval = 50ms
END
}

start_api() {
    start_subject actor "name=$(tag api)" anon=32M ready wait "$@"
}

# has COUNT GLOB: at least that many files match.
has() {
    (($(compgen -G "$2" | wc -l) >= $1))
}

# Leaves a finished run in the folder $RUN, and its segments in $SEGMENTS.
# The file's first test records it, and the others get a copy.
record_run() {
    local saved=$BATS_FILE_TMPDIR/state
    configure
    if [[ -d $saved ]]; then
        cp -a "$saved" state
    else
        umask 0
        start_api
        start_daemon
        wait_until has 6 'state/api/*/*.jsonl'
        advance
        wait_until has 1 'state/api/*/report.json'
        stop_daemon
        assert_json state/api/*/report.json ".target.pid == $SUBJECT"
        cp -a state "$saved"
    fi
    RUN=$(echo state/api/*)
    SEGMENTS=("$RUN"/*.jsonl)
}

@test "a run's folder, its segments in any order and its last report agree, in every format" {
    record_run
    assert_json "$RUN/report.json" .complete \
        '.footprint.rss.p50_bytes | . > 32 * MiB and . < 40 * MiB'
    refute_warning "$RUN/report.json" segments_gap
    assert_equal "$(find state -printf '%y %m\n' | sort -u)" $'d 700\nf 600'

    memrecorder report "$RUN" --json folder.json >/dev/null
    cmp folder.json "$RUN/report.json"
    printf '%s\n' "${SEGMENTS[@]}" | sort -r | xargs memrecorder report --format json >files.json
    cmp files.json "$RUN/report.json"

    local format
    for format in text csv markdown html svg junit perfetto bencher github-benchmark; do
        memrecorder report "$RUN" --format "$format" >folder.out
        memrecorder report "${SEGMENTS[@]}" --format "$format" >files.out
        [[ -s folder.out ]]
        cmp folder.out files.out
    done
    memrecorder compare "$RUN" "$RUN/report.json" --json comparison.json >/dev/null
    assert_json comparison.json '.base.run_count == 1' '.verdict == "unchanged"'
}

@test "report copes with segments that are gone, cut off or alone" {
    record_run
    memrecorder report "${SEGMENTS[3]}" --format json >alone.json
    assert_warning alone.json segments_missing
    assert_json alone.json '.footprint.rss.mean_bytes > 32 * MiB' '.duration_seconds > 0'

    rm "${SEGMENTS[0]}" "${SEGMENTS[3]}"
    memrecorder report "$RUN" --format json >holes.json
    assert_warning holes.json segments_missing
    assert_warning holes.json segments_gap
    assert_json holes.json .complete '.footprint.rss.p50_bytes > 32 * MiB'
    run -0 memrecorder report "$RUN" --format csv
    assert_line --regexp '^[0-9.]+,light,,+$'

    truncate --size -9 "${SEGMENTS[-1]}"
    touch "$RUN/000999.jsonl"
    memrecorder report "$RUN"/*.jsonl --format json >cut.json
    assert_warning cut.json cut_off
}

@test "a target's folder gives its latest run, and runs are not mixed" {
    record_run
    start_api
    start_daemon
    wait_until has 2 'state/api/000002-*/*.jsonl'

    run -0 --separate-stderr memrecorder report state/api --json latest.json
    # shellcheck disable=SC2154 # run sets it
    assert_regex "$stderr" 'the latest of 2 runs, state/api/000002-[0-9]{8}T[0-9]{6}Z'
    assert_json latest.json ".target.pid == $SUBJECT" '.complete == false'
    stop_daemon

    run memrecorder report "${SEGMENTS[0]}" state/api/000002-*/000002.jsonl
    assert_error 2 'segments of different runs'
    run memrecorder report state
    assert_error 2 'give STATE_DIR/TARGET'
    run memrecorder report "$RUN" "${SEGMENTS[1]}"
    assert_error 2 'the same segment'
    memrecorder -o whole.jsonl -- true >/dev/null 2>&1
    run memrecorder report "${SEGMENTS[0]}" whole.jsonl
    assert_error 2 'whole.jsonl is a whole recording'
    run memrecorder report "$RUN" --format csv -o "${SEGMENTS[1]}"
    assert_error 2 "${SEGMENTS[1]}"
}

@test "a state_dir has one daemon, and the next one reports what a killed one left" {
    configure
    start_api
    start_daemon
    wait_until has 3 'state/api/*/*.jsonl'
    run ! timeout "$PATIENCE_SECONDS" memrecorderd --config daemon.conf
    assert_output --partial 'another memrecorderd uses the state_dir'

    end_session "$DAEMON"
    run ! has 1 'state/api/*/report.json'
    start_daemon
    wait_until has 1 'state/api/000001-*/report.json'
    assert_warning state/api/000001-*/report.json cut_off
    assert_json state/api/000001-*/report.json '.footprint.rss.p50_bytes > 32 * MiB'
    stop_daemon
}

has_lost_first_segment() {
    has 1 'state/api/*/*.jsonl' && ! has 1 'state/api/*/000001.jsonl'
}

@test "the caps hold while a target runs, and after it has left the config" {
    configure 'keep_size = 32K'
    start_api
    start_daemon
    wait_until has_lost_first_segment
    await_metric daemon_kept_bytes '> 0 && value <= 32768'
    stop_daemon
    (($(find state -type f -printf '%s\n' | awk '{ sum += $1 } END { print sum }') <= 32768))
    assert_warning state/api/*/report.json segments_missing

    daemon_config 'keep_age = 100ms' <<<$'[target other]\nname = '"$(tag other)"
    start_daemon
    wait_until test ! -e state/api
    stop_daemon
}

# The state_dir, as the daemon's mount namespace shows it.
mounted_state() {
    echo "/proc/$DAEMON/root$SCRATCH/state"
}

@test "a full disk stops the writing and not the metrics, and it recovers" {
    need_namespaces
    configure
    mkdir state
    start_api anon=32M wait
    # shellcheck disable=SC2016 # the inner shell expands it
    start_daemon "${UNSHARE[@]}" --mount \
        sh -c 'mount -t tmpfs -o size=4M none state && exec "$@"' -
    wait_until has 2 "$(mounted_state)/api/*/*.jsonl"

    run ! dd if=/dev/zero of="$(mounted_state)/filler" bs=4K count=2048 status=none
    await_log 'is full'
    await_metric 'daemon_dropped_events_total' '> 20'
    advance
    await_metric 'rss_bytes api' '> 64 * MiB'
    assert_metric 'recording_write_errors_total api' '== 1'

    rm "$(mounted_state)/filler"
    await_log 'has room again'
    advance
    wait_until has 1 "$(mounted_state)/api/*/report.json"
    cp "$(mounted_state)"/api/*/report.json .
    stop_daemon
    assert_warning report.json segments_gap
    assert_json report.json .complete '.footprint.rss.peak_bytes > 64 * MiB'
    assert_equal "$(grep -c 'is full' "$DAEMON_LOG")" 1
}
