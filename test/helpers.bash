# What every bats file loads. A test runs in $SCRATCH, an empty folder on disk, with memrecorder
# and the subjects on PATH. Whatever it starts through these helpers ends with it. A file that
# needs its own setup or teardown calls common_setup or common_teardown from there.
#
# Every test loads this file and calls these functions many times, so they avoid starting programs.

bats_require_minimum_version 1.8.0

# bats_load_library would do, but these libraries' loaders run dirname for each of their 15 files.
load_assertions() {
    local folders folder file
    IFS=: read -ra folders <<<"$BATS_LIB_PATH"
    for folder in "${folders[@]}"; do
        [[ -d $folder/bats-assert/src ]] || continue
        for file in "$folder"/bats-{support,assert}/src/*.bash; do
            # shellcheck disable=SC1090
            source "$file"
        done
        return
    done
    echo "bats-assert is not in BATS_LIB_PATH: 'scripts/deps test' installs it" >&2
    return 1
}
load_assertions

ROOT=$(cd "${BASH_SOURCE[0]%/*}/.." && pwd)
[[ ${BUILD:=build} == /* ]] || BUILD=$ROOT/$BUILD
NOBODY=65534
PATIENCE_SECONDS=60

common_setup() {
    # Not under bats' own folder: that may be a tmpfs, and other users cannot enter it.
    SCRATCH=$(mktemp -d /var/tmp/memrecorder-test.XXXXXX)
    cd "$SCRATCH" || return
    PATH=$BUILD:$BUILD/test/subjects:$PATH
    SESSIONS=()
    unset NO_COLOR COLUMNS
    # A sanitizer's usual status, 1, is one that memrecorder gives too.
    export ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
}

common_teardown() {
    ((${#SESSIONS[@]} == 0)) || end_session "${SESSIONS[@]}"
    cd /
    if [[ -n ${SWAP_FILE-} ]]; then
        swapoff "$SWAP_FILE" || return
    fi
    rm -rf "$SCRATCH"
}

setup() {
    common_setup
}

teardown() {
    common_teardown
}

# For setup_file, which may then use every helper but `skip`. The file's tests find what it wrote in
# $SHARED, and see the variables that it exported. What it started ends after the last of them.
common_setup_file() {
    common_setup
    export SHARED=$SCRATCH
}

teardown_file() {
    [[ -z ${SHARED-} ]] || common_teardown
}

# Skipping

need() {
    local program
    for program; do
        command -v "$program" >/dev/null || skip "needs $program"
    done
}

need_root() {
    ((EUID == 0)) || skip "needs root"
}

# Sets the array UNSHARE to a command that makes them. In it, an ordinary user passes for root.
need_namespaces() {
    UNSHARE=(unshare)
    ((EUID == 0)) || UNSHARE+=(--map-root-user)
    "${UNSHARE[@]}" --pid --fork --mount-proc true 2>/dev/null || skip "needs pid and mount namespaces"
}

# Under Yama, only root may read the memory of a process that is not its descendant.
need_memory_access() {
    local scope
    scope=$(cat /proc/sys/kernel/yama/ptrace_scope 2>/dev/null) || return 0
    ((scope == 0 || (EUID == 0 && scope < 3))) || skip "needs to read another process's memory"
}

need_page_out() {
    need_root
    memrecorder doctor --json doctor.json >/dev/null
    [[ $(json doctor.json '.checks[] | select(.name == "page_out").status') == ok ]] ||
        skip "needs process_madvise, CAP_SYS_NICE and CAP_FOWNER"
}

# Processes

# wait_until COMMAND...: tries it until it succeeds, less and less often.
wait_until() {
    local - deadline=$((SECONDS + PATIENCE_SECONDS)) delay_ms=4 delay
    set +T # bats would otherwise record a backtrace before every command of every try
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
        printf -v delay 0.%03d $((delay_ms = delay_ms < 80 ? delay_ms * 3 / 2 : 100))
        sleep "${MEMRECORDER_TEST_POLL:-$delay}"
    done
}

# read_stat PID: sets the array STAT to the fields after the name: state, parent, group, session...
read_stat() {
    local text=''
    { read -rd '' text <"/proc/$1/stat"; } 2>/dev/null || [[ -n $text ]] || return
    # shellcheck disable=SC2206 # these are numbers and a letter
    STAT=(${text##*) })
}

# background COMMAND...: starts it in a session of its own, with its pid in $STARTED.
background() {
    # A shell starts background jobs with SIGINT ignored, and bats waits for descriptor 3 to close.
    setsid env --default-signal "$@" 3>&- 8<&- &
    STARTED=$!
    SESSIONS+=("$STARTED")
    wait_until leads_session_or_gone "$STARTED"
}

leads_session_or_gone() {
    ! read_stat "$1" || ((STAT[3] == $1))
}

# end_session PID...: kills all that is in the sessions that those processes began.
end_session() {
    local pids pid
    {
        read -rd '' -a pids < <(ps -o pid= --sid "$*") || :
        kill -KILL -- "${@/#/-}" "${pids[@]}" || :
        wait "$@" || :
    } 2>/dev/null
    # A killed JVM leaves its attach socket, which blocks another user's JVM that gets the pid.
    for pid in "${pids[@]}"; do
        [[ ! -S /tmp/.java_pid$pid ]] || rm -f "/tmp/.java_pid$pid"
    done
}

# start_subject COMMAND...: starts it and waits for its line "ready".
# Its pid is then in $SUBJECT, and its output in the file $FACTS.
start_subject() {
    FACTS=$(mktemp "$SCRATCH/facts.XXXXXX")
    background "$@" >"$FACTS" 2>&1
    SUBJECT=$STARTED
    await ready
}

# await WORD: waits until the subject has printed a line that starts with it.
await() {
    wait_until printed_or_gone "$1"
    grep -aqE "^$1( |$)" "$FACTS" || fail "the subject ended before '$1': $(cat "$FACTS")"
}

printed_or_gone() {
    grep -aqE "^$1( |$)" "$FACTS" ||
        { [[ ! -e /proc/$SUBJECT ]] && ! ps -o pid= --sid "$SUBJECT" >/dev/null; }
}

# fact WORD: the rest of the subject's last line that starts with it, such as an address range.
fact() {
    sed -n "s/^$1 //p" "$FACTS" | tail -n 1 | grep .
}

# follow WORD: from now on, $SUBJECT is the pid that the subject printed after that word.
follow() {
    SUBJECT=$(fact "$1")
}

# advance [PID]: lets an actor past its next `wait`.
advance() {
    kill -USR1 "${1:-$SUBJECT}"
}

is_running() {
    read_stat "$1" && [[ ${STAT[0]} != [ZX] ]]
}

has_ended() {
    ! is_running "$1"
}

# in_namespaces FUNCTION: runs it as pid 1 of new pid and mount namespaces, where it may mount and
# choose pids. All that it starts ends with it. It has our functions, and stops at a failure.
in_namespaces() {
    {
        declare -f
        declare -p PATIENCE_SECONDS AS_NOBODY 2>/dev/null || :
        echo "$1"
    } >"$SCRATCH/namespaced.bash"
    "${UNSHARE[@]}" --pid --fork --kill-child --mount-proc bash -e "$SCRATCH/namespaced.bash"
}

# proc_bytes PID FILE KEY: the sum of a figure in status, smaps or smaps_rollup.
proc_bytes() {
    awk -v key="$3:" '$1 == key { sum += $2; found = 1 }
        END { if (!found) exit 1; printf "%.0f\n", sum * 1024 }' "/proc/$1/$2"
}

# How much more than was touched a mapping may hold, where the kernel gives huge pages unasked.
huge_page_slack() {
    local settings=/sys/kernel/mm/transparent_hugepage
    if grep -qsF '[always]' "$settings/enabled"; then
        cat "$settings/hpage_pmd_size"
    else
        echo 0
    fi
}

# make_file PATH MIB: a file whose pages are clean. Larger writes would make large folios, which
# compaction may split at any time, and a split unmaps a file's pages.
make_file() {
    dd if=/dev/zero of="$1" bs=4K count=$(($2 * 256)) conv=fsync status=none
}

# Other users

# Sets the array AS_NOBODY to a prefix that runs a command as nobody, with the capabilities named
# (use_nobody sys_nice sys_ptrace). That user gets $SCRATCH, and copies of the programs, since the
# build may lie in a home folder.
use_nobody() {
    need_root
    need setpriv
    if [[ ! -d $SCRATCH/bin ]]; then
        mkdir "$SCRATCH/bin"
        cp "$BUILD/memrecorder" "$BUILD"/test/subjects/* "$SCRATCH/bin"
        chmod -R a+rX "$SCRATCH/bin"
        chown "$NOBODY" "$SCRATCH"
        PATH=$SCRATCH/bin:$PATH
    fi
    local name capabilities=-all
    for name; do
        capabilities+=,+$name
    done
    AS_NOBODY=(setpriv --reuid "$NOBODY" --regid "$NOBODY" --clear-groups
        --inh-caps "$capabilities" --ambient-caps "$capabilities")
    "${AS_NOBODY[@]}" true || skip "cannot become nobody with capabilities $capabilities"
}

# Swap

has_swap() {
    (($(wc -l </proc/swaps) > 1))
}

# lock_swap --shared|--exclusive: a test that turns swap on takes turns with the tests of other runs
# that rely on its state. The lock lasts until the test's process ends.
lock_swap() {
    exec 8</proc/swaps
    flock "$1" 8
}

need_no_swap() {
    lock_swap --shared
    if has_swap; then
        skip "needs a machine without swap"
    fi
}

# need_swap [MIB]: uses the machine's swap, or the file that scripts/test has turned on for the tests
# tagged `swap`. For a test tagged `alone`, it turns on a file of that size until the test ends.
need_swap() {
    [[ ! -v MEMRECORDER_TEST_SWAP_FILE ]] || return 0
    lock_swap --shared
    if has_swap; then
        return
    fi
    [[ ${MEMRECORDER_TEST_SWAP-} == 1 ]] || skip "needs swap, or MEMRECORDER_TEST_SWAP=1"
    need_root
    case ${MEMRECORDER_TEST_STAGE-} in
    main) fail "a test that needs swap must have the tag swap or alone" || return ;;
    swap) skip "scripts/test could not turn on a swap file" ;;
    esac
    lock_swap --exclusive
    need mkswap swapon swapoff
    fallocate -l "${1:-256}M" "$SCRATCH/swap"
    chmod 600 "$SCRATCH/swap"
    mkswap "$SCRATCH/swap" >/dev/null
    swapon "$SCRATCH/swap" || skip "cannot turn on a swap file in $SCRATCH"
    SWAP_FILE=$SCRATCH/swap
}

# JSON. In a filter, KiB, MiB and GiB are numbers: '.totals.rss_bytes > 64 * MiB'. `address` pads a
# hexadecimal string, so that addresses compare as text: jq's numbers are too short for them.

# json FILE FILTER: prints the result, strings without quotes. gojq starts in 2 ms, where jq 1.6
# takes 30. It sorts the keys of objects, so a test of their order must use jq.
json() {
    GOMAXPROCS=1 GOGC=800 gojq -rc "def KiB: 1024; def MiB: 1048576; def GiB: 1073741824;
        def address: \"0000000000000000\" + ltrimstr(\"0x\") | .[-16:]; $2" "$1"
}

# assert_json FILE FILTER...: each gives true, and nothing else.
assert_json() {
    local file=$1 filter
    shift
    # One call settles the usual case. The loop finds the filter at fault.
    printf -v filter '[%s\n], ' "$@"
    [[ $(json "$file" "[${filter%, }] | all(. == [true])" 2>/dev/null) != true ]] || return 0
    for filter; do
        [[ $(json "$file" "$filter") != true ]] || continue
        # The warnings come last in a file, so they get a line of their own.
        fail "not true of $file: $filter"$'\n'"$(
            gojq -c '(.warnings? // empty), .' "$file" | cut -c 1-4000
        )" || return
    done
}

# assert_near FILE FILTER EXPECTED TOLERANCE: the filter gives a number that close to EXPECTED.
# Both are filters too, and the tolerance may be a percentage: '200 * MiB' 1%
assert_near() {
    local tolerance=$4 figures
    [[ $tolerance != *% ]] || tolerance="($3) * ${tolerance%\%} / 100"
    figures=$(json "$1" "{actual: ($2), expected: ($3), tolerance: ($tolerance)}
        | if all(type == \"number\") and (.actual - .expected | fabs) <= .tolerance then true else . end")
    [[ $figures == true ]] || fail "$2 in $1 is off: $figures"
}

# assert_warning FILE CODE
assert_warning() {
    assert_json "$1" "any(.warnings[]; .code == \"$2\" and (.message | length > 0))"
}

refute_warning() {
    assert_json "$1" "all(.warnings[]; .code != \"$2\")"
}

# assert_sound_snapshot FILE: every resident byte is in one range, and in that range's category.
assert_sound_snapshot() {
    assert_json "$1" '([.categories[].rss_bytes] | add) == .totals.rss_bytes' \
        '[.ranges[] | .start, .end | address] | . == sort' \
        '(.categories | with_entries(.value |= .rss_bytes | select(.value > 0))) ==
            (.ranges | group_by(.category)
            | map({(.[0].category): (map(.rss_bytes) | add | select(. > 0))}) | add)'
}

# assert_ranges FILE WORD FILTER: the filter is true of each of the snapshot's ranges that overlaps
# one that the subject printed after that word, and there is such a range.
assert_ranges() {
    local printed
    printed=$(sed -nE "s/^$2 ([^-]*)-(.*)/[\"\1\", \"\2\"]/p" "$FACTS" | paste -sd ,)
    assert_json "$1" "([$printed] | map(map(address))) as \$printed | [.ranges[]
        | [.start, .end | address] as [\$start, \$stop] | select(any(\$printed[]; \$start < .[1] and \$stop > .[0]))]
        | length > 0 and all($3)"
}

# assert_error STATUS REGEX: the last `run` ended so, with a message of ours that matches.
assert_error() {
    assert_failure "$1"
    assert_line --regexp "^memrecorder: .*($2)"
}
