//! Replaces the text of one field of a StorageDriver in a YAML or JSON file, by the positions that the parser reports.

use std::ops::Range;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, ScalarStyle, StructureStyle};

use crate::manifest::{WriteError, to_json, to_yaml, yaml};

pub(super) struct Spliced {
    pub(super) text: String,
    /// How many comments were inside the old value.
    pub(super) lost_comments: usize,
}

/// A value as it is written.
struct Written {
    key: String,
    /// As lines of its own. `None` for a scalar or an empty collection, which stands beside its key.
    block: Option<String>,
    /// Beside its key.
    inline: String,
    json: String,
}

/// `text` with `value` at `path` in the StorageDriver called `name`, or without that entry for `None`. The result is
/// `None` if the place cannot be found.
pub(super) fn edit(
    text: &str,
    name: &str,
    path: &[String],
    value: Option<&Value>,
) -> Result<Option<Spliced>, WriteError> {
    let Some((key, parents)) = path.split_last() else { return Ok(None) };
    let written = value.map(|value| Written::of(key, value)).transpose()?;
    Ok(Outline::of(text).and_then(|outline| {
        let is_target = |root: &&Node| {
            root.get("kind").is_some_and(|kind| kind.text == "StorageDriver")
                && root
                    .get("metadata")
                    .and_then(|metadata| metadata.get("name"))
                    .is_some_and(|found| found.text == name)
        };
        let root = outline.documents.iter().find(is_target)?;
        let map = parents.iter().try_fold(root, |map, key| map.get(key))?;
        let (range, new) = match &written {
            Some(written) if map.is_block => block_edit(text, map, key, written)?,
            Some(written) => flow_edit(text, map, key, written)?,
            None => (removal(text, map, key)?, String::new()),
        };
        let is_crlf = text.split_inclusive('\n').next()?.ends_with("\r\n");
        let new = if is_crlf { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new };
        Some(Spliced {
            lost_comments: outline.comments.iter().filter(|offset| range.contains(offset)).count(),
            text: [text.get(..range.start)?, &new, text.get(range.end..)?].concat(),
        })
    }))
}

impl Written {
    fn of(key: &str, value: &Value) -> Result<Self, WriteError> {
        let inline = |value: &Value| -> Result<String, WriteError> {
            // As a document of its own, every string would be quoted.
            let yaml = to_yaml(&Value::Array(vec![value.clone()]))?;
            let item = yaml.strip_prefix("- ").filter(|item| item.lines().count() == 1);
            Ok(item.map_or_else(|| to_json(value), |item| Ok(item.into()))?.trim_end().to_owned())
        };
        let has_items =
            value.as_array().is_some_and(|it| !it.is_empty()) || value.as_object().is_some_and(|it| !it.is_empty());
        let (block, beside) = if has_items { (Some(to_yaml(value)?), String::new()) } else { (None, inline(value)?) };
        Ok(Self { key: inline(&key.into())?, block, inline: beside, json: to_json(value)? })
    }

    /// What follows the colon of a key at `margin`. `comment` ends the key's line.
    fn after_colon(&self, margin: &str, comment: &str) -> String {
        match &self.block {
            Some(lines) => format!("{comment}\n{}", indent(lines, &format!("{margin}  "))),
            None => format!(" {}{comment}", self.inline),
        }
    }
}

/// Replaces whole lines, so that comments on and under the key, and after the value, stay.
fn block_edit(text: &str, map: &Node, key: &str, new: &Written) -> Option<(Range<usize>, String)> {
    let Some((key, value)) = map.entry(key) else {
        let last = map.children.last()?;
        let (at, margin) = (line_end(text, last.range.end), margin(text, map.children.first()?.range.start));
        return Some((at..at, format!("\n{margin}{}:{}", new.key, new.after_colon(margin, ""))));
    };
    let colon = key.range.end + text.get(key.range.end..)?.find(':')? + 1;
    let end = value.range.end.max(colon);
    if let Some(lines) = new.block.as_ref().filter(|_| value.is_block) {
        let mut start = line_end(text, colon);
        for line in text.get(start..)?.split_inclusive('\n') {
            let content = line.trim_start();
            if content.starts_with('-') && lines.starts_with('-') {
                return Some((start..line_end(text, end), indent(lines, margin(text, start))));
            } else if !content.is_empty() && !content.starts_with('#') {
                break;
            }
            start += line.len();
        }
    }
    let comment = text.get(end..line_end(text, end))?;
    Some((colon..line_end(text, end), new.after_colon(margin(text, key.range.start), comment)))
}

