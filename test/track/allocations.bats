#!/usr/bin/env bats
# Tracked allocations, from a recording to each output.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers

# write_recording SITES [SECONDS [SAMPLE_BYTES]]: a run with a sample a second, and a phase "load"
# from 4 s. SITES is a jq expression of the time $t. Each site is {stack, live}, and may have
# blamed, allocated and left. A library is the sum of its sites. With SAMPLE_BYTES 0, no sites
# are written.
write_recording() {
    gojq -nc --argjson seconds "${2:-40}" --argjson sample "${3:-1}" '
        def K: . * 1024; def M: . * 1048576;
        def main: ["main", "app", "/src/app.c", 9];
        def site($name; $live): {stack: [[$name, "app", "/src/app.c", 20], main], live: $live};
        def sites($t): ['"$1"' | .library = .stack[.blamed // 0][1] | .live |= floor];
        def row($id): [$id, .live, (.live / 4096 | ceil), .allocated // .live, 0, .left // 0];
        (sites(0) | map(.library) | unique) as $libraries |
        {schema: "memrecorder.recording/1", pid: 7, command: ["app"], launched: false,
            detail: "light", interval_us: 1000000, unix_seconds: 0, page_bytes: 4096, kernel: "6"},
        {type: "join", us: 0, slot: 0, pid: 7, name: "app"},
        {type: "light", us: 0, samples: [[0, 0, 102400]]},
        ([($libraries[] | {library: .}), (sites(0)[] | select($sample > 0) | {stack, blamed: (.blamed // 0)})]
            | to_entries[] | {type: "origin", us: 0, id: .key} + .value),
        (range($seconds + 1) as $t | sites($t) as $sites |
            {type: "allocations", us: ($t * 1000000), sample_bytes: $sample, tracker_bytes: 8192, revision: 1,
                mode: (if $sample > 0 then "detail" else "summary" end),
                accounts: ([($sites | group_by(.library)[] | {live: (map(.live) | add),
                        allocated: (map(.allocated // .live) | add), left: (map(.left) | add)}),
                    ($sites[] | select($sample > 0))] | to_entries | map(.key as $id | .value | row($id)))},
            (select($t == 4) | {type: "phase", us: 4000000, name: "load"})),
        {type: "end", us: ($seconds * 1000000), outcome: "ok", cpu_us: 1}' >run.jsonl
}

# write_example [SAMPLE_BYTES [LINE [MIB_A_SECOND]]]: a leak in lookup() at that line and rate, a
# table that is loaded once, buffers that come and go, and a library whose floor rises.
write_example() {
    write_recording '
        {stack: [["strdup", "libc.so.6"], ["lookup", "libcache.so", "/src/cache.c", '"${2:-42}"'],
            ["serve", "app", "/src/app.c", 30], main], blamed: 1, live: ($t * '"${3:-1}"' | M)},
        site("load_tables"; if $t > 0 then 100 | M else 0 end),
        site("buffers"; $t % 4 | M) + {allocated: ($t * 50 | M)},
        {stack: [["0x1a2b", "libzip.so"], ["serve", "app", "/src/app.c", 31], main],
            live: ($t * 2 + $t % 2 * 3 | M)}' 40 "${1:-1}"
}

as_json() {
    memrecorder report run.jsonl --format json "$@" >report.json
}

# assert_suspects 'NAME:TREND ...'
assert_suspects() {
    as_json
    assert_equal "$(gojq -r '[.allocations.suspected_leaks[] | "\(.function // .name):\(.trend)"]
        | join(" ")' report.json)" "$1"
}

# refuses LINE MESSAGE: after one library, that line is refused.
refuses() {
    write_recording 'site("f"; 1)' 0 0
    { head -4 run.jsonl && echo "$1"; } >bad.jsonl
    run -2 memrecorder report bad.jsonl
    assert_output --partial "bad.jsonl:5: $2"
}

@test "JSON has libraries and sites, the largest first, with their series" {
    write_example
    as_json
    assert_json report.json \
        '.allocations | [.mode, .sample_bytes, .tracker_bytes, .overflow] == ["detail", 1, 8192, 0]' \
        '.allocations | .live_bytes == 220 * MiB and .sites_seen == 4' \
        '[.allocations.libraries[] | .name, .live_bytes / MiB] ==
            ["app", 100, "libzip.so", 80, "libcache.so", 40]' \
        '[.allocations.sites[].function] == ["load_tables", "0x1a2b", "lookup", "buffers"]' \
        '.allocations.sites[2] | [.library, .file, .line, .live_blocks] ==
            ["libcache.so", "/src/cache.c", 42, 10240]' \
        '.allocations.sites[2] | [.stack[].function] == ["strdup", "lookup", "serve", "main"]' \
        '.allocations.sites[1] | [.file, .line] == [null, null]' \
        '.allocations.sites[2] | .series_bytes == [range(41) * MiB] and
            .phase_end_bytes == [4 * MiB, 40 * MiB]' \
        '.allocations.series_seconds == [range(41)]' \
        '.allocations.sites[3] | [.live_bytes, .peak_bytes, .allocated_bytes] == [0, 3 * MiB, 2000 * MiB]'
    assert_near report.json '.allocations.sites[2].growth_bytes_per_second' MiB 0.01%
}

@test "a run that was not tracked has no allocations, and nothing to fold" {
    write_example
    sed -i '/"origin"\|"allocations"/d' run.jsonl
    as_json
    assert_json report.json 'has("allocations") | not'
    run -2 memrecorder report run.jsonl --format folded
    assert_output --partial 'record it with --track'
    run -2 memrecorder report run.jsonl --baseline startup
}

@test "what only grows is the first suspect, even before a faster one" {
    write_example
    assert_suspects 'lookup:only_grows 0x1a2b:rising_floor'
    assert_near report.json '.allocations.suspected_leaks[0].leak_bytes_per_second' MiB 0.01%
    write_example 0
    assert_suspects 'libcache.so:only_grows libzip.so:rising_floor'
    assert_json report.json '.allocations | .sites == [] and .sample_bytes == null'
}

@test "start-up, steps, warm-up, a sawtooth, a trickle and what is freed at the end are no leaks" {
    local seconds
    for seconds in 8 40 300; do
        write_recording '($t / $seconds) as $x |
            site("once"; if $t > 0 then 500 | M else 0 end),
            site("late"; if $x == 1 then 500 | M else 0 end),
            site("twice"; if $x > 0.7 then 2 elif $x > 0.2 then 1 else 0 end | M),
            site("ramp"; [$x, 0.5] | min * 100 | M),
            site("warm"; 1 - (-5 * $x | exp) | . * 100 | M),
            site("sawtooth"; $t % ($seconds / 4 | floor + 1) | M),
            site("trickle"; $x * 50 | K),
            site("freed"; if $x < 1 then $t | M else 0 end) | .stack[0][1] = .stack[0][0]' "$seconds"
        assert_suspects ''
    done
}

@test "a leak is found in four samples, after a start-up, before a rest, late and in a long run" {
    write_recording 'site("leak"; $t * 100 | K)' 3
    assert_suspects leak:only_grows
    write_recording 'site("leak"; if $t > 0 then (50 | M) + ([$t, 16] | min | M) else 0 end)' 20
    assert_suspects leak:only_grows
    write_recording 'site("leak"; [$t - 12, 0] | max | M)' 20
    assert_suspects leak:only_grows
    assert_json report.json '.allocations.suspected_leaks[0] | [.since_seconds, .leak_bytes_per_second] == [12, MiB]'
    write_recording 'site("leak"; $t | K)' 1000
    assert_suspects leak:only_grows
    assert_json report.json '.allocations | (.series_seconds | length) == 63 and
        .sites[0].series_bytes == (.series_seconds | map(. * 1024))'
}

@test "a rise within sampling noise blames no site, but its library is counted exactly" {
    write_recording 'site("f"; (100 | M) + ($t * 2 | M))' 5 524288
    assert_suspects app:only_grows
    write_recording 'site("f"; (100 | M) + ($t * 20 | M))' 5 524288
    assert_suspects f:only_grows
}

@test "a leak stays one after its process has exited, but many short lives make none" {
    write_recording 'site("leak"; if $t < 6 then $t | M else 0 end)
        + {left: (if $t < 6 then 0 else 6 | M end)}' 20
    assert_suspects leak:only_grows
    assert_json report.json \
        '.allocations.sites[0] | [.live_bytes, .left_at_exit_bytes, .peak_bytes] == [6 * MiB, 6 * MiB, 6 * MiB]' \
        '.allocations.sites[0].series_bytes[5:8] == [5 * MiB, 6 * MiB, 0]'
    write_recording 'site("compile"; 0) + {left: ($t * 8 | M)}' 20
    assert_suspects ''
    assert_json report.json '.allocations.libraries[0] | .live_bytes == 160 * MiB and .peak_bytes == .live_bytes'
}

# exits_at SECONDS: the recording's process exits just before that sample.
exits_at() {
    sed -i "/\"allocations\",\"us\":${1}000000}/i {\"type\":\"leave\",\"us\":${1}000000,\"slot\":0}" run.jsonl
}

@test "a leak is judged before a teardown, be that quick or slow" {
    local after format
    for after in 0 '([36 - ($t - 36) * 12, 0] | max)'; do
        write_recording 'site("leak"; if $t <= 36 then $t else '"$after"' end | M)' 40
        exits_at 40
        assert_suspects leak:only_grows
        assert_json report.json '.allocations.live_bytes == 0' '.allocations.suspected_leaks[0] |
            [.live_bytes, .freed_at_exit_bytes, .live_blocks] == [36 * MiB, 36 * MiB, 36 * 256]'
    done
    for format in text markdown html; do
        run -0 memrecorder report run.jsonl --format "$format"
        assert_output --regexp "until the program('|&#39;)s teardown"
    done
    write_recording 'site("leak"; if $t < 40 then $t * 2 + $t % 2 * 3 else 0 end | M)' 40
    exits_at 40
    assert_suspects leak:rising_floor
}

@test "a plateau, a collection before the exit and what is freed long before it are no leaks" {
    write_recording 'site("plateau"; if $t < 40 then [$t, 20] | min else 0 end | M),
        site("collected"; if $t < 34 then $t elif $t < 40 then $t - 34 else 0 end | M),
        site("sawtooth"; if $t < 40 then $t % 13 else 0 end | M),
        site("early"; if $t < 25 then $t else 0 end | M) | .stack[0][1] = .stack[0][0]' 40
    exits_at 40
    assert_suspects ''
}

@test "what a library freed at the teardown is divided among its sites" {
    write_recording 'site("leak"; if $t < 40 then $t * 2 else 0 end | M),
        site("other"; if $t < 40 then $t else 0 end | M)' 40 524288
    gojq -c 'if .type == "allocations" then .accounts[0][1, 3] *= 1.125 else . end' run.jsonl >scaled
    mv scaled run.jsonl
    exits_at 40
    as_json
    assert_json report.json '[.allocations.suspected_leaks[].live_bytes / MiB] == [87.75, 43.875]' \
        'all(.allocations.suspected_leaks[]; .live_bytes <= .peak_bytes)'
}

@test "a site's estimate is never above its library's exact count" {
    write_recording 'site("f"; 3 | M)' 0 524288
    sed -i 's/"accounts":\[\[0,3145728,768,3145728/"accounts":[[0,2097152,512,2097152/' run.jsonl
    as_json
    assert_json report.json '.allocations.sites[0] |
        [.live_bytes, .peak_bytes, .allocated_bytes, .live_blocks] == [2 * MiB, 2 * MiB, 2 * MiB, 512]'
}

@test "the text leads with the leaking line, and fits the terminal" {
    write_example 4096
    run -0 memrecorder report run.jsonl
    assert_line 'Suspected leak: lookup at cache.c:42 in libcache.so'
    assert_line '  40.0 MiB in 10240 blocks; only grows, by 1.0 MiB/s'
    assert_line '  called from serve < main'
    assert_line 'Suspected leak: libzip.so+0x1a2b'
    assert_line --regexp '^libcache.so +40.0 MiB +40.0 MiB +40.0 MiB +0 B  [^ ]+$'
    assert_line '  100.0 MiB  load_tables at app.c:20 in app < main'
    assert_output --partial 'Sites are estimates, from a sample every 4.0 KiB.'
    local columns
    for columns in 30 50 80; do
        COLUMNS=$columns memrecorder report run.jsonl | grep -v '^Suspected' >text
        COLUMNS=$columns memrecorder report run.jsonl --baseline startup >>text
        (($(wc -L <text) <= columns))
    done
}

@test "sites behind one wrapper begin with the frame that tells them apart" {
    local wrapper='["allocate_or_die_with_a_message", "libutil.so"], ["grow_buffer_geometrically", "libutil.so"],
        ["append_to_buffer", "libutil.so"], ["append_string", "libutil.so"]'
    write_recording "{live: (2 | M), stack: [$wrapper, [\"log_request\", \"app\"], main]},
        {live: (1 | M), stack: [$wrapper, [\"cache_reply\", \"app\"], main]}"
    run -0 memrecorder report run.jsonl
    assert_line '    2.0 MiB  log_request via allocate_or_die_with_a_message'
    assert_line '    1.0 MiB  cache_reply via allocate_or_die_with_a_message'
}

@test "labels leave out parameters, and what called main" {
    write_recording '{live: (1 | M), stack: [["os::malloc(size_t, void (*)(int)) const", "libjvm.so"],
        ["(anonymous namespace)::f", "app"], main, ["_start", "app"]]}'
    run -0 memrecorder report run.jsonl
    assert_line '    1.0 MiB  os::malloc in libjvm.so < (anonymous namespace)::f < main'
}

@test "markdown is the same from a recording and from its report" {
    write_example
    sed -i '$i {"type":"trim","us":40000000,"released":5120}\
{"type":"round","us":40000000,"paged_out":{"heap":2048},"major_faults":3,"out":2048}' run.jsonl
    as_json
    run -0 memrecorder report run.jsonl --format markdown
    assert_line '| `lookup at cache.c:42 in libcache.so` | `serve < main` | 40.0 MiB | +1.0 MiB/s | **only grows** |'
    assert_line --partial '**Trim:** 1 trim released 5.0 MiB'
    assert_line --partial '1 round paged out 2.0 MiB'
    assert_equal "$(memrecorder report report.json --format markdown)" "$output"

    mkdir runs
    cp report.json runs/1.json
    gojq '.target.pid = 8' report.json >runs/2.json
    run -0 memrecorder report runs --format markdown
    assert_line --regexp 'disclaim.paged_out. \| 2.0 MiB'
    assert_line --regexp 'trim.released. \| 5.0 MiB'
    assert_line --regexp 'allocations.live. \| 220.0 MiB'
}

@test "folded stacks weigh live or allocated bytes, at the end or at a phase's" {
    write_example
    run -0 memrecorder report run.jsonl --format folded
    assert_output "main;load_tables $((100 << 20))
main;serve;libzip.so+0x1a2b $((80 << 20))
main;serve;lookup;strdup $((40 << 20))"
    memrecorder report run.jsonl -o all.folded --allocated --phase startup
    grep -qx "main;buffers $((200 << 20))" all.folded
    write_example 0
    run -0 memrecorder report run.jsonl --format folded
    assert_line "libcache.so $((40 << 20))"
}

@test "a difference between phases lists what changed, the largest first" {
    write_example
    as_json --baseline startup
    assert_json report.json '.schema == "memrecorder.difference/1"' \
        '[.base.phase, .base.seconds, .new.phase, .new.seconds] == ["startup", 4, null, 40]' \
        '[.total | .base, .new, .difference | .live_bytes / MiB] == [112, 220, 108]' \
        '[.libraries[] | .name, .difference.live_bytes / MiB] ==
            ["libzip.so", 72, "libcache.so", 36, "app", 0]' \
        '[.sites[].function] == ["0x1a2b", "lookup", "buffers"]'
    run -0 memrecorder report run.jsonl --baseline load --phase startup
    assert_line 'base  run.jsonl, the end of load, at 40 s'
    assert_line --regexp '^libcache.so +40.0 MiB +4.0 MiB +-36.0 MiB +-9216 +0 B$'
    assert_line --regexp '^ +-36.0 MiB +-9216  lookup at cache.c:42 in libcache.so < serve < main$'
}

@test "a difference between recordings matches names, though a line has moved" {
    write_example 1 42 3
    mv run.jsonl 'old:1.jsonl'
    write_example 1 57 1
    as_json --baseline 'old:1.jsonl'
    assert_json report.json \
        '[.sites[] | .function, .line, .base.live_bytes / MiB, .new.live_bytes / MiB] == ["lookup", 57, 120, 40]'
    as_json --baseline 'old:1.jsonl:startup' --phase startup
    assert_json report.json '.total.difference.live_bytes == -8 * MiB and .base.name == "old:1.jsonl"'
    write_example 0
    as_json --baseline 'old:1.jsonl'
    assert_json report.json '.sites == null and [.libraries[].name] == ["libcache.so"]'
}

@test "a baseline may be a directory of segments, none of which is overwritten" {
    write_example 1 42 3
    mkdir old
    sed '1 s/}$/,"run":"r","segment":1,"from_us":0}/' run.jsonl >old/000001.jsonl
    write_example 1 42 1
    run -2 memrecorder report run.jsonl --baseline old -o old/000001.jsonl
    assert_output --partial "a part of the daemon's recording"
    as_json --baseline old:startup --phase startup
    assert_json report.json '.total.difference.live_bytes == -8 * MiB and .base.name == "old"'
}

@test "a wrong baseline is refused with the choices, and is never overwritten" {
    write_example
    cp run.jsonl old.jsonl
    run -2 memrecorder report run.jsonl --baseline warm
    assert_output --regexp "no phase 'warm', and there is no such file; it has.*startup,.*load"
    run -2 memrecorder report run.jsonl --baseline old.jsonl:warm
    assert_output --partial "old.jsonl has no phase 'warm'"
    run -2 memrecorder report run.jsonl --baseline old.jsonl -o old.jsonl
    cmp run.jsonl old.jsonl
    run -2 memrecorder report run.jsonl --baseline load -o page.html
    run -2 memrecorder report run.jsonl --phase load
    run -2 memrecorder report run.jsonl --allocated
}

@test "compare lists the libraries that changed, and does not gate on them" {
    write_example 0
    as_json
    write_example 0 42 3
    run -0 memrecorder compare report.json run.jsonl --metric rss.mean --json compare.json
    assert_line --regexp '^libcache.so +40.0 MiB +120.0 MiB +\+80.0 MiB'
    refute_line --partial libzip.so
    assert_json compare.json '.verdict == "unchanged"' \
        '[.allocations.libraries[] | .name, .difference.live_bytes] == ["libcache.so", 80 * MiB]'
    local format
    for format in markdown html; do
        run -0 memrecorder compare report.json run.jsonl --metric rss.mean --format "$format"
        assert_output --regexp 'libcache.so.{0,60}\+80.0 MiB'
    done
}

@test "origins and accounts that make no sense, or pass a limit, are refused" {
    refuses '{"type":"origin","us":0,"id":0,"library":"x"}' '"id" must be the number of origins'
    refuses '{"type":"origin","us":0,"id":32768,"library":"x"}' '"id" must be a whole number from 0 to 32767'
    refuses '{"type":"origin","us":0,"id":1,"stack":[0]}' '"stack" must be made of new frames'
    refuses '{"type":"origin","us":0,"id":1,"stack":[["f"]]}' '"stack" must be made of [FUNCTION'
    refuses '{"type":"origin","us":0,"id":1,"blamed":1,"stack":[["f","l"]]}' '"blamed" must be'
    refuses "$(gojq -nc '{type: "origin", us: 0, id: 1, stack: [["f", "l"], (range(64) | 0)]}')" \
        '"stack" must be a list of 1 to 64'
    refuses '{"type":"allocations","us":0}' '"mode" must be'
    refuses '{"type":"allocations","us":0,"mode":"summary","accounts":[[1,5]]}' '"accounts" must be lists'
    refuses '{"type":"allocations","us":0,"mode":"summary","accounts":[[0,-5]]}' '"accounts" must be a whole'
}

@test "names stay plain text in every output" {
    write_recording '{live: ($t | M), stack: [["</script><img src=x>;\u001b[2J\n|`", "<b>lib", "<i>.c", 1],
        [("é" * 300), "app"]]}'
    local format
    for format in text markdown folded html; do
        memrecorder report run.jsonl --format "$format" >"out.$format"
        run -1 grep -c $'\e' "out.$format"
    done
    assert_equal "$(tr -cd ';\n' <out.folded)" ';'
    grep -qF '\x0a\|` at <i>.c:1' out.markdown
    as_json
    assert_json report.json '.allocations.sites[0].stack[1].function == "é" * 127'
}

@test "the most origins that a run may have make a page and a report of bounded size" {
    write_recording 'site("f"; 1)' 0 0
    {
        head -4 run.jsonl
        gojq -nc '(range(1; 32768) | {type: "origin", us: 0, id: ., stack: [["function_\(.)_" * 5, "app"]]}),
            {type: "allocations", us: 0, mode: "detail", accounts: [range(32768) | [., 1000, 1, 1000]]},
            (range(20000) | {type: "allocations", us: .})'
    } >many.jsonl
    memrecorder report many.jsonl -o many.html --json many.json
    (($(stat -c %s many.html) < 1000000))
    assert_json many.json '.allocations | (.sites | length) == 200 and .sites_seen == 32767'
    grep "id='flame-data'" many.html | sed 's/^<[^>]*>//' >flame.json
    assert_json flame.json '([.sites[][0]] | add) + .rest[0] == 32767000'
}
