//! The Secrets that hold the certificates of `spec.tls`. What goes into them is decided by `csikeeper-pki`.
//!
//! They are in the inventory and in no revision, because certificates are never rolled back.

mod basis;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use csikeeper_pki::SecretData;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

pub use self::basis::Basis;
use super::status::Part;
use super::{Decision, PatchPurpose, Precondition, ReconcileFacts, Request, Step, Write};
use crate::api::TlsSpec;
use crate::model::content::TlsSecret;
use crate::model::ownership::Ownership;
use crate::render::tls;
use crate::state::State;
use crate::{Object, ObjectId, Problem, Reason};

/// The Secrets of the last valid spec: one for each identity, and then the CA's.
pub fn secrets(request: &Request, state: &State) -> Vec<ObjectId> {
    state.tls.as_ref().map(|spec| secrets_of(request, state, spec)).unwrap_or_default()
}

/// The Secret that holds the CA's key. Like all stored state, it is in the operator's namespace.
pub fn authority(request: &Request) -> ObjectId {
    ObjectId::new("", "Secret", Some(&request.operator_namespace), &format!("{}-ca", request.owner.storage_name()))
}

/// Why the Secrets that the spec adds cannot be ours. Such a spec is not accepted, so that no pod mounts a stranger's
/// Secret and the other certificates go on being renewed.
pub(super) fn conflicts(request: &Request, state: &State, facts: &ReconcileFacts) -> Step<Vec<Problem>> {
    let Some(spec) = &request.settings.tls else { return Ok(Vec::new()) };
    let (wanted, known, authority) = (secrets_of(request, state, spec), secrets(request, state), authority(request));
    if wanted.iter().filter(|id| **id == authority).count() > 1 {
        return Ok(vec![Problem::invalid(format!(
            "{}: {authority} holds the CA's key; choose another secretName",
            request.conventions.field("tls")
        ))]);
    }
    let mut problems = Vec::new();
    for id in wanted.iter().filter(|id| !known.contains(id)) {
        if let Some(secret) = facts.tls_secret(id)? {
            problems.extend(conflict(request, state, secret, facts)?);
        }
    }
    Ok(problems)
}

/// Forgets each Secret of ours that has become a `fromSecret`. It is the user's from now on, and must not be pruned.
pub fn release_sources(state: &mut State, spec: &TlsSpec) -> Decision {
    for source in spec.identities.iter().filter_map(|identity| identity.from_secret.as_ref()) {
        state.forget(&secret(state, &source.name));
    }
    Decision::new(())
}

/// Puts a Secret that exists into the inventory, and gives it our marks if it lacks them.
pub fn claim(
    request: &Request,
    state: &mut State,
    id: &ObjectId,
    facts: &ReconcileFacts,
) -> Step<Decision<Result<(), Problem>>> {
    let Some(secret) = facts.tls_secret(id)? else { return Ok(Decision::new(Ok(()))) };
    if let Some(problem) = conflict(request, state, secret, facts)? {
        return Ok(Decision::new(Err(problem)));
    }
    state.list("v1", id).uid = secret.head.uid().map(Into::into);
    let mut marked = secret.head.clone();
    request.owner.mark(&mut marked);
    Ok(if marked == secret.head {
        Decision::new(Ok(()))
    } else {
        write(request, state, id, Some(secret), &secret.data, &[])
    })
}

/// Writes a Secret, unless it has changed since `old` was read. `neighbours` are the objects that will be beside it.
///
/// The Secret is saved in the inventory first, so that a crash cannot leak it.
pub fn write(
    request: &Request,
    state: &mut State,
    id: &ObjectId,
    old: Option<&TlsSecret>,
    data: &SecretData,
    neighbours: &[Object],
) -> Decision<Result<(), Problem>> {
    state.list("v1", id);
    let is_authority = *id == authority(request);
    let data: BTreeMap<_, _> = BTreeMap::from(data.clone()).into_iter().map(|(k, v)| (k, ByteString(v))).collect();
    // A Secret's type cannot change, so an adopted one keeps its own.
    let usual = if is_authority { "Opaque" } else { "kubernetes.io/tls" };
    let type_ = old.and_then(|old| old.head.text("/type")).unwrap_or(usual);
    let metadata = json!({"name": id.name, "namespace": id.namespace});
    let body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": type_, "data": data});
    let mut body = match Object::try_from(body) {
        Ok(body) => body,
        Err(error) => return Decision::new(Err(Problem::invalid(format!("{id}: {error}")))).saved(),
    };
    request.owner.mark(&mut body);

    let present = old.filter(|_| is_authority).map(|old| BTreeMap::from(old.data.clone())).unwrap_or_default();
    let dropped: Vec<&String> = present.keys().filter(|key| !data.contains_key(*key)).collect();
    let write = match old.map(|old| &old.head) {
        None => Write::create(body, neighbours),
        Some(live) if dropped.is_empty() => {
            Write::Update { body, live: live.clone(), precondition: Precondition::SameVersion }
        }
        // An apply leaves a key that another manager shares, as after a restore, and a rotation could then never end.
        Some(live) => {
            let mut patch = Value::from(body);
            patch["metadata"]["resourceVersion"] = live.resource_version().into();
            for key in dropped {
                patch["data"][key] = Value::Null;
            }
            Write::patch(live, patch, PatchPurpose::DropKeys)
        }
    };
    Decision::new(Ok(())).saved().writing([write])
}

/// Whether the certificates' part shows a write that the server has failed, and that may go through at the next try.
pub fn is_unwritten(part: &Part) -> bool {
    part.faults.iter().any(|fault| matches!(fault.reason(), Reason::RequestFailed | Reason::Forbidden))
}

/// The trust bundle that a webhook configuration asks for, once there is one.
pub(super) fn bundle_for<'a>(state: &State, object: &Object, facts: &'a ReconcileFacts) -> Step<Option<&'a [u8]>> {
    let mut identities = state.tls.iter().flat_map(|spec| &spec.identities);
    let Some(identity) = identities.find(|identity| tls::wanted_bundle(object) == Some(&identity.name)) else {
        return Ok(None);
    };
    Ok(facts.tls_secret(&secret(state, &identity.secret_name))?.and_then(|secret| secret.data.get("ca.crt")))
}

/// Why an existing Secret is neither ours nor to be adopted.
fn conflict(request: &Request, state: &State, secret: &TlsSecret, facts: &ReconcileFacts) -> Step<Option<Problem>> {
    let ownership = request.owner.claim(&secret.head, state.uid(&secret.head.id()));
    let owner_exists = match &ownership {
        Ownership::Ours => return Ok(None),
        Ownership::Other(owner) => facts.owner_exists(owner)?,
        Ownership::Unmarked => false,
    };
    Ok((owner_exists || !request.settings.adopt)
        .then(|| ownership.conflict(&secret.head, owner_exists, request.conventions.settings_in_spec)))
}

fn secrets_of(request: &Request, state: &State, spec: &TlsSpec) -> Vec<ObjectId> {
    let identities = spec.identities.iter().map(|identity| secret(state, &identity.secret_name));
    identities.chain([authority(request)]).collect()
}

fn secret(state: &State, name: &str) -> ObjectId {
    ObjectId::new("", "Secret", state.namespace.as_deref(), name)
}
