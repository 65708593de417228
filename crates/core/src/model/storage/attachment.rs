//! What a VolumeAttachment is waiting for.

use crate::Object;
use crate::object::clock::seconds;

/// An attach or a detach that is under way.
pub(crate) struct AttachmentStep<'a> {
    pub(crate) is_detaching: bool,
    pub(crate) since: i64,
    /// The attacher's last error for this step.
    pub(crate) error: Option<&'a str>,
}

impl<'a> AttachmentStep<'a> {
    /// `None` if the volume is attached, and is to stay so.
    pub(crate) fn of(attachment: &'a Object) -> Option<Self> {
        let (metadata, status) = (&attachment.json()["metadata"], &attachment.json()["status"]);
        let (is_detaching, since, error) = match seconds(&metadata["deletionTimestamp"]) {
            Some(since) => (true, since, &status["detachError"]),
            None if status["attached"] == true => return None,
            None => (false, seconds(&metadata["creationTimestamp"])?, &status["attachError"]),
        };
        Some(Self { is_detaching, since, error: error["message"].as_str() })
    }

    /// What comes before the node's name.
    pub(crate) fn words(&self) -> &'static str {
        if self.is_detaching { "detaching from" } else { "attaching to" }
    }
}
