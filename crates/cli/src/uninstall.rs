//! `csikeeper uninstall`: removes the operator, and nothing that a driver depends on.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use csikeeper_core::Object;
use csikeeper_core::inspect::doctor;
use csikeeper_core::model::kind::{DAEMON_SET, Kind, LEASE, POD};
use csikeeper_core::model::startup_taint::Awaited;
use csikeeper_core::model::{closure, mount_check};
use csikeeper_core::object::keys::{MANAGER, OWNER_GROUP, OWNER_KEY};
use csikeeper_core::reconcile::apply::strategy;
use csikeeper_runtime::client::{Api, Propagation, Query};
use csikeeper_runtime::open_nodes;
use serde_json::json;

use crate::cluster::{self, explain};
use crate::install;
use crate::output::{self, note};
use crate::{NAME, installed, pmem};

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
    let api = cluster.connect()?;
    let installed = installed::namespace(&api).await?;
    if let (Some(asked), Some(installed)) = (&args.namespace, &installed) {
        anyhow::ensure!(asked == installed, "csikeeper is installed in the namespace {installed}, not in {asked}");
    }
    let namespace = args.namespace.or(installed).unwrap_or_else(|| NAME.into());

    let metadata = json!({"name": NAME, "namespace": namespace});
    let lease = Object::try_from(json!({"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": metadata}))?;
    let mut objects = install::objects(&namespace, Some("any"))?;
    // Keep the namespace and its quota. Drivers may run there, and their pods may need the quota to be admitted.
    objects.retain(|object| !["Namespace", "ResourceQuota"].contains(&object.kind()));
    objects.insert(0, lease);
    objects.splice(..0, pmem::installed_definition(&api).await?);
    for object in objects.iter().rev() {
        remove(&api, object).await.with_context(|| format!("cannot remove {}", object.id()))?;
    }
    clear_nodes(&api, &namespace).await.context("cannot open the nodes that were closed for an eviction")?;
    restore_strategy(&api).await.context("cannot give the node plugins their own update strategies back")?;
    warn_of_drivers(&api, &namespace).await.context("cannot look for drivers in the operator's namespace")
}

/// Takes away what an unfinished rollout has on the nodes. A vendor's operator marks them in the same way.
async fn clear_nodes(api: &Api, namespace: &str) -> Result<()> {
    let served = install::served()?;
    let is_ours = |mark: &str| served.iter().map(crate::install::kind_of).any(|kind| closure::is_of_kind(mark, &kind));
    let opened = match open_nodes(api, is_ours).await {
        // The node has changed since it was listed.
        Err(error) if error.code() == Some(409) => open_nodes(api, is_ours).await,
        opened => opened,
    };
    for node in opened.map_err(explain)? {
        output::write(&format!("Node {node} is open again\n"))?;
    }
    let checks = api.list_matching(&POD, Query::labels(mount_check::LABEL).within(Some(namespace))).await;
    for pod in checks.map_err(explain)?.objects.iter().filter(|pod| pod.label(mount_check::LABEL).is_some_and(is_ours))
    {
        api.delete_by_name(&POD, &pod.id(), Propagation::Background).await.map_err(explain)?;
    }
    Ok(())
}

/// Deleting the namespace is the natural next step, and nothing could stop it from taking these drivers along.
async fn warn_of_drivers(api: &Api, namespace: &str) -> Result<()> {
    let mut workloads = Vec::new();
    for kind in doctor::kinds::WORKLOAD_KINDS {
        let query = Query::default().within(Some(namespace));
        workloads.extend(api.list_matching(kind, query).await.map_err(explain)?.objects);
    }
    for finding in doctor::drivers_in(namespace, &workloads) {
        note(&format!("Do not delete the namespace {namespace}: {}.", finding.message));
    }
    Ok(())
}

/// Gives gated DaemonSets their own update strategy back. With no operator to delete their pods, they would never be
/// updated again. It also warns of each startup taint, which nothing removes from now on.
async fn restore_strategy(api: &Api) -> Result<()> {
    let kinds = install::served()?;
    for live in api.list_matching(&DAEMON_SET, Query::labels(OWNER_KEY)).await.map_err(explain)?.objects {
        // A vendor's operator built on the library marks its DaemonSets in the same way, and is still running.
        let owner = live.annotation(OWNER_KEY).and_then(|owner| owner.split('/').next());
        let is_of = |crd: &Object| {
            crd.text("/spec/names/kind") == owner
                && live.annotation(OWNER_GROUP).is_none_or(|it| crd.text("/spec/group") == Some(it))
        };
        if !kinds.iter().any(is_of) {
            continue;
        }
        if let Some(Awaited { key, .. }) = Awaited::of_plugin(&live) {
            note(&format!(
                "Nothing removes the startup taint {key} any more, so a node that joins with it will take no pods. \
                 Stop giving it to new nodes."
            ));
        }
        match strategy::restore_strategy(&live) {
            Ok(Some(patch)) => {
                // The operator takes back only the fields that are under its own name.
                api.merge_as(&DAEMON_SET, &live.id(), Some(MANAGER), &patch).await.map_err(explain)?;
                output::write(&format!("{} has its own update strategy back\n", live.id()))?;
            }
            Ok(None) => {}
            Err(problem) => note(problem.message()),
        }
    }
    Ok(())
}

async fn remove(api: &Api, object: &Object) -> Result<()> {
    let (kind, id) = (Kind::inferred_from(object), object.id());
    if api.get(&kind, &id).await.map_err(explain)?.is_none() {
        return Ok(());
    }
    if id.kind == "CustomResourceDefinition" && in_use(api, object).await? {
        return output::write(&format!("{id} kept\n"));
    }
    // The operator stops before its rights go, so that it ends cleanly.
    let waits = id.kind == "Deployment";
    let policy = if waits { Propagation::Foreground } else { Propagation::Background };
    api.delete_by_name(&kind, &id, policy).await.map_err(explain)?;
    let deadline = Instant::now() + STOP_TIMEOUT;
    while waits && api.get(&kind, &id).await.map_err(explain)?.is_some() {
        if Instant::now() > deadline {
            note(&format!("{id} still has a pod, perhaps on a node that is down; going on"));
            break;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    output::write(&format!("{id} deleted\n"))
}

/// Whether resources of the CRD's kind exist. If so, it says what that means for them.
async fn in_use(api: &Api, crd: &Object) -> Result<bool> {
    let kind = install::kind_of(crd);
    let resources = api.list_matching(&kind, Query::default()).await.map_err(explain)?.objects;
    let names: Vec<&str> = resources.iter().map(Object::name).collect();
    let Kind { name: kind, plural, .. } = kind;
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
