//! Reading the resources, their volumes and the operator's Lease, and waiting for a change.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use csikeeper_core::Object;
use csikeeper_core::inspect::status::{Overview, VolumeSummary};
use csikeeper_core::model::kind::{Kind, PERSISTENT_VOLUME, VOLUME_ATTACHMENT};
use csikeeper_runtime::client::{Api, Error, Query};
use futures::future;
use tokio::time::{Instant, sleep, timeout_at};

use super::operator::Sign;
use crate::cluster::explain;
use crate::kinds::Target;
use crate::output::note;
use crate::{install, kinds, progress};

/// How often to read what is not watched: volumes, the Lease, and kinds that have no CRD yet.
const REFRESH: Duration = Duration::from_secs(10);
/// The least time between two reads.
const PACE: Duration = Duration::from_millis(250);
/// The time to the next read after a failure, or without the right to watch.
const RETRY: Duration = Duration::from_secs(2);
pub(super) struct Reader {
    api: Api,
    name: Option<String>,
    /// The CRDs of the kinds that are asked for.
    kinds: Vec<Object>,
    /// Each kind that the last read found, and its resource version then.
    listed: Vec<(Kind, String)>,
    due: Instant,
    summary: Option<(Instant, Option<VolumeSummary>)>,

    /// The warnings already printed, so that none is repeated.
    warned: BTreeSet<String>,
}

impl Reader {
    pub(super) async fn new(api: Api, target: Option<Target>) -> Result<Self> {
        let mut kinds = kinds::all(&api).await?;
        if let Some(target) = &target {
            kinds = target.among(kinds)?;
        }
        let name = target.map(|target| target.name);
        let (listed, warned) = Default::default();
        Ok(Self { api, name, kinds, listed, due: Instant::now(), summary: None, warned })
    }

    /// The resources as they are now. A kind that may not be listed is left out with a warning, unless nothing else
    /// was found, or `all` of them are needed.
    pub(super) async fn resources(&mut self, all: bool) -> Result<Vec<Overview>> {
        self.listed.clear();
        self.due = Instant::now() + REFRESH;
        let selector = self.selector();
        let (mut resources, mut refusals) = (Vec::new(), Vec::new());
        let mut operators = Vec::new();
        for (kind, operator) in self.kinds.iter().map(|crd| (install::kind_of(crd), kinds::operator_of(crd))) {
            match self.api.list_matching(&kind, Query::fields(&selector)).await {
                Ok(list) => {
                    resources.extend(list.objects.iter().map(Overview::of));
                    operators.resize(resources.len(), operator.to_owned());
                    self.listed.push((kind, list.version));
                }
                Err(error) if error.code() == Some(404) => {}
                // The server checks rights first, so it also answers 403 for a kind that it does not serve.
                Err(error) if error.code() == Some(403) => match self.api.resources(&kind.api_version).await {
                    Ok(None) => {}
                    Err(timeout @ Error::TimedOut(_)) => return Err(explain(timeout)),
                    _ => refusals.push(explain(error).context(format!("cannot list the kind {}", kind.name))),
                },
                Err(error) => return Err(explain(error)),
            }
        }
        if !refusals.is_empty() && (resources.is_empty() || (all && self.name.is_none())) {
            return Err(refusals.swap_remove(0));
        }
        match (&self.name, resources.as_slice()) {
            (Some(_), [first, second, ..]) => return Err(kinds::ambiguity(&first.owner, &second.owner)),
            (Some(_), _) => {}
            (None, _) => refusals.iter().for_each(|refusal| self.warn(format!("{refusal:#}"))),
        }
        let mut start = 0;
        for run in operators.chunk_by(String::eq) {
            let sign = Sign::read(&self.api, &run[0]).await;
            sign.warning(&run[0]).into_iter().for_each(|warning| self.warn(warning));
            sign.verify(&self.api, &mut resources[start..start + run.len()]).await;
            start += run.len();
        }
        Ok(resources)
    }

    /// The resources after the next change, or when a refresh is due. A failed read is retried until it succeeds.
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

    /// Adds each resource's volumes.
    pub(super) async fn complete(&mut self, resources: &mut [Overview]) {
        let is_old = self.summary.as_ref().is_none_or(|(time, _)| time.elapsed() >= REFRESH);
        if is_old && resources.iter().any(|resource| !resource.drivers.is_empty()) {
            self.summary = Some((Instant::now(), self.summarize_volumes().await));
        }
        for resource in &mut *resources {
            resource.volumes = self.summary.as_ref().and_then(|(_, summary)| summary.as_ref()?.of(&resource.drivers));
        }
    }

    /// Why the last read found nothing.
    pub(super) fn absence(&self) -> String {
        match (&self.name, self.kinds.as_slice()) {
            (_, [crd]) if self.listed.is_empty() => format!("the CRD {} is not installed", crd.name()),
            _ if self.listed.is_empty() => "csikeeper is not installed here; see `csikeeper install --help`".into(),
            (Some(name), [crd]) => format!("there is no {} {name}; `csikeeper status` lists all", kind_name(crd)),
            (Some(name), _) => format!("there is no driver {name}; `csikeeper status` lists all"),
            (None, _) => "there is no driver yet; see `csikeeper import --help`".into(),
        }
    }

    async fn changed(&self) {
        let selector = &self.selector();
        let watches = self.listed.iter().map(|(kind, version)| async move {
            if !self.api.wait_for_change(kind, Query::fields(selector), version).await {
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
        let volumes =
            self.api.for_each(&PERSISTENT_VOLUME, Query::default().lean(), |volume| summary.add_volume(volume.json()));
        if let Err(error) = progress::shown(volumes).await.map_err(explain) {
            self.warn(format!("volumes are left out: {error:#}"));
            return None;
        }
        let add = |attachment: Object| summary.add_attachment(attachment.json());
        if let Err(error) =
            progress::shown(self.api.for_each(&VOLUME_ATTACHMENT, Query::default().lean(), add)).await.map_err(explain)
        {
            self.warn(format!("attachments are left out: {error:#}"));
        }
        Some(summary)
    }

    /// The field selector for the name that was asked for. It is empty if all resources are wanted.
    fn selector(&self) -> String {
        self.name.as_ref().map(|name| format!("metadata.name={name}")).unwrap_or_default()
    }

    fn warn(&mut self, text: String) {
        if !self.warned.contains(&text) {
            note(&format!("warning: {text}"));
            self.warned.insert(text);
        }
    }
}

fn kind_name(crd: &Object) -> &str {
    crd.text("/spec/names/kind").unwrap_or_default()
}
