//! Which cluster a command turns to. Each server here is a closed port on the loopback address.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Command;

use serde_json::json;

pub(crate) fn kubeconfig(server: &str) -> String {
    json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
    })
    .to_string()
}

/// What `uninstall` says in a pod, whose own cluster is at port 2.
fn in_a_pod(files: &[(&str, &str)], variables: &[(&str, &str)]) -> String {
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join(".kube")).unwrap();
    for (name, text) in files {
        fs::write(home.path().join(name), text).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_csikeeper"));
    command.arg("uninstall").current_dir(&home).env_clear().env("HOME", home.path());
    command
        .envs([("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", "2")])
        .envs(variables.iter().copied());
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_bad_kubeconfig_never_falls_back_on_the_pods_account() {
    let good = kubeconfig("https://127.0.0.1:1");
    let cases = [
        (("file", "token: [hunter2"), "file", "cannot use the kubeconfig file"),
        (("file", ""), "file", "has no current context"),
        (("file", "current-context: gone"), "file", "has no context \"gone\""),
        (("file", &good), "typo", "KUBECONFIG is typo, and there is no such file"),
        ((".kube/config", "token: [hunter2"), "", "cannot use the kubeconfig"),
        (("file", &good), "missing:file:", "unreachable at 127.0.0.1:1"),
        ((".kube/config", &good), "", "unreachable at 127.0.0.1:1"),
    ];
    for (file, list, words) in cases {
        let said = in_a_pod(&[file], &[("KUBECONFIG", list)]);
        assert!(said.contains(words) && !said.contains("hunter2"), "{file:?} with {list:?}: {said}");
    }
}

#[test]
fn a_proxy_is_used_under_variables_that_kubectl_accepts() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = proxy.local_addr().unwrap().to_string();
    let asked = std::thread::spawn(move || BufReader::new(proxy.accept().unwrap().0).lines().next().unwrap().unwrap());
    let variables = [("HTTPS_PROXY", &*address), ("NO_PROXY", "corp.example,")];
    in_a_pod(&[(".kube/config", &kubeconfig("https://cluster.invalid:6443"))], &variables);
    assert_eq!(asked.join().unwrap(), "CONNECT cluster.invalid:6443 HTTP/1.1");
}
