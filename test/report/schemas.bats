#!/usr/bin/env bats
# Real output against schemas/. Those are open, so the tests derive a strict form, in which an
# object has no fields but the listed ones, and a name is one of its `examples`.

# bats file_tags=slow

load ../helpers
load ../recorder
load ../hotspot
load ../daemon
load ../cgroups

setup_file() {
    local schema
    # Debian's module is not seen by another Python that comes first on PATH.
    for PYTHON in /usr/bin/python3 python3 ''; do
        "$PYTHON" -c 'from jsonschema import Draft202012Validator' 2>/dev/null && break
    done
    export PYTHON OPEN=$BATS_FILE_TMPDIR/open STRICT=$BATS_FILE_TMPDIR/strict
    mkdir "$OPEN" "$STRICT"
    cp "$ROOT"/schemas/*.schema.json "$OPEN"
    # A whole recording, as a list of its lines.
    gojq '"recording.schema.json" as $line | {"$schema": .["$schema"], minItems: 1,
        prefixItems: [{"$ref": $line, required: ["schema"]}],
        items: {"$ref": $line, required: ["type"]}}' \
        "$OPEN/recording.schema.json" >"$OPEN/lines.schema.json"
    for schema in "$OPEN"/*; do
        gojq 'walk(if type != "object" then .
            elif .examples then .enum = .examples
            elif (.additionalProperties | type == "object" and has("then")) then .additionalProperties |= .then
            elif .properties and .type and (.allOf | not) then .additionalProperties = false
            else . end)' "$schema" >"$STRICT/${schema##*/}"
    done
}

setup() {
    common_setup
    [[ -n $PYTHON ]] || skip "needs python3-jsonschema"
}

# validate FOLDER KIND: FILE... [KIND: FILE...]...
validate() {
    "$PYTHON" -W ignore "$ROOT/test/validate_json.py" "$@"
}

# assert_valid KIND: FILE... [KIND: FILE...]...
assert_valid() {
    validate "$STRICT" "$@" || fail "not valid by the strict schemas: $*"
}

assert_valid_run() {
    assert_valid report: report.json lines: run.jsonl "$@"
}

# assert_events TYPE...: the recording has each.
assert_events() {
    local type
    for type; do
        grep -q "^{\"type\":\"$type\"" run.jsonl || fail "no $type in the recording" || return
    done
}

# make_variants FILE FILTER...: a changed copy for each filter, with their names in $VARIANTS.
make_variants() {
    local filter
    VARIANTS=()
    for filter in "${@:2}"; do
        VARIANTS+=("variant.${#VARIANTS[@]}")
        gojq -c "$filter" "$1" >"${VARIANTS[-1]}"
    done
}

# assert_faults FOLDER KIND PLACE...: the variants fail, at these places and no others.
assert_faults() {
    run -1 validate "$1" "$2:" "${VARIANTS[@]}"
    assert_equal "$(uniq <<<"$output" | cut -d : -f 1 | xargs)" "${*:3}"
}

record() {
    memrecorder --interval 50ms -o run.jsonl --json report.json "$@" >/dev/null 2>summary.txt
}

start_tracked() {
    need_memory_access
    cp "$BUILD/libmemrecorder-track.so" .
    start_subject env "LD_PRELOAD=$SCRATCH/libmemrecorder-track.so" MEMRECORDER_TRACK_THREAD=1 "$@"
}

