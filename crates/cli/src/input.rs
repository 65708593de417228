//! Reads manifests from files, folders and standard input.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use csikeeper_core::manifest::{self, Bundle, Document, MAX_INPUT_BYTES, printable};

use crate::output::note;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// The objects in `paths`, in order. `-` is standard input.
pub(crate) fn read_paths(paths: &[PathBuf]) -> Result<Vec<Document>> {
    Ok(read_bundle(paths)?.into_documents()?)
}

/// As [`read_paths`], but objects with no name are left for the caller to judge.
pub(crate) fn read_bundle(paths: &[PathBuf]) -> Result<Bundle> {
    let mut reader = Reader::default();
    for path in paths {
        if path.as_os_str() == "-" {
            if io::stdin().is_terminal() {
                note("reading manifests from standard input; end with Ctrl-D");
            }
            reader.add("<stdin>", &read_standard_input()?)?;
        } else if path.is_dir() {
            reader.add_folder(path)?;
        } else {
            reader.add_file(path)?;
        }
    }
    Ok(reader.bundle)
}

/// A file's bytes, up to one past the limit, which is enough for the parser to refuse it.
pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
    let name = shown(path);
    if name.starts_with("https://") || name.starts_with("http://") {
        bail!("URLs are not fetched; download the file, or pipe it in: `curl -fsSL URL | csikeeper import -`");
    }
    File::open(path).and_then(read_bounded).with_context(|| format!("cannot read {name}"))
}

pub(crate) fn read_standard_input() -> Result<Vec<u8>> {
    read_bounded(io::stdin().lock()).context("cannot read standard input")
}

/// A path as it may be printed.
pub(crate) fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

#[derive(Default)]
struct Reader {
    bundle: Bundle,
    bytes: usize,
}

impl Reader {
    fn add(&mut self, source: &str, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len();
        ensure!(
            self.bytes <= MAX_INPUT_BYTES,
            "{source}: the input is larger than the limit of {} MiB; pass only the driver's manifests",
            MAX_INPUT_BYTES >> 20
        );
        Ok(self.bundle.add(source, bytes)?)
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        self.add(&shown(path), &read_file(path)?)
    }

    /// Subfolders are not entered, as with `kubectl apply -f`: vendors keep examples and other releases in them.
    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        ensure!(
            !folder.join("Chart.yaml").is_file(),
            "{0} is an unrendered Helm chart; import it with `csikeeper import --chart {0}`",
            shown(folder)
        );
        if let Some(path) = KUSTOMIZATIONS.iter().map(|name| folder.join(name)).find(|path| path.is_file()) {
            let files = manifest::listed_files(&shown(&path), &read_file(&path)?)?;
            note(&format!("reading only the files that {} lists", shown(&path)));
            return files.iter().try_for_each(|file| self.add_file(&folder.join(file)));
        }
        for path in entries(folder)? {
            if path.is_dir() {
                note(&format!("skipped the folder {}; to read it, pass it as well", shown(&path)));
            } else if has_manifest_extension(&path) {
                // Opening a named pipe would wait for ever. A broken link goes on, to get its error.
                ensure!(path.is_file() || !path.exists(), "{} is not a regular file", shown(&path));
                self.add_file(&path)?;
            }
        }
        Ok(())
    }
}

/// The entries of a folder by name, without hidden ones such as `.git` and the `._*` files of macOS.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(folder)
        .and_then(Iterator::collect::<io::Result<Vec<_>>>)
        .with_context(|| format!("cannot read the folder {}", shown(folder)))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    Ok(entries.iter().map(fs::DirEntry::path).collect())
}

fn has_manifest_extension(path: &Path) -> bool {
    path.extension().is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
}

fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
