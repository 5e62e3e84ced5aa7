#!/usr/bin/env bats
# What people read of a run: which figure leads, what is called growth, and what is said of figures
# that were not measured. The recordings are made up, so that every figure is known.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers

# write_recording SECONDS PROCESSES END SAMPLE: run.jsonl, with a sample each second. SAMPLE is a jq
# filter from the second to the fields of a heavy line, in KiB. END is `exit` or `detach`.
write_recording() {
    gojq -nc --argjson seconds "$1" --argjson processes "$2" --arg how "$3" "def MiB: 1024;
        def sample: $4;"'
        {schema: "memrecorder.recording/1", pid: 100, command: ["server"], launched: true,
            detail: "full", interval_us: 1000000, unix_seconds: 0, page_bytes: 4096, kernel: "6"},
        (range($processes) | {type: "join", us: 0, slot: ., pid: (100 + .), name: "server"}),
        (range($seconds + 1) | (. * 1000000) as $us | sample as $now
            | (if . == 0 then 0 else . - 1 | sample.rss end) as $before
            | {type: "light", us: $us, samples: [[0] + [range($processes)
                | ., (($now.rss / $processes | floor) - ($before / $processes | floor)), 0]]},
              {type: "heavy", us: $us, swap: 0, pss: $now.rss, uss: 0, anon_swap: 0} + $now),
        {type: "end", us: ($seconds * 1000000), outcome: "ok", cpu_us: 1}
            + if $how == "exit" then {exit_code: 0} else {} end' >run.jsonl
    memrecorder report run.jsonl --json report.json >report.txt
}

@test "memory that grew steadily and was freed just before the exit is still named" {
    local sample='((if . <= 30 then . * 4 else 1 end) * MiB) as $size
        | {rss: $size, categories: {malloc_arenas: $size}}'
    write_recording 33 1 exit "$sample"
    assert_near report.json '.growing[0].growth_bytes_per_second' '4 * MiB' 1%
    assert_warning report.json steady_growth

    # A program that frees it and goes on running had not leaked it.
    write_recording 33 1 detach "$sample"
    assert_json report.json '.growing == []'
}

# write_arenas IN_USE: arenas that grow by 4 MiB a second, of which so many are blocks in use.
write_arenas() {
    write_recording 30 1 exit "((. + 1) * 4 * MiB) as \$size | ((. * $1 + 1) * MiB) as \$used
        | {rss: \$size, categories: {malloc_arenas: \$size}, counters: {
            malloc_in_use: [\$used, \"malloc_arenas\"],
            malloc_free: [\$size - \$used, \"malloc_arenas\"]}}"
}

@test "arenas that grow by free space alone are told from blocks that pile up" {
    write_arenas 0
    assert_warning report.json malloc_free_growth
    refute_warning report.json steady_growth
    assert_json report.json '.growing[0].category == "malloc_arenas"'

    write_arenas 2
    assert_warning report.json steady_growth
    refute_warning report.json malloc_free_growth
}

@test "arenas whose counters stopped early are not put down to either cause" {
    write_recording 30 1 exit '((. + 1) * 4 * MiB) as $size
        | {rss: $size, categories: {malloc_arenas: $size}, counters: {
            malloc_in_use: [if . < 4 then MiB else null end, "malloc_arenas"]}}'
    assert_json report.json '.warnings[] | select(.code == "steady_growth").message
        | contains("was not measured")'
}

@test "the headline has a steady rise, and leaves a warm-up out" {
    write_recording 30 1 exit '((. + 1) * 2 * MiB) as $size | {rss: $size, categories: {heap: $size}}'
    run cat report.txt
    assert_line --index 1 --partial 'steady growth +2.0 MiB/s'

    write_recording 30 1 exit '(([. + 1, 8] | min) * 20 * MiB) as $size
        | {rss: $size, categories: {heap: $size}}'
    assert_json report.json '.footprint.rss.growth_bytes_per_second > MiB'
    run -1 grep -i 'grow' report.txt
    memrecorder report run.jsonl -o report.html
    run -1 grep -i 'steady growth' report.html
}

@test "a counter is listed under its category only where it fits in it" {
    write_recording 3 1 exit '{rss: (100 * MiB),
        categories: {heap: (60 * MiB), malloc_large: (30 * MiB), malloc_arenas: (10 * MiB)},
        counters: {heap_used: [50 * MiB, "heap"], malloc_free: [MiB, "malloc_arenas"],
            malloc_in_use: [38 * MiB, "malloc_arenas"]}}'
    assert_equal "$(sed -n '/^heap/,/^$/p' report.txt | awk 'NF {print $1}' | xargs)" \
        'heap heap_used malloc_large malloc_arenas counters, malloc_free malloc_in_use'
}

# Four processes share 100 MiB, and each touches all of it by the end. Each has 10 MiB of its own.
write_sharers() {
    write_recording 30 4 exit '((100 + . * 10) * MiB) as $shared | {rss: ($shared + 40 * MiB),
        pss: (140 * MiB),
        categories: {shared_memory: [$shared, 100 * MiB, 0], malloc_arenas: (40 * MiB)}}'
}

@test "a tree leads with PSS in every format for people, and JSON keeps RSS" {
    write_sharers
    assert_near report.json .footprint.rss.mean_bytes '290 * MiB' 1%
    assert_near report.json .categories.shared_memory.rss.mean_bytes '250 * MiB' 1%
    run cat report.txt
    assert_line --index 1 --regexp '^Mean PSS 140.0 MiB'
    assert_line --index 3 --regexp '^pss +140.0 MiB'
    assert_line --regexp '^shared_memory +100.0 MiB +100.0 MiB +100.0 MiB +71.4%'
    assert_line --regexp '^103 server '

    local input
    for input in run.jsonl report.json; do
        run -0 memrecorder report "$input" --format markdown
        assert_line --regexp '^\| `shared_memory` \| 100.0 MiB \| 100.0 MiB '
        assert_line --regexp '^\| `server` \| 103 \| .* 25.0% '
    done
    run -0 memrecorder report run.jsonl --format html
    assert_output --regexp 'Mean PSS</span><b>140.0 MiB'
    assert_output --partial "data-metric='pss'"
    run -0 memrecorder report run.jsonl --format svg
    assert_output --regexp 'PSS of up to 4 processes over 30 s · mean 140.0 MiB'
    assert_output --regexp 'by process: 100 server 25% .* 103 server 25%'
    refute_output --partial '250.0 MiB'
}

@test "a tree's growth is judged by PSS" {
    write_sharers
    assert_json report.json '.growing[0].category == "shared_memory"'
    refute_warning report.json steady_growth

    # The copies that children make of their parent's pages do not raise RSS.
    write_recording 30 4 exit '((100 + . * 10) * MiB) as $pss
        | {rss: (400 * MiB), pss: $pss, categories: {malloc_large: [400 * MiB, $pss, 0]}}'
    assert_json report.json '.growing == []'
    assert_warning report.json steady_growth
}

@test "a tree without PSS leads with its RSS, and calls it a sum" {
    write_recording 3 2 exit '{rss: (80 * MiB), pss: null}'
    run cat report.txt
    assert_line --index 1 --regexp '^Mean summed RSS 80.0 MiB'
}

@test "the metrics that most programs lack are shown only when they are not zero" {
    local names='hugetlb|huge_pages|lazy_free|unmapped_shmem' format
    write_recording 3 1 exit '{rss: (8 * MiB), hugetlb: 0, huge_pages: 0, lazy_free: 0,
        unmapped_shmem: 0}'
    for format in text markdown html svg; do
        run -0 memrecorder report run.jsonl --format "$format"
        refute_output --regexp "$names"
    done
    write_recording 3 1 exit '{rss: (8 * MiB), hugetlb: (64 * MiB), huge_pages: (4 * MiB),
        lazy_free: MiB, unmapped_shmem: (200 * MiB)}'
    for format in text markdown html svg; do
        memrecorder report run.jsonl --format "$format" >out
        assert_equal "$(grep -oE "$names" out | sort -u | wc -l)" 4
    done
    run cat report.txt
    assert_output --regexp 'plus hugetlb 64.0 MiB.*plus unmapped_shmem 200.0 MiB'
}

