//! Every command, flag, short form, variable, default and possible value, as the help gives them.

use csikeeper_runtime::probe::SUBCOMMAND;

use super::record;
use crate::command::csikeeper;

#[test]
fn every_released_command_and_flag_is_still_there() {
    // The help hides the second, which the pod of a probe runs.
    record::assert_kept("offline/released/commands.txt", [facts(&[]), facts(&[SUBCOMMAND])].concat());
}

/// The facts of a command and of those below it.
fn facts(words: &[&str]) -> Vec<String> {
    let command = [&["csikeeper"], words].concat().join(" ");
    let help = csikeeper(&[words, &["-h"]].concat(), "");
    assert_eq!(help.code, Some(0), "{}", help.stderr);
    // A long description starts on a line of its own.
    let help = help.stdout.replace("\n          ", "  ");

    let (mut facts, mut section, mut position) = (vec![format!("{command}: exists")], "", 0);
    for line in help.lines().filter(|line| !line.is_empty()) {
        if let Some(usage) = line.strip_prefix("Usage: ") {
            let required = usage.split(' ').filter(|word| word.starts_with("--"));
            facts.extend(required.map(|flag| format!("{command}: demands {flag}")));
        }
        if !line.starts_with(' ') {
            section = line;
            continue;
        }
        let (head, description) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
        match section {
            "Commands:" if head != "help" => facts.extend(self::facts(&[words, &[head]].concat())),
            "Arguments:" => {
                position += 1;
                facts.extend(head.starts_with('<').then(|| format!("{command}: demands argument {position}")));
                facts.extend(of_argument(&format!("{command} argument {position}"), head, description));
            }
            _ if head.starts_with('-') && !section.starts_with("Example") => {
                facts.extend(of_flag(&command, head, description));
            }
            _ => {}
        }
    }
    facts
}

/// `head` is such as `-o, --output <FORMAT>`.
fn of_flag(command: &str, head: &str, description: &str) -> Vec<String> {
    let (short, rest) = head.split_once(", ").map_or((None, head), |(short, rest)| (Some(short), rest));
    let subject = format!("{command} {}", rest.split([' ', '[', '.']).next().unwrap());
    let mut facts = of_argument(&subject, head, description);
    facts.push(format!("{subject}: takes {} value", if rest.contains('<') { "a" } else { "no" }));
    facts.extend(short.map(|short| format!("{subject}: is also {short}")));
    facts
}

fn of_argument(subject: &str, head: &str, description: &str) -> Vec<String> {
    let mut facts = vec!["exists".to_owned()];
    facts.extend(head.ends_with("...").then(|| "takes several".to_owned()));
    for (note, text) in description.split('[').filter_map(|rest| rest.split_once(']')?.0.split_once(": ")) {
        match note {
            "default" if text == env!("CARGO_PKG_VERSION") => facts.push("defaults to the version".into()),
            // A default of several words is a description, which may be reworded.
            "default" if !text.contains(' ') => facts.push(format!("defaults to {text}")),
            "env" => facts.push(format!("reads {}", text.split('=').next().unwrap())),
            "possible values" => facts.extend(text.split(", ").map(|value| format!("may be {value}"))),
            "alias" | "aliases" => facts.extend(text.split(", ").map(|alias| format!("is also {alias}"))),
            _ => {}
        }
    }
    facts.iter().map(|fact| format!("{subject}: {fact}")).collect()
}
