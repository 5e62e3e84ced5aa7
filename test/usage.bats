#!/usr/bin/env bats
# The command line: help, values, and mistakes.

load helpers

# refused REGEX ARGUMENT...: a usage error that names the cause, and nothing on standard output.
refused() {
    local cause=$1 status=0
    shift
    memrecorder "$@" >out 2>err || status=$?
    ((status == 2)) || fail "memrecorder $* exited $status: $(cat err)"
    grep -qE "^memrecorder: .*($cause)" err || fail "memrecorder $* said: $(cat err)"
    [[ ! -s out ]]
}

@test "--help lists the commands, and each has help with examples" {
    local command
    memrecorder --help >help
    for command in record snapshot report; do
        grep -qE "^ +$command " help
        memrecorder "$command" --help >text
        sed -n '/^Examples/I,$p' text | grep -q 'memrecorder '
        (($(wc -L <text) <= 80))
    done
}

@test "each command's help names a manual page that there is" {
    local command page
    for command in record snapshot report bench compare mark disclaim doctor; do
        page=$(memrecorder "$command" --help | sed -n 's/^The full reference is \(.*\)(1)\.$/\1/p')
        [[ -f $ROOT/man/$page.1 && ($command == record || $page == *-"$command") ]]
    done
}

@test "every option in the help is in the manual" {
    local command option
    need mandoc
    mandoc -Tascii "$ROOT"/man/*.1 | sed 's/.\x08//g' >manual
    for command in record snapshot report; do
        memrecorder "$command" --help | grep -oE -- '--[a-z][a-z-]+' | sort -u >options
        [[ -s options ]]
        while read -r option; do
            grep -qF -- "$option" manual || fail "$option of $command is not in the manual"
        done <options
    done
}

@test "--version gives the version" {
    run -0 memrecorder --version
    assert_output --regexp '^memrecorder [0-9]+\.[0-9]+\.[0-9]+$'
}

@test "no arguments is a usage error" {
    run -2 memrecorder
    assert_output --regexp 'help|[Uu]sage'
}

@test "a mistyped command or option is named" {
    refused snapshto snapshto
    grep -qw snapshot err
    refused --intervall --intervall 1s -- true
    refused --interval --pid $$ --interval
}

@test "there must be exactly one target" {
    refused --pid record
    refused '--pid|command' --pid $$ -- true
    refused '--name' --pid $$ --name x
    refused '--pid|--smaps' snapshot
    refused '--smaps' snapshot --pid $$ --smaps file
    refused '[Rr]ecording|RECORDING' report
    refused 'two|one' report one two
}

@test "a bad value is refused before the command runs" {
    local value
    for value in abc '' 0 -1s 1x 1e99 nan 99999999999999999999h; do
        refused --interval --interval "$value" -- touch ran
        refused --duration --duration "$value" -- touch ran
    done
    for value in abc 0% -5%; do
        refused --cpu-budget --cpu-budget "$value" -- touch ran
    done
    refused '--detail.*rollup' --detail most -- touch ran
    [[ ! -e ran ]]
    for value in abc 0 -1 12x 99999999999; do
        refused --pid --pid "$value" --duration 10ms
    done
    refused '--name|\(' --name '(' --duration 10ms
    refused '--format.*csv' report run.jsonl --format pdf
}

@test "two outputs may not be the same file" {
    refused same-file -o same-file --json ./same-file -- true
}

@test "durations take units, fractions and several parts" {
    start_subject actor ready stay
    local duration
    for duration in 300ms 0.3 0.3s 0.005m 0m0.3s; do
        run -0 memrecorder --pid="$SUBJECT" --duration="$duration" --json report.json
        assert_json report.json '.duration_seconds | . >= 0.299 and . < 3'
    done
}
