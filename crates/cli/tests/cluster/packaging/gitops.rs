//! The health checks for Argo CD and Flux, run on statuses that the operator wrote.
//!
//! Argo CD's script runs in a Lua interpreter. Flux's expressions run in the API server, which has the same CEL
//! library.

use std::fs;

use csikeeper_testkit::{cargo, command, tools};
use serde_json::{Value, json};

use crate::driver::{Driver, definition};
use crate::world::{World, assert_says, condition, list, until};

/// `driver` is Ready, and the CRD of PmemCSIDeployment is installed.
pub(super) fn follow_the_life_of(world: &World, driver: &Driver) {
    let judges = Judges::new(world);
    let object = format!("sd {}", driver.name);
    let change = |spec: Value, reason: &str| {
        world.patch(&object, &json!({"spec": spec}));
        world.reason(&driver.name, reason);
        world.get(&object)
    };
    assert_eq!(judges.both(&world.get(&object)), ["Healthy", "Current"]);

    let broken = json!([{"target": {"kind": "Nothing"}, "patch": "$patch: delete"}]);
    let failed = change(json!({"patches": broken}), "HookFailed");
    assert_eq!(judges.both(&failed), ["Degraded", "Failed"]);
    assert_eq!(judges.argo(&failed).1, condition(&failed["status"], "Ready")["message"]);
    // A dry run shows what the tools see between a change and the operator's answer.
    let mend = format!(r#"patch {object} --type=merge -p {{"spec":{{"patches":null}}}} --dry-run=server -o json"#);
    assert_eq!(judges.both(&serde_json::from_str(&world.kubectl(&mend)).unwrap()), ["Progressing", "InProgress"]);

    let unmanaged = change(json!({"patches": null, "managementState": "Unmanaged"}), "Unmanaged");
    assert_eq!(judges.both(&unmanaged), ["Suspended", "Current"]);
    assert_eq!(judges.both(&change(json!({"managementState": "Removed"}), "Removed")), ["Healthy", "Current"]);

    let reported = |resource: &Value, holds: &dyn Fn(&Value) -> bool| {
        world.apply(resource);
        world.wait(&format!("{} cluster", resource["kind"].as_str().unwrap()), |live| {
            live["status"]["observedGeneration"] == live["metadata"]["generation"] && holds(&live["status"])
        })
    };
    let ready = |is: &'static str| move |status: &Value| condition(status, "Ready")["status"] == is;

    let config = |spec| resource("csikeeper.io/v1alpha1", "StorageConfig", spec);
    assert_eq!(judges.argo(&reported(&config(json!({})), &ready("True"))).0, "Healthy");
    let pmem = |spec| resource("pmem-csi.intel.com/v1beta1", "PmemCSIDeployment", spec);
    let waiting = reported(&pmem(json!({"image": "sample/busybox:v1"})), &|status| status["phase"] == "Running");
    assert_eq!(judges.argo(&waiting).0, "Progressing");
    let refused = reported(&pmem(json!({"labels": {"not a label": ""}})), &|status| status["phase"] == "Failed");
    assert_eq!(judges.argo(&refused).0, "Degraded");

    // Its controller never works, which counts as Degraded only after two minutes.
    let stack =
        resource("csikeeper.io/v1alpha1", "SnapshotStack", json!({"controller": {"image": "sample/busybox:v1"}}));
    let new = world.pipe("create --dry-run=server -o json -f -", &stack.to_string());
    assert_eq!(judges.both(&serde_json::from_str(&new).unwrap()), ["Progressing", "InProgress"]);
    assert_eq!(judges.both(&reported(&stack, &ready("False"))), ["Progressing", "InProgress"]);

    let unreadable = reported(&config(json!({"trustedCA": {"name": "absent"}})), &ready("False"));
    let (health, message) = judges.argo(&unreadable);
    assert_eq!(health, "Degraded");
    assert_says(&message, &["absent"]);
}

struct Judges<'a> {
    world: &'a World,
    scripts: Value,
}

impl<'a> Judges<'a> {
    fn new(world: &'a World) -> Self {
        let folder = cargo::workspace().join("deploy/gitops");
        world.kubectl("create configmap argocd-cm");
        world.kubectl(&format!("patch configmap argocd-cm --patch-file {}", folder.join("argocd-cm.yaml").display()));

        // A policy that refuses every Case, with Flux's verdict on the resource in it as the message.
        let flux: Value = serde_saphyr::from_str(&fs::read_to_string(folder.join("flux.yaml")).unwrap()).unwrap();
        let verdict = |check: &Value| {
            let [failed, current] = ["failed", "current"]
                .map(|name| format!("[object.spec.status].all(status, {})", check[name].as_str().unwrap()));
            let unseen = "object.spec.status.observedGeneration != object.spec.metadata.generation";
            let other =
                format!("object.spec.kind != {} || object.spec.apiVersion != {}", check["kind"], check["apiVersion"]);
            let verdict =
                format!("{unseen} ? 'InProgress' : {failed} ? 'Failed' : {current} ? 'Current' : 'InProgress'");
            json!({"expression": other, "messageExpression": format!("'Flux says ' + ({verdict})")})
        };
        let rule = json!({"apiGroups": ["flux.test"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["cases"]});
        let validations: Value = list(&flux["spec"]["healthCheckExprs"]).iter().map(verdict).collect();
        let admission = |kind, spec| resource("admissionregistration.k8s.io/v1", kind, spec);
        world.apply(&definition("flux.test", "Case", "cases"));
        let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations});
        world.apply(&admission("ValidatingAdmissionPolicy", policy));
        let binding = json!({"policyName": "cluster", "validationActions": ["Deny"]});
        world.apply(&admission("ValidatingAdmissionPolicyBinding", binding));

        Self { world, scripts: world.get("configmap argocd-cm")["data"].take() }
    }

    #[track_caller]
    fn both(&self, resource: &Value) -> [String; 2] {
        [self.argo(resource).0, self.flux(resource)]
    }

    /// The health and its message.
    #[track_caller]
    fn argo(&self, resource: &Value) -> (String, String) {
        let group = resource["apiVersion"].as_str().unwrap().split('/').next().unwrap();
        let key = format!("resource.customizations.health.{group}_{}", resource["kind"].as_str().unwrap());
        // Argo CD gives a script only the base and table libraries.
        let program = format!(
            "local write = io.write\nstring, math, io, getmetatable('').__index = nil\nobj = {}\n\
             local health = (function()\n{}\nend)()\nwrite(health.status, ' ', health.message)",
            lua(resource),
            self.scripts[key].as_str().unwrap()
        );
        let said = command::pipe(tools::lua().unwrap().arg("-"), &program).unwrap();
        said.split_once(' ').map(|(health, message)| (health.into(), message.into())).unwrap()
    }

    #[track_caller]
    fn flux(&self, resource: &Value) -> String {
        let case = json!({"apiVersion": "flux.test/v1", "kind": "Case", "metadata": {"name": "a"}, "spec": resource});
        let ask =
            || self.world.try_kubectl("create --dry-run=server -f -", &case.to_string()).err().unwrap_or_default();
        until(ask, |answer| answer.contains("Flux says ")).rsplit(' ').next().unwrap().into()
    }
}

fn resource(api_version: &str, kind: &str, spec: Value) -> Value {
    let mut resource = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "cluster"}});
    resource["spec"] = spec;
    resource
}

fn lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("[========[{text}]========]"),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(map) => {
            table(map.iter().map(|(key, it)| format!("[ {}]={}", lua(&json!(key)), lua(it))).collect())
        }
        other => other.to_string(),
    }
}
