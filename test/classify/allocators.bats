#!/usr/bin/env bats
# Allocators other than glibc's, against the addresses that the program itself was given.
# JEMALLOC, TCMALLOC and MIMALLOC name other libraries to preload; GO and PYTHON, other programs.

load ../helpers
load ../recorder

setup() {
    common_setup
    need_memory_access
}

# preload LIBRARY: sets $PRELOAD to a prefix for a command.
preload() {
    PRELOAD=(env "LD_PRELOAD=$1")
    [[ -z $("${PRELOAD[@]}" true 2>&1) ]] || skip "needs $1"
}

preload_jemalloc() { preload "${JEMALLOC:-libjemalloc.so.2}"; }
preload_tcmalloc() { preload "${TCMALLOC:-libtcmalloc_minimal.so.4}"; }
preload_mimalloc() { preload "${MIMALLOC:-libmimalloc.so.2}"; }

# link_hoarder COMPILER FLAG...: makes ./program, with no symbols.
link_hoarder() {
    need "$1"
    "$1" -D_GNU_SOURCE -O0 -s -pthread -o program "$ROOT/test/subjects/heap_holder.c" "${@:2}" ||
        skip "cannot link with $*"
}

snapshot() {
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >/dev/null
    assert_sound_snapshot snapshot.json
}

# assert_little_is_unknown OWN_MIB: the program's own mappings are unknown, and at most 1% of the rest is.
assert_little_is_unknown() {
    assert_ranges snapshot.json own '.category == "unknown"'
    assert_json snapshot.json \
        ".categories.unknown.rss_bytes - $1 * MiB <= (.totals.rss_bytes - $1 * MiB) / 100"
}

