//! A cluster that one test has to itself, with a fresh operator. Clusters are handed on from test to test.

mod direct;
mod turn;

use std::fmt::Debug;
use std::process::{Command, Output};
use std::sync::Mutex;
use std::time::{Duration, Instant};

pub(crate) use csikeeper_testkit::json::{condition, list};
use csikeeper_testkit::{AuditEvent, Cluster, Options, Tier, command, image, sample};
use serde_json::{Value, json};

use self::direct::DirectClient;
pub(crate) use self::direct::administrator;
use self::turn::Turn;
use crate::operator::Operator;

const PATIENCE: Duration = Duration::from_secs(90);
pub(crate) const ACCOUNT: &str = "system:serviceaccount:csikeeper:csikeeper";

/// The clusters that no test is using.
static IDLE: Mutex<Vec<Cluster>> = Mutex::new(Vec::new());

pub(crate) struct World {
    cluster: Option<Cluster>,
    pub(crate) operator: Option<Operator>,
    client: DirectClient,
    _turn: Turn,
}

impl World {
    #[track_caller]
    pub(crate) fn take(tier: Tier, nodes: usize) -> Option<Self> {
        tier.available().then_some(())?;
        let turn = Turn::wait(nodes);
        Some(match idle_cluster(nodes) {
            Some(cluster) => Self::on(cluster, turn),
            None => Self::on_new_cluster(&Options { nodes, ..Options::default() }, turn),
        })
    }

    /// A new cluster of one node, whose kubelet has this `--root-dir`. The test must end with
    /// [`discard`](Self::discard).
    #[track_caller]
    pub(crate) fn with_kubelet_dir(directory: &str) -> Option<Self> {
        Tier::Nodes.available().then_some(())?;
        let turn = Turn::wait(1);
        drop(idle_cluster(1));
        Some(Self::on_new_cluster(&Options { nodes: 1, kubelet_dir: Some(directory.into()) }, turn))
    }

    #[track_caller]
    fn on(cluster: Cluster, turn: Turn) -> Self {
        let mut world =
            Self { client: DirectClient::new(&cluster), cluster: Some(cluster), operator: None, _turn: turn };
        world.succeed(&["install"]);
        // What an earlier test's nodes have shown outlasts them.
        world.client.delete("/api/v1/namespaces/csikeeper/configmaps/csikeeper-observed");
        world.start();
        world
    }

    #[track_caller]
    fn on_new_cluster(options: &Options, turn: Turn) -> Self {
        let cluster = Cluster::start(options).unwrap();
        if options.nodes > 0 {
            cluster.load_image(&sample::image().unwrap()).unwrap();
        }
        let world = Self::on(cluster, turn);
        // kubectl has cached the kinds from before the install. `get` renews them, and `events` does not.
        world.kubectl("get sd");
        world
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        self.cluster.as_ref().unwrap()
    }

    /// Starts an operator that has exactly the rights which `install` grants.
    #[track_caller]
    pub(crate) fn start(&mut self) {
        assert!(self.operator.is_none(), "an operator is running already");
        self.operator = Some(Operator::start(self.cluster(), &[]));
    }

    #[track_caller]
    pub(crate) fn stop(&mut self) {
        self.operator.take().unwrap().terminate();
    }

    /// Loads the operator's image on the nodes, and starts the operator again with that as its own.
    #[track_caller]
    pub(crate) fn run_with_own_image(&mut self) {
        let archive = self.cluster().dir().join("csikeeper.tar");
        if !archive.exists() {
            image::from_binary("csikeeper:test", env!("CARGO_BIN_EXE_csikeeper").as_ref(), &archive).unwrap();
            self.cluster().load_image(&archive).unwrap();
        }
        self.stop();
        self.operator = Some(Operator::start(self.cluster(), &["--image=csikeeper:test"]));
    }

    /// Whether the cluster runs Kubernetes 1.`minor` or later.
    pub(crate) fn is_at_least(&self, minor: u32) -> bool {
        let version: Value = self.kubectl("get --raw /version").parse().unwrap();
        version["gitVersion"].as_str().unwrap().split('.').nth(1).unwrap().parse::<u32>().unwrap() >= minor
    }

    pub(crate) fn log(&self) -> String {
        self.operator.as_ref().map(Operator::log).unwrap_or_default()
    }

    /// The csikeeper command, as the administrator.
    pub(crate) fn csikeeper(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_csikeeper"));
        command.args(args).env("KUBECONFIG", self.cluster().kubeconfig());
        command.env("CSIKEEPER_HELM", self.cluster().helm().get_program());
        command
    }

