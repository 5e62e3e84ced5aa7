#!/usr/bin/env bats
# A rules file names a program's own mappings.

load ../helpers

# rule LABEL CATEGORY CONDITION...
rule() {
    printf '[rule %s]\ncategory = %s\n' "$1" "$2"
    printf '%s\n' "${@:3}"
}

# assert_ruled LABEL CATEGORY BYTES
assert_ruled() {
    assert_json snapshot.json "[.ranges[] | select(.label == \"$1\")]
        | all(.evidence == \"rule\" and .category == \"$2\") and (map(.rss_bytes) | add) == $3"
}

look() {
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json "$@"
    assert_sound_snapshot snapshot.json
}

# assert_refused REGEX: the rules on standard input are an error.
assert_refused() {
    cat >bad.ini
    run memrecorder --rules bad.ini -- touch started
    assert_error 2 "$1"
    [[ ! -e started ]]
}

@test "mappings are named by path, name, permissions and size" {
    make_file one.seg 3
    start_subject actor file=one.seg memfd=5M shared=7M anon=11M ready stay
    {
        rule index jit_data "path = $SCRATCH/*.seg"
        rule queue gc_data 'name = act*' 'permissions = ???s'
        rule ring code_cache 'permissions = rw-s'
        rule 'block cache' heap 'size = 10M..12M'
    } >rules.ini
    look --rules rules.ini
    assert_line --regexp '^  block cache +11\.0 MiB'
    assert_ruled index jit_data '3 * MiB'
    assert_ruled queue gc_data '5 * MiB'
    assert_ruled ring code_cache '7 * MiB'
    assert_ruled 'block cache' heap '11 * MiB'
    refute_warning snapshot.json rule_unused
}

@test "the first rule wins, across files, and one that gets nothing is reported" {
    start_subject actor anon=11M ready stay
    rule first heap 'size = 11M' >a.ini
    rule second gc_data 'size = 11M' >b.ini
    look --rules a.ini --rules b.ini
    assert_ruled first heap '11 * MiB'
    assert_json snapshot.json 'any(.warnings[]; .code == "rule_unused" and (.message | test("second")))'
}

@test "every rule that gets nothing is named or counted" {
    start_subject actor ready stay
    {
        rule late heap 'path = /none' 'only_unknown = yes'
        rule stack heap 'name = [stack]'
        rule early heap 'path = /none'
        rule stack heap 'name = [stack]'
    } >few.ini
    look --rules few.ini
    assert_regex "$(json snapshot.json '.warnings[] | select(.code == "rule_unused").message')" \
        "the rules 'late', 'early', 'stack': "

    local i
    for i in {100..199}; do
        rule "rule$i" heap 'path = /none'
    done >many.ini
    look --rules many.ini
    assert_json snapshot.json '.warnings[] | select(.code == "rule_unused").message
        | endswith("/maps") and ([scan("rule1")] | length) + (capture("and (?<n>[0-9]+) more").n | tonumber) == 100'
}

@test "only_unknown leaves what is known alone" {
    start_subject actor shared=11M anon=11M ready stay
    rule pool heap 'size = 11M' 'only_unknown = yes' >rules.ini
    look --rules rules.ini
    assert_ruled pool heap '11 * MiB'
    assert_json snapshot.json '.categories.shared_memory.rss_bytes == 11 * MiB'
}

@test "rules apply to a recording, a saved smaps and a page-out" {
    make_file one.seg 3
    start_subject actor file=one.seg ready stay
    rule index jit_data 'path = *.seg' >rules.ini
    run -0 memrecorder --pid "$SUBJECT" --rules rules.ini --duration 300ms --json report.json
    assert_json report.json '.categories.jit_data.rss.peak_bytes == 3 * MiB'
    run -0 memrecorder snapshot --smaps "/proc/$SUBJECT/smaps" --rules rules.ini --json snapshot.json
    assert_ruled index jit_data '3 * MiB'
    run -0 memrecorder disclaim --pid "$SUBJECT" --rules rules.ini --category jit_data --dry-run \
        --json plan.json
    assert_json plan.json '.selected_bytes == 3 * MiB'
}

@test "a file as people save it reads like a clean one" {
    start_subject actor anon=11M ready stay
    printf '%s\r\n' $'\xef\xbb\xbf# ours' '[ Rule "pool" ] ; why' \
        '  Category: GC-Data # see above' $'\tSIZE =\xc2\xa0"10 MiB .. 12mb"' >rules.ini
    look --rules rules.ini
    assert_ruled pool gc_data '11 * MiB'
}

@test "a mistake is refused with its place and the nearest name" {
    rule a heap 'premissions = rw-p' | assert_refused "bad.ini:3: .*did you mean 'permissions'"
    rule a haep 'size = 1M' | assert_refused "bad.ini:2: .*did you mean 'heap'"
    rule a unknown 'size = 1M' | assert_refused 'bad.ini:2: .*without evidence'
    rule a heap 'size = 2M..1M' | assert_refused 'bad.ini:3: a size is'
    rule a heap 'size = ..' | assert_refused 'bad.ini:3: a size is'
    rule a heap 'permissions = wr' | assert_refused 'bad.ini:3: permissions are'
    rule a heap 'path = data/*.db' | assert_refused 'bad.ini:3: .*relative'
    rule a heap 'path =' | assert_refused 'bad.ini:3: .*no value'
    rule a heap 'size = 1M' 'size = 2M' | assert_refused 'bad.ini:4: .*twice'
    rule a heap 'size 1M' 'name = x' | assert_refused "bad.ini:3: expected 'key = value'"
    rule a heap '' '[rule b]' | assert_refused 'bad.ini:1: .*needs a path'
    rule '' heap 'size = 1M' | assert_refused 'bad.ini:1: .*no label'
    printf '[rule a]\nsize = 1M' | assert_refused 'bad.ini:1: .*no category'
    echo '[rules a]' | assert_refused "bad.ini:1: .*did you mean 'rule'"
    echo '[rule a' | assert_refused 'bad.ini:1: the heading'
    echo 'size = 1M' | assert_refused 'bad.ini:1: .*before any'
    assert_refused 'bad.ini has no' </dev/null
}

@test "a file past a limit is refused" {
    for i in {1..257}; do rule "$i" heap 'size = 1M'; done | assert_refused '769: more than 256 rules'
    rule a heap "path = $(printf '%04096d' 0)" | assert_refused 'bad.ini:3: .*longer than'
    head -c 70000 /dev/zero | tr '\0' '\n' | assert_refused 'more than 65536 lines'
    run memrecorder snapshot --pid $$ --rules /dev/zero
    assert_error 2 /dev/zero
}

@test "a result is not written over the rules" {
    rule a heap 'size = 1M' | tee rules.ini >kept
    run -2 memrecorder snapshot --pid $$ --rules rules.ini --json rules.ini
    run -2 memrecorder --rules rules.ini -o rules.ini -- true
    run -2 memrecorder disclaim --pid $$ --all --dry-run --rules rules.ini --json rules.ini
    cmp kept rules.ini
}
