#!/usr/bin/env bats
# Go, CPython, jemalloc, Ruby and .NET against their own statistics, in the middle of a load. A subject
# prints those and stops itself at once, so that both describe one moment. GO, PYTHON, RUBY and DOTNET
# name other programs; REDIS and POSTGRES, other folders of programs.

load ../helpers
load ../recorder

setup() {
    common_setup
    need_memory_access
}

snapshot() {
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >snapshot.txt
    assert_sound_snapshot snapshot.json
}

is_stopped() {
    read_stat "$SUBJECT" && [[ ${STAT[0]} == T ]]
}

# Leaves the snapshot of the stopped subject, and its line "stats" in own.json.
snapshot_beside_stats() {
    wait_until is_stopped
    fact stats >own.json || :
    snapshot
    assert_json snapshot.json '.warnings == []'
}

# agree NAME OURS OWN [TOLERANCE]: the filters are of snapshot.json and own.json. ERRORS collects how
# far apart they are, for scripts/matrix.
agree() {
    local own
    own=$(json own.json "$3")
    assert_near snapshot.json "$2" "$own" "${4:-3%}"
    ERRORS+="${ERRORS:+, }$1 $(json snapshot.json "($2) / ([$own, 1] | max) - 1 | . * 1000 | round / 10 + 0")%"
}

print_row() {
    [[ -z ${MATRIX-} ]] || printf '# | Runtime | Against its own figures | `unknown`, of RSS |\n# | %s | %s | %s%% |\n' \
        "$1" "$ERRORS" "$(json snapshot.json '.categories.unknown.rss_bytes / .totals.rss_bytes * 1000 | round / 10')" >&3
}

labelled() {
    echo "[.ranges[] | select(.label == \"$1\").rss_bytes] | add // 0"
}

build_stripped_go() {
    need "${GO:-go}"
    GOCACHE=${GOCACHE:-$SCRATCH/cache} GOTOOLCHAIN=local CGO_ENABLED=0 "${GO:-go}" build \
        -ldflags '-s -w' -o program "$ROOT/test/subjects/busy_heap.go"
}

@test "Go's objects, stacks, free spans and own memory are those of runtime.MemStats, stripped" {
    build_stripped_go
    start_subject ./program
    record_walks 3
    assert_json report.json '.target.runtime == "go"' '.categories.thread_stacks.rss.peak_bytes > 40 * MiB' \
        '.counters.heap_live.stats.peak_bytes > 50 * MiB'

    kill -USR1 "$SUBJECT"
    snapshot_beside_stats
    agree objects .counters.heap_used.bytes .alloc
    agree 'their spans' "$(labelled 'Go objects')" .in_use
    agree stacks .categories.thread_stacks.rss_bytes .stacks
    agree heap .categories.heap.rss_bytes '.in_use + .free'
    agree 'its own' '.counters."go.runtime".bytes' .own
    assert_near snapshot.json '.counters."go.free_spans".bytes' "$(json own.json .free)" '2 * MiB'
    assert_near snapshot.json "$(labelled 'Go free spans')" "$(json own.json .free)" '4 * MiB'
    # The next collection is due when the heap has doubled, with the stacks counted in.
    assert_json snapshot.json "$(json own.json .goal) as \$goal | .counters.heap_live.bytes
        | 2 * . <= \$goal and 2 * . + 64 * MiB > \$goal"
    print_row "Go $("${GO:-go}" env GOVERSION | tr -d go)"
}

@test "Go's spans are read while the heap grows, and their list moves to new mappings" {
    build_stripped_go
    background env GOGC=400 ./program >facts
    local has_grown=false
    until $has_grown; do
        ! grep -q ready facts || has_grown=true
        memrecorder snapshot --pid "$STARTED" --json growing.json >/dev/null
        assert_json growing.json '.categories.heap.rss_bytes < 200 * MiB or .counters."go.stacks".bytes > 0'
    done
    assert_json growing.json '.categories.heap.rss_bytes >= 200 * MiB'
}

