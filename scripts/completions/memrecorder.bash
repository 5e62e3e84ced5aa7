# Completion of memrecorder and memrecorderd for bash, with the package bash-completion.
# Commands, options and formats are read from the program's own --help.
# shellcheck shell=bash

# _memrecorder_offer WORD...: those that start as $cur does.
_memrecorder_offer() {
    local word
    for word; do
        [[ $word != "$cur"* ]] || COMPREPLY+=("$word")
    done
}

# _memrecorder_read_help [COMMAND]: fills `commands`; and, by option, `takes` with what the help
# calls its value and `about` with the rest.
_memrecorder_read_help() {
    local line heading name
    local option='^ {2,6}((-[[:alpha:]]), )?(--[a-z-]+) ?([^ ]*) *(.*)'
    while IFS= read -r line; do
        if [[ $line != ' '* ]]; then
            heading=$line name=
        elif [[ $heading == Commands: ]]; then
            [[ ! $line =~ ^\ \ ([a-z]+) ]] || commands+=("${BASH_REMATCH[1]}")
        elif [[ $heading != Examples: && $line =~ $option ]]; then
            name=${BASH_REMATCH[3]}
            takes[$name]=${BASH_REMATCH[4]} about[$name]=${BASH_REMATCH[5]}
            [[ -z ${BASH_REMATCH[2]} ]] || long[${BASH_REMATCH[2]}]=$name
        elif [[ -n $name ]]; then
            about[$name]+=$line
        fi
    done < <(NO_COLOR=1 "${words[0]/#\~\//$HOME/}" "$@" --help 2>/dev/null)
}

# _memrecorder_list WORD...: the next member of a list with commas.
_memrecorder_list() {
    local word before=${cur%"${cur##*,}"}
    for word; do
        [[ ,$before == *,"$word",* ]] || _memrecorder_offer "$before$word"
    done
    compopt -o nospace
}

# _memrecorder_figure SUFFIX NAME...: [PHASE:]NAME.STAT, a part at a time.
_memrecorder_figure() {
    local suffix=$1
    shift
    cur=${cur##*:}
    if [[ $cur == *.* ]]; then
        _memrecorder_offer "${cur%.*}".{mean,peak,p50,p95,last,auc,growth}"$suffix"
    else
        _memrecorder_offer {rss,pss,uss,swap,anon_swap,hugetlb,huge_pages,lazy_free,unmapped_shmem}. \
            "${@/%/.}"
        [[ -n $suffix ]] || _memrecorder_offer score
    fi
    [[ ${COMPREPLY[0]-} != *[.=] ]] || compopt -o nospace
}

_memrecorder_programs() {
    compopt -o filenames
    mapfile -t COMPREPLY < <(compgen -c -- "$cur")
}

# _memrecorder_value OPTION
_memrecorder_value() {
    local choices categories=(heap code_cache jit_data class_segments shared_classes gc_data
        runtime_other malloc_arenas malloc_large thread_stacks libraries mapped_files shared_memory
        unknown)
    case $1:${takes[$1]} in
    --category:*) _memrecorder_list "${categories[@]}" ;;
    --disclaim:*)
        _memrecorder_list "${categories[@]}"
        _memrecorder_offer auto all
        ;;
    --detail:*) _memrecorder_offer auto full rollup light ;;
    --max:*) _memrecorder_figure "=" "${categories[@]}" ;;
    --metric:*) _memrecorder_figure '' "${categories[@]}" ;;
    --pid:*)
        choices=(/proc/[0-9]*)
        _memrecorder_offer "${choices[@]#/proc/}"
        ;;
    --name:*)
        mapfile -t choices < <(ps -eo comm= 2>/dev/null | sed '/[^[:alnum:]_.-]/d')
        _memrecorder_offer "${choices[@]}"
        ;;
    --format:*)
        choices=("${about[$1]%%;*}")
        IFS=', ' read -ra choices <<<"${choices[0]/ or / }"
        _memrecorder_offer "${choices[@]}"
        ;;
    *:\[=*)
        IFS='|]' read -ra choices <<<"${takes[$1]#\[=}"
        _memrecorder_offer "${choices[@]}"
        ;;
    *:*FILE* | --path:*) _filedir ;;
    *:*CMD*) _memrecorder_programs ;;
    esac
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
    local cur prev words cword
    _init_completion -n =: || return

    local -A takes=() about=() long=()
    local commands=() command=record i=1 name options_ended=false
    if [[ ${words[0]} == *memrecorderd ]]; then
        command=daemon
        _memrecorder_read_help
    elif ((cword == 1)) || [[ ${words[1]} == -* || ${words[1]} == help ]]; then
        _memrecorder_read_help
    else
        command=${words[i++]}
        _memrecorder_read_help "$command"
    fi

    if [[ $command == record && $cword == 1 && $cur != -* ]]; then
        _memrecorder_offer "${commands[@]}" help
        return
    elif [[ ${words[1]} == help ]]; then
        ((cword > 2)) || _memrecorder_offer "${commands[@]}"
        return
    fi

    for (( ; i < cword; i++)); do
        if "$options_ended" || [[ ${words[i]} != -?* ]]; then
            [[ $command != record ]] || break
        elif [[ ${words[i]} == -- ]]; then
            options_ended=true
        else
            name=${long[${words[i]}]-${words[i]}}
            case ${takes[$name]-} in
            '') ;;
            \[=*)
                # An optional value is the next word only if that is one of its choices.
                [[ ${takes[$name]} != *[=\|]"${words[i + 1]}"[\]\|]* ]] || ((++i < cword)) || return 0
                ;;
            *)
                ((++i < cword)) && continue
                _memrecorder_value "$name"
                return
                ;;
            esac
        fi
    done

    if [[ $command == record ]] && { ((i < cword)) || "$options_ended"; }; then
        _memrecorder_launched "$i"
    elif ! "$options_ended" && [[ $cur == --*=* ]]; then
        name=${cur%%=*} cur=${cur#*=}
        [[ -z ${takes[$name]-} ]] || _memrecorder_value "$name"
    elif [[ $cur != -* ]] || "$options_ended" && [[ $command =~ ^(report|compare)$ ]]; then
        _filedir
    elif [[ $cur != -* ]] || "$options_ended" && [[ $command == bench ]]; then
        _memrecorder_programs
    elif [[ $command == record && $cur == [^-]* ]]; then
        _memrecorder_launched "$i"
    elif ! "$options_ended"; then
        [[ $command != record ]] || ((cword > 1)) || takes[--version]=
        _memrecorder_offer "${!takes[@]}"
    fi
}

complete -F _memrecorder memrecorder memrecorderd
