//! Masking in text of any format: a log, an argument, a configuration file.

use super::{MASK, names};

/// What the lines so far mean for the next.
#[derive(Default)]
struct Scanner {
    in_private_key: bool,
    /// The indentation of a secret-looking key whose value is a YAML block.
    block: Option<usize>,
    /// The value of the last `name`, which names a `value` that follows.
    name: String,
    /// Whether the last line ended with a secret-looking JSON key or XML tag, whose value is still to come.
    value_follows: bool,
}

/// The text with its credentials in URLs, private keys, bearer tokens and values of secret-looking names masked.
pub fn text(text: &str) -> String {
    let mut scanner = Scanner::default();
    text.split('\n').map(|line| scanner.line(line)).collect::<Vec<_>>().join("\n")
}

impl Scanner {
    fn line(&mut self, line: &str) -> String {
        let indent = line.len() - line.trim_start().len();
        self.block = self.block.filter(|outer| indent > *outer || indent == line.len());
        let has_edge = |edge: &str| line.contains(edge) && line.contains("PRIVATE KEY");
        let is_key = self.in_private_key || has_edge("-----BEGIN");
        self.in_private_key = is_key && !has_edge("-----END");
        let is_value = indent < line.len()
            && std::mem::take(&mut self.value_follows)
            && !line[indent..].starts_with(['{', '[', '<']);
        if (is_key || is_value || self.block.is_some()) && indent < line.len() {
            return format!("{}{MASK}", &line[..indent]);
        }
        self.assignments(&urls(line, MASK), indent)
    }

    fn assignments(&mut self, line: &str, indent: usize) -> String {
        let is_word = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        let (mut shown, mut rest) = (String::new(), line);
        let mut is_first = true;
        while let Some(start) = rest.find(is_word) {
            let (before, from_word) = rest.split_at(start);
            let (word, after) = from_word.split_at(from_word.find(|c| !is_word(c)).unwrap_or(from_word.len()));
            let is_web_token = word.starts_with("eyJ") && word.matches('.').count() >= 2;
            shown.extend([before, if is_web_token { MASK } else { word }]);
            rest = after;
            let starts_line = is_first && before.trim().is_empty();
            is_first &= word == "-";

            let is_tag = before.ends_with('<');
            if is_tag
                && names::is_secret_name(word)
                && let Some((_, inner)) = after.split_once('>')
            {
                let value = inner.split("</").next().unwrap_or(inner);
                self.value_follows = inner.trim().is_empty();
                if !value.trim().is_empty() && !value.starts_with('<') && names::is_secret(word, value) {
                    shown.extend([&after[..after.len() - inner.len()], MASK]);
                    rest = &inner[value.len()..];
                }
                continue;
            }
            let Some((name, from_value)) = self.assignment(word, after) else { continue };
            // Finding the end of every value would be slow in a long line.
            if !(["name", "key"].contains(&name.to_ascii_lowercase().as_str()) || names::is_secret_name(&name)) {
                continue;
            }
            let whole_line = starts_line && after.trim_start().starts_with(['=', ':']);
            let (opening, value) = value_of(from_value, whole_line);
            if from_value.is_empty() && after.starts_with('"') {
                self.value_follows = names::is_secret_name(&name);
            } else if word == "name" {
                self.name = value.split([',', '}']).next().unwrap_or(value).trim().chars().take(253).collect();
            } else if ["|", "|-", "|+", ">", ">-", ">+"].contains(&value) && names::is_secret_name(&name) {
                self.block = Some(indent);
            } else if names::is_secret(&name, value) {
                shown.extend([&after[..after.len() - from_value.len() + opening], MASK]);
                rest = &from_value[opening + value.len()..];
            }
        }
        shown + rest
    }

    /// If `word` is given a value by what comes `after` it: the value's name, and the text from the value on.
    fn assignment<'a>(&self, word: &str, after: &'a str) -> Option<(String, &'a str)> {
        let name = if word == "value" { &self.name } else { word };
        if let Some(value) = after.trim_start_matches(['\\', '"', '\'']).trim_start().strip_prefix(['=', ':']) {
            let value = value.trim_start();
            let schemes = ["Bearer ", "Basic ", "Token "];
            let value = schemes.iter().find_map(|scheme| value.strip_prefix(scheme)).unwrap_or(value);
            return (!value.starts_with("//")).then(|| (name.to_owned(), value));
        }
        let value = after.strip_prefix(' ')?.trim_start();
        let takes_value = word == "Bearer" || (names::is_secret_flag(word) && word.starts_with("--"));
        (takes_value && !value.starts_with('-')).then(|| ("secret".to_owned(), value))
    }
}

/// The length of the quote that `text` starts with, and the value that follows.
fn value_of(text: &str, whole_line: bool) -> (usize, &str) {
    if let Some((quote, inner)) = ["\\\"", "\"", "'"].iter().find_map(|q| Some((q, text.strip_prefix(q)?))) {
        let mut ends = inner.match_indices(quote).map(|(at, _)| at);
        let end = ends.find(|at| !inner[..*at].ends_with('\\'));
        return (quote.len(), &inner[..end.unwrap_or(inner.len())]);
    }
    // Go prints a request's secrets as a map, whose keys may be anything.
    if text.starts_with(['{', '[']) || text.starts_with("map[") {
        let mut depth = 0_usize;
        let end = text.bytes().position(|byte| {
            depth = depth.saturating_add(b"{[".contains(&byte).into()).saturating_sub(b"}]".contains(&byte).into());
            depth == 0 && b"}]".contains(&byte)
        });
        return (0, end.map_or(text, |end| &text[..=end]));
    }
    (0, if whole_line { text.trim_end() } else { text.split(char::is_whitespace).next().unwrap_or(text) })
}

/// The text with `mask` for the user and password of each URL.
pub(crate) fn urls(line: &str, mask: &str) -> String {
    let mut parts = line.split("://");
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let url = part.split(|c: char| c.is_whitespace() || c == '"').next().unwrap_or(part);
        let authority = url.split('/').next().unwrap_or(url);
        // A password may hold a slash, which shows as a port that is no number.
        let port = authority.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.contains(']'));
        let is_cut = port.is_some_and(|port| port.is_empty() || port.contains(|c: char| c.is_ascii_alphabetic()));
        shown.push_str("://");
        match authority.rfind('@').or_else(|| url.find('@').filter(|_| is_cut)) {
            Some(at) => shown.extend([mask, &part[at..]]),
            None => shown.push_str(part),
        }
    }
    shown
}
