//! Keeping what a chart generates: passwords, certificates, and the checksums of both.
//!
//! A chart is rendered twice, and what differs between the two is generated. Each such part gets the value that it had
//! before, while the text around it is the new one.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Object;
use crate::object::{base64, items};

const PEM_START: &str = "-----BEGIN ";
const PEM_END: &str = "-----END ";
const BCRYPT_LENGTH: usize = 60;

/// The earlier value of each generated one. A new place that gets the same CA as an old one must get the old CA too.
#[derive(Default)]
struct Replacements(BTreeMap<String, String>);

/// `twins` are the same objects from a second render, in the same order. `earlier` gives an object as it was.
pub(super) fn keep<'a>(objects: &mut [Object], twins: &[Object], earlier: impl Fn(&Object) -> Option<&'a Object>) {
    let mut replacements = Replacements::default();
    // The first round only learns the replacements.
    for objects in [&mut objects.to_vec()[..], objects] {
        for (object, twin) in objects.iter_mut().zip(twins) {
            let (old, is_secret) = (earlier(object).map_or(&Value::Null, Object::json), object.is("", "Secret"));
            for (key, value) in object.json_mut().as_object_mut().into_iter().flatten() {
                replacements.restore(value, &twin.json()[key], &old[key], is_secret && key == "data");
            }
        }
    }
}

impl Replacements {
    fn restore(&mut self, value: &mut Value, twin: &Value, old: &Value, is_encoded: bool) {
        if value == twin {
            return;
        }
        match (value, twin) {
            (Value::Object(map), Value::Object(_)) => {
                map.iter_mut().for_each(|(key, value)| self.restore(value, &twin[key], &old[key], is_encoded));
            }
            (Value::Array(list), Value::Array(twins)) => {
                for (index, (item, twin)) in list.iter_mut().zip(twins).enumerate() {
                    self.restore(item, twin, counterpart(item, twin, index, old), false);
                }
            }
            (Value::String(text), Value::String(twin)) => {
                let decoded = |text: &str| base64::decode_text(text).filter(|_| is_encoded);
                *text = match decoded(text).zip(decoded(twin)) {
                    Some((text, twin)) => {
                        base64::encode(self.text(&text, &twin, old.as_str().and_then(decoded).as_deref()))
                    }
                    None => self.text(text, twin, old.as_str()),
                };
            }
            (value, _) if !old.is_null() => value.clone_from(old),
            _ => {}
        }
    }

    fn text(&mut self, text: &str, twin: &str, old: Option<&str>) -> String {
        let kept = match aligned(text, twin).or_else(|| aligned_by_line(text, twin)) {
            Some((own, others)) if own.len() > 1 => self.parts(&own, &others, old),
            _ => self.part(text, old),
        };
        self.0.insert(base64::encode(text), base64::encode(&kept));
        kept
    }

    fn part(&mut self, fresh: &str, old: Option<&str>) -> String {
        if let Some(old) = old {
            self.0.insert(fresh.into(), old.into());
        }
        self.0.get(fresh).map_or(fresh, String::as_str).to_owned()
    }

    /// Finds each generated token in the old text by the word that comes before it, such as `password: `.
    fn parts(&mut self, own: &[&str], others: &[&str], old: Option<&str>) -> String {
        let (mut kept, mut rest, mut start) = (String::new(), old, 0);
        for index in (0..own.len()).filter(|index| own[*index] != others[*index]) {
            let stable = &own[start..index];
            let anchor = stable[stable.iter().rposition(|token| is_word(token)).unwrap_or(0)..].concat();
            let found = rest.and_then(|rest| {
                let earlier = stable.concat().matches(&anchor).count().saturating_sub(1);
                let from =
                    if anchor.is_empty() { 0 } else { rest.match_indices(&anchor).nth(earlier)?.0 + anchor.len() };
                let rest = &rest[from..];
                let end = match own.get(index + 1) {
                    _ if rest.starts_with(PEM_START) => pem_length(rest)?,
                    Some(next) => rest.find(next)?,
                    None => rest.find('\n').unwrap_or(rest.len()),
                };
                Some(rest.split_at(end))
            });
            kept.extend([stable.concat(), self.part(own[index], found.map(|(part, _)| part))]);
            (rest, start) = (found.map(|(_, rest)| rest).or(rest), index + 1);
        }
        kept + &own[start..].concat()
    }
}

