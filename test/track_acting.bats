#!/usr/bin/env bats
# Trims and page-outs through the tracker, judged by the kernel's figures and by the subject's own.

load helpers
load recorder
load hotspot

setup() {
    common_setup
    need_memory_access
    cp "$BUILD/libmemrecorder-track.so" .
    TRACKER=$SCRATCH/libmemrecorder-track.so
    TRACKED=(env "LD_PRELOAD=$TRACKER")
    THREAD=MEMRECORDER_TRACK_THREAD=1
}

# use_allocator NAME: the subject gets it, with its own habit of giving pages back turned off.
use_allocator() {
    local library settings=()
    case $1 in
    glibc) return ;;
    jemalloc) library=libjemalloc.so.2 settings=("MALLOC_CONF=dirty_decay_ms:-1") ;;
    tcmalloc) library=libtcmalloc_minimal.so.4 settings=(TCMALLOC_RELEASE_RATE=0) ;;
    mimalloc)
        library=libmimalloc.so.2
        settings=(MIMALLOC_DECOMMIT_DELAY=600000 MIMALLOC_PURGE_DELAY=600000)
        ;;
    scudo)
        library=$(compgen -G "/usr/lib/llvm-*/lib/clang/*/lib/linux/*scudo_standalone-$(arch).so") ||
            skip "needs Scudo, from libclang-rt-dev"
        library=${library%%$'\n'*} settings=(SCUDO_OPTIONS=release_to_os_interval_ms=-1)
        ;;
    esac
    [[ -z $(env "LD_PRELOAD=$library" true 2>&1) ]] || skip "needs $library"
    TRACKED=(env "LD_PRELOAD=$TRACKER:$library" "${settings[@]}")
}

anonymous() {
    proc_bytes "$SUBJECT" smaps_rollup Anonymous
}

threads() {
    ps -o nlwp= -p "$SUBJECT" | tr -d ' '
}

assert_intact() {
    advance
    await intact
}

# assert_trims CALL [PREFIX...]
assert_trims() {
    local before
    before=$(anonymous)
    run -0 "${@:2}" memrecorder trim --pid "$SUBJECT" --timeout 60s --json trim.json
    assert_json trim.json '.method == "tracker"' ".call | startswith(\"$1\")" \
        '.released_bytes > 40 * MiB' '.rss_after_bytes < .rss_before_bytes - 40 * MiB'
    assert_near trim.json .released_bytes "$((before - $(anonymous)))" '2 * MiB'
    assert_intact
}

# trims_on ALLOCATOR CALL [WORD]
trims_on() {
    use_allocator "$1"
    start_subject "${TRACKED[@]}" spender busy "${@:3}"
    assert_equal "$(threads)" 1
    assert_trims "$2"
    start_subject "${TRACKED[@]}" "$THREAD" spender "${@:3}"
    assert_trims "$2"
}

@test "trim: glibc" { trims_on glibc malloc_trim; }
@test "trim: jemalloc" { trims_on jemalloc mallctl; }
@test "trim: tcmalloc" { trims_on tcmalloc ReleaseFreeMemory; }
@test "trim: mimalloc" { trims_on mimalloc mi_collect empties; }
@test "trim: Scudo" { trims_on scudo mallopt; }

@test "trim: an allocator with no call is left alone, though glibc's malloc_trim is in the process" {
    need cc
    cc -shared -fPIC -o libplain.so -x c - <<'END'
#include <stddef.h>
void *__libc_malloc(size_t), __libc_free(void *);
void *malloc(size_t size) { return __libc_malloc(size); }
void free(void *block) { __libc_free(block); }
END
    start_subject env "LD_PRELOAD=$TRACKER:$SCRATCH/libplain.so" spender busy
    run memrecorder trim --pid "$SUBJECT" --json trim.json
    assert_error 3 'libplain.so, has no call'
    refute_output --partial 'start it with'
    assert_json trim.json '.method == null' '.released_bytes == null'
    (($(anonymous) > 60 << 20))
}

