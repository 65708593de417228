//! Who has loaded the certificates, and so has to be waited for in a rotation.

use csikeeper_core::api::TlsSpec;
use csikeeper_core::reconcile::apply::content;
use csikeeper_core::render::tls;
use csikeeper_core::state::Revision;
use csikeeper_core::{Object, ObjectId};
use csikeeper_pki::Consumer;
use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::client::Error;
use crate::cluster::watch::{Source, View};
use crate::reconciler::Pass;

#[derive(Default, PartialEq)]
pub(super) struct Consumers {
    pub(super) loaders: Vec<Consumer>,
    /// The webhook configurations whose `caBundle` is not the present `ca.crt`.
    pub(super) outdated_bundles: Vec<String>,
}

/// The `caBundle` of each webhook of a configuration.
#[derive(PartialEq)]
struct Bundles(Vec<Vec<u8>>);

impl Pass<'_> {
    pub(super) async fn consumers(&mut self, spec: &TlsSpec, revisions: &[&Revision]) -> Result<Consumers, Error> {
        let objects: Vec<&Object> = revisions.iter().flat_map(|revision| &revision.objects).collect();
        let mut consumers = Consumers::default();
        for identity in &spec.identities {
            let secret = self.secret(&identity.secret_name);
            let uses = |object: &&&Object| content::references(object).iter().any(|used| used.id == secret);
            let mut workloads: Vec<ObjectId> = objects.iter().filter(uses).map(|object| object.id()).collect();
            workloads.sort();
            workloads.dedup();
            if workloads.is_empty() {
                // Whatever does use it cannot be seen, and gets the time of a pod that is not restarted.
                let name = format!("the readers of {secret}");
                consumers.loaders.push(Consumer::reloading(name, &identity.name, Timestamp::UNIX_EPOCH));
            }
            let restarts = self.settings.restart_on_change.covers(&secret);
            for workload in &workloads {
                for pod in self.pods_of(workload).await? {
                    let consumer = if restarts { Consumer::restarting } else { Consumer::reloading };
                    let created = Timestamp::from_second(pod.created).unwrap_or_default();
                    consumers.loaders.push(consumer(format!("pod {}", pod.name), identity.name.clone(), created));
                }
            }
        }
        // Only the target's are applied, so waiting for any other would be waiting for ever.
        for object in revisions.first().into_iter().flat_map(|target| &target.objects) {
            if self.has_outdated_bundle(object).await? {
                consumers.outdated_bundles.push(object.id().to_string());
            }
        }
        Ok(consumers)
    }

    async fn has_outdated_bundle(&mut self, object: &Object) -> Result<bool, Error> {
        let Some(bundle) = self.bundle_for(object).await? else { return Ok(false) };
        let Some(kind) = self.kind_of(object).await? else { return Ok(false) };
        let id = object.id();
        let live = self.reads.get::<Bundles>(&Source::one((*kind).clone(), &id), &id).await?;
        Ok(live.is_some_and(|live| live.0.iter().any(|present| *present != bundle)))
    }
}

impl View for Bundles {
    fn of(configuration: &Value) -> Option<Self> {
        Some(Self(tls::bundles(configuration)))
    }
}
