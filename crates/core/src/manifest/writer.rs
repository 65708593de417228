//! Writes values so that people can read them and kubectl reads back exactly the same.
//!
//! A string goes unquoted or into a block only when it has a form that is known to be safe in YAML 1.1 and 1.2.
//! Everything else is double-quoted.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::MAX_DEPTH;
use super::error::is_hidden;

/// Keys that come first, in this order.
const LEADING: [&str; 4] = ["apiVersion", "kind", "name", "metadata"];

/// Keys that come last, so that a resource's settings stay on its first screen.
const TRAILING: [&str; 2] = ["manifests", "status"];

/// YAML parsers look for a key's colon only this far; a longer key needs the `?` form.
const MAX_SIMPLE_KEY: usize = 1000;

/// Why a value could not be written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// The value could not be read back.
    #[error("maps and lists are nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
}

/// One YAML document that ends in a newline and has no leading `---`.
pub fn to_yaml(value: &Value) -> Result<String, WriteError> {
    check_depth(value, MAX_DEPTH)?;
    let mut out = String::new();
    match value {
        // Parsers disagree on the indentation of a block at the top level.
        Value::String(text) => out = quoted(text) + "\n",
        _ => write_value(&mut out, value, 0),
    }
    Ok(out)
}

/// Indented JSON that ends in a newline, with every control character escaped.
#[doc(hidden)]
pub fn to_json(value: &Value) -> Result<String, WriteError> {
    check_depth(value, MAX_DEPTH)?;
    let mut out = String::new();
    for c in format!("{value:#}\n").chars() {
        if c != '\n' && is_hidden(c) {
            push_escape(&mut out, c);
        } else {
            out.push(c);
        }
    }
    Ok(out)
}

fn check_depth(value: &Value, room: usize) -> Result<(), WriteError> {
    match value {
        Value::Array(_) | Value::Object(_) if room == 0 => Err(WriteError::TooDeep),
        Value::Array(items) => items.iter().try_for_each(|item| check_depth(item, room - 1)),
        Value::Object(entries) => entries.values().try_for_each(|entry| check_depth(entry, room - 1)),
        _ => Ok(()),
    }
}

/// Writes from the current position to the end of the value's last line. Later lines start at `indent`.
fn write_value(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Object(entries) if !entries.is_empty() => write_map(out, entries, indent),
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                pad(out, indent);
                out.push_str("- ");
                write_value(out, item, indent + 2);
            }
        }
        Value::String(text) if fits_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                pad(out, if line.is_empty() { 0 } else { indent });
                out.extend([line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&inline(text), "\n"]),
        _ => out.extend([&value.to_string(), "\n"]),
    }
}

fn write_map(out: &mut String, entries: &Map<String, Value>, indent: usize) {
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by_key(|(key, _)| {
        let place = |keys: &[&str]| keys.iter().position(|known| known == key);
        (place(&LEADING).unwrap_or(LEADING.len()), place(&TRAILING))
    });
    for (key, value) in entries {
        let key = inline(key);
        pad(out, indent);
        if key.len() > MAX_SIMPLE_KEY {
            out.extend(["? ", &key, "\n"]);
            pad(out, indent);
        } else {
            out.push_str(&key);
        }
        out.push_str(match value {
            Value::Object(entries) if !entries.is_empty() => ":\n",
            Value::Array(items) if !items.is_empty() => ":\n",
            _ => ": ",
        });
        write_value(out, value, indent + 2);
    }
}

/// Indents a new line. After a list's dash the position is already right.
fn pad(out: &mut String, indent: usize) {
    if out.ends_with('\n') {
        out.extend(std::iter::repeat_n(' ', indent));
    }
}

fn inline(text: &str) -> String {
    if fits_plain(text) { text.to_owned() } else { quoted(text) }
}

fn fits_plain(text: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    const UNITS: [&str; 12] = ["m", "s", "h", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "%"];
    let starts_safely = match text.as_bytes() {
        [b'a'..=b'z' | b'A'..=b'Z' | b'/' | b'$', ..] | [b'-', b'-', b'a'..=b'z' | b'A'..=b'Z', ..] => true,
        [b'0'..=b'9', ..] => UNITS.contains(&text.trim_start_matches(|c: char| c.is_ascii_digit())),
        _ => false,
    };
    starts_safely
        && text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text))
}

/// Blank lines at the end need the `|+` form, whose value would change with the blank lines that follow it in a file.
fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.trim_start_matches('\n').starts_with([' ', '\t'])
        && !text.strip_suffix('\n').unwrap_or(text).rsplit('\n').next().unwrap_or_default().trim().is_empty()
        && text.chars().all(|c| matches!(c, '\n' | '\t') || !is_hidden(c))
}

fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            _ if is_hidden(c) => push_escape(&mut out, c),
            _ => out.push(c),
        }
    }
    out + "\""
}

fn push_escape(out: &mut String, c: char) {
    // Writing to a `String` cannot fail.
    let _ = write!(out, "\\u{:04x}", u32::from(c));
}
