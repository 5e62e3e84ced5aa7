#!/usr/bin/env bats
# What a person sees, on a terminal and through a pipe, and names that try to spoil it.

load ../helpers

ESC=$'\e'
ODD_NAME=$'a) b\n\e[5m\xff<i>",'

setup() {
    common_setup
    export LC_ALL=C.UTF-8
}

write_recording() {
    gojq -nc '{schema: "memrecorder.recording/1", pid: 42, command: ["server"], launched: true,
            detail: "full", interval_us: 1000000, unix_seconds: 1, page_bytes: 4096, kernel: "6.1"},
        {us: 0, type: "join", slot: 0, pid: 42, name: "server"},
        {us: 0, type: "light", samples: [[0, 0, 92160]]},
        {us: 0, type: "heavy", rss: 92160, pss: 92160, uss: 92160, swap: 0, anon_swap: 18432,
            categories: {thread_stacks: 6144, malloc_large: 12288, mapped_files: 24576,
                shared_memory: 49152}},
        {us: 1000000, type: "end", outcome: "ok", exit_code: 0, cpu_us: 1}' >run.jsonl
}

terminal() {
    tmux -u -f /dev/null -S "$SCRATCH/tmux" "$@"
}

# on_terminal COLUMNS SHELL-COMMAND: starts it on a terminal of 24 rows.
on_terminal() {
    need tmux
    # The account's own shell may be nologin.
    background env SHELL=/bin/sh tmux -u -f /dev/null -S "$SCRATCH/tmux" -D
    wait_until test -S "$SCRATCH/tmux"
    terminal new-session -d -x "$1" -y 24 "$2; echo finished \$?; sleep 600"
}

# What the terminal has shown, with the lines that it had to wrap joined again.
screen() {
    terminal capture-pane -p -J -S - "$@" | sed 's/ *$//'
}

screen_shows() {
    screen | grep -qE "$1"
}

await_finish() {
    wait_until screen_shows '^finished'
    screen | sed '/^finished/,$d' >screen.txt
    screen_shows '^finished 0'
}

# assert_plain FILE: valid UTF-8, with no control character but the newline.
assert_plain() {
    iconv -f UTF-8 -t UTF-8 "$1" >/dev/null
    run -1 env LC_ALL=C grep -naP '[\x00-\x09\x0b-\x1f\x7f]' "$1"
}

@test "the summary has the footprint, then the categories largest first, then the warnings" {
    write_recording
    memrecorder report run.jsonl >text
    run grep -oiE '^ *(rss|shared.memory|mapped.files|malloc.large|thread.stacks) ' text
    assert_output --regexp '^ *(rss|RSS).*shared.memory.*mapped.files.*malloc.large.*thread.stacks'
    run grep -E 'shared.memory' text
    assert_output --regexp '48(\.0+)? ?Mi?B?'
    assert_output --regexp '[0-9]%'
    assert_output --regexp '▁|▂|▃|▄|▅|▆|▇|█'

    head -n -1 run.jsonl >cut.jsonl
    run -0 memrecorder report cut.jsonl
    assert_output --regexp 'thread.stacks.*warning: '
}

@test "a pipe gets no escape sequence, and a C locale only ASCII" {
    write_recording
    memrecorder report run.jsonl | cat >text
    assert_plain text
    LC_ALL=C memrecorder report run.jsonl >text
    iconv -f ASCII -t ASCII text | grep -q 'shared.memory'
}

@test "on a terminal the summary fits 80 by 24, in colour" {
    write_recording
    on_terminal 80 'memrecorder report run.jsonl'
    await_finish
    (($(wc -l <screen.txt) < 24 && $(wc -L <screen.txt) <= 80))
    screen -e | grep -qF "${ESC}["
}

@test "NO_COLOR is honoured on a terminal" {
    write_recording
    on_terminal 80 'NO_COLOR=1 memrecorder report run.jsonl'
    await_finish
    grep -q 'shared.memory' screen.txt
    screen -e >raw.txt
    assert_plain raw.txt
}

