#!/usr/bin/env bats
# What the daemon serves, to whom, and the textfile.

load helpers
load daemon
load metrics

# status_of PATH [CURL_OPTION...]: the body goes to the file "body", and the headers to "headers".
status_of() {
    curl -s --noproxy '*' -o body -D headers -w '%{http_code}' "${@:2}" "${METRICS%/metrics}$1"
}

port() {
    sed -E 's|.*:([0-9]+)/metrics|\1|' <<<"$METRICS"
}

# Opens a connection to the daemon, with its descriptor in $CLIENT.
connect() {
    exec {CLIENT}<>"/dev/tcp/127.0.0.1/$(port)"
}

# `read` gives 1 at the end of a stream, and more when its time is up.
is_closed() {
    local status=0
    read -r -t 0.2 -u "$1" _ 2>/dev/null || status=$?
    ((status == 1))
}

@test "memory outside RSS is served" {
    start_subject sharer written 32M
    echo "$SUBJECT" >pid
    printf '%s\n' '[target api]' "pidfile = $SCRATCH/pid" 'interval = 100ms' | daemon_config
    start_daemon
    await_metric 'unmapped_shmem_bytes api' '== 32 * MiB'
    assert_metric 'rss_bytes api' '< 4 * MiB'
    assert_metric 'hugetlb_bytes api' '== 0'
    assert_metric 'huge_pages_bytes api' '< 4 * MiB'
    assert_metric 'lazy_free_bytes api' '== 0'
    assert_metric 'unreadable_bytes api' '== 0'
}

@test "a known subject's figures are served, and its categories add up" {
    start_target api anon=64M memfd=16M fork=1 ready stay
    target_section api 'detail = full' | daemon_config
    start_daemon
    await_metric 'processes api' '== 2'
    await_metric 'resident_bytes api shared_memory' '== 16 * MiB'
    assert_metric 'resident_bytes api' '> 144 * MiB && value < 152 * MiB'
    assert_metric 'rss_bytes api' '> 143 * MiB && value < 152 * MiB'
    assert_metric 'pss_bytes api' '> 80 * MiB && value < 84 * MiB'
    assert_metric 'anon_swap_bytes api' '> 64 * MiB && value < 66 * MiB'
    assert_metric 'swap_bytes api' '== 0'
    assert_metric daemon_open_fds '> 3'
    assert_metric daemon_cpu_seconds_total '> 0'
    stop_daemon
}

@test "a target that is gone keeps its counters, which are its reports', and has no gauges" {
    target_section api | daemon_config
    start_daemon
    for size in 32M 96M; do
        start_target api ready wait "anon=$size" sleep=400
        await_metric 'resident_bytes api' '> 0'
        advance
        await_metric 'target_up api' '== 0'
    done
    assert_metric 'runs_total api' '== 2'
    scrape >gone.prom
    stop_daemon

    run bash -c "grep '{target=' gone.prom | grep -v '_total{'"
    assert_output 'memrecorder_target_up{target="api"} 0'
    jq -s '[.[].footprint.rss.auc_byte_seconds] | add' state/api/*/report.json >area.json
    assert_near area.json . "$(sed -n 's/^memrecorder_footprint_byte.* //p' gone.prom)" 0.001%
}

@test "with light samples alone there is RSS, and nothing that takes a page walk" {
    start_target api anon=8M ready stay
    target_section api 'detail = light' | daemon_config
    start_daemon
    await_metric 'observed_seconds_total api' '> 0.3'
    assert_metric 'rss_bytes api' '> 8 * MiB'
    assert_metric 'failed_samples_total api' '== 0'
    run scrape
    refute_line --regexp 'memrecorder_(resident|pss_|anon_swap|heavy_sample_age|disclaim|trim)'
}

@test "disclaim is counted by category, and promtool finds nothing wrong" {
    need_prometheus
    need_page_out
    make_file data 16
    start_target api file=data ready stay
    target_section api 'disclaim = mapped_files' 'disclaim_every = 100ms' | daemon_config
    start_daemon
    await_metric 'disclaim_paged_out_bytes_total api mapped_files' '> 8 * MiB'
    await_metric 'resident_bytes api mapped_files' '< 8 * MiB'
    assert_metric 'disclaim_paged_out_bytes_total api libraries' '== 0'
    assert_metric 'major_faults_total api' '>= 0'
    scrape >all.prom
    assert_clean all.prom
    stop_daemon
}

@test "the manual names every metric" {
    run sed -nE 's/.*(\{|out, )"([a-z_]+)",.*/\2/p' "$ROOT"/daemon/{families,exposition}.c
    assert_line resident_bytes
    assert_line build_info
    for name in "${lines[@]}"; do
        grep -qF "\`$name\`" "$ROOT/docs/fleet.md" || fail "docs/fleet.md lacks $name"
    done
}

