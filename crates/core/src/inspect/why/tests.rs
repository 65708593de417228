//! The rules, on a cluster that is made of values.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::*;
use crate::ObjectId;
use crate::model::kind::{self, Kind};
use crate::object::base64;
use crate::object::redact::Known;

const NOW: i64 = 3600;
const LOG: &str = "create pvc-data-uid failed\nmount disk-7 with hunter22 failed\nmount disk-8 done\n";
const KINDS: [&Kind; 20] = [
    &kind::NODE,
    &kind::CSI_NODE,
    &kind::CSI_DRIVER,
    &kind::CSI_STORAGE_CAPACITY,
    &kind::STORAGE_CLASS,
    &kind::CLUSTER_ROLE,
    &kind::CLUSTER_ROLE_BINDING,
    &kind::DAEMON_SET,
    &kind::DEPLOYMENT,
    &kind::STATEFUL_SET,
    &kind::POD,
    &kind::PERSISTENT_VOLUME,
    &kind::PERSISTENT_VOLUME_CLAIM,
    &kind::VOLUME_ATTACHMENT,
    &kind::VOLUME_SNAPSHOT,
    &kind::VOLUME_SNAPSHOT_CLASS,
    &kind::VOLUME_SNAPSHOT_CONTENT,
    &kind::EVENT,
    &kind::LEASE,
    &kind::RESOURCE_QUOTA,
];

/// The objects by `Kind namespace/name`.
struct Scene(Value);

struct Answer {
    report: Report,
    facts: Facts,
    requests: usize,
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn identify(text: &str) -> (&'static Kind, ObjectId) {
    let (word, name) = text.split_once(' ').unwrap();
    let kind = KINDS.into_iter().chain([&kind::SECRET]).find(|kind| kind.name == word).unwrap();
    let (namespace, name) = name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name));
    (kind, kind.id(namespace, name))
}

fn target(text: &str) -> Target {
    let (kind, id) = identify(text);
    Target::Object(kind, id)
}

impl Scene {
    fn with(changes: &[&str]) -> Self {
        static FILES: std::sync::LazyLock<[Value; 2]> = std::sync::LazyLock::new(|| {
            [include_str!("tests/cluster.yaml"), include_str!("tests/cases.yaml")].map(yaml)
        });
        let mut scene = Self(FILES[0].clone());
        for name in changes {
            scene.change(FILES[1]["changes"].get(name).unwrap());
        }
        scene
    }

    fn change(&mut self, patches: &Value) {
        json_patch::merge(&mut self.0, patches);
    }

    fn objects(&self) -> BTreeMap<ObjectId, Object> {
        let object = |(key, fields): (&String, &Value)| {
            let ((kind, id), start) = (identify(key), "1970-01-01T00:00:00Z");
            let metadata = json!({"name": id.name, "namespace": id.namespace, "uid": format!("{}-uid", id.name), "creationTimestamp": start});
            let mut json = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata});
            json_patch::merge(&mut json, &json!({"firstTimestamp": start, "lastTimestamp": "1970-01-01T00:59:00Z"}));
            json_patch::merge(&mut json, fields);
            (id, json.try_into().unwrap())
        };
        self.0.as_object().unwrap().iter().map(object).collect()
    }

    fn ask(&self, target: &Target) -> Answer {
        self.ask_as(target, |_| true)
    }

    /// A list gives all that it could, whatever its selectors.
    fn ask_as(&self, target: &Target, may: impl Fn(&Read) -> bool) -> Answer {
        let (objects, mut facts, mut reads, mut requests) = (self.objects(), Facts::default(), target.listings(), 0);
        facts.drops_other_pods = *target == Target::Cluster;
        loop {
            for read in reads {
                requests += 1;
                assert!(requests < 1000, "it keeps asking for {read:?}");
                let is_wanted = |id: &ObjectId| match &read {
                    Read::Object(_, wanted) => id == wanted,
                    Read::List(it) => it.kind.is_of(id) && (it.namespace.is_none() || it.namespace == id.namespace),
                    Read::Log(_) => false,
                };
                objects.iter().filter(|(id, _)| may(&read) && is_wanted(id)).for_each(|(_, it)| facts.add(it.clone()));
                if let Read::Log(log) = &read {
                    facts.add_log(log, LOG.into());
                }
                facts.answered(&read, (!may(&read)).then_some("forbidden"));
            }
            match Report::of(target, &facts, &Clock::new(NOW), PATIENCE) {
                Err(Pending::Reads(more)) => reads = more,
                outcome => return Answer { report: outcome.unwrap(), facts, requests },
            }
        }
    }
}