@test "trim: an idle process times out with the remedy, and the request is withdrawn" {
    start_subject "${TRACKED[@]}" spender
    run memrecorder trim --pid "$SUBJECT" --timeout 200ms --json trim.json
    assert_error 3 'no allocator call.*--track-thread.*MEMRECORDER_TRACK_THREAD=1'
    assert_json trim.json '.method == "tracker"' '.released_bytes == null'
    assert_intact
    (($(anonymous) > 60 << 20))
    grep -qE '^SigCgt:\s0+$' "/proc/$SUBJECT/status"
}

@test "trim: a dry run names the call and asks for nothing" {
    start_subject "${TRACKED[@]}" spender busy
    run -0 memrecorder trim --pid "$SUBJECT" --dry-run
    assert_line --regexp '^call +malloc_trim$'
    assert_intact
    (($(anonymous) > 60 << 20))
}

@test "trim: several who ask at once are all answered" {
    local askers=() asker
    start_subject "${TRACKED[@]}" spender busy
    for asker in 1 2 3 4; do
        background memrecorder trim --pid "$SUBJECT" --timeout 60s >/dev/null
        askers+=("$STARTED")
    done
    for asker in "${askers[@]}"; do
        wait "$asker"
    done
    (($(anonymous) < 16 << 20))
}

@test "trim: the owner and root may ask, and another user may not" {
    use_nobody
    start_subject "${TRACKED[@]}" spender busy
    run "${AS_NOBODY[@]}" memrecorder trim --pid "$SUBJECT"
    assert_error 3 'as its user, or as root'
    assert_intact
    (($(anonymous) > 60 << 20))

    start_subject "${AS_NOBODY[@]}" "${TRACKED[@]}" spender busy
    assert_trims malloc_trim "${AS_NOBODY[@]}"
    start_subject "${AS_NOBODY[@]}" "${TRACKED[@]}" spender busy
    assert_trims malloc_trim
}

@test "trim: a daemon that closed its descriptors is still reached" {
    start_subject "${TRACKED[@]}" "$THREAD" spender closes
    assert_trims malloc_trim
}