@test "Python's bytes in use and free are those of sys._debugmallocstats" {
    need "${PYTHON:-python3}"
    start_subject "${PYTHON:-python3}" "$ROOT/test/subjects/busy_heap.py"
    kill -USR1 "$SUBJECT"
    snapshot_beside_stats
    tr -d , <"$FACTS" | awk '/in allocated blocks/ { used = $NF } /in available blocks|unused pools/ { free += $NF }
        END { printf "{\"in_use\": %d, \"free\": %d}", used, free }' >own.json
    assert_json snapshot.json '.target.runtime == "cpython"'
    agree 'in use' .counters.pymalloc_in_use.bytes .in_use
    agree free .counters.pymalloc_free.bytes .free
    print_row "$("${PYTHON:-python3}" -V)"

    # A recording reads only some of the pools.
    record_walks 2
    assert_near report.json .counters.pymalloc_in_use.stats.last_bytes "$(json own.json .in_use)" 15%
}

redis() {
    "$REDIS_CLI" -s redis.sock "$@"
}

# Debian's server is the same program as its checker, whose package starts no service.
start_redis() {
    REDIS_CLI=${REDIS:+$REDIS/}redis-cli
    need "$REDIS_CLI"
    ln -s "$(command -v "${REDIS:+$REDIS/}redis-check-rdb")" redis-server
    ./redis-server --version | grep -q jemalloc || skip "needs a Redis with jemalloc"
    background ./redis-server --port 0 --unixsocket redis.sock --save '' >redis.log
    SUBJECT=$STARTED
    wait_until redis ping &>/dev/null
    redis eval "for i = 1, 300000 do redis.call('set', 'k' .. i, string.rep('x', 200 + i % 100)) end" 0
}

# Redis updates these figures ten times a second, and jemalloc returns dirty pages meanwhile.
redis_agrees() {
    redis info memory | tr -d '\r' | awk -F : '/^allocator_(allocated|active)/ { printf "%s\"%s\": %s", sep, $1, $2
        sep = ", " } BEGIN { printf "{" } END { print "}" }' >own.json
    snapshot
    ERRORS=
    agree 'in use' .malloc.in_use_bytes .allocator_allocated &&
        agree 'free in slabs' '.malloc | .free_bytes - .trimmable_bytes' '.allocator_active - .allocator_allocated'
}

resident_dirty_pages_are() {
    snapshot
    assert_json snapshot.json ".malloc.trimmable_bytes $1"
}

@test "Redis: jemalloc's bytes in use, free and dirty are those of INFO memory, and show fragmentation" {
    start_redis
    snapshot
    assert_json snapshot.json '.malloc.allocator == "jemalloc"' '.findings == []'

    redis eval "for i = 1, 300000 do if i % 5 > 0 then redis.call('del', 'k' .. i) end end" 0
    background "${REDIS:+$REDIS/}redis-benchmark" -s redis.sock -t set -r 1000 -d 300 -l -c 2 >/dev/null
    wait_until redis_agrees 2>/dev/null
    end_session "$STARTED"
    assert_json snapshot.json '.findings | length == 1' \
        '.findings[0] | .cause == "fragmentation" and (.remedy | startswith("redis-cli"))'
    assert_near snapshot.json .findings[0].bytes "$(json own.json '.allocator_active - .allocator_allocated')" 15%
    assert_json snapshot.json ".findings[0].remedy | contains(\" -s /proc/$SUBJECT/cwd/redis.sock \")"
    print_row "$(./redis-server --version | sed -E 's/.*v=([^ ]*).*malloc=([^ ]*).*/Redis \1, \2/')"
}

@test "jemalloc's dirty pages are those of its own statistics, and its remedy gives them back" {
    need cc
    cat >dirty.c <<'END'
#include <jemalloc/jemalloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(void)
{
    static void *blocks[1000];
    size_t pages, page, size = sizeof(size_t);
    uint64_t epoch = 1;
    for (int i = 0; i < 1000; i++)
        blocks[i] = memset(malloc(65536), 1, 65536);
    for (int i = 0; i < 1000; i++)
        free(blocks[i]);
    puts("freed");
    mallctl("epoch", NULL, NULL, &epoch, sizeof(epoch));
    mallctl("stats.arenas.4096.pdirty", &pages, &size, NULL, 0);
    mallctl("arenas.page", &page, &size, NULL, 0);
    printf("dirty %zu\nready\n", pages * page);
    fflush(stdout);
    sleep(600);
}
END
    cc -O0 -o dirty dirty.c -ljemalloc || skip "needs jemalloc's headers"
    start_subject ./dirty
    snapshot
    assert_near snapshot.json '.counters."jemalloc.dirty".bytes' "$(fact dirty)" 3%
    assert_near snapshot.json .findings[0].saves_bytes "$(fact dirty)" 10%
    start_subject env "$(json snapshot.json .findings[0].remedy)" ./dirty
    wait_until resident_dirty_pages_are '< 8 * MiB' 2>/dev/null
}

