//! `csikeeper render`: the objects that a resource gives.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use csikeeper_core::api::PluginSpec;
use csikeeper_core::api::{SnapshotStack, StorageDriver};
use csikeeper_core::manifest::Document;
use csikeeper_core::observer::ObservedConfig;
use csikeeper_core::render::settings::observation;
use csikeeper_core::{Context, Object, ObjectId, Operand, Problem};
use csikeeper_pmem::PmemCsiDeployment;
use serde_json::Value;

use crate::output::{self, Format, note};
use crate::{NAME, chart, cluster, input, pmem};
use csikeeper_core::object::redact::{self, Known};
use csikeeper_core::state::Revision;

/// Print the objects that a StorageDriver, SnapshotStack or PmemCSIDeployment renders, in order; needs no cluster
///
/// A StorageConfig in the input is applied, with the ConfigMaps and OpenShift objects that are given beside it. A chart is
/// fetched, and rendered for the cluster if there is one. Values from Secrets are masked.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csikeeper render driver.yaml")]
pub(crate) struct Args {
    #[command(flatten)]
    source: Source,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

/// What to render, and for which operator.
#[derive(clap::Args)]
pub(crate) struct Source {
    /// A file or folder of resources, or - for standard input
    file: PathBuf,
    /// The operator's namespace, which is the default for spec.namespace
    #[arg(short, long, default_value = NAME, value_parser = cluster::namespace)]
    namespace: String,
    /// The operator's own image
    #[arg(long, value_parser = cluster::image)]
    image: Option<String>,
    #[command(flatten)]
    pmem: pmem::Defaults,
    #[command(flatten)]
    target: chart::Target,
}

/// The resources in the input, each with its chart's objects if it has a chart.
pub(crate) type Resources = Vec<(Document, Option<Revision>)>;

pub(crate) async fn run(args: &Args, cluster: &cluster::Args) -> Result<()> {
    let (resources, observed) = read(&args.source, cluster).await?;
    let objects = objects(&resources, &args.source, &observed)?;
    for (place, image) in observation::images_in_settings(&objects) {
        if let Some(mirror) = observation::mirror_of(&image, &observed) {
            note(&format!("{place} names the image {image}, which no mirror rewrites there; patch it to {mirror}"));
        }
    }
    let mut known = Known::default();
    resources.iter().filter_map(|(_, chart)| chart.as_ref()).for_each(|chart| chart.teach(&mut known));
    let shown = |object: Object| {
        let mut value = if object.is("", "Secret") { redact::object(object.json()) } else { object.into() };
        known.object(&mut value);
        value
    };
    output::print(&objects.into_iter().map(shown).collect::<Vec<Value>>(), args.output)
}

/// The resources in the input, and the settings that the rest of it gives.
pub(crate) async fn read(args: &Source, cluster: &cluster::Args) -> Result<(Resources, ObservedConfig)> {
    let documents = input::read_paths(std::slice::from_ref(&args.file))?;
    let (drivers, others): (Vec<_>, Vec<_>) =
        documents.into_iter().partition(|document| renderer(&document.object).is_some());
    ensure!(
        !drivers.is_empty(),
        "{} holds no StorageDriver or SnapshotStack; `csikeeper import` makes a StorageDriver from a vendor's manifests",
        input::shown(&args.file)
    );
    let given: Vec<Object> = others.iter().map(|other| other.object.clone()).collect();
    let offline = observation::offline(&args.namespace, &Vec::from_iter(&given))?;
    let (mut resources, mut wanted) = (Vec::new(), Vec::new());
    for driver in drivers {
        let rendered = render_chart(&driver.object, &given, args, cluster, &mut wanted).await;
        let chart = rendered.with_context(|| format!("{}: {}", driver.origin, driver.object.id()))?;
        resources.push((driver, chart));
    }
    let is_used = |other: &Object| {
        offline.used.contains(&other.id()) || wanted.iter().any(|id| other.is("", &id.kind) && other.name() == id.name)
    };
    for failure in &offline.failures {
        note(&format!("left out the setting {failure}; only objects in the input count here"));
    }
    for other in others.iter().filter(|other| !is_used(&other.object)) {
        note(&format!(
            "{}: skipped {}, which is not a StorageDriver or SnapshotStack",
            other.origin,
            other.object.id()
        ));
    }
    Ok((resources, offline.values))
}

/// `None` if the resource has no chart. What the chart refers to is added to `wanted`.
async fn render_chart(
    resource: &Object,
    given: &[Object],
    args: &Source,
    cluster: &cluster::Args,
    wanted: &mut Vec<ObjectId>,
) -> Result<Option<Revision>> {
    if resource.kind() != "StorageDriver" || resource.json()["spec"]["chart"].is_null() {
        return Ok(None);
    }
    let spec = csikeeper_core::decode_strictly::<StorageDriver>(resource)?.spec;
    let (Some(source), namespace) = (&spec.chart, spec.namespace.as_ref().unwrap_or(&args.namespace)) else {
        return Ok(None);
    };
    wanted.extend(chart::references(source, namespace));
    let api = args.target.connect(cluster).await.unwrap_or_else(|error| {
        note(&format!("warning: rendering the chart without a cluster: {error:#}"));
        None
    });
    Box::pin(chart::render((resource.name(), namespace, source), given, &args.target, api.as_ref())).await.map(Some)
}

pub(crate) fn objects(resources: &Resources, args: &Source, observed: &ObservedConfig) -> Result<Vec<Object>> {
    let mut context = Context::new(&args.namespace);
    context.own_image.clone_from(&args.image);
    context.observed = observed.clone();
    let mut objects = Vec::new();
    for (driver, chart) in resources {
        context.chart = chart.as_ref().map(|chart| chart.objects.as_slice().into());
        let Some(render) = renderer(&driver.object) else { continue };
        let rendered = render(&driver.object, &context, &args.pmem)
            .with_context(|| format!("{}: {}", driver.origin, driver.object.id()))?;
        objects.extend(rendered);
    }
    Ok(objects)
}

type Renderer = fn(&Object, &Context, &pmem::Defaults) -> Result<Vec<Object>, Problem>;

fn renderer(resource: &Object) -> Option<Renderer> {
    match (resource.group(), resource.kind()) {
        ("csikeeper.io", "StorageDriver") => Some(|it, context, _| {
            let driver = csikeeper_core::decode_strictly::<StorageDriver>(it)?;
            driver.spec.plugin.iter().try_for_each(PluginSpec::check_spelling)?;
            csikeeper_core::render(&driver, context)
        }),
        ("csikeeper.io", "SnapshotStack") => Some(|it, context, _| render::<SnapshotStack>(it, context)),
        _ if pmem::is_deployment(resource) => {
            Some(|it, context, defaults| render::<PmemCsiDeployment>(it, &defaults.applied_to(context)))
        }
        _ => None,
    }
}

fn render<K: Operand>(resource: &Object, context: &Context) -> Result<Vec<Object>, Problem> {
    csikeeper_core::render(&csikeeper_core::decode_strictly::<K>(resource)?, context)
}