@test "each kind of result in the code has a valid schema, and each field is in a manual" {
    local kind
    need mandoc
    grep -rhoP '"memrecorder\.\K[a-z]+(?=/)' "$ROOT"/{lib,cli,daemon} | sort -u >kinds
    (($(wc -l <kinds) >= 9))
    while read -r kind; do
        grep -qF "\"const\": \"memrecorder.$kind/1\"" "$ROOT/schemas/$kind.schema.json"
    done <kinds
    assert_valid schema: "$OPEN"/*
    mandoc -Tascii "$ROOT"/man/memrecorder-{json,recording}.5 | sed 's/.\x08//g' >manual
    jq -r '.. | .properties? // {} | keys[]' "$ROOT"/schemas/*.json | sort -u >fields
    [[ -s fields ]]
    run -1 grep -vxFf <(grep -oE '\w+' manual) fields
}

@test "a scenario with phases, a first response, a score and budgets" {
    run -3 record --ready 'sleep 0.2' --load 'sleep 0.2; memrecorder mark late; echo rate 12.5' \
        --score 'rate ([0-9.]+)' --max rss.peak=1K --max load:rss.growth=1G \
        --max never:heap.mean=1G -- actor anon=4M fork=2 stay
    assert_json report.json '.score == 12.5' '.first_response.seconds > 0' '.phases | length > 1' \
        '.budgets | length == 3' '.processes | length > 1'
    assert_events join light heavy phase ready score end
    assert_valid_run
}

@test "each detail, and runs that fail, are killed or never start" {
    local detail
    for detail in auto full rollup light; do
        record --detail "$detail" -o "$detail.jsonl" --json "$detail.json" \
            -- actor anon=16M free name=$'odd\n\xff' sleep=150
    done
    run -7 record -o failed.jsonl --json failed.json -- actor exit=7
    run -137 record -o killed.jsonl --json killed.json -- actor kill=9
    run -127 record -- ./absent
    assert_json light.json '.categories == null'
    assert_json killed.json '.target.signal == 9'
    assert_json report.json '.target.exit_code == 127'
    assert_valid report: ./*.json lines: ./*.jsonl
}

@test "a recording that was cut off after any line" {
    local count
    record -- actor anon=1M sleep=100
    for ((count = $(wc -l <run.jsonl) - 1; count > 0; count--)); do
        head -n "$count" run.jsonl >cut.jsonl
        memrecorder report cut.jsonl --format json -o "cut.$count.json" 2>/dev/null
    done
    assert_json cut.1.json '.complete == false' '.footprint.rss == null'
    assert_valid report: cut.*.json
}

@test "the daemon's segments, its last report, and a report of a later segment alone" {
    daemon_config 'segment_age = 200ms' <<<"[target service]
name = $(tag service)
interval = 100ms"
    start_subject actor "name=$(tag service)" anon=1M ready stay
    start_daemon
    wait_until compgen -G 'state/service/*/000002.jsonl'
    kill "$SUBJECT"
    wait_until compgen -G 'state/service/*/report.json'
    stop_daemon
    memrecorder report state/service/*/000002.jsonl --json later.json
    assert_warning later.json segments_missing
    assert_json state/service/*/000002.jsonl 'select(.schema) | .segment == 2'
    assert_valid report: state/service/*/report.json later.json lines: state/service/*/*.jsonl
}

@test "steady growth" {
    start_subject leaker pages 4M 512M 4K
    attach --interval 40ms --detail full --cpu-budget 100%
    await_report 'any(.growing[]?; .ranges != [])'
    interrupt
    assert_events shifts
    assert_valid report: so-far.json report.json lines: run.jsonl
}

# record_leak FILTER OPTION...: a command that leaks, until its first suspected leak passes the filter.
record_leak() {
    local steps
    read -ra steps <<<"$(printf 'lookup 32 sleep 25 %.0s' {1..2400})"
    rm -f run.jsonl enough
    launch --interval 50ms --cpu-budget 100% --ready true --load 'until [ -e enough ]; do sleep 0.1; done' \
        "${@:2}" -- malloc_steps hold 9 1000 say ready "${steps[@]}"
    await_report ".allocations.suspected_leaks[0] | $1"
    touch enough
    await_exit 0
}

