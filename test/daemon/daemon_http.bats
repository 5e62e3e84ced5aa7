#!/usr/bin/env bats
# The daemon's HTTP server: what it answers, and what it refuses.
# bats file_tags=slow

load ../helpers
load ../daemon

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

# `read` returns 1 at the end of a stream, and more than 128 at its timeout.
is_closed() {
    local status=0
    read -r -t 0.1 -u "$1" _ 2>/dev/null || status=$?
    ((status == 1))
}

trickle_until_closed() {
    (printf 'x' >&"$CLIENT") 2>/dev/null || :
    is_closed "$CLIENT"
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

@test "idle and slow clients beyond the limit block neither a scrape nor sampling" {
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
    # The newest client is still connected, so the room was not made by timeouts.
    refute is_closed "$CLIENT"
    await_increase 'observed_seconds_total api'
    stop_daemon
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
