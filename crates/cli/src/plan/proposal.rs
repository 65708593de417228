//! What a plan is made of: the objects in the file, and the operator that would act on them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csikeeper_core::api::{SnapshotStack, StorageConfig, StorageDriver};
use csikeeper_core::manifest::Document;
use csikeeper_core::model::wave::Wave;
use csikeeper_core::{Object, Problem, decode_strictly};
use csikeeper_pmem::PmemCsiDeployment;
use csikeeper_runtime::inspect::plan::Proposal;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use kube::{Api, Client};

use crate::cluster::request;
use crate::{NAME, input, install, pmem};

/// The operator, as far as it is installed.
pub(super) struct Installed {
    pub(super) namespace: String,
    pod: Option<PodSpec>,
}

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
        "{} holds no StorageDriver, SnapshotStack or StorageConfig; `csikeeper import` makes the first from a vendor's \
         manifests",
        input::shown(path)
    );
    proposal.companions.sort_by_key(Wave::of);
    // A driver's snapshot classes need the stack's CRDs.
    proposal.resources.sort_by_key(|resource| resource.kind() != "SnapshotStack");
    Ok(proposal)
}

/// `None` for a kind that the operator does not serve. With no CRD in the cluster, only this finds a misspelt field.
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

impl Installed {
    pub(super) async fn find(client: &Client, namespace: Option<String>) -> Result<Self> {
        let namespace = match namespace {
            Some(namespace) => namespace,
            None => install::installed_in(client).await?.unwrap_or_else(|| NAME.to_owned()),
        };
        let deployment = request(Api::<Deployment>::namespaced(client.clone(), &namespace).get_opt(NAME)).await?;
        Ok(Self { namespace, pod: deployment.and_then(|deployment| deployment.spec?.template.spec) })
    }

    pub(super) fn image(&self) -> Option<String> {
        self.container()?.image.clone()
    }

    /// The arguments of its `run`.
    pub(super) fn flags(&self) -> Vec<String> {
        self.container().and_then(|container| container.args.clone()).unwrap_or_default()
    }

    /// Adds what `install` would create, and the account that it runs as.
    pub(super) fn complete(&self, proposal: &mut Proposal) -> Result<()> {
        let objects = install::objects(&self.namespace, None)?;
        proposal.foundations.extend(objects.into_iter().filter(|object| object.kind() == "Namespace"));
        proposal.foundations.extend(install::served()?);
        let account = self.pod.as_ref().and_then(|pod| pod.service_account_name.as_ref());
        proposal.operator_user = account.map(|account| format!("system:serviceaccount:{}:{account}", self.namespace));
        Ok(())
    }

    fn container(&self) -> Option<&Container> {
        self.pod.as_ref()?.containers.iter().find(|container| container.name == NAME)
    }
}
