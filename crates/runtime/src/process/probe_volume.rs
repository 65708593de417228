//! What the probe's pod does to its volume.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Instant;

use csikeeper_core::api::ProbeStep;
use csikeeper_core::reconcile::probe::{Exercise, Task};
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::json;

use super::mount_check;

const TERMINATION_LOG: &str = "/dev/termination-log";
const BYTES: usize = 1 << 20;
/// What is written under a canary's old plugin, and read under its new one.
const LEFT_FILE: &str = ".csikeeper-probe";
const LEFT_TEXT: &[u8] = b"written before the node plugin was replaced";

/// Writes a file in `folder`, syncs it and reads it back, and leaves the result as the container's termination message.
///
/// A fault of the volume is part of that result. An error means that the result could not be left. In the pod that
/// keeps a volume mounted while a canary's plugin is replaced, this never returns. In the pod of `verifyMounts`, it
/// checks the mounts of a node instead, and writes to none.
pub fn exercise(folder: &Path) -> io::Result<()> {
    let task = Task::named(&std::env::var(Task::VARIABLE).unwrap_or_default());
    let message = match task {
        Task::Hold => loop {
            std::thread::park();
        },
        Task::CheckMounts => return mount_check::check(folder),
        Task::ReportMounts => mount_check::answers()?,
        Task::Exercise | Task::Leave | Task::Resume => json!(try_volume(folder, task)?).to_string().into_bytes(),
    };
    File::options().write(true).truncate(true).open(TERMINATION_LOG)?.write_all(&message)
}

fn try_volume(folder: &Path, task: Task) -> io::Result<Exercise> {
    // Random, so that neither an older file nor a storage that returns zeros can pass.
    let mut data = vec![0; BYTES];
    SystemRandom::new().fill(&mut data).map_err(|_| io::Error::other("the system gives no random bytes"))?;
    let path = folder.join(format!(".csikeeper-probe-{:02x}{:02x}{:02x}{:02x}", data[0], data[1], data[2], data[3]));
    let mut exercise = Exercise::default();
    let left = folder.join(LEFT_FILE);
    let write_all = || {
        if task == Task::Leave {
            write(&left, LEFT_TEXT)?.sync_all()?;
        }
        write(&path, &data)
    };
    if let Some(file) = timed(&mut exercise, ProbeStep::Write, write_all)
        && timed(&mut exercise, ProbeStep::Sync, || file.sync_all()).is_some()
    {
        let read_left = || if task == Task::Resume { read_left_file(&left) } else { Ok(()) };
        timed(&mut exercise, ProbeStep::Read, || read_left().and_then(|()| read_back(file, &path, &data)));
    }
    // Some drivers keep or archive the content of a deleted volume.
    let _ = fs::remove_file(&path);
    Ok(exercise)
}

fn timed<T>(exercise: &mut Exercise, step: ProbeStep, work: impl FnOnce() -> io::Result<T>) -> Option<T> {
    let start = Instant::now();
    let result = work();
    match &result {
        Ok(_) => exercise.pass(step, start.elapsed()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => exercise.fail(
            step,
            format!(
                "{error}; the volume was not given to the pod's fsGroup. If it has no file system type, set \
                 spec.plugin.fsType or the class's csi.storage.k8s.io/fstype; otherwise set the CSIDriver's \
                 fsGroupPolicy to File, or spec.probe.runAsUser to a user that may write there"
            ),
        ),
        Err(error) => exercise.fail(step, format!("{error}; check the storage, and the node's kernel log")),
    }
    result.ok()
}

fn read_left_file(path: &Path) -> io::Result<()> {
    let found = fs::read(path);
    let _ = fs::remove_file(path);
    match found {
        Ok(text) if text == LEFT_TEXT => Ok(()),
        Ok(_) => Err(io::Error::other("the file that was written under the old plugin has changed")),
        Err(error) => {
            Err(io::Error::other(format!("the file that was written under the old plugin cannot be read: {error}")))
        }
    }
}

fn write(path: &Path, data: &[u8]) -> io::Result<File> {
    let mut file = File::create_new(path)?;
    file.write_all(data)?;
    Ok(file)
}

fn read_back(written: File, path: &Path, data: &[u8]) -> io::Result<()> {
    // Otherwise the page cache answers, and the storage is never asked. Not every file system takes the advice.
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(&written, 0, None, rustix::fs::Advice::DontNeed);
    drop(written);
    if fs::read(path)? == data { Ok(()) } else { Err(io::Error::other("the file differs from what was written")) }
}
