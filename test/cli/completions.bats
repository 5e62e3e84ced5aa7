#!/usr/bin/env bats
# Completions, by pressing Tab in a real bash and a real zsh.

load ../helpers

setup() {
    common_setup
    need zsh
    [[ -r /usr/share/bash-completion/bash_completion ]] || skip "needs bash-completion"
}

press_tab() {
    timeout "$PATIENCE_SECONDS" zsh -f "$ROOT/test/press_tab.zsh" "$1" "$ROOT/scripts/completions" 3>&-
}

# Each line of standard input is what is typed, a bar, and what Tab adds in both shells. They
# differ in the space or the comma that may follow.
assert_completes() {
    local shell
    cat >cases
    for shell in bash zsh; do
        cut -d '|' -f 1 cases | press_tab "$shell" >"$shell.lines"
        diff <(tr -d '|' <cases | sed 's/[ ,]*$//') <(sed 's/[ ,]*$//' "$shell.lines") ||
            fail "$shell differs"
    done
}

# offers TYPED WORD...: after that text, these and no others. assert_offers checks them all.
offers() {
    echo "$1*" >>typed
    printf '%s\n' "${@:2}" | sort -u | xargs >>wanted
}

assert_offers() {
    local shell line text
    for shell in bash zsh; do
        press_tab "$shell" <typed >"$shell.lines"
        while IFS= read -r line && IFS= read -r text <&4; do
            tr ' ' '\n' <<<"${line#"${text% *}"}" | sed 's/[=,]$//' | sort -u | xargs
        done <"$shell.lines" 4<typed >offered
        diff wanted offered || fail "$shell differs"
    done
}

# The options that start a line of the help, or follow a letter there.
options_of() {
    "$@" --help | sed '/^Examples:/,$d' | sed -nE 's/^ {2,6}(-., )?(--[a-z-]+).*/\2/p' | grep .
}

# choices_in REGEX ARGUMENT...: the list that the program gives when it refuses a value.
choices_in() {
    memrecorder "${@:2}" 2>&1 | sed -nE "s/.*$1.*/\1/p" | sed 's/ or /, /' | tr -d , | grep .
}

# shellcheck disable=SC2046
@test "every command and every option is offered, and no other" {
    local command commands
    mapfile -t commands < <(memrecorder --help | sed -n '/^Commands:/,/^$/ s/^  \([a-z]\+\) .*/\1/p')
    ((${#commands[@]} >= 9))
    offers 'memrecorder ' "${commands[@]}" help
    offers 'memrecorder help ' "${commands[@]}"
    for command in "${commands[@]}"; do
        offers "memrecorder $command --" $(options_of memrecorder "$command")
    done
    offers 'memrecorder --' $(options_of memrecorder record) --version
    offers 'memrecorder --pid 1 --' $(options_of memrecorder record)
    offers 'memrecorderd --' $(options_of memrecorderd)
    assert_offers
}

# shellcheck disable=SC2046,SC2086
@test "the values that are offered are those that the program takes" {
    local categories metrics counters='heap_live heap_used metaspace_used malloc_in_use malloc_free'
    categories=$(choices_in 'choices are (.*)' disclaim --category '?')
    metrics=$(choices_in 'a metric \(([^)]*)\)' --max '?=1')
    offers 'memrecorder disclaim --category ' $categories
    offers 'memrecorder --disclaim ' $categories auto all
    offers 'memrecorder bench --detail ' $(choices_in 'choices are (.*)' --detail '?')
    offers 'memrecorder report --format ' $(choices_in 'choices are (.*)' report --format '?')
    offers 'memrecorder compare --format ' $(choices_in 'these can: (.*)' compare a b --format csv)
    offers 'memrecorder --max ' $(printf '%s. ' $metrics $categories $counters working_set)
    offers 'memrecorder compare --metric ' $(printf '%s. ' $metrics $categories $counters working_set) score
    offers 'memrecorder compare --metric rss.' \
        $(printf 'rss%s ' $(choices_in 'must end in (.*)' --max 'rss.?=1'))
    assert_offers
}

@test "values are completed after a space or =, in lists and in figures" {
    cp "$(command -v actor)" zzsubject
    start_subject ./zzsubject ready stay
    assert_completes <<'EOF'
memrecorder snap|shot
memrecorder --no-c|hildren
memrecorder --detail ro|llup
memrecorder record --detail=li|ght
memrecorder --track=d|etail
memrecorder report x --format git|hub-benchmark
memrecorder compare a b --format cs|
memrecorder disclaim --category heap,code_cache,ji|t_data
memrecorder disclaim --category=malloc_large,malloc_|arenas
memrecorder --disclaim au|to
memrecorder --disclaim heap,au|to
memrecorder disclaim --category heap,hea|
memrecorder --max anon|_swap.
memrecorder --max rss.pe|ak=
memrecorder --max=load:heap.gr|owth=
memrecorder compare --metric load:code|_cache.
memrecorder compare --metric sc|ore
memrecorder --interval --dur|
memrecorder doctor --name zzs|ubject
memrecorder snapshot --pid 1 --ran|ges
EOF
    for shell in bash zsh; do
        press_tab "$shell" <<<'memrecorder trim --pid *' | grep -qw "$SUBJECT" ||
            fail "$shell does not offer the pid"
    done
}

@test "files are completed where a file goes, and nowhere else" {
    touch 'my run.jsonl' other.json
    assert_completes <<'EOF'
memrecorder report my|\ run.jsonl
memrecorder report --format csv ot|her.json
memrecorder report -- ot|her.json
memrecorder report x --baseline ot|her.json
memrecorder compare other.json my|\ run.jsonl
memrecorder -o ot|her.json
memrecorder snapshot --smaps=ot|her.json
memrecorder --duration ot|
memrecorder mark ot|
memrecorder doctor ot|
memrecorderd --config ot|her.json
memrecorderd -c ot|her.json
memrecorderd --ch|eck
EOF
}

@test "a launched command is completed, and then its own arguments" {
    assert_completes <<'EOF'
memrecorder -- j9m|ock
memrecorder record --track --max=load:rss.peak=1M -o x -- j9m|ock
memrecorder --no-children j9m|ock
memrecorder --track detail -- j9m|ock
memrecorder --track detail --no-c|hildren
memrecorder --load j9m|ock
memrecorder bench --runs 3 j9m|ock
memrecorder --detail=full -- memrecorder trim --dry|-run
memrecorder record -- memrecorder snapshot --no-c|
memrecorder record -o x memrecorder snap|shot
memrecorder -- actor --no-c|
EOF
}
