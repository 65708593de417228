//! Keeping the certificates of `spec.tls`. `csikeeper-pki` makes every decision.

mod consumers;
mod secret;

use std::collections::BTreeMap;
use std::sync::Arc;

use csikeeper_core::api::TlsSpec;
use csikeeper_core::reconcile::status::Part;
use csikeeper_core::render::tls;
use csikeeper_core::state::Revision;
use csikeeper_core::{Object, ObjectId, Problem};
use csikeeper_pki::{Config, Observed, Target};
use jiff::Timestamp;

use self::consumers::Consumers;
use self::secret::Secret;
use super::Pass;
use crate::cluster::client::{Error, Failure};
use crate::cluster::events::Event;
use crate::metrics::Validity;

/// Timers stand still while a machine is suspended, and certificates expire by the wall clock.
const LONGEST_SLEEP_SECONDS: i64 = 600;

/// What is carried from pass to pass.
#[derive(Default)]
pub(super) struct Certificates {
    /// The last verdict, which stands until what it was made from changes or its time comes. Handshakes are slow.
    last: Option<(Basis, Part, Option<Timestamp>)>,
}

#[derive(PartialEq)]
struct Basis {
    spec: TlsSpec,
    secrets: BTreeMap<ObjectId, Arc<Secret>>,
    consumers: Consumers,
}

