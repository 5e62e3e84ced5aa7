#!/usr/bin/env bats
# No output replaces a recording, an input or a program, and a command that is repeated still works.
# shellcheck disable=SC2094 # reading and writing one file is the mistake that is tested

load ../helpers

record() {
    memrecorder --duration 50ms "$@" -- actor wait 2>/dev/null
}

# assert_kept FILE STATUS CAUSE ARGUMENT...: memrecorder fails so, and FILE is as it was.
assert_kept() {
    cp "$1" "$BATS_TEST_TMPDIR/before"
    run "-$2" memrecorder "${@:4}"
    assert_line --regexp "^memrecorder: .*($3)"
    cmp "$1" "$BATS_TEST_TMPDIR/before"
    assert_equal "$(find . -name '.memrecorder*')" ''
}

@test "a recording that is being written is refused to every other writer, under any name" {
    local earlier name
    for earlier in no yes; do
        rm -f up link
        background memrecorder -o run.jsonl --load 'touch up; sleep 600' -- actor wait 2>/dev/null
        wait_until test -e up
        wait_until grep -q "\"pid\":$(pgrep -P "$STARTED" -x actor)," run.jsonl
        ln -s run.jsonl link
        for name in run.jsonl link "$PWD/./run.jsonl"; do
            run -3 memrecorder -o "$name" -- touch ran
            assert_output --partial 'another process is writing it'
        done
        run -3 memrecorder doctor --json run.jsonl
        [[ ! -e ran ]] || fail "the command ran, with an earlier recording: $earlier"
        kill "$STARTED"
        wait "$STARTED" || :
        memrecorder report run.jsonl --json report.json
        assert_json report.json '.complete and .target.command[0] == "actor"'
    done
}

@test "a command that cannot be started leaves earlier results as they were" {
    record -o run.jsonl --json run.json
    printf '#!/no/such/interpreter\n' >script
    chmod +x script
    touch plain
    assert_kept run.jsonl 127 'run.jsonl is left as it was' -o run.jsonl --json run.json -- ./typo
    assert_kept run.json 127 'run.json is left as it was' -o run.jsonl --json run.json -- ./script
    assert_kept run.jsonl 126 'left as it was' -o run.jsonl -- ./plain
    assert_kept run.jsonl 127 'left as it was' -o /dev/fd/5 -- ./typo 5>>run.jsonl
    assert_json run.json '.outcome == "ok"'

    memrecorder bench -r 1 --json bench.json true
    assert_kept bench.json 127 'left as it was' bench --json bench.json './typo | ./typo'
    assert_kept bench.json 127 'left as it was' bench --save-base bench.json true ./typo

    run -127 memrecorder -o run.jsonl --json run.json -- sh -c 'exit 127'
    assert_json run.json '.target.exit_code == 127'
    grep -q 'exit 127' run.jsonl
}

@test "a program is not replaced, however it is named or found" {
    mkdir bin
    cp "$BUILD/test/subjects/actor" bin/binary
    printf '#!/bin/sh\ntrue\n' >bin/script
    echo true >bin/bare
    chmod +x bin/*
    PATH=$PWD/bin:$PATH
    local name
    for name in binary script bare; do
        ln -s "bin/$name" "$name.link"
        ln "bin/$name" "$name.hard"
        assert_kept "bin/$name" 2 program -o "bin/$name" -- "bin/$name"
        assert_kept "bin/$name" 2 program --json "$name.link" -- "$name"
        assert_kept "$name.hard" 2 program -o "$name.hard" -- env "$name"
        assert_kept "bin/$name" 2 program bench --json "bin/$name" "$name --flag"
    done
    assert_kept bin/binary 2 program doctor --json bin/binary
}

@test "a file among the arguments of a command is not replaced" {
    echo true | tee job.sh >'my job.sh'
    assert_kept job.sh 2 arguments -o job.sh -- sh ./job.sh
    assert_kept job.sh 2 arguments --json job.sh -- sort --files0-from=job.sh
    assert_kept job.sh 2 arguments --json job.sh -- sh -c 'sort <job.sh;'
    assert_kept job.sh 2 arguments --json job.sh --load 'sh job.sh' -- true
    assert_kept job.sh 2 input --json job.sh -- sh <job.sh
    assert_kept job.sh 2 arguments bench --json job.sh -- sh job.sh
    assert_kept job.sh 2 arguments bench --save-new job.sh --setup 'sh job.sh' true true
    assert_kept 'my job.sh' 2 arguments bench --json 'my job.sh' 'sh "my job.sh"'
    record -o run.jsonl
    assert_kept run.jsonl 2 arguments -o run.jsonl -- cat run.jsonl

    run -3 memrecorder --json made -- sh -c 'echo precious >made'
    assert_equal "$(cat made)" precious
}

@test "a script of a running process is not replaced" {
    mkdir work
    echo 'echo ready; sleep 600; :' >work/job.sh
    start_subject env -C work sh job.sh
    local command
    for command in record snapshot leaks cold doctor trim 'disclaim --all'; do
        # shellcheck disable=SC2086
        assert_kept work/job.sh 2 arguments $command --pid "$SUBJECT" --json work/job.sh
    done
}

@test "only a recorder replaces a recording, and nothing replaces a segment of the daemon's" {
    record -o a.jsonl
    record -o b.jsonl
    assert_kept a.jsonl 2 'is a recording' report -o a.jsonl b.jsonl
    assert_kept a.jsonl 2 'is a recording' report --json a.jsonl b.jsonl
    assert_kept a.jsonl 2 'is a recording' compare b.jsonl b.jsonl -o a.jsonl
    assert_kept a.jsonl 2 'is a recording' --json a.jsonl -- true
    assert_kept a.jsonl 2 'is a recording' bench --json a.jsonl true
    assert_kept a.jsonl 2 'is a recording' snapshot --pid $$ --json a.jsonl
    gzip -k a.jsonl
    assert_kept a.jsonl.gz 2 'not a result' report -o a.jsonl.gz b.jsonl
    cp "$ROOT"/test/fixtures/release-0.1/state/api/*/000001.jsonl .
    assert_kept 000001.jsonl 2 "daemon's recording" -o 000001.jsonl -- true
}

