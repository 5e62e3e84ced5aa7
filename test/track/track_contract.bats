#!/usr/bin/env bats
# The tracker, preloaded by hand into programs that check their own counts.
# JEMALLOC, TCMALLOC and MIMALLOC name other builds of those allocators.

load ../helpers

TRACKER=$BUILD/libmemrecorder-track.so
SOURCES=$ROOT/test/subjects/contract
# Without builtins, the compiler keeps every call.
FLAGS=(-O1 -fno-builtin -w -D_GNU_SOURCE -pthread -I"$ROOT/lib")
SCENARIOS=(sizes resizes failures sized-frees foreign through-libc early threads forks clones
    plugins mappings)

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    cc "${FLAGS[@]}" -fPIC -c "$SOURCES"/{main,counts,family,processes,tables,own_malloc}.c
    cc "${FLAGS[@]}" -fPIC -shared -o libfirst.so "$SOURCES/plugin.c"
    cp libfirst.so libsecond.so
    link_contract contract
    if command -v g++ >/dev/null; then
        g++ "${FLAGS[@]}" -std=c++17 -c "$SOURCES/operators.cc"
        g++ "${FLAGS[@]}" -fPIC -shared -o libcxx.so "$SOURCES/plugin.cc"
        g++ -o operators operators.o counts.o
    fi
}

setup() {
    common_setup
    PATH=$BATS_FILE_TMPDIR:$PATH
}

# link_contract PROGRAM FLAG...: the program finds its plugins by RUNPATH, which would be ignored
# if the tracker called dlopen for it.
link_contract() {
    cc -pthread -o "$1" "$BATS_FILE_TMPDIR"/{main,counts,family,processes,tables}.o \
        -Wl,--enable-new-dtags,-rpath,"$BATS_FILE_TMPDIR" "${@:2}" -ldl -lm
}

# tracked [VARIABLE=VALUE...] COMMAND...: the command passes, with the tracker preloaded and then
# $ALLOCATOR.
tracked() {
    output=$(env LD_PRELOAD="$TRACKER ${ALLOCATOR-}" MEMRECORDER_TRACK=summary "$@" 2>&1) ||
        fail "$*: status $?: $output"
    [[ $output == *passed* ]] || fail "$*: $output"
}

# sampled BYTES COMMAND...: the same with call stacks, sampled once in that many bytes.
sampled() {
    tracked MEMRECORDER_TRACK=detail MEMRECORDER_TRACK_SAMPLE="$1" "${@:2}"
}

use_allocator() {
    [[ -z $(LD_PRELOAD=$1 env true 2>&1) ]] || skip "needs $1"
    ALLOCATOR=$1
}

# assert_contract ALLOCATOR [PROGRAM]
assert_contract() {
    local scenario
    for scenario in "${SCENARIOS[@]}"; do
        tracked "${2:-contract}" "$scenario"
        [[ $output == *"passed on $1"* ]] || fail "$scenario: $output"
        sampled 1000 "${2:-contract}" "$scenario"
    done
}

assert_operators() {
    need g++
    tracked operators forms
    sampled 1 operators forms
    # Debian's mimalloc aborts where it should throw, with the tracker or without.
    [[ ${ALLOCATOR-} == *mimalloc* ]] || tracked operators out-of-memory
}

@test "the malloc family keeps its contract and is counted exactly on glibc" {
    assert_contract libc
    tracked contract untouched
    assert_operators
}

@test "the contract holds when glibc maps every block by itself" {
    tracked MALLOC_MMAP_THRESHOLD_=0 MALLOC_TOP_PAD_=0 contract sizes
    tracked MALLOC_MMAP_THRESHOLD_=0 MALLOC_TOP_PAD_=0 contract resizes
}

@test "the contract holds on jemalloc" {
    use_allocator "${JEMALLOC:-libjemalloc.so.2}"
    assert_contract libjemalloc
    tracked contract untouched
    assert_operators
}

@test "the contract holds on tcmalloc" {
    use_allocator "${TCMALLOC:-libtcmalloc_minimal.so.4}"
    assert_contract libtcmalloc
    assert_operators
}

@test "the contract holds on mimalloc" {
    use_allocator "${MIMALLOC:-libmimalloc.so.2}"
    assert_contract libmimalloc
    assert_operators
}

@test "the contract holds on an allocator that the program is linked with" {
    link_contract linked -Wl,--no-as-needed -ljemalloc || skip "needs libjemalloc"
    SCENARIOS=(sizes foreign early forks)
    assert_contract libjemalloc ./linked
}

