//! A .tar.gz that appears whole or not at all, and that only its owner can read.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

use crate::input::shown;

const FOLDER: &str = "csikeeper-bundle";

pub(super) struct Archive {
    tar: tar::Builder<GzEncoder<NamedTempFile>>,
    path: PathBuf,
}

impl Archive {
    /// Fails as `create` would, and leaves nothing behind.
    pub(super) fn check(path: &Path) -> Result<()> {
        Self::create(path).map(drop)
    }

    pub(super) fn create(path: &Path) -> Result<Self> {
        // The archive is renamed into place, which would replace a link or a device.
        let is_other = path.symlink_metadata().is_ok_and(|existing| !existing.is_file());
        ensure!(
            !is_other && path != "-",
            "--bundle {} is not a plain file; name one, such as support.tar.gz",
            shown(path)
        );
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let file = NamedTempFile::new_in(folder).map_err(|error| io::Error::from(error.kind()));
        let file = file.with_context(|| format!("cannot write --bundle {}", shown(path)))?;
        Ok(Self { tar: tar::Builder::new(GzEncoder::new(file, Compression::default())), path: path.to_owned() })
    }

    pub(super) fn finish(self) -> Result<()> {
        let file = self.tar.into_inner().and_then(GzEncoder::finish);
        let kept = file.and_then(|file| file.persist(&self.path).map_err(|failure| failure.error));
        kept.map(drop).with_context(|| format!("cannot write --bundle {}", shown(&self.path)))
    }
}

impl csikeeper_runtime::inspect::doctor::Archive for Archive {
    fn add(&mut self, path: &str, text: &str) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs()));
        self.tar.append_data(&mut header, format!("{FOLDER}/{path}"), text.as_bytes())
    }
}
