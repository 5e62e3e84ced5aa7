#!/usr/bin/env bats
# memrecorder bench: the order of its runs, what it keeps, and how it ends.

load ../helpers

IDLE='actor plain=8M ready stay'

@test "one command gives a whole report a run, and leaves out the warm-up runs" {
    run -0 memrecorder bench --runs 3 --warmup 2 --prepare 'echo >>prepared' --json bench.json \
        'actor plain=32M'
    assert_line 'Benchmark 1: actor plain=32M'
    assert_line --regexp '^  rss.peak +3[0-9.]+ MiB'
    assert_equal "$(wc -l <prepared)" 5
    assert_json bench.json '.schema == "memrecorder.bench/1" and .complete and .warmup_runs == 2' \
        '.runs | length == 3 and (map(.target.pid) | unique | length == 3)' \
        'all(.runs[]; .schema == "memrecorder.report/1" and .outcome == "ok")' \
        'all(.runs[]; .target.command == ["actor", "plain=32M"] and (.processes | length == 1))' \
        '(.summary[] | select(.name == "rss.peak").max) == ([.runs[].footprint.rss.peak_bytes] | max)'
    run -0 memrecorder compare bench.json bench.json
}

@test "two commands take turns, between the setup and the cleanup" {
    run memrecorder bench -r 2 -w 1 -s 'printf "<" >>order' -c 'printf ">" >>order' \
        -p 'printf 1 >>order' -p 'printf 2 >>order' 'printf a >>order' 'printf b >>order'
    assert_equal "$(cat order)" '<1a2b1a2b1a2b>'
}

@test "a second command that needs more memory fails, and both sides can be kept" {
    run -1 --separate-stderr memrecorder bench -r 4 --metric rss.peak --json - -n old -n 'new one' \
        --save-base base.json --save-new new.json 'actor plain=8M' 'actor plain=64M'
    echo "$output" >result.json
    assert_json result.json '.schema == "memrecorder.compare/1" and .verdict == "regressed"'
    assert_json new.json '.name == "new one" and (.runs | length == 4)'
    run -1 memrecorder compare --metric rss.peak base.json new.json
}

@test "a command means what it does to sh, and no shell is counted beside one program" {
    # The peak at exit may be inherited from the recorder, so this is more than a sanitized one holds.
    export SIZE=64M
    # shellcheck disable=SC2016 # for the command's shell
    for command in 'actor plain=$SIZE' 'A="b c" actor "plain=64M"'; do
        run -0 memrecorder bench -r 1 --json bench.json "$command"
        assert_json bench.json '.runs[0] | .processes_seen == 1 and
            .footprint.rss.peak_bytes > 64 * MiB'
    done
    run -0 memrecorder bench -r 1 --show-output "A='b c' printenv A"
    assert_line 'b c'
    run -0 memrecorder bench -r 1 --show-output 'echo abc | tr b x'
    assert_line axc
}

@test "the words after -- are one command, unless they are quoted commands or two programs" {
    printf '#!/bin/sh\nprintf "<%%s>" "$@" >>said\n' >job.sh
    chmod +x job.sh
    run -0 memrecorder bench -r 1 --json bench.json -- bash job.sh
    assert_json bench.json '.command == "bash job.sh"' '.runs[0].target.command == ["bash", "job.sh"]'
    run -0 memrecorder bench -r 1 --json bench.json -- /bin/sh ./job.sh
    assert_json bench.json '.command == "/bin/sh ./job.sh"'

    rm said
    run -0 memrecorder bench -r 1 --json bench.json -- ./job.sh --runs "it's *" ''
    run -0 memrecorder bench -r 1 "$(json bench.json .command)"
    assert_equal "$(cat said)" "<--runs><it's *><><--runs><it's *><>"

    cp job.sh other.sh
    run memrecorder bench -r 1 -- ./job.sh ./other.sh
    assert_line 'Benchmark 2: ./other.sh'
    run memrecorder bench -r 1 -- 'sh job.sh' true
    assert_line 'Benchmark 2: true'
    run memrecorder bench -r 1 --save-new new.json -- true echo
    assert_json new.json '.command == "echo"'
    run -0 memrecorder bench -r 1 --show-output -- 'echo abc | tr b x'
    assert_line axc
}

