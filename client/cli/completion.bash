# Completion for bash. It reads the commands and flags from the program's own help, so it cannot fall behind them.
_rowpipe() {
    local program=$1 word=$2 flag=${COMP_WORDS[COMP_CWORD - 1]} words=
    [[ $flag != = ]] || flag=${COMP_WORDS[COMP_CWORD - 2]} # bash cuts --flag=VALUE in three
    if ((COMP_CWORD == 1)); then
        words="--help --version $("$program" --help | sed -n '/^Example/q; s/^  \([a-z]*\) .*/\1/p')"
    elif [[ $word == -* ]]; then
        words=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -En 's/^  (-., |    )(--[a-z-]+).*/\2/p')
    elif [[ $flag == --dtype ]]; then
        words="bool i8 u8 i16 u16 i32 u32 i64 u64 f16 f32 f64 c64 c128"
        [[ ${COMP_WORDS[1]} =~ ^(gen|load)$ ]] ||
            words+=" ci8 cu8 ci16 cu16 ci32 $(echo {i16,u16,i32,u32,i64,u64,f16,f32,f64,c64,c128,ci16,cu16,ci32}be)"
    elif [[ $flag =~ ^--[a-z-]+$ ]] &&
        words=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oP -- "$flag=\K\w+(\|\w+)+"); then
        words=${words//|/ }
    elif ((COMP_CWORD == 2)) && [[ ${COMP_WORDS[1]} == gen ]]; then
        words=$("$program" gen --help | sed -n '/^The kinds/,/^$/s/^  \([a-z]*\) .*/\1/p')
    elif [[ $word == *#* && -f ${word%#*} ]]; then
        _rowpipe_arrays "$program" "${word%#*}" "${word##*#}"
        return
    elif [[ $word == *#* && -d ${word%#*} ]]; then
        _rowpipe_frames "${word%#*}" "${word##*#}"
        return
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

# FILE#NAME, or the last part of a name. Names come from the file, so only plain ones are offered, and none goes to
# compgen, which would expand it.
_rowpipe_arrays() {
    local name
    COMPREPLY=()
    while read -r name; do
        [[ $name == "$3"* ]] || name=${name##*[/.]}
        [[ $name != "$3"* ]] || COMPREPLY+=("$(printf %q "$2#$name")")
    done < <("$1" info -- "$2" 2>/dev/null | sed -En 's|^  ([[:alnum:]_./{}(),-]+)  +[a-z0-9]+ \(.*|\1|p')
}

# FOLDER#NAME, as far as the names agree, for a * to follow.
_rowpipe_frames() {
    local path
    COMPREPLY=()
    for path in "$1/$2"*; do
        [[ ! -f $path ]] || COMPREPLY+=("$(printf %q "$1#${path##*/}")")
    done
}

# With nothing to offer, bash completes the names of files.
complete -o default -F _rowpipe rowpipe
