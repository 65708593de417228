//! Opening the bundle of `doctor --bundle`. Nothing of it is unpacked to disk.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csikeeper_core::inspect::why::{BUNDLE_FILE, Facts};
use flate2::read::GzDecoder;

use crate::input::shown;

const MAX_FACTS_BYTES: u64 = 256 << 20;
const MAX_UNPACKED_BYTES: u64 = 4 << 30;

/// The facts, and the time at which they were read.
pub(super) fn open(path: &Path) -> Result<(Facts, i64)> {
    let text = read(path).with_context(|| format!("cannot use --from {}", shown(path)))?;
    Facts::load(&text).map_err(|cause| anyhow!("cannot use {BUNDLE_FILE} of --from {}: {cause}", shown(path)))
}

fn read(path: &Path) -> Result<String> {
    const OTHER: &str = "it is not a whole .tar.gz; pass the file that `csikeeper doctor --bundle` has written";
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(path)?).take(MAX_UNPACKED_BYTES));
    for entry in archive.entries().context(OTHER)? {
        let mut entry = entry.context(OTHER)?;
        if entry.path().is_ok_and(|path| path.ends_with(BUNDLE_FILE)) {
            ensure!(entry.size() <= MAX_FACTS_BYTES, "its {BUNDLE_FILE} is larger than the limit of 256 MiB");
            let mut text = String::new();
            entry.read_to_string(&mut text).context(OTHER)?;
            return Ok(text);
        }
    }
    bail!("it has no {BUNDLE_FILE}; make the bundle again with this version's `csikeeper doctor --bundle`")
}
