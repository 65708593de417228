//! Encrypting a stored record that holds a password, as a proxy's URL can. More people can read a ConfigMap than the
//! Secret that holds the key.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;

use crate::model::content::HashKey;
use crate::object::redact;

/// Whether a record, as JSON text, has a URL with credentials or a proxy's address that may have some.
pub fn is_needed(text: &str) -> bool {
    let mut proxies = text.match_indices("Proxy\":\"").map(|(at, found)| &text[at + found.len()..]);
    text.contains('@')
        && (redact::urls(text, "") != text
            || proxies.any(|rest| rest.split("\",").next().is_some_and(|it| it.contains('@'))))
}

/// The nonce, the encrypted content and its tag. The nonce follows from the content, so no two contents share one.
pub fn seal(key: &HashKey, content: &[u8]) -> Option<Vec<u8>> {
    let nonce: [u8; NONCE_LEN] = *hmac::sign(&derived(key, "nonce"), content).as_ref().first_chunk()?;
    let mut sealed = content.to_vec();
    cipher(key)?.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed).ok()?;
    Some([&nonce[..], &sealed].concat())
}

/// `None` if it was sealed with another key, or is damaged.
pub fn open(key: &HashKey, sealed: &[u8]) -> Option<Vec<u8>> {
    let (nonce, rest) = sealed.split_first_chunk()?;
    let mut buffer = rest.to_vec();
    Some(cipher(key)?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut buffer).ok()?.to_vec())
}

fn cipher(key: &HashKey) -> Option<LessSafeKey> {
    let bytes = hmac::sign(&derived(key, "cipher"), b"");
    UnboundKey::new(&CHACHA20_POLY1305, bytes.as_ref()).ok().map(LessSafeKey::new)
}

/// A key for one purpose.
fn derived(key: &HashKey, purpose: &str) -> hmac::Key {
    let bytes = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key.0), purpose.as_bytes());
    hmac::Key::new(hmac::HMAC_SHA256, bytes.as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_record_with_credentials_is_sealed_and_only_its_key_opens_it() {
        for text in [r#"{"value":"http://me:pw@proxy:3128"}"#, r#"{"httpsProxy":"me:p\"w@proxy"}"#] {
            assert!(is_needed(text), "{text}");
        }
        assert!(!is_needed(r#"{"httpProxy":"http://proxy:3128","image":"disk@sha256:00"}"#));

        let (key, content) = (HashKey([1; 32]), b"me:hunter2@proxy");
        let sealed = seal(&key, content).unwrap();
        assert!(!sealed.windows(7).any(|part| part == b"hunter2"));
        assert_eq!(open(&key, &sealed).unwrap(), content);
        assert_eq!([open(&HashKey([2; 32]), &sealed), open(&key, &sealed[1..]), open(&key, b"")], [None, None, None]);
    }
}
