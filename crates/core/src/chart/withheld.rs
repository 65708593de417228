//! Keeping passwords out of a file that records a chart's values.

use serde_json::Value;

use super::values::{self, Values};
use crate::Object;
use crate::object::names::listing;
use crate::object::{base64, redact};

/// What stands in a file for a value that it must not hold.
const MARK: &str = "(withheld)";
/// The fields whose value names something, and so is no password, whatever the chart calls the value.
const REFERENCES: [&str; 5] = ["/name", "/secretName", "/key", "secret-name", "secret-namespace"];

/// Values in which some are marked as withheld.
#[derive(Clone, Debug, PartialEq)]
pub struct Withheld(Value);

impl Withheld {
    /// Values as a file has recorded them.
    pub fn recorded(values: Values) -> Self {
        Self(Value::Object(values))
    }

    /// Withholds each value that looks like a password, or that the chart puts into its `secrets` and into none of the
    /// objects that are `kept`.
    pub fn of(values: &Values, secrets: &[Object], kept: &[Object]) -> Self {
        let (values, kept) = (Value::Object(values.clone()), serde_json::json!(kept));
        let (masked, public) = (redact::object(&values), values::leaves(&kept));
        let encoded = secrets.iter().filter_map(|secret| secret.json()["data"].as_object()).flatten();
        let encoded = encoded.filter_map(|(_, value)| value.as_str());
        let private: Vec<String> =
            encoded.flat_map(|it| [it.to_owned(), base64::decode_text(it).unwrap_or_default()]).collect();
        let mut marked = values.clone();
        for (_, pointer, leaf) in values::leaves(&values) {
            let Some(text) = values::text_of(leaf).filter(|text| !text.trim().is_empty()) else { continue };
            let is_reference = |(_, at, leaf): &(String, String, &Value)| {
                **leaf == *text && REFERENCES.iter().any(|it| at.ends_with(it))
            };
            let is_public =
                |(.., leaf): &(String, String, &Value)| values::text_of(leaf).is_some_and(|it| it.contains(&text));
            let is_secret = if masked.pointer(&pointer) == Some(leaf) {
                private.iter().any(|data| data.contains(text.trim())) && !public.iter().any(is_public)
            } else {
                !public.iter().any(is_reference)
            };
            if let Some(place) = marked.pointer_mut(&pointer).filter(|_| is_secret) {
                *place = MARK.into();
            }
        }
        Self(marked)
    }

    /// Also withholds what `earlier` did.
    pub fn extend(&mut self, earlier: &Self) {
        for (_, pointer) in earlier.places() {
            self.0
                .pointer_mut(&pointer)
                .into_iter()
                .filter(|it| values::text_of(it).is_some())
                .for_each(|it| *it = MARK.into());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.places().is_empty()
    }

    /// The keys of the withheld values, for a message.
    pub fn keys(&self) -> String {
        listing(&self.places().into_iter().map(|(path, _)| path).collect::<Vec<_>>())
    }

    /// The values, with their marks.
    pub fn values(&self) -> Values {
        self.0.as_object().cloned().unwrap_or_default()
    }

    /// Puts back the withheld values that `source` has.
    pub fn fill(&mut self, source: &Values) {
        let source = Value::Object(source.clone());
        for (_, pointer) in self.places() {
            if let Some((place, value)) = self.0.pointer_mut(&pointer).zip(source.pointer(&pointer)) {
                place.clone_from(value);
            }
        }
    }

    /// Puts back each of `values` that `public` shows already.
    pub fn disclose(&mut self, values: &Values, public: &Values) {
        let (values, public) = (Value::Object(values.clone()), Value::Object(public.clone()));
        for (_, pointer) in self.places().into_iter().filter(|(_, at)| values.pointer(at) == public.pointer(at)) {
            if let Some((place, value)) = self.0.pointer_mut(&pointer).zip(values.pointer(&pointer)) {
                place.clone_from(value);
            }
        }
    }

    /// The key of a withheld one among `values` for which `saved` has another value, or none if it `must_have` one.
    pub fn contradicted(&self, values: &Values, saved: &Values, must_have: bool) -> Option<String> {
        let saved = self.only(saved);
        let differs =
            |(key, value): &(String, Value)| *value != MARK && saved.get(key).map_or(must_have, |it| it != value);
        self.only(values).into_iter().find(differs).map(|(key, _)| key)
    }

    /// The values with a stand-in for each withheld one. Two renders with different `variant`s thus differ wherever a
    /// withheld value goes, as they do wherever a generated one does.
    pub fn with_stand_ins(&self, variant: char) -> Values {
        let mut filled = self.clone();
        for (index, (_, pointer)) in self.places().into_iter().enumerate() {
            filled.0.pointer_mut(&pointer).into_iter().for_each(|place| *place = stand_in(variant, index).into());
        }
        filled.values()
    }

    /// The first object that shows one of the withheld values, as they are in `values`, with that value's key.
    pub fn shown_in<'a>(&self, values: &Values, objects: &'a [Object]) -> Option<(&'a Object, String)> {
        let values = Value::Object(values.clone());
        self.places().into_iter().find_map(|(path, pointer)| {
            let text = values.pointer(&pointer).and_then(values::text_of).filter(|text| text.len() > 3)?;
            let forms = [base64::encode(&text), text];
            let shows = |leaf: &Value| leaf.as_str().is_some_and(|leaf| forms.iter().any(|form| leaf.contains(form)));
            let object = objects.iter().find(|it| values::leaves(it.json()).iter().any(|(.., leaf)| shows(leaf)))?;
            Some((object, path))
        })
    }

    /// The withheld ones among `values`, each under its key.
    pub fn only(&self, values: &Values) -> Values {
        let values = Value::Object(values.clone());
        self.places()
            .into_iter()
            .filter_map(|(path, pointer)| Some((path, values.pointer(&pointer)?.clone())))
            .collect()
    }

    /// `values` as those that may be shown and those that may not. A list goes whole, since Helm does not merge lists.
    pub fn split(&self, values: &Values) -> (Values, Values) {
        split(&self.0, values)
    }

    /// The key and the JSON pointer of each withheld value.
    fn places(&self) -> Vec<(String, String)> {
        values::leaves(&self.0)
            .into_iter()
            .filter(|(.., leaf)| *leaf == MARK)
            .map(|(path, pointer, _)| (path, pointer))
            .collect()
    }
}

fn split(marked: &Value, values: &Values) -> (Values, Values) {
    let (mut public, mut private) = (Values::new(), Values::new());
    for (key, value) in values {
        match value {
            _ if values::leaves(&marked[key]).iter().all(|(.., leaf)| *leaf != MARK) => {
                public.insert(key.clone(), value.clone());
            }
            Value::Object(inner) => {
                let (shown, hidden) = split(&marked[key], inner);
                public.extend((!shown.is_empty()).then(|| (key.clone(), shown.into())));
                private.insert(key.clone(), hidden.into());
            }
            _ => drop(private.insert(key.clone(), value.clone())),
        }
    }
    (public, private)
}

/// It is also valid base64, for a chart that decodes the value.
fn stand_in(variant: char, index: usize) -> String {
    format!("withheld{variant}{index:07}")
}
