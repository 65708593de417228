//! `import` of a chart: rendering it for the cluster, and recording how, but for the passwords.

use anyhow::{Context, Result, anyhow, bail, ensure};
use csikeeper_core::Object;
use csikeeper_core::api::{ChartSpec, ImportRecord};
use csikeeper_core::chart::{
    Access, Capabilities, Inputs, Location, Rendering, Withheld, check_release_name, record, values,
};
use csikeeper_core::import::{Existing, ImportError, Imported, Options};
use csikeeper_core::object::is_label;
use csikeeper_core::object::names::listing;
use csikeeper_runtime::client::Api;
use csikeeper_runtime::helm::{Caller, Chart, Helm, Lookup};
use serde_json::{Value, json};

use super::flags::{self, Flags};
use crate::chart::{Target, referenced, references};
use crate::cluster;
use crate::output::note;

const DEFAULT_NAMESPACE: &str = "kube-system";

/// A fetched chart, and all but the values that it is rendered with.
struct Renderer {
    helm: Helm,
    chart: Chart,
    /// Its values are those of `valuesFrom`.
    base: Inputs,
    capabilities: Capabilities,
    lookup: Option<Lookup>,
    options: Options,
    /// Whether the file has `spec.chart` already.
    has_spec: bool,
}

pub(super) async fn import(
    flags: &Flags,
    mut options: Options,
    existing: Option<&Existing>,
    cluster: &cluster::Args,
) -> Result<Imported> {
    let spec = existing.and_then(|existing| existing.chart.as_ref());
    let earlier = spec.map(record::of_spec).or_else(|| Some(existing?.record.clone())).unwrap_or_default();
    let mut record = flags.over(&earlier)?;
    let name = record.chart.as_ref().context("the file records no chart; pass the new manifests, or --chart")?;
    let location =
        Location::parse(name, record.repository.as_deref(), record.version.as_deref()).map_err(|it| anyhow!(it))?;
    options.is_for_operator = flags.own.as_chart || spec.is_some();
    options.record(&mut record);
    if options.namespace.is_none() {
        ensure!(
            existing.is_none(),
            "the file has no spec.namespace; pass the namespace that the driver is in with --namespace"
        );
        note(&format!("the driver goes to the namespace {DEFAULT_NAMESPACE}; to choose another, pass --namespace"));
    }
    let namespace = options.namespace.get_or_insert_with(|| DEFAULT_NAMESPACE.into()).clone();
    ensure!(is_label(&namespace), ImportError::BadNamespace(namespace));

    let api =
        Target::of(&record).connect(cluster).await.context("to render the chart without a cluster, pass --offline")?;
    let mut renderer = Renderer::new(&location, &mut record, spec, options, api.as_ref()).await?;
    let version = &renderer.chart.contents.version;
    if let Some(asked) =
        flags.own.version.as_ref().filter(|asked| asked.trim_start_matches('v') != version.trim_start_matches('v'))
    {
        bail!(
            "{location} has the version {version}, and not {asked}; pass that version's folder or archive with --chart"
        );
    }
    let mut given = Withheld::recorded(record.values.clone());
    let (id, mut saved) = (record::values_secret(&renderer.base.release, &namespace), renderer.base.values.clone());
    if !Withheld::recorded(earlier.values.clone()).is_empty() || !given.is_empty() {
        for secret in referenced(vec![id.clone()], &[], api.as_ref()).await?.values() {
            saved = record::saved_values(secret).map_err(|cause| anyhow!(cause))?;
            given.fill(&saved);
        }
    }
    ensure!(
        given.is_empty() || !record.needs_withheld,
        "the file withholds {}, which the manifests depend on; pass that again with --values or --set",
        given.keys()
    );
    let earlier_objects = existing.map(Existing::objects).unwrap_or_default();
    let mut imported = renderer.import(&given, &earlier, &mut record, &earlier_objects).await?;
    let withheld = Withheld::recorded(record.values.clone());
    if let Some(key) = withheld.contradicted(&given.values(), &saved, spec.is_some()) {
        let place = if spec.is_some() { "a Secret of spec.chart.valuesFrom".to_owned() } else { id.to_string() };
        bail!(
            "the file does not hold {key}, and the next render would take it from {place}; put the new value there first"
        );
    }

    if renderer.options.is_for_operator {
        let (chart, notes) = record::to_spec(&record, &location, &namespace, spec).map_err(|cause| anyhow!(cause))?;
        imported.notes.extend(notes);
        imported.notes.extend(
            renderer
                .chart
                .contents
                .calls_lookup
                .then(|| "the chart calls lookup, which finds nothing in the operator".into()),
        );
        if existing.is_none() {
            imported.choose_strategy();
        }
        for (field, value) in [("manifests", Value::Null), ("importedFrom", Value::Null), ("chart", json!(chart))] {
            imported.set(field, value);
        }
    } else {
        imported.set("importedFrom", json!(record));
    }
    Ok(imported)
}

