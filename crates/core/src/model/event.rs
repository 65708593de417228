//! What is kept of the Warning events about workloads and their pods.

use serde_json::Value;

/// A Warning event that explains why a pod does not exist or does not start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WarningView {
    /// The UID of the object that it is about.
    pub subject: String,
    pub(crate) message: String,
}

impl WarningView {
    pub fn of(event: &Value) -> Option<Self> {
        let reason = event["reason"].as_str()?;
        matches!(reason, "FailedCreate" | "FailedMount" | "FailedCreatePodSandBox").then_some(())?;
        Some(Self {
            subject: event["involvedObject"]["uid"].as_str()?.to_owned(),
            message: format!("{reason}: {}", without_pod_name(event["message"].as_str()?)),
        })
    }
}

/// The message without the pod's name. Each attempt to create a pod makes up a new one, which would change the status.
pub(super) fn without_pod_name(message: &str) -> String {
    message.split_once("is forbidden: ").map_or(message, |(_, cause)| cause).to_owned()
}
