//! Names in Kubernetes: which are valid, deriving valid ones from any text, and listing them in a message.

use super::Digest;

/// `name` if it can be a label value; else as much of it as fits, with a hash that keeps it distinct.
pub(crate) fn label_value(name: &str) -> String {
    if name.len() <= 63 { name.to_owned() } else { hashed(name, 63) }
}

/// A DNS label of at most `limit` bytes that resembles `name` and differs for different names.
pub(crate) fn hashed(name: &str, limit: usize) -> String {
    let hash = Digest::of(&name).short(8);
    let readable = name.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' });
    let readable: String = readable.take(limit.saturating_sub(hash.len() + 1)).collect();
    format!("{}-{hash}", readable.trim_matches('-')).trim_start_matches('-').to_owned()
}

/// How the names of a driver's objects start: a DNS label that no other driver's name gives.
///
/// Dots become hyphens where that can be undone. Any other name gets a hash, as does one that ends like a hash.
pub(crate) fn stem(driver: &str) -> String {
    // With `-controller` and the two suffixes that Kubernetes adds, a pod's name then fits in a host name.
    const LIMIT: usize = 35;
    let plain = driver.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.'));
    let last = driver.rsplit('.').next().unwrap_or_default();
    let ends_like_hash = last.len() == 8 && last.bytes().all(|byte| byte.is_ascii_hexdigit());
    if plain && !ends_like_hash && driver.len() <= LIMIT { driver.replace('.', "-") } else { hashed(driver, LIMIT) }
}

/// Whether `name` is a DNS subdomain, as the names of most kinds must be.
pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_word)
}

/// Whether `name` is a DNS label, as a namespace's must be.
pub fn is_label(name: &str) -> bool {
    name.len() <= 63 && is_word(name)
}

/// Whether `key` can be the key of a label or a taint.
pub fn is_qualified_name(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_subdomain) && is_label(&name.to_ascii_lowercase().replace(['.', '_'], "-"))
}

/// The first `limit` of `names` with commas between them, and how many more there are.
pub(crate) fn first_of(names: impl IntoIterator<Item = impl ToString>, limit: usize) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(limit).map(|name| name.to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty()
        && text.trim_matches('-') == text
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// The first few of many.
pub fn listing(all: &[impl AsRef<str>]) -> String {
    first_of(all.iter().map(AsRef::as_ref), 8)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn similar_names_get_distinct_short_labels(name in "[a-z0-9]{1,30}([.-][a-zA-Z0-9]{1,7}){1,4}") {
            let own = stem(&name);
            prop_assert!(is_subdomain(&own) && !own.contains('.') && own.len() <= 35, "{own}");
            let similar = [name.replace('.', "-"), name.replace('-', "."), name.to_lowercase(), own.replace('-', ".")];
            for other in similar.iter().chain([&own]).filter(|other| **other != name) {
                prop_assert_ne!(&stem(other), &own);
            }
        }
    }
}