@test "a run in a folder that is read is not replaced, and a summary beside it is" {
    mkdir d1 d2
    record -o d1/a.jsonl --json d1/b.json
    record --json elsewhere.json
    ln -s ../elsewhere.json d2/a.json
    assert_kept d1/b.json 2 'same file as the input' compare d1 d2 -o d1/b.json
    assert_kept elsewhere.json 2 'same file as the input' compare d1 d2 --json elsewhere.json
    assert_kept d1/b.json 2 'same file as the input' report d1 --format bencher -o d1/b.json
    for _ in 1 2; do
        memrecorder compare d1 d1 --metric rss.peak -o d1/summary.md --json d1/summary.json
        memrecorder report d1 --format github-benchmark -o d1/github.json
    done
}

@test "rules, an smaps and a javacore are not replaced, whether they are read or not" {
    cp "$ROOT"/test/fixtures/release-0.1/{actor.smaps,app.rules} .
    gzip -dc "$ROOT/test/fixtures/openj9-gencon/javacore.txt.gz" >javacore
    assert_kept app.rules 2 input --rules app.rules -o ./app.rules -- true
    assert_kept actor.smaps 2 input snapshot --smaps - --json actor.smaps <actor.smaps
    assert_kept actor.smaps 2 'an smaps file' snapshot --pid $$ --json actor.smaps
    assert_kept javacore 2 'a javacore' snapshot --smaps actor.smaps --json javacore
    assert_kept app.rules 2 'a rules file' --json app.rules -- true
}

@test "two outputs may not be one file, even through a link to a file that is not there yet" {
    ln -s later link
    run -2 memrecorder -o link --json later -- true
    assert_output --partial 'same file as the output'
    run -2 memrecorder bench --save-base later --save-new link true true
    run -2 memrecorder -o - --json /dev/stdout -- true
    [[ ! -e later ]]
    record -o link
    [[ -L link && -s later ]]
}

@test "the same command again replaces its own output, and devices, pipes and empty files work" {
    local empty pid
    for _ in 1 2; do
        memrecorder -o run.jsonl --json report -- echo report run.jsonl
        refute [ "$(json report .target.pid)" = "${pid-}" ]
        pid=$(json report .target.pid)
        assert_equal "$(head -n 1 run.jsonl | gojq .pid)" "$pid"
        memrecorder bench -r 1 --json bench --cleanup 'echo bench' 'echo bench'
        sh -ec 'memrecorder doctor --pid $$ --json doctor.json
            memrecorder snapshot --pid $$ --json snapshot.json; :'
        for format in txt json csv md html svg xml trace; do
            memrecorder report run.jsonl -o "out.$format"
        done
    done
    record -o /dev/null --json /dev/null
    record -o /dev/stdout | memrecorder report - -o /dev/stdout | cat >piped
    record -o >(cat >substituted)
    empty=$(mktemp -p .)
    memrecorder -o "$empty" -- true "$empty"
    memrecorder report "$empty"
    record -o /dev/fd/5 5>>run.jsonl
    memrecorder report run.jsonl --json in-place.json
    assert_json in-place.json '.complete and .target.command[0] == "actor"'
}

@test "the daemon's textfile replaces neither its inputs nor a recording" {
    record -o run.jsonl
    echo $$ >api.pid
    printf '%s\n' '[rule]' 'label = a' 'category = heap' 'size = 1G' >app.rules
    local name
    for name in daemon.conf api.pid app.rules run.jsonl; do
        printf '%s\n' '[daemon]' 'listen = off' "textfile = ./$name" 'rules = app.rules' \
            '[target api]' 'pidfile = api.pid' >daemon.conf
        [[ $name == api.pid ]] || sed -i '/^\[target/,$d' daemon.conf
        cp "$name" before
        run timeout "$PATIENCE_SECONDS" memrecorderd --config daemon.conf
        assert_output --regexp 'same file as the input|is a recording'
        cmp "$name" before
    done
}
