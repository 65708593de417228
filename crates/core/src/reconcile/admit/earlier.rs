//! Revisions as an earlier release of the operator rendered them.

use serde_json::json;

use crate::Object;
use crate::state::Revision;

/// Whether `stored` is what the same spec gave before a generated provisioner could always read VolumeAttachments.
pub(super) fn is_form_of(stored: &Revision, rendered: &Revision) -> bool {
    let added =
        json!({"apiGroups": ["storage.k8s.io"], "resources": ["volumeattachments"], "verbs": ["get", "list", "watch"]});
    let without = |object: &Object| {
        let mut object = object.clone();
        let is_generated = object.label("csikeeper.io/role").is_some();
        if let Some(rules) = object.json_mut().get_mut("rules").and_then(|rules| rules.as_array_mut()) {
            rules.retain(|rule| !is_generated || *rule != added);
        }
        object
    };
    rendered.objects.iter().map(without).eq(stored.objects.iter().cloned())
}
