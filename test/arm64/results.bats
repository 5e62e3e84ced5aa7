#!/usr/bin/env bats
# The build for arm64 says of the same input what this machine's does, to the byte.

load emulator

# assert_same ARGUMENT...: in what memrecorder prints, and in how it ends.
assert_same() {
    local here=0 there=0
    memrecorder "$@" >here.out || here=$?
    arm64_memrecorder "$@" >there.out || there=$?
    assert_equal "$there" "$here"
    assert [ -s here.out ]
    diff -a here.out there.out >difference || fail "$*: $(head -n 20 difference | cut -c 1-300)"
}

# record NAME MIB: a run that grows, with bytes above 127 in its command line.
record() {
    memrecorder -o "$1.jsonl" --json "$1.json" --interval 20ms --track=detail -- \
        sh -c "actor small=$2M sleep=200 large=8M sleep=200 arena=$2M sleep=200" \
        $'gr\xc3\xb6\xc3\x9fe \xff' >/dev/null
}

@test "a recording replays alike in every format" {
    local format
    record run 8
    for format in text json csv markdown junit perfetto bencher github-benchmark html svg folded; do
        assert_same report run.jsonl --format "$format"
    done
}

@test "a comparison has the same figures and verdict" {
    local run format
    mkdir old new
    for run in 1 2 3; do
        record "old/$run" $((8 + run))
        record "new/$run" $((24 + run))
    done
    rm ./*/*.jsonl
    for format in text json html; do
        assert_same compare old new --format "$format"
    done
}

@test "saved files are classified alike" {
    local folder
    assert_same snapshot --smaps "$ROOT/test/fixtures/actor.smaps" --json -
    for folder in "$ROOT"/test/fixtures/openj9-*; do
        gzip -dc "$folder/smaps.gz" >smaps
        { printf '\xef\xbb\xbf' && gzip -dc "$folder/javacore.txt.gz"; } >javacore.txt
        assert_same snapshot --smaps smaps --javacore javacore.txt --json -
    done
}

@test "a live process is classified alike, through arm64's system calls" {
    need_memory_access
    start_subject actor small=16M arena=16M large=8M plain=4M ready stay
    memrecorder snapshot --pid "$SUBJECT" --json here.json
    arm64_memrecorder snapshot --pid "$SUBJECT" --json there.json
    assert_sound_snapshot there.json
    local figure
    for figure in .categories.{malloc_arenas,malloc_large,unknown}.rss_bytes .malloc.in_use_bytes; do
        assert_near there.json "$figure" "$(json here.json "$figure")" '64 * KiB'
    done
}
