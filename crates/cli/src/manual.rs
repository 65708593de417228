//! Gives each `csikeeper` command in the manual to the real parser.

use clap::Parser;
use clap::error::{ContextKind, ContextValue, Error, ErrorKind};
use csikeeper_testkit::manual;

use crate::Cli;

/// What a placeholder such as `NAMESPACE` or `$SECONDS` may stand for.
const STAND_INS: [&str; 6] = ["name", "1", "1s", ":1", "json", "bash"];

#[test]
fn every_command_in_the_manual_parses() {
    let (mut checked, mut faults) = (0, Vec::new());
    for page in manual::pages().unwrap() {
        let programs = ["csikeeper", "kubectl csikeeper", "kubectl-csikeeper"];
        for found in programs.iter().flat_map(|program| page.invocations(program)) {
            checked += usize::from(found.complete);
            faults.extend(fault(&found.arguments, found.complete).map(|error| format!("{}: {error}", found.place)));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(checked >= 15, "only {checked} commands were found");
}

#[test]
fn a_mistake_is_found_and_a_placeholder_or_a_mention_is_none() {
    let fails = |line: &str, complete| fault(&line.split(' ').map(Into::into).collect::<Vec<_>>(), complete).is_some();
    for wrong in ["instal", "install --imag x", "install -n NAMESPACE --force", "install -n a_b", "render a -o xml"] {
        assert!(fails(wrong, true) && fails(wrong, false), "{wrong}");
    }
    for mention in ["render", "install --image", "rollout", "is installed elsewhere"] {
        assert!(fails(mention, true) && !fails(mention, false), "{mention}");
    }
    assert!(!fails("run --namespace=NAMESPACE --listen $ADDRESS", true));
}

fn fault(arguments: &[String], complete: bool) -> Option<Error> {
    let error = Cli::try_parse_from(["csikeeper"].into_iter().chain(arguments.iter().map(String::as_str))).err()?;
    let value = match error.get(ContextKind::InvalidValue) {
        Some(ContextValue::String(value)) => value.as_str(),
        _ => "",
    };
    let excused = match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => true,
        _ if value.contains(|c: char| c == '$' || c.is_ascii_uppercase()) => STAND_INS.iter().any(|stand_in| {
            let filled: Vec<String> = arguments.iter().map(|word| word.replace(value, stand_in)).collect();
            filled != arguments && fault(&filled, complete).is_none()
        }),
        _ if complete => false,
        ErrorKind::MissingRequiredArgument
        | ErrorKind::MissingSubcommand
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => true,
        ErrorKind::InvalidValue => value.is_empty(),
        ErrorKind::InvalidSubcommand => is_quotation(arguments),
        _ => false,
    };
    (!excused).then_some(error)
}

/// Whether the words after the program's name are a quoted message or version, and not a command.
fn is_quotation(words: &[String]) -> bool {
    let is_sentence = words.len() > 2 && !words.iter().any(|word| word.starts_with('-'));
    is_sentence || words.first().is_some_and(|word| !word.starts_with(|c: char| c.is_ascii_lowercase()))
}
