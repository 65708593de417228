//! Findings as `plan` and `doctor` print them.

use super::{Finding, Severity};
use crate::manifest::printable;

/// How many findings of one check and severity are shown.
const MAX_SHOWN: usize = 10;

/// Three lines for each of some sorted findings, with a blank line between two. It holds no control code.
pub fn text(findings: &[Finding]) -> String {
    let mut paragraphs = Vec::new();
    for alike in findings.chunk_by(|a, b| (a.severity, a.check) == (b.severity, b.check)) {
        for Finding { severity, check, object, message, remedy } in alike.iter().take(MAX_SHOWN) {
            let [object, message, remedy] = [&object.to_string(), message, remedy].map(|text| printable(text));
            paragraphs.push(format!("{}[{check}]: {object}\n  {message}\n  remedy: {remedy}\n", word(*severity)));
        }
        if let Some(next) = alike.get(MAX_SHOWN) {
            let more = alike.len() - MAX_SHOWN;
            paragraphs.push(format!("{}[{}]: {more} more, which -o json lists\n", word(next.severity), next.check));
        }
    }
    paragraphs.join("\n")
}

pub fn word(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Info => "note",
    }
}
