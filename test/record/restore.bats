#!/usr/bin/env bats
# Programs that a real criu restores. It is $CRIU, or the one on PATH. Each test has pids and a
# network of its own, in which the image's pids are far from those that the kernel gives out.
# shellcheck disable=SC2016 # the scripts are for sh

load ../helpers

# isolated FUNCTION: runs it in new namespaces, with the criu under test first on PATH.
isolated() {
    # shellcheck disable=SC2034 # in_namespaces reads it
    UNSHARE=(unshare --net)
    PATH=$SHARED/bin:$PATH in_namespaces "enter_namespaces; $1"
}

# criu keeps what it learns of the kernel in /run.
enter_namespaces() {
    mount --bind "$SHARED/run" /run
    ip link set lo up
}

# start COMMAND...: runs it as pid 3001, with no descriptor of ours.
start() {
    echo 3000 >/proc/sys/kernel/ns_last_pid
    (
        for fd in /proc/self/fd/*; do
            fd=${fd##*/}
            eval "exec $fd>&-"
        done
        exec setsid "$@" </dev/null >output 2>&1
    ) &
    echo 100 >/proc/sys/kernel/ns_last_pid
}

checkpoint() {
    mkdir image
    criu dump --tree 3001 --images-dir image --manage-cgroups=ignore
    wait_until no_restored_process
}

no_restored_process() {
    ! compgen -G '/proc/3[0-9][0-9][0-9]' >/dev/null
}

checkpoint_actor() {
    start actor "$@"
    wait_until grep -qs ^ready output
    checkpoint
}

# The probe: pid 3001 has its name back, and criu has let it go.
export RESUMED='grep -qzP "(?s)Name:\t(?!criu).*TracerPid:\t0\n.*SigBlk:\t0" /proc/3001/status'
export RESTORE='criu restore --images-dir image --manage-cgroups=ignore'

try_criu() {
    checkpoint_actor ready stay
    $RESTORE --restore-detached
}

setup_file() {
    common_setup_file
    local criu=${CRIU:-criu}
    mkdir bin run
    if ((EUID != 0)); then
        export NO_CRIU="needs root"
    elif ! command -v ip >/dev/null || ! criu=$(command -v "$criu"); then
        export NO_CRIU="needs ip, and criu on PATH or in CRIU"
    elif ! ln -s "$criu" bin/criu || ! isolated try_criu >log 2>&1; then
        NO_CRIU="needs a criu that works on this kernel: $(grep Error log | tail -n 2 | head -n 1)"
        export NO_CRIU
    fi
}

setup() {
    common_setup
    [[ -z ${NO_CRIU-} ]] || skip "$NO_CRIU"
}

record_each_way() {
    checkpoint_actor anon=32M ready stay
    record() {
        memrecorder --ready "$RESUMED" --load true --json "$1.json" -- "${@:2}"
        no_restored_process
    }
    # shellcheck disable=SC2086 # it is several words
    {
        record parent $RESTORE
        record detached $RESTORE --restore-detached
        record sibling $RESTORE --restore-detached --restore-sibling
        record waiter $RESTORE --exec-cmd -- sleep 600
    }
    record script sh -c "$RESTORE --restore-detached; sleep 600"
    record script_sibling sh -c "$RESTORE --restore-detached --restore-sibling; sleep 600"
}

# The actor's 32 MiB, which CRaC's criu leaves in the image.
HELD='.first_response | .anon_swap_bytes + .image_mapped_bytes + .image_cached_bytes'

@test "the restored program is followed and ended, however criu is run" {
    isolated record_each_way
    local way
    for way in parent detached sibling waiter script script_sibling; do
        assert_json "$way.json" '.outcome == "ok"' 'any(.processes[]; .pid == 3001 and .name == "actor")'
        assert_near "$way.json" "$HELD" '33 * MiB' MiB
    done
}

record_beside_snapshot() {
    checkpoint_actor anon=32M ready stay
    # shellcheck disable=SC2086
    memrecorder --ready "$RESUMED" --json report.json \
        --load 'memrecorder snapshot --pid 3001 --json snapshot.json' -- $RESTORE
}

@test "criu, which stays as the parent, is not in the footprint" {
    isolated record_beside_snapshot
    assert_near report.json .footprint.rss.last_bytes "$(json snapshot.json .totals.rss_bytes)" '256 * KiB'
}

record_in_unshare() {
    checkpoint_actor anon=32M ready wait anon=16M stay
    # shellcheck disable=SC2086
    memrecorder --ready 'pkill -USR1 -x actor && [ "$(grep -c ^anon output)" = 2 ]' --load true \
        --kill-after 100ms --json report.json -- unshare --pid --fork --mount-proc $RESTORE
}

@test "a restore into pids of its own is followed" {
    isolated record_in_unshare
    assert_json report.json 'any(.processes[]; .name == "actor" and .pid != 3001)'
    assert_near report.json "$HELD" '49 * MiB' MiB
}

bench_tree() {
    checkpoint_actor anon=16M fork=3 ready stay
    memrecorder bench --runs 3 --ready "$RESUMED" --load true --json bench.json \
        "$RESTORE --restore-detached" >text
    no_restored_process
}

