#!/usr/bin/env bats
# memrecorderd: its command line, and how it follows its targets.

load ../helpers
load ../daemon

# has_reports FOLDER COUNT
has_reports() {
    (($(find "$1" -name report.json | wc -l) == $2))
}

@test "--check starts nothing; --help, --version and wrong usage" {
    target_section api | daemon_config
    run -0 memrecorderd --config daemon.conf --check
    [[ ! -e state ]]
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

@test "glibc's caches are limited, by settings that the loader knows" {
    local loader
    loader=$(ldd "$BUILD/memrecorderd" | awk '$1 ~ /^\/.*\/ld/ { print $1 }')
    [[ $("$loader" --list-tunables) == *stack_cache_size* ]] || skip 'it needs glibc 2.34'
    target_section api | daemon_config
    start_daemon env -u GLIBC_TUNABLES
    # Some loaders put a NUL in place of the colon.
    run -0 env "GLIBC_TUNABLES=$(grep -aoE 'glibc\.[a-z_.]+=[0-9]+' "/proc/$DAEMON/environ" |
        paste -sd :)" "$loader" --list-tunables
    assert_line --partial 'glibc.pthread.stack_cache_size: 0x400000 '
    grep -qa 'glibc.malloc.tcache_count=0' "/proc/$DAEMON/environ"
}

@test "a target is found, joined by a later match, and followed through a restart" {
    target_section api | daemon_config
    start_daemon
    assert_metric 'target_up api' '== 0'

    start_target api anon=32M ready stay
    local first=$SUBJECT
    await_metric 'rss_bytes api' '> 32 * MiB'
    start_target api anon=16M ready wait child exec sleep 600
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
    start_target api anon=8M ready stay
    await_metric 'runs_total api' '== 2'
    await_metric 'footprint_byte_seconds_total api' "> $area"
    stop_daemon
    has_reports state/api 2
    is_running "$SUBJECT"
}

@test "two targets may match one process, and none is the daemon, even as a descendant" {
    start_target api anon=16M ready stay
    {
        target_section api
        target_section api | sed 's/target api/target again/'
        printf '%s\n' '[target self]' "name = ^memrecorderd .*$SCRATCH"
        printf '%s\n' '[target parent]' "pidfile = $SCRATCH/parent.pid" 'interval = 100ms'
    } | daemon_config
    # shellcheck disable=SC2016
    start_daemon bash -c 'echo $$ >parent.pid; "$@"; exit' -
    await_metric 'rss_bytes api' '> 16 * MiB'
    await_metric 'rss_bytes again' '> 16 * MiB'
    await_metric 'resident_bytes parent' '> 0'
    await_increase 'observed_seconds_total parent'
    assert_metric 'processes parent' '== 1'
    assert_metric 'runs_total self' '== 0'
}

@test "a reload keeps an unchanged target's run, restarts a changed one's, and ends a removed one's" {
    start_target same ready stay
    start_target gone ready stay
    start_target new ready stay
    start_target changed ready wait exec sleep 600
    { target_section same && target_section changed && target_section gone; } | daemon_config
    start_daemon
    await_metric target_up '== 3'
    advance # After its exec the process no longer matches, but it stays a member.
    start_target changed anon=16M ready stay
    await_metric 'processes changed' '== 2'

    local area observed url=$METRICS
    observed=$(metric observed_seconds_total changed)
    area=$(metric footprint_byte_seconds_total changed)
    { target_section new && target_section changed 'detail = rollup' && target_section same; } |
        daemon_config
    reload_daemon
    assert_equal "$METRICS" "$url"
    assert_metric 'runs_total same' '== 1'
    assert_metric 'runs_total changed' '== 2'
    assert_metric 'processes changed' '== 2'
    assert_metric 'footprint_byte_seconds_total changed' ">= $area"
    assert_metric 'observed_seconds_total changed' ">= $observed"
    run ! metric target_up gone
    await_metric 'target_up new' '== 1'
    wait_until has_reports state/gone 1
    wait_until has_reports state/changed 1
    has_reports state/same 0
    stop_daemon
    assert_json state/changed/*2-*/report.json '.recorder.detail == "rollup"'
}

