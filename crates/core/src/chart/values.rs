//! A chart's values: files, `--set`, and merging as Helm merges. No error here quotes a value.

use std::iter::Peekable;
use std::str::Chars;

use serde_json::{Map, Value};

use crate::manifest::{self, encoding};
use crate::object::{child, redact};

const MAX_INDEX: usize = 1000;
const MAX_DEPTH: usize = 30;
/// From here on, Helm prints a number from a file with an exponent.
const LARGE: u64 = 1_000_000;

pub type Values = Map<String, Value>;

/// One file of values. As for Helm, its documents are merged.
pub fn read(source: &str, bytes: &[u8]) -> Result<Values, String> {
    let refuse = |error: manifest::ReadError| error.without_quotes();
    let (text, _) = encoding::decode(bytes).map_err(|fault| refuse(fault.of(&source.into())))?;
    let mut values = Values::new();
    for document in manifest::parse_values(source, &text).map_err(refuse)? {
        match document {
            Value::Null => {}
            Value::Object(more) => merge(&mut values, more),
            _ => return Err(format!("{source} must be a map of values, as a chart's values.yaml is")),
        }
    }
    Ok(values)
}

/// Maps are merged, and anything else is replaced. A null stays, because it removes the chart's default.
pub fn merge(base: &mut Values, over: Values) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => merge(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Carries out `a.b[0]=1,c={x,y}`. Unless `is_typed`, every value is a string.
pub fn set(values: &mut Values, text: &str, is_typed: bool) -> Result<(), String> {
    let (mut root, mut chars) = (Value::Object(std::mem::take(values)), text.chars().peekable());
    let scalar = |text: String| if is_typed { typed(text) } else { text.into() };
    while chars.peek().is_some() {
        let place = descend(&mut root, &mut chars)?;
        *place = if chars.next_if_eq(&'{').is_some() {
            let mut list = Vec::new();
            loop {
                let (item, end) = until(&mut chars, ",}");
                list.push(scalar(item));
                if end.ok_or("a list lacks its closing }")? == '}' {
                    break;
                }
            }
            chars.next_if_eq(&',');
            list.into()
        } else {
            scalar(until(&mut chars, ",").0)
        };
    }
    if let Value::Object(map) = root {
        *values = map;
    }
    Ok(())
}

/// Each scalar, with its path as `--set` writes it and its JSON pointer.
pub(super) fn leaves(value: &Value) -> Vec<(String, String, &Value)> {
    let (mut found, mut pending) = (Vec::new(), vec![(String::new(), String::new(), value)]);
    while let Some((path, pointer, value)) = pending.pop() {
        match value {
            Value::Object(map) => pending.extend(map.iter().rev().map(|(key, value)| {
                let escape =
                    |letter| if "\\.[=,".contains(letter) { format!("\\{letter}") } else { format!("{letter}") };
                let (dot, name) = (if path.is_empty() { "" } else { "." }, key.chars().map(escape).collect::<String>());
                (
                    format!("{path}{dot}{name}"),
                    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")),
                    value,
                )
            })),
            Value::Array(list) => pending.extend(
                list.iter()
                    .enumerate()
                    .rev()
                    .map(|(at, item)| (format!("{path}[{at}]"), format!("{pointer}/{at}"), item)),
            ),
            _ => found.push((path, pointer, value)),
        }
    }
    found
}

/// A string or a number as a template prints it.
pub(super) fn text_of(leaf: &Value) -> Option<String> {
    leaf.as_str().map(Into::into).or_else(|| leaf.as_number().map(ToString::to_string))
}

/// The `--set` arguments that keep large whole numbers from being printed as `1e+07`. Secret ones are left out.
pub fn large_numbers(values: &Values, secret: &[String]) -> Vec<String> {
    let masked = redact::object(&Value::Object(values.clone()));
    let is_large = |leaf: &Value| leaf.as_i64().is_some_and(|number| number.unsigned_abs() >= LARGE);
    let large = leaves(&masked).into_iter().filter(|(.., leaf)| is_large(leaf) && !secret.contains(&leaf.to_string()));
    large.map(|(path, _, number)| format!("{path}={number}")).collect()
}

/// Reads a key up to its `=`, and makes the maps and lists on the way to its place.
fn descend<'a>(mut place: &'a mut Value, chars: &mut Peekable<Chars<'_>>) -> Result<&'a mut Value, String> {
    const FORM: &str = "write KEY=VALUE, and put a backslash before a comma in a value";
    let mut after = '.';
    for _ in 0..MAX_DEPTH {
        let (word, end) = until(chars, if after == '[' { "]" } else { ".[=," });
        if after == '[' {
            let index = word.parse().ok().filter(|index| *index <= MAX_INDEX);
            let index: usize = index.ok_or_else(|| format!("an index must be a number from 0 to {MAX_INDEX}"))?;
            let mut list = if let Value::Array(list) = place.take() { list } else { Vec::new() };
            list.resize(list.len().max(index + 1), Value::Null);
            *place = list.into();
            (place, after) = (&mut place[index], chars.next().ok_or(FORM)?);
        } else {
            (place, after) = (child(place, &word), end.filter(|_| !word.is_empty()).ok_or(FORM)?);
        }
        match after {
            '=' => return Ok(place),
            '.' | '[' => {}
            _ => return Err(FORM.into()),
        }
    }
    Err(format!("a key has more than {MAX_DEPTH} parts"))
}

/// The text up to one of `ends`, and which that was.
fn until(chars: &mut Peekable<Chars<'_>>, ends: &str) -> (String, Option<char>) {
    let mut text = String::new();
    while let Some(letter) = chars.next() {
        match letter {
            '\\' => text.extend(chars.next()),
            _ if ends.contains(letter) => return (text, Some(letter)),
            _ => text.push(letter),
        }
    }
    (text, None)
}

fn typed(text: String) -> Value {
    match text.to_ascii_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        _ if text.len() > 1 && text.starts_with('0') => text.into(),
        _ => text.parse::<i64>().map_or_else(|_| text.into(), Into::into),
    }
}