    #[track_caller]
    pub(crate) fn succeed(&self, args: &[&str]) -> String {
        let output = self.csikeeper(args);
        assert!(output.status.success(), "csikeeper {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// `line` is split at spaces, so an argument cannot hold one.
    pub(crate) fn try_kubectl(&self, line: &str, input: &str) -> Result<String, String> {
        // By default, kubectl waits a week for a deletion.
        let timeout = (line.starts_with("delete ") && !line.contains("--timeout")).then_some("--timeout=4m");
        command::pipe(self.cluster().kubectl().args(line.split(' ')).args(timeout), input)
            .map_err(|error| format!("{error:#}"))
    }

    #[track_caller]
    pub(crate) fn pipe(&self, line: &str, input: &str) -> String {
        match self.try_kubectl(line, input) {
            Ok(output) => output,
            Err(error) => panic!("{error}"),
        }
    }

    #[track_caller]
    pub(crate) fn kubectl(&self, line: &str) -> String {
        self.pipe(line, "")
    }

    #[track_caller]
    pub(crate) fn apply(&self, object: &Value) {
        if self.client.apply(object).is_none() {
            self.pipe("apply --server-side --force-conflicts -f -", &object.to_string());
        }
    }

    /// Runs the kubectl command that a message gives.
    #[track_caller]
    pub(crate) fn run_remedy(&self, message: &str) {
        self.kubectl(message.split('`').find_map(|quoted| quoted.strip_prefix("kubectl ")).unwrap());
    }

    /// An edit by a person: a strategic merge patch, or for a StorageDriver a merge patch.
    #[track_caller]
    pub(crate) fn patch(&self, object: &str, patch: &Value) {
        let type_ = if object.starts_with("sd") { "merge" } else { "strategic" };
        self.pipe(&format!("patch {object} --type={type_} --patch-file=/dev/stdin"), &patch.to_string());
    }

    /// `object` is what follows `kubectl get`. Null if there is none.
    #[track_caller]
    pub(crate) fn get(&self, object: &str) -> Value {
        match self.client.get(object) {
            Some(found) => found,
            None => self.kubectl(&format!("get {object} --ignore-not-found -o json")).parse().unwrap_or_default(),
        }
    }

    #[track_caller]
    pub(crate) fn wait(&self, object: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until(|| self.get(object), holds)
    }

    /// Waits until a driver's status describes its current spec and `holds` is true of it.
    #[track_caller]
    pub(crate) fn status(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let look = || {
            let mut driver = self.get(&format!("sd {name}"));
            (driver["metadata"]["generation"].take(), driver["status"].take())
        };
        until(look, |(generation, status)| status["observedGeneration"] == *generation && holds(status)).1
    }

    /// Waits until Ready has this reason, and returns its message.
    #[track_caller]
    pub(crate) fn reason(&self, name: &str, reason: &str) -> String {
        let status = self.status(name, |status| condition(status, "Ready")["reason"] == reason);
        condition(&status, "Ready")["message"].as_str().unwrap().to_owned()
    }

    /// Waits until the spec has been applied, on a cluster where nothing can run.
    #[track_caller]
    pub(crate) fn applied(&self, name: &str) -> Value {
        let reasons = ["Unschedulable", "NoNodes"];
        self.status(name, |status| reasons.iter().any(|reason| condition(status, "Ready")["reason"] == *reason))
    }

    /// Applies these StatefulSets, and waits until the pod of each runs.
    #[track_caller]
    pub(crate) fn run_applications(&self, sets: &[Value]) {
        for set in sets {
            self.apply(set);
        }
        for name in sets.iter().map(|set| set["metadata"]["name"].as_str().unwrap()) {
            self.wait(&format!("pod {name}-0"), |pod| condition(&pod["status"], "Ready")["status"] == "True");
        }
    }

    /// The nodes that have the label or the taint of an eviction.
    pub(crate) fn closed_nodes(&self) -> Vec<String> {
        let nodes = self.get("nodes");
        let is_closed =
            |node: &&Value| json!([node["metadata"]["labels"], node["spec"]]).to_string().contains("/evicting");
        list(&nodes["items"])
            .iter()
            .filter(is_closed)
            .map(|node| node["metadata"]["name"].as_str().unwrap().into())
            .collect()
    }

    /// The live objects of a driver's inventory, without what differs between two installs of the same spec.
    #[track_caller]
    pub(crate) fn contents(&self, status: &Value) -> Vec<Value> {
        self.live(status).into_iter().map(essence).collect()
    }

    #[track_caller]
    pub(crate) fn live(&self, status: &Value) -> Vec<Value> {
        let read: Option<Vec<Value>> = list(&status["inventory"]).iter().map(|item| self.client.find(item)).collect();
        if let Some(objects) = read {
            return objects.into_iter().filter(Value::is_object).collect();
        }
        let found = self.pipe("get --ignore-not-found -o json -f -", &inventory_list(status));
        let list: Value = serde_json::from_str(&found).unwrap_or_default();
        list["items"].as_array().cloned().unwrap_or_else(|| Some(list).into_iter().filter(Value::is_object).collect())
    }

    /// The operator's requests so far.
    pub(crate) fn requests(&self) -> Vec<AuditEvent> {
        self.cluster().audit_log().unwrap().into_iter().filter(|event| event.user == ACCOUNT).collect()
    }

    /// Waits for the operator to renew its Lease twice with no request in between, and returns how many it has sent.
    #[track_caller]
    pub(crate) fn rest(&self) -> usize {
        let start = self.requests().len();
        let resting = |requests: &Vec<AuditEvent>| {
            requests[start..].iter().rev().take_while(|it| it.is_idle()).filter(|it| it.is_renewal()).count() >= 2
        };
        until(|| self.requests(), resting).len()
    }

    /// Ends the cluster with the test, which has changed something that the next one relies on.
    pub(crate) fn discard(mut self) {
        self.operator = None;
        self.cluster = None;
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the operator's log ---\n{}", self.log());
        } else if self.cluster.is_some() {
            if self.operator.is_none() {
                self.start();
            }
            if self.get("sd").is_object() {
                self.kubectl("delete sd --all --timeout=2m");
            }
            self.stop();
            IDLE.lock().unwrap().extend(self.cluster.take());
        }
    }
}

/// An idle cluster of this many nodes. If there is none, one with other nodes is stopped to make room for a new one.
fn idle_cluster(nodes: usize) -> Option<Cluster> {
    let size = |cluster: &Cluster| cluster.node_names().len();
    let taken = {
        let mut idle = IDLE.lock().unwrap();
        let fitting = idle.iter().position(|cluster| size(cluster) == nodes);
        let position = fitting.or_else(|| idle.iter().position(|cluster| size(cluster) > 0 && nodes > 0))?;
        idle.remove(position)
    };
    (size(&taken) == nodes).then_some(taken)
}

/// Polls until `holds` is true of what `look` returns.
#[track_caller]
pub(crate) fn until<T: Debug>(mut look: impl FnMut() -> T, holds: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let seen = look();
        if holds(&seen) {
            return seen;
        }
        assert!(start.elapsed() < PATIENCE, "still not so after {PATIENCE:?}; last seen: {seen:#?}");
        // A look competes for the processor with what it is waiting for, above all one that starts kubectl.
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(150), Duration::from_secs(1)));
    }
}