@test "a budget on a figure that covers too little of the run says how much it covers" {
    write_recording 30 1 exit '{rss: (80 * MiB), pss: (if . < 15 then 80 * MiB else null end)}'
    local format
    for format in text markdown html junit; do
        run ! memrecorder report run.jsonl --max pss.peak=1G --format "$format"
        assert_regex "${output//$'\n'/ }" 'measured for only (4[0-9]|50)% of the run, and 90% +is +needed'
    done
}

@test "a null category and a partly measured figure are named in every format for people" {
    write_recording 30 1 exit '{rss: (80 * MiB), pss: (if . < 15 then 80 * MiB else null end),
        categories: {heap: null, libraries: (50 * MiB), unknown: (30 * MiB)}}'
    run cat report.txt
    assert_line --regexp '^heap: not measured'
    assert_line --regexp '^Only partly measured: pss \((4[0-9]|50)%\)'
    local format
    for format in markdown html svg; do
        run -0 memrecorder report run.jsonl --format "$format"
        assert_output --regexp 'heap.{1,160}not measured'
        [[ $format == svg ]] || assert_output --regexp 'pss.{1,30}only (4[0-9]|50)% measured'
    done
}

@test "a large unknown is said before any figure, with what to try" {
    write_recording 3 1 exit '{rss: (100 * MiB),
        categories: {unknown: (82 * MiB), libraries: (18 * MiB)}}'
    assert_warning report.json large_unknown
    local format
    for format in text markdown html; do
        memrecorder report run.jsonl --format "$format" | tr -s '\n ' ' ' >out
        run grep -oE '82% of the mean RSS|--rules|100.0 MiB' out
        assert_equal "${lines[*]:0:3}" '82% of the mean RSS --rules 100.0 MiB'
    done
    write_recording 3 1 exit '{rss: (100 * MiB),
        categories: {unknown: (18 * MiB), libraries: (82 * MiB)}}'
    refute_warning report.json large_unknown
}

@test "the page gives the command's status only if the command failed" {
    write_recording 3 1 exit '{rss: (10 * MiB)}'
    local ending
    for ending in '"exit_code":143' '"signal":15'; do
        sed "s/\"exit_code\":0/$ending/" run.jsonl >ended.jsonl
        run -1 memrecorder report ended.jsonl --max rss.peak=1M --format html
        assert_output --partial '>over_budget</span>'
    done
    sed 's/"exit_code":0/"exit_code":7/; s/"outcome":"ok"/"outcome":"command_failed"/' run.jsonl >failed.jsonl
    run memrecorder report failed.jsonl --format html
    assert_output --partial '>command_failed, status 7</span>'
}
