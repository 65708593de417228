//! One render of a resource, as it is stored for repair and rollback.

use serde::{Deserialize, Serialize};

use crate::Object;
use crate::object::Digest;
use crate::object::keys::FORMAT;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub format: u32,
    /// A hash of the objects.
    pub id: String,
    pub objects: Vec<Object>,
}

impl Revision {
    pub fn new(objects: Vec<Object>) -> Self {
        Self { format: FORMAT, id: Digest::of(&objects).short(12), objects }
    }
}
