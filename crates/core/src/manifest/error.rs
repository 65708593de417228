//! What can be wrong with an input. No message quotes the input's values, because any line may belong to a Secret.

use std::fmt;
use std::sync::Arc;

use super::{Document, MAX_DEPTH, MAX_INPUT_BYTES, MAX_VALUES, Origin, yaml::MAX_ALIAS_BYTES};
use crate::ObjectError;

/// Why an input could not be read; displays as `file:line: cause`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadError {
    origin: Origin,
    cause: Box<Cause>,
}

/// A [`ReadError`] that does not know its file yet. Line 0 stands for the whole input.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(super) line: usize,
    pub(super) cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Cause {
    #[error("larger than the limit of {} MiB; pass only the driver's manifests", MAX_INPUT_BYTES >> 20)]
    TooLarge,
    #[error("more than the limit of {MAX_VALUES} values; pass only the driver's manifests")]
    TooManyValues,
    #[error("maps and lists are nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("anchors and aliases expand past the limit of {} MiB; write the values out", MAX_ALIAS_BYTES >> 20)]
    TooManyAliases,
    #[error("not UTF-8 or UTF-16 text; save the file as UTF-8")]
    Encoding,
    #[error("this is an archive; unpack it, or for a Helm chart run `csikeeper import --chart FILE`")]
    Archive,
    #[error("holds a control character; remove it, or write it as an escape in double quotes")]
    ControlCharacter,
    #[error("invalid {format} at column {column}: {detail}")]
    Syntax { format: &'static str, column: usize, detail: String },
    #[error(
        "this is an unrendered Helm template or chart; give the chart's folder to \
         `csikeeper import --chart FOLDER`"
    )]
    Template,
    #[error("invalid YAML: this line is a Markdown code fence; remove it")]
    CodeFence,
    #[error("invalid YAML: this line has a no-break space, as text copied from a web page may; use plain spaces")]
    NoBreakSpace,
    #[error("this kustomization has to be built first: `kubectl kustomize FOLDER | csikeeper import -`")]
    Kustomization,
    #[error("a map key must be a string, a number or a boolean; put it in quotes")]
    Key,
    #[error("`<<` must be given a map or a list of maps")]
    Merge,
    #[error("an alias refers to the value that holds it")]
    Cycle,
    #[error("the value does not fit its tag; remove the tag")]
    Tag,
    #[error("infinity and NaN cannot be sent to Kubernetes; put the value in quotes")]
    NotFinite,
    #[error("a second `kind` in one document; put a line with `---` between objects")]
    MissingSeparator,
    #[error("a second document starts here, but one value is expected")]
    SeveralDocuments,
    #[error("{0} has no metadata.name; give it one, or set the chart value that names it")]
    Nameless(String),
    #[error(transparent)]
    Object(ObjectError),
}

/// `text` with the characters that could drive a terminal, or hide text from a reader, written as escapes.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Control characters, the other line breaks of YAML 1.1, direction marks, and what YAML forbids.
pub(super) fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

impl ReadError {
    /// The message for a file that may hold passwords. Causes that can quote it are given only by their kind.
    pub(crate) fn without_quotes(&self) -> String {
        let cause = match &*self.cause {
            Cause::TooDeep
            | Cause::TooManyAliases
            | Cause::Encoding
            | Cause::ControlCharacter
            | Cause::CodeFence
            | Cause::NoBreakSpace => return self.to_string(),
            Cause::TooLarge | Cause::TooManyValues => "larger than the limit of an input".to_owned(),
            Cause::Syntax { format, .. } => {
                format!("invalid {format} here or just below; check its indentation, tabs and quotes")
            }
            _ => "not plain YAML, as with a repeated key or a template; correct it".to_owned(),
        };
        format!("{}: {cause}", self.origin)
    }

    pub(crate) fn nameless(document: &Document) -> Self {
        let cause = Cause::Nameless(printable(document.object.kind()));
        Self { origin: document.origin.clone(), cause: Box::new(cause) }
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin.line {
            0 => write!(f, "{}: {}", self.origin.source, self.cause),
            _ => write!(f, "{}: {}", self.origin, self.cause),
        }
    }
}

impl std::error::Error for ReadError {}

impl Cause {
    pub(super) fn at(self, line: usize) -> Fault {
        Fault { line, cause: self }
    }
}

impl Fault {
    pub(crate) fn of(self, source: &Arc<str>) -> ReadError {
        ReadError { origin: Origin { source: source.clone(), line: self.line }, cause: Box::new(self.cause) }
    }
}
