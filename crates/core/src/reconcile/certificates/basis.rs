//! Everything but the time that `csikeeper-pki` decides from: the Secrets, and who has loaded them.

use std::collections::BTreeMap;
use std::sync::Arc;

use csikeeper_pki::{Consumer, Observed, Target};
use jiff::Timestamp;

use super::{authority, bundle_for, secret, secrets_of};
use crate::api::{TlsIdentity, TlsSpec};
use crate::model::content::{self, TlsSecret};
use crate::reconcile::{ReconcileFacts, Request, Step};
use crate::state::{Revision, State};
use crate::{Object, ObjectId};

#[derive(PartialEq)]
pub struct Basis {
    spec: TlsSpec,
    namespace: Option<String>,
    authority: ObjectId,
    /// Those that exist, of ours and of the user's.
    pub secrets: BTreeMap<ObjectId, Arc<TlsSecret>>,
    /// Who has loaded a certificate, and so has to be waited for in a rotation.
    consumers: Vec<Consumer>,
    /// The webhook configurations whose `caBundle` is not the present `ca.crt`.
    outdated_bundles: Vec<String>,
}

impl Basis {
    /// `running` are the revisions whose workloads may be running, with the target first.
    pub fn of(
        request: &Request,
        state: &State,
        spec: &TlsSpec,
        running: &[&Revision],
        facts: &ReconcileFacts,
    ) -> Step<Self> {
        let sources = spec.identities.iter().filter_map(|identity| identity.from_secret.as_ref());
        let mut secrets = BTreeMap::new();
        for id in sources.map(|source| secret(state, &source.name)).chain(secrets_of(request, state, spec)) {
            secrets.extend(facts.tls_secret(&id)?.map(|secret| (id, secret.clone())));
        }
        let mut consumers = Vec::new();
        for identity in &spec.identities {
            consumers.extend(consumers_of(request, state, identity, running, facts)?);
        }
        let mut outdated_bundles = Vec::new();
        // Only the target's configurations are applied, so waiting for any other would be waiting for ever.
        for object in running.first().into_iter().flat_map(|target| &target.objects) {
            if let Some(bundle) = bundle_for(state, object, facts)?
                && facts.ca_bundles(object)?.iter().any(|present| present != bundle)
            {
                outdated_bundles.push(object.id().to_string());
            }
        }
        let (spec, namespace, authority) = (spec.clone(), state.namespace.clone(), authority(request));
        Ok(Self { spec, namespace, authority, secrets, consumers, outdated_bundles })
    }

    pub fn observed(&self) -> Observed {
        let data = |id: &ObjectId| self.secrets.get(id).map(|secret| secret.data.clone());
        let mut observed = Observed::default();
        observed.authority = data(&self.authority);
        observed.consumers.clone_from(&self.consumers);
        observed.outdated_bundles.clone_from(&self.outdated_bundles);
        for identity in &self.spec.identities {
            let named = |data| (identity.name.clone(), data);
            observed.secrets.extend(data(&self.id(&identity.secret_name)).map(named));
            let source = identity.from_secret.as_ref().and_then(|source| data(&self.id(&source.name)));
            observed.sources.extend(source.map(named));
        }
        observed
    }

    /// The Secret that a write of `csikeeper-pki` is for.
    pub fn secret_of(&self, target: &Target) -> ObjectId {
        let is_target = |identity: &&TlsIdentity| matches!(target, Target::Identity(name) if *name == identity.name);
        let identity = self.spec.identities.iter().find(is_target);
        identity.map_or_else(|| self.authority.clone(), |identity| self.id(&identity.secret_name))
    }

    /// From and until when each certificate that pods are given is valid, and the generated CA, by `namespace/name`.
    pub fn validities(&self) -> Vec<(String, (i64, i64))> {
        let leaves = self.spec.identities.iter().map(|identity| (self.id(&identity.secret_name), "tls.crt"));
        let validity = |(id, key): (ObjectId, &str)| {
            let validity = csikeeper_pki::validity(self.secrets.get(&id)?.data.get(key)?)?;
            Some((format!("{}/{}", id.namespace?, id.name), validity))
        };
        leaves.chain([(self.authority.clone(), "ca.crt")]).filter_map(validity).collect()
    }

    fn id(&self, name: &str) -> ObjectId {
        ObjectId::new("", "Secret", self.namespace.as_deref(), name)
    }
}

fn consumers_of(
    request: &Request,
    state: &State,
    identity: &TlsIdentity,
    running: &[&Revision],
    facts: &ReconcileFacts,
) -> Step<Vec<Consumer>> {
    let secret = secret(state, &identity.secret_name);
    let uses = |object: &&Object| content::references(object).iter().any(|used| used.id == secret);
    let mut workloads: Vec<ObjectId> =
        running.iter().flat_map(|revision| &revision.objects).filter(uses).map(Object::id).collect();
    workloads.sort();
    workloads.dedup();
    if workloads.is_empty() {
        // Whatever does use the Secret cannot be seen, and gets the time of a pod that is not restarted.
        return Ok(vec![Consumer::reloading(
            format!("the readers of {secret}"),
            &identity.name,
            Timestamp::UNIX_EPOCH,
        )]);
    }
    let restarts = request.settings.restart_on_change.covers(&secret);
    let consumer = if restarts { Consumer::restarting } else { Consumer::reloading };
    let mut consumers = Vec::new();
    for workload in &workloads {
        for pod in facts.pods_of(workload)? {
            let created = Timestamp::from_second(pod.created).unwrap_or_default();
            consumers.push(consumer(format!("pod {}", pod.name), identity.name.clone(), created));
        }
    }
    Ok(consumers)
}
