//! The files of a support bundle. Each is redacted. Secrets are read only so that their values can be masked elsewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use csikeeper_core::inspect::doctor::{Report, bundle};
use csikeeper_core::model::kind::{self, Kind};
use csikeeper_core::object::redact::{self, Known};
use csikeeper_core::{Object, ObjectId, manifest};
use futures::{StreamExt, stream};
use serde_json::json;

use super::{CONCURRENCY, Error, Examination, fatal, get_referenced, list_if_served, refusal};
use crate::cluster::client::{Api, Query};
use crate::cluster::diagnosis::Diagnosis;
use csikeeper_core::inspect::why::{self, Target};

/// Where the files go.
pub trait Archive {
    fn add(&mut self, path: &str, text: &str) -> io::Result<()>;
}

struct Collector<'a> {
    api: &'a Api,
    archive: &'a mut dyn Archive,
    known: Known,
    /// The YAML of the objects so far, by plural.
    objects: BTreeMap<&'static str, String>,
    omissions: Vec<String>,
}

impl Examination {
    /// Writes the report, objects, events and logs, and returns what had to be left out.
    pub async fn bundle(&self, archive: &mut dyn Archive) -> Result<Vec<String>, Error> {
        let (api, facts) = (&self.reader.api, &self.reader.facts);
        let mut collector =
            Collector { api, archive, known: Known::default(), objects: BTreeMap::new(), omissions: Vec::new() };
        // With no patience, young faults are followed to their end too. Only the facts are kept, for `why --from`.
        let mut diagnosis = Diagnosis::new(api, &Target::Cluster);
        drop(diagnosis.report(0).await.map_err(fatal)?);
        diagnosis.read(Target::listings_for_bundle()).await.map_err(fatal)?;
        let mut secrets = diagnosis.facts.named_secrets();
        secrets.extend(facts.secrets().cloned());
        let sees_secrets = collector.learn(secrets.iter()).await? && facts.knows(&[kind::SECRET]);
        let saved = diagnosis.facts.save(diagnosis.clock.now(), &collector.known, sees_secrets);
        collector.archive.add(why::BUNDLE_FILE, &saved)?;

        let mut scope = bundle::Scope::of(facts);
        for kind in bundle::LISTED {
            if collector.is_served(kind).await? {
                collector.list(kind, |object| scope.admits(object)).await?;
            }
        }
        for id in Report::needs(facts) {
            if let Some(kind) = bundle::NAMED.iter().find(|kind| kind.is_of(&id)) {
                collector.get(kind, &id).await?.inspect(|object| collector.keep(kind, object));
            }
        }
        if sees_secrets {
            collector.logs(scope.logs()).await?;
        } else {
            let omission = "logs: the drivers' Secrets cannot be read, so their values could not be masked there";
            collector.omissions.push(omission.to_owned());
        }

        collector.finish(&self.report)
    }
}

impl Collector<'_> {
    /// Reads the Secrets whose values must be masked, and returns whether all of them could be read.
    async fn learn(&mut self, secrets: impl Iterator<Item = &ObjectId>) -> Result<bool, Error> {
        for id in secrets {
            self.get(&kind::SECRET, id).await?.inspect(|secret| self.known.learn(secret.json()));
        }
        Ok(self.omissions.is_empty())
    }

    /// Whether discovery lists the kind; true if discovery is refused. A list request cannot tell, because the server
    /// checks rights first and so answers 403 for a kind that is not installed too.
    async fn is_served(&self, kind: &Kind) -> Result<bool, Error> {
        match self.api.resources(&kind.api_version).await {
            Ok(list) => Ok(list.unwrap_or_default()["resources"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|one| one["name"] == *kind.plural)),
            Err(error) => refusal(error).map(|_| true),
        }
    }

    async fn get(&mut self, kind: &Kind, id: &ObjectId) -> Result<Option<Object>, Error> {
        get_referenced(self.api, kind, id).await.or_else(|error| {
            self.omissions.push(format!("{id}: {}", refusal(error)?));
            Ok(None)
        })
    }

    async fn list(&mut self, kind: &'static Kind, mut admits: impl FnMut(&Object) -> bool) -> Result<(), Error> {
        let api = self.api;
        let each = |object: Object| {
            if admits(&object) {
                self.keep(kind, &object);
            }
        };
        if let Err(error) = list_if_served(api, kind, Query::default(), each).await {
            self.omissions.push(format!("{}: {}", kind.plural, refusal(error)?));
        }
        Ok(())
    }

    fn keep(&mut self, kind: &'static Kind, object: &Object) {
        let mut shown = bundle::essence(object);
        self.known.object(&mut shown);
        match manifest::to_yaml(&redact::object(&shown)) {
            Ok(yaml) => self.objects.entry(&kind.plural).or_default().extend(["---\n", &yaml]),
            Err(error) => self.omissions.push(format!("{}: {error}", object.id())),
        }
    }

    async fn logs(&mut self, logs: Vec<bundle::Log>) -> Result<(), Error> {
        let api = self.api;
        let requests =
            logs.into_iter().map(|log| async move { (api.log(&log.pod, &log.container, log.previous).await, log) });
        let mut answers = stream::iter(requests).buffer_unordered(CONCURRENCY);
        let mut forbidden = BTreeSet::new();
        while let Some((answer, log)) = answers.next().await {
            match answer {
                Ok(text) => self.archive.add(&log.path(), &redact::text(&self.known.text(&text)))?,
                Err(error) if error.code() == Some(403) && !forbidden.insert(log.pod.namespace.clone()) => {}
                // One node that does not answer is no reason to give up the rest.
                Err(error) => self.omissions.push(format!("{}: {error}", log.path())),
            }
        }
        Ok(())
    }

    fn finish(self, report: &Report) -> Result<Vec<String>, Error> {
        let mut report = json!(report);
        self.known.object(&mut report);
        self.archive.add("report.json", &manifest::to_json(&report).map_err(io::Error::other)?)?;
        for (plural, yaml) in &self.objects {
            self.archive.add(&format!("objects/{plural}.yaml"), yaml)?;
        }
        let omissions: Vec<String> = self.omissions.iter().map(|omission| self.known.text(omission)).collect();
        if !omissions.is_empty() {
            self.archive.add("omitted.txt", &(omissions.join("\n") + "\n"))?;
        }
        Ok(omissions)
    }
}
