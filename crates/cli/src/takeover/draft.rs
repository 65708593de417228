//! The StorageDriver for a release. It is made from Helm's record, since only that has what the chart has generated.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use csikeeper_core::api::ImportRecord;
use csikeeper_core::chart::release::{self, Manager, Record, TAKEN_FROM};
use csikeeper_core::chart::{Withheld, record};
use csikeeper_core::import::{self, Options};
use csikeeper_core::model::kind::{Kind, SECRET};
use csikeeper_core::object::keys::OWNER_KEY;
use csikeeper_core::{Object, ObjectId};
use csikeeper_runtime::client::Api;
use serde_json::{Value, json};

use super::{Args, records};
use crate::cluster::explain;

pub(super) struct Draft {
    pub(super) resource: Object,
    pub(super) notes: Vec<String>,
    /// The Secret for the values that the resource withholds, if it withholds any.
    pub(super) values: Option<Object>,
    /// The release's objects that nothing will manage.
    pub(super) unowned: Vec<ObjectId>,
    /// What is live of the resource's manifests.
    live: BTreeMap<ObjectId, Object>,
}

impl Draft {
    pub(super) async fn of(api: &Api, newest: &Object, args: &Args) -> Result<Self> {
        let stored = records::open(newest)?;
        let mut options = Options::default();
        (options.name, options.namespace, options.adopt) = (args.name.clone(), Some(args.namespace.clone()), true);
        (options.keep, options.exclude) = (args.keep.clone(), args.exclude.clone());
        options.is_running = true;
        let mut imported = import::assemble(stored.bundle()?, &options)?;

        let (mut objects, mut live) = (imported.objects(), BTreeMap::new());
        for object in &objects {
            live.extend(get(api, object.api_version(), &object.id()).await?.map(|found| (object.id(), found)));
        }
        if let Some(manager) = live.values().find_map(Manager::of).filter(|_| !args.ignore_gitops)
            && !is_suspended(api, &manager).await?
        {
            bail!(manager.steps());
        }
        // Helm has deleted such a hook after its run, or its event has never come.
        objects.retain(|object| object.annotation("helm.sh/hook").is_none() || live.contains_key(&object.id()));
        imported.set("manifests", json!(objects));

        let values = stored.values();
        let withheld = Withheld::of(&values, &stored.secrets(), &objects);
        let mut record = source(&stored, &withheld, args);
        options.record(&mut record);
        imported.set("importedFrom", json!(record));
        imported.resource["metadata"]["annotations"] = json!({TAKEN_FROM: release::origin(&newest.id())});
        imported.notes.extend(withheld.shown_in(&values, &objects).map(|(object, key)| {
            format!("warning: the chart has put {key} into {}, so the manifests hold it", object.id())
        }));
        imported.notes.extend(stored.has_subcharts().then(|| {
            "Helm does not record the crds folders of subcharts; any such CRD stays, and is managed from the next upgrade".into()
        }));

        let imported = imported.checked()?;
        let unowned = imported.left_out.iter().filter(|it| !it.is_hook).map(|it| it.id.clone()).collect();
        let id = record::values_secret(&args.release, &args.namespace);
        let values = record::save_values(&id, &withheld.split(&values).1).filter(|_| !withheld.is_empty());
        Ok(Self { resource: imported.resource.try_into()?, notes: imported.notes, values, unowned, live })
    }

    /// Corrects `unowned` by what the operator has really adopted, and fails if that leaves out a workload.
    pub(super) async fn review_owners(&mut self, api: &Api) -> Result<()> {
        let secrets = self.unowned.iter().filter(|id| SECRET.is_of(id)).map(|id| ("v1", id.clone()));
        let manifests = self.live.values().map(|object| (object.api_version(), object.id()));
        for (api_version, mut id) in secrets.chain(manifests).collect::<Vec<_>>() {
            self.unowned.retain(|other| *other != id);
            id.namespace = id.namespace.or_else(|| self.resource.text("/spec/namespace").map(Into::into));
            let live = get(api, api_version, &id).await?;
            self.unowned.extend(live.filter(|live| live.annotation(OWNER_KEY).is_none()).map(|live| live.id()));
        }
        let is_adoptable = |id: &&ObjectId| id.group == "apps" && self.live.contains_key(id);
        if let Some(id) = self.unowned.iter().find(is_adoptable) {
            bail!(
                "StorageDriver {} does not manage {id}, so Helm still has the release; add that workload to its spec, or \
                 pass --exclude {}/{} to leave it to you",
                self.resource.name(),
                id.kind,
                id.name
            );
        }
        Ok(())
    }

    /// The resource, with the live pod templates of these workloads.
    pub(super) fn with_live_templates(&self, workloads: &[&ObjectId]) -> Result<Object> {
        let mut resource = Value::from(self.resource.clone());
        for manifest in resource["spec"]["manifests"].as_array_mut().into_iter().flatten() {
            let object = Object::try_from(manifest.clone())?;
            if let Some(live) = self.live.get(&object.id()).filter(|_| workloads.contains(&&object.id())) {
                *manifest = release::with_live_template(&object, live).into();
            }
        }
        Ok(resource.try_into()?)
    }
}

/// What `import --into` needs. Without the chart, it cannot be told whether the manifests depend on a withheld value.
fn source(stored: &Record, withheld: &Withheld, args: &Args) -> ImportRecord {
    let mut record = ImportRecord::default();
    record.chart = args.chart.clone().or_else(|| args.repo.as_ref().and(stored.chart("name")).map(Into::into));
    record.repository.clone_from(&args.repo);
    record.version = stored.chart("version").map(Into::into);
    record.release_name = Some(args.release.clone());
    (record.values, record.needs_withheld) = (withheld.values(), !withheld.is_empty());
    record
}

async fn is_suspended(api: &Api, manager: &Manager) -> Result<bool> {
    let Manager::Flux(namespace, name) = manager else { return Ok(false) };
    let id = ObjectId::new("helm.toolkit.fluxcd.io", "HelmRelease", Some(namespace), name);
    for version in ["v2", "v2beta2", "v2beta1"] {
        if let Some(found) = get(api, &format!("{}/{version}", id.group), &id).await? {
            return Ok(found.json()["spec"]["suspend"] == true);
        }
    }
    Ok(false)
}

/// An object of any kind. `None` if it does not exist, or its kind is not served.
async fn get(api: &Api, api_version: &str, id: &ObjectId) -> Result<Option<Object>> {
    let list = api.resources(api_version).await.map_err(explain)?.unwrap_or_default();
    let is_it = |it: &&Value| it["kind"] == *id.kind && it["name"].as_str().is_some_and(|plural| !plural.contains('/'));
    let Some(resource) = list["resources"].as_array().into_iter().flatten().find(is_it) else { return Ok(None) };
    let kind =
        Kind::new(api_version, &id.kind, resource["name"].as_str().unwrap_or_default(), resource["namespaced"] == true);
    api.get(&kind, id).await.map_err(explain)
}
