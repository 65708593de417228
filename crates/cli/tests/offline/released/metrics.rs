//! The webhook's metrics. The operator's need a cluster, and are checked there.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::json;

use super::record;

#[test]
fn every_released_metric_of_the_webhook_is_still_exported() {
    // A scrape needs no API server, so nothing answers on this port.
    let (folder, silent) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", silent.local_addr().unwrap())}}],
    });
    let issued = rcgen::generate_simple_self_signed(["webhook".to_owned()]).unwrap();
    let files = [
        ("kubeconfig", kubeconfig.to_string()),
        ("tls.crt", issued.cert.pem()),
        ("tls.key", issued.signing_key.serialize_pem()),
        ("request", "GET /metrics HTTP/1.1\r\nHost: webhook\r\nConnection: close\r\n\r\n".into()),
    ];
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }

    let mut webhook = Command::new(env!("CARGO_BIN_EXE_csikeeper"));
    webhook.args(["webhook", "--kubeconfig=kubeconfig", "--tls-dir=.", "--listen=127.0.0.1:0"]).env_clear();
    let mut webhook = webhook.current_dir(&folder).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(webhook.stderr.take().unwrap()).lines().map_while(Result::ok);
    let address = log.find_map(|line| Some(line.split_once("listening on ")?.1.to_owned())).unwrap();
    let request = fs::File::open(folder.path().join("request")).unwrap();
    let answer = Command::new("openssl").args(["s_client", "-quiet", "-connect", &address]).stdin(request).output();
    webhook.kill().unwrap();
    webhook.wait().unwrap();

    let answer = String::from_utf8(answer.unwrap().stdout).unwrap();
    let (_, scrape) = answer.split_once("\r\n\r\n").unwrap();
    record::assert_kept("offline/released/metrics.txt", record::metric_facts(scrape));
}
