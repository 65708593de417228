//! What the commands that render a chart share: the cluster that the chart is told of, and the objects that it needs.

use anyhow::{Context, Result};
use csikeeper_core::api::{ChartSpec, ImportRecord};
use csikeeper_core::chart::{self, Access, Capabilities, Contents, Inputs, Referenced, Rendering};
use csikeeper_core::model::kind::{CONFIG_MAP, SECRET};
use csikeeper_core::object::is_subdomain;
use csikeeper_core::state::Revision;
use csikeeper_core::{Object, ObjectId};
use csikeeper_runtime::client::Api;
use csikeeper_runtime::helm::{Caller, CapabilityReader, Helm};

use crate::cluster::{self, explain};
use crate::output::note;

#[derive(clap::Args, Clone, Default)]
#[group(id = "target")]
pub(crate) struct Target {
    /// Render a chart without asking the cluster for its version, its APIs and its objects
    #[arg(long)]
    pub(crate) offline: bool,
    /// The Kubernetes version to render a chart for [default: the cluster's]
    #[arg(long, value_name = "VERSION")]
    pub(crate) kube_version: Option<String>,
    /// An API to add to the cluster's when rendering a chart, as GROUP/VERSION or GROUP/VERSION/KIND; can be repeated
    #[arg(long, value_name = "API", value_delimiter = ',')]
    pub(crate) api_versions: Vec<String>,
}

impl Target {
    pub(crate) fn of(record: &ImportRecord) -> Self {
        Self {
            offline: record.offline,
            kube_version: record.kube_version.clone(),
            api_versions: record.api_versions.clone(),
        }
    }

    /// The cluster, once it has answered. `None` if it is not to be asked.
    pub(crate) async fn connect(&self, cluster: &cluster::Args) -> Result<Option<Api>> {
        if self.offline {
            return Ok(None);
        }
        let api = cluster.connect()?;
        api.resources("v1").await.map_err(explain)?;
        Ok(Some(api))
    }

    /// Whether the chart asks something to which it is told another answer than the cluster would give now.
    pub(crate) async fn departs_from(&self, api: &Api, chart: &Contents, told: &Capabilities) -> Result<bool> {
        let served = CapabilityReader::new(api.clone()).served(&chart.all_tested_apis()).await.map_err(explain)?;
        let is_assumed = |(api, is_served): (&String, &bool)| !is_served && told.api_versions.contains(api);
        Ok((chart.reads_kube_version && self.kube_version.is_some()) || served.iter().any(is_assumed))
    }

    /// What the chart is told. Without a cluster, it warns of what the chart asks and is not told.
    pub(crate) async fn capabilities(&self, api: Option<&Api>, chart: &Contents) -> Result<Capabilities> {
        let mut capabilities = Capabilities::default();
        if let Some(api) = api {
            let read = CapabilityReader::new(api.clone()).read(chart).await;
            capabilities = read.map_err(explain).context("cannot read the cluster's APIs")?.0;
        } else {
            capabilities.settle(chart, &[].into());
            self.warnings(chart).iter().for_each(|warning| note(&format!("warning: the chart {warning}")));
        }
        self.kube_version.iter().for_each(|version| capabilities.set_version(version));
        for api in &self.api_versions {
            capabilities.api_versions.extend([api.clone(), Capabilities::split(api).0.to_owned()]);
        }
        Ok(capabilities)
    }

    fn warnings(&self, chart: &Contents) -> Vec<String> {
        let version = (chart.reads_kube_version && self.kube_version.is_none()).then(|| {
            "tests the cluster's capabilities, and is told the version that Helm was built for; pass --kube-version"
                .into()
        });
        let apis = (chart.reads_api_versions && self.api_versions.is_empty()).then(|| {
            let tested = csikeeper_core::object::names::listing(&chart.tested_apis());
            format!("tests the cluster's capabilities, and may leave out objects; pass those APIs that you have with --api-versions: {tested}")
        });
        let lookup = chart.calls_lookup.then(|| "calls lookup, which finds nothing without a cluster".into());
        [version, apis, lookup].into_iter().flatten().collect()
    }
}

/// Those of the Secrets and ConfigMaps that are among `given`, or else in the cluster.
pub(crate) async fn referenced(ids: Vec<ObjectId>, given: &[Object], api: Option<&Api>) -> Result<Referenced> {
    let mut found = Referenced::new();
    for id in ids.into_iter().filter(|id| is_subdomain(&id.name)) {
        let is_it = |it: &&Object| {
            it.is("", &id.kind)
                && it.name() == id.name
                && it.namespace().is_none_or(|own| Some(own) == id.namespace.as_deref())
        };
        let object = match (given.iter().find(is_it), api) {
            (None, Some(api)) => {
                api.get(if id.kind == "Secret" { &SECRET } else { &CONFIG_MAP }, &id).await.map_err(explain)?
            }
            (object, _) => object.cloned(),
        };
        found.extend(object.map(|object| (id, object)));
    }
    Ok(found)
}

pub(crate) fn references(spec: &ChartSpec, namespace: &str) -> Vec<ObjectId> {
    [chart::values_references(spec, namespace), chart::access_references(spec, namespace)].concat()
}

/// The objects of a resource's `spec.chart`, as the operator would first render them.
pub(crate) async fn render(
    (name, namespace, spec): (&str, &str, &ChartSpec),
    given: &[Object],
    target: &Target,
    api: Option<&Api>,
) -> Result<Revision> {
    let (location, options) = (spec.location()?, spec.options(name, namespace)?);
    let found = referenced(references(spec, namespace), given, api).await?;
    let (inputs, access) = (Inputs::of(spec, namespace, &found)?, Access::of(spec, namespace, &found)?);
    let helm = Helm::new(Caller::Command)?.limited_as(Caller::Operator);
    let chart = helm.fetch(&location, &access, (spec.digest.as_deref(), "spec.chart.digest")).await?;
    let capabilities = target.capabilities(api, &chart.contents).await?;
    let first = helm.template(&chart, &inputs, &capabilities, None).await?;
    let rendering = Rendering([first, helm.template(&chart, &inputs, &capabilities, None).await?]);
    let selection =
        rendering.select(&options).map_err(|error| anyhow::anyhow!(inputs.mask(&error.for_chart_spec())))?;
    selection.imported.notes.iter().for_each(|text| note(&inputs.mask(text)));
    for id in selection.generated() {
        note(&format!("the chart generates a part of {id}; the operator keeps what it has generated before"));
    }
    Ok(Revision { secret_values: Some(inputs.secret), ..Revision::new(selection.objects) })
}
