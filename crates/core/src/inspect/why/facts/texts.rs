//! Many objects in little memory. Each is kept as JSON, compressed against the first object of its kind.

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

use crate::Object;

#[derive(Default)]
pub(super) struct Texts {
    /// Each kind, with the JSON of its first object.
    models: Vec<(String, Vec<u8>)>,
    /// Each with the place of its model.
    compressed: Vec<(usize, Box<[u8]>)>,
}

impl Texts {
    /// Returns the object's place.
    pub(super) fn push(&mut self, object: &Object) -> usize {
        let json = serde_json::to_vec(object).unwrap_or_default();
        let model = self.models.iter().position(|(kind, _)| kind == object.kind()).unwrap_or_else(|| {
            self.models.push((object.kind().to_owned(), json.clone()));
            self.models.len() - 1
        });
        self.compressed.push((model, compress_prepend_size_with_dict(&json, &self.models[model].1).as_slice().into()));
        self.compressed.len() - 1
    }

    pub(super) fn get(&self, place: usize) -> Option<Object> {
        let (model, bytes) = self.compressed.get(place)?;
        serde_json::from_slice(&decompress_size_prepended_with_dict(bytes, &self.models[*model].1).ok()?).ok()
    }
}
