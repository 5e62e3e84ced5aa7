#!/usr/bin/env bats
# What people read of a run: which figure leads, and what is called growth. The recordings are
# made up, so that every figure is known.

load helpers

# write_recording SECONDS PROCESSES END SAMPLE: run.jsonl, with a sample each second. SAMPLE is a jq
# filter from the second to the fields of a heavy line, in KiB. END is `exit` or `detach`.
write_recording() {
    jq -nc --argjson seconds "$1" --argjson processes "$2" --arg how "$3" "def MiB: 1024;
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
