//! `why` without a cluster: its arguments and its bundles.

use std::io::Write;

use serde_json::json;

use crate::command::csikeeper;

fn bundle(name: &str, text: &str) -> tempfile::NamedTempFile {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let mut header = tar::Header::new_gnu();
    header.set_size(text.len() as u64);
    archive.append_data(&mut header, format!("csikeeper-bundle/{name}"), text.as_bytes()).unwrap();
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&archive.into_inner().unwrap().finish().unwrap()).unwrap();
    file
}

#[test]
fn what_cannot_be_asked_or_read_exits_with_2_and_names_the_cause() {
    let head = json!({"format": 1, "time": 0, "answers": {}, "logs": {}}).to_string();
    let files = [
        bundle("report.json", "{}"),
        bundle("why.jsonl", &format!("{head}\n{{")),
        bundle("why.jsonl", &head.replace(":1", ":2")),
    ];
    let [old, damaged, later] = files.each_ref().map(|file| file.path().to_str().unwrap());
    let cases = [
        (&["svc/web"][..], "\"svc\" is no kind that can be stuck"),
        (&["pods"], "Name it as pods/NAME"),
        (&["pod/a", "pod/b"], "name one object"),
        (&["pod/shop/a"], "pass a namespace with -n"),
        (&["a", "--kubeconfig", "absent"], "cannot use --kubeconfig"),
        (&["--from", "Cargo.toml"], "it is not a whole .tar.gz"),
        (&["--from", old], "it has no why.jsonl"),
        (&["--from", damaged], "its line 2 is damaged"),
        (&["--from", later], "a later csikeeper"),
    ];
    for (arguments, words) in cases {
        let outcome = csikeeper(&[&["why"], arguments].concat(), "");
        assert_eq!(outcome.code, Some(2), "{arguments:?}");
        outcome.assert_says(words);
    }
}

/// This also stands for the bundles that have been written in format 1.
#[test]
fn a_quoted_error_cannot_drive_the_terminal_or_pass_for_the_report() {
    let volumes = json!([{"name": "own", "csi": {"driver": "disk.example.com"}}]);
    let metadata =
        json!({"name": "app", "namespace": "default", "uid": "u", "creationTimestamp": "1970-01-01T00:00:00Z"});
    let message = "failed for volume \"own\" : rpc error: \u{1b}[2J\nRemedy\n  rm -rf";
    let lines = [
        json!({"format": 1, "time": 600, "answers": {"/api/v1/events?;type=Warning": null}, "logs": {}}),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "n", "volumes": volumes}, "status": {"phase": "Pending"}}),
        json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "involvedObject": {"uid": "u"}, "reason": "FailedMount", "message": message}),
    ];
    let file = bundle("why.jsonl", &lines.map(|line| line.to_string()).join("\n"));
    let outcome = csikeeper(&["why", "app", "--from", file.path().to_str().unwrap()], "");
    assert_eq!(outcome.code, Some(1), "{}", outcome.stderr);
    assert!(outcome.stdout.contains("rpc error: \\u{1b}[2J\\nRemedy\\n  rm -rf\n"), "{}", outcome.stdout);
}
