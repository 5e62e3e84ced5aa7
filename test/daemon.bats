#!/usr/bin/env bats
# memrecorderd: its command line, and how it follows its targets.

load helpers
load daemon

# target NAME [SETTING...]: a section for the actors that have its tag.
target() {
    printf '%s\n' "[target $1]" "name = ^actor .*name=$(tag "$1")" 'interval = 100ms' "${@:2}"
}

# start_actor NAME STEP...
start_actor() {
    start_subject actor "name=$(tag "$1")" "${@:2}"
}

# await_more 'NAME TARGET' COUNT: waits until the counter has risen by that much.
await_more() {
    # shellcheck disable=SC2086
    await_metric "$1" ">= $(metric $1) + $2"
}

has_reports() {
    (($(find "$1" -name report.json | wc -l) == $2))
}

@test "--help, --version and wrong usage" {
    run -0 memrecorderd --help
    assert_line --partial '--config FILE'
    run -0 memrecorderd --version
    assert_output "$(memrecorder --version | sed 's/memrecorder/&d/')"
    run -2 memrecorderd --chek
    assert_output "memrecorderd: unknown option '--chek': did you mean '--check'?"
    run -2 memrecorderd --config
    run -2 memrecorderd daemon.conf
    assert_output --partial 'give a config file with --config'
    run -2 memrecorderd --config $'no\e[31m\nsuch'
    assert_output --regexp '^memrecorderd: .*no\\x1b\[31m\\x0asuch.*No such file'
}

