//! Command lines as the upstream sidecars, which are Go programs, read them.
//!
//! A stand-in accepts the upstream flags that it has no use for. It refuses any other, as upstream does, so that a
//! misspelt flag in a generated pod fails a test.

use clap::{Arg, Command, CommandFactory, FromArgMatches};

use crate::Program;

/// For each program (`*` is all): the ignored flags that take a value, and the ignored switches.
const IGNORED: [(&str, &str, &str); 8] = [
    ("attacher", "timeout", "leader-election"),
    ("resizer", "timeout", "leader-election"),
    ("snapshotter", "timeout", "leader-election"),
    ("snapshot-controller", "leader-election-namespace", "leader-election"),
    ("*", "v vmodule logging-format log-flush-frequency feature-gates", "logtostderr alsologtostderr"),
    ("registrar", "timeout connection-timeout", "enable-pprof automaxprocs"),
    ("livenessprobe", "metrics-address metrics-path", "automaxprocs"),
    (
        "provisioner",
        "timeout retry-interval-start retry-interval-max worker-threads cloning-protection-threads kube-api-qps
         kube-api-burst kube-api-capacity-qps kube-api-capacity-burst metrics-address metrics-path default-fstype
         volume-name-uuid-length leader-election-namespace leader-election-lease-duration
         leader-election-renew-deadline leader-election-retry-period capacity-ownerref-level capacity-threads
         capacity-poll-interval node-deployment-base-delay node-deployment-max-delay",
        "leader-election extra-create-metadata strict-topology immediate-topology enable-capacity enable-pprof
         capacity-for-immediate-binding node-deployment-immediate-binding controller-publish-readonly
         prevent-volume-mode-conversion automaxprocs",
    ),
];

pub(crate) fn parse(words: impl IntoIterator<Item = String>) -> Result<Program, clap::Error> {
    let matches =
        Program::command().mut_subcommands(accept_ignored).try_get_matches_from(words.into_iter().map(long))?;
    Program::from_arg_matches(&matches)
}

/// A Go boolean: `--name`, or `--name=false`.
pub(crate) fn switch(arg: Arg) -> Arg {
    let arg = arg.action(clap::ArgAction::Set).num_args(0..=1).require_equals(true);
    arg.value_parser(clap::value_parser!(bool)).default_value("false").default_missing_value("true")
}

fn accept_ignored(program: Command) -> Command {
    let name = program.get_name().to_owned();
    let flag = |name: &'static str| Arg::new(name).long(name).help("Accepted and ignored");
    let rows = IGNORED.iter().filter(|(owner, ..)| *owner == "*" || *owner == name);
    rows.fold(program.args_override_self(true), |program, (_, values, switches)| {
        let values = values.split_whitespace().map(|name| flag(name).allow_hyphen_values(true));
        program.args(values).args(switches.split_whitespace().map(flag).map(switch))
    })
}

/// In Go, one dash and two mean the same.
fn long(word: String) -> String {
    match word.strip_prefix('-') {
        Some(name) if name.starts_with(char::is_alphabetic) => format!("-{word}"),
        _ => word,
    }
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    fn parse_line(line: &str) -> Result<Program, clap::Error> {
        parse(format!("sample {line}").split(' ').map(String::from))
    }

    #[test]
    fn go_spellings_are_accepted_and_the_last_value_wins() {
        let common = "-v=2 --v 4 --leader-election --feature-gates=Topology=true --capacity-ownerref-level -1";
        for (flags, per_node) in [("-node-deployment", true), ("--node-deployment --node-deployment=false", false)] {
            let Program::Provisioner(args) = parse_line(&format!("provisioner {common} {flags}")).unwrap() else {
                panic!("not the provisioner");
            };
            assert_eq!(args.node_deployment, per_node, "{flags}");
        }
    }

    #[test]
    fn another_sidecars_flag_is_refused() {
        let error = parse_line("livenessprobe --leader-election").err().unwrap();
        assert_eq!(error.kind(), ErrorKind::UnknownArgument);
    }
}
