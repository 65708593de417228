//! `csikeeper status`.

use std::fs;
use std::process::{Child, Command, Output};

use csikeeper_testkit::{command, sample};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::driver::Driver;
use crate::world::{World, assert_says, list, until};
use crate::{metrics, probe};

const BINARY: &str = env!("CARGO_BIN_EXE_csikeeper");

/// `csikeeper status` in the background, with both its outputs in one file.
struct Background(Child, NamedTempFile);

impl Background {
    fn start(world: &World, flags: &[&str]) -> Self {
        let (file, mut command) = (NamedTempFile::new().unwrap(), Command::new(BINARY));
        command.arg("status").args(flags).env("KUBECONFIG", world.cluster().kubeconfig());
        let output = file.reopen().unwrap();
        Self(command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap(), file)
    }

    #[track_caller]
    fn says(&self, words: &str) -> String {
        until(|| fs::read_to_string(&self.1).unwrap(), |text| text.contains(words))
    }

    #[track_caller]
    fn code(&mut self) -> Option<i32> {
        until(|| self.0.try_wait().unwrap(), Option::is_some).unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
fn failure(output: &Output) -> String {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// With one space between words, so that the widths of columns play no part.
fn squeezed(text: &str) -> String {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

fn report(world: &World, args: &[&str]) -> Value {
    serde_json::from_str(&world.succeed(&[&["status", "-o", "json"], args].concat())).unwrap()
}

#[test]
fn a_driver_is_awaited_shown_watched_through_an_upgrade_and_measured() {
    let mut world = world!(Nodes);
    probe::enable_probes(&mut world);
    let mut driver = Driver::new("shown");
    driver.spec()["rollout"] = json!({"settleSeconds": 2});
    let name = driver.name.clone();
    world.apply(&driver.resource);
    assert_says(&world.succeed(&["status", &name, "--wait"]), &["StorageDriver shown.example.com: Ready\n"]);
    let writer = sample::writer_pod(&driver.options, "writer", "hello");
    world.pipe("apply -f -", &writer);
    world.kubectl("wait --for=condition=Ready pod/writer --timeout=2m");

    let [table, detail] = [&["status"][..], &["status", &name]].map(|args| world.succeed(args));
    println!("{table}\n{detail}");
    let rows = "NAME READY PHASE NODES ROLLOUT VERSION VOLUMES\nshown.example.com True Running 2/2 Complete v1 1\n";
    assert_eq!(squeezed(&table), rows);
    let lines = [
        "2 desired, 2 updated, 2 ready, 2 registered\n",
        "\nshown-node Ready v1\n",
        "Volumes: 1 Bound\n",
        " default/writer\n",
    ];
    assert_says(&squeezed(&detail), &lines);

    let on_terminal = |no_color: &str| {
        let mut socat = Command::new("socat");
        socat
            .args(["-u", &format!("EXEC:{BINARY} status,pty"), "STDOUT"])
            .envs([("NO_COLOR", no_color), ("TERM", "xterm")]);
        String::from_utf8(socat.env("KUBECONFIG", world.cluster().kubeconfig()).output().unwrap().stdout).unwrap()
    };
    assert_says(&on_terminal(""), &["\u{1b}[32mTrue\u{1b}[0m"]);
    assert_eq!(squeezed(&on_terminal("1")), rows);

    let watch = Background::start(&world, &[&name, "--watch"]);
    watch.says("VOLUME ");
    driver.pod("DaemonSet")["containers"][0]["image"] = json!(sample::NEXT_DRIVER_IMAGE);
    world.apply(&driver.resource);
    let done = report(&world, &[&name, "--wait"]);
    let node = list(&done["components"]).iter().find(|component| component["name"] == "shown-node").unwrap();
    assert_eq!(
        [&done["ready"], &done["observedGeneration"], &node["version"]],
        [&json!(true), &json!(2), &json!("v2")]
    );
    let seen = watch.says("  Ready  [##########] 2/2 updated, 2 registered\n");
    println!("{seen}");
    assert_says(&seen, &["not Ready (Deploying)  [#####.....] 1/2 updated", "Progressing, canary node"]);

    world.pipe("delete -f -", &writer);
    driver.spec()["probe"] = json!({});
    driver.spec()["tls"] = json!({"identities": [{"name": "a", "secretName": "a", "dnsNames": ["a"]}]});
    world.apply(&driver.resource);
    metrics::check_running(&world, &name);
    world.kubectl(&format!("delete sd {name}"));
    watch.says("shown.example.com  is gone\n");
}

#[test]
fn status_tells_what_is_wrong_stale_or_out_of_reach() {
    let mut world = world!(ControlPlane);
    assert_eq!(report(&world, &[]), json!({"items": []}));
    assert_says(&failure(&world.csikeeper(&["status", "absent"])), &["there is no driver absent"]);
    assert_says(&failure(&world.csikeeper(&["status", "pod/a"])), &["choose from StorageDriver, SnapshotStack"]);
    assert_says(&failure(&world.csikeeper(&["status", "pcd/a"])), &["is not installed"]);
    let mut absent = Background::start(&world, &["absent", "--wait"]);

    let driver = Driver::new("told");
    driver.install(&world);
    let mut blocked = Driver::new("held");
    blocked.object("StorageClass")["metadata"]["name"] = json!("told");
    blocked.expect(&world, "Conflict");
    let mut stalled = Background::start(&world, &[&blocked.name, "--wait"]);
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": {"driver": driver.name, "volumeHandle": "1"}});
    world.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "told"}, "spec": spec}));
    let spec = json!({"attacher": driver.name, "nodeName": "far", "source": {"persistentVolumeName": "told"}});
    world.apply(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "told"}, "spec": spec}));
    set_status(&world, "volumeattachment told", &json!({"attached": false, "attachError": {"message": "no disk"}}));
    assert_says(&world.succeed(&["status", &driver.name]), &["it cannot be attached to far: no disk"]);
    assert_says(
        &world.succeed(&["status"]),
        &["1 (1 with a problem)", "held.example.com: Conflict\n  StorageClass told"],
    );

    check_other_kinds(&world);
    check_rights(&world);
    assert_eq!([absent.code(), stalled.code()], [Some(1); 2]);
    absent.says("waiting will not help: there is no driver absent");
    stalled.says("waiting will not help: StorageDriver held.example.com: Conflict");

    world.stop();
    check_stale_and_odd_statuses(&world, &driver.name);
    world.discard();
}