@test "the thread blocks every signal, and starts again after a fork" {
    local status blocked
    start_subject "${TRACKED[@]}" "$THREAD" spender forks
    follow pid
    assert_equal "$(threads)" 2
    assert_trims malloc_trim
    status=$(grep -lx $'Name:\tmemrecorder' "/proc/$SUBJECT"/task/*/status)
    blocked=$(awk '$1 == "SigBlk:" { print $2 }' "$status")
    # All but KILL, STOP and the C library's own two.
    assert_equal "$(printf %x $((0x$blocked | 0x180040100)))" ffffffffffffffff
}

@test "the thread outlives the main one, and does not keep the process alive" {
    start_subject "${TRACKED[@]}" "$THREAD" spender leaves
    run -0 memrecorder trim --pid "$SUBJECT" --timeout 60s --json trim.json
    assert_json trim.json '.method == "tracker"'
    kill -USR2 "$SUBJECT"
    await goodbye
    wait "$SUBJECT"
}

@test "trim: a tracked JVM is trimmed, by the tracker if it can be" {
    need_jdk
    ((JDK >= 17)) || skip "needs JDK 17"
    javac -d . "$ROOT/test/subjects/Fragments.java"
    local java=(java -cp . -Xmx32m -Xint -XX:+UseSerialGC -XX:-UsePerfData Fragments)

    start_subject "${TRACKED[@]}" "$THREAD" "${java[@]}"
    run -0 memrecorder trim --pid "$SUBJECT" --json trim.json
    assert_json trim.json '.method == "tracker"' '.released_bytes > 40 * MiB'
    run ! grep -qx "Attach Listener" "/proc/$SUBJECT"/task/*/comm

    start_subject "${TRACKED[@]}" "${java[@]}"
    run memrecorder trim --pid "$SUBJECT" --json trim.json
    rm -f "/tmp/.java_pid$SUBJECT"
    assert_success
    assert_json trim.json '.released_bytes > 40 * MiB'
}

# record OPTION... -- COMMAND...: launches a command that prints its pid.
record() {
    start_subject memrecorder --interval 100ms --disclaim-after 100ms -o run.jsonl \
        --json report.json "$@"
    # shellcheck disable=SC2034 # recorder.bash reads it
    RECORDER=$SUBJECT
    follow pid
}

@test "--trim-every trims a busy child, round after round, beside its idle shell" {
    record --track --trim-every 200ms -- sh -c 'spender busy; :'
    await_report '.trim.count >= 5 and .trim.released_bytes > 40 * MiB'
    refute_warning so-far.json trim_failed
    assert_intact
}

@test "--trim-every warns of an idle program, and trims it with --track-thread" {
    start_subject "${TRACKED[@]}" spender
    attach --trim-every 100ms
    await_report 'any(.warnings[]; .code == "trim_idle")'
    interrupt
    record --track-thread --trim-every 100ms -- spender
    await_report '.trim.released_bytes > 40 * MiB'
    refute_warning so-far.json trim_idle
}

# Owners

make_owners() {
    need cc
    cc -shared -fPIC -O0 -o libfirst.so.1.2 -x c "$ROOT/test/subjects/owner_library.h"
    cp libfirst.so.1.2 libsecond.so
    OWNERS=(owners "$SCRATCH/libfirst.so.1.2" "$SCRATCH/libsecond.so")
}

start_owners() {
    make_owners
    start_subject "${TRACKED[@]}" "${OWNERS[@]}" "$@"
}

# disclaims_first LAYOUT: nearly all of the first library goes, and next to nothing of the second.
disclaims_first() {
    need_page_out
    need_swap
    start_owners "$1"
    run -0 memrecorder disclaim --pid "$SUBJECT" --owner libfirst.so --json out.json
    assert_line --regexp '^reached .* (9.|100)\..% of what it owns$'
    assert_intact
    assert_json out.json '.owner.libraries == ["libfirst.so.1.2"]' '.owner.reached_share > 0.9' \
        ".owner.owned_bytes == $(fact first)" "$(fact second_away) < 1 * MiB"
    assert_near out.json .owner.reached_bytes "$(fact first_away)" 1%
}

@test "owner: small blocks that lie together" { disclaims_first separate; }
@test "owner: large blocks, among another library's" { disclaims_first large; }
@test "owner: anonymous mappings, among another library's" { disclaims_first mapped; }
@test "owner: on jemalloc" { use_allocator jemalloc && disclaims_first separate; }
@test "owner: on tcmalloc" { use_allocator tcmalloc && disclaims_first separate; }
@test "owner: on mimalloc" { use_allocator mimalloc && disclaims_first separate; }
@test "owner: on Scudo" { use_allocator scudo && disclaims_first separate; }

@test "owner: blocks that were sampled for their stacks" {
    TRACKED+=(MEMRECORDER_TRACK=detail MEMRECORDER_TRACK_SAMPLE=1)
    disclaims_first separate
}

@test "owner: interleaved blocks have a low share, and the two together a high one" {
    need_page_out
    need_swap
    start_owners interleaved
    run memrecorder disclaim --pid "$SUBJECT" --owner libfirst --json out.json
    assert_error 3 'fills no resident page by more than half'
    assert_json out.json '.owner.reached_share == 0'
    assert_near out.json .owner.scattered_bytes "$(fact first)" 1%

    run -0 memrecorder disclaim --pid "$SUBJECT" --owner 'libf*.so' --owner libsecond --json out.json
    assert_intact
    assert_json out.json '.owner.libraries | length == 2' '.owner.reached_share > 0.9'
    assert_near out.json .owner.reached_bytes "$(fact first_away) + $(fact second_away)" 1%
}

@test "owner: a dry run takes nothing, and a search brings nothing back from swap" {
    need_page_out
    need_swap
    start_owners separate
    memrecorder disclaim --pid "$SUBJECT" --owner libfirst --dry-run --json dry.json
    assert_json dry.json '.owner.reached_share > 0.9'
    assert_equal "$(proc_bytes "$SUBJECT" smaps_rollup Swap)" 0

    memrecorder disclaim --pid "$SUBJECT" --owner libfirst --json out.json
    memrecorder disclaim --pid "$SUBJECT" --owner libfirst --dry-run --json dry.json
    assert_json dry.json '.owner.reached_share < 0.1'
    assert_equal "$(proc_bytes "$SUBJECT" smaps_rollup Swap)" "$(json out.json .swap_after_bytes)"
}

@test "owner: it adds up with other selections, and no page counts twice" {
    need_page_out
    start_owners separate
    selected() {
        memrecorder disclaim --pid "$SUBJECT" --dry-run --json - "$@" | jq .selected_bytes
    }
    assert_equal "$(selected --owner libfirst --category thread_stacks)" \
        $(($(selected --owner libfirst) + $(selected --category thread_stacks)))
    assert_equal "$(selected --owner libfirst --category malloc_arenas)" \
        "$(selected --category malloc_arenas)"
}

@test "owner: an untracked process, an owner that is not there, and a folder for a name" {
    start_subject spender
    run memrecorder disclaim --pid "$SUBJECT" --owner libfirst
    assert_error 3 'is not tracked.*--track'
    start_owners separate
    run memrecorder disclaim --pid "$SUBJECT" --owner libfirst --owner libfir
    assert_error 3 "no owner 'libfir'. It has libsecond.so \(48.* libfirst.so.1.2 \(16"
    run memrecorder disclaim --pid "$SUBJECT" --owner /usr/lib/
    assert_error 2 "not a library's name"
}

@test "--disclaim-owner learns the owner's hot pages, and reports the share that stays out" {
    need_page_out
    need_swap
    make_owners
    record --disclaim-owner libfirst.so --disclaim-every 200ms -- "${OWNERS[@]}" separate hot
    await_report '.disclaim.owner.reached_share > 0.5'
    # Hot pages are tried again after 8 rounds, and are then away for a moment.
    await_report ".disclaim.rounds >= $(json so-far.json '.disclaim.rounds + 16')"
    cp so-far.json settled.json
    assert_intact
    assert_json settled.json '.disclaim.owner.reached_share | . > 0.7 and . < 0.8' \
        '.disclaim.paged_out_bytes < 24 * MiB' "$(fact second_away) < 1 * MiB"
    assert_near settled.json .disclaim.owner.reached_bytes "$(fact first_away)" 2%

    # The check has read everything back.
    await_report '.disclaim.owner.reached_share < 0.1'
    kill "$SUBJECT"
    await_exit 143
    grep -q "Rounds reached" "$FACTS"
    memrecorder report run.jsonl --format json >replay.json
    assert_equal "$(json replay.json .disclaim)" "$(json report.json .disclaim)"
}

@test "--disclaim-owner works in bench, and warns of an owner that it does not find" {
    need_page_out
    need_swap
    make_owners
    memrecorder bench --runs 1 --ready 'grep -q ready said' --load 'sleep 2' --json bench.json \
        --disclaim-owner libfirst --disclaim-owner libabsent --disclaim-every 200ms \
        "${OWNERS[*]} large >said"
    json bench.json '.runs[0]' >report.json
    assert_json report.json '.disclaim.owner.reached_share > 0.9' \
        'any(.warnings[]; .code == "no_owner" and (.message | test("libabsent.*libsecond")))'

    start_subject spender
    attach --disclaim-owner libfirst --disclaim-every 100ms
    await_report 'any(.warnings[]; .code == "no_owner" and (.message | test("not tracked")))'
    assert_json so-far.json '.disclaim.paged_out_bytes == 0' '.disclaim.owner == null'
}
