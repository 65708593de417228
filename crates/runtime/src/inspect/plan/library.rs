//! Plans for a vendor's program.

use std::fmt;

use csikeeper_core::Object;
use csikeeper_core::inspect::plan::text;
use csikeeper_core::inspect::text::{Plain, Text, Tone};
use csikeeper_core::model::kind::DEPLOYMENT;
use csikeeper_core::model::wave::Wave;
use serde::{Serialize, Serializer};

use super::{Plan, Proposal, plan};
use crate::cluster::client::Api;
use crate::{Error, Operator};

impl Operator {
    /// What applying `objects` would do, as `csikeeper plan` shows it for a StorageDriver. It writes nothing, and needs
    /// the operator's rights. Objects of a kind that the operator does not manage, such as Secrets, count as applied,
    /// and at least one must be of a kind that it does.
    ///
    /// Unless the options name an image, it is that of the operator's Deployment.
    pub async fn plan(mut self, objects: impl IntoIterator<Item = Object>) -> Result<Plan, Error> {
        let is_managed = |object: &Object| self.kinds.iter().any(|managed| managed.source.kind.is_of(&object.id()));
        let (resources, mut companions): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_managed);
        if resources.is_empty() {
            let kinds =
                self.kinds.iter().map(|it| format!("{} of {}", it.source.kind.name, it.source.kind.api_version));
            return Err(Error::Plan(format!(
                "there is no {} among the objects",
                kinds.collect::<Vec<_>>().join(" or ")
            )));
        }
        companions.sort_by_key(Wave::of);

        let (identity, api) = (self.options.clone().into_identity(), Api { client: self.client.clone() });
        let id = DEPLOYMENT.id(Some(&identity.namespace), &identity.name);
        let deployment = api.get(&DEPLOYMENT, &id).await.map_err(|error| Error::Plan(error.to_string()))?;
        let mut containers = deployment.iter().flat_map(|it| it.items("/spec/template/spec/containers"));
        let image = containers.find(|it| it["name"] == identity.name).and_then(|it| it["image"].as_str());
        self.options.image = identity.image.or(image.map(Into::into));
        let account = deployment.as_ref().and_then(|it| it.text("/spec/template/spec/serviceAccountName"));
        let operator_user = account.map(|account| format!("system:serviceaccount:{}:{account}", identity.namespace));

        let proposal = Proposal { resources, companions, foundations: Vec::new(), operator_user };
        Box::pin(plan(self, &proposal)).await.map_err(|error| Error::Plan(error.to_string()))
    }
}

impl Plan {
    /// As for `kubectl diff`: 0 if nothing would change, 1 if something would, and 2 if the change would fail.
    pub fn exit_code(&self) -> u8 {
        self.report.result as u8
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = Plain::default();
        for note in &self.notes {
            shown.line(Tone::Plain, note);
        }
        text::write(&mut shown, &self.report);
        f.write_str(&shown.0)
    }
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.report.serialize(serializer)
    }
}
