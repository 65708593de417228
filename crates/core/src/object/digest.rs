//! A short hash of a value's JSON.

use std::fmt::Write;

use serde::Serialize;
use sha2::{Digest as _, Sha256};

/// Enough for most workloads, which are hashed at every reconcile.
const TYPICAL_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of(value: &impl Serialize) -> Self {
        let (mut json, mut bytes) = (Vec::with_capacity(TYPICAL_BYTES), [0; 16]);
        let _ = serde_json::to_writer(&mut json, value);
        bytes.copy_from_slice(&Sha256::digest(json)[..16]);
        Self(bytes)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The first hexadecimal digits.
    pub fn short(&self, digits: usize) -> String {
        let mut text = String::new();
        for byte in self.0.iter().take(digits / 2) {
            let _ = write!(text, "{byte:02x}");
        }
        text
    }
}