@test "only GET and HEAD of two paths are answered" {
    target_section api | daemon_config
    start_daemon
    assert_equal "$(status_of '/metrics?x=1')" 200
    grep -qi '^content-type: text/plain; version=0.0.4' headers
    assert_equal "$(status_of /)" 200
    assert_equal "$(grep -c /metrics body) $(wc -l <body)" '1 1'
    for path in /other /metrics/ /daemon.conf; do
        assert_equal "$(status_of "$path")" 404
    done
    for method in POST PUT DELETE; do
        assert_equal "$(status_of /metrics -X "$method")" 405
        grep -qi '^allow: GET, HEAD' headers
    done

    connect
    printf 'HEAD /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n' >&"$CLIENT"
    run cat <&"$CLIENT"
    assert_line --partial '200 OK'
    refute_output --partial memrecorder_
    stop_daemon
}

@test "a request that is too large or is not HTTP is refused" {
    target_section api | daemon_config
    start_daemon
    long=$(printf '%020000d' 0)
    # The refusal may be lost in the reset that unread bytes cause.
    assert_regex "$(status_of /metrics -H "X-Long: $long")" '^(431|000)$'
    assert_regex "$(status_of "/metrics?$long")" '^(414|000)$'
    connect
    printf 'hello\r\n\r\n' >&"$CLIENT"
    wait_until is_closed "$CLIENT"
    assert_metric 'target_up api' '== 0'
    stop_daemon
}

@test "more idle and slow clients than there is room for hold up neither a scrape nor the loop" {
    start_target api ready stay
    {
        target_section api
        for i in {1..300}; do
            printf '[target t%060d]\npidfile = %s\n' "$i" "$SCRATCH/none"
        done
    } | daemon_config
    start_daemon
    await_metric 'observed_seconds_total api' '> 0'
    before=$(metric daemon_open_fds)
    for _ in {1..30}; do
        connect
        connect
        printf 'GET /met' >&"$CLIENT"
        connect
        printf 'GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n' >&"$CLIENT"
    done
    connect
    assert_metric daemon_open_fds "> $before && value <= $before + 40"
    # It was not the deadline that made room.
    refute is_closed "$CLIENT"
    await_metric 'observed_seconds_total api' "> $(metric observed_seconds_total api)"
    stop_daemon
}

trickle_until_closed() {
    (printf 'x' >&"$CLIENT") 2>/dev/null || :
    is_closed "$CLIENT"
}

@test "a client that never finishes its request is dropped, though it keeps sending" {
    target_section api | daemon_config
    start_daemon
    connect
    printf 'GET /metrics HTTP/1.1\r\nX-Slow: ' >&"$CLIENT"
    refute trickle_until_closed
    wait_until trickle_until_closed
    stop_daemon
}

@test "a port in use is an error that names it" {
    target_section api | daemon_config
    start_daemon
    target_section api | daemon_config "listen = 127.0.0.1:$(port)" "state_dir = $SCRATCH/other"
    run timeout "$PATIENCE_SECONDS" memrecorderd --config daemon.conf
    assert_failure 3
    assert_output --partial "cannot listen on 127.0.0.1:$(port): Address already in use; stop"
}

@test "reloads are counted, and counters outlive them" {
    start_target api ready stay
    target_section api | daemon_config
    start_daemon
    await_metric 'observed_seconds_total api' '> 0.5'
    echo 'nonsense' >>daemon.conf
    reload_daemon
    await_metric config_last_reload_successful '== 0'
    target_section api 'detail = full' | daemon_config
    reload_daemon
    await_metric config_last_reload_successful '== 1'
    assert_metric config_reloads_total '== 2'
    assert_metric config_reload_errors_total '== 1'
    assert_metric 'observed_seconds_total api' '> 0.5'
    stop_daemon
}

@test "the textfile is replaced whole, recovers from a failure, and goes at exit" {
    need_prometheus
    mkdir texts
    start_target api ready stay
    target_section api | daemon_config 'listen = off' "textfile = $SCRATCH/texts/m.prom"
    umask 077
    start_daemon
    wait_until test -e texts/m.prom
    mv texts moved
    await_log 'cannot write the textfile .*m.prom: No such file'
    cp moved/m.prom first.prom
    ln moved/m.prom kept.prom
    mv moved texts
    await_log 'is being written again'

    cmp first.prom kept.prom
    grep -q '^memrecorder_textfile_write_errors_total [1-9]' texts/m.prom
    grep -q '^memrecorder_resident_bytes{target="api"' texts/m.prom
    assert_equal "$(stat -c %a texts/m.prom)" 644
    assert_clean texts/m.prom
    stop_daemon
    assert_equal "$(ls -A texts)" ''
}

@test "a textfile that cannot be written, or would replace something else, is refused" {
    mkfifo pipe.prom
    for case in 'none/m.prom: No such file' 'pipe.prom: it is not a plain file'; do
        target_section api | daemon_config "textfile = $SCRATCH/${case%%:*}"
        run timeout "$PATIENCE_SECONDS" memrecorderd --config daemon.conf
        assert_failure 3
        assert_output --partial "$case"
    done
    [[ -p pipe.prom ]]
}
