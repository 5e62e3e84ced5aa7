#!/usr/bin/env bats
# glibc's arenas, mapped blocks and stacks, against mallinfo2 and the addresses that the program was
# given. GLIBC names a folder with another glibc and its development files, unpacked.

load ../helpers
load ../recorder

# link_subject NAME: builds it for the glibc in $GLIBC, whose loader then starts it.
link_subject() {
    local libraries start loader
    libraries=$(dirname "$(find "$GLIBC/" -name libc.so.6 -print -quit)")
    start=$(dirname "$(find "$GLIBC/" -name Scrt1.o -print -quit)")
    loader=$(find "$libraries/" -name 'ld-linux*.so.*' -print -quit)
    cc -D_GNU_SOURCE -O2 -fPIE -pie -nostdlib --sysroot="$GLIBC" -o "$BATS_FILE_TMPDIR/$1" \
        -idirafter /usr/include -idirafter "/usr/include/$(cc -print-multiarch)" \
        "$start"/{Scrt1,crti}.o "$ROOT/test/subjects/$1.c" "$libraries"/lib{pthread.so.0,c.so.6} \
        "$start"/{libc_nonshared.a,crtn.o} -lgcc \
        -Wl,--dynamic-linker="$loader",-rpath,"$libraries",-rpath-link,"$libraries",--disable-new-dtags
}

setup_file() {
    [[ -n ${GLIBC-} ]] || return 0
    link_subject glibc_layout
    link_subject fragments
    link_subject blocks
}

setup() {
    common_setup
    need_memory_access
    PATH=$BATS_FILE_TMPDIR:$PATH
}

snapshot() {
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >/dev/null
    assert_sound_snapshot snapshot.json
}

# assert_stack WORD LABEL: the stack that pthread_getattr_np gave, and nothing above it.
assert_stack() {
    local bounds
    bounds=$(fact "$1")
    assert_ranges snapshot.json "$1" ".category == \"thread_stacks\" and .label == \"$2\" and
        .evidence == \"header\" and .end == \"${bounds#*-}\""
}

assert_layout() {
    assert_json snapshot.json '.warnings == []' .malloc.complete
    assert_ranges snapshot.json small '.category == "malloc_arenas" and .evidence != "shape"'
    assert_ranges snapshot.json large '.category == "malloc_large" and .evidence == "header"'
    assert_ranges snapshot.json own '.category == "unknown"'
    assert_stack guarded guarded
    assert_stack unguarded unguarded
    assert_stack supplied supplied
    assert_stack unjoined 'ended, not joined'
    assert_stack joined 'cached stack'

    # From 2.43, each realloc that moves a mapped block's end adds 16 bytes to glibc's own total.
    assert_near snapshot.json .categories.malloc_large.reserved_bytes "$(fact mapped_bytes)" 32
    assert_near snapshot.json .malloc.in_use_bytes "$(fact in_use)" 32
    assert_near snapshot.json .malloc.free_bytes "$(fact free)" 0
}

assert_recording_agrees() {
    local category
    record_walks 1
    for category in malloc_arenas malloc_large thread_stacks; do
        assert_near report.json ".categories.$category.rss.last_bytes" \
            "$(json snapshot.json ".categories.$category.rss_bytes")" '4 * KiB'
    done
}

# Without the program's memory there are only shapes, which may miss a thing but not invent one.
assert_saved_smaps_agrees() {
    cat "/proc/$SUBJECT/smaps" >smaps
    memrecorder snapshot --smaps smaps --json saved.json >/dev/null
    assert_ranges saved.json guarded '.category == "thread_stacks"'
    assert_ranges saved.json own '.category == "unknown"'
}

# assert_predicts_trim FRAGMENTS-ARGUMENT...: adds the prediction's error to $TRIM_ERROR.
assert_predicts_trim() {
    local error
    start_subject fragments "$@"
    snapshot
    assert_near snapshot.json .malloc.free_bytes "$(fact free)" 0
    assert_near snapshot.json .malloc.in_use_bytes "$(fact in_use)" 0
    advance
    await "trimmed 1"
    assert_near snapshot.json .malloc.trimmable_bytes "$(fact released)" '16 * KiB'
    error=$(json snapshot.json ".malloc.trimmable_bytes - $(fact released) | fabs")
    TRIM_ERROR=$((TRIM_ERROR + error))
}

# check_with_hugetlb VALUE: with that value of the tunable glibc.malloc.hugetlb.
check_with_hugetlb() {
    local version row own=0 range TRIM_ERROR=0
    export GLIBC_TUNABLES=glibc.malloc.hugetlb=$1
    start_subject glibc_layout
    version=$(fact version)
    (($1 == 0 || ${version#2.} >= 35)) || skip "glibc $version has no such tunable"
    snapshot
    assert_layout
    assert_recording_agrees
    assert_saved_smaps_agrees

    while read -r range; do
        own=$((own + ${range#*-} - ${range%-*}))
    done < <(sed -n 's/^own //p' "$FACTS")
    row=$(json snapshot.json "[.malloc.in_use_bytes - $(fact in_use), .malloc.free_bytes - $(fact free),
        .categories.malloc_large.reserved_bytes - $(fact mapped_bytes),
        (.categories.unknown.rss_bytes - $own) / KiB] | map(tostring) | join(\" | \")")
    assert_near snapshot.json .categories.unknown.rss_bytes "$own" "64 * KiB + $(huge_page_slack)"

    assert_predicts_trim fast 0 4M
    assert_predicts_trim tail 2 4M
    assert_predicts_trim wide 0 16M
    [[ -z ${MATRIX-} ]] || printf '# | %s |\n' >&3 \
        'glibc | hugetlb | In use, B | Free, B | Mapped, B | Unknown, KiB | Trim, KiB' \
        "$version | $1 | $row | $((TRIM_ERROR / 1024))"
}

@test "arenas, mapped blocks and stacks" {
    check_with_hugetlb 0
}

@test "arenas, mapped blocks and stacks with transparent huge pages" {
    check_with_hugetlb 1
}

@test "with hugetlb pages asked for, where the main arena leaves the break" {
    check_with_hugetlb 2
}

@test "a main arena that goes on in mappings when the break cannot grow" {
    start_subject glibc_layout block-break
    snapshot
    assert_layout
    assert_json snapshot.json '[.ranges[] | select(.label == "main arena") | .evidence] | unique ==
        ["header", "name"]'
    assert_recording_agrees
}

@test "a census counts the blocks of the main arena, of a thread's, and the mapped ones" {
    start_subject blocks plain small mapped
    run -1 memrecorder leaks --pid "$SUBJECT" --duration 4s --json leaks.json
    assert_json leaks.json '[.suspects[].block_bytes] | sort == [40, 4008, 200688]'
    kill -USR1 "$SUBJECT"
    await leaked
    memrecorder leaks --pid "$SUBJECT" --duration 3s --json leaks.json
    assert_near leaks.json .malloc.blocks "$(fact leaked) + 10" 10
}