@test "no line wraps on a narrow terminal" {
    write_recording
    start_subject actor shared=8M ready stay
    on_terminal 40 "memrecorder report run.jsonl && memrecorder snapshot --pid $SUBJECT"
    await_finish
    run cat screen.txt
    assert_line --regexp 'shared.memory.* 48'
    assert_line --regexp 'shared.memory.* 8'
    (($(wc -L <screen.txt) <= 40))
}

@test "attached on a terminal, the table is live and ends as one summary" {
    start_subject actor ready wait shared=48M wait
    on_terminal 80 "memrecorder --pid $SUBJECT --interval 100ms"
    wait_until screen_shows libraries
    advance
    wait_until screen_shows 'shared.memory.* 48'
    run ! screen_shows '^finished'
    advance
    await_finish
    assert_equal "$(grep -c libraries screen.txt)" 1
    assert_equal "$(terminal display-message -p '#{cursor_flag} #{alternate_on}')" '1 0'
}

@test "Ctrl-C on the live table leaves the summary and a sound terminal" {
    start_subject actor shared=48M ready stay
    on_terminal 80 "trap : INT; memrecorder --pid $SUBJECT --interval 100ms"
    wait_until screen_shows 'shared.memory'
    terminal send-keys C-c
    await_finish
    assert_equal "$(grep -c 'shared.memory' screen.txt)" 1
    assert_equal "$(terminal display-message -p '#{cursor_flag} #{alternate_on}')" '1 0'
}

@test "attached through a pipe, there is no live table" {
    start_subject actor ready stay
    memrecorder --pid "$SUBJECT" --interval 50ms --duration 300ms 2>&1 | cat >text
    assert_plain text
    assert_equal "$(grep -c libraries text)" 1
}

start_odd_subject() {
    make_file "$ODD_NAME" 4
    start_subject actor "name=$ODD_NAME" "file=$ODD_NAME" anon=32M fork=1 ready stay
}

@test "an odd name shifts no figure, and is valid and plain in a report and a snapshot" {
    start_odd_subject
    memrecorder --pid "$SUBJECT" --duration 300ms -o run.jsonl --json report.json 2>live.txt
    memrecorder report run.jsonl >replayed.txt
    memrecorder report run.jsonl --format csv | tr -d '\r' >series.csv
    tr -d '\t' <report.json >flat.json
    local file
    for file in run.jsonl flat.json live.txt replayed.txt series.csv; do
        assert_plain "$file"
    done
    assert_json report.json '.processes | length == 2' \
        '.processes[0].name | startswith("a) b") and endswith("<i>\",")' \
        '.target.command[1] | startswith("name=a) b") and endswith("<i>\",")'
    assert_near report.json .footprint.anon_swap.mean_bytes '32 * MiB' MiB

    memrecorder snapshot --pid "$SUBJECT" --ranges --json snapshot.json >text
    assert_plain text
    tr -d '\t' <snapshot.json >flat.json
    assert_plain flat.json
    assert_json snapshot.json '[.ranges[] | select(.category == "mapped_files")]
        | length == 1 and .[0].rss_bytes == 4 * MiB and (.[0].label | endswith("<i>\","))'
}

@test "an odd name does not reach the terminal as an escape sequence" {
    start_odd_subject
    on_terminal 200 "memrecorder --pid $SUBJECT --interval 100ms --duration 300ms &&
        memrecorder snapshot --pid $SUBJECT --ranges"
    await_finish
    grep -qF '[5m' screen.txt
    screen -e >raw.txt
    run -1 grep -E "$ESC\[([0-9]+;)*5[;m]" raw.txt
}

@test "an odd name is plain in an error" {
    run -2 sh -c 'memrecorder report "$@" 2>error' - "$ODD_NAME"
    assert_plain error
    assert_equal "$(wc -l <error)" 1
}