@test "tracked runs with a leak, their differences, and their comparison" {
    record_leak '.name == "malloc_steps"' --track
    mv run.jsonl summary.jsonl
    mv report.json summary.json
    record_leak '.stack != null' --track=detail --track-sample 1
    assert_json summary.json '.allocations.suspected_leaks[0].name == "malloc_steps"'
    assert_json report.json '.allocations.suspected_leaks[0].stack != null'
    record --track=detail --track-sample 1 -o libc.jsonl --json libc.json -- ls
    grep -q '"blamed"' libc.jsonl

    memrecorder report run.jsonl --baseline startup --json sites.json
    memrecorder report summary.jsonl --baseline libc.jsonl --json libraries.json
    assert_json sites.json '.sites | length > 0'
    assert_json libraries.json '.sites == null' '.libraries | length > 0'

    run memrecorder compare summary.json report.json --json compare.json
    assert_json compare.json '.allocations.libraries | length > 0' '.metrics[0].interval == null'
    assert_valid report: summary.json report.json libc.json lines: summary.jsonl run.jsonl libc.jsonl \
        difference: sites.json libraries.json compare: compare.json
}

@test "periodic disclaim and trim, in a run and its phases" {
    need_page_out
    make_file data 4
    launch --cpu-budget 100% --track-thread --trim-every 100ms --disclaim mapped_files --disclaim-every 100ms \
        --ready true -- actor file=data ready stay
    await_report '.disclaim.rounds > 1 and .trim.count > 0'
    kill "$SUBJECT"
    await_exit 143
    assert_json report.json '.phases[-1] | .disclaim and .trim'
    assert_events round trim
    assert_valid_run

    rm run.jsonl
    start_subject actor file=data ready stay
    attach --cpu-budget 100% --disclaim mapped_files --disclaim-gentle --disclaim-every 100ms
    await_report '.disclaim.gentle_rounds > 0'
    interrupt
    assert_valid_run
}

# bats test_tags=swap
@test "periodic disclaim of an owner" {
    need_page_out
    need_memory_access
    need_swap
    launch --cpu-budget 100% --disclaim-owner actor --disclaim-every 100ms --disclaim-after 100ms \
        -- actor large=4M ready stay
    await_report '.disclaim.owner != null'
    kill "$SUBJECT"
    await_exit 143
    assert_valid_run
}

@test "a JVM: its recording, its snapshot and a dry trim" {
    need_jdk
    need_memory_access
    start_subject java -XX:+UseSerialGC -XX:NativeMemoryTracking=summary Server 8 idle
    attach
    await_report '.counters.heap_used != null'
    interrupt
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_json snapshot.json '.target.runtime == "hotspot"' '.counters.heap_used.bytes > 0'
    memrecorder trim --pid "$SUBJECT" --dry-run --json trim.json
    assert_valid_run snapshot: snapshot.json trim: trim.json
}