@test "a reload moves the address and the state_dir, and a bad one changes nothing" {
    start_target api ready stay
    target_section api | daemon_config
    start_daemon
    await_metric 'target_up api' '== 1'

    target_section api 'intervall = 1s' | daemon_config
    reload_daemon
    logged 'old config stays in force: .*daemon.conf:[0-9]+: .*intervall'
    target_section other | daemon_config 'listen = 127.0.0.2:0' "state_dir = $SCRATCH/daemon.conf/state"
    reload_daemon
    logged 'old config stays in force' 2
    assert_metric config_last_reload_successful '== 0'
    assert_metric config_reload_errors_total '== 2'
    assert_metric 'runs_total api' '== 1'
    await_increase 'observed_seconds_total api'

    local url=$METRICS
    target_section api | daemon_config 'listen = 127.0.0.2:0' "state_dir = $SCRATCH/moved"
    reload_daemon
    [[ $METRICS == http://127.0.0.2:* ]]
    assert_metric config_last_reload_successful '== 1'
    assert_metric config_reloads_total '== 3'
    assert_metric config_reload_errors_total '== 2'
    assert_metric 'target_up api' '== 1'
    METRICS=$url run ! scrape
    wait_until has_reports state 1
    stop_daemon
    has_reports moved 1
}

@test "a stuck target holds up no other, no scrape, no reload and no stop" {
    need_root
    need_namespaces
    start_target stuck anon=8M ready stay
    local stuck=$SUBJECT section
    section=$(pidfile_section stuck)
    start_target api anon=16M ready stay
    { echo "$section" && target_section api; } | daemon_config

    # In the daemon's mount namespace, the files that take the mmap lock are a pipe with no writer.
    mkfifo pipe
    # shellcheck disable=SC2016
    start_daemon unshare --mount bash -ec 'for file in smaps maps cmdline; do
        mount --bind pipe "/proc/$0/$file"; done; exec "$@"' "$stuck"
    await_metric 'missed_samples_total stuck' '> 0'
    refute metric resident_bytes stuck
    assert_metric 'rss_bytes stuck' '> 8 * MiB'
    await_metric 'resident_bytes api' '> 16 * MiB'
    await_increase 'reused_samples_total api'

    { echo "$section" && echo 'detail = full' && target_section api; } | daemon_config
    reload_daemon
    assert_metric 'runs_total stuck' '== 2'
    stop_daemon
    has_reports state/stuck 2
    has_reports state/api 1
}

@test "the CPU budget slows a costly target, and not a cheap one" {
    start_target costly mappings=20000 ready churn=1M
    start_target cheap ready stay
    { target_section costly && target_section cheap; } | daemon_config 'cpu_budget = 5%'
    start_daemon
    await_log 'costly: its share of the CPU budget'
    await_increase 'reused_samples_total cheap'
    refute logged 'cheap: its share of the CPU budget'
}

@test "a tracked process is trimmed, and the warning about another names the config's key" {
    need_memory_access
    local settings=('trim_every = 100ms' 'disclaim_after = 100ms') untracked
    start_subject freed_heap
    untracked=$(pidfile_section untracked "${settings[@]}")
    start_subject env "LD_PRELOAD=$BUILD/libmemrecorder-track.so" freed_heap busy
    { echo "$untracked" && pidfile_section api "${settings[@]}"; } | daemon_config 'cpu_budget = 100%'
    start_daemon
    await_metric 'trim_released_bytes_total api' '> 48 * MiB'
    await_log 'untracked: trim_every found no process .* started with --track$'
    stop_daemon
    advance
    await intact
    memrecorder report state/untracked --json report.json
    assert_json report.json 'any(.warnings[]; .message | startswith("trim_every found"))'
}

@test "the service manager is notified of readiness, a reload and the stop" {
    need python3
    start_subject python3 -uc 'import socket
manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
manager.bind("notify")
print("ready")
while True: print(manager.recv(256).split()[0].decode())'
    target_section api | daemon_config
    start_daemon env "NOTIFY_SOCKET=$SCRATCH/notify"
    reload_daemon
    stop_daemon
    await STOPPING=1
    assert_equal "$(xargs <"$FACTS")" 'ready READY=1 RELOADING=1 READY=1 STOPPING=1'
}

@test "the journal gets priorities, and a repeated message is cut off" {
    target_section api | daemon_config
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
