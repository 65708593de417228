//! `pod-security`: pods that the level which their namespace enforces would refuse.

use serde_json::Value;

use super::{Check, CheckInput, Finding, Severity};
use crate::model::kind;
use crate::model::live_workload::WorkloadView;
use crate::model::workload;
use crate::object::items;
use crate::object::keys::ENFORCED_LEVEL;

const BASELINE_CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
const SELINUX_TYPES: &[&str] = &["", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"];
const RESTRICTED_VOLUMES: &[&str] = &[
    "name",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
    "hostPath",
];

pub(super) fn check(input: &CheckInput) -> Vec<Finding> {
    let finding = |workload: &&crate::Object| {
        let (namespace, template) = (workload.namespace()?, workload.pod_template()?);
        let level = input.facts.get(&kind::NAMESPACE.id(None, namespace))?.label(ENFORCED_LEVEL)?;
        let broken = violations(template, level);
        if broken.is_empty() {
            return None;
        }
        // Pod Security leaves running pods alone, and refuses only new ones.
        let view = WorkloadView::of(workload.json()).filter(|_| input.is_live);
        let all_run = view.is_some_and(|view| view.observed && view.ready >= view.desired);
        let pods = if all_run { "any new pod" } else { "its pods" };
        let message =
            format!("the namespace enforces the level {level}, which refuses {pods} for {}", broken.join(", "));
        let remedy = format!("kubectl label --overwrite namespace {namespace} {ENFORCED_LEVEL}=privileged");
        Some(Finding::new(Severity::error_if(!all_run), Check::PodSecurity, workload.id(), message, remedy))
    };
    input.workloads.iter().filter_map(finding).collect()
}

fn violations(template: &Value, level: &str) -> Vec<&'static str> {
    let rules = match level {
        "baseline" => baseline(template).to_vec(),
        "restricted" => [&baseline(template)[..], &restricted(template)].concat(),
        _ => Vec::new(),
    };
    rules.into_iter().filter(|(_, broken)| *broken).map(|(rule, _)| rule).collect()
}

fn baseline(template: &Value) -> [(&'static str, bool); 12] {
    let pod = &template["spec"];
    let any = |holds: &dyn Fn(&Value) -> bool| contexts(template).chain([&pod["securityContext"]]).any(holds);
    let ports = || workload::containers(template).flat_map(|container| items(&container["ports"]));
    let custom_selinux = |context: &Value| {
        let field = |name: &str| context["seLinuxOptions"][name].as_str().unwrap_or_default();
        !(SELINUX_TYPES.contains(&field("type")) && field("user").is_empty() && field("role").is_empty())
    };
    // The rule about this came with Kubernetes 1.34.
    let names_a_host = |container: &Value| {
        let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|probe| &container[probe]);
        let mut handlers = probes.into_iter().chain(["postStart", "preStop"].map(|hook| &container["lifecycle"][hook]));
        handlers.any(|it| {
            ["httpGet", "tcpSocket"].iter().any(|kind| it[kind]["host"].as_str().is_some_and(|host| !host.is_empty()))
        })
    };
    [
        ("hostNetwork", pod["hostNetwork"] == true),
        ("hostPID or hostIPC", pod["hostPID"] == true || pod["hostIPC"] == true),
        ("hostPath volumes", items(&pod["volumes"]).iter().any(|volume| volume["hostPath"].is_object())),
        ("hostPort", ports().any(|port| port["hostPort"].as_i64() > Some(0))),
        ("a host in a probe or hook, from Kubernetes 1.34", workload::containers(template).any(names_a_host)),
        ("privileged", any(&|context| context["privileged"] == true)),
        ("hostProcess", any(&|context| context["windowsOptions"]["hostProcess"] == true)),
        ("added capabilities", any(&|context| adds_beyond(context, BASELINE_CAPABILITIES))),
        ("seLinuxOptions", any(&custom_selinux)),
        ("procMount", pod["hostUsers"] != false && any(&|context| context["procMount"] == "Unmasked")),
        ("unconfined seccomp", any(&|context| context["seccompProfile"]["type"] == "Unconfined")),
        ("unconfined AppArmor", any(&|context| context["appArmorProfile"]["type"] == "Unconfined")),
    ]
}

fn restricted(template: &Value) -> [(&'static str, bool); 5] {
    let (pod, shared) = (&template["spec"], &template["spec"]["securityContext"]);
    let any = |holds: &dyn Fn(&Value) -> bool| contexts(template).any(holds);
    let is_linux = pod["os"]["name"] != "windows";
    let mut sources = items(&pod["volumes"]).iter().filter_map(Value::as_object).flat_map(|volume| volume.keys());
    let may_be_root = |context: &Value| {
        let fields = [&context["runAsNonRoot"], &shared["runAsNonRoot"]];
        fields.iter().any(|field| **field == false)
            || fields.iter().all(|field| field.is_null())
            || context["runAsUser"] == 0
            || shared["runAsUser"] == 0
    };
    let keeps_capabilities = |context: &Value| {
        !items(&context["capabilities"]["drop"]).iter().any(|name| name == "ALL")
            || adds_beyond(context, &["NET_BIND_SERVICE"])
    };
    [
        ("its volume types", sources.any(|source| !RESTRICTED_VOLUMES.contains(&source.as_str()))),
        ("running as root", pod["hostUsers"] != false && any(&may_be_root)),
        ("allowPrivilegeEscalation", is_linux && any(&|context| context["allowPrivilegeEscalation"] != false)),
        ("not dropping all capabilities", is_linux && any(&keeps_capabilities)),
        (
            "no seccompProfile",
            is_linux && shared["seccompProfile"].is_null() && any(&|c| c["seccompProfile"].is_null()),
        ),
    ]
}

fn contexts(template: &Value) -> impl Iterator<Item = &Value> {
    workload::containers(template).map(|container| &container["securityContext"])
}

fn adds_beyond(context: &Value, allowed: &[&str]) -> bool {
    items(&context["capabilities"]["add"]).iter().filter_map(Value::as_str).any(|name| !allowed.contains(&name))
}
