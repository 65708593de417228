//! `csikeeper install`: puts the operator into a cluster, or upgrades it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use csikeeper_core::api::{SnapshotStack, StorageDriver};
use csikeeper_core::model::kind::{CRD, DAEMON_SET, Kind};
use csikeeper_core::model::startup_taint::{self, Awaited};
use csikeeper_core::object::keys::OWNER_KEY;
use csikeeper_core::object::names::is_qualified_name;
use csikeeper_core::reconcile::apply::definition;
use csikeeper_core::reconcile::apply::prerequisite::Established;
use csikeeper_core::{Installation, Object};
use csikeeper_runtime::client::{Api, Query};
use serde_json::Value;

use crate::cluster::{self, explain};
use crate::output::{self, Format, note};
use crate::{NAME, installed, pmem};

pub(crate) const MANAGER: &str = "csikeeper-install";

/// Install or upgrade the operator: its CRDs, RBAC, ServiceAccount and Deployment
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csikeeper install --image example.com/csikeeper:v0.2.0")]
pub(crate) struct Args {
    /// The operator's namespace; it is created if it is missing
    #[arg(short, long, default_value = NAME, value_parser = cluster::namespace)]
    namespace: String,
    /// The operator's image; without it there is no Deployment, and you start `csikeeper run` yourself
    #[arg(long, value_parser = cluster::image)]
    image: Option<String>,
    /// The key of a startup taint for the operator to tolerate, besides those of well-known and of installed drivers
    #[arg(long, value_name = "KEY", requires = "image", value_parser = taint_key)]
    tolerate: Vec<String>,
    /// Also install the CRD of PmemCSIDeployment, or upgrade the one that the PMEM-CSI operator installed
    #[arg(long)]
    pmem: bool,
    #[command(flatten)]
    pmem_defaults: pmem::Defaults,
    /// Print the objects and change nothing; needs no cluster
    #[arg(long)]
    dry_run: bool,
    /// The format of --dry-run
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml", requires = "dry_run")]
    output: Format,
}

pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> Result<()> {
    let namespace = &args.namespace;
    let flags = args.pmem_defaults.flags();
    ensure!(
        flags.is_empty() || args.image.is_some(),
        "{} is for the operator's Deployment, and without --image there is none; pass it to `csikeeper run`",
        flags.join(" ")
    );
    let mut installation = installation(namespace, args.image.as_deref());
    installation.args.extend(flags);
    installation.startup_taints.extend(args.tolerate);
    let api = (!args.dry_run).then(|| cluster.connect()).transpose()?;
    if let Some(api) = api.as_ref().filter(|_| args.image.is_some()) {
        let plugins = api.list_matching(&DAEMON_SET, Query::labels(OWNER_KEY)).await.map_err(explain)?.objects;
        installation.startup_taints.extend(plugins.iter().filter_map(Awaited::of_plugin).map(|it| it.key.to_owned()));
    }
    let mut objects = installation.objects()?;
    if args.pmem {
        objects.insert(1, csikeeper_pmem::definition()?);
    }
    if let Some(api) = api {
        if let Some(other) = installed::namespace(&api).await?.filter(|other| other != namespace) {
            bail!(
                "csikeeper is installed in the namespace {other}, where its stored state is; pass --namespace {other}, \
                 or run `csikeeper uninstall` first"
            );
        }
        refuse_downgrade(&api, &objects).await?;
        for object in &objects {
            let done = apply(&api, object).await.with_context(|| format!("cannot install {}", object.id()))?;
            output::write(&format!("{} {done}\n", object.id()))?;
        }
    } else {
        output::print(&objects.into_iter().map(Value::from).collect::<Vec<_>>(), args.output)?;
    }
    if args.image.is_none() {
        note(&format!("no --image, so no Deployment: start the operator with `csikeeper run --namespace {namespace}`"));
    }
    Ok(())
}

fn taint_key(key: &str) -> Result<String, &'static str> {
    let remedy = "write a taint's key without its value and effect, such as example.com/not-ready";
    is_qualified_name(key).then(|| key.to_owned()).ok_or(remedy)
}

