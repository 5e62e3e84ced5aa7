#!/usr/bin/env bats
# The systemd unit and its drop-ins. No service is started: setpriv gives the daemon the unit's
# user and capabilities, and strace lists its system calls. The subjects run as a third user.

load ../helpers
load ../daemon
load ../hotspot

readonly UNIT=$ROOT/daemon/memrecorderd.service DROP_INS=$ROOT/daemon/systemd
readonly AS_THIRD_USER=(setpriv --reuid 65533 --regid 65533 --clear-groups)

setup() {
    common_setup
    UNITS=("$UNIT")
}

# values KEY FILE...: prints the key's value from each line that sets it.
values() {
    sed -n "s/^$1=//p" "${@:2}"
}

# capabilities KEY FILE...: prints one capability a line, as setpriv spells it.
capabilities() {
    values "$@" | tr ' A-Z' '\na-z' | sed 's/^cap_//' | sort -u
}

# confine [CAPABILITY]: sets $CONFINED to a command prefix with the user and the capabilities that
# $UNITS give, except that capability.
confine() {
    local bounding ambient
    bounding=-all$(capabilities CapabilityBoundingSet "${UNITS[@]}" | sed "/^${1-}$/d; s/^/,+/")
    ambient=-all$(capabilities AmbientCapabilities "${UNITS[@]}" | sed "/^${1-}$/d; s/^/,+/")
    CONFINED=(setpriv --no-new-privs --bounding-set "${bounding//$'\n'/}"
        --inh-caps "${ambient//$'\n'/}" --ambient-caps "${ambient//$'\n'/}")
    [[ $(values User "${UNITS[@]}" | tail -n 1) == root ]] ||
        CONFINED+=(--reuid "$NOBODY" --regid "$NOBODY" --clear-groups)
}

# use_service [DROP-IN]
use_service() {
    need_memory_access
    use_nobody sys_ptrace dac_read_search checkpoint_restore
    cp "$BUILD"/{memrecorderd,libmemrecorder-track.so} bin
    chmod a+rx . bin/*
    [[ -z ${1-} ]] || UNITS+=("$DROP_INS/$1.conf")
    confine
}

# Prints the system calls that the units allow. Each SystemCallFilter line adds calls, or removes
# them if it starts with ~. A group of calls may contain other groups.
allowed_calls() {
    awk '
        function mark(name, is_allowed,    count, names) {
            if (name !~ /^@/)
                allowed[name] = is_allowed
            else for (count = split(members[name], names); count > 0; count--)
                mark(names[count], is_allowed)
        }
        NR == FNR && /^@/ { group = $1; next }
        NR == FNR { if (/^ +[@a-z_]/) members[group] = members[group] " " $1; next }
        { denies = sub(/^~/, ""); for (i = 1; i <= NF; i++) mark($i, !denies) }
        END { for (name in allowed) if (allowed[name]) print name }
    ' <(systemd-analyze syscall-filter 2>/dev/null) <(values SystemCallFilter "${UNITS[@]}")
}

# serve SETTING...: starts the daemon on $SUBJECT, confined and traced.
serve() {
    need strace systemd-analyze
    pidfile_section it "$@" '[target named]' "name = $(tag absent)" 'user = root' |
        daemon_config "textfile = $SCRATCH/metrics.prom" 'cpu_budget = 100%'
    # LeakSanitizer uses ptrace, and strace is already the process's one tracer.
    ASAN_OPTIONS+=:detect_leaks=0 start_daemon "${CONFINED[@]}" \
        strace --follow-forks --summary-only --summary-columns name --output calls
    TRACER=$DAEMON
    DAEMON=$(ps -o pid= --ppid "$TRACER" | tr -d ' ')
}

has_report() {
    compgen -G 'state/it/*/report.json' >/dev/null
}

# assert_within_filter CALL: reloads the daemon, ends its target and stops it. The daemon must have
# made that system call, and none that systemd would refuse.
assert_within_filter() {
    reload_daemon
    kill -KILL "$SUBJECT"
    wait_until has_report
    kill -TERM "$DAEMON"
    wait "$TRACER"
    grep -qx "$1" calls
    run grep -vxF -f <(allowed_calls) -e syscall -e total <(grep -x '[a-z0-9_]*' calls)
    refute_output
}

# assert_each_is_needed FILE JOB: the job succeeds, and fails without any capability of that file.
assert_each_is_needed() {
    local capability
    "$2"
    for capability in $(capabilities CapabilityBoundingSet "$1"); do
        confine "$capability"
        ! "$2" || fail "$2 does without $capability"
    done
}