@test "snapshots of saved files, of a tracked process and of OpenJ9's structures" {
    local saved=$ROOT/test/fixtures/openj9-gencon
    memrecorder snapshot --smaps "$ROOT/test/fixtures/actor.smaps" --json smaps.json
    zcat "$saved/smaps.gz" | memrecorder snapshot --smaps - --json null.json
    assert_json null.json '.categories | has("gc_data") and .gc_data == null'
    zcat "$saved/javacore.txt.gz" >javacore
    zcat "$saved/smaps.gz" | memrecorder snapshot --smaps - --javacore javacore --json javacore.json
    start_tracked malloc_steps map 1048576 hold 9 1000 say ready wait
    memrecorder snapshot --pid "$SUBJECT" --json tracked.json
    start_subject actor anon=8M fork=2 ready stay
    memrecorder snapshot --pid "$SUBJECT" --children --json tree.json
    assert_json tracked.json '.allocations.live_bytes > 0' 'any(.ranges[]; .owner)' '.malloc != null'
    cp "$(command -v j9mock)" libj9vm29.so
    start_subject ./libj9vm29.so 8
    memrecorder snapshot --pid "$SUBJECT" --json openj9.json
    assert_json openj9.json '.call_sites | length > 0'
    assert_valid snapshot: ./*.json
}

@test "disclaim: real, dry, of idle pages and of an owner" {
    need_page_out
    make_file data 4
    start_tracked actor file=data locked=16K large=1M ready stay
    memrecorder disclaim --pid "$SUBJECT" --all --dry-run --json dry.json
    run memrecorder disclaim --pid "$SUBJECT" --path data --idle 50ms --json idle.json
    run memrecorder disclaim --pid "$SUBJECT" --path absent --idle 1h --json unwatched.json
    run memrecorder disclaim --pid "$SUBJECT" --path data --json real.json
    run memrecorder disclaim --pid "$SUBJECT" --owner actor --dry-run --json owner.json
    assert_json dry.json '.skipped | length > 0'
    assert_json idle.json '.idle.seconds > 0'
    assert_json owner.json '.owner.owned_bytes > 0'
    assert_valid disclaim: {dry,idle,unwatched,real,owner}.json
}

@test "trim: real, dry, and with no way in" {
    start_tracked freed_heap
    memrecorder trim --pid "$SUBJECT" --dry-run --json dry.json
    memrecorder trim --pid "$SUBJECT" --json real.json
    start_subject actor ready stay
    run -3 memrecorder trim --pid "$SUBJECT" --json none.json
    assert_json real.json '.released_bytes > 0'
    assert_json none.json '.method == null'
    assert_valid trim: ./*.json
}

@test "leaks, with and without stacks" {
    need_memory_access
    start_subject blocks timers
    run -1 memrecorder leaks --pid "$SUBJECT" --duration 4s --json plain.json
    run -1 memrecorder leaks --pid "$SUBJECT" --duration 4s --stacks --contents --json stacks.json
    assert_valid leaks: plain.json stacks.json
}

@test "cold, for a process with pages that would stay" {
    start_subject actor anon=1M locked=16K ready stay
    memrecorder cold --pid "$SUBJECT" --duration 50ms --json cold.json
    assert_json cold.json '.would_stay | length > 0'
    assert_valid cold: cold.json
}

# bats test_tags=swap
@test "doctor and cold, with swap" {
    need_swap
    start_subject actor anon=1M ready stay
    memrecorder cold --pid "$SUBJECT" --duration 50ms --json cold.json
    memrecorder doctor --json machine.json
    assert_json machine.json '.swap.areas | length > 0'
    assert_valid cold: cold.json doctor: machine.json
}

@test "a cgroup with and without processes, a kill, and top" {
    use_fake_host
    start_subject actor anon=8M ready stay
    make_pod_container shop api-1 app a1 9 "$SUBJECT"
    "${ON_HOST[@]}" memrecorder snapshot --container app --json container.json
    memrecorder snapshot --cgroup "$COPIES/jvm-heap-v1" --json copy.json
    background "${ON_HOST[@]}" memrecorder --container app -o run.jsonl --json report.json \
        --load 'sleep 60' 2>summary.txt
    # shellcheck disable=SC2034 # the helpers use it
    RECORDER=$STARTED
    await_report '.cgroup.last_minute.after.unknown > 0'
    oom_kill "$CGROUP" "$SUBJECT"
    await_exit 3
    assert_events cgroup
    "${UNSHARE[@]}" --pid --fork --mount-proc sh -c 'memrecorder top --duration 1s --json top.json; :'
    assert_valid_run snapshot: container.json copy.json top: top.json
}

@test "doctor, for the machine and for a process" {
    start_subject actor ready stay
    run memrecorder doctor --json machine.json
    run memrecorder doctor --pid "$SUBJECT" --json process.json
    assert_json process.json ".target.pid == $SUBJECT"
    assert_valid doctor: machine.json process.json
}

@test "results for a user who is not permitted" {
    use_nobody
    start_subject actor anon=1M ready stay
    attach
    interrupt
    assert_json report.json '.footprint.pss == null' '.warnings != []'
    assert_events warning
    run "${AS_NOBODY[@]}" memrecorder doctor --pid "$SUBJECT" --json checks.json
    assert_json checks.json 'any(.checks[]; .status == "missing")'
    start_subject "${AS_NOBODY[@]}" actor ready stay
    run -3 "${AS_NOBODY[@]}" memrecorder disclaim --pid "$SUBJECT" --all --json disclaim.json
    assert_json disclaim.json 'any(.skipped[]; .reason == "not_permitted")'
    assert_valid_run doctor: checks.json disclaim: disclaim.json
}

@test "bench with one run, a failure, and two commands" {
    memrecorder bench --runs 1 --json once.json 'actor sleep=20'
    run -7 memrecorder bench --runs 2 --json failed.json 'actor exit=7'
    run -1 memrecorder bench --runs 3 --json compare.json --save-new new.json --metric rss.peak \
        'actor sleep=50' 'actor anon=32M sleep=50'
    assert_json new.json '[.summary[] | select(.name | test("(mean|peak)$"))[] | numbers]
        | length > 0 and all(. == floor)'
    assert_json compare.json 'any(.metrics[]; .interval | length == 2)'
    assert_valid bench: once.json failed.json new.json compare: compare.json
}

@test "a wrong result fails, at the place of the fault" {
    record -- actor anon=1M sleep=100
    make_variants report.json '.schema = "memrecorder.report/2"' 'del(.warnings)' '.outcome = "fine"' \
        '.footprint.rss.peak_bytes = 1.5' '.footprint.rss.mean_bytes = -1' '.target.pid = "1"' \
        '.categories.libraries = {rss: null, pss: null}' '.warnings = [{code: "x"}]'
    assert_faults "$OPEN" report '$.schema' '$' '$.outcome' '$.footprint.rss.peak_bytes' \
        '$.footprint.rss.mean_bytes' '$.target.pid' '$.categories.libraries' '$.warnings[0]'
    memrecorder snapshot --smaps "$ROOT/test/fixtures/actor.smaps" --json snapshot.json
    make_variants snapshot.json '.ranges[0].start = 4096' '.ranges[1].end = "7f00"' 'del(.totals.rss_bytes)'
    assert_faults "$OPEN" snapshot '$.ranges[0].start' '$.ranges[1].end' '$.totals'
    grep -m 2 -E '"schema"|"join"' run.jsonl >short.jsonl
    make_variants short.jsonl 'del(.interval_us)' 'if .type then .slot = null else . end' 'select(.type)'
    assert_faults "$OPEN" lines '$[0]' '$[1].slot' '$[0]'
}

@test "a later release's fields and names pass the published schemas, and fail the strict ones" {
    record -- actor anon=1M sleep=100
    make_variants report.json '.later = 1' '.footprint.rss.later = 1' '.target.later = 1' \
        '.target.runtime = "later"' '.categories.later = {rss: null, pss: null, swap: null}'
    validate "$OPEN" report: "${VARIANTS[@]}"
    assert_faults "$STRICT" report '$' '$.footprint.rss' '$.target' '$.target.runtime' '$.categories'
    head -n 2 run.jsonl >short.jsonl
    make_variants short.jsonl '.later = 1' 'if .type then .type = "later" else . end'
    validate "$OPEN" lines: "${VARIANTS[@]}"
    assert_faults "$STRICT" lines '$[0]' '$[1]' '$[1].type'
}

@test "findings, and the result of tune" {
    need_memory_access
    memrecorder tune --runs 2 --json tune.json --interval 50ms --prepare ': >out' --ready 'grep -q ready out' \
        --load 'sleep 0.2; echo score 1' --score 'score (1)' 'WAIT=1 exec arena_jobs 8 8 8 >out' >/dev/null 2>&1
    start_subject env WAIT=1 arena_jobs 8 8 8
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >/dev/null
    record_walks 2
    assert_json tune.json '.recommended != null'
    assert_json report.json '.findings[0].variables != []'
    assert_valid_run snapshot: snapshot.json tune: tune.json
}
