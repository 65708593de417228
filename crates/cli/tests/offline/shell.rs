//! What all commands share: completions, the kubectl plugin, and plain failures.

use std::fs;
use std::process::Command;

use csikeeper_testkit::{Tier, command, tools};
use serde_json::{Value, json};

use crate::command::{DRIVER, csikeeper, import};

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = csikeeper(&["completions", "bash"], "").stdout;
    let complete = |words: &str| {
        let call = format!(
            "COMP_LINE='csikeeper {words}'; COMP_POINT=${{#COMP_LINE}}; COMP_WORDS=($COMP_LINE); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _csikeeper_with_names csikeeper ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[@]}}"
        );
        command::pipe(Command::new("bash").env("KUBECONFIG", "/dev/null"), &format!("{script}\n{call}")).unwrap()
    };
    assert_eq!(["sta", "status --wa", "status -o j"].map(complete), ["status\n", "--watch --wait\n", "json\n"]);
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert!(csikeeper(&["completions", shell], "").stdout.contains("log-format"), "{shell}");
    }
    csikeeper(&["completions", "csh"], "").assert_refused("bash");
}

#[test]
fn kubectl_runs_and_completes_it_as_a_plugin() {
    if !Tier::ControlPlane.available() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    for name in ["kubectl-csikeeper", "kubectl_complete-csikeeper"] {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_csikeeper"), folder.path().join(name)).unwrap();
    }
    let kubectl =
        |line: &str| command::output(tools::kubectl().unwrap().env("PATH", folder.path()).args(line.split(' ')));
    let help = kubectl("csikeeper rollout undo --help").unwrap();
    assert!(
        help.contains("Usage: kubectl csikeeper rollout undo") && help.contains("\n  kubectl csikeeper rollout undo "),
        "{help}"
    );
    assert_eq!(kubectl("csikeeper crds").unwrap(), csikeeper(&["crds"], "").stdout);
    assert!(kubectl("csikeeper status").unwrap_err().to_string().contains("no usable cluster configuration"));
    for (words, candidates) in
        [("rollout re", "resume\nretry\n"), ("status --ti", "--timeout\n"), ("status -o ", "yaml\njson\n")]
    {
        assert_eq!(kubectl(&format!("__complete csikeeper {words}")).unwrap(), format!("{candidates}:4\n"));
    }
}

#[test]
fn an_unreachable_cluster_is_named_in_one_line() {
    let config = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
                        "clusters": [{"name": "c", "cluster": {"server": "http://me:hunter2@127.0.0.1:1"}}]});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    for line in ["status", "status a --wait", "status --watch", "install", "uninstall", "rollout history a", "probe a"]
    {
        let args: Vec<&str> = line.split(' ').chain(["--kubeconfig", file.path().to_str().unwrap()]).collect();
        let outcome = csikeeper(&args, "");
        outcome.assert_refused("the cluster is unreachable at 127.0.0.1:1: Connection refused");
        assert!(outcome.stderr.lines().count() == 1 && !outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
    for (line, words) in [
        ("status a,b=c", "a name has"),
        ("status --timeout=1m", "--wait"),
        ("status --wait --timeout=-1s", "such as 90s"),
    ] {
        csikeeper(&line.split(' ').collect::<Vec<_>>(), "").assert_refused(words);
    }
}

#[test]
fn images_are_listed_as_json_and_never_with_control_codes() {
    let driver = import(DRIVER, &[]).stdout;
    let listed: Value = serde_json::from_str(&csikeeper(&["images", "-", "-o", "json"], &driver).stdout).unwrap();
    assert_eq!(listed, json!({"items": [{"image": "example.com/disk:v1", "mirror": null}]}));
    let odd = csikeeper(&["images", "-"], driver.replace("example.com/disk:v1", r#""example.com/disk\e[2J:v1""#));
    assert_eq!(odd.stdout, "example.com/disk\\u{1b}[2J:v1\n");
}

#[test]
fn a_json_log_is_json_to_its_last_line_and_holds_no_control_code() {
    let missing = "/absent/a\nb\u{1b}\u{9b}";
    let outcome = csikeeper(&["run", "--log-format=json", "--kubeconfig", missing], "");
    let line: Value = serde_json::from_str(&outcome.stderr).unwrap();
    assert_eq!((outcome.code, &line["level"]), (Some(1), &json!("error")));
    assert!(line["message"].as_str().unwrap().contains("/absent/a") && outcome.stderr.is_ascii(), "{line}");
    line["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
}