/// What some contents become when the node plugin gets its own update strategy, the default, back.
pub(crate) fn with_own_strategy(mut contents: Vec<Value>) -> Vec<Value> {
    for set in contents.iter_mut().filter(|object| object["kind"] == "DaemonSet") {
        assert_eq!(set["spec"]["updateStrategy"], json!({"type": "OnDelete"}));
        set["spec"]["updateStrategy"] =
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
        set["metadata"]["annotations"].as_object_mut().unwrap().remove("csikeeper.io/update-strategy");
    }
    contents
}

/// A driver's inventory as input for `kubectl -f -`.
pub(crate) fn inventory_list(status: &Value) -> String {
    let stub = |item: &Value| {
        let metadata = json!({"name": item["name"], "namespace": item["namespace"]});
        json!({"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": metadata})
    };
    json!({"apiVersion": "v1", "kind": "List", "items": list(&status["inventory"]).iter().map(stub).collect::<Value>()})
        .to_string()
}

#[track_caller]
pub(crate) fn assert_says(text: &str, words: &[&str]) {
    for words in words {
        assert!(text.contains(words), "{words:?} is not in: {text}");
    }
}

fn essence(mut object: Value) -> Value {
    let counters = ["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];
    let varying: [(&str, &[&str]); 4] = [
        ("", &["status"]),
        ("/metadata", &["uid", "resourceVersion", "generation", "creationTimestamp"]),
        ("/metadata/annotations", &counters),
        ("/spec", &["clusterIP", "clusterIPs"]),
    ];
    for (pointer, fields) in varying {
        if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
            map.retain(|field, _| !fields.contains(&field.as_str()));
        }
    }
    object
}