/// The operator's objects, in the order in which they are applied.
pub(crate) fn objects(namespace: &str, image: Option<&str>) -> Result<Vec<Object>> {
    Ok(installation(namespace, image).objects()?)
}

fn installation(namespace: &str, image: Option<&str>) -> Installation {
    let mut installation =
        Installation::new(NAME).manage::<StorageDriver>().manage::<SnapshotStack>().report_settings();
    installation.namespace = namespace.into();
    installation.image = image.map(Into::into);
    installation.args = vec!["run".into(), format!("--listen=:{}", Installation::PORT)];
    // Always grant the PMEM-CSI rights. The operator serves that kind whoever installs its CRD, and an upgrade without
    // --pmem must not take the rights away.
    installation.rules.extend(csikeeper_pmem::rules());
    installation.startup_taints.extend(startup_taint::well_known().map(Into::into));
    installation
}

/// The CRDs of every kind that the operator serves, installed or not.
pub(crate) fn served() -> Result<Vec<Object>> {
    Ok([definitions()?, vec![csikeeper_pmem::definition()?]].concat())
}

/// The kind that one of the operator's CRDs defines. Each has a single version.
pub(crate) fn kind_of(crd: &Object) -> Kind {
    Kind::defined_by(crd, crd.text("/spec/versions/0/name").unwrap_or_default())
}

fn definitions() -> Result<Vec<Object>> {
    Ok(objects(NAME, None)?.into_iter().filter(|object| object.kind() == "CustomResourceDefinition").collect())
}

pub(crate) fn print_definitions(format: Format) -> Result<()> {
    output::print(&definitions()?.into_iter().map(Value::from).collect::<Vec<_>>(), format)
}

/// An older CRD would drop fields from the stored resources, and an older operator would act without them.
async fn refuse_downgrade(api: &Api, objects: &[Object]) -> Result<()> {
    for crd in objects.iter().filter(|object| CRD.is_of(&object.id())) {
        let live = api.get(&CRD, &crd.id()).await.map_err(explain)?;
        if let Some(loss) = live.and_then(|live| definition::first_loss(&live, crd)) {
            bail!(
                "{} has {loss}, which this csikeeper does not know, so it is from a newer release. Nothing was changed; \
                 use that release. To go back and lose such fields, first run `csikeeper crds{} | kubectl replace -f -`",
                crd.id(),
                if crd.name() == csikeeper_pmem::DEFINITION { " --pmem" } else { "" },
            );
        }
    }
    Ok(())
}

async fn apply(api: &Api, object: &Object) -> Result<&'static str> {
    let (kind, id, name) = (Kind::inferred_from(object), object.id(), object.name());
    let before = api.get(&kind, &id).await.map_err(explain)?;
    // A CRD that is being deleted waits for an operator to let its resources go, so the rest is installed all the same.
    if before.as_ref().is_some_and(|live| live.text("/metadata/deletionTimestamp").is_some()) {
        return Ok("is being deleted; run `csikeeper install` again once it has gone");
    }
    // An existing namespace keeps the Pod Security level that its admin chose.
    if object.kind() == "Namespace" && before.is_some() {
        return Ok("exists");
    }
    let mut live = api.force_apply_as(&kind, object, MANAGER).await.map_err(explain)?;
    let version = "/metadata/resourceVersion";
    let done = match before {
        None => "created",
        Some(before) if before.text(version) == live.text(version) => "unchanged",
        Some(_) => "updated",
    };

    // Wait until a CRD is established, because the next command in a script may apply a resource of its kind.
    let deadline = Instant::now() + Duration::from_mins(1);
    while object.kind() == "CustomResourceDefinition" && !Established::of(live.json()).0 {
        ensure!(Instant::now() < deadline, "it is not established after a minute; see `kubectl describe crd {name}`");
        tokio::time::sleep(Duration::from_millis(100)).await;
        live = api.get_existing(&kind, &id).await.map_err(explain)?;
    }
    Ok(done)
}
