#!/usr/bin/env bats
# trim, on a JVM that has 64 MiB free in malloc. A process that is refused must get no signal.
# bats file_tags=slow

load ../helpers
load ../hotspot
load ../recorder

setup() {
    common_setup
    need_memory_access
}

teardown() {
    [[ -z ${JVM-} ]] || rm -f "/tmp/.java_pid$JVM" "/tmp/.attach_pid$JVM"
    common_teardown
}

need_fragments() {
    [[ ! -v JAVA ]] || return 0
    need_jdk
    ((JDK >= 17)) || skip "needs JDK 17"
    need_class Fragments
    # Another user can read this copy.
    install -D -m 644 -t classes "$CLASSPATH/Fragments.class"
    JAVA=(java -cp classes -Xmx32m -Xint -XX:+UseSerialGC -XX:-UsePerfData)
}

# start_jvm FLAG... [-- PREFIX...]
start_jvm() {
    local flags=()
    need_fragments
    while (($#)) && [[ $1 != -- ]]; do
        flags+=("$1")
        shift
    done
    start_subject "${@:2}" "${JAVA[@]}" "${flags[@]}" Fragments
    JVM=$SUBJECT
}

# start_fake_listener [SOCKET]: a JVM whose Java code listens in place of the attach listener, and
# answers with the file "answer".
start_fake_listener() {
    need_fragments
    start_subject "${JAVA[@]}" Fragments "${1:-/tmp/.java_pidPID}" answer
    JVM=$SUBJECT
}

# start_jvm_with_agent STATEMENT: once the JVM is ready, a native agent in it runs that C statement.
start_jvm_with_agent() {
    need cc
    # Optimised, a nested function needs no executable stack, which glibc 2.41 would refuse.
    cc -O2 -shared -fPIC -pthread -o libagent.so -x c - <<END
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static void *run(void *unused) {
    while (access("go", F_OK) != 0) usleep(10000);
    $1;
    dprintf(1, "done\n");
    return unused;
}
int Agent_OnLoad(void) { pthread_t thread; return pthread_create(&thread, 0, run, 0); }
END
    start_jvm "-agentpath:$SCRATCH/libagent.so"
    touch go
    await "done"
}

has_thread() {
    grep -qx "$1" "/proc/$SUBJECT"/task/*/comm
}

is_stopped() {
    [[ $(ps -o stat= -p "$SUBJECT") == T* ]]
}

has_no_trigger() {
    ! compgen -G "/proc/$SUBJECT/root/tmp/.attach_pid$(fact pid)" >/dev/null
}

# The JVM still runs, exits when it is asked to, and has printed no thread dump.
assert_undisturbed() {
    is_running "$SUBJECT"
    has_no_trigger
    touch stop
    wait_until has_ended "$SUBJECT"
    run -1 grep -vE '^(pid|ready|done|child|asked|left|WARNING:|Picked up)( |$)' "$FACTS"
}

assert_trims() {
    local before
    before=$(proc_bytes "$SUBJECT" smaps_rollup Anonymous)
    run -0 "$@" memrecorder trim --pid "$SUBJECT" --timeout 60s --json trim.json
    assert_json trim.json '.method == "hotspot_attach"' '.warnings == []'
    assert_near trim.json .released_bytes '64 * MiB' '8 * MiB'
    assert_near trim.json .released_bytes \
        "$((before - $(proc_bytes "$SUBJECT" smaps_rollup Anonymous)))" '2 * MiB'
}

# assert_refused REGEX [PREFIX...]
assert_refused() {
    run "${@:2}" memrecorder trim --pid "$SUBJECT" --json trim.json
    assert_error 3 "$1"
    assert_json trim.json '.released_bytes == null' '.rss_after_bytes == null'
    is_running "$SUBJECT"
    grep -qE '^ShdPnd:\s0+$' "/proc/$SUBJECT/status"
}

assert_never_attached() {
    run ! has_thread "Attach Listener"
    assert_undisturbed
}

# record_until_warned: records the subject until the recording says that nothing can be trimmed.
record_until_warned() {
    background memrecorder --pid "$SUBJECT" --trim-every 100ms -o run.jsonl --json report.json
    wait_until grep -qs no_way_in run.jsonl
    kill -TERM "$STARTED"
    wait "$STARTED"
    assert_json report.json '[.warnings[] | select(.code == "no_way_in")] | length == 1' \
        '.trim == null'
}

@test "a dry run only predicts; a trim gives that back, and a second one nothing more" {
    start_jvm
    run -0 memrecorder trim --pid "$SUBJECT" --dry-run --json trim.json
    assert_json trim.json .dry_run '.method == "hotspot_attach"' '.released_bytes == null'
    assert_near trim.json .trimmable_bytes '64 * MiB' '8 * MiB'
    run ! has_thread "Attach Listener"

    assert_trims
    assert_line --regexp '^released +[0-9.]+ MiB'
    assert_json trim.json '.schema == "memrecorder.trim/1"' '.dry_run == false'
    assert_near trim.json .released_bytes .trimmable_bytes '2 * MiB'
    assert_near trim.json '.rss_before_bytes - .rss_after_bytes' .released_bytes '4 * MiB'
    run -0 memrecorder trim --pid "$SUBJECT" --json trim.json
    assert_json trim.json '.released_bytes < MiB'
    assert_undisturbed
}

@test "several trims at once bring no thread dump" {
    start_jvm
    local pids=() pid
    for _ in 1 2 3 4 5 6 7 8; do
        memrecorder trim --pid "$SUBJECT" --timeout 60s >/dev/null 3>&- &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    assert_undisturbed
}

@test "a socket that was deleted is opened again, past a stale trigger" {
    start_jvm -XX:+StartAttachListener
    wait_until test -S "/tmp/.java_pid$SUBJECT"
    rm "/tmp/.java_pid$SUBJECT"
    touch -d '1 hour ago' "/tmp/.attach_pid$SUBJECT"
    assert_trims
    assert_undisturbed
}

@test "with -Xrs the socket is used, and never asked for" {
    start_jvm -Xrs
    wait_until test -S "/tmp/.java_pid$SUBJECT"
    assert_trims
    rm "/tmp/.java_pid$SUBJECT"
    assert_refused "with -Xrs"
    assert_undisturbed
}

@test "-XX:AltTempDir is followed, ignored if relative, and refused if too long" {
    need_fragments
    java -XX:AltTempDir=/tmp -version 2>/dev/null || skip "needs JDK 28"
    local long
    long=$SCRATCH/$(printf 'x%.0s' {1..100})
    mkdir alt "$long"
    start_jvm -- env "JAVA_TOOL_OPTIONS=-XX:AltTempDir=$SCRATCH/alt"
    assert_trims
    [[ -S alt/.java_pid$SUBJECT && ! -e alt/.attach_pid$SUBJECT ]]
    attach --trim-every 100ms
    await_report '.trim.count >= 2'
    interrupt
    refute_warning report.json trim_failed
    assert_undisturbed
    rm stop

    start_jvm -XX:AltTempDir=alt -Xlog:disable
    assert_trims
    assert_undisturbed
    rm stop

    start_jvm "-XX:AltTempDir=$long"
    assert_refused "AltTempDir is too long"
    assert_never_attached
}

@test "for a program that cannot be trimmed, the error says what a trim would give" {
    start_subject fragments sparse 0 64M
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_refused "not a HotSpot JVM.*would give back [0-9.]+ MiB.*--track"
    assert_warning trim.json no_way_in
    assert_json trim.json '.method == null' '.trimmable_bytes > 16 * MiB' \
        ".trimmable_bytes == $(json snapshot.json .malloc.trimmable_bytes)"
}

@test "a program that only loaded libjvm.so is refused" {
    need_jdk
    local library
    library=$(find "$(dirname "$(realpath "$(command -v java)")")/.." -path '*/server/libjvm.so')
    env "LD_PRELOAD=$library" true || skip "this JDK needs another C library"
    start_subject env "LD_PRELOAD=$library" actor ready wait
    assert_refused "has not finished starting"
}

@test "OpenJ9 is refused" {
    [[ -n ${OPENJ9_HOME-} ]] || skip "needs an OpenJ9 JDK in OPENJ9_HOME"
    PATH=$OPENJ9_HOME/bin:$PATH
    javac -J-Xshareclasses:none -d . "$ROOT/test/subjects/Server.java"
    start_subject java -Xshareclasses:none -cp . Server 16 idle
    assert_refused "not a HotSpot JVM"
    run ! compgen -G 'javacore*'
}

@test "trim and --trim-every see DisableAttachMechanism, though it is not on the command line" {
    start_jvm -- env JAVA_TOOL_OPTIONS=-XX:+DisableAttachMechanism
    assert_refused DisableAttachMechanism
    record_until_warned
    assert_json report.json 'any(.warnings[]; .message | test("DisableAttachMechanism"))'
    assert_never_attached
}

start_paused_jvm() {
    need_fragments
    FACTS=output
    background "${JAVA[@]}" -XX:+UnlockDiagnosticVMOptions -XX:+PauseAtStartup Fragments >"$FACTS"
    SUBJECT=$STARTED
    wait_until test -e "vm.paused.$SUBJECT"
}

@test "a JVM that is starting or is stopped is refused" {
    start_paused_jvm
    assert_refused "has not finished starting"
    # The JVM will remove what an earlier one with its pid has left.
    JVM=$SUBJECT
    ln -sf nowhere "/tmp/.java_pid$JVM"
    assert_refused "has not finished starting"
    rm "/tmp/.java_pid$JVM" "vm.paused.$SUBJECT"
    await ready

    kill -STOP "$SUBJECT"
    wait_until is_stopped
    assert_refused "is stopped"
    kill -CONT "$SUBJECT"
    assert_never_attached
}

@test "a JVM that no longer catches SIGQUIT is refused" {
    start_jvm_with_agent 'signal(SIGQUIT, SIG_DFL)'
    assert_refused "does not handle SIGQUIT"
    assert_never_attached
}

@test "a forked copy of a JVM is refused" {
    start_jvm_with_agent 'pid_t child = fork(); if (!child) { pause(); _exit(0); }
        dprintf(1, "child %d\n", child)'
    follow child
    assert_refused "forked copy"
}

@test "a JVM on another allocator is refused" {
    local library
    library=$(compgen -G '/usr/lib*/*/libjemalloc.so.2') || skip "needs jemalloc"
    start_jvm -- env "LD_PRELOAD=$library"
    assert_refused "uses jemalloc"
    assert_never_attached
}

@test "a link or another process's socket is not used" {
    start_fake_listener "$SCRATCH/socket"
    local listener_output=$FACTS
    start_jvm
    ln -s "$SCRATCH/socket" "/tmp/.java_pid$SUBJECT"
    assert_refused "is not a socket of its user"
    rm "/tmp/.java_pid$SUBJECT"
    mv socket "/tmp/.java_pid$SUBJECT"
    assert_refused "another process listens"
    run ! grep -q asked "$listener_output"
    assert_never_attached
}

@test "an old JDK, an error, a flood and silence each get their own message" {
    start_fake_listener
    printf -- '-1\njava.lang.IllegalArgumentException: Unknown diagnostic command\n' >answer
    assert_refused "has no System.trim_native_heap.*would give back"
    assert_warning trim.json no_way_in
    printf '0\nNot available.\n' >answer
    assert_refused "cannot trim"
    printf -- '-1\nbad \033[31m\n' >answer
    assert_refused 'status -1: bad \\x1[bB]'
    assert_warning trim.json trim_failed
    echo hello >answer
    assert_refused "not in the attach protocol"
    head -c 1M /dev/zero >answer
    assert_refused "longer than 64 KiB"
    rm answer
    run memrecorder trim --pid "$SUBJECT" --timeout 200ms
    assert_error 3 "did not answer in time"
    assert_never_attached
}

@test "the trigger outlasts a time-out until the JVM has seen it" {
    # The thread that takes the signal is held in a handler, so the VM gets it late.
    start_jvm_with_agent 'static struct sigaction vm;
        void late(int s, siginfo_t *i, void *c) {
            while (access("resume", F_OK) != 0) usleep(10000);
            if (vm.sa_flags & SA_SIGINFO) vm.sa_sigaction(s, i, c); else vm.sa_handler(s);
        }
        sigaction(SIGQUIT, &(struct sigaction){.sa_sigaction = late, .sa_flags = SA_SIGINFO}, &vm)'
    run memrecorder trim --pid "$SUBJECT" --timeout 1s
    assert_error 3 "did not open its attach socket in time"
    [[ -e /tmp/.attach_pid$SUBJECT ]]
    touch resume
    wait_until has_no_trigger
    assert_trims
    assert_undisturbed
}

@test "root trims another user's JVM" {
    use_nobody
    start_jvm -- "${AS_NOBODY[@]}"
    assert_trims
    assert_undisturbed
}

@test "a user trims their own JVM" {
    ! grep -qs "[1-9]" /proc/sys/kernel/yama/ptrace_scope || skip "needs ptrace_scope 0"
    use_nobody
    start_jvm -- "${AS_NOBODY[@]}"
    assert_trims "${AS_NOBODY[@]}"
    assert_undisturbed
}

@test "a user cannot trim another's JVM" {
    use_nobody
    start_jvm
    assert_refused "Run as its user, or as root" "${AS_NOBODY[@]}"
    use_nobody sys_ptrace dac_read_search kill
    assert_refused "serves only user 0" "${AS_NOBODY[@]}"
    assert_never_attached
}

# start_contained MOUNT_OPTIONS [PREFIX...]: starts the JVM as process 1, with its own /tmp.
start_contained() {
    need_namespaces
    need_jdk
    [[ $HOME_OF_JDK != /tmp/* ]] || skip "needs a JDK outside /tmp"
    # shellcheck disable=SC2016
    start_jvm -- "${@:2}" "${UNSHARE[@]}" --pid --mount-proc --fork --kill-child \
        sh -ec 'mount -t tmpfs -o "$0" none /tmp; exec "$@"' "$1"
    SUBJECT=$(ps -o pid= --ppid "$SUBJECT" | tr -d ' ')
    [[ $(fact pid) == 1 ]]
}

@test "root trims a JVM in a rootless container" {
    use_nobody
    "${AS_NOBODY[@]}" unshare --map-root-user --pid --mount-proc --fork true ||
        skip "needs user namespaces"
    start_contained mode=1777 "${AS_NOBODY[@]}" unshare --map-root-user
    assert_trims
    assert_undisturbed
}

@test "a JVM in a container is trimmed" {
    start_contained mode=1777
    assert_trims
    assert_undisturbed
}

@test "a JVM whose /tmp is read-only is refused" {
    start_contained ro
    assert_refused "cannot make a socket in its /tmp: Read-only"
    assert_never_attached
}

@test "wrong usage names the cause" {
    run memrecorder trim
    assert_error 2 "which process"
    run memrecorder trim --pid 1 --timeout soon
    assert_error 2 "--timeout"
}

@test "--trim-every trims the JVM in a tree, round after round" {
    need_fragments
    start_subject sh -c 'actor stay & "$@"; :' - "${JAVA[@]}" Fragments
    attach --trim-every 50ms --cpu-budget 100%
    await_report '.trim.count >= 3'
    interrupt
    assert_near report.json .trim.released_bytes '64 * MiB' '8 * MiB'
    refute_warning report.json no_way_in
    refute_warning report.json trim_failed
    follow pid
    assert_undisturbed
}

@test "--trim-every warns once where no process can be trimmed" {
    start_subject actor ready wait
    record_until_warned
    is_running "$SUBJECT"
}

@test "--trim-every does not say that nothing can be trimmed once a late JVM has been" {
    need_fragments
    cat >run.sh <<END
until grep -qs no_way_in run.jsonl; do sleep 0.05; done
${JAVA[*]} Fragments >output 2>&1 &
until grep -q '"trim"' run.jsonl && grep -q ready output; do sleep 0.05; done
touch stop
wait
END
    run -0 memrecorder --trim-every 100ms --disclaim-after 10ms --cpu-budget 100% --duration 60s \
        -o run.jsonl --json report.json -- sh run.sh
    assert_json report.json '.trim.count >= 1'
    refute_warning report.json no_way_in
}

@test "--trim-every still names a JVM that refused before another was trimmed" {
    need_fragments
    cat >run.sh <<END
${JAVA[*]} -XX:+DisableAttachMechanism Fragments >refusing 2>&1 &
until grep -q ready refusing && grep -qs no_way_in run.jsonl; do sleep 0.05; done
${JAVA[*]} Fragments >output 2>&1 &
until grep -q trim_failed run.jsonl && grep -q ready output; do sleep 0.05; done
touch stop
wait
END
    run -0 memrecorder --trim-every 100ms --disclaim-after 10ms --cpu-budget 100% --duration 60s \
        -o run.jsonl --json report.json -- sh run.sh
    assert_json report.json '.trim.count >= 1'
    assert_warning report.json trim_failed
    refute_warning report.json no_way_in
}