@test "a child that may not be read makes a gate or a budget exit 3, and its warning is shown" {
    ((EUID != 0)) || use_nobody
    local hidden='actor child exec actor undumpable anon=64M ready stay >said'
    local bench=("${AS_NOBODY[@]}" memrecorder bench -r 1 --prepare 'rm -f said'
        --ready 'grep -qs ready said' --load 'memrecorder mark seen')
    run -3 "${bench[@]}" "${hidden/undumpable/}" "$hidden" --json out.json
    refute_output --partial improved
    assert_warning out.json not_measured
    assert_warning out.json not_permitted
    run -3 "${bench[@]}" --max anon_swap.peak=10M "$hidden"
    assert_output --partial 'not measured in 1 of 1 runs'
}

@test "a failed run ends the benchmark with its status and its output, and is kept" {
    # shellcheck disable=SC2016 # for the command's shell
    local command='echo $((6 * 7)); echo >>count; test $(wc -l <count) -lt 2 || exit 7'
    run memrecorder bench -r 5 --json bench.json "$command"
    assert_error 7 'Run 2 of 5.*failed with status 7'
    assert_equal "$(grep -cx 42 <<<"$output")" 1
    assert_json bench.json '.complete == false' '[.runs[].outcome] == ["ok", "command_failed"]'

    run -0 memrecorder bench -r 2 --ignore-failure --json bench.json 'exit 7'
    assert_warning bench.json failure_ignored
    run -1 memrecorder bench -r 2 --ignore-failure --max rss.peak=1G 'exit 7'
    run -127 memrecorder bench no-such-program
    assert_output --partial 'command not found'
}

@test "every run is held to the budgets, and all are made" {
    run -1 memrecorder bench -r 2 --max rss.peak=16M --json bench.json 'actor plain=32M'
    assert_output --partial 'not met in 2 of 2 runs'
    assert_json bench.json '[.runs[].outcome] == ["over_budget", "over_budget"]'
    run -0 memrecorder bench -r 2 --max rss.peak=1G 'actor plain=32M'
}

@test "an interruption keeps the finished runs, ends the one under way, and cleans up" {
    local status=0
    background memrecorder bench -r 9 -c 'touch cleaned' --json bench.json \
        "echo >>count; test \$(wc -l <count) -lt 3 || { echo \$\$ >pid; exec $IDLE; }" >log 2>&1
    wait_until test -s pid
    kill -INT "$STARTED"
    wait "$STARTED" || status=$?
    assert_equal "$status" 130
    assert_json bench.json '.complete == false' '[.runs[].outcome] == ["ok", "ok"]'
    assert_warning bench.json interrupted
    assert has_ended "$(cat pid)"
    assert [ -e cleaned ]
}

@test "a terminal gets a progress bar, and Ctrl-C there keeps the finished runs" {
    need tmux
    local tmux=(tmux -S "$SCRATCH/tmux" -f /dev/null)
    shows() { "${tmux[@]}" capture-pane -p | grep -qE "$1"; }
    echo "echo >>count; test \$(wc -l <count) -lt 3 || exec $IDLE" >subject.sh
    background "${tmux[@]}" -D
    wait_until test -S tmux
    "${tmux[@]}" new-session -d -x 80 -y 24 memrecorder bench -r 4 --json bench.json 'sh subject.sh'
    wait_until shows '^Run 3 of 4 .* 50%  ETA'
    "${tmux[@]}" send-keys C-c
    wait_until test -s bench.json
    assert_json bench.json '.runs | length == 2'
}

@test "wrong usage is refused before anything runs" {
    run memrecorder bench
    assert_error 2 'nothing to run'
    run memrecorder bench touch ran too
    assert_error 2 'each in quotes'
    run memrecorder bench --runs 0 'touch ran'
    assert_error 2 'from 1 to'
    run memrecorder bench --threshold 5% 'touch ran'
    assert_error 2 'needs two commands'
    run memrecorder bench --json missing/bench.json 'touch ran'
    assert_error 3 missing
    assert [ ! -e ran ]
}