fn set_status(world: &World, object: &str, status: &Value) {
    let patch = json!({"status": status}).to_string().replace('\u{9b}', "\\u009b");
    world.pipe(&format!("patch {object} --subresource=status --type=merge --patch-file=/dev/stdin"), &patch);
}

fn check_other_kinds(world: &World) {
    world.succeed(&["install", "--pmem"]);
    let resource = |version: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
    world.apply(&resource("pmem-csi.intel.com/v1beta1", "PmemCSIDeployment", "pmem", json!({})));
    world.apply(&resource(
        "csikeeper.io/v1alpha1",
        "SnapshotStack",
        "cluster",
        json!({"managementState": "Unmanaged"}),
    ));
    world.apply(&resource("csikeeper.io/v1alpha1", "StorageConfig", "cluster", json!({})));
    let rows = [
        "\nsnapshotstack/cluster Unknown Unmanaged ",
        "\nstorageconfig/cluster True - ",
        "\npmemcsideployment/pmem False Running ",
    ];
    until(|| squeezed(&world.succeed(&["status"])), |table| rows.iter().all(|row| table.contains(row)));
    assert_says(&squeezed(&world.succeed(&["status", "pmem"])), &["\nController NotReady ", "Volumes: none"]);
    assert_says(
        &failure(&world.csikeeper(&["status", "cluster"])),
        &["snapshotstack/cluster or storageconfig/cluster"],
    );
    assert_says(&world.succeed(&["status", "StorageConfig/cluster", "--wait", "-o", "yaml"]), &["\nready: true\n"]);
}