@test "bench restores a tree of several processes run after run" {
    isolated bench_tree
    assert_json bench.json '.complete and (.runs | length) == 3' \
        'all(.runs[]; [.processes[] | select(.name == "actor")] | length == 4)' \
        'any(.summary[]; .name == "anon_swap at ready" and .count == 3)'
    grep -E '^  pss at ready +[0-9.]+ [KM]iB' text
}

record_failing_program() {
    checkpoint_actor ready wait exit=7
    local options
    for options in '' --restore-detached; do
        # shellcheck disable=SC2086
        memrecorder --interval 100ms -o run.jsonl --json "report$options.json" -- $RESTORE $options &
        wait_until grep -qs '"actor"' run.jsonl
        wait_until sh -c "$RESUMED"
        # A criu that has not exited yet would reap the program itself.
        [[ -z $options ]] || wait_until grep -q "^PPid:.$!$" /proc/3001/status
        kill -USR1 3001
        wait $! || echo $? >"status$options"
        rm run.jsonl
        truncate --size "$(grep -bm 1 ^ready output | awk -F: '{ print $1 + length($2) + 1 }')" output
    done
}

@test "the exit status is the restored program's" {
    isolated record_failing_program
    assert_equal "$(<status--restore-detached)" 7
    assert_json report--restore-detached.json '.target.exit_code == 7'
    printf '6.15\n%s\n' "$(uname -r)" | sort -CV || skip "with criu as the parent, it needs Linux 6.15"
    assert_equal "$(<status)" 7
}

restore_onto_used_pid() {
    checkpoint_actor ready stay
    start sleep 600
    # shellcheck disable=SC2086
    memrecorder --json report.json -- $RESTORE || echo $? >status
}

@test "a restore that fails for a pid in use says what to do" {
    isolated restore_onto_used_pid
    assert_equal "$(<status)" 1
    assert_json report.json 'any(.warnings[]; .code == "restore_failed" and (.message | test("unshare")))'
}

restore_server() {
    local server
    mapfile -t server <words
    start "${server[@]}"
    wait_until test -s port
    memrecorder snapshot --pid 3001 --json before.json >/dev/null
    checkpoint
    # shellcheck disable=SC2086
    memrecorder --ready "$RESUMED" --json report.json \
        --load 'memrecorder snapshot --pid 3001 --json after.json' -- $RESTORE
}

# assert_as_before RUNTIME COUNTER COMMAND...
assert_as_before() {
    printf '%s\n' "${@:3}" >words
    isolated restore_server
    assert_json report.json ".target.runtime == \"$1\""
    local name
    for name in heap code_cache malloc_arenas; do
        assert_near after.json ".categories.$name.reserved_bytes" \
            "$(json before.json ".categories.$name.reserved_bytes")" 25%
    done
    for name in "$2" malloc_in_use; do
        assert_near report.json ".counters.$name.stats.last_bytes" \
            "$(json before.json ".counters.$name.bytes")" 10%
    done
    assert_json report.json '(.first_response.categories.unknown.rss_bytes // 0) < 2 * MiB'
    [[ $(json after.json .totals.image_mapped_bytes) != 0 ]] ||
        assert_near report.json .first_response.categories.heap.rss_bytes \
            "$(json before.json .categories.heap.rss_bytes)" 10%
}

@test "a restored HotSpot has the categories and counters that it had before" {
    need java javac
    javac -d . "$ROOT/test/subjects/Shop.java"
    assert_as_before hotspot metaspace_used java -XX:-UsePerfData -Xmx128m Shop port 20000 8000
}

@test "a restored Node has the categories and counters that it had before" {
    need node
    assert_as_before v8 heap_used node "$ROOT/test/subjects/shop.js" port 20000
}

# Under another name, criu's fork is walked while it is still a copy of criu. A FIFO in place of the
# file that lists the mappings holds it there.
restore_after_a_walk() {
    checkpoint_actor small=8M ready stay
    ln -s "$(command -v criu)" restorer
    mv image/mm-3001.img .
    mkfifo image/mm-3001.img
    # shellcheck disable=SC2086
    memrecorder --interval 50ms --detail full -o run.jsonl --json report.json \
        --ready 'grep -q "^Name:.actor" /proc/3001/status && '"$RESUMED" --load true \
        -- ./restorer ${RESTORE#criu} &
    wait_until has_walked_the_fork
    timeout "$PATIENCE_SECONDS" cp mm-3001.img image
    wait $!
}

has_walked_the_fork() {
    memrecorder report run.jsonl --format json >so-far.json 2>/dev/null &&
        [[ $(json so-far.json 'any(.processes[]; .pid == 3001 and .pss != null)') == true ]]
}

@test "what was learnt of criu's fork is learnt again once it is the program" {
    isolated restore_after_a_walk
    assert_near report.json .counters.malloc_in_use.stats.last_bytes '8.5 * MiB' MiB
}

restore_lazily() {
    checkpoint_actor anon=32M ready stay
    criu check --feature uffd-noncoop || return 0
    criu lazy-pages --images-dir image --daemon
    # shellcheck disable=SC2086
    memrecorder --ready "$RESUMED" --load true --json report.json -- $RESTORE --lazy-pages
}

@test "a lazy restore says that pages are still in the image" {
    isolated restore_lazily
    [[ -e report.json ]] || skip "needs userfaultfd"
    assert_warning report.json lazy_restore
}