impl Pass<'_> {
    /// The Secrets that the certificates are kept in. They are in the inventory, and in no revision.
    pub(super) fn tls_secrets(&self) -> Vec<ObjectId> {
        self.state.tls.as_ref().map(|spec| self.secrets_of(spec)).unwrap_or_default()
    }

    /// Why the Secrets that the spec adds cannot be ours. Such a spec is not accepted, so that no pod mounts a
    /// stranger's Secret and the other certificates go on being renewed.
    pub(super) async fn secret_conflicts(&mut self) -> Result<Vec<Problem>, Error> {
        let Some(spec) = &self.settings.tls else { return Ok(Vec::new()) };
        let (wanted, known, authority) = (self.secrets_of(spec), self.tls_secrets(), self.authority());
        if wanted.iter().filter(|id| **id == authority).count() > 1 {
            let message = format!("spec.tls: {authority} holds the CA's key; choose another secretName");
            return Ok(vec![Problem::invalid(message)]);
        }
        let mut problems = Vec::new();
        for id in wanted.iter().filter(|id| !known.contains(id)) {
            if let Some(secret) = self.read_secret(id).await? {
                problems.extend(self.conflict_over(&secret).await?);
            }
        }
        Ok(problems)
    }

    /// Issues, renews and rotates. `revisions` are those whose workloads may be running.
    pub(super) async fn keep_certificates(&mut self, revisions: &[&Revision]) -> Result<(), Error> {
        let Some(spec) = self.state.tls.clone() else {
            self.memory.certificates.last = None;
            self.memory.metrics.certificates(Vec::new());
            return Ok(());
        };
        let part = match self.certify(spec, revisions).await {
            Ok(part) => part,
            Err(Failure::Problem(problem)) => Part { faults: vec![problem], ..Part::new(tls::COMPONENT) },
            Err(Failure::Request(error)) => return Err(error),
        };
        self.findings.parts.push(part);
        Ok(())
    }

    /// The trust bundle that a webhook configuration asks for, once there is one.
    pub(super) async fn bundle_for(&mut self, object: &Object) -> Result<Option<Vec<u8>>, Error> {
        let mut identities = self.state.tls.iter().flat_map(|spec| &spec.identities);
        let Some(identity) = identities.find(|identity| tls::wanted_bundle(object) == Some(&identity.name)) else {
            return Ok(None);
        };
        let secret = self.read_secret(&self.secret(&identity.secret_name)).await?;
        Ok(secret.and_then(|secret| secret.data.get("ca.crt").map(Into::into)))
    }

    async fn certify(&mut self, spec: TlsSpec, revisions: &[&Revision]) -> Result<Part, Failure> {
        let config = tls::config(&spec)?;
        let mut secrets = BTreeMap::new();
        for source in spec.identities.iter().filter_map(|identity| identity.from_secret.as_ref()) {
            let id = self.secret(&source.name);
            // A Secret of ours that has become a source is the user's from now on, and must not be pruned.
            self.state.forget(&id);
            secrets.extend(self.read_secret(&id).await?.map(|secret| (id, secret)));
        }
        for id in self.secrets_of(&spec) {
            if let Some(secret) = self.read_secret(&id).await? {
                secrets.insert(id, self.claim_secret(secret).await?);
            }
        }

        let basis = Basis { consumers: self.consumers(&spec, revisions).await?, spec, secrets };
        let now = Timestamp::now();
        let last = self.memory.certificates.last.take();
        let standing = last.filter(|(known, _, next)| *known == basis && next.is_none_or(|next| next > now));
        let (part, next) = match standing {
            Some((_, part, next)) => (part, next),
            None => self.decide_certificates(&config, &basis, revisions, now).await?,
        };
        if next.is_some_and(|next| !self.clock.before(next.as_second().min(now.as_second() + LONGEST_SLEEP_SECONDS))) {
            self.reads.expire();
        }
        self.memory.certificates.last = Some((basis, part.clone(), next));
        Ok(part)
    }

    async fn decide_certificates(
        &mut self,
        config: &Config,
        basis: &Basis,
        revisions: &[&Revision],
        now: Timestamp,
    ) -> Result<(Part, Option<Timestamp>), Failure> {
        self.memory.metrics.certificates(self.validities(basis));
        let outcome = csikeeper_pki::reconcile(config, &self.observed(basis), now);
        let objects = revisions.first().map_or(&[][..], |revision| &revision.objects);
        for write in &outcome.writes {
            let is_target = |name: &String| matches!(&write.target, Target::Identity(target) if target == name);
            let identity = basis.spec.identities.iter().find(|identity| is_target(&identity.name));
            let id = identity.map_or_else(|| self.authority(), |identity| self.secret(&identity.secret_name));
            self.write_secret(&id, basis.secrets.get(&id).map(AsRef::as_ref), &write.data, objects).await?;
            if identity.is_some() {
                self.events.push(Event::of(tls::COMPONENT, "CertificateWritten", format!("{id} was written")));
            }
        }
        Ok((csikeeper_core::reconcile::status::certificates(&outcome, &self.authority()), outcome.next_check))
    }

    /// Of the certificates that pods are given, and of the generated CA.
    fn validities(&self, basis: &Basis) -> Vec<(String, Validity)> {
        let validity = |id: ObjectId| {
            let key = if id == self.authority() { "ca.crt" } else { "tls.crt" };
            let validity = csikeeper_pki::validity(basis.secrets.get(&id)?.data.get(key)?)?;
            Some((format!("{}/{}", id.namespace?, id.name), validity))
        };
        self.secrets_of(&basis.spec).into_iter().filter_map(validity).collect()
    }

    fn observed(&self, basis: &Basis) -> Observed {
        let data = |id: ObjectId| basis.secrets.get(&id).map(|secret| secret.data.clone());
        let mut observed = Observed::default();
        observed.authority = data(self.authority());
        observed.consumers.clone_from(&basis.consumers.loaders);
        observed.outdated_bundles.clone_from(&basis.consumers.outdated_bundles);
        for identity in &basis.spec.identities {
            let named = |data| (identity.name.clone(), data);
            observed.secrets.extend(data(self.secret(&identity.secret_name)).map(named));
            let source = identity.from_secret.as_ref().and_then(|source| data(self.secret(&source.name)));
            observed.sources.extend(source.map(named));
        }
        observed
    }

    fn secrets_of(&self, spec: &TlsSpec) -> Vec<ObjectId> {
        let identities = spec.identities.iter().map(|identity| self.secret(&identity.secret_name));
        identities.chain([self.authority()]).collect()
    }

    fn secret(&self, name: &str) -> ObjectId {
        ObjectId::new("", "Secret", self.state.namespace.as_deref(), name)
    }

    /// Like all stored state, it is in the operator's namespace.
    fn authority(&self) -> ObjectId {
        ObjectId::new("", "Secret", Some(&self.shared.namespace), &format!("{}-ca", self.memory.owner.storage_name()))
    }
}
