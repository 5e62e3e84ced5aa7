#!/usr/bin/env bats
# The tracker counts a library however it was loaded, and says how much it did not see.

load ../helpers
load ../recorder

SOURCES=$ROOT/test/subjects/contract
FLAGS=(-O1 -g -fno-builtin -w -D_GNU_SOURCE -pthread)
KEEPER='(.allocations.libraries[] | select(.name == "libkeeper.so"))'

# What libc allocates for a new thread counts for the library that started it.
KEPT="$KEEPER | .live_bytes - 16 * MiB | . >= 0 and . < KiB"

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    cc "${FLAGS[@]}" -o host "$SOURCES/host.c" -ldl
    cc "${FLAGS[@]}" -fPIC -shared -o libkeeper.so "$SOURCES/plugin_keeper.c"
}

# assert_counted HOW [PLUGIN]
assert_counted() {
    run -0 memrecorder --track-sample 1 --json report.json -- \
        "$BATS_FILE_TMPDIR/host" "$1" "${2:-$BATS_FILE_TMPDIR/libkeeper.so}"
    assert_json report.json "$KEPT" \
        '[.allocations.sites[] | select(.function == "work").live_bytes] | add == 4095 * 4 * KiB' \
        'all(.allocations.sites[]; .live_bytes != 777)'
}

@test "a library is counted under RTLD_LOCAL, RTLD_GLOBAL and RTLD_DEEPBIND" {
    local how
    for how in local global deepbind lazy-deepbind; do
        assert_counted "$how"
    done
}

@test "a library is counted when it is linked with -Bsymbolic, and without a PLT" {
    cc "${FLAGS[@]}" -fPIC -fno-plt -shared -Wl,-Bsymbolic,-z,now,-z,relro -o libkeeper.so \
        "$SOURCES/plugin_keeper.c"
    assert_counted local ./libkeeper.so
    assert_counted deepbind ./libkeeper.so
}

@test "a library is counted in a namespace of its own" {
    (($(getconf GNU_LIBC_VERSION | cut -d. -f2) >= 35)) || skip "needs glibc 2.35"
    assert_counted dlmopen
}

@test "a library is counted when it is loaded before the tracker's constructor has run" {
    cc "${FLAGS[@]}" -fPIC -shared -Wl,-z,initfirst -o libearly.so -xc - -ldl <<END
#include <dlfcn.h>
__attribute__((constructor)) static void load(void) {
    void *plugin = dlopen("$BATS_FILE_TMPDIR/libkeeper.so", RTLD_NOW | RTLD_DEEPBIND);
    ((void (*)(void *))dlsym(plugin, "plugin_keep"))(0);
}
END
    cc -xc - -o early -Wl,--no-as-needed -xnone "$SCRATCH/libearly.so" <<<'int main(void) {}'
    run -0 memrecorder --track --json report.json -- ./early
    assert_json report.json "$KEPT"
}

@test "calls through libc's handle are counted, as Python's ctypes makes them" {
    need python3
    run -0 memrecorder --track --json report.json -- python3 -c '
import ctypes
ctypes.CDLL("libc.so.6").malloc(123456789)'
    assert_json report.json '.allocations.libraries[0].live_bytes - 123456789 | . >= 0 and . < MiB'
}

@test "a wrapper between the tracker and libc still reaches libc" {
    cc "${FLAGS[@]}" -fPIC -shared -o libwrapper.so -xc - -ldl <<<'#include <dlfcn.h>
        void *malloc(unsigned long size) {
            return ((void *(*)(unsigned long))dlsym(RTLD_NEXT, "malloc"))(size); }'
    # shellcheck disable=SC2016
    run -0 memrecorder --track --json report.json -- \
        sh -c 'LD_PRELOAD=$LD_PRELOAD:./libwrapper.so malloc_steps hold 1 700'
    assert_json report.json '.allocations.libraries[] | select(.name == "malloc_steps").live_bytes == 700'
}

# What the tracker does not see

# record_until_measured MIB COMMAND...: records until a walk of malloc's lists has found that much
# in use, which is nearly all that the command allocates. Leaves report.json and run.jsonl.
record_until_measured() {
    need_memory_access
    launch --track --detail full --interval 50ms --cpu-budget 100% -- "${@:2}"
    await_report ".counters.malloc_in_use.stats.last_bytes > $1 * MiB and
        .allocations.unseen_bytes != null"
    kill -TERM "$RECORDER"
    await_exit 143
}

@test "blocks that go around malloc are reported as unseen, in every format" {
    cc "${FLAGS[@]}" -o around -xc - <<<'#include <stdio.h>
        void *__libc_malloc(long), *malloc(unsigned long);
        int main(void) {
            for (int i = 0; i < 10240; i++) __libc_malloc(4088), malloc(1000);
            printf("ready %d\n", getpid()), fflush(0), sleep(600); }'
    record_until_measured 49.8 ./around
    assert_near report.json .allocations.unseen_bytes '40 * MiB' 2%
    local format
    for format in text markdown html; do
        memrecorder report run.jsonl --format "$format" | tr '\n' ' ' >out
        grep -Eq 'did +not +see +at +least +39\.[0-9] +MiB +more' out
    done
    assert_equal "$(memrecorder report report.json --format markdown | grep -c 'did not see')" 1
}

@test "nothing is unseen of small, large, inherited or cached blocks" {
    cc "${FLAGS[@]}" -o plain -xc - <<<'#include <stdio.h>
        #include <stdlib.h>
        #include <pthread.h>
        void *fill_cache(void *unused) {
            void *blocks[448];
            for (int i = 0; i < 448; i++) blocks[i] = malloc(i / 7 * 16 + 8);
            for (int i = 0; i < 448; i++) free(blocks[i]);
            sleep(600); }
        int main(void) {
            for (int i = 0; i < 500000; i++) malloc(i % 50);
            for (int i = 0; i < 1000; i++) malloc(131073);
            if (!fork()) {
                for (int i = 0; i < 8; i++) pthread_create(&(pthread_t){0}, 0, fill_cache, 0);
                printf("ready %d\n", getpid()), fflush(0);
            }
            sleep(600); }'
    record_until_measured 280 ./plain
    assert_json report.json '.allocations.unseen_bytes | . != null and . < 256 * KiB'
}

@test "all that an untracked child holds is unseen" {
    record_until_measured 39.9 sh -c 'env -u LD_PRELOAD malloc_steps hold 10240 4088 say ready wait; :'
    assert_near report.json .allocations.unseen_bytes '40 * MiB' 2%
}

@test "a snapshot measures what is unseen too" {
    need_memory_access
    launch --track -- malloc_steps hold 1000 1000 say ready wait
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >/dev/null
    assert_json snapshot.json '.allocations.unseen_bytes | . != null and . < 64 * KiB'
}

@test "a run whose memory came and went between two walks does not claim that nothing was unseen" {
    cc "${FLAGS[@]}" -o brief -xc - <<<'#include <string.h>
        void *__libc_malloc(long);
        int main(void) { usleep(100000), memset(__libc_malloc(40 << 20), 1, 40 << 20); }'
    run -0 memrecorder --track --json report.json -- ./brief
    assert_json report.json '.allocations.unseen_bytes | . == null or . > 39 * MiB'
}

@test "without malloc's own figure, what is unseen is unknown" {
    run -0 memrecorder --track --detail light --json report.json -- malloc_steps hold 1 700
    assert_json report.json '.allocations | has("unseen_bytes") and .unseen_bytes == null'
    assert_output --regexp 'did[[:space:]]+not[[:space:]]+see[[:space:]]+is[[:space:]]+unknown'
}
