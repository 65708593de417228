//! What the pod that checks a node's mounts does. It reads no file of any volume.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use csikeeper_core::model::mount_check::{Answer, MOUNTS_VARIABLE, RESULT_FOLDER};

/// A mount that has not answered by then counts as hung.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long the container that reports waits for the one that checks.
const REPORT_PATIENCE: Duration = Duration::from_mins(2);

/// Leaves an answer for each listed mount. `pods` is the kubelet's folder of that name.
pub(super) fn check(pods: &Path) -> io::Result<()> {
    let table = fs::read("/proc/self/mountinfo")?;
    let table = String::from_utf8_lossy(&table);
    let devices = devices(&table);
    let listed = std::env::var(MOUNTS_VARIABLE).unwrap_or_default();
    let mut pending = Vec::new();
    for (pod, volume) in listed.split_whitespace().filter_map(|mount| mount.split_once('/')) {
        let path = pods.join(format!("{pod}/volumes/kubernetes.io~csi/{volume}/mount"));
        let (device, (sender, receiver)) = (devices.get(path.as_path()).copied(), mpsc::channel());
        // Each mount has a thread, and nothing waits for its end, because one that asks a hung mount may never return.
        thread::Builder::new().spawn(move || sender.send(device.map_or(Answer::Absent, |it| ask(&path, it))))?;
        pending.push(receiver);
    }
    let deadline = Instant::now() + PATIENCE;
    let answer = |receiver: &mpsc::Receiver<Answer>| {
        receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).unwrap_or(Answer::Hung).to_string()
    };
    let draft = result().with_extension("draft");
    fs::write(&draft, pending.iter().map(answer).collect::<Vec<_>>().join(" "))?;
    fs::rename(draft, result())
}

/// The answers, once they are there.
pub(super) fn answers() -> io::Result<Vec<u8>> {
    let began = Instant::now();
    while !result().exists() && began.elapsed() < REPORT_PATIENCE {
        thread::sleep(Duration::from_millis(100));
    }
    fs::read(result())
}

fn result() -> PathBuf {
    Path::new(RESULT_FOLDER).join("answers")
}

/// The minor number of the device at each mount point. Of several mounts at one point, the last is on top.
fn devices(mountinfo: &str) -> HashMap<&Path, u32> {
    let rows = mountinfo.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    rows.filter_map(|row| Some((Path::new(*row.get(4)?), row.get(2)?.split_once(':')?.1.parse().ok()?))).collect()
}

/// `stat` would be answered from the kernel's cache. `statfs` goes to the mount's server.
#[cfg(target_os = "linux")]
fn ask(path: &Path, device: u32) -> Answer {
    let is_private = || fs::metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    match rustix::fs::statfs(path) {
        Ok(statistics) if statistics.f_blocks == 0 && is_private() => Answer::Private,
        // A file system that has no statistics to give has answered all the same.
        Ok(_) | Err(rustix::io::Errno::NOSYS | rustix::io::Errno::NOTSUP) => Answer::Alive(device),
        Err(error) => Answer::Dead(error.raw_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
fn ask(_: &Path, _: u32) -> Answer {
    Answer::Absent
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mount_on_top_gives_the_device() {
        let table =
            "1 0 0:41 / /pods/a rw - fuse a rw\n2 1 0:57 / /pods/a rw - fuse a rw\n3 0 8:1 /x /pods/b rw - ext4";
        assert_eq!(devices(table), HashMap::from([(Path::new("/pods/a"), 57), (Path::new("/pods/b"), 1)]));
    }
}
