//! `csikeeper why` on real kubelets, with no operator and no CRD. Each fault must be the first problem, and its remedy
//! must clear it.

mod drivers;
mod reach;
mod volumes;

use std::process::{Command, Output};

use csikeeper_testkit::{command, sample};
use serde_json::{Value, json};

use crate::driver::HOSTNAME;
use crate::world::{World, list, until};

const DRIVER: &str = "full.example.com";
const NODE_PLUGIN: &str = "daemonset full-example-com-node -n full";
const CONTROLLER: &str = "deployment full-example-com-controller -n full";
const SNAPSHOTS: &str = "snapshot.storage.k8s.io";

/// A namespace in which one fault is planted.
struct Site<'a> {
    world: &'a World,
    name: &'a str,
}

/// The objects of a sample driver that attaches, stages, grows and takes snapshots, and of a snapshot controller.
fn manifests() -> String {
    let image = |name: &str| json!({"image": format!("sample/{name}:v1")});
    let sidecars = json!({
        "provisioner": image("provisioner"), "attacher": image("attacher"), "resizer": image("resizer"),
        "snapshotter": image("snapshotter"), "registrar": image("registrar"), "livenessProbe": image("livenessprobe"),
    });
    let plugin = json!({
        "image": sample::DRIVER_IMAGE, "capabilities": ["Provision", "Attach", "Resize", "Snapshot"], "sidecars": sidecars,
        "node": {"container": {"args": ["--stages"]}}, "controller": {"replicas": 1},
    });
    let controller = json!({"image": sample::SNAPSHOT_CONTROLLER_IMAGE, "replicas": 1});
    let resources = [
        (
            "SnapshotStack",
            "cluster",
            json!({"namespace": "full", "controller": controller, "webhook": {"enabled": false}}),
        ),
        ("StorageDriver", DRIVER, json!({"namespace": "full", "plugin": plugin})),
    ];
    let resource = |(kind, name, spec)| {
        json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
            .to_string()
    };
    command::pipe(
        Command::new(env!("CARGO_BIN_EXE_csikeeper")).args(["render", "-"]),
        &resources.map(resource).join("\n"),
    )
    .unwrap()
}

/// Replaces csikeeper with those objects, and adds the classes `full`. The test must discard the cluster.
fn install(world: &mut World) {
    world.stop();
    world.kubectl("delete crd storagedrivers.csikeeper.io snapshotstacks.csikeeper.io storageconfigs.csikeeper.io");
    world.kubectl("create namespace full");
    apply_driver(world);
    world.kubectl(&format!(
        "wait --for=condition=Established crd/volumesnapshotclasses.{SNAPSHOTS} crd/volumesnapshots.{SNAPSHOTS}"
    ));
    world.apply(&class("full", &json!({})));
    let fields = json!({"driver": DRIVER, "deletionPolicy": "Delete"});
    world.apply(&object(&format!("{SNAPSHOTS}/v1"), "VolumeSnapshotClass", "full", [&fields]));
    until(|| world.get("csinodes"), |all| list(&all["items"]).iter().all(|node| node.to_string().contains(DRIVER)));
}

fn apply_driver(world: &World) {
    world.pipe("apply --server-side --force-conflicts -f -", &manifests());
}

fn object<const N: usize>(api_version: &str, kind: &str, name: &str, patches: [&Value; N]) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    for patch in patches {
        merge(&mut object, patch);
    }
    object
}

fn class(name: &str, patch: &Value) -> Value {
    object(
        "storage.k8s.io/v1",
        "StorageClass",
        name,
        [&json!({"provisioner": DRIVER, "allowVolumeExpansion": true}), patch],
    )
}

fn claim_spec(patch: &Value) -> Value {
    let mut spec = json!({"storageClassName": "full", "accessModes": ["ReadWriteOnce"], "resources": size("2Mi")});
    merge(&mut spec, patch);
    spec
}

fn size(size: &str) -> Value {
    json!({"requests": {"storage": size}})
}