/// As a kubectl plugin, with an account that may at first do nothing.
fn check_rights(world: &World) {
    world.kubectl("create serviceaccount viewer");
    let (account, folder) =
        (world.cluster().kubeconfig_for("default", "viewer").unwrap(), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(BINARY, folder.path().join("kubectl-csikeeper")).unwrap();
    let plugin = |line: &str| {
        let mut kubectl = world.cluster().kubectl();
        kubectl.env("PATH", folder.path()).arg("csikeeper").args(line.split(' ')).arg("--kubeconfig").arg(&account);
        kubectl
    };
    let refusal = failure(&plugin("status").output().unwrap());
    assert_says(&refusal, &["a right is missing", "default:viewer\" cannot list resource \"storagedrivers\""]);
    assert!(!refusal.contains("admin") && refusal.lines().count() == 1, "{refusal}");

    world.kubectl("create clusterrole viewer --verb=list --resource=storagedrivers");
    let bind =
        || world.kubectl("create clusterrolebinding viewer --clusterrole=viewer --serviceaccount=default:viewer");
    bind();
    let partial = until(|| plugin("status").output().unwrap(), |output| output.status.success());
    assert_says(&String::from_utf8_lossy(&partial.stdout), &["told.example.com"]);
    assert_says(
        &String::from_utf8_lossy(&partial.stderr),
        &["cannot list the kind SnapshotStack", "volumes are left out"],
    );
    assert_says(&command::output(&mut plugin("status told.example.com")).unwrap(), &["told-node"]);
    assert_says(&failure(&plugin("status --wait").output().unwrap()), &["cannot list the kind SnapshotStack"]);

    let watch = Background::start(world, &["--watch", "--kubeconfig", account.to_str().unwrap()]);
    watch.says("told.example.com");
    world.kubectl("delete clusterrolebinding viewer");
    watch.says("; trying again");
    bind();
    watch.says("the status can be read again");

    world.kubectl("delete serviceaccount viewer");
    let said = || String::from_utf8_lossy(&plugin("status").output().unwrap().stderr).into_owned();
    until(said, |said| said.contains("does not accept your credentials"));
}

/// With the operator stopped, the test writes the statuses and renews the Lease.
fn check_stale_and_odd_statuses(world: &World, name: &str) {
    let (object, odd) = (format!("sd {name}"), "\u{1b}]0;title\u{7}\r\u{9b}2J\u{202e}");
    let renew = || {
        let spec = json!({"holderIdentity": "test", "renewTime": format!("{:.6}", jiff::Timestamp::now())});
        world.patch("lease csikeeper -n csikeeper", &json!({"spec": spec}));
    };
    let ready = |generation: i64| {
        let condition = json!({"type": "Ready", "status": "True", "reason": "AsExpected", "message": odd, "lastTransitionTime": "2030-01-01T00:00:00Z"});
        let nodes = json!({"desired": 1, "updated": 1, "ready": 0, "registered": 0, "problems": [{"name": "far", "reason": "NodeDown", "message": odd}]});
        let versions = json!([{"name": "told-node", "version": odd}]);
        set_status(
            world,
            &object,
            &json!({"observedGeneration": generation, "conditions": [condition], "nodes": nodes, "versions": versions}),
        );
    };
    ready(1);
    let unattended = world.csikeeper(&["status", name]);
    assert_says(&String::from_utf8_lossy(&unattended.stderr), &["no operator holds its Lease"]);
    assert_says(&String::from_utf8_lossy(&unattended.stdout), &["not Ready (NoOperator)", "is Unschedulable"]);
    for flags in [&[][..], &[name], &[name, "--wait"], &["-o", "json"], &["-o", "yaml"]] {
        renew();
        let shown = world.succeed(&[&["status"], flags].concat());
        assert!(shown.contains("]0;title") && shown.chars().all(|c| matches!(c, '\n' | ' '..='~')), "{shown:?}");
    }
    renew();
    assert_eq!(report(world, &[name])["message"], odd);
    assert_says(&squeezed(&world.succeed(&["status", name])), &["NODE PROBLEM MESSAGE\nfar NodeDown "]);

    world.patch(&object, &json!({"spec": {"logLevel": "Debug"}}));
    assert_eq!(report(world, &[name])["ready"], Value::Null);
    let timed_out = failure(&world.csikeeper(&["status", name, "--wait", "--timeout=1s"]));
    assert_says(&timed_out, &["not Ready after 1s", "no operator has reported on generation 2"]);
    let (mut waiting, stream) =
        (Background::start(world, &[name, "--wait"]), Background::start(world, &[name, "-w", "-o", "yaml"]));
    waiting.says("NotObserved");
    stream.says("\nready: null\n");
    renew();
    ready(2);
    assert_eq!(waiting.code(), Some(0));
    assert_eq!(stream.says("\nready: true\n").matches("\n---\n").count(), 1);
}
