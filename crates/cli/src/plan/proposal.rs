//! What a plan is made of: the objects in the file, and the operator that would act on them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csikeeper_core::api::{SnapshotStack, StorageConfig, StorageDriver};
use csikeeper_core::manifest::Document;
use csikeeper_core::model::wave::Wave;
use csikeeper_core::object::defines;
use csikeeper_core::{Object, Problem, decode_strictly};
use csikeeper_pmem::PmemCsiDeployment;
use csikeeper_runtime::inspect::plan::Proposal;

use crate::installed::Installed;
use crate::{input, install, kinds, pmem};

pub(super) fn read(path: &Path, documents: Vec<Document>) -> Result<Proposal> {
    let (mut proposal, mut origins) = (Proposal::default(), BTreeMap::new());
    for Document { origin, object, .. } in documents {
        let id = object.id();
        if let Some(first) = origins.insert(id.clone(), origin.to_string()) {
            bail!("{origin}: {id} is also at {first}; keep one of the two");
        }
        match check(&object) {
            Some(checked) => {
                checked.with_context(|| format!("{origin}: {id}"))?;
                proposal.resources.push(object);
            }
            None if id.group == "csikeeper.io" => {
                bail!("{origin}: {id}: there is no such kind; it can be StorageDriver, SnapshotStack or StorageConfig")
            }
            None => proposal.companions.push(object),
        }
    }
    let is_vendors = proposal.companions.iter().any(|object| object.group() == "apps" || object.kind() == "CSIDriver");
    ensure!(
        !(proposal.resources.is_empty() && (is_vendors || proposal.companions.is_empty())),
        "{} holds no StorageDriver, SnapshotStack or StorageConfig; `csikeeper import` makes a StorageDriver from a vendor's \
         manifests",
        input::shown(path)
    );
    proposal.companions.sort_by_key(Wave::of);
    // A driver's snapshot classes need the stack's CRDs.
    proposal.resources.sort_by_key(|resource| resource.kind() != "SnapshotStack");
    Ok(proposal)
}

/// Decodes a resource strictly, or returns `None` for a kind that the operator does not serve. While the cluster has no
/// CRD to validate against, nothing else finds a misspelt field.
fn check(object: &Object) -> Option<Result<(), Problem>> {
    Some(match (object.group(), object.kind()) {
        ("csikeeper.io", "StorageDriver") => decode_strictly::<StorageDriver>(object).map(drop),
        ("csikeeper.io", "SnapshotStack") => decode_strictly::<SnapshotStack>(object).map(drop),
        ("csikeeper.io", "StorageConfig") if object.json()["spec"].is_null() => Ok(()),
        ("csikeeper.io", "StorageConfig") => decode_strictly::<StorageConfig>(object).map(drop),
        _ if pmem::is_deployment(object) => decode_strictly::<PmemCsiDeployment>(object).map(drop),
        _ => return None,
    })
}

/// Only a vendor's own program can render its kind, and a plan without it would say that nothing changes.
pub(super) fn refuse_vendors_resources(proposal: &Proposal, definitions: &[Object]) -> Result<()> {
    for object in &proposal.companions {
        if let Some(operator) = definitions.iter().find(|crd| defines(crd, object)).map(kinds::operator_of) {
            bail!("{} is rendered by {operator}, so only that program can plan it; see its manual", object.id());
        }
    }
    Ok(())
}

/// Adds what `install` would create, and the user that the operator runs as.
pub(super) fn add_installation(proposal: &mut Proposal, installed: &Installed) -> Result<()> {
    let objects = install::objects(&installed.namespace, None)?;
    proposal.foundations.extend(objects.into_iter().filter(|object| object.kind() == "Namespace"));
    proposal.foundations.extend(install::served()?);
    proposal.operator_user = installed.user();
    Ok(())
}
