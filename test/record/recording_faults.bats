#!/usr/bin/env bats
# What is left of a recording when the recorder is killed, and files from a newer release.

load ../helpers

KILLS=${MEMRECORDER_TEST_KILLS:-60}

# kill_recorder MICROSECONDS FROM: that long after its `start`, after its `file` has appeared, or
# after its first `walk` is in that file.
# Meanwhile the command forks, execs, maps and unmaps. Nothing here forks but the recorder, since
# that would take longer than its start-up.
kill_recorder() {
    local delay recorder deadline=$((SECONDS + PATIENCE_SECONDS))
    printf -v delay '0.%06d' "$1"
    setsid memrecorder --interval 10ms --cpu-budget 100% --track=detail --ready true -o run.jsonl \
        -- actor large=2M sleep=10 fork=2 sleep=10 child anon=4M sleep=10 free \
        exec actor small=1M sleep=10 churn=1M >/dev/null 2>&1 3>&- &
    recorder=$!
    # shellcheck disable=SC2034 # teardown ends it
    SESSIONS=("$recorder")
    while [[ $2 == file && ! -e run.jsonl ]] && ((SECONDS < deadline)); do
        read -r -t 0.0002 <&4 || :
    done
    [[ $2 != walk ]] || wait_until grep -qs '"categories"' run.jsonl
    read -r -t "$delay" <&4 || :
    {
        kill -KILL "$recorder"
        wait "$recorder" || (($? == 137))
        kill -KILL -- "-$recorder" || :
    } 2>/dev/null
}

@test "a recorder that is killed at any moment leaves a recording that replays" {
    local seed=${MEMRECORDER_TEST_SEED:-1} i from delay
    echo "# MEMRECORDER_TEST_SEED=$seed" >&3
    RANDOM=$seed
    mkfifo silence
    exec 4<>silence
    for ((i = 0; i < KILLS; i++)); do
        # A quarter fall within start-up, and the rest are spread from 0.1 to 130 ms after it.
        from=file delay=$(((1 + RANDOM % 1024) << (RANDOM % 8)))
        ((i % 4 > 0)) || from=start delay=$((1 + RANDOM % 8000))
        ((i != 1)) || from=walk
        kill_recorder "$delay" "$from"
        if [[ $from != start || -e run.jsonl ]]; then
            memrecorder report run.jsonl --format json >>reports.json ||
                fail "killed $delay us after its $from, it left: $(cat run.jsonl)"
            rm run.jsonl
        fi
    done
    gojq -s . reports.json >all.json
    assert_json all.json "length >= $KILLS * 3 / 4" 'any(.categories != null)' \
        'all(.complete == false and any(.warnings[]; .code == "cut_off"))'
}

@test "a recording replaces the one before it only when it has its header" {
    memrecorder -o run.jsonl -- true 2>/dev/null
    cp run.jsonl before
    run bash -c 'trap "" XFSZ; ulimit -f 0; exec memrecorder -o run.jsonl -- true'
    assert_error 3 'run.jsonl.*too large'
    cmp before run.jsonl
    assert_equal "$(ls -A)" $'before\nrun.jsonl'
}

record_into_mounted_file() {
    mount --bind outside run.jsonl
    memrecorder -o run.jsonl --json live.json -- actor sleep=50 2>/dev/null
}

@test "a recording can go into a file that is mounted, and so cannot be replaced" {
    need_namespaces
    echo old | tee outside >run.jsonl
    in_namespaces record_into_mounted_file
    memrecorder report outside --format json | diff live.json -
    assert_equal "$(find . -name '.?*')" ''
}

@test "a recording or a segment in a newer format is refused by name, wherever one is taken" {
    memrecorder --track -o run.jsonl -- actor sleep=50 2>/dev/null
    mkdir -p folder target/000001-20270101T000000Z
    echo '{"schema":"memrecorder.recording/2"}' |
        tee newer.jsonl folder/a.jsonl >target/000001-20270101T000000Z/000001.jsonl
    cp run.jsonl folder
    local input name='memrecorder.recording/2.*newer memrecorder'
    for input in newer.jsonl target target/*; do
        run memrecorder report "$input"
        assert_error 2 "$name"
    done
    for input in newer.jsonl target target/* folder; do
        run memrecorder compare run.jsonl "$input"
        assert_error 2 "$name"
    done
    run memrecorder report run.jsonl --baseline newer.jsonl
    assert_error 2 "$name"
}

@test "a saved report or bench file in a newer format is refused by name" {
    memrecorder --json report.json -- actor sleep=50 2>/dev/null
    mkdir folder
    cp report.json folder
    local kind
    for kind in report bench; do
        gojq ".schema = \"memrecorder.$kind/2\"" report.json >folder/newer.json
        run memrecorder report folder/newer.json --format markdown
        assert_error 2 "newer.json.*memrecorder.$kind/2.*newer memrecorder"
        run memrecorder compare report.json folder
        assert_error 2 "newer.json.*memrecorder.$kind/2.*newer memrecorder"
    done
}
