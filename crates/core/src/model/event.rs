//! What is kept of the Warning events about workloads and their pods.

use serde_json::Value;

use crate::object::clock::seconds;
use crate::object::redact;

/// A Warning event that explains why a pod does not exist or does not start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WarningView {
    /// The UID of the object that it is about.
    pub subject: String,
    pub(crate) message: String,
}

/// A driver's refusal to mount a volume for a pod, as the kubelet reports it.
#[derive(Debug, PartialEq, Eq)]
pub struct MountFailure {
    /// As `namespace/name`.
    pub(crate) pod: String,
    /// The name of the PersistentVolume, or of an inline volume in the pod.
    pub volume: String,
    pub(crate) message: String,
    pub(crate) first: i64,
    pub(crate) last: i64,
}

impl MountFailure {
    /// `None` unless the driver has answered. While a plugin restarts, the kubelet fails mounts without asking it.
    pub fn of(event: &Value) -> Option<Self> {
        let (pod, message) = (&event["involvedObject"], event["message"].as_str()?);
        let is_answer = event["reason"] == "FailedMount"
            && message.contains("rpc error")
            && !message.contains("code = Unavailable");
        let first = seconds(&event["firstTimestamp"]).filter(|_| is_answer)?;
        Some(Self {
            pod: format!("{}/{}", pod["namespace"].as_str()?, pod["name"].as_str()?),
            volume: message.split_once("for volume \"")?.1.split('"').next()?.to_owned(),
            message: redact::text(message),
            first,
            last: seconds(&event["lastTimestamp"]).unwrap_or(first),
        })
    }

    /// The name of an inline volume means something only among the pods of one namespace.
    pub(crate) fn is_in_the_namespace_of(&self, pod: &str) -> bool {
        self.pod.split('/').next() == pod.split('/').next()
    }
}

impl WarningView {
    pub fn of(event: &Value) -> Option<Self> {
        let reason = event["reason"].as_str()?;
        matches!(reason, "FailedCreate" | "FailedMount" | "FailedCreatePodSandBox").then_some(())?;
        Some(Self {
            subject: event["involvedObject"]["uid"].as_str()?.to_owned(),
            message: format!("{reason}: {}", redact::text(&without_pod_name(event["message"].as_str()?))),
        })
    }
}

/// Whether a driver's error is its last word. `has_lasted` says whether it has been repeated for long enough.
pub(crate) fn is_final_error(message: &str, has_lasted: bool) -> bool {
    match message.rsplit_once("code = ").and_then(|(_, rest)| rest.split(' ').next()) {
        // With these a driver says that it is still at work, or the call did not reach it.
        None | Some("DeadlineExceeded" | "Aborted" | "Unavailable" | "Canceled") => false,
        Some("InvalidArgument") => true,
        Some(_) => has_lasted,
    }
}

/// The message without the pod's name. Each attempt to create a pod makes up a new one, which would change the status.
pub(super) fn without_pod_name(message: &str) -> String {
    message.split_once("is forbidden: ").map_or(message, |(_, cause)| cause).to_owned()
}