/// Inside braces the value is written as JSON, which keeps a JSON file one.
fn flow_edit(text: &str, map: &Node, key: &str, new: &Written) -> Option<(Range<usize>, String)> {
    let json = |beside: usize| indent(&new.json, margin(text, beside)).trim_start().to_owned();
    if let Some((key, value)) = map.entry(key) {
        return Some((value.range.clone(), json(key.range.start)));
    }
    let at = map.range.start + 1;
    let comma = if map.children.is_empty() { "" } else { "," };
    text.get(map.range.start..)?
        .starts_with('{')
        .then(|| (at..at, format!("{}: {}{comma}", Value::from(key), json(at))))
}

/// The text of an entry, with the line break before it or the comma beside it.
fn removal(text: &str, map: &Node, key: &str) -> Option<Range<usize>> {
    let entries = map.children.as_chunks::<2>().0;
    let index = entries.iter().rposition(|[found, _]| found.text == key)?;
    let [key, value] = &entries[index];
    if map.is_block {
        let start =
            text[..key.range.start].trim_end_matches([' ', '\t']).strip_suffix('\n')?.trim_end_matches('\r').len();
        return Some(start..line_end(text, value.range.end.max(key.range.end)));
    }
    Some(match entries.get(index + 1) {
        Some([next, _]) => key.range.start..next.range.start,
        None => entries.get(index.checked_sub(1)?)?[1].range.end..value.range.end,
    })
}

/// `lines` behind `margin`, with no newline at the end.
fn indent(lines: &str, margin: &str) -> String {
    let lines = lines.lines().map(|line| if line.is_empty() { String::new() } else { [margin, line].concat() });
    lines.collect::<Vec<_>>().join("\n")
}

/// The indentation of the line that holds `offset`.
fn margin(text: &str, offset: usize) -> &str {
    let line = &text[text[..offset].rfind('\n').map_or(0, |newline| newline + 1)..];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// The offset of the line break at or after `offset`.
fn line_end(text: &str, offset: usize) -> usize {
    text[offset..].find(['\r', '\n']).map_or(text.len(), |length| offset + length)
}

/// Where the values and comments of a file are.
#[derive(Default)]
struct Outline {
    documents: Vec<Node>,
    comments: Vec<usize>,
}

#[derive(Default)]
struct Node {
    /// Ends with the last character that is part of the value.
    range: Range<usize>,
    is_block: bool,
    text: String,
    /// For a map, keys and values in turn.
    children: Vec<Node>,
}

impl Outline {
    fn of(text: &str) -> Option<Self> {
        let mut outline = Self::default();
        let mut open: Vec<Node> = Vec::new();
        // Block collections and absent values have no end of their own: they end where the last token did.
        let mut last = 0;
        for event in yaml::events(text, true) {
            let (event, span) = event.ok()?;
            let range = span.byte_range()?;
            let end = text.get(..range.end)?.trim_end_matches([' ', '\t', '\r', '\n']).len();
            let node = match event {
                Event::MappingStart(style, ..) | Event::SequenceStart(style, ..) => {
                    open.push(Node { range, is_block: style == StructureStyle::Block, ..Node::default() });
                    continue;
                }
                Event::MappingEnd | Event::SequenceEnd => {
                    let node = open.pop()?;
                    // A flow collection's last event can take in a comment after the bracket.
                    last = if node.is_block { last } else { range.start + 1 };
                    Node { range: node.range.start..last, ..node }
                }
                Event::Scalar(value, ScalarStyle::Plain, ..)
                    if text.get(range.clone())? != value && value.len() < 2 =>
                {
                    Node { range: last..last, ..Node::default() }
                }
                Event::Scalar(value, ..) => {
                    last = end;
                    Node { range: range.start..end, text: value.into_owned(), ..Node::default() }
                }
                Event::Alias(_) => {
                    last = end;
                    Node { range, ..Node::default() }
                }
                Event::Comment(..) => {
                    outline.comments.push(range.start);
                    continue;
                }
                _ => continue,
            };
            open.last_mut().map_or(&mut outline.documents, |parent| &mut parent.children).push(node);
        }
        Some(outline)
    }
}

impl Node {
    fn entry(&self, key: &str) -> Option<(&Self, &Self)> {
        self.children.as_chunks().0.iter().rev().find(|[found, _]| found.text == key).map(|[key, value]| (key, value))
    }

    fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|(_, value)| value)
    }
}