impl Answer {
    fn first(&self) -> String {
        self.report.problems.first().map(|it| format!("{} at {}", it.cause, it.object)).unwrap_or_default()
    }

    fn text(&self) -> String {
        let problem = |it: &Problem| format!("{}\n{}\n{}", it.message, it.remedy, it.evidence.join("\n"));
        self.report.problems.iter().map(problem).chain(self.report.notes.clone()).collect::<Vec<_>>().join("\n")
    }
}

/// Each case with its scene, what it asks about, and its other fields.
fn cases() -> Vec<(Scene, Target, Value)> {
    let case = |case: &Value| {
        let with: Vec<&str> = crate::object::items(&case["with"]).iter().filter_map(Value::as_str).collect();
        let (patches, own): (Map<_, _>, Map<_, _>) =
            case.as_object().unwrap().clone().into_iter().partition(|(key, _)| key.contains(' '));
        let mut scene = Scene::with(&with);
        scene.change(&patches.into());
        (scene, target(case["ask"].as_str().unwrap_or("Pod shop/db")), own.into())
    };
    yaml(include_str!("tests/cases.yaml"))["cases"].as_array().unwrap().iter().map(case).collect()
}

#[test]
fn each_case_has_its_cause_and_each_cause_has_a_case() {
    let (mut found, mut faults) = (BTreeSet::new(), Vec::new());
    for (scene, target, case) in cases() {
        let answer = scene.ask(&target);
        let words = case["says"].as_str().or(case["fine"].as_str()).unwrap_or_default();
        let is_silent = case["fine"] != "" || (answer.text().is_empty() && !answer.report.ruled_out.is_empty());
        if answer.first() != case["is"].as_str().unwrap_or_default() || !answer.text().contains(words) || !is_silent {
            faults.push(format!("{case}\ngave {}\n{}", answer.first(), answer.text()));
        }
        assert!(answer.requests <= 30 && answer.report.unread.is_empty(), "{case}: {} requests", answer.requests);
        found.extend(answer.report.problems.first().map(|problem| problem.cause));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert_eq!(found, Cause::all().collect());
}

#[test]
fn no_remedy_forces_anything_and_each_chain_has_one_broken_link() {
    for problem in cases().iter().flat_map(|(scene, target, _)| scene.ask(target).report.problems) {
        let forced = ["--force", "--grace-period", "finalizers", "delete volumeattachment"];
        assert!(!forced.iter().any(|words| problem.remedy.contains(words)), "{}", problem.remedy);
        let broken: Vec<_> = problem.chain.iter().filter(|link| link.state == LinkState::Broken).collect();
        assert!(broken.len() == 1 && broken[0].object == problem.object, "{problem:#?}");
        assert_eq!(problem.chain[0].object, problem.affects[0]);
    }
}

#[test]
fn the_whole_cluster_and_its_saved_facts_give_the_same_answers() {
    for (scene, target, case) in cases() {
        let (own, mut whole) = (scene.ask(&target), scene.ask(&Target::Cluster));
        let is_there = |problem: &Problem| {
            whole.report.problems.iter().any(|it| (it.cause, &it.object) == (problem.cause, &problem.object))
        };
        assert!(own.report.problems.iter().all(is_there), "{case}");
        for read in Target::listings_for_bundle() {
            let Read::List(listing) = &read else { continue };
            scene
                .objects()
                .into_iter()
                .filter(|(id, _)| listing.kind.is_of(id))
                .for_each(|(_, it)| whole.facts.add(it));
            whole.facts.answered(&read, None);
        }
        let saved = whole.facts.save(NOW, &Known::default(), true);
        assert!(!saved.contains("private-setting"));
        let (facts, time) = Facts::load(&saved).unwrap();
        let again = Report::of(&target, &facts, &Clock::new(time), PATIENCE);
        assert_eq!(again.as_ref().map(|report| json!(report)), Ok(json!(own.report)), "{case}");
    }
    assert_eq!(Facts::load("{}").err().unwrap(), "its line 1 is damaged");
}

#[test]
fn many_pods_behind_one_plugin_are_one_problem_and_cost_few_requests() {
    let mut scene = Scene::with(&["creating", "crashing plugin"]);
    scene.change(&json!({"StatefulSet shop/set": {"spec": {"replicas": 300}}, "CSIDriver disk.csi.io": {"spec": {"attachRequired": false}}}));
    for index in 0..300 {
        let [mut pod, mut claim, volume] =
            ["Pod shop/db", "PersistentVolumeClaim shop/data", "PersistentVolume pv"].map(|key| scene.0[key].clone());
        pod["metadata"]["ownerReferences"] = json!([{"kind": "StatefulSet", "name": "set", "controller": true}]);
        pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] = json!(format!("c{index}"));
        claim["spec"]["volumeName"] = json!(format!("v{index}"));
        scene.0[format!("Pod shop/set-{index}")] = pod;
        scene.0[format!("PersistentVolumeClaim shop/c{index}")] = claim;
        scene.0[format!("PersistentVolume v{index}")] = volume;
    }
    for (target, affected) in [(Target::Cluster, 301), (target("StatefulSet shop/set"), 300), (target("Node n1"), 301)]
    {
        let answer = scene.ask(&target);
        let problems: Vec<_> = answer.report.problems.iter().map(|it| (it.cause, it.affects.len())).collect();
        assert_eq!(problems, [(Cause::PluginNotReady, affected)]);
        assert!(answer.requests <= 30, "{target:?}: {}", answer.requests);
    }
}

