
_csikeeper_with_names() {
    local -a before
    local names
    # Bash splits --flag=value into three words, which the line itself does not.
    read -ra before <<<"${COMP_LINE:0:COMP_POINT-${#2}}"
    [[ $2 == -* ]] || names=$("$1" complete-names -- "${before[@]:1}" 2>/dev/null)
    if [[ $names ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$names" -- "$2")
    else
        _csikeeper "$@"
    fi
}
complete -F _csikeeper_with_names -o bashdefault -o default csikeeper