fn pod_spec(claim: &str, patch: &Value) -> Value {
    let mounts = json!([{"name": "data", "mountPath": "/data"}]);
    let container =
        json!({"name": "app", "image": sample::BUSYBOX_IMAGE, "command": ["sleep", "3600"], "volumeMounts": mounts});
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
    let mut spec = json!({"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 1});
    merge(&mut spec, patch);
    spec
}

fn on(node: &str) -> Value {
    json!({"nodeSelector": {HOSTNAME: node}})
}

fn report(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| String::from_utf8_lossy(&output.stderr).into())
}

fn first(report: &Value) -> String {
    let problem = &report["problems"][0];
    format!("{} at {}", problem["cause"].as_str().unwrap_or("nothing"), problem["object"].as_str().unwrap_or_default())
}

impl<'a> Site<'a> {
    fn new(world: &'a World, name: &'a str) -> Self {
        world.apply(&object("v1", "Namespace", name, []));
        world.wait(&format!("serviceaccount default -n {name}"), Value::is_object);
        Self { world, name }
    }

    fn add(&self, api_version: &str, kind: &str, name: &str, fields: &Value) {
        self.world.apply(&object(api_version, kind, name, [&json!({"metadata": {"namespace": self.name}}), fields]));
    }

    fn claim(&self, name: &str, spec: &Value) {
        self.add("v1", "PersistentVolumeClaim", name, &json!({"spec": claim_spec(spec)}));
    }

    fn pod(&self, name: &str, spec: &Value) {
        self.add("v1", "Pod", name, &json!({"spec": pod_spec("data", spec)}));
    }

    fn snapshot(&self, class: &str) {
        let spec = json!({"volumeSnapshotClassName": class, "source": {"persistentVolumeClaimName": "data"}});
        self.add(&format!("{SNAPSHOTS}/v1"), "VolumeSnapshot", "copy", &json!({"spec": spec}));
    }

    /// A volume of the driver that is made by hand, and has the site's name as its own and as its class.
    fn volume(&self, spec: &Value) {
        let source = json!({"driver": DRIVER, "volumeHandle": self.name});
        let mut usual = json!({"storageClassName": self.name, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Mi"}, "csi": source});
        merge(&mut usual, spec);
        self.world.apply(&object("v1", "PersistentVolume", self.name, [&json!({"spec": usual})]));
    }

    #[track_caller]
    fn kubectl(&self, line: &str) {
        self.world.kubectl(&format!("{line} -n {}", self.name));
    }

    /// Waits until a pod is Running or a claim is Bound, and returns it.
    #[track_caller]
    fn works(&self, object: &str) -> Value {
        let is_there = |it: &Value| {
            ["Running", "Bound"].iter().any(|phase| it["status"]["phase"] == *phase)
                || it["status"]["readyToUse"] == true
        };
        self.world.wait(&format!("{object} -n {}", self.name), is_there)
    }

    fn why(&self, target: &str) -> Output {
        self.world.csikeeper(&["why", target, "-n", self.name, "--stuck-after=0", "-o", "json"])
    }

    /// Waits until the first problem is `CAUSE at OBJECT`, or starts so, and returns it. `$` stands for the site's name.
    #[track_caller]
    fn finds(&self, target: &str, expected: &str) -> Value {
        let look = || {
            let output = self.why(target);
            (output.status.code(), report(&output))
        };
        let expected = expected.replace('$', self.name);
        until(look, |(code, report)| *code == Some(1) && first(report).starts_with(&expected)).1["problems"][0].take()
    }

    /// Gives a shell the remedy's first command that starts with `start`, with these placeholders filled in.
    #[track_caller]
    fn carry_out(&self, problem: &Value, start: &str, placeholders: &[(&str, &str)]) {
        let remedy = problem["remedy"].as_str().unwrap();
        let Some(line) = remedy.split('`').find(|it| it.starts_with(&format!("kubectl {start}"))) else {
            panic!("{remedy}")
        };
        let line = placeholders.iter().fold(line.to_owned(), |line, (word, value)| line.replace(word, value));
        let kubectl = self.world.cluster().kubectl();
        let mut shell = Command::new("sh");
        shell
            .arg("-c")
            .arg(line.replacen("kubectl", r#""$0" "$@""#, 1))
            .arg(kubectl.get_program())
            .args(kubectl.get_args());
        command::output(shell.envs(kubectl.get_envs().filter_map(|(name, value)| Some((name, value?))))).unwrap();
    }

    /// Waits until the object works, and `why` agrees. `target` is `KIND/NAME`.
    #[track_caller]
    fn recovers(&self, target: &str) {
        self.works(&target.replace('/', " "));
        until(|| self.why(target), |output| output.status.success());
    }

    #[track_caller]
    fn is_gone(&self, object: &str) {
        self.world.wait(&format!("{object} -n {}", self.name), Value::is_null);
    }
}

/// A merge patch, of which null changes nothing.
fn merge(into: &mut Value, patch: &Value) {
    if !patch.is_null() {
        json_patch::merge(into, patch);
    }
}