impl Renderer {
    /// Fetches the chart, and records which it is.
    async fn new(
        location: &Location,
        record: &mut ImportRecord,
        spec: Option<&ChartSpec>,
        options: Options,
        api: Option<&Api>,
    ) -> Result<Self> {
        let namespace = options.namespace.clone().unwrap_or_default();
        let (mut base, mut access) = (Inputs::default(), Access::default());
        if let Some(spec) = spec.filter(|_| api.is_some()) {
            let (found, mut sources) = (referenced(references(spec, &namespace), &[], api).await?, spec.clone());
            sources.values.clear();
            (base, access) = (Inputs::of(&sources, &namespace, &found)?, Access::of(spec, &namespace, &found)?);
        }
        flags::add_access(&mut access, record)?;
        let helm = Helm::new(Caller::Command)?;
        let chart = helm.fetch(location, &access, (record.digest.as_deref(), "--digest")).await?;
        let release = record.release_name.get_or_insert_with(|| chart.contents.name.clone());
        check_release_name(release).map_err(|cause| anyhow!("{cause}; pass one with --release"))?;
        (base.release, base.namespace) = (release.clone(), namespace);
        record.version = Some(chart.contents.version.clone());
        record.digest = None;
        if let Location::Remote { repository, name, .. } = location {
            (record.repository, record.chart) = (Some(repository.clone()), Some(name.clone()));
            record.digest = Some(chart.digest.clone());
        }
        let target = Target::of(record);
        let capabilities = target.capabilities(api, &chart.contents).await?;
        let lookup = match api.filter(|_| chart.contents.calls_lookup && !options.is_for_operator) {
            Some(api)
                if !helm.is_version_3().await? && target.departs_from(api, &chart.contents, &capabilities).await? =>
            {
                note(
                    "warning: the chart is told of a version or an API that the cluster does not have yet, so with Helm 4 its lookup finds nothing",
                );
                None
            }
            Some(api) => {
                Some(Lookup::start(api.clone()).await.context("cannot listen on loopback for the chart's lookup")?)
            }
            None => None,
        };
        Ok(Self { helm, chart, base, capabilities, lookup, options, has_spec: spec.is_some() })
    }

    /// The resource with the chart's manifests. What the chart generates, or takes from a value that is still withheld,
    /// is as in `earlier_objects`. The record gets the values that it may hold.
    async fn import(
        &mut self,
        given: &Withheld,
        earlier: &ImportRecord,
        record: &mut ImportRecord,
        earlier_objects: &[Object],
    ) -> Result<Imported> {
        let values = given.values();
        self.base.conceal(&Withheld::of(&values, &[], &[]).only(&values));
        let rendering = self.render(given).await?;
        let selection = rendering.select(&self.options).map_err(|error| anyhow!(self.base.mask(&error.to_string())))?;
        let mut objects = selection.steadied(&Vec::from_iter(earlier_objects));
        objects.retain(|object| !object.is("", "Secret"));
        let mut withheld = Withheld::of(&values, &rendering.secrets(), &objects);
        withheld.extend(&Withheld::recorded(earlier.values.clone()));
        if self.has_spec {
            // Taking a value out of `spec.chart` would take it from the driver.
            withheld.disclose(&values, &earlier.values);
        }
        record.values = withheld.values();
        let (generated, mut imported) = (selection.generated(), selection.imported);
        if self.options.is_for_operator {
            return Ok(imported);
        }

        if let Some((object, key)) = given.shown_in(&given.with_stand_ins('A'), &objects) {
            bail!(
                "{} needs the value {key}, which the file withholds; pass it again with --values or --set",
                object.id()
            );
        }
        if withheld != *given {
            let again = self.render(&withheld).await.ok().and_then(|again| again.select(&self.options).ok());
            record.needs_withheld = again.is_none_or(|again| again.steadied(&Vec::from_iter(&objects)) != objects);
            let advice = if record.needs_withheld { "; an upgrade needs it again" } else { "" };
            imported.notes.push(format!("withheld {} from the recorded values{advice}", withheld.keys()));
        }
        imported.notes.extend(withheld.shown_in(&values, &objects).map(|(object, key)| {
            format!(
                "warning: the chart puts {key} into {}, so the manifests hold it; with --as-chart they would not",
                object.id()
            )
        }));
        if !generated.is_empty() && given.is_empty() && earlier_objects.is_empty() {
            imported.notes.push(format!(
                "the chart generates a part of {}; if that must match a Secret that is left out, use --as-chart",
                listing(&generated.iter().map(ToString::to_string).collect::<Vec<_>>())
            ));
        }
        imported.set("manifests", json!(objects));
        Ok(imported)
    }

    async fn render(&mut self, values: &Withheld) -> Result<Rendering> {
        let first = match self.template(values, 'A').await {
            // Helm 4 looks up objects only for a chart whose kinds are all served.
            Err(error) if self.lookup.is_some() && error.to_string().contains("no matches for kind") => {
                note("warning: the cluster lacks some of the chart's kinds, so its lookup finds nothing");
                self.lookup = None;
                self.template(values, 'A').await
            }
            first => first,
        };
        Ok(Rendering([first?, self.template(values, 'B').await?]))
    }

    async fn template(&self, values: &Withheld, variant: char) -> Result<String> {
        let mut inputs = self.base.clone();
        values::merge(&mut inputs.values, values.with_stand_ins(variant));
        let output = self.helm.template(&self.chart, &inputs, &self.capabilities, self.lookup.as_ref()).await;
        output.map_err(|problem| {
            if values.is_empty() {
                anyhow!(problem)
            } else {
                anyhow!("{problem}; the file withholds {}, so pass that again", values.keys())
            }
        })
    }
}
