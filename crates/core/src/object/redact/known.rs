//! Masking the very values that some Secrets hold, wherever a program has printed them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{MASK, names};
use crate::object::base64;

/// Anything shorter, such as `admin` or `true`, would match ordinary text.
const SHORTEST: usize = 6;

/// The values by how they start, so that one pass over a text finds them all.
#[derive(Clone, Default)]
pub struct Known(HashMap<Vec<u8>, BTreeSet<String>>);

impl Known {
    /// Learns each value whole and by line, the secret-looking parts of one that is a file, and their encodings.
    pub fn learn(&mut self, secret: &Value) {
        let data = BTreeMap::<String, ByteString>::deserialize(&secret["data"]).unwrap_or_default();
        for bytes in data.values() {
            if bytes.0.len() >= SHORTEST {
                self.insert(json!(bytes).as_str().unwrap_or_default());
            }
            self.learn_text(&String::from_utf8_lossy(&bytes.0));
        }
    }

    /// Learns a value that is not from a Secret's `data`, in the same forms.
    pub fn learn_value(&mut self, value: &str) {
        if value.len() >= SHORTEST {
            self.insert(&base64::encode(value));
            self.learn_text(value);
        }
    }

    /// Forgets the values that are part of a name which is shown anyway, such as a namespace that a Secret repeats.
    pub fn disclose(&mut self, name: &str) {
        self.0.values_mut().for_each(|values| values.retain(|value| !name.contains(value)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Masks every stretch that a value covers, so that values which overlap leave no remainder.
    pub fn text(&self, text: &str) -> String {
        let (mut shown, mut done) = (String::new(), 0);
        for (start, head) in text.as_bytes().windows(SHORTEST).enumerate() {
            let values = self.0.get(head).into_iter().flatten();
            let found = values.filter(|value| text.as_bytes()[start..].starts_with(value.as_bytes()));
            let Some(end) = found.map(|value| start + value.len()).max() else { continue };
            if start >= done {
                shown.extend([&text[done..start], MASK]);
            }
            done = done.max(end);
        }
        shown + &text[done..]
    }

    /// Masks them in every string of an object.
    pub fn object(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(list) => list.iter_mut().for_each(|item| self.object(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.object(item)),
            _ => {}
        }
    }

    fn learn_text(&mut self, text: &str) {
        // A program that quotes a value escapes its control characters, so the parts between them are learnt too.
        let lines = text.lines().chain(text.split(char::is_control)).flat_map(|line| secret_parts(line).chain([line]));
        for value in lines.map(str::trim).filter(|value| value.len() >= SHORTEST) {
            let quoted = json!(value).to_string();
            self.insert(value);
            let quoted = &quoted[1..quoted.len() - 1];
            self.insert(quoted);
            // Go's JSON escapes these too.
            self.insert(&quoted.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"));
        }
    }

    fn insert(&mut self, value: &str) {
        // Masking a password that is `password` would give it away, and hide the names of other secrets.
        if let Some(head) = value.as_bytes().get(..SHORTEST).filter(|_| !names::is_keyword(value)) {
            self.0.entry(head.to_vec()).or_default().insert(value.to_owned());
        }
    }
}

impl std::fmt::Debug for Known {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Known").finish_non_exhaustive()
    }
}

/// The values of secret-looking names in a line of INI, YAML or JSON.
fn secret_parts(line: &str) -> impl Iterator<Item = &str> {
    line.split(',').chain([line]).filter_map(|entry| {
        let (name, value) = entry.rsplit('{').next()?.split_once(['=', ':'])?;
        let value = value.trim_matches([' ', '\t', '"', '\'', '}', ',']);
        names::is_secret(name, value).then_some(value)
    })
}
