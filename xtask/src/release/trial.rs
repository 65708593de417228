//! A release, installed from a registry and watched by a real Prometheus.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use csikeeper_testkit::{Cluster, Options, command, sample, tools, wait};
use serde_json::{Value, json};

use crate::OPERATOR;

/// On the node's own loopback, which is the only place from which containerd pulls over plain HTTP.
const REGISTRY: &str = "localhost:5000";
/// On the loopback of the control plane's network.
const PROMETHEUS: &str = "127.0.0.1:9090";
/// The one alert that has no waiting time.
const ALERT: &str = "CsikeeperRepairsFrequent";
const PATIENCE: Duration = Duration::from_mins(3);

pub(super) fn run(image: &Path, chart: &Path, version: &str) -> Result<()> {
    tools::system::install_packages()?;
    let cluster = Cluster::start(&Options { nodes: 1, ..Options::default() })?;
    let pulled = publish(&cluster, image, chart, version)?;

    let repository = format!("--set=image.repository={REGISTRY}/{OPERATOR}");
    let mut install = cluster.helm();
    install.args(["install", OPERATOR, &pulled, "-n", OPERATOR, "--create-namespace", &repository, "--wait"]);
    command::show(&mut install)?;
    let events = kubectl(&cluster, "get events -n csikeeper --field-selector=reason=Pulled")?;
    ensure!(events.contains("Successfully pulled"), "the kubelet has not pulled the image:\n{events}");
    eprintln!("The kubelet has pulled the image, and the operator is ready.");

    start_prometheus(&cluster, &pulled)?;
    wait::until("Prometheus to scrape the leader", PATIENCE, || expect(&cluster, "csikeeper_leader==1"))?;
    let firing = format!(r#"ALERTS{{alertname="{ALERT}",alertstate="firing"}}"#);
    ensure!(expect(&cluster, &firing).is_err(), "{ALERT} fires with no cause");
    let spec = json!({"plugin": {"image": sample::DRIVER_IMAGE}, "storageClasses": [{"name": "trial"}]});
    let driver = json!({
        "apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageDriver", "metadata": {"name": "trial.example.com"}, "spec": spec,
    });
    command::pipe(cluster.kubectl().args(["apply", "-f", "-"]), &driver.to_string())?;
    wait::until(ALERT, PATIENCE, || {
        kubectl(&cluster, "delete storageclass trial --wait=false")?;
        expect(&cluster, &firing)
    })?;
    eprintln!("Prometheus has scraped the operator, and {ALERT} has fired.");
    Ok(())
}

/// Pushes both to a new registry, and returns the folder of the chart as it comes back from there.
fn publish(cluster: &Cluster, image: &Path, chart: &Path, version: &str) -> Result<String> {
    let config = cluster.dir().join("registry.json");
    fs::write(&config, json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": REGISTRY}}).to_string())?;
    let registry = tools::system::program("docker-registry")?;
    cluster.spawn("registry", cluster.command_on_node(registry)?.arg("serve").arg(config))?;

    let on_node = |program: &Path| -> Result<Command> {
        let mut command = cluster.command_on_node(program)?;
        command.env("HOME", cluster.dir()).current_dir(cluster.dir());
        Ok(command)
    };
    let skopeo = tools::program("skopeo")?;
    let places = [format!("oci-archive:{}", image.display()), format!("docker://{REGISTRY}/{OPERATOR}:{version}")];
    wait::until("the registry to take the image", PATIENCE, || {
        command::output(on_node(&skopeo)?.args(["copy", "--insecure-policy", "--dest-tls-verify=false"]).args(&places))
    })?;

    let (helm, charts) = (tools::helm_program()?, format!("oci://{REGISTRY}/charts"));
    command::output(on_node(&helm)?.arg("push").arg(chart).args([&charts, "--plain-http"]))?;
    let address = format!("{charts}/{OPERATOR}");
    command::output(on_node(&helm)?.args(["pull", &address, "--version", version, "--plain-http", "--untar"]))?;
    Ok(cluster.dir().join(OPERATOR).display().to_string())
}

/// It scrapes the pod by its annotation, and has the rules of the chart in this folder.
fn start_prometheus(cluster: &Cluster, chart: &str) -> Result<()> {
    let pod: Value = kubectl(cluster, "get pods -n csikeeper -o jsonpath={.items[0]}")?.parse()?;
    let address = pod["status"]["podIP"].as_str().zip(pod["metadata"]["annotations"]["prometheus.io/port"].as_str());
    let (address, port) = address.context("the operator's pod has no address, or is not annotated for scraping")?;
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [format!("{chart}/alerts.yaml")],
        "scrape_configs": [{"job_name": OPERATOR, "static_configs": [{"targets": [format!("{address}:{port}")]}]}],
    });
    fs::write(cluster.dir().join("prometheus.yml"), config.to_string())?;
    let mut prometheus = cluster.command(tools::program("prometheus")?);
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=samples",
        "--web.listen-address",
        PROMETHEUS,
    ]);
    cluster.spawn("prometheus", prometheus.current_dir(cluster.dir()))
}

/// Fails unless the query has a result.
fn expect(cluster: &Cluster, query: &str) -> Result<()> {
    let mut promtool = cluster.command(tools::promtool()?.get_program());
    let result = command::output(promtool.args(["query", "instant", &format!("http://{PROMETHEUS}"), query]))?;
    ensure!(!result.trim().is_empty(), "{query} has no result");
    Ok(())
}

fn kubectl(cluster: &Cluster, line: &str) -> Result<String> {
    command::output(cluster.kubectl().args(line.split(' ')))
}
