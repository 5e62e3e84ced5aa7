#!/usr/bin/env bats
# Every kind of file that users bring, through every command that reads it.

load ../helpers

setup() {
    common_setup
    cp "$ROOT/test/fixtures/actor.smaps" smaps
    gzip -dc "$ROOT/test/fixtures/openj9-gencon/smaps.gz" >java.smaps
    gzip -dc "$ROOT/test/fixtures/openj9-gencon/javacore.txt.gz" >javacore
    printf '%s\n' '[rule index]' 'category = gc_data' "path = */data    ; it's ours" >rules
    printf '%s\n' '[target api]' 'name = java .*api    ; the server' 'interval = 7s' >config
    cat >recording <<'END'
{"schema":"memrecorder.recording/1","pid":42,"command":["app"],"launched":false,"detail":"auto","interval_us":1000000,"unix_seconds":1798180000,"page_bytes":4096,"kernel":"6.12.0"}
{"type":"join","us":0,"slot":0,"pid":42,"name":"app"}
{"type":"light","us":0,"samples":[[0,0,1024],[1000000,0,2048]]}
{"type":"end","us":1000000,"outcome":"ok","cpu_us":1500}
END
    memrecorder report recording --json report >/dev/null
    jq '{schema: "memrecorder.bench/1", runs: [., .]}' report >bench
}

# read_as KIND FILE: prints what the command that reads this kind makes of FILE.
read_as() {
    case $1 in
    smaps) memrecorder snapshot --smaps "$2" --json - ;;
    javacore) memrecorder snapshot --smaps java.smaps --javacore "$2" --json - ;;
    rules) memrecorder snapshot --smaps smaps --rules "$2" --json - ;;
    config) memrecorderd --check --config "$2" >checked && sed 1d checked ;;
    recording) memrecorder report "$2" --json - ;;
    report | bench) memrecorder report "$2" --format bencher ;;
    esac
}

# resave WAY: copies standard input.
resave() {
    case $1 in
    notepad) printf '\xef\xbb\xbf' && sed 's/$/\r/' ;;
    spaced) printf '\n%.0s' {1..20} && sed 's/^/  /; s/$/ \t/; G' ;;
    unended) head -c -1 ;;
    web) sed 's/  /\xc2\xa0 /g; s/ (/\xc2\xa0(/' ;;
    compact) jq -c . ;;
    sorted) jq -S . ;;
    esac
}

# assert_reads_alike KIND WAY...: in all the usual ways too. The clean result is left in `wanted`.
assert_reads_alike() {
    local way
    read_as "$1" "$1" >wanted
    for way in notepad spaced unended "${@:2}"; do
        resave "$way" <"$1" >saved
        read_as "$1" saved >got
        diff wanted got || fail "$1 reads differently when it is saved as '$way'"
    done
    read_as "$1" - < <(resave notepad <"$1") >got
    diff wanted got
}

# assert_refused KIND FILE CAUSE
assert_refused() {
    run -2 read_as "$1" "$2"
    assert_output --regexp "^memrecorderd?: .*$2.*($3)"
}

@test "an smaps reads alike however it was saved" {
    assert_reads_alike smaps web
    assert_json wanted '.categories.mapped_files.rss_bytes == 4 * MiB'
}

@test "a javacore reads alike however it was saved" {
    assert_reads_alike javacore web
    assert_near wanted '.counters["openj9.total"].bytes' 1142174496 KiB
    sed '/^1MEMUSER/y/,/./' javacore >dotted
    assert_refused javacore dotted '1MEMUSER line is damaged'
}

@test "rules read alike however they were saved" {
    assert_reads_alike rules web
    assert_json wanted '.categories.gc_data.rss_bytes == 4 * MiB'
}

@test "a config reads alike however it was saved" {
    assert_reads_alike config web
    grep -F "match 'java .*api'" wanted
    grep -F '7 s' wanted
}

