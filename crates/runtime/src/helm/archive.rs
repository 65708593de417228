//! Reading a chart's archive, within limits.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use csikeeper_core::chart::Contents;
use flate2::read::GzDecoder;
use ring::digest::{SHA256, digest};

use super::Chart;

const MAX_ARCHIVE_BYTES: u64 = 16 << 20;
/// For all its files together, those of its subcharts included.
const MAX_UNPACKED_BYTES: u64 = 32 << 20;
const MAX_NESTING: u32 = 5;

pub(super) fn read(path: PathBuf) -> Result<Chart, String> {
    let mut bytes = Vec::new();
    File::open(&path)
        .and_then(|file| file.take(MAX_ARCHIVE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|it| it.to_string())?;
    let (mut contents, mut room) = (Contents::default(), MAX_UNPACKED_BYTES);
    let unpacked = if bytes.len() as u64 > MAX_ARCHIVE_BYTES {
        Err(too_large())
    } else {
        unpack(&bytes, "", 0, &mut room, &mut contents)
    };
    match unpacked {
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return Err(error.to_string()),
        Ok(()) if !contents.name.is_empty() => {}
        _ => return Err("it is not a chart's .tgz archive with a Chart.yaml".into()),
    }
    let mut text = String::from("sha256:");
    for byte in digest(&SHA256, &bytes).as_ref() {
        let _ = write!(text, "{byte:02x}");
    }
    Ok(Chart { path, contents, digest: text })
}

fn unpack(bytes: &[u8], prefix: &str, depth: u32, room: &mut u64, contents: &mut Contents) -> io::Result<()> {
    // The limit on the stream also covers headers, whose long names the reader would keep in memory.
    for entry in tar::Archive::new(GzDecoder::new(bytes).take(2 * MAX_UNPACKED_BYTES)).entries()? {
        let mut entry = entry?;
        *room = room.checked_sub(entry.size()).filter(|_| depth <= MAX_NESTING).ok_or_else(too_large)?;
        let path = format!("{prefix}{}", String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./"));
        let mut file = Vec::new();
        entry.read_to_end(&mut file)?;
        if path.rsplit('/').nth(1) == Some("charts") && path.rsplit('.').next() == Some("tgz") {
            unpack(&file, &format!("{path}/"), depth + 1, room, contents)?;
        } else {
            contents.add(&path, &file);
        }
    }
    Ok(())
}

fn too_large() -> io::Error {
    let (packed, unpacked) = (MAX_ARCHIVE_BYTES >> 20, MAX_UNPACKED_BYTES >> 20);
    let limits =
        format!("it is past the limits of {packed} MiB, {unpacked} MiB unpacked, and {MAX_NESTING} nested archives");
    io::Error::new(io::ErrorKind::FileTooLarge, limits)
}
