#!/usr/bin/env bats
# OpenJ9 from files. The fixtures are Tomcat on OpenJ9 0.59; expected.json is what pagemap counted
# in the VM's own segments.

load ../helpers

CAPTURES=(gencon balanced full-refs)

# unpack NAME: leaves smaps, javacore.txt and expected.json here.
unpack() {
    local folder=$ROOT/test/fixtures/openj9-$1
    gzip -dc "$folder/smaps.gz" >smaps
    gzip -dc "$folder/javacore.txt.gz" >javacore.txt
    cp "$folder/expected.json" .
}

# join_files [JAVACORE [RESULT]]
join_files() {
    memrecorder snapshot --smaps smaps --javacore "${1:-javacore.txt}" --json "${2:-out.json}"
}

# assert_expected TOLERANCE CATEGORY...
assert_expected() {
    local category
    for category in "${@:2}"; do
        assert_near out.json ".categories.$category.rss_bytes // 0" \
            "$(json expected.json ".resident_bytes.$category")" "$1"
    done
}

need_public() {
    PUBLIC=${MEMRECORDER_CAPTURES-}/public
    [[ -n ${MEMRECORDER_CAPTURES-} && -d $PUBLIC ]] || skip "needs MEMRECORDER_CAPTURES"
}

# start_vm JAVACORE: starts an OpenJ9 and has it write that file.
start_vm() {
    [[ -n ${OPENJ9_HOME-} ]] || skip "needs OPENJ9_HOME"
    cat >Idle.java <<'JAVA'
class Idle {
    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
JAVA
    start_subject env PASSWORD=hunter2 "$OPENJ9_HOME/bin/java" -Xmx64m -Xshareclasses:none \
        -Dcom.ibm.tools.attach.enable=no "-Xdump:java:defaults:file=$SCRATCH/$1" Idle.java
    kill -QUIT "$SUBJECT"
    wait_until grep -qs 'END OF DUMP' "$1"
}

@test "a javacore and an smaps give what pagemap counted" {
    for capture in "${CAPTURES[@]}"; do
        unpack "$capture"
        join_files
        assert_sound_snapshot out.json
        assert_json out.json '.target.runtime == "openj9"' \
            '[.warnings[].code] == ["openj9_unrecognised"]' \
            '.categories | with_entries(select(.value == null)) | keys == ["gc_data"]'
        assert_expected 2% heap code_cache shared_classes
        assert_expected 15% jit_data class_segments
        assert_json out.json '.categories.class_segments | .rss_bytes <= .reserved_bytes'
    done
}

@test "an smaps alone gives the caches, a compressed heap and the disclaim files" {
    for capture in "${CAPTURES[@]}"; do
        unpack "$capture"
        memrecorder snapshot --smaps smaps --json out.json
        assert_expected 3% code_cache shared_classes
        if [[ $capture == full-refs ]]; then
            assert_json out.json '.categories | has("heap") and .heap == null'
        else
            assert_expected 3% heap
        fi
        assert_near out.json .categories.jit_data.rss_bytes \
            "$(awk '/^[0-9a-f]+-/ { ours = /omrvmem_/ } ours && /^Rss:/ { sum += $2 }
                END { print sum }' smaps) * KiB" 0
    done
}

@test "estimates are marked, and what smaps counted is not" {
    unpack gencon
    run -0 join_files
    assert_line --regexp '^  estimated: .* of it$'
    assert_json out.json '.categories.class_segments | .estimated_bytes > .rss_bytes / 2' \
        '.categories.code_cache.estimated_bytes == 0' '.categories.heap.estimated_bytes == 0' \
        'any(.ranges[]; .label == "RAM classes" and .estimated)' \
        'all(.ranges[] | select(.category == "code_cache"); .estimated | not)'
}

@test "NATIVEMEMINFO becomes counters" {
    unpack gencon
    join_files
    assert_near out.json '.counters["openj9.total"].bytes' 1142174496 KiB
    assert_near out.json '.counters["openj9.jit.other"].bytes' 9346584 KiB
    assert_near out.json .counters.off_heap_buffers.bytes 83248 KiB
    assert_json out.json \
        '.counters["openj9.jit.jit_code_cache"] == {category: "code_cache", bytes: (256 * MiB)}' \
        '[.counters["openj9.total", "openj9.vm", "openj9.vm.other"].category] ==
            ["runtime_other", "runtime_other", "malloc_arenas"]'

    sed 's/--Java Heap:/--Java Heap Sparse:/' javacore.txt >sparse.txt
    join_files sparse.txt out.json
    assert_json out.json '.counters["openj9.vm.memory_manager_gc.java_heap_sparse"].category == "heap"'
}

@test "a javacore reads alike as it was saved, and in the old form" {
    unpack gencon
    join_files javacore.txt clean.json
    { printf '\xef\xbb\xbf$ cat javacore.txt\n' && sed 's/$/ \r/' javacore.txt; } >saved.txt
    sed -E '/^1STSEGMENT/s/0x0*([0-9A-F])/\1/g; /^1CIPROCESSID/d
        s/^1STHEAPTYPE/1STSEGTYPE/' javacore.txt >old.txt
    sed '/^1CIPROCESSID/a 2CIENVVAR      ODD=a\x00b' javacore.txt >nul.txt
    for form in saved.txt old.txt nul.txt; do
        join_files "$form"
        cmp clean.json out.json
    done
    awk '$1 == "1STHEAPREGION" { print "1STSEGMENT", $2, $3, $4, $4, "00000009", $5; next } 1' \
        old.txt | sed '/^1STHEAPSPACE/d' | join_files -
    assert_expected 2% heap
    assert_json out.json 'any(.ranges[]; .label == "Java heap" and .evidence == "runtime")'
}

@test "a javacore reads alike below a mail and the VM's log" {
    unpack gencon
    memrecorder snapshot --smaps smaps --javacore javacore.txt --json clean.json
    {
        printf '%s\n' 'Subject: out of memory' '{"level":"error"}' '[main] the dump follows'
        printf 'JVMDUMP039I Processing dump event "user", detail "" - please wait.\n%.0s' {1..200}
        cat javacore.txt
    } >pasted.txt
    memrecorder snapshot --smaps smaps --javacore pasted.txt --json pasted.json
    diff clean.json pasted.json
    assert_json pasted.json '.counters["openj9.total"].bytes > 0'
}

@test "a javacore of another process is refused, by its pid or by its addresses" {
    unpack full-refs
    mv javacore.txt other.txt
    unpack gencon
    run join_files other.txt
    assert_error 2 'another process: pid 18227 wrote it, and this is pid 18151'
    sed -i '/^1CIPROCESSID/d' other.txt
    run join_files other.txt
    assert_error 2 'another process: its segments'
    cp "$ROOT/test/fixtures/actor.smaps" smaps
    run join_files
    assert_error 2 'another process: .*not loaded OpenJ9'
    [[ ! -e out.json ]]
}

@test "a javacore that is cut short is used as far as it goes" {
    unpack full-refs
    sed '/^1STSEGTYPE *Class Memory/q' javacore.txt >cut.txt
    printf '1STSEGMENT     0x00007F69C405C0E0 0x00007F' >>cut.txt
    join_files cut.txt
    assert_warning out.json javacore_cut_off
    assert_expected 2% heap code_cache shared_classes
}

@test "what is not one sound javacore is refused" {
    unpack gencon
    run join_files smaps
    assert_error 2 'smaps is not a javacore'
    cat javacore.txt javacore.txt >two.txt
    run join_files two.txt
    assert_error 2 'a second javacore'
    sed '/^1STHEAPREGION/s/0x00000000E/?/' javacore.txt >damaged.txt
    run join_files damaged.txt
    assert_error 2 'damaged.txt:[0-9]+: this 1STHEAPREGION line is damaged'
    head -c 5M /dev/zero | tr '\0' x >long.txt
    run join_files long.txt
    assert_error 2 'long.txt:1: '
    run join_files javacore.txt javacore.txt
    assert_failure 2
    grep -q 'END OF DUMP' javacore.txt
}

@test "the environment reaches no output" {
    unpack gencon
    sed -i '/^1CIPROCESSID/a 2CIENVVAR      PASSWORD=hunter2\n1MEMUSER hunter2: 1 bytes' javacore.txt
    run -0 memrecorder snapshot --smaps smaps --javacore javacore.txt --ranges --json out.json
    refute_output --partial hunter2
    run -1 grep hunter2 out.json
}

@test "executable stacks are not code, and a false [heap] is not malloc's" {
    unpack gencon
    memrecorder snapshot --smaps smaps --json clean.json
    awk '/^[0-9a-f]+-/ { if (guard && NF == 5) sub(/rw-p/, "rwxp"); closed = $2 == "---p" }
        /^Size:/ { guard = closed && $2 == 4 }
        /^00010000-/ { $0 = $0 " [heap]" } 1' smaps >traps
    (($(grep -c rwxp traps) > 30))
    memrecorder snapshot --smaps traps --json out.json
    for category in code_cache thread_stacks runtime_other malloc_arenas; do
        assert_near out.json ".categories.$category.rss_bytes" \
            "$(json clean.json ".categories.$category.rss_bytes")" 0
    done
}

@test "the public smaps reads correctly" {
    need_public
    memrecorder snapshot --smaps "$PUBLIC/smaps-ibm8-2019.txt" --json out.json
    assert_sound_snapshot out.json
    assert_json out.json '.categories.heap.rss_bytes == (1368064 + 206976) * KiB' \
        '.categories.code_cache.rss_bytes == 11484 * KiB' \
        '.categories.shared_classes.rss_bytes == 15316 * KiB' \
        '.categories.runtime_other.rss_bytes == 204716 * KiB'
}

@test "the public javacores parse, and belong to no smaps of ours" {
    need_public
    for javacore in "$PUBLIC"/javacore-*.txt; do
        run memrecorder snapshot --smaps "$PUBLIC/smaps-ibm8-2019.txt" --javacore "$javacore"
        assert_error 2 'another process: its segments'
    done
}

@test "a real VM's files agree with its live walk" {
    need_memory_access
    start_vm javacore.txt
    cat "/proc/$SUBJECT/smaps" >smaps
    memrecorder snapshot --pid "$SUBJECT" --javacore javacore.txt --json live.json
    join_files
    grep -q hunter2 javacore.txt
    run -1 grep hunter2 live.json out.json
    assert_json live.json '.categories.class_segments.estimated_bytes == 0'
    assert_near out.json .categories.class_segments.rss_bytes \
        "$(json live.json .categories.class_segments.rss_bytes)" 15%
    assert_json out.json \
        "(.counters | keys) - $(json live.json '.counters | keys') == []" \
        '.counters["openj9.total"].bytes > 0'

    sed -i -E 's/^(1CIPROCESSID).*/\1 Process ID: 1 (0x1)/' javacore.txt
    run memrecorder snapshot --pid "$SUBJECT" --javacore javacore.txt
    assert_error 2 "another process: pid 1 wrote it, and this is pid $SUBJECT"
}
