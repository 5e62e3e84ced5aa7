#!/usr/bin/env bats
# --track: from the command's environment to the report, on a subject whose blocks are known.

load ../helpers
load ../recorder

TRACKER=$(realpath "$BUILD/libmemrecorder-track.so")

# A filter for the allocations of the subject's own code.
OWN='(.allocations.libraries[] | select(.name == "malloc_steps"))'

# track OPTION... -- COMMAND...
track() {
    memrecorder --track --json report.json "$@"
}

# compile COMPILER OUTPUT FLAG...: builds the C on standard input, and a main that prints "hello".
compile() {
    local compiler=$1 output=$2
    shift 2
    need "$compiler"
    {
        cat
        echo '#include <stdio.h>'
        echo 'int main(void) { return puts("hello") < 0; }'
    } | "$compiler" -x c - -o "$output" "$@" || skip "$compiler cannot build with $*"
}

# Counting

@test "live, allocated and mapped bytes are exact, and strdup's are its caller's" {
    run -0 track -- malloc_steps hold 1000 100 churn 500 64 hold 2 1M strdup 30 map 8M
    assert_json report.json '.allocations.mode == "summary"' '.allocations.sites == []' \
        "$OWN | .live_bytes == 100300 + 2 * MiB and .live_blocks == 1032" \
        "$OWN | .allocated_bytes == .live_bytes + 32000 and .mapped_bytes == 8 * MiB" \
        '.allocations.libraries[0].name == "malloc_steps"' '.allocations.overflow == 0' \
        'all(.warnings[]; .code | startswith("track") | not)'
    assert_line --regexp '^malloc_steps +2\.1 MiB'
}

@test "without --track there are no allocations, and no library" {
    run -0 memrecorder --json report.json -- printenv
    refute_output --partial libmemrecorder-track
    assert_json report.json '.allocations == null'
}

