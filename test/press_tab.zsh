# zsh press_tab.zsh bash|zsh FOLDER
#
# Types each line of standard input into that shell, on a terminal, with the completions in FOLDER.
# Then it presses Tab, and prints what the line has become. A line that ends in * gets every match
# instead.
zmodload zsh/zpty

case $1 in
bash)
    cat >.bashrc <<END
. /usr/share/bash-completion/bash_completion
. ${(q)2}/memrecorder.bash
show() { printf '\n<<%s>>\n' "\$READLINE_LINE"; READLINE_LINE=; }
bind -x '"\C-t": show'
bind '"\C-a": insert-completions'
PS1='ready> '
END
    zpty shell env TERM=vt100 INPUTRC=/dev/null HISTFILE= bash --rcfile .bashrc -i
    ;;
zsh)
    cat >.zshrc <<END
fpath=(${(q)2} \$fpath)
autoload -U compinit && compinit -u -d ${(q)BATS_FILE_TMPDIR}/zcompdump
unsetopt auto_list
show() { print -r -- \$'\n'"<<\$BUFFER>>"; BUFFER=; }
every() { _main_complete; compstate[insert]=all; }
zle -N show
zle -C every complete-word every
bindkey -e '^T' show '^A' every
PS1='ready> '
END
    zpty shell env TERM=vt100 ZDOTDIR=. zsh -d -i
    ;;
esac

zpty -r -m shell screen '*ready> *' || exit
while IFS= read -r line; do
    [[ $line == *'*' ]] && line=${line%?}$'\C-a' || line+=$'\t'
    zpty -w -n shell $line$'\C-t'
    zpty -r -m shell screen '*<<*>>*' || exit
    print -r -- ${${screen##*<<}%%>>*}
done
zpty -d shell
