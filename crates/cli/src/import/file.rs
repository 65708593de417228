//! Replacing the file of `--into`.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// Renames a complete copy over the file, so that a crash or a full disk leaves the old one.
pub(super) fn replace(file: &Path, contents: &[u8]) -> io::Result<()> {
    // Renaming over a symbolic link would replace the link, and leave its target as it was.
    let file = fs::canonicalize(file)?;
    let metadata = fs::metadata(&file)?;
    if metadata.permissions().readonly() {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
    }
    let mut copy = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    copy.write_all(contents)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away; for anyone else the copy stays theirs, as after any editor's save.
        let _ = fchown(copy.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    copy.as_file().set_permissions(metadata.permissions())?;
    copy.as_file().sync_all()?;
    copy.persist(&file).map(drop).map_err(|failure| failure.error)
}
