#!/usr/bin/env bats
# memrecorderd's config file, and the three ways in which it finds a target.

load ../helpers
load ../daemon

# check LINE...: they are a good file.
check() {
    printf '%s\n' "$@" >good.conf
    run -0 memrecorderd --config good.conf --check
}

# refused REGEX [LINE...]: they, or else standard input, are an error.
refused() {
    if (($# > 1)); then printf '%s\n' "${@:2}"; else cat; fi >bad.conf
    run -2 memrecorderd --config bad.conf --check
    assert_output --regexp "bad.conf:?$1"
}

@test "the example watches nothing, and what it has in comments is true" {
    run -0 memrecorderd --config "$ROOT/daemon/memrecorderd.conf" --check
    assert_line 'metrics: http://127.0.0.1:9747/metrics'
    assert_line --partial 'no targets'
    local defaults=$output

    check "$(sed -E 's/^#([a-z[])/\1/; /^user/d' "$ROOT/daemon/memrecorderd.conf")"
    assert_line --partial 'target search: '
    assert_equal "$(head -n 3 <<<"$output")" "$(head -n 3 <<<"$defaults")"
}

@test "--check says what would be done, with the defaults of a [daemon] that comes last" {
    printf '[rule pool]\ncategory = heap\nsize = 1M\n' >rules.ini
    check '[target api]' 'name = java .*api\.jar  ; ours' 'user = root' 'trim_every = 5m' \
        'disclaim = class_segments, jit_data' 'disclaim_every = 30s' 'disclaim_gentle = yes' \
        '[target db]' 'pidfile = db.pid' 'interval = 1s' 'children = no' 'record = no' \
        'rules = off' 'disclaim = off' 'disclaim_every = 1s' \
        '[daemon]' 'listen = off' 'textfile = m.prom' 'state_dir = state/' 'keep_size = 16M' \
        'interval = 10s' 'detail = rollup' 'rules = rules.ini' 'cpu_budget = 0.5%'
    assert_output - <<EOF
metrics: $(pwd -P)/m.prom
recordings: $(pwd -P)/state, up to 16.0 MiB and 7 days, in segments of 2.0 MiB or 1h00m
CPU budget: 0.5% of a core
target api: command lines that match 'java .*api\\.jar', of uid 0, with children
  sample every 10 s, detail rollup, 1 rule, recorded
  disclaim jit_data, class_segments, every 30 s, up to 128.0 MiB a second, stalls of up to 1%, pauses of up to 1.5 s, gently
  trim every 5m00s
target db: the process in '$(pwd -P)/db.pid', without children
  sample every 1 s, detail rollup, not recorded
EOF
}

@test "an address is loopback unless it says otherwise" {
    local pair
    for pair in 9000=127.0.0.1:9000 0=127.0.0.1:0 LocalHost:1=127.0.0.1:1 '[::1]:2=[::1]:2' \
        '::1=[::1]:9747' 0.0.0.0=0.0.0.0:9747; do
        check '[daemon]' "listen = ${pair%=*}"
        assert_line "metrics: http://${pair#*=}/metrics"
    done
    refused '2: listen: .*0.0.0.0:9747 for every interface' '[daemon]' 'listen = :9747'
    refused '2: listen: .*has no IP address' '[daemon]' 'listen = metrics-host:80'
    refused '2: listen: .*not a port' '[daemon]' 'listen = 65536'
}

@test "a file as people save it reads like a clean one" {
    check '[daemon]' 'detail = light' '[target a]' 'name = x' 'disclaim_every = 1m'
    local clean=$output
    check "$(printf '%s\r\n' $'\xef\xbb\xbf[DAEMON]' ' Detail: Light' \
        '[ Target "a" ] # ours' $'\tNAME = "x"' 'Disclaim-Every=60 S')"
    assert_output "$clean"
}

@test "a value is never cut: not when it is long, nor at a comment sign in quotes" {
    local long
    long=$(printf 'x%03000dy' 0)
    check '[target a]' "name = $long" '[target b]' 'name = "a ;b #c" ; "why"' \
        '[target c]' 'name = a;b#c ; why' '[target d]' "name = 'it's #1'"
    assert_line --partial "'$long'"
    assert_line --partial "'a ;b #c',"
    assert_line --partial "'a;b#c',"
    assert_line --partial "'it's #1',"
    refused '2: the line is longer than' '[target a]' "name = $long$long"
}

@test "a mistake is refused with its line, its cause and the nearest name" {
    local a=$'[target a]\nname = x'
    refused "3: .*did you mean 'interval'" "$a" 'intervall = 5s'
    refused "1: .*did you mean 'target'" '[targte a]'
    refused "2: 'listen' belongs in \[daemon\]" '[target a]' 'listen = off'
    refused "2: 'disclaim' belongs in \[target\]" '[daemon]' 'disclaim = auto'
    refused "3: detail: .*did you mean 'full'" "$a" 'detail = ful'
    refused "3: disclaim: .*did you mean 'jit_data'" "$a" 'disclaim = heap, jitdata'
    refused '3: interval: .*not a duration' "$a" 'interval = often'
    refused '3: trim_every: .*not between' "$a" 'trim_every = 1ms'
    refused '3: user: there is no user' "$a" 'user = no-such-user'
    refused '3: pidfile: .*only one of' "$a" 'pidfile = /p'
    refused "3: the target 'a' is given twice" "$a" '[target A]'
    refused '1: .*add disclaim = auto' "$a" 'disclaim_rate = 1M'
    refused '1: .*needs a name, a pidfile or a cgroup' '[target a]' '[daemon]'
    refused '2: name: .*not a regular expression' '[target a]' 'name = (x'
    refused '2: name: .*too many' '[target a]' 'name = x)'
    refused '2: name: .*back-reference' '[target a]' 'name = (x)\1'
    refused '2: .*given twice' '[daemon]' '[daemon]'
    refused '2: rules: cannot open .*absent.ini' '[daemon]' 'rules = absent.ini'
    refused '2: state_dir: .*not expanded' '[daemon]' 'state_dir = ~/state'
    refused '2: cpu_budget: .*above zero' '[daemon]' 'cpu_budget = 0%'
    refused '1: keep_size .*twice segment_size' '[daemon]' 'keep_size = 1M' 'segment_size = 1M'
    refused ' has no \[daemon\] or' </dev/null
}

@test "targets' names are plain, and their number is limited" {
    local name
    for name in .. a/b 'a b' 'a"b' -a é "$(printf '%065d' 0)"; do
        refused '1: .*cannot name a target' "[target $name]" 'name = x'
    done
    refused '1: the target has no name' '[target]' 'name = x'
    check "$(printf '[target t%d]\nname = x\n' {1..1024})"
    printf '[target t%d]\nname = x\n' {1..1025} | refused '2049: more than 1024 targets'
}

@test "a target is found by a later exec, a pidfile or a cgroup, and a bad pidfile is logged" {
    mkdir -p group/below
    touch group/cgroup.procs
    mkfifo fifo.pid
    daemon_config 'interval = 100ms' <<EOF
[target named]
name = ^actor name=$(tag late)
[target filed]
pidfile = service.pid
[target grouped]
cgroup = $SCRATCH/group
[target odd]
pidfile = fifo.pid
EOF
    start_subject actor ready wait exec actor "name=$(tag late)" fork=2 stay
    printf '%d\r\n' "$SUBJECT" >service.pid
    echo "$SUBJECT" >group/below/cgroup.procs
    start_daemon
    await_metric 'processes filed' '== 1'
    await_metric 'processes grouped' '== 1'
    await_log 'odd.*fifo.pid: it is not a regular file'
    assert_metric 'target_up named' '== 0'

    advance
    await_metric 'processes named' '== 3'
    stop_daemon
    assert_equal "$(grep -c 'not a regular file' "$DAEMON_LOG")" 1
}

@test "the shell that started the daemon is no match" {
    daemon_config 'interval = 100ms' <<<"[target a]"$'\n'"name = $(tag a)"
    start_subject actor "name=$(tag a)" ready stay
    start_daemon sh -c '"$@"; :' "$(tag a)"
    await_metric 'processes a' '== 1'
    kill "$SUBJECT"
    await_metric 'target_up a' '== 0'
}

# sleep is restarted with the same pid, and then has a pidfile that was written for another.
reuse_a_pid() {
    sleep 600 &
    local pid=$!
    echo "$pid" >service.pid
    memrecorderd --config daemon.conf 2>log &
    wait_until grep -qs '^memrecorder_target_up{target="a"} 1' metrics.prom
    kill "$pid"
    wait "$pid" || :
    echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
    sleep 601 &
    (($! == pid))
    wait_until grep -q "stale: process $pid is younger" log
}

@test "a pidfile does not pass to the next process with its pid" {
    need_namespaces
    daemon_config 'listen = off' 'textfile = metrics.prom' <<<$'[target a]\npidfile = service.pid'
    in_namespaces reuse_a_pid
}

# Bit 62 of an entry in pagemap. Field 49 of stat is where the arguments end.
arguments_are_swapped() {
    local page=$(($(cut -d ' ' -f 49 "/proc/$1/stat") / $(getconf PAGESIZE)))
    (($(dd if="/proc/$1/pagemap" bs=8 skip=$page count=1 status=none | od -An -t d8) >> 62 & 1))
}

# In a pid namespace, and without ps, which would read the command line itself.
run_while_swapped() {
    # The long argument keeps the last ones off the page of the stack in use.
    actor "name=$(printf %0100000d 0)" ready stay >facts &
    local sleeper=$! DAEMON_LOG=log
    wait_until grep -q ready facts
    actor name=wanted stay &
    memrecorderd --config daemon.conf 2>log &
    wait_until logged 'serving metrics'
    find_metrics
    wait_until metric_is 'processes a' '== 1'

    memrecorder disclaim --pid "$sleeper" --category thread_stacks
    arguments_are_swapped "$sleeper"
    kill -STOP "$sleeper"
    kill -CONT "$sleeper"
    # A second match shows that a scan has passed.
    actor name=wanted stay &
    wait_until metric_is 'processes a' '== 2'
    arguments_are_swapped "$sleeper"
}

# bats test_tags=alone
@test "a command line in swap stays there, though its process runs" {
    need curl
    need_namespaces
    need_page_out
    need_swap 16
    daemon_config 'interval = 100ms' <<<$'[target a]\nname = ^actor name=wanted'
    in_namespaces run_while_swapped
}
