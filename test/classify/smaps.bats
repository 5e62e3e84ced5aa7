#!/usr/bin/env bats
# Snapshots from a saved smaps. The fixture is that of
#   actor file=data shared=2M small=3M arena=5M stack=1M plain=6M ready stay

load ../helpers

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

@test "CRLF and a byte order mark change nothing" {
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' clean; } >windows
    assert_reads_like_the_clean_file windows
}

@test "UTF-16, CR alone and a prompt are refused with their cause" {
    iconv -f UTF-8 -t UTF-16 <clean >wide
    assert_refused wide 1 'NUL bytes.*iconv'
    tr '\n' '\r' <clean >mac
    assert_refused mac 1 'CR alone'
    { echo && echo 'root@host:~# cat /proc/4242/smaps' && cat clean; } >pasted
    assert_refused pasted 2 'other text'
}

@test "blank lines, tabs, trailing spaces and no last newline change nothing" {
    sed -E 's/^([A-Za-z_]+:) +(.*)/\1\t\2  /; G' clean | head -c -2 >spaced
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

@test "an excerpt gives the mappings that it has, and says that it is one" {
    local first last
    first=$(line_of '^[0-9a-f]+-' 3) last=$(line_of '^Pss:' 9)
    sed -n "$(line_of '^Pss:' 2),${last}p" clean >excerpt
    run -0 memrecorder snapshot --smaps excerpt --json snapshot.json
    assert_warning snapshot.json cut_off
    assert_warning snapshot.json skipped_lines
    assert_json snapshot.json '.totals.swap_bytes == null' \
        ".totals.rss_bytes == $(sed -n "$first,${last}p" clean | awk '/^Rss:/ { sum += $2 } END { print sum }') * KiB"
}

@test "pmap's three tables give what smaps gives, and null for what they lack" {
    need pmap
    make_file data 4
    start_subject actor file=data shared=2M small=3M arena=5M stack=1M plain=6M ready stay
    memrecorder snapshot --smaps "/proc/$SUBJECT/smaps" --json smaps.json
    local option figure
    for option in -x -X -XX -XXp; do
        pmap "$option" "$SUBJECT" >"pmap$option"
        run -0 memrecorder snapshot --smaps "pmap$option" --json "pmap$option.json"
        refute_warning "pmap$option.json" cut_off
        refute_warning "pmap$option.json" skipped_lines
        for figure in .totals .categories.{mapped_files,shared_memory,malloc_arenas,thread_stacks,libraries,unknown}; do
            assert_near "pmap$option.json" "$figure.rss_bytes" "$(json smaps.json "$figure.rss_bytes")" '64 * KiB'
        done
    done
    assert_json pmap-x.json '.totals | [.pss_bytes, .uss_bytes, .swap_bytes, .anon_swap_bytes] | all(. == null)'
    assert_json pmap-X.json '.totals | .uss_bytes == null and .swap_bytes == 0'
    for option in -X -XX; do
        assert_near "pmap$option.json" .totals.pss_bytes "$(json smaps.json .totals.pss_bytes)" '512 * KiB'
        assert_near "pmap$option.json" .totals.anon_swap_bytes "$(json smaps.json .totals.anon_swap_bytes)" '64 * KiB'
    done
    assert_warning pmap-x.json pmap_lacks_detail
    refute_warning pmap-XXp.json pmap_lacks_detail
    assert_equal "$(json pmap-XXp.json '[.ranges[] | [.start, .category, .label]]')" \
        "$(json smaps.json '[.ranges[] | [.start, .category, .label]]')"

    sort -n -k 3 pmap-x | memrecorder snapshot --smaps - --json sorted.json
    assert_equal "$(json sorted.json .categories)" "$(json pmap-x.json .categories)"
    pmap "$SUBJECT" >plain
    assert_refused plain 2 'Plain pmap has no RSS'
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
    assert_refused program 1 'NUL bytes'
    assert_refused /dev/zero 1 'NUL bytes'
}

@test "a file that cannot be read is status 2" {
    run memrecorder snapshot --smaps absent
    assert_error 2 'absent.*No such file'
    run memrecorder snapshot --smaps .
    assert_error 2 'directory'
}
