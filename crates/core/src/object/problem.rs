//! What stands between a resource and Ready.

use std::fmt;

/// The `reason` of a condition. The order is by importance: `Ready=False` carries the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Reason {
    /// The stored state cannot be read.
    StoredState,
    /// The spec, or an object made from it, is not valid.
    InvalidSpec,
    /// A hook or a patch has failed.
    HookFailed,
    /// An object exists and is not ours.
    Conflict,
    /// The operator has no rights for a kind.
    Forbidden,
    /// A field that cannot change was changed.
    ImmutableField,
    /// A CRD update would drop a version in which objects are stored.
    StoredVersions,
    /// A certificate does not work, or one in use is about to expire.
    InvalidCertificate,
    /// A rollout failed, or an earlier revision is pinned, so the spec is not in effect.
    RolledBack,
    /// Mounts have died with a node plugin that was replaced, and the rollout has stopped.
    MountsBroken,
    /// A person or a failure has stopped a rollout.
    RolloutPaused,
    /// A removal would strand volumes, and is held.
    VolumesInUse,
    /// The API server failed a request, in a way that may pass.
    RequestFailed,
    /// The chart cannot be fetched or rendered.
    ChartUnavailable,
    /// Another program keeps changing an object back.
    Contested,
    /// Something that an object needs does not exist.
    MissingReference,
    /// Pods crash, cannot start or cannot be created.
    PodsFailing,
    /// Pods fit on no node.
    Unschedulable,
    /// The node plugin runs on no node.
    NoNodes,
    /// A controller that the driver needs is to have no pod.
    NoController,
    /// A sidecar's ServiceAccount lacks a right that it cannot work without.
    MissingRights,
    /// Pods hold the tokens of a ServiceAccount that was deleted.
    InvalidToken,
    /// A node on which pods have mounted volumes is not Ready.
    NodeDown,
    /// The node plugin runs, and the kubelet has not registered the driver.
    NotRegistered,
    /// A trial with a real volume has failed, or cannot be made.
    ProbeFailed,
    /// A pod that uses the driver cannot be evicted, so its node is not updated.
    EvictionBlocked,
    /// A change is on its way.
    Deploying,
    /// Only nodes on which the driver is in use are left to update. This does not count against Ready.
    WaitingForIdleNodes,
    /// A rollout waits for one of its windows to open. This does not count against Ready.
    WaitingForWindow,
    /// The generated CA is being replaced. This does not count against Ready.
    RotatingCA,
    /// A user's certificate expires soon. This does not count against Ready.
    CertificateExpiring,
    /// Helm still lists adopted objects as a release's. This does not count against Ready.
    HelmRelease,
    /// A taint keeps the node plugin or the operator off a node. This does not count against Ready.
    NodeTainted,
    /// A chart is not applied quite as Helm would apply it. This does not count against Ready.
    ChartDiffers,
    /// The objects are being deleted.
    Removing,
    /// The objects have been deleted.
    Removed,
    /// The operator leaves the resource alone.
    Unmanaged,
    /// Nothing is wrong.
    AsExpected,
}

/// A reason, and a message that names the object, the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    reason: Reason,
    message: String,
}

impl Reason {
    /// Whether only a person can fix it, so that waiting is of no use.
    pub(crate) fn needs_person(self) -> bool {
        self < Self::RequestFailed
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Problem {
    /// A problem. The message goes into status, events and logs, so it must hold no secret value.
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Self { reason, message: one_line(&without_credentials(message.as_ref())) }
    }

    /// A problem with the reason `InvalidSpec`.
    pub fn invalid(message: impl AsRef<str>) -> Self {
        Self::new(Reason::InvalidSpec, message)
    }

    /// The condition's reason.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The condition's message.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// Masks the user and password of each URL. A proxy's URL is in pod templates, which the API server may quote.
pub(crate) fn without_credentials(text: &str) -> String {
    super::redact::urls(text, "***")
}

/// The API server quotes whole objects in some errors, with the cause at the end, so the middle is what gets cut.
fn one_line(message: &str) -> String {
    const KEEP: usize = 500;
    let text = message.replace(char::is_control, " ");
    if text.chars().count() <= 2 * KEEP {
        return text;
    }
    let text: Vec<char> = text.chars().collect();
    text[..KEEP].iter().chain(&[' ', '…', ' ']).chain(&text[text.len() - KEEP..]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_bounded_line_that_keeps_both_ends() {
        let problem = Problem::invalid(format!("start\n\u{1b}[2J{}end", "é".repeat(5000)));
        assert!(problem.message().starts_with("start  [2J") && problem.message().ends_with("éend"));
        assert_eq!(problem.message().chars().count(), 1003);
    }
}