@test "Ruby's heap is that of GC.stat, and its JIT's code that of YJIT" {
    local yjit=()
    need "${RUBY:-ruby}"
    # Ruby 3.1's YJIT fills 256 MiB as it starts.
    ! "${RUBY:-ruby}" -e 'exit RUBY_VERSION >= "3.2" && defined?(RubyVM::YJIT) != nil' || yjit=(--yjit)
    start_subject "${RUBY:-ruby}" "${yjit[@]}" "$ROOT/test/subjects/busy_heap.rb"
    record_walks 3
    assert_json report.json '.categories.heap.rss.last_bytes > 32 * MiB'
    kill -USR1 "$SUBJECT"
    snapshot_beside_stats
    assert_json snapshot.json '.target.runtime == "ruby"' '.categories.unknown.rss_bytes < MiB'
    agree heap .categories.heap.rss_bytes .heap
    ((${#yjit[@]} == 0)) || agree code .categories.code_cache.rss_bytes .code
    print_row "Ruby $("${RUBY:-ruby}" -e 'print RUBY_VERSION')"
}

@test ".NET's heap is what its collector has committed, and its methods are in its code" {
    local dotnet folder references=() file
    need "${DOTNET:-dotnet}"
    dotnet=$(realpath "$(command -v "${DOTNET:-dotnet}")") folder=${dotnet%/*}
    export HOME=$SCRATCH DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_EnableDiagnostics=0
    for file in "$folder"/packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll; do
        references+=("-r:$file")
    done
    "$dotnet" "$folder"/sdk/*/Roslyn/bincore/csc.dll -nologo "${references[@]}" -out:busy.dll \
        "$ROOT/test/subjects/BusyHeap.cs"
    echo '{"runtimeOptions": {"rollForward": "LatestMajor",
        "framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"}}}' >busy.runtimeconfig.json
    for file in DOTNET_gcServer=1 DOTNET_EnableWriteXorExecute=0 DOTNET_gcServer=0; do
        start_subject env "$file" "$dotnet" busy.dll
        touch ask
        snapshot_beside_stats
        ERRORS=
        assert_json snapshot.json '.target.runtime == "dotnet"' '.categories.unknown.rss_bytes < .totals.rss_bytes / 10'
        agree committed '.counters."dotnet.committed".bytes' .committed
        agree 'of that resident' '.categories | .heap.rss_bytes + .gc_data.rss_bytes' .committed 10%
        assert_ranges snapshot.json code '.category == "code_cache"'
        end_session "$SUBJECT"
    done
    print_row ".NET $(basename "$folder"/shared/Microsoft.NETCore.App/*)"
}

@test "PostgreSQL's shared buffers have that label, and the size that it reports" {
    local folder=${POSTGRES:-$(compgen -G '/usr/lib/postgresql/*/bin' | tail -n 1)}
    need "$folder/initdb"
    ((EUID != 0)) || use_nobody
    "${AS_NOBODY[@]}" "$folder/initdb" --no-sync --locale C -D data >/dev/null
    background "${AS_NOBODY[@]}" "$folder/postgres" -D data -k "$PWD" -c listen_addresses= -c huge_pages=off 2>log
    SUBJECT=$STARTED
    wait_until grep -q 'ready to accept' log
    "${AS_NOBODY[@]}" "$folder/psql" -h "$PWD" -At postgres \
        -c "select pg_size_bytes(current_setting('shared_memory_size'))" >own.json
    snapshot
    kill -INT "$SUBJECT" # so that it removes its SysV segment
    wait_until has_ended "$SUBJECT"
    assert_json snapshot.json 'all(.ranges[]; .label != "/dev/zero")' \
        '[.ranges[] | select(.label == "PostgreSQL shared buffers").category] == ["shared_memory"]'
    agree size '.categories.shared_memory.reserved_bytes' .
    print_row "PostgreSQL $("$folder/postgres" -V | awk '{ print $3 }')"
}