/// The item of the old list with the same name, or the same start of an argument, or else at the same place.
fn counterpart<'a>(item: &Value, twin: &Value, index: usize, old: &'a Value) -> &'a Value {
    let key =
        |item: &Value| item["name"].as_str().or_else(|| Some(item.as_str()?.split_once('=')?.0)).map(str::to_owned);
    match key(item).filter(|own| Some(own) == key(twin).as_ref()) {
        Some(own) => items(old).iter().find(|other| key(other).as_ref() == Some(&own)).unwrap_or(&Value::Null),
        None => &old[index],
    }
}

/// The tokens of two renders, if they differ only in words.
fn aligned<'a>(text: &'a str, twin: &'a str) -> Option<(Vec<&'a str>, Vec<&'a str>)> {
    let (own, others) = (tokens(text), tokens(twin));
    let is_like = |(own, other): (&&str, &&str)| own == other || (is_word(own) && is_word(other));
    (own.len() == others.len() && own.iter().zip(&others).all(is_like)).then_some((own, others))
}

/// Where a generated part has punctuation, all that follows its line's label is one token.
fn aligned_by_line<'a>(text: &'a str, twin: &'a str) -> Option<(Vec<&'a str>, Vec<&'a str>)> {
    (text.split('\n').count() == twin.split('\n').count()).then_some(())?;
    let (mut own, mut others) = (Vec::new(), Vec::new());
    for (line, other) in text.split('\n').zip(twin.split('\n')) {
        let (first, second) = aligned(line, other).unwrap_or_else(|| {
            let common = line.bytes().zip(other.bytes()).take_while(|(own, other)| own == other).count();
            let label = line.as_bytes()[..common].iter().rposition(|byte| b":= ".contains(byte)).map_or(0, |at| at + 1);
            let with_rest = |line: &'a str| [tokens(&line[..label]), vec![&line[label..]]].concat();
            (with_rest(line), with_rest(other))
        });
        own.extend(first.into_iter().chain(["\n"]));
        others.extend(second.into_iter().chain(["\n"]));
    }
    own.pop().and(others.pop()).map(|_| (own, others))
}

/// The length of the bcrypt hash with which the text starts, if it does. Its dots fall anywhere.
fn bcrypt_length(text: &str) -> Option<usize> {
    let hash = text.get(..BCRYPT_LENGTH).filter(|hash| hash.starts_with("$2"))?;
    hash.chars().all(|letter| is_letter(letter) || "$.".contains(letter)).then_some(BCRYPT_LENGTH)
}

/// PEM blocks, bcrypt hashes, words with any base64 padding, and single other characters.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let word = text.find(|letter| !is_letter(letter)).unwrap_or(text.len());
        let padded = text[word..].trim_start_matches('=');
        let length = match pem_length(text).or_else(|| bcrypt_length(text)) {
            Some(length) => length,
            None if word == 0 => first.len_utf8(),
            None if padded.starts_with(is_letter) => word,
            None => text.len() - padded.len(),
        };
        tokens.push(&text[..length]);
        text = &text[length..];
    }
    tokens
}

/// The length of the PEM block with which the text starts, if it does.
fn pem_length(text: &str) -> Option<usize> {
    let label = text.strip_prefix(PEM_START).and_then(|_| text.find(PEM_END))? + PEM_END.len();
    Some(label + text[label..].find("-----")? + "-----".len())
}

fn is_word(token: &str) -> bool {
    token.starts_with(is_letter) || bcrypt_length(token).is_some()
}

fn is_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "+/_-".contains(letter)
}
