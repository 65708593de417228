//! One refusal of a driver, as an administrator, a user of one namespace and the reader of a bundle see it.

use std::io::Read;
use std::process::Command;

use serde_json::{Value, json};

use super::{Site, class, first, report};
use crate::world::{assert_says, until};

const WRONG: &str = "hunter22";

pub(super) fn secret_and_refusal(site: &Site<'_>) {
    let key = |part: &str| format!("csi.storage.k8s.io/node-stage-secret-{part}");
    site.world.apply(&class("login", &json!({"parameters": {key("name"): "key", key("namespace"): site.name}})));
    site.claim("data", &json!({"storageClassName": "login"}));
    site.pod("app", &Value::Null);
    let problem = site.finds("pod/app", "secret-not-found at Secret $/key");
    site.carry_out(&problem, "create", &[("KEY", "password"), ("VALUE", WRONG)]);

    let problem = site.finds("pod/app", "driver-error at Pod $/app");
    let evidence = ["desc = the server does not know <redacted>", "refused a call for volume pvc-"];
    assert_says(&problem["evidence"].to_string(), &evidence);
    let text =
        String::from_utf8(site.world.csikeeper(&["why", "app", "-n", site.name, "--stuck-after=0"]).stdout).unwrap();
    assert_says(
        &text,
        &[
            "driver-error: full.example.com has failed to mount pvc-",
            "BROKEN  Pod login/app",
            "good    VolumeAttachment",
        ],
    );
    assert!(!text.contains(WRONG) && text.lines().count() <= 24, "{text}");

    reads_little_and_writes_nothing(site);
    a_user_of_one_namespace_is_told_what_is_out_of_sight(site);
    a_bundle_gives_the_same_answer(site, &problem);

    site.add("v1", "Secret", "key", &json!({"stringData": {"password": "open-sesame"}}));
    site.recovers("pod/app");
}

/// `why`, as an account of the site that is bound to a ClusterRole by a binding of this kind.
fn as_account(
    site: &Site<'_>,
    name: &str,
    binding: &str,
    role: &str,
) -> impl Fn(&[&str]) -> std::process::Output + use<> {
    site.kubectl(&format!("create serviceaccount {name}"));
    site.kubectl(&format!("create {binding} {name} --clusterrole={role} --serviceaccount={}:{name}", site.name));
    let kubeconfig = site.world.cluster().kubeconfig_for(site.name, name).unwrap();
    site.world.kubectl(&format!(
        "--kubeconfig={} config set-context --current --namespace={}",
        kubeconfig.display(),
        site.name
    ));
    move |arguments| {
        let mut why = Command::new(env!("CARGO_BIN_EXE_csikeeper"));
        why.args(["why", "--stuck-after=0", "-o", "json"])
            .args(arguments)
            .env("KUBECONFIG", &kubeconfig)
            .output()
            .unwrap()
    }
}

fn reads_little_and_writes_nothing(site: &Site<'_>) {
    let why = as_account(site, "counted", "clusterrolebinding", "cluster-admin");
    let requests = || {
        let all = site.world.cluster().audit_log().unwrap().into_iter();
        all.filter(|request| request.user == "system:serviceaccount:login:counted").collect::<Vec<_>>()
    };
    assert_eq!(first(&report(&why(&["pod", "app"]))), "driver-error at Pod login/app");
    let sent = until(requests, |sent| sent.iter().any(|request| request.uri.contains("/log?")));
    assert!(sent.len() <= 30 && !sent.iter().any(csikeeper_testkit::AuditEvent::is_write), "{sent:#?}");
    let whole = report(&why(&[]));
    assert!(whole["problems"].as_array().unwrap().iter().any(|it| it["object"] == "Pod login/app"), "{whole}");
}

fn a_user_of_one_namespace_is_told_what_is_out_of_sight(site: &Site<'_>) {
    let why = as_account(site, "tenant", "rolebinding", "view");
    for arguments in [&["app"][..], &[]] {
        let output = why(arguments);
        let report = report(&output);
        assert_eq!(
            (output.status.code(), first(&report).as_str()),
            (Some(1), "driver-error at Pod login/app"),
            "{report}"
        );
        assert_says(&report["unread"].to_string(), &["persistentvolumes", "nodes"]);
    }
    let typo = site.world.csikeeper(&["why", "-n", "typo"]);
    assert_eq!(typo.status.code(), Some(2));
    for (arguments, words) in
        [(&["node/node1"][..], "cannot look: nodes"), (&["pod/absent"], "Pod login/absent does not exist")]
    {
        let output = why(arguments);
        assert_eq!(output.status.code(), Some(2));
        assert_says(&String::from_utf8_lossy(&output.stderr), &[words]);
    }
}

fn a_bundle_gives_the_same_answer(site: &Site<'_>, live: &Value) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("support.tar.gz");
    site.world.csikeeper(&["doctor", "--bundle", file.to_str().unwrap()]);
    let mut why = Command::new(env!("CARGO_BIN_EXE_csikeeper"));
    why.args(["why", "app", "-n", site.name, "--stuck-after=0", "-o", "json", "--from"])
        .arg(&file)
        .env("KUBECONFIG", "/absent");
    let output = why.output().unwrap();
    assert_eq!((output.status.code(), &report(&output)["problems"][0]), (Some(1), live));

    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(&file).unwrap()).read_to_end(&mut unpacked).unwrap();
    assert!(!String::from_utf8_lossy(&unpacked).contains(WRONG));
}