# assert_allocator_is_read ALLOCATOR [EVIDENCE]: checks a snapshot of the subject `heap_holder`.
assert_allocator_is_read() {
    local kind evidence=${2:-runtime|header}
    snapshot
    assert_json snapshot.json ".malloc.allocator == \"$1\"" '.warnings == []'
    for kind in block huge; do
        assert_ranges snapshot.json "$kind" "(.category | startswith(\"malloc\")) and
            (.evidence | test(\"$evidence\")) and (\"$1\" == \"glibc\" or (.label | test(\"$1\")))"
    done
    for kind in first-worker second-worker; do
        assert_ranges snapshot.json "$kind" ".category == \"thread_stacks\" and .label == \"$kind\""
    done
    # musl unmaps the stack of a thread that has ended.
    [[ $1 == musl ]] || assert_ranges snapshot.json ended '.category == "thread_stacks" and .label == "cached stack"'
    assert_little_is_unknown 12
}

@test "jemalloc, preloaded" {
    preload_jemalloc
    start_subject "${PRELOAD[@]}" heap_holder
    assert_allocator_is_read jemalloc
}

@test "jemalloc that unmaps what it frees" {
    preload_jemalloc
    start_subject "${PRELOAD[@]}" MALLOC_CONF=retain:false,dirty_decay_ms:0 heap_holder
    assert_allocator_is_read jemalloc
}

@test "jemalloc, linked in and stripped" {
    link_hoarder cc -l:libjemalloc_pic.a -lm
    start_subject ./program
    assert_allocator_is_read jemalloc
}

@test "tcmalloc, preloaded, has the break" {
    preload_tcmalloc
    start_subject "${PRELOAD[@]}" heap_holder
    assert_allocator_is_read tcmalloc name
}

@test "tcmalloc without the break" {
    preload_tcmalloc
    start_subject "${PRELOAD[@]}" TCMALLOC_SKIP_SBRK=true heap_holder
    assert_allocator_is_read tcmalloc 'runtime|name'
}

@test "tcmalloc in a static, stripped program" {
    link_hoarder cc -static -l:libtcmalloc_minimal.a -lstdc++ -lm
    start_subject ./program
    assert_allocator_is_read tcmalloc name
}

@test "mimalloc, preloaded" {
    preload_mimalloc
    start_subject "${PRELOAD[@]}" heap_holder
    assert_allocator_is_read mimalloc
}

@test "an allocator is known by its structures, whatever its file is called" {
    preload_mimalloc
    cp "$("${PRELOAD[@]}" grep -om1 '/.*libmimalloc.*' /proc/self/maps)" libother.so
    start_subject env LD_PRELOAD="$PWD/libother.so" heap_holder
    snapshot
    assert_ranges snapshot.json block '.label | test("mimalloc")'
    assert_little_is_unknown 12
}

@test "a library that only has an allocator's name gets a warning and no memory" {
    need cc
    cc -shared -o libjemalloc.so.2 -x c /dev/null
    start_subject env LD_PRELOAD="$PWD/libjemalloc.so.2" heap_holder
    snapshot
    assert_warning snapshot.json allocator_not_read
    assert_json snapshot.json '.malloc.allocator == "glibc"'
    assert_ranges snapshot.json block '(.category | startswith("malloc")) and (.label // "" | test("jemalloc") | not)'
    assert_little_is_unknown 12
}

@test "glibc in a static, stripped program" {
    link_hoarder cc -static
    start_subject ./program
    assert_allocator_is_read glibc 'header|name'
}

@test "musl" {
    link_hoarder musl-gcc
    start_subject ./program
    assert_allocator_is_read musl
    assert_ranges snapshot.json huge '.category == "malloc_large"'
}

@test "musl in a static, stripped program" {
    link_hoarder musl-gcc -static
    start_subject ./program
    assert_allocator_is_read musl
}

@test "Go's heap is as large as its runtime says" {
    need "${GO:-go}"
    GOCACHE=${GOCACHE:-$SCRATCH/cache} GOTOOLCHAIN=local CGO_ENABLED=0 "${GO:-go}" build \
        -ldflags '-s -w' -o program "$ROOT/test/subjects/heap_holder.go"
    start_subject ./program
    snapshot
    assert_ranges snapshot.json block '.category == "heap" and .evidence == "runtime"'
    assert_near snapshot.json .categories.heap.rss_bytes "$(fact heap)" 3%
    assert_json snapshot.json 'all(.ranges[]; .category | startswith("malloc") | not)' \
        '.malloc.allocator == null'
    assert_little_is_unknown 8
}

@test "Python's arenas are the ones that it counts itself" {
    need "${PYTHON:-python3}"
    start_subject "${PYTHON:-python3}" "$ROOT/test/subjects/heap_holder.py"
    snapshot
    assert_ranges snapshot.json block '.category == "malloc_arenas" and .label == "pymalloc arenas"'
    local start end reserved=0
    while read -r start end; do
        reserved=$((reserved + end - start))
    done < <(json snapshot.json '.ranges[] | select(.label == "pymalloc arenas") | "\(.start) \(.end)"')
    assert_equal "$reserved" "$(sed -n 's|.* bytes/arena *= *||p' "$FACTS" | tr -d ,)"
    assert_json snapshot.json '.malloc.allocator == "glibc"'
    assert_little_is_unknown 8
}

# assert_runtime_on_each_allocator RUNTIME COMMAND...: on each allocator, the runtime keeps its heap and 99% has a name.
assert_runtime_on_each_allocator() {
    local allocator
    for allocator in jemalloc tcmalloc mimalloc; do
        "preload_$allocator"
        start_subject "${PRELOAD[@]}" "${@:2}"
        snapshot
        assert_json snapshot.json ".target.runtime == \"$1\" and .malloc.allocator == \"$allocator\"" \
            '.categories.heap.rss_bytes > 32 * MiB' \
            "[.ranges[] | select(.label // \"\" | startswith(\"$allocator \")).rss_bytes] | add > 64 * MiB" \
            '.categories.unknown.rss_bytes <= .totals.rss_bytes / 100'
        end_session "$SUBJECT"
    done
}

@test "a JVM on each allocator" {
    need java javac
    cat >Direct.java <<'END'
public class Direct {
    static final Object[] kept = {new byte[48 << 20], java.nio.ByteBuffer.allocateDirect(64 << 20)};

    public static void main(String[] args) throws Exception {
        System.out.println("ready");
        Thread.sleep(600000);
    }
}
END
    javac -J-XX:TieredStopAtLevel=1 Direct.java
    assert_runtime_on_each_allocator hotspot java -Xmx256m -XX:+UseG1GC Direct
}

@test "Node on each allocator" {
    need node
    assert_runtime_on_each_allocator v8 node -e 'globalThis.kept = [Buffer.alloc(64 << 20, 1), new Array(6e6).fill(1)];
        setTimeout(() => {}, 600000); console.log("ready")'
}

# count_reads: prints how often a snapshot reads the subject's memory or its page tables.
count_reads() {
    ASAN_OPTIONS=detect_leaks=0 strace -f -e trace=pread64,ioctl -o calls.txt \
        memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >/dev/null
    grep -cE 'pread64\(|ioctl\(' calls.txt
}

@test "a static array of pointers to blocks costs no read for each" {
    need strace
    local allocator reads
    for allocator in jemalloc tcmalloc mimalloc; do
        "preload_$allocator"
        start_subject "${PRELOAD[@]}" "$BUILD/scripts/hold-blocks" 32 4096 1
        reads=$(count_reads)
        echo "$allocator: $reads reads for 8192 blocks"
        ((reads < 8192 / 4))
        assert_json snapshot.json ".malloc.allocator == \"$allocator\"" \
            '.categories.malloc_arenas.rss_bytes >= 32 * MiB'
        end_session "$SUBJECT"
    done
}

@test "a recording counts what a snapshot does" {
    preload_jemalloc
    start_subject "${PRELOAD[@]}" MALLOC_CONF=dirty_decay_ms:-1 heap_holder
    snapshot
    record_walks 3
    assert_near report.json .categories.malloc_arenas.rss.last_bytes \
        "$(json snapshot.json .categories.malloc_arenas.rss_bytes)" 1%
}