@test "sampling at the default rate names and estimates the line that leaks 4 KiB on each lookup" {
    local line
    line=$(grep -n 'the leak' "$ROOT/test/subjects/malloc_steps.c" | cut -d: -f1)
    run -0 track --track=detail -- malloc_steps lookup 40000
    assert_output --partial "lookup at malloc_steps.c:$line"
    assert_json report.json "$OWN.live_bytes == 40000 * 4096" \
        ".allocations.sites[0] | .function == \"lookup\" and .library == \"malloc_steps\" and
            .line == $line and (.file | endswith(\"malloc_steps.c\")) and any(.stack[]; .function == \"main\")"
    # About 312 blocks are sampled, so the standard error is 6%.
    assert_near report.json '.allocations.sites[0].live_bytes' '40000 * 4096' 30%
}

@test "a steady leak is the only suspect, and the replay equals the live report" {
    local steps
    read -ra steps <<<"$(printf 'lookup 64 sleep 25 %.0s' {1..2400})"
    launch --track-sample 4K --interval 50ms -- malloc_steps hold 1 8M say ready "${steps[@]}"
    await_report '[.allocations.suspected_leaks[]? | .function, .trend] == ["lookup", "only_grows"]'
    assert_near so-far.json '.allocations.suspected_leaks[0].live_bytes' "$OWN.live_bytes - 8 * MiB" 20%
    kill -TERM "$RECORDER"
    await_exit 143
    memrecorder report run.jsonl --format json -o replay.json
    cmp report.json replay.json
}

@test "--track-sample 1 makes sites exact, and implies detail" {
    run -0 memrecorder --track-sample 1 --json report.json -- malloc_steps lookup 10 hold 7 33 strdup 3
    assert_json report.json '.allocations | .mode == "detail" and .sample_bytes == 1' \
        '[.allocations.sites[] | select(.library == "malloc_steps") | .live_bytes] == [40960, 231, 30, 0]' \
        '.allocations.sites[] | select(.live_bytes == 30) | .function == "take_single"' \
        '.allocations.tracker_bytes > 0'
}

@test "a spike between two intervals is the peak" {
    launch --track --interval 1h -- malloc_steps say ready hold 1 50M say held wait free
    await held
    await_report "$OWN.peak_bytes == 50 * MiB"
    advance
    await_exit 0
    assert_json report.json "$OWN | .peak_bytes == 50 * MiB and .live_bytes == 0"
}

@test "each phase ends with a count of its own" {
    launch --track --interval 1h -- malloc_steps hold 1 1000 say ready wait hold 1 500 say more wait
    memrecorder mark --pid "$SUBJECT" second
    advance
    await more
    memrecorder mark --pid "$SUBJECT" third
    advance
    await_exit 0
    assert_json report.json "$OWN.phase_end_bytes == [1000, 1500, 1500]"
}

@test "bench tracks each run, and sums up their allocations" {
    run -0 memrecorder bench --runs 2 --track --json bench.json 'malloc_steps hold 4 1M'
    assert_line --regexp '^  allocations.live +4.0 MiB'
    assert_json bench.json '[.runs[].allocations.mode] == ["summary", "summary"]'
    assert_near bench.json '.summary[] | select(.name == "allocations.live").mean' '4 * MiB' 1%
}

# Endings and children

@test "the last state survives a crash and SIGKILL" {
    local signal
    for signal in 11 9; do
        run "-$((128 + signal))" track --track=detail -- malloc_steps hold 3 2M kill "$signal"
        assert_json report.json "$OWN | .live_bytes == 6 * MiB and .left_at_exit_bytes == 6 * MiB" \
            '.allocations.sites[0].function == "hold"'
    done
}

@test "the target and its later children go on when the recorder is killed" {
    launch --track -- malloc_steps say ready wait children 5 exec malloc_steps hold 9 9 say finished
    kill -KILL "$RECORDER"
    wait_until has_ended "$RECORDER"
    advance
    await finished
    assert_equal "$(cut -d' ' -f1 "$FACTS" | xargs)" 'ready finished'
}

@test "children add up by name, and a block from before a fork counts once" {
    run -0 track -- sh -c 'malloc_steps hold 1 700 children 3; malloc_steps hold 1 50; :'
    assert_json report.json "$OWN | .live_bytes == 3750 and .live_blocks == 5" \
        'all(.allocations.libraries[]; .peak_bytes >= .live_bytes)'
    run -0 track --no-children -- malloc_steps hold 1 700 children 3
    assert_json report.json "$OWN.live_bytes == 700"
}

@test "an exec takes the blocks with it, and leaves the total" {
    run -0 track -- malloc_steps hold 1 700 exec malloc_steps hold 1 50
    assert_json report.json "$OWN | .live_bytes == 50 and .allocated_bytes == 750"
}

@test "the exec of a program that is not tracked drops the blocks too, with a warning" {
    launch --track -- malloc_steps hold 1 700 exec env -u LD_PRELOAD malloc_steps say ready wait
    await_report "$OWN | .live_bytes == 0 and .allocated_bytes == 700"
    await_report 'any(.warnings[]; .code == "track_absent" and (.message | contains("malloc_steps")))'
}

recorder_has_few_descriptors() {
    local descriptors=("/proc/$RECORDER"/fd/*)
    ((${#descriptors[@]} < 64))
}

@test "thousands of short children are all counted, and leave nothing open" {
    launch --track=detail -- malloc_steps say ready children 3000 say finished wait
    await finished
    await_report "$OWN | .live_bytes == 3000 * 1000 and .live_blocks == 3000"
    wait_until recorder_has_few_descriptors
}

@test "a child in another network namespace is found without the socket" {
    need_namespaces
    "${UNSHARE[@]}" --net true || skip "needs a network namespace"
    launch --track -- "${UNSHARE[@]}" --net malloc_steps hold 1 700 say ready wait
    await_report "$OWN.live_bytes == 700"
}

# The environment

@test "the tracker comes first in LD_PRELOAD, and the probe and the load go without" {
    # The variables are for the shells that memrecorder starts.
    # shellcheck disable=SC2016
    ASAN_OPTIONS+=:verify_asan_link_order=0 LD_PRELOAD='libm.so.6 libdl.so.2' \
        run -0 track --track-thread --track-sample 4K --track detail \
        --ready 'env >probe; test -s target' --load 'env >load' -- \
        sh -c 'env >part; mv part target; sleep 600'
    run -0 grep -E '^(LD_PRELOAD|MEMRECORDER_TRACK)' target
    assert_line "LD_PRELOAD=$TRACKER:libm.so.6:libdl.so.2"
    assert_line MEMRECORDER_TRACK=detail
    assert_line MEMRECORDER_TRACK_SAMPLE=4096
    assert_line MEMRECORDER_TRACK_THREAD=1
    run -1 grep -E 'MEMRECORDER_TRACK|libmemrecorder-track' probe load
}

@test "an installation can be moved, also to a path with a space and a colon" {
    run -0 env -u MAKEFLAGS make -C "$ROOT" --assume-old=all BUILD="$BUILD" PREFIX="$SCRATCH/usr" install
    mv usr 'my: tools'
    for _ in first again; do
        TMPDIR=$SCRATCH run -0 'my: tools/bin/memrecorder' --track --json report.json -- malloc_steps hold 1 70
        refute_output --partial ld.so
        assert_json report.json "$OWN.live_bytes == 70"
    done
}

@test "a library that is missing is an error that says where it was looked for" {
    mkdir -p alone/bin
    cp "$BUILD/memrecorder" alone/bin
    run alone/bin/memrecorder --track -- touch ran
    assert_error 3 "cannot find libmemrecorder-track.so in $SCRATCH/alone/bin .*MEMRECORDER_TRACK_LIBRARY"
    MEMRECORDER_TRACK_LIBRARY=nowhere.so run track -- touch ran
    assert_error 3 'MEMRECORDER_TRACK_LIBRARY names nowhere.so: No such file'
    MEMRECORDER_TRACK_LIBRARY=$ROOT/README.md run track -- touch ran
    assert_error 3 'README.md is not a shared library'
    [[ ! -e ran ]]
    run -0 alone/bin/memrecorder doctor --json doctor.json
    assert_warning doctor.json no_tracker
    MEMRECORDER_TRACK_LIBRARY=$TRACKER run -0 alone/bin/memrecorder --track -- touch ran
}

@test "options that make no sense are refused" {
    run memrecorder --track=everything -- true
    assert_error 2 'summary.*detail'
    run memrecorder --track-sample 0 -- true
    assert_error 2 'not a size from 1'
    run memrecorder --track=summary --track-sample 1 -- true
    assert_error 2 'a summary has none'
    run memrecorder --track-thread --pid $$
    assert_error 2 'for a program that is launched'
}

# Preloaded by hand

@test "--pid picks up a process that was preloaded by hand, to its last state" {
    start_subject env LD_PRELOAD="$TRACKER" malloc_steps hold 1 700 say ready wait hold 1 50 kill 9
    attach
    await_report "$OWN.live_bytes == 700"
    advance
    await_exit 0
    assert_json report.json "$OWN.live_bytes == 750"
}

@test "--pid finds the counts of a process that has closed its descriptors" {
    need_memory_access
    start_subject env LD_PRELOAD="$TRACKER" malloc_steps close hold 1 700 say ready wait
    attach --track
    await_report "$OWN.live_bytes == 700"
}

@test "--track on a process that is not tracked says how to start it" {
    start_subject malloc_steps say ready wait
    run track --pid "$SUBJECT"
    assert_error 3 'is not tracked.*LD_PRELOAD'
    run -0 memrecorder doctor --pid "$SUBJECT"
    assert_output --partial 'Not tracked'
}

@test "a snapshot has the allocations, the owners of unknown ranges, and the tracker apart" {
    start_subject env LD_PRELOAD="$TRACKER" MEMRECORDER_TRACK=detail MEMRECORDER_TRACK_SAMPLE=1 \
        malloc_steps lookup 100 map 8M say ready wait
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_output --partial 'lookup at malloc_steps.c'
    assert_sound_snapshot snapshot.json
    assert_json snapshot.json "$OWN.live_bytes == 409600" \
        '.allocations.sites[0] | .function == "lookup" and .live_bytes == 409600' \
        '[.ranges[] | select(.owner == "malloc_steps") | [.category, .label, .rss_bytes]] ==
            [["unknown", "malloc_steps", 8 * MiB]]' \
        '[.ranges[] | select(.label == "memrecorder tracker")] |
            all(.category == "libraries") and (map(.rss_bytes) | add | . > 0 and . < 4 * MiB)' \
        '(.categories.shared_memory.rss_bytes // 0) == 0' '.allocations.tracker_bytes > 0'
    run -0 memrecorder doctor --pid "$SUBJECT"
    assert_output --partial 'with call stacks'
}

# Warnings

# assert_untracked CODE PROGRAM: the program runs normally, and the report has only that warning
# of the tracker's, and no allocations.
assert_untracked() {
    run -0 --separate-stderr track -- "$2"
    assert_output hello
    assert_warning report.json "$1"
    assert_json report.json '.allocations == null' \
        '[.warnings[] | select(.code | startswith("track"))] | length == 1'
}

@test "a static program runs untracked, and so does a script for it" {
    compile cc static -static </dev/null
    assert_untracked track_static ./static
    echo "#!$SCRATCH/static" >script
    chmod +x script
    assert_untracked track_static ./script
}

@test "a static child is named too" {
    cc -static -D_GNU_SOURCE "$ROOT/test/subjects/malloc_steps.c" -o static || skip "needs a static libc"
    launch --track -- sh -c './static say ready wait; :'
    await_report 'any(.warnings[]; .code == "track_static" and (.message | startswith("static")))'
}

@test "a setuid program runs untracked" {
    need_root
    [[ $(findmnt -no OPTIONS -T .) != *nosuid* ]] || skip "needs a file system that honours setuid"
    compile cc setuid </dev/null
    chown "$NOBODY" setuid
    chmod u+s setuid
    assert_untracked track_setuid ./setuid
}

@test "a program of another libc runs untracked" {
    compile musl-gcc other </dev/null
    assert_untracked track_libc ./other
}

@test "a program of another word size runs untracked" {
    # shellcheck disable=SC2016
    printf '%s\n' '.globl _start' '_start: mov $1, %eax' 'xor %ebx, %ebx' 'int $0x80' >narrow.s
    { cc -m32 -nostdlib -static narrow.s -o narrow && ./narrow; } || skip "needs to run i386 code"
    run -0 track -- ./narrow
    assert_warning report.json track_word_size
}

@test "a program with its own malloc is not counted" {
    compile cc own <<'END'
#include <stddef.h>
static _Alignas(16) char heap[1 << 20], *next = heap;
void *malloc(size_t size) { next += (size + 15) & -16ul; return next - ((size + 15) & -16ul); }
void free(void *block) { (void)block; }
END
    assert_untracked track_own_malloc ./own
}

@test "a program with AddressSanitizer, which would refuse to start, runs untracked" {
    compile gcc checked -fsanitize=address </dev/null
    assert_untracked track_own_malloc ./checked
}

@test "a table that overflows says so" {
    run -0 track -- malloc_steps maps 33000
    assert_warning report.json track_overflow
    assert_json report.json '.allocations.overflow > 0'
}

@test "a counts file of another version, or a damaged one, is a warning" {
    run -0 track -- malloc_steps poke 8 99
    assert_json report.json 'any(.warnings[]; .code == "track_version" and (.message | contains("99")))'
    launch --track -- malloc_steps hold 1 5000 say ready wait poke 0 0
    await_report "$OWN.live_bytes == 5000"
    advance
    await_exit 0
    assert_warning report.json track_damaged
    assert_json report.json "$OWN.live_bytes >= 5000"
}
