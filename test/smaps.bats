#!/usr/bin/env bats
# Snapshots from a saved smaps. The fixture is that of
#   actor file=data shared=2M small=3M arena=5M stack=1M plain=6M ready stay

load helpers

setup() {
    common_setup
    cp "$ROOT/test/fixtures/actor.smaps" clean
}

assert_reads_like_the_clean_file() {
    local figures='{totals, categories, ranges}'
    run -0 memrecorder snapshot --smaps clean --json clean.json
    run -0 memrecorder snapshot --smaps "$1" --json other.json
    diff <(jq "$figures" clean.json) <(jq "$figures" other.json)
}

# assert_refused FILE LINE CAUSE
assert_refused() {
    run memrecorder snapshot --smaps "$1" --json snapshot.json
    assert_error 2 "$1:$2: .*($3)"
    [[ ! -e snapshot.json ]]
}

# line_of REGEX N: the number of the Nth line that matches.
line_of() {
    grep -nE "$1" clean | sed -n "$2s/:.*//p"
}

@test "a saved smaps is classified by name and shape" {
    run -0 memrecorder snapshot --smaps clean --json snapshot.json
    assert_line --regexp 'mapped.files.* 4'
    assert_sound_snapshot snapshot.json
    assert_json snapshot.json '.target.pid == null' \
        ".totals.rss_bytes == $(awk '/^Rss:/ { sum += $2 } END { print sum }' clean) * KiB" \
        'all(.ranges[]; .evidence != "header" and .evidence != "runtime")' \
        '.categories.mapped_files.rss_bytes == 4 * MiB' \
        '.categories.shared_memory.rss_bytes == 2 * MiB'
    assert_near snapshot.json .categories.malloc_arenas.rss_bytes '8 * MiB' '256 * KiB'
    assert_near snapshot.json .categories.thread_stacks.rss_bytes MiB '128 * KiB'
    assert_near snapshot.json .categories.unknown.rss_bytes '6 * MiB' '128 * KiB'
}

@test "this kernel's smaps reads the same saved as live" {
    start_subject actor shared=8M small=4M ready stay
    run -0 memrecorder snapshot --pid "$SUBJECT" --json live.json
    memrecorder snapshot --smaps - --json - <"/proc/$SUBJECT/smaps" >saved.json
    local figures='[.totals, .categories.shared_memory, .categories.malloc_arenas | .rss_bytes]'
    assert_equal "$(json saved.json "$figures")" "$(json live.json "$figures")"
}

@test "CRLF, CR and a byte order mark change nothing" {
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' clean; } >windows
    assert_reads_like_the_clean_file windows
    tr '\n' '\r' <clean >mac
    assert_reads_like_the_clean_file mac
}

@test "a prompt line on top and blank lines change nothing" {
    { echo 'root@host:~# cat /proc/4242/smaps' && echo && cat clean && echo; } >pasted
    assert_reads_like_the_clean_file pasted
}

@test "tabs, trailing spaces and no last newline change nothing" {
    sed -E 's/^([A-Za-z_]+:) +(.*)/\1\t\2  /' clean | head -c -1 >spaced
    assert_reads_like_the_clean_file spaced
}

@test "new fields and flags are passed over" {
    sed -E 's/^Rss:/Rss_Future:  999 kB\nMood: calm\n&/; s/^VmFlags:.*/& zz/' clean >newer
    assert_reads_like_the_clean_file newer
}

@test "fields are matched by key, not by position" {
    sed -E '/^Rss:/ { h; d }; /^Swap:/ G' clean >reordered
    assert_reads_like_the_clean_file reordered
}

@test "an empty VmFlags is no error" {
    sed 's/^VmFlags:.*/VmFlags:/' clean >bare
    run -0 memrecorder snapshot --smaps bare --json snapshot.json
    assert_sound_snapshot snapshot.json
    assert_json snapshot.json '.categories.shared_memory.rss_bytes == 2 * MiB'
}

@test "an empty file is refused" {
    : >blank
    assert_refused blank 1 empty
}

@test "a file cut off within a line is refused with that line" {
    local line
    line=$(line_of '^Rss:' 5)
    head -n "$line" clean | head -c -4 >short
    assert_refused short "$line" 'cut off'
}

@test "a file cut off within a mapping is refused with that line" {
    local line
    line=$(line_of '^Pss:' 5)
    head -n "$line" clean >short
    assert_refused short "($line|$(line_of '^[0-9a-f]+-' 5))" 'cut off'
}

@test "a figure that is no number, or too large for one, is refused with its line" {
    local line
    line=$(line_of '^Rss:' 3)
    sed "${line}s/.*/Rss: many kB/" clean >words
    assert_refused words "$line" 'size|Rss'
    sed "${line}s/.*/Rss: 99999999999999999999 kB/" clean >huge
    assert_refused huge "$line" 'size|Rss'
}

@test "other files are refused as not an smaps" {
    cp /proc/self/status status
    cp /proc/self/maps maps
    cp /proc/self/smaps_rollup rollup
    cp "$BUILD/test/subjects/actor" program
    local file
    for file in status maps rollup; do
        assert_refused "$file" '[0-9]+' smaps
    done
    assert_refused program 1 binary
    assert_refused /dev/zero 1 .
}

@test "a file that cannot be read is status 2" {
    run memrecorder snapshot --smaps absent
    assert_error 2 'absent.*No such file'
    run memrecorder snapshot --smaps .
    assert_error 2 'directory'
}