@test "the contract holds on an allocator that has no malloc_usable_size" {
    cc -shared -o libbare.so "$BATS_FILE_TMPDIR/own_malloc.o"
    tracked LD_PRELOAD="$TRACKER ./libbare.so" contract early
    assert_output "passed on libbare.so"
    tracked LD_PRELOAD="$TRACKER ./libbare.so" contract plugins
}

@test "a plugin's sized frees reach the allocator that it brought" {
    cc -w -fPIC -shared -o libpool.so -xc - <<<'char pool[64], *returned;
        void sdallocx(void *block) { returned = block; }'
    cc -w -fPIC -shared -o libpooled.so -Wl,--no-as-needed "$PWD/libpool.so" \
        -xc - <<<'extern char pool[], *returned;
        void sdallocx(void *block, long size, int flags);
        void *plugin_allocate(void) { sdallocx(pool, 64, 0); return returned; }'
    tracked contract plugin-allocator
}

@test "a program that is not PIE and takes malloc's address has no malloc of its own" {
    cat >address.c <<<'#include <stdlib.h>
        void *address_of_malloc(void) { return malloc; }'
    link_contract fixed -fno-pie -no-pie address.c
    tracked ./fixed through-libc
}

@test "a C program can load C++, which can run out of memory" {
    need g++
    tracked contract cxx-plugin
}

@test "a program's own operator new serves the forms that are built on it" {
    need g++
    g++ -w -o in-program "$BATS_FILE_TMPDIR"/{operators,counts}.o "$SOURCES/own_new.cc"
    tracked ./in-program own-new

    g++ -w -fPIC -shared -o libown.so "$SOURCES/own_new.cc"
    g++ -o in-library "$BATS_FILE_TMPDIR"/{operators,counts}.o "$PWD/libown.so"
    tracked ./in-library own-new
}

@test "a program with its own malloc runs unharmed, and is flagged" {
    need g++
    g++ -o own "$BATS_FILE_TMPDIR"/{operators,counts,own_malloc}.o
    tracked ./own own-malloc
}

@test "a program whose allocator is preloaded before the tracker runs unharmed, and is flagged" {
    need g++
    use_allocator "${JEMALLOC:-libjemalloc.so.2}"
    tracked LD_PRELOAD="$ALLOCATOR $TRACKER" operators own-malloc
}

@test "a site's estimates are unbiased, and exact when every allocation is taken" {
    sampled 1 contract samples
    sampled 500 contract samples
    sampled 8000 contract samples
}

@test "a full table says so, and the rest stays right" {
    sampled 1 contract full-sites
    tracked contract full-blocks
    tracked contract full-mappings
    tracked contract full-slabs
}

@test "there is no thread, signal handler, low descriptor or error left for dlerror" {
    tracked contract quiet
    sampled 1 contract quiet
}

@test "a descriptor that the program has taken over stays the program's" {
    tracked contract descriptors
}

@test "a recorder that is gone, and settings that make no sense, harm nothing" {
    tracked MEMRECORDER_TRACK_SOCKET="$SCRATCH" contract forks
    tracked MEMRECORDER_TRACK_SOCKET="$(printf '%0300d' 0)" MEMRECORDER_TRACK=all contract early
    sampled 0 contract early
    sampled 99999999999999999999999 contract early
}

@test "glibc's heap is classified as it is without the tracker" {
    need_memory_access
    local preload report=plain.json
    for preload in '' "$TRACKER"; do
        start_subject env LD_PRELOAD="$preload" actor small=16M arena=16M large=8M plain=4M ready stay
        memrecorder snapshot --pid "$SUBJECT" --json "$report" >/dev/null
        report=tracked.json
    done
    assert_sound_snapshot tracked.json
    assert_json tracked.json '.malloc.allocator == "glibc" and .malloc.complete' '.warnings == []'
    local figure
    for figure in .categories.{malloc_arenas,malloc_large,unknown}.rss_bytes .malloc.in_use_bytes; do
        assert_near tracked.json "$figure" "$(json plain.json "$figure")" 3%
    done
}

@test "a program that cannot create its counts file runs untracked" {
    local limit
    for limit in '-f 1' '-v 30000'; do
        run -0 bash -c "ulimit $limit; LD_PRELOAD=$TRACKER exec sh -c 'cat /proc/self/maps | sort'"
        assert_output --partial libmemrecorder-track.so
        refute_output --partial memfd:memrecorder-track
    done
}
