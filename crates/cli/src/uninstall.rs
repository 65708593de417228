//! `csikeeper uninstall`: removes the operator, and nothing that a driver depends on.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use csikeeper_core::Object;
use csikeeper_core::object::keys::OWNER_KEY;
use csikeeper_core::reconcile::apply::strategy;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, TypeMeta};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::cluster::{self, api_of, request};
use crate::install::{self, MANAGER};
use crate::output::{self, note};
use crate::{NAME, pmem};

const STOP_TIMEOUT: Duration = Duration::from_secs(45);

/// Remove the operator and leave every driver running
///
/// StorageDrivers, their stored state and the namespace stay. A CRD stays while a resource of its kind exists.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csikeeper uninstall")]
pub(crate) struct Args {
    /// The operator's namespace [default: the one that it is installed in]
    #[arg(short, long, value_parser = cluster::namespace)]
    namespace: Option<String>,
}

pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> Result<()> {
    let client = cluster.connect().await?;
    let installed = install::installed_in(&client).await?;
    if let (Some(asked), Some(installed)) = (&args.namespace, &installed) {
        anyhow::ensure!(asked == installed, "csikeeper is installed in the namespace {installed}, not in {asked}");
    }
    let namespace = args.namespace.or(installed).unwrap_or_else(|| NAME.into());

    let metadata = json!({"name": NAME, "namespace": namespace});
    let lease =
        Object::try_from(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}))?;
    let mut objects = install::objects(&namespace, Some("any"))?;
    // Drivers may run in the namespace, and be admitted to it only because of the quota.
    objects.retain(|object| !["Namespace", "ResourceQuota"].contains(&object.kind()));
    objects.insert(0, lease);
    objects.splice(..0, pmem::installed_definition(&client).await?);
    for object in objects.iter().rev() {
        remove(&client, object).await.with_context(|| format!("cannot remove {}", object.id()))?;
    }
    restore_strategy(&client).await.context("cannot give the node plugins their own update strategies back")
}

/// With no operator to delete their pods, DaemonSets behind the rollout gate would never be updated again.
async fn restore_strategy(client: &Client) -> Result<()> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", "DaemonSet"));
    let kinds = install::served()?;
    let all = Api::<DynamicObject>::all_with(client.clone(), &resource);
    for mut live in request(all.list(&ListParams::default().labels(OWNER_KEY))).await? {
        live.types = Some(TypeMeta { api_version: resource.api_version.clone(), kind: resource.kind.clone() });
        let live = Object::try_from(json!(live))?;
        // A vendor's operator built on the library marks its DaemonSets in the same way, and is still running.
        let owner = live.annotation(OWNER_KEY).and_then(|owner| owner.split('/').next());
        if !kinds.iter().any(|crd| crd.text("/spec/names/kind") == owner) {
            continue;
        }
        match strategy::restore_strategy(&live) {
            Ok(Some(patch)) => {
                let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
                request(api_of(client, &live).patch(live.name(), &params, &Patch::Merge(patch))).await?;
                output::write(&format!("{} has its own update strategy back\n", live.id()))?;
            }
            Ok(None) => {}
            Err(problem) => note(problem.message()),
        }
    }
    Ok(())
}

async fn remove(client: &Client, object: &Object) -> Result<()> {
    let (api, id) = (api_of(client, object), object.id());
    if request(api.get_opt(&id.name)).await?.is_none() {
        return Ok(());
    }
    if id.kind == "CustomResourceDefinition" && in_use(client, object).await? {
        return output::write(&format!("{id} kept\n"));
    }
    // The operator stops before its rights go, so that it ends cleanly.
    let waits = id.kind == "Deployment";
    let options = if waits { DeleteParams::foreground() } else { DeleteParams::background() };
    request(api.delete(&id.name, &options)).await?;
    let deadline = Instant::now() + STOP_TIMEOUT;
    while waits && request(api.get_opt(&id.name)).await?.is_some() {
        if Instant::now() > deadline {
            note(&format!("{id} still has a pod, perhaps on a node that is down; going on"));
            break;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    output::write(&format!("{id} deleted\n"))
}

/// Whether resources of the CRD's kind exist. If so, it says what that means for them.
async fn in_use(client: &Client, crd: &Object) -> Result<bool> {
    let text = |pointer| crd.text(pointer).unwrap_or_default();
    let (kind, plural) = (text("/spec/names/kind"), text("/spec/names/plural"));
    let api = cluster::api_defined_by(client, crd);
    let names: Vec<String> =
        request(api.list(&ListParams::default())).await?.iter().map(ResourceExt::name_any).collect();
    // A StorageConfig has no objects and no finalizer.
    if !names.is_empty() && kind != "StorageConfig" {
        note(&format!(
            "{kind} {} and its objects stay as they are, with nothing to repair them.\n\
             Deleting such a resource waits for an operator. To let one go and leave its driver running:\n  \
             kubectl patch {plural} NAME --type=merge -p '{{\"metadata\":{{\"finalizers\":null}}}}'",
            names.join(", ")
        ));
        if crd.name() == csikeeper_pmem::DEFINITION {
            note("Its objects have owner references, so they outlast it only if it is deleted with --cascade=orphan.");
        }
    }
    Ok(!names.is_empty())
}
