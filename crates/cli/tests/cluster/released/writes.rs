//! The order of the operator's writes through a driver's life, and its watches at rest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use csikeeper_testkit::sample::NEXT_DRIVER_IMAGE;
use serde_json::{Value, json};

use super::{quick_driver, record, rename_node_plugin, set_image, settles};
use crate::driver::config_map;
use crate::world::{ACCOUNT, World, list};

const SAVE: &str = "save state";
const DELETE_REVISION: &str = "delete configmaps csikeeper/REVISION";

/// The operator's entries in the audit log. They are read from the file because an `AuditEvent` has neither the name
/// of a created object nor the end of a watch.
struct Audit {
    file: BufReader<File>,
    line: String,
    /// By the request's id.
    watches: BTreeMap<String, String>,
    /// Revisions are numbered as they appear, so that a change to rendering does not show here.
    revisions: Vec<String>,
}

#[test]
fn writes_come_in_the_recorded_order_and_only_the_recorded_watches_stay_open() {
    let mut world = world!(Nodes);
    world.stop();
    let mut audit = Audit::from_now(&world);
    world.start();
    // The writes of the operator's own start are no part of the record.
    world.wait("configmap csikeeper-observed -n csikeeper", Value::is_object);
    audit.writes();

    let mut driver = quick_driver("ordered");
    driver.spec()["namespace"] = json!("ordered");
    driver.spec()["extraManifests"] = json!([config_map("dropped", "a")]);
    let (name, mut story) = (driver.name.clone(), Vec::new());
    let mut step = |title: &str, audit: &mut Audit| story.push(format!("# {title}\n{}\n", audit.writes().join("\n")));
    let change = |resource: &Value, state: &str| {
        world.apply(resource);
        settles(&world, &name, state);
    };

    change(&driver.resource, "Complete");
    world.rest();
    step("install", &mut audit);
    let watches = audit.open_watches();

    set_image(&mut driver, "Deployment", NEXT_DRIVER_IMAGE);
    set_image(&mut driver, "DaemonSet", NEXT_DRIVER_IMAGE);
    change(&driver.resource, "Complete");
    step("upgrade", &mut audit);

    // The kubelet refuses this name at once, while a crash loop takes many seconds to show.
    let mut bad = driver.clone();
    set_image(&mut bad, "DaemonSet", "sample/INVALID:v1");
    change(&bad.resource, "RolledBack");
    step("rollback", &mut audit);

    rename_node_plugin(&mut driver, "ordered-renamed");
    change(&driver.resource, "Complete");
    step("rename", &mut audit);

    driver.spec()["extraManifests"] = json!([]);
    change(&driver.resource, "Complete");
    step("prune", &mut audit);

    world.kubectl(&format!("delete sd {name} --timeout=90s"));
    world.wait("pods -n ordered", |pods| list(&pods["items"]).is_empty());
    step("removal", &mut audit);

    record::assert_same("cluster/released/writes.txt", &story.join("\n"));
    record::assert_same("cluster/released/watches.txt", &watches);
}

impl Audit {
    fn from_now(world: &World) -> Self {
        let mut file = BufReader::new(File::open(world.cluster().dir().join("audit.log")).unwrap());
        file.seek(SeekFrom::End(0)).unwrap();
        Self { file, line: String::new(), watches: BTreeMap::new(), revisions: Vec::new() }
    }

    /// The writes since the last call, with a run of saves of the state as one.
    fn writes(&mut self) -> Vec<String> {
        let mut writes = Vec::new();
        // A line with no end is still being written, and the next call completes it.
        while self.file.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            let entry: Value = serde_json::from_str(&std::mem::take(&mut self.line)).unwrap_or_default();
            if entry["user"]["username"] == ACCOUNT {
                self.note_watch(&entry);
                writes.extend(self.write(&entry));
            }
        }
        // Deleting revisions ends a reconcile. Whether another then saves its progress depends on how fast pods stop.
        writes.dedup_by(|write, earlier| write == SAVE && (earlier == SAVE || earlier.starts_with(DELETE_REVISION)));
        // Revisions are deleted in the order of their ids, which are hashes.
        for run in
            writes.chunk_by_mut(|one, next| one.starts_with(DELETE_REVISION) && next.starts_with(DELETE_REVISION))
        {
            run.sort();
        }
        writes
    }

    /// The watches that were open at the last call of [`writes`](Self::writes).
    fn open_watches(&self) -> String {
        let mut watches: Vec<&str> = self.watches.values().map(String::as_str).collect();
        watches.sort_unstable();
        watches.join("\n") + "\n"
    }

    fn note_watch(&mut self, entry: &Value) {
        let id = text(&entry["auditID"]);
        if entry["verb"] == "watch" && entry["stage"] == "ResponseStarted" {
            let (path, query) = text(&entry["requestURI"]).split_once('?').unwrap();
            let selectors = query.split('&').filter(|parameter| parameter.contains("Selector="));
            let watch = [path].into_iter().chain(selectors).collect::<Vec<_>>().join(" ");
            self.watches.insert(id.into(), watch.replace("%2F", "/").replace("%3D", "=").replace("%2C", ","));
        } else {
            self.watches.remove(id);
        }
    }

    fn write(&mut self, entry: &Value) -> Option<String> {
        let (verb, object) = (text(&entry["verb"]), &entry["objectRef"]);
        let (resource, name) = (text(&object["resource"]), text(&object["name"]));
        let is_noise = ["get", "list", "watch"].contains(&verb)
            || ["events", "leases"].contains(&resource)
            || object["subresource"] == "status";
        // A conflict is a race with a controller of Kubernetes, and the write is sent again.
        let code = entry["responseStatus"]["code"].as_u64().unwrap_or_default();
        if is_noise || code == 409 {
            return None;
        }
        let name = match (resource, text(&object["namespace"]), name.rsplit_once('-')) {
            ("configmaps", "csikeeper", Some((_, "state"))) if verb != "delete" => return Some(SAVE.into()),
            ("configmaps", "csikeeper", Some((_, "state"))) => "csikeeper/STATE".to_owned(),
            ("configmaps", "csikeeper", Some((_, id))) => format!("csikeeper/REVISION-{}", self.number(id)),
            ("pods", namespace, Some((workload, _))) => format!("{namespace}/{workload}-*"),
            ("namespaces", ..) | (_, "", _) => name.to_owned(),
            (_, namespace, _) => format!("{namespace}/{name}"),
        };
        let mode = if text(&entry["requestURI"]).contains("dryRun") { "dry run: " } else { "" };
        let refusal = if code >= 400 { format!(" ({code})") } else { String::new() };
        Some(format!("{mode}{verb} {resource} {name}{refusal}"))
    }

    fn number(&mut self, revision: &str) -> usize {
        if revision != "observed" && !self.revisions.iter().any(|known| known == revision) {
            self.revisions.push(revision.into());
        }
        self.revisions.iter().position(|known| known == revision).map_or(0, |index| index + 1)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
