//! How a shell and kubectl call this program: its name as a plugin, and completions.

mod names;

use std::env;
use std::path::Path;

use anyhow::Result;
use clap::{Arg, Command};
use clap_complete::Shell;

use crate::{NAME, output};

const PLUGIN: &str = "kubectl-csikeeper";
/// What kubectl runs to complete the plugin's arguments.
const COMPLETER: &str = "kubectl_complete-csikeeper";

const EXAMPLES: &str = "\
Examples:
  csikeeper completions bash > ~/.local/share/bash-completion/completions/csikeeper
  csikeeper completions fish > ~/.config/fish/completions/csikeeper.fish";

/// Print the completion script for a shell; needs no cluster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

#[derive(clap::Args)]
pub(crate) struct NamesArgs {
    /// The words after the program's name, up to the one that is being completed
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    words: Vec<String>,
}

pub(crate) fn print_completions(args: &Args, mut command: Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, NAME, &mut script);
    let names = match args.shell {
        Shell::Bash => include_str!("shell/names.bash"),
        Shell::Zsh => include_str!("shell/names.zsh"),
        Shell::Fish => include_str!("shell/names.fish"),
        _ => "",
    };
    let script = String::from_utf8_lossy(&script);
    // The end of zsh's script runs the completion, so ours must be in place before that.
    let (body, end) = script.split_at(script.rfind("if [ \"$funcstack[1]\"").unwrap_or(script.len()));
    output::write(&[body, names, end].concat())
}

/// Prints the drivers' names, if one can come after the words. The completion scripts call it.
pub(crate) async fn print_names(args: &NamesArgs, mut root: Command) -> Result<()> {
    root.build();
    output::write(&names::after(&root, &args.words).await.iter().flat_map(|name| [name, "\n"]).collect::<String>())
}

/// The command line, with help in the words that the user has typed.
pub(crate) fn as_called(command: Command) -> Command {
    if is_called(PLUGIN) { through_kubectl(command).bin_name(format!("kubectl {NAME}")) } else { command }
}

/// Whether kubectl asks for completions, to which the answer is [`complete`].
pub(crate) fn is_completer() -> bool {
    is_called(COMPLETER)
}

/// Prints what could replace the last argument, and then Cobra's directive: 4 forbids file names, and 0 allows them.
pub(crate) async fn complete(mut root: Command) -> Result<()> {
    root.build();
    let mut words: Vec<String> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let begun = words.pop().unwrap_or_default();
    let command = words.iter().fold(&root, |command, word| command.find_subcommand(word).unwrap_or(command));

    let flags = || command.get_arguments().filter(|arg| !arg.is_hide_set());
    let long = |arg: &Arg| arg.get_long().map(|long| format!("--{long}"));
    let is_last = |arg: &&Arg| {
        let spellings = [long(arg), arg.get_short().map(|short| format!("-{short}"))];
        arg.get_action().takes_values() && spellings.iter().flatten().any(|spelling| words.last() == Some(spelling))
    };
    let values = |arg: &Arg| arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    let candidates: Vec<String> = match flags().find(is_last) {
        Some(flag) => values(flag),
        None if begun.starts_with('-') => flags().filter_map(long).collect(),
        None if command.has_subcommands() => {
            command.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name().to_owned()).collect()
        }
        None => command.get_positionals().flat_map(values).chain(names::after(&root, &words).await).collect(),
    };
    let directive = if candidates.is_empty() { ":0" } else { ":4" };
    let lines = candidates.iter().map(String::as_str).filter(|candidate| candidate.starts_with(&begun));
    output::write(&lines.chain([directive]).flat_map(|line| [line, "\n"]).collect::<String>())
}

fn is_called(name: &str) -> bool {
    env::args_os().next().is_some_and(|program| Path::new(&program).file_stem().is_some_and(|stem| stem == name))
}

fn through_kubectl(command: Command) -> Command {
    let examples = command.get_after_help().map(|text| text.to_string().replace(" csikeeper ", " kubectl csikeeper "));
    let command = command.mut_subcommands(through_kubectl);
    if let Some(examples) = examples { command.after_help(examples) } else { command }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::Cli;

    /// Commands that act or serve. Every other one reports.
    const ACTING: [&str; 12] = [
        "",
        "takeover",
        "uninstall",
        "run",
        "webhook",
        "completions",
        "rollout",
        "rollout pause",
        "rollout resume",
        "rollout promote",
        "rollout retry",
        "rollout undo",
    ];

    /// Every command that help shows, with the words that lead to it.
    fn all(command: &Command, path: &str) -> Vec<(String, Command)> {
        let below = command.get_subcommands().filter(|it| !it.is_hide_set());
        let below = below.flat_map(|it| all(it, format!("{path} {}", it.get_name()).trim()));
        [(path.to_owned(), command.clone())].into_iter().chain(below).collect()
    }

    #[test]
    fn every_command_has_an_example_of_itself_and_every_example_parses() {
        let commands = all(&Cli::command(), "");
        assert!(commands.len() > ACTING.len());
        for (path, command) in commands {
            assert!(command.get_about().is_some(), "`{path}` has no description");
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let lines = help.lines().filter(|line| line.starts_with(' '));
            let calls = lines.flat_map(|line| line.split(['|', '&', '>', '<', ';', '#'])).map(str::trim);
            let calls: Vec<&str> = calls.filter(|call| call.starts_with("csikeeper ")).collect();
            let is_own = |call: &&str| call.starts_with(&format!("csikeeper {path}"));
            assert!(help.starts_with("Example") && calls.iter().any(is_own), "`{path}` has no example");
            for call in calls {
                let parsed = Cli::command().try_get_matches_from(call.split_whitespace());
                assert!(parsed.is_ok(), "`{call}`: {parsed:?}");
            }
        }
    }

    #[test]
    fn every_command_that_reports_can_do_so_as_json_and_yaml() {
        for (path, command) in all(&Cli::command(), "").iter().filter(|(path, _)| !ACTING.contains(&path.as_str())) {
            let flag =
                command.get_arguments().find(|arg| arg.get_short() == Some('o') && arg.get_long() == Some("output"));
            let values = flag.map(Arg::get_possible_values).unwrap_or_default();
            let has = |format| values.iter().any(|value| value.get_name() == format);
            assert!(has("json") && has("yaml"), "`{path}` lacks -o json|yaml");
        }
    }
}
