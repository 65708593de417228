//! Whether a name says that its value is secret.

/// Anywhere in a name, once separators and case are dropped.
const PARTS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "privatekey",
    "userkey",
    "accountkey",
    "connectionstring",
];
/// Only as whole words, since they occur inside harmless ones.
const WORDS: &[&str] = &["pass", "pwd", "psk", "auth", "authorization", "creds", "sas", "sig", "signature", "keyring"];
/// Last words that make the value a fact about a secret.
const ABOUT: &[&str] = &[
    "name",
    "names",
    "namespace",
    "ref",
    "path",
    "paths",
    "file",
    "dir",
    "url",
    "uri",
    "endpoint",
    "type",
    "mode",
    "method",
    "audience",
    "seconds",
    "interval",
    "timeout",
    "ttl",
    "rotation",
    "version",
    "volume",
    "class",
];
/// The words before `key` in Kubernetes' own uses of it.
const PLAIN_KEYS: &[&str] = &["topology", "label", "annotation", "taint", "public", "merge"];

pub(super) fn is_secret(name: &str, value: &str) -> bool {
    let words = words(name);
    // `key` alone is mostly that of a label or a map, so there the value decides.
    let secret = if words == ["key"] { is_random(value) } else { says_secret(&words) };
    secret && !is_harmless(value)
}

/// Whether this is an argument such as `--password`, whose value is the next.
pub(super) fn is_secret_flag(argument: &str) -> bool {
    argument.starts_with('-') && !argument.contains(['=', ' ']) && is_secret_name(argument)
}

pub(super) fn is_secret_name(name: &str) -> bool {
    says_secret(&words(name))
}

pub(super) fn is_keyword(word: &str) -> bool {
    PARTS.iter().chain(WORDS).any(|keyword| keyword.eq_ignore_ascii_case(word))
}

fn says_secret(words: &[String]) -> bool {
    let has = |list: &[&str], word: &String| list.contains(&word.as_str());
    let joined = words.concat();
    match words {
        [.., last] if has(ABOUT, last) => false,
        [.., before, last] if last == "key" => !has(PLAIN_KEYS, before),
        _ => PARTS.iter().any(|part| joined.contains(part)) || words.iter().any(|word| has(WORDS, word)),
    }
}

/// The lower-case words of a name in any style, without the prefix of a label.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in name.rsplit('/').next().unwrap_or(name).chars() {
        if c.is_ascii_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_ascii_lowercase();
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(Into::into).collect()
}

fn is_random(value: &str) -> bool {
    value.len() >= 20
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && value.bytes().any(|byte| byte.is_ascii_digit() || byte == b'=')
}

/// A switch, a reference to a variable, or the path of a file.
fn is_harmless(value: &str) -> bool {
    let variable =
        [("$(", ')'), ("${", '}')].iter().find_map(|(open, close)| value.strip_prefix(open)?.strip_suffix(*close));
    let in_path = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"/._-".contains(&byte);
    ["", "true", "false", "null"].iter().any(|word| value.eq_ignore_ascii_case(word))
        || variable.is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte)))
        || value.strip_prefix('/').is_some_and(|rest| rest.contains('/') && rest.bytes().all(in_path))
}