@test "systemd-analyze finds no fault in the unit, alone or with its drop-ins" {
    need systemd-analyze
    assert_equal "$(values Type "$UNIT")" notify
    sed "s|/usr/bin/memrecorderd|$BUILD/memrecorderd|" "$UNIT" >memrecorderd.service
    mkdir memrecorderd.service.d
    for drop_in in /dev/null "$DROP_INS"/*.conf; do
        cp "$drop_in" "memrecorderd.service.d/${drop_in##*/}"
        run -0 systemd-analyze verify --man=no ./memrecorderd.service
        refute_output --partial memrecorderd
    done

    echo 'ProtectSytem=yes' >>memrecorderd.service
    run systemd-analyze verify --man=no ./memrecorderd.service
    assert_output --partial ProtectSytem
}

need_fragments() {
    need_root
    need_namespaces
    need_jdk
    ((JDK >= 17)) || skip "needs JDK 17"
    need_class Fragments
    install -D -m 644 -t classes "$CLASSPATH/Fragments.class"
}

# start_jvm JAVA: the JVM gets a /tmp of its own that root does not own, as in a container.
start_jvm() {
    start_subject unshare --mount sh -c 'mount -t tmpfs -o uid=65532 tmpfs /tmp && exec "$@"' - \
        "${AS_THIRD_USER[@]}" "$1" -cp classes -Xmx32m -Xint -XX:+UseSerialGC -XX:-UsePerfData Fragments
}

classifies_exactly() {
    "${CONFINED[@]}" memrecorder snapshot --pid "$SUBJECT" --json - >snapshot.json &&
        [[ $(json snapshot.json '.warnings == [] and .target.runtime == "hotspot"') == true ]]
}

@test "under the unit, the daemon reads another user's upgraded JVM, and needs each capability" {
    need_fragments
    use_service
    copy_jdk
    start_jvm jdk/bin/java
    upgrade_jdk
    assert_each_is_needed "$UNIT" classifies_exactly

    confine
    serve
    await_metric 'resident_bytes it code_cache' '> 0'
    assert_within_filter pidfd_open
    assert_json state/it/*/report.json '.categories.heap.rss.peak_bytes > 0' \
        'all(.warnings[]; .code | IN("file_unreachable", "memory_unreadable") | not)'
}

start_file_subject() {
    local file
    file=$(mktemp pages.XXXXXX)
    make_file "$file" 4
    chmod 644 "$file"
    start_subject "${AS_THIRD_USER[@]}" actor "file=$file" ready stay
}

pages_out() {
    start_file_subject
    "${CONFINED[@]}" memrecorder disclaim --pid "$SUBJECT" --category mapped_files \
        --json - >disclaim.json && [[ $(json disclaim.json '.paged_out_bytes > 0') == true ]]
}

@test "with disclaim.conf, the daemon pages out root's file in another user's process" {
    need_page_out
    use_service disclaim
    assert_each_is_needed "$DROP_INS/disclaim.conf" pages_out

    confine
    start_file_subject
    serve 'disclaim = mapped_files' 'disclaim_every = 100ms' 'disclaim_after = 100ms'
    await_metric 'disclaim_paged_out_bytes_total it' '> 0'
    assert_within_filter process_madvise
}

trims() {
    "${CONFINED[@]}" memrecorder trim --pid "$SUBJECT" --timeout 60s >/dev/null
}

trims_both_ways() {
    start_jvm java
    trims && [[ ! -e /proc/$SUBJECT/root/tmp/.attach_pid$SUBJECT ]] || return
    start_subject "${AS_THIRD_USER[@]}" env LD_PRELOAD="$SCRATCH/bin/libmemrecorder-track.so" \
        MEMRECORDER_TRACK_THREAD=1 freed_heap closes
    trims
}

anonymous_is_below() {
    (($(proc_bytes "$SUBJECT" status RssAnon) < $1))
}

@test "with trim.conf, the daemon trims another user's JVM" {
    need_fragments
    use_service trim
    assert_each_is_needed "$DROP_INS/trim.conf" trims_both_ways

    confine
    start_jvm java
    local before
    before=$(proc_bytes "$SUBJECT" status RssAnon)
    serve 'trim_every = 100ms' 'disclaim_after = 100ms'
    wait_until anonymous_is_below $((before - (40 << 20)))
    assert_within_filter setresuid
}
