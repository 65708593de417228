functions[_csikeeper_without_names]=$functions[_csikeeper]
_csikeeper() {
    local -a names
    [[ $PREFIX == -* ]] || names=(${(f)"$($words[1] complete-names -- ${(Q)words[2,CURRENT-1]} 2>/dev/null)"})
    if (( $#names )); then
        compadd -a names
    else
        _csikeeper_without_names "$@"
    fi
}

