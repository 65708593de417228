//! Reading the resources, their volumes and the operator's Lease, and waiting for a change.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use csikeeper_core::Object;
use csikeeper_core::inspect::status::{Overview, VolumeSummary};
use futures::{StreamExt, future};
use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, TypeMeta, WatchEvent, WatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use crate::cluster::{self, answer, explain, request};
use crate::output::note;
use crate::{NAME, install};

/// How often it looks at what it does not watch: volumes, the Lease, and kinds that have no CRD yet.
const REFRESH: Duration = Duration::from_secs(10);
/// The least time between two reads.
const PACE: Duration = Duration::from_millis(250);
/// The time to the next read after a failure, or without the right to watch.
const RETRY: Duration = Duration::from_secs(2);
/// Far more than a Lease lasts, so that a clock which is a little off raises no alarm.
const ABSENT_SECONDS: i64 = 60;

/// The argument: `NAME` or `KIND/NAME`.
#[derive(Clone)]
pub(super) struct Target {
    kind: Option<String>,
    name: String,
}

pub(super) struct Reader {
    client: Client,
    name: Option<String>,
    /// The CRDs of the kinds that are asked for.
    kinds: Vec<Object>,
    /// Each kind that the last read found, and its resource version then.
    listed: Vec<(Api<DynamicObject>, String)>,
    due: Instant,
    summary: Option<(Instant, Option<VolumeSummary>)>,
    lease_checked: Option<Instant>,
    /// Warnings are given once.
    warned: BTreeSet<String>,
}

impl Target {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind.to_lowercase()), name));
        let valid = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        valid.then(|| Self { kind, name: name.to_owned() }).ok_or("a name has letters, digits, dashes and dots")
    }
}

impl Reader {
    pub(super) fn new(client: Client, target: Option<Target>) -> Result<Self> {
        let (kind, name) = target.map_or((None, None), |target| (target.kind, Some(target.name)));
        let mut kinds = install::served()?;
        if let Some(kind) = kind {
            let known = kinds.iter().map(kind_of).collect::<Vec<_>>().join(", ");
            kinds.retain(|crd| {
                let names =
                    ["/spec/names/singular", "/spec/names/plural", "/spec/names/shortNames/0", "/metadata/name"];
                names.iter().any(|pointer| crd.text(pointer) == Some(&kind))
            });
            ensure!(!kinds.is_empty(), "there is no kind {kind}; choose from {known}");
        }
        let (listed, warned) = Default::default();
        Ok(Self { client, name, kinds, listed, due: Instant::now(), summary: None, lease_checked: None, warned })
    }

    /// The resources as they are now. A kind that may not be listed is left out with a warning, unless nothing else
    /// was found, or `all` of them are needed.
    pub(super) async fn resources(&mut self, all: bool) -> Result<Vec<Overview>> {
        self.listed.clear();
        self.due = Instant::now() + REFRESH;
        let params = ListParams { field_selector: self.selector(), ..ListParams::default() };
        let (mut resources, mut refusals) = (Vec::new(), Vec::new());
        for crd in &self.kinds {
            let api = cluster::api_defined_by(&self.client, crd);
            match answer(api.list(&params)).await? {
                Ok(list) => {
                    for mut item in list.items {
                        item.types = Some(TypeMeta { api_version: version_of(crd), kind: kind_of(crd).into() });
                        resources.push(Overview::of(&Object::try_from(json!(item))?));
                    }
                    self.listed.push((api, list.metadata.resource_version.unwrap_or_default()));
                }
                Err(error) if code(&error) == Some(404) => {}
                Err(error) if code(&error) == Some(403) => {
                    // Rights are checked first, so a kind that does not exist is refused too.
                    let group = answer(self.client.list_api_group_resources(&version_of(crd))).await?;
                    if !group.is_err_and(|error| code(&error) == Some(404)) {
                        refusals.push(explain(error).context(format!("cannot list the kind {}", kind_of(crd))));
                    }
                }
                Err(error) => return Err(explain(error)),
            }
        }
        if !refusals.is_empty() && (resources.is_empty() || (all && self.name.is_none())) {
            return Err(refusals.swap_remove(0));
        }
        match (&self.name, resources.as_slice()) {
            (Some(name), [first, second, ..]) => {
                let [first, second] = [first, second].map(|found| found.kind.to_lowercase());
                bail!("more than one resource is named {name}; ask for {first}/{name} or {second}/{name}");
            }
            (Some(_), _) => {}
            (None, _) => refusals.iter().for_each(|refusal| self.warn(format!("{refusal:#}"))),
        }
        Ok(resources)
    }

    /// The resources after the next change, or after a while. It outlasts a failure, such as an API server's restart.
    pub(super) async fn next(&mut self, all: bool) -> Vec<Overview> {
        sleep(PACE).await;
        let _ = timeout_at(self.due, self.changed()).await;
        let mut last = None;
        loop {
            match self.resources(all).await {
                Ok(resources) => {
                    last.inspect(|_| note("the status can be read again"));
                    return resources;
                }
                Err(error) => {
                    let text = format!("warning: {error:#}; trying again");
                    if last.replace(text.clone()).as_ref() != Some(&text) {
                        note(&text);
                    }
                    sleep(RETRY).await;
                }
            }
        }
    }

