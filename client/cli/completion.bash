# Completion for bash. It reads the commands and flags from the program's own help, so it cannot fall behind them.
_rowpipe() {
    local program=$1 word=$2 words=
    if ((COMP_CWORD == 1)); then
        words="--help --version $("$program" --help | sed -n '/^Example/q; s/^  \([a-z]*\) .*/\1/p')"
    elif [[ $word == -* ]]; then
        words=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -En 's/^  (-., |    )(--[a-z-]+).*/\2/p')
    elif ((COMP_CWORD == 2)) && [[ ${COMP_WORDS[1]} == gen ]]; then
        words=$("$program" gen --help | sed -n '/^The kinds/,/^$/s/^  \([a-z]*\) .*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

# With nothing to offer, bash completes the names of files.
complete -o default -F _rowpipe rowpipe
