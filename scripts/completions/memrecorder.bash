# Completion of memrecorder and memrecorderd for bash, with the package bash-completion.
# The program says what can follow: see mr_arguments_complete() in lib/settings/arguments.h.
# shellcheck shell=bash

# _memrecorder_offer WORD...: offers those that start with $cur, each after $lead.
_memrecorder_offer() {
    local word
    for word; do
        word=${word%%$'\t'*} # a description may follow
        [[ $word != "$cur"* ]] || COMPREPLY+=("$lead$word")
    done
}

# _memrecorder_launched INDEX: the words from there on are a command, which has its own completion.
_memrecorder_launched() {
    local offset before='' wanted
    # COMP_WORDS, unlike `words`, is also split at = and :.
    printf -v wanted %s "${words[@]:0:$1}"
    for ((offset = 0; ${#before} < ${#wanted}; offset++)); do
        before+=${COMP_WORDS[offset]}
    done
    _command_offset "$offset"
}

_memrecorder() {
    # shellcheck disable=SC2034 # _init_completion sets prev too
    local cur prev words cword lines lead
    _init_completion -n =: || return
    mapfile -t lines < <("${words[0]/#\~\//$HOME/}" --complete "${words[@]:1:cword-1}" "$cur" 2>/dev/null)
    ((${#lines[@]} >= 2)) || return 0

    # Readline replaces only what follows the last = or :.
    cur=${cur#"${lines[0]}"} lead=${lines[0]##*[=:]}
    case ${lines[1]} in
    words | list)
        _memrecorder_offer "${lines[@]:2}"
        [[ ${lines[1]} != list && ${COMPREPLY[0]-} != *[.=] ]] || compopt -o nospace
        ;;
    files) _filedir ;;
    programs)
        compopt -o filenames
        mapfile -t COMPREPLY < <(compgen -c -- "$cur")
        ;;
    pids)
        lines=(/proc/[0-9]*)
        _memrecorder_offer "${lines[@]#/proc/}"
        ;;
    processes)
        mapfile -t lines < <(ps -eo comm= 2>/dev/null | sed '/[^[:alnum:]_.-]/d')
        _memrecorder_offer "${lines[@]}"
        ;;
    command*) _memrecorder_launched $((cword + 1 - ${lines[1]#command })) ;;
    esac
}

complete -F _memrecorder memrecorder memrecorderd
