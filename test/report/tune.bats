#!/usr/bin/env bats
# tune on a program with too many arenas. The load's score is made up, so that no test depends on time.

load ../helpers

setup() {
    common_setup
    need_memory_access
    # shellcheck disable=SC2016 # the command's shell expands it
    SERVER='echo "${MALLOC_ARENA_MAX-none}" >arenas; WAIT=1 exec arena_jobs 8 8 8 >out'
}

# tune 'PATTERN) COMMAND;;...' OPTION...: the load does that for a value of MALLOC_ARENA_MAX, and
# otherwise scores 100. Each run adds that value to the file "runs".
tune() {
    memrecorder tune --runs 2 --json tune.json --interval 50ms --prepare ': >out' --ready 'grep -q ready out' \
        --load "cat arenas >>runs; sleep 0.2; case \$(cat arenas) in $1 *) echo score 100;; esac" \
        --score 'score ([0-9.]+)' "${@:2}" "$SERVER" >tune.txt 2>progress
}

start_server_with() {
    SERVER="$1; $SERVER"
}

result_of() {
    echo ".candidates[] | select(.environment == {MALLOC_ARENA_MAX: \"$1\"})"
}

@test "the smallest candidate is confirmed on fresh runs, and saves what was predicted" {
    tune ''
    assert_json tune.json '.complete and .metric == "load:rss.p50"' \
        '.recommended | .environment == {MALLOC_ARENA_MAX: "1"} and .score_interval == [0, 0]' \
        "$(result_of 1) | .result == \"confirmed\" and .runs == 2 and .confirmation.runs >= 2" \
        "$(result_of 2) | .result == \"not_confirmed\" and .memory_change < -0.6" \
        '[.candidates[] | select(.environment.GLIBC_TUNABLES).result] == ["no_saving"]'
    assert_near tune.json .recommended.saves_bytes \
        "$(json tune.json '.recommended | .base_memory_bytes - .memory_bytes')" 25%
    assert_equal "$(grep -cx 1 runs)" "$(json tune.json '2 + .recommended.runs')"
    assert_equal "$(tail -n 1 tune.txt)" '    MALLOC_ARENA_MAX=1'
    grep -qE '^ +[0-9.]+ MiB .* B$' tune.txt
    (($(tail -n +2 tune.txt | wc -L) <= 80))
}

@test "one that is too slow is passed over, unless the limit allows it" {
    tune '1) echo score 90;;'
    assert_json tune.json '.recommended.environment == {MALLOC_ARENA_MAX: "2"}' \
        "$(result_of 1) | .result == \"too_slow\" and (.score_change + 0.1 | fabs) < 1e-9"
    grep -qE '^B .* -10.0% \(-10 to -10\) +too slow$' tune.txt
    tune '1) echo score 90;;' --max-slowdown 11%
    assert_json tune.json '.recommended.environment == {MALLOC_ARENA_MAX: "1"}'
}

@test "one that was only lucky at first is not recommended" {
    # shellcheck disable=SC2016 # the load's shell expands it
    tune '1) [ "$(grep -cx 1 runs)" -le 2 ] && echo score 100 || echo score 80;;'
    assert_json tune.json '.recommended.environment == {MALLOC_ARENA_MAX: "2"}' \
        "$(result_of 1) | .result == \"too_slow\" and .score_change == 0"
}

@test "noise that hides the slowdown gives no recommendation, and says so" {
    # shellcheck disable=SC2016 # the load's shell expands it
    tune '[12]) echo score $((70 + $(grep -cx "$(cat arenas)" runs) % 2 * 60));;' --max-runs 2
    assert_json tune.json '.recommended == null' "$(result_of 1) | .result == \"unsettled\""
    grep -q '^No recommendation: the runs vary too much' tune.txt

    # Ratios of 1.3 and 0.7 give an interval from a 51st of their mean to 51 times as much.
    grep -qE '^B again .* -4.6% \(-98 to >999\) +not settled$' tune.txt
    (($(tail -n +2 tune.txt | wc -L) <= 80))
}

@test "one that fails requests or its load is out at once" {
    tune '1) echo "  Non-2xx or 3xx responses: 3"; echo score 200;; 2) exit 7;;'
    assert_json tune.json '.recommended == null' \
        "$(result_of 1) | .result == \"failed\" and (.failure | test(\"Non-2xx\"))" \
        "$(result_of 2) | .failure == \"the load failed with status 7\" and .memory_change == null"
    assert_equal "$(grep -cx '[12]' runs)" 2
}

@test "one that crashes is out, and so is one over a budget" {
    start_server_with "[ \"\${MALLOC_ARENA_MAX-}\" != 1 ] || kill -SEGV \$\$"
    tune '' --max load:rss.p50=12M
    assert_json tune.json '.recommended == null' \
        "$(result_of 1) | .failure == \"the command was killed by signal 11\"" \
        "$(result_of 2) | .failure | test(\"budget\")"
}

@test "only the command gets the variables, after what they already held" {
    export GLIBC_TUNABLES=glibc.malloc.tcache_count=7
    start_server_with "echo \"\$GLIBC_TUNABLES\" >>tunables"
    # shellcheck disable=SC2016 # the load's shell expands it
    tune '?*) [ -z "${MALLOC_ARENA_MAX-}" ] && echo score 100;;'
    assert_json tune.json 'all(.candidates[]; .result != "failed")'
    grep -qx 'glibc.malloc.tcache_count=7:glibc.malloc.mmap_threshold=65536' tunables
}

@test "a lean program is run once, and gets no recommendation" {
    memrecorder tune --json tune.json 'echo run >>runs; exec actor anon=32M sleep=200' >tune.txt
    assert_json tune.json '.findings == [] and .candidates == [] and .recommended == null' '.throughput == "run_time"'
    assert_equal "$(cat runs)" run
    grep -q '^No recommendation: nothing stands out' tune.txt
}

@test "a command that fails as it is ends the tuning, with its status and its output" {
    run -7 memrecorder tune --json tune.json 'echo broken; exit 7'
    assert_output --partial broken
    [[ ! -e tune.json ]]
}

@test "Ctrl-C keeps what was measured, and recommends nothing" {
    background memrecorder tune --json tune.json --interval 50ms --prepare ': >out' --ready 'grep -q ready out' \
        --load 'cat arenas >>runs; sleep 0.2' --runs 1000 "$SERVER" >tune.txt 2>progress
    wait_until grep -q '^Run 2 ' progress
    kill -INT "$STARTED"
    wait "$STARTED" || (($? == 130))
    assert_json tune.json '.complete == false and .recommended == null' '.candidates[0].runs >= 1'
    assert_warning tune.json no_score
}

@test "wrong usage names its cause" {
    run memrecorder tune
    assert_error 2 'nothing to run'
    run memrecorder tune a b
    assert_error 2 'one command'
    run memrecorder tune --max-slowdown 0.02 true
    assert_error 2 'not a percentage'
    run memrecorder tune --metric score true
    assert_error 2 'not a size'
    run memrecorder tune --duration 1s --max-slowdown 1% true
    assert_error 2 'needs --load and --score'
    run memrecorder tune --detail light true
    assert_error 2 'no findings'
    run memrecorder tune --load true --load-errors '(' true
    assert_error 2 'not a regular expression'
}

@test "--load-errors fails a recording only if it is given" {
    memrecorder --load 'echo Socket errors: 3' -- actor stay 2>/dev/null >&2
    run memrecorder --load 'echo Socket errors: 3' --load-errors 'errors: \d' -- actor stay
    assert_failure 3
    assert_output --partial "the load printed 'Socket errors: 3'"
}
