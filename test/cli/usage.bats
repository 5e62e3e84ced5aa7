#!/usr/bin/env bats
# The command line: help, values, and mistakes.

load ../helpers

# refused REGEX ARGUMENT...: a usage error that names the cause, and nothing on standard output.
refused() {
    local cause=$1 status=0
    shift
    memrecorder "$@" >out 2>err || status=$?
    ((status == 2)) || fail "memrecorder $* exited $status: $(cat err)"
    grep -qE "^memrecorder: .*($cause)" err || fail "memrecorder $* said: $(cat err)"
    [[ ! -s out ]]
}

commands() {
    memrecorder --help | sed -n '/^Commands:/,/^$/ s/^  \([a-z]\+\) .*/\1/p' | grep .
}

@test "each command has help with examples, and names a manual page that has its options" {
    local command page option
    commands >list
    while read -r command; do
        memrecorder "$command" --help >text
        sed -n '/^Examples/,$p' text | grep -q 'memrecorder '
        (($(wc -L <text) <= 80)) || fail "the help of $command is too wide"
        page=$ROOT/man/$(sed -n 's/^The full reference is \(.*\)(1)\.$/\1/p' text).1
        [[ -f $page && ($command == record || $page == *-"$command".1) ]]
        # The pages of bench and tune leave the settings of a recording to memrecorder(1).
        cat "$page" >manual
        [[ $command != @(bench|tune) ]] || cat "$ROOT/man/memrecorder.1" >>manual
        sed -nE '/^Examples/q; s/^  (-., )?-(-[a-z-]+).*/\2/p' text >options
        [[ -s options ]]
        while read -r option; do
            grep -qE "^\.It .*Fl $option( |\$)" manual || fail "-$option is not in $page"
        done <options
    done <list
}

@test "each key is in its manual page, and each setting names commands and sections that exist" {
    local word
    cat "$ROOT/lib/settings/table.c" "$ROOT/daemon/config/keys.c" >tables
    grep -oP '\.key = "\K[^"]+' tables >keys
    while read -r word; do
        grep -qx ".It Cm $word" "$ROOT/man/memrecorderd.conf.5" || fail "$word is not in the page"
    done <keys
    grep -oP '\.used_by = "\K[^"]+' tables | tr ' ' '\n' >users
    run -1 grep -vxFf <(commands && echo $'[daemon]\n[target]') users
}

@test "the generated parts of the manuals are up to date" {
    cp -r "$ROOT"/{man,docs} .
    "$BUILD/update-manuals" man/* docs/*.md
    diff -r "$ROOT/man" man && diff -r "$ROOT/docs" docs || fail "run 'make manuals'"

    sed -i 's/^\.It Fl -interval /.It Fl -stale /' man/memrecorder.1
    run -1 cmp "$ROOT/man/memrecorder.1" man/memrecorder.1
    "$BUILD/update-manuals" man/memrecorder.1
    cmp "$ROOT/man/memrecorder.1" man/memrecorder.1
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
    refused "'--intervall': did you mean '--interval'" --intervall=1s -- true
    refused 'put --pid before it' 4242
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
