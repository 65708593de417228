complete -c csikeeper -n "__fish_seen_subcommand_from status rollout probe" -f -a "(csikeeper complete-names -- (commandline -opc)[2..] 2>/dev/null)"