@test "--check starts nothing, and a daemon that cannot do its job exits 3" {
    target api | daemon_config
    run -0 memrecorderd --config daemon.conf --check
    [[ ! -e state ]]

    start_daemon
    local address=${METRICS#http://}
    target api | daemon_config "listen = ${address%/*}" "state_dir = $SCRATCH/other"
    run -3 memrecorderd --config daemon.conf
    assert_output --partial 'in use'
}

@test "a target is found, joined by a later match, and followed through a restart" {
    target api | daemon_config
    start_daemon
    assert_metric 'target_up api' '== 0'

    start_actor api anon=32M ready stay
    local first=$SUBJECT
    await_metric 'rss_bytes api' '> 32 * MiB'
    start_actor api anon=16M ready wait child exec sleep 600
    await_metric 'rss_bytes api' '> 48 * MiB'
    advance
    await_metric 'processes api' '== 3'
    assert_metric 'runs_total api' '== 1'

    end_session "$first"
    await_metric 'processes api' '== 2'
    end_session "$SUBJECT"
    await_metric 'target_up api' '== 0'
    wait_until has_reports state/api 1
    assert_json state/api/*/report.json ".target.pid == $first" '.target.command[0] == "actor"' \
        '.footprint.rss.peak_bytes > 48 * MiB'

    local area
    area=$(metric footprint_byte_seconds_total api)
    start_actor api anon=8M ready stay
    await_metric 'runs_total api' '== 2'
    await_metric 'footprint_byte_seconds_total api' "> $area"
    stop_daemon
    has_reports state/api 2
    is_running "$SUBJECT"
}

@test "two targets may match one process, and none is the daemon, even as a descendant" {
    start_actor api anon=16M ready stay
    {
        target api
        target api | sed 's/target api/target again/'
        printf '%s\n' '[target self]' "name = ^memrecorderd .*$SCRATCH"
        printf '%s\n' '[target parent]' "pidfile = $SCRATCH/parent.pid" 'interval = 100ms'
    } | daemon_config
    # shellcheck disable=SC2016
    start_daemon bash -c 'echo $$ >parent.pid; "$@"; exit' -
    await_metric 'rss_bytes api' '> 16 * MiB'
    await_metric 'rss_bytes again' '> 16 * MiB'
    await_metric 'observed_seconds_total parent' '> 0.3'
    assert_metric 'processes parent' '== 1'
    assert_metric 'runs_total self' '== 0'
}

@test "a reload keeps what is unchanged, hands over what has changed, and ends what has gone" {
    start_actor same ready stay
    start_actor gone ready stay
    start_actor new ready stay
    start_actor changed ready wait exec sleep 600
    { target same && target changed && target gone; } | daemon_config
    start_daemon
    await_metric target_up '== 3'
    advance # it matches no longer, and is a member still
    start_actor changed anon=16M ready stay
    await_metric 'processes changed' '== 2'

    local area url=$METRICS
    area=$(metric footprint_byte_seconds_total changed)
    { target new && target changed 'detail = rollup' && target same; } | daemon_config
    reload_daemon
    assert_equal "$METRICS" "$url"
    assert_metric 'runs_total same' '== 1'
    assert_metric 'runs_total changed' '== 2'
    assert_metric 'processes changed' '== 2'
    assert_metric 'footprint_byte_seconds_total changed' ">= $area"
    run ! metric target_up gone
    await_metric 'target_up new' '== 1'
    wait_until has_reports state/gone 1
    wait_until has_reports state/changed 1
    has_reports state/same 0
    stop_daemon
    assert_json state/changed/*2-*/report.json '.recorder.detail == "rollup"'
}

@test "a reload moves the address and the state_dir, and a bad one changes nothing" {
    start_actor api ready stay
    target api | daemon_config
    start_daemon
    await_metric 'target_up api' '== 1'

    target api 'intervall = 1s' | daemon_config
    reload_daemon
    logged 'old config stays in force: .*daemon.conf:[0-9]+: .*intervall'
    target other | daemon_config 'listen = 127.0.0.2:0' "state_dir = $SCRATCH/daemon.conf/state"
    reload_daemon
    logged 'old config stays in force' 2
    assert_metric config_last_reload_successful '== 0'
    assert_metric 'runs_total api' '== 1'
    await_more 'observed_seconds_total api' 0.2

    local url=$METRICS
    target api | daemon_config 'listen = 127.0.0.2:0' "state_dir = $SCRATCH/moved"
    reload_daemon
    [[ $METRICS == http://127.0.0.2:* ]]
    assert_metric config_last_reload_successful '== 1'
    assert_metric 'target_up api' '== 1'
    METRICS=$url run ! scrape
    wait_until has_reports state 1
    stop_daemon
    has_reports moved 1
}

@test "a stuck target holds up no other, no scrape, no reload and no stop" {
    need_root
    need_namespaces
    start_actor stuck anon=8M ready stay
    echo "$SUBJECT" >stuck.pid
    local stuck=$SUBJECT
    start_actor api anon=16M ready stay
    local section=('[target stuck]' "pidfile = $SCRATCH/stuck.pid" 'interval = 100ms')
    { printf '%s\n' "${section[@]}" && target api; } | daemon_config

    # For the daemon alone, the files that need the memory's lock are a pipe with no writer.
    mkfifo pipe
    # shellcheck disable=SC2016
    start_daemon unshare --mount bash -ec 'for file in smaps maps cmdline; do
        mount --bind pipe "/proc/$0/$file"; done; exec "$@"' "$stuck"
    await_metric 'missed_samples_total stuck' '> 2'
    assert_metric 'heavy_samples_total stuck' '== 0'
    assert_metric 'rss_bytes stuck' '> 8 * MiB'
    await_more 'reused_samples_total api' 3

    { printf '%s\n' "${section[@]}" 'detail = full' && target api; } | daemon_config
    reload_daemon
    assert_metric 'runs_total stuck' '== 2'
    stop_daemon
    has_reports state/stuck 2
    has_reports state/api 1
}

@test "the budget slows a dear target, and leaves a cheap one its samples" {
    start_actor dear mappings=20000 ready churn=1M
    start_actor cheap ready stay
    { target dear && target cheap; } | daemon_config 'cpu_budget = 5%'
    start_daemon
    await_log 'dear: its share of the CPU budget'
    await_more 'reused_samples_total cheap' 20
    assert_metric 'heavy_samples_total dear' "< $(metric reused_samples_total cheap) / 2"
}

@test "disclaim happens only where it is configured, and after start-up" {
    need_page_out
    make_file one 16
    make_file two 16
    start_actor taken file=one ready stay
    start_actor left file=two ready stay
    { target taken 'disclaim = mapped_files' 'disclaim_every = 100ms' && target left; } |
        daemon_config
    start_daemon
    await_metric 'disclaim_paged_out_bytes_total taken' '> 8 * MiB'
    assert_metric 'observed_seconds_total taken' '> 1.8'
    run ! metric_is 'disclaim_rounds_total left' '> 0'
    stop_daemon
}

@test "a process that has the tracker is trimmed, and its blocks stay intact" {
    need_memory_access
    start_subject env "LD_PRELOAD=$BUILD/libmemrecorder-track.so" spender busy
    echo "$SUBJECT" >pid
    printf '%s\n' '[target api]' "pidfile = $SCRATCH/pid" 'interval = 100ms' 'trim_every = 100ms' \
        'disclaim_after = 100ms' | daemon_config
    start_daemon
    await_metric 'trim_released_bytes_total api' '> 48 * MiB'
    stop_daemon
    advance
    await intact
}

@test "a warning names the config's key, and not the command's option" {
    start_subject spender
    echo "$SUBJECT" >pid
    printf '%s\n' '[target api]' "pidfile = $SCRATCH/pid" 'trim_every = 100ms' \
        'disclaim_after = 100ms' | daemon_config
    start_daemon
    await_log 'api: trim_every found no process .* started with --track$'
    stop_daemon
    memrecorder report state/api --json report.json
    assert_json report.json 'any(.warnings[]; .message | startswith("trim_every found"))'
}

@test "the service manager hears of readiness, a reload and the stop" {
    need python3
    start_subject python3 -uc 'import socket
manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
manager.bind("notify")
print("ready")
while True: print(manager.recv(256).split()[0].decode())'
    target api | daemon_config
    start_daemon env "NOTIFY_SOCKET=$SCRATCH/notify"
    reload_daemon
    stop_daemon
    await STOPPING=1
    assert_equal "$(xargs <"$FACTS")" 'ready READY=1 RELOADING=1 READY=1 STOPPING=1'
}

@test "the journal gets priorities, and a repeated message is cut off" {
    target api | daemon_config
    # shellcheck disable=SC2016
    start_daemon bash -c 'JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) exec "$@"' -
    logged '^<6>ready: 1 target in '

    echo nonsense >daemon.conf
    for count in {1..12}; do
        kill -HUP "$DAEMON"
        await_metric config_reloads_total "== $count"
    done
    assert_equal "$(grep -c '^<3>not reloaded' "$DAEMON_LOG")" 10

    run -2 env JOURNAL_STREAM=1:1 memrecorderd --config daemon.conf
    assert_output --regexp '^memrecorderd: '
}