@test "a line that is no setting is an error with its number, even a title or a prompt" {
    local line
    for line in 'listen 9747' 'listn: 9747' 'The API server' '```' 'me@host:~$ cat config' \
        '[root@host ~]# cat config'; do
        { echo "$line" && cat config; } >above
        assert_refused config above ':1: '
    done
    for line in 'cpu_budget 2%' 'cpu_budgt: 2%' 'some words' '  .*api\.jar$' '[target@b]' \
        'me@host:~$ '; do
        { cat config && echo "$line"; } >below
        assert_refused config below ':4: '
    done
    printf '%s\n' '[daemon]' 'cpu_budgt 1%' '' '[target api]' 'name = java' >typo
    assert_refused config typo ":2: .*did you mean 'cpu_budget = 1%'"
    printf '%s\n' '[rule a]' 'category = heap' 'size = 1G' 'nme <cache>' >typo
    assert_refused rules typo ":4: .*did you mean 'name = <cache>'"
}

@test "a slip around a value does not become part of it" {
    local line
    for line in 'name == java' 'name := java' 'name => java' 'name = "java .*' 'name = “java”'; do
        printf '%s\n' '[target api]' "$line" >slip
        assert_refused config slip ":2: .*(one '='|quote)"
        printf '%s\n' '[rule a]' "$line" 'category = heap' >slip
        assert_refused rules slip ":2: .*(one '='|quote)"
    done
    printf '[target api]\nname = \e[31mjava\e[0m\n' >slip
    assert_refused config slip ':2: .*colour codes'
    printf '%s\n' '[target api]' 'name = =8080 "a' >meant
    read_as config meant | grep -F '=8080 "a'
}

@test "a recording reads alike however it was saved, unless its lines were reformatted" {
    assert_reads_alike recording compact
    assert_json wanted .complete '.footprint.rss | .mean_bytes == 2 * MiB and .peak_bytes == 3 * MiB'
    jq . recording >pretty
    jq -s . recording >array
    local reader
    for reader in recording report; do
        assert_refused "$reader" pretty "'jq -c \.' restores"
        assert_refused "$reader" array "'jq -c \.\[\]' restores"
    done
}

@test "a report and a bench file read alike however they were saved" {
    local kind
    for kind in report bench; do
        assert_reads_alike "$kind" compact sorted
        assert_json wanted '.app["rss-mean-bytes"].value == 2 * MiB'
    done
}

@test "no run is silently left out of a file or a directory" {
    jq -s . report report >array
    assert_refused report array 'array of results'
    jq -sS '.[0].padding = "x" * 40000' report report >long
    assert_refused report long 'array of results|no schema'
    { cat report && echo '$ cat next.json' && cat report; } >pasted
    assert_refused report pasted 'a second result'

    mkdir runs
    cp report runs/1.json
    echo '[]' >runs/history.json
    gzip <smaps >runs/smaps.gz
    run -0 read_as report runs
    gzip <report >runs/2.json.gz
    assert_refused report runs '2.json.gz:1: .*unpack it'
    rm runs/2.json.gz
    { seq 9 && cat report; } >runs/2.json
    assert_refused report runs '2.json:1: this is not JSON'
    sed 1d recording >runs/2.json
    assert_refused report runs '2.json: .*lost its first line'
}

@test "a file of another kind is refused by name" {
    local reader file
    read_as smaps smaps >snapshot
    for reader in smaps javacore rules config recording report; do
        for file in smaps javacore rules config recording report bench snapshot; do
            [[ $file != "$reader" && $reader-$file != report-@(recording|bench) ]] || continue
            assert_refused "$reader" "$file" 'not |expected|before any|unknown section|JSON is cut|this is a memrecorder'
        done
    done
}

@test "an empty, compressed or UTF-16 file, or a directory, gets its cause" {
    local reader
    : >blank
    mkdir hollow
    gzip <smaps >packed
    iconv -f UTF-8 -t UTF-16 <report >wide
    for reader in smaps javacore rules config recording report; do
        assert_refused "$reader" blank 'empty|has no \['
        assert_refused "$reader" hollow directory
        assert_refused "$reader" packed 'not UTF-8 text.*unpack it'
        assert_refused "$reader" wide 'not UTF-8 text.*iconv'
    done
}