    pub(super) fn look_again_by(&mut self, time: Instant) {
        self.due = self.due.min(time);
    }

    /// Adds the volumes, and warns if no operator keeps the statuses true.
    pub(super) async fn complete(&mut self, resources: &mut [Overview]) {
        let is_old = self.summary.as_ref().is_none_or(|(time, _)| time.elapsed() >= REFRESH);
        if is_old && resources.iter().any(|resource| !resource.drivers.is_empty()) {
            self.summary = Some((Instant::now(), self.summarize_volumes().await));
        }
        for resource in &mut *resources {
            resource.volumes = self.summary.as_ref().and_then(|(_, summary)| summary.as_ref()?.of(&resource.drivers));
        }
        if !resources.is_empty() {
            self.check_operator().await;
        }
    }

    /// It is a courtesy: nothing is said if the Lease cannot be read, or no operator has ever taken one.
    pub(super) async fn check_operator(&mut self) {
        if self.lease_checked.is_some_and(|time| time.elapsed() < REFRESH) {
            return;
        }
        self.lease_checked = Some(Instant::now());
        let (api, params) = (self.api("coordination.k8s.io", "Lease"), ListParams::default());
        let listed = tokio::time::timeout(RETRY, api.list(&params.fields(&format!("metadata.name={NAME}")))).await;
        let Ok(Ok(leases)) = listed else { return };
        let is_held = |lease: &DynamicObject| {
            let spec = &lease.data["spec"];
            let renewed = spec["renewTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
            spec["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty())
                && renewed.is_some_and(|time| Timestamp::now().as_second() - time.as_second() < ABSENT_SECONDS)
        };
        if let Some(lease) = leases.items.first().filter(|_| !leases.iter().any(is_held)) {
            let namespace = lease.metadata.namespace.as_deref().unwrap_or(NAME);
            self.warn(format!(
                "no operator holds its Lease, so the status may be out of date; see `kubectl get pods -n {namespace}`"
            ));
        }
    }

    /// Why the last read found nothing.
    pub(super) fn absence(&self) -> String {
        match (&self.name, self.kinds.as_slice()) {
            (_, [crd]) if self.listed.is_empty() => format!("the CRD {} is not installed", crd.name()),
            _ if self.listed.is_empty() => "csikeeper is not installed here; see `csikeeper install --help`".into(),
            (Some(name), [crd]) => format!("there is no {} {name}; `csikeeper status` lists all", kind_of(crd)),
            (Some(name), _) => format!("there is no driver {name}; `csikeeper status` lists all"),
            (None, _) => "there is no driver yet; see `csikeeper import --help`".into(),
        }
    }

    async fn changed(&self) {
        let params = &WatchParams { field_selector: self.selector(), ..WatchParams::default().disable_bookmarks() };
        let watches = self.listed.iter().map(|(api, version)| async move {
            let event = match api.watch(params, version).await {
                Ok(events) => Box::pin(events).next().await,
                Err(_) => None,
            };
            if !matches!(event, Some(Ok(WatchEvent::Added(_) | WatchEvent::Modified(_) | WatchEvent::Deleted(_)))) {
                sleep(RETRY).await;
            }
        });
        if self.listed.is_empty() {
            sleep(RETRY).await;
        } else {
            future::select_all(watches.map(Box::pin)).await;
        }
    }

    async fn summarize_volumes(&mut self) -> Option<VolumeSummary> {
        let mut summary = VolumeSummary::default();
        if let Err(error) = each(&self.api("", "PersistentVolume"), |volume| summary.add_volume(volume)).await {
            self.warn(format!("volumes are left out: {error:#}"));
            return None;
        }
        let attachments = self.api("storage.k8s.io", "VolumeAttachment");
        if let Err(error) = each(&attachments, |attachment| summary.add_attachment(attachment)).await {
            self.warn(format!("attachments are left out: {error:#}"));
        }
        Some(summary)
    }

    fn api(&self, group: &str, kind: &str) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)))
    }

    fn selector(&self) -> Option<String> {
        self.name.as_ref().map(|name| format!("metadata.name={name}"))
    }

    fn warn(&mut self, text: String) {
        if !self.warned.contains(&text) {
            note(&format!("warning: {text}"));
            self.warned.insert(text);
        }
    }
}

/// Lists in pages, so that a large cluster's objects are never all in memory.
async fn each(api: &Api<DynamicObject>, mut visit: impl FnMut(&Value)) -> Result<()> {
    let mut params = ListParams::default().limit(500);
    loop {
        let page = request(api.list(&params)).await?;
        for item in &page.items {
            visit(&serde_json::to_value(item).context("an object cannot be read")?);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

fn code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

fn kind_of(crd: &Object) -> &str {
    crd.text("/spec/names/kind").unwrap_or_default()
}

fn version_of(crd: &Object) -> String {
    ["/spec/group", "/spec/versions/0/name"].map(|pointer| crd.text(pointer).unwrap_or_default()).join("/")
}
