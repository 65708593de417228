//! One render of a resource, as it is stored for repair and rollback.

use serde::{Deserialize, Serialize};

use crate::Object;
use crate::model::content::HashKey;
use crate::object::Digest;
use crate::object::keys::FORMAT;
use crate::object::redact::Known;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub format: u32,
    /// A hash of the objects.
    pub id: String,
    pub objects: Vec<Object>,
    /// For a chart's objects, which are stored sealed: the values from Secrets that they may hold.
    #[serde(default, rename = "secretValues", skip_serializing_if = "Option::is_none")]
    pub secret_values: Option<Vec<String>>,
}

impl Revision {
    pub fn new(objects: Vec<Object>) -> Self {
        Self { format: FORMAT, id: Digest::of(&objects).short(12), objects, secret_values: None }
    }

    /// The same objects, to be stored sealed. The id is keyed, or it would let anyone test guesses at a password.
    #[must_use]
    pub fn sealed(self, key: &HashKey, secret_values: Vec<String>) -> Self {
        Self { id: key.digest(&self.objects, 12), secret_values: Some(secret_values), ..self }
    }

    /// Teaches `known` the secret values that its objects may hold.
    pub fn teach(&self, known: &mut Known) {
        let Some(values) = &self.secret_values else { return };
        for value in values {
            known.learn_value(value);
        }
        self.objects.iter().filter(|object| object.is("", "Secret")).for_each(|secret| known.learn(secret.json()));
        self.objects.iter().for_each(|object| known.disclose(&object.id().to_string()));
    }
}
