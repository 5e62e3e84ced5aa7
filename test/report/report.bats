#!/usr/bin/env bats
# Recordings, and what `memrecorder report` makes of them.

load ../helpers
load ../recorder

# record OPTION...: a command that grows, forks and shrinks, into run.jsonl, live.json and live.txt.
record() {
    local seen='.footprint.rss.last_bytes'
    [[ $* == *light ]] || seen=.footprint.pss.last_bytes
    rm -f run.jsonl
    launch --interval 20ms --cpu-budget 100% "$@" -- \
        actor shared=16M ready wait fork=1 large=8M wait free wait
    await_report "$seen > 16 * MiB"
    advance
    await_report "$seen > 24 * MiB"
    advance
    await_report "$seen < 16 * MiB"
    advance
    await_exit 0
    mv report.json live.json
    grep -vE '^(shared|ready|child|large) [0-9a-f-]+$' "$FACTS" >live.txt
}

setup_file() {
    common_setup_file
    record
}

setup() {
    common_setup
    cp "$SHARED"/{run.jsonl,live.json,live.txt} .
}

# Turns series.csv into series.json: an object a row, with null for an empty cell.
read_csv() {
    gojq -Rs 'rtrimstr("\n") | split("\n") | map(rtrimstr("\r") | split(",")) | .[0] as $keys | .[1:]
        | map(if length != ($keys | length) then error("ragged row") else . end
            | [$keys, map(if . == "" then null else tonumber? // . end)] | transpose
            | map({key: .[0], value: .[1]}) | from_entries)' series.csv >series.json
}

@test "a recording is JSON Lines with its schema first" {
    assert_equal "$(head -n 1 run.jsonl | gojq -r .schema)" memrecorder.recording/1
    assert_equal "$(gojq -c . run.jsonl | wc -l)" "$(wc -l <run.jsonl)"
}

@test "the replayed report equals the live one, at every --detail" {
    local detail
    for detail in auto full rollup light; do
        record --detail "$detail"
        assert_json live.json '.footprint.rss.peak_bytes > 16 * MiB'
        memrecorder report run.jsonl --format json >replayed.json
        diff live.json replayed.json
        memrecorder report run.jsonl >replayed.txt
        diff live.txt replayed.txt
    done
}

@test "a failed command's recording replays with its outcome" {
    run -7 memrecorder -o run.jsonl --json live.json -- actor sleep=50 exit=7
    run memrecorder report run.jsonl --json replayed.json
    diff live.json replayed.json
}

@test "-o and --json write to files what would go to standard output" {
    run -0 memrecorder report run.jsonl --format json -o by-format.json
    refute_output
    memrecorder report - --json - <run.jsonl >by-json.json
    diff live.json by-format.json
    diff live.json by-json.json
}

@test "CSV has a row for each sample, and they give the report's figures" {
    memrecorder report run.jsonl --format csv >series.csv
    assert_regex "$(head -n 1 series.csv)" \
        '^seconds,sample,rss_bytes,pss_bytes,uss_bytes,swap_bytes,anon_swap_bytes,heap_rss_bytes,'
    read_csv
    local kind
    for kind in light heavy reused; do
        assert_near series.json "map(select(.sample == \"$kind\")) | length" \
            "$(json live.json ".recorder.${kind}_samples")" 0
    done
    assert_json series.json 'map(.seconds) | . == sort' \
        'map(select(.sample == "light")) | all(.rss_bytes > 0 and .pss_bytes == null and
            .shared_memory_rss_bytes == null)' \
        'map(select(.sample == "heavy")) | length > 0 and all(.pss_bytes > 0 and .rss_bytes ==
            (to_entries | map(select(.key | endswith("_rss_bytes")).value) | add))' \
        'map(.shared_memory_rss_bytes) | max == 16 * MiB'
    # The first and the last sample are extended to the ends of the run.
    assert_near series.json "map(select(.sample == \"light\"))
        | [(first | .seconds = 0), .[], (last | .seconds = $(json live.json .duration_seconds))]
        | [.[:-1], .[1:]] | transpose
        | map((.[1].seconds - .[0].seconds) * (.[0].rss_bytes + .[1].rss_bytes) / 2) | add" \
        "$(json live.json .footprint.rss.auc_byte_seconds)" 0.01%
}

@test "a recording cut anywhere after its first line replays as incomplete" {
    local size first cut
    size=$(wc -c <run.jsonl)
    first=$(head -n 1 run.jsonl | wc -c)
    for cut in "$first" $((first + 3)) $((size / 3)) $((size / 2)) $((size - 5)); do
        head -c "$cut" run.jsonl >cut.jsonl
        run -0 memrecorder report cut.jsonl --json report.json
        assert_json report.json '.complete == false'
        assert_warning report.json cut_off
    done
}

@test "a recording that went through Windows reads the same" {
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' run.jsonl; } >windows.jsonl
    memrecorder report windows.jsonl --format json | diff live.json -
}

@test "a damaged line is named" {
    sed '3s/.*/{"broken/' run.jsonl >damaged.jsonl
    run memrecorder report damaged.jsonl
    assert_error 2 'damaged.jsonl:3: '
}

@test "a file that is no recording is refused" {
    : >empty
    echo '{"schema": "memrecorder.recording/99"}' >newer
    head -c 100000 /dev/zero | tr '\0' '[' >nested
    local file
    for file in empty newer nested live.json live.txt "$BUILD/memrecorder" /dev/zero; do
        run memrecorder report "$file"
        assert_error 2 "${file##*/}:[12]: "
    done
    run memrecorder report absent
    assert_error 2 'absent.*No such file'
}

@test "a report never overwrites its own recording" {
    cp run.jsonl before
    run memrecorder report run.jsonl -o ./run.jsonl
    assert_error 2 run.jsonl
    cmp before run.jsonl
}

@test "a report that cannot be written is status 3" {
    local format
    for format in text json csv; do
        run sh -c "memrecorder report run.jsonl --format $format >/dev/full"
        assert_error 3 'No space left'
    done
}

@test "CSV's rows wait on disk under TMPDIR, and leave nothing there" {
    mkdir spool
    mkfifo input
    background env TMPDIR="$SCRATCH/spool" memrecorder report input -o series.csv
    wait_until sh -c "ls -l /proc/$STARTED/fd | grep -q '/spool/.*deleted'"
    cat run.jsonl >input
    wait "$STARTED"
    memrecorder report run.jsonl --format csv | cmp series.csv -
    rmdir spool
}