#[test]
fn what_fields_prove_comes_before_what_is_said_or_suspected() {
    let mut scene = Scene::with(&["creating", "mount error", "restoring"]);
    scene.change(&json!({"PersistentVolumeClaim shop/a": {"spec": {"storageClassName": "fast"}}}));
    let causes: Vec<Cause> = scene.ask(&Target::Cluster).report.problems.iter().map(|problem| problem.cause).collect();
    assert_eq!(causes, [Cause::SourceNotFound, Cause::DriverError, Cause::Unexplained]);
}

#[test]
fn a_user_of_one_namespace_gets_what_can_be_told_from_there() {
    let is_in_shop = |read: &Read| match read {
        Read::Object(_, ObjectId { namespace, .. }) | Read::List(Listing { namespace, .. }) => {
            namespace.as_deref() == Some("shop")
        }
        Read::Log(_) => false,
    };
    let event = |uid: &str, reason: &str, message: &str| json!({"Event shop/e": {"involvedObject": {"uid": uid}, "reason": reason, "message": message}});
    let unregistered = r#"failed for volume "pv" : driver name d not found in the list of registered CSI drivers"#;
    let cases = [
        (&["creating", "mount error"][..], json!({}), "driver-error at Pod shop/db"),
        (
            &["creating", "held on n2"],
            event("db-uid", "FailedAttachVolume", r#"Multi-Attach error for volume "pv""#),
            "attached-elsewhere at Pod shop/old",
        ),
        (
            &["creating", "crashing plugin"],
            event("db-uid", "FailedMount", unregistered),
            "plugin-not-registered at Node n1",
        ),
        (
            &["unscheduled", "pending"],
            event("data-uid", "ProvisioningFailed", r#"storageclass.storage.k8s.io "fast" not found"#),
            "class-not-found at StorageClass fast",
        ),
        (&["creating", "n1 down"], json!({}), "unexplained at Pod shop/db"),
        (&["unscheduled", "pending", "late"], json!({}), ""),
    ];
    for (changes, patch, expected) in cases {
        let mut scene = Scene::with(changes);
        scene.change(&patch);
        for target in [target("Pod shop/db"), Target::Namespace("shop".into())] {
            let answer = scene.ask_as(&target, is_in_shop);
            assert_eq!(answer.first(), expected, "{changes:?}");
            assert!(
                answer.report.unread.iter().any(|it| ["nodes", "storageclasses"].contains(&&*it.resource)),
                "{changes:?}"
            );
        }
    }
}

#[test]
fn a_secrets_value_is_masked_and_without_the_secret_no_log_is_quoted() {
    let mut scene = Scene::with(&["creating", "mount error"]);
    scene.change(&json!({
        "Secret shop/key": {"data": {"word": base64::encode("hunter22")}},
        "PersistentVolume pv": {"spec": {"csi": {"nodeStageSecretRef": {"name": "key", "namespace": "shop"}}}},
        "Event shop/e": {"message": r#"failed for volume "pv" : rpc error: hunter22 is wrong, -o password=other"#},
    }));
    let answer = scene.ask(&target("Pod shop/db"));
    let expected = [
        r#"Event FailedMount: failed for volume "pv" : rpc error: <redacted> is wrong, -o password=<redacted>"#,
        "Log of plugin-1/driver: mount disk-7 with <redacted> failed",
    ];
    assert_eq!(answer.report.problems[0].evidence, expected);
    let saved = answer.facts.save(NOW, &Known::default(), true);
    assert!(!["hunter22", &base64::encode("hunter22"), "=other"].iter().any(|value| saved.contains(value)), "{saved}");
    scene.change(&json!({"Node n1": null, "PersistentVolume pv": {"spec": {"csi": {"controllerPublishSecretRef": {"name": "key", "namespace": "shop"}}}}}));
    let mut detaching = Scene(scene.0.clone());
    let status = json!({"detachError": {"message": "hunter22 is wrong"}});
    detaching.change(
        &json!({"VolumeAttachment va": {"metadata": {"deletionTimestamp": "1970-01-01T00:10:00Z"}, "status": status}}),
    );
    let gone = detaching.ask(&target("VolumeAttachment va"));
    assert_eq!(gone.report.problems[0].evidence, ["VolumeAttachment va: <redacted> is wrong"]);
    assert_eq!(Vec::from_iter(gone.facts.named_secrets()), [identify("Secret shop/key").1]);

    let blind =
        scene.ask_as(&target("Pod shop/db"), |read| !matches!(read, Read::Object(kind, _) if kind.name == "Secret"));
    assert_eq!(blind.report.problems[0].evidence.len(), 1);
}

#[test]
fn claims_that_are_each_others_sources_end_the_walk() {
    let mut scene = Scene::with(&[]);
    let clone = |of: &str| json!({"spec": {"storageClassName": "fast", "dataSource": {"kind": "PersistentVolumeClaim", "name": of}}});
    scene.change(&json!({"PersistentVolumeClaim shop/a": clone("b"), "PersistentVolumeClaim shop/b": clone("a")}));
    assert_eq!(
        scene.ask(&target("PersistentVolumeClaim shop/a")).first(),
        "source-not-found at PersistentVolumeClaim shop/a"
    );
}

#[test]
fn kinds_are_spelled_as_for_kubectl_and_a_name_stays_one_word_in_a_command() {
    let kinds = ["po", "Pods", "PVC", "sts", "statefulsets.apps", "deployment.v1.apps", "vs", "pod.apps", "svc"];
    let names = kinds.map(|word| Target::kind(word).map_or("", |kind| &kind.name));
    assert_eq!(
        names,
        ["Pod", "Pod", "PersistentVolumeClaim", "StatefulSet", "StatefulSet", "Deployment", "VolumeSnapshot", "", ""]
    );
    let command = problem::kubectl("create", &kind::SECRET.id(Some("a"), "it's; id"), "");
    assert_eq!(command, r"`kubectl create secret generic 'it'\''s; id' -n a`");
}
