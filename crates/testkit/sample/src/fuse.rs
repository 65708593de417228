//! A FUSE file system that shows the files of one folder. It is served by the driver's own process, and dies with it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::consts::FOPEN_DIRECT_IO;
use fuser::{
    FUSE_ROOT_ID, FileAttr, FileType, Filesystem, MountOption, ReplyAttr, ReplyCreate, ReplyData, ReplyEmpty,
    ReplyEntry, ReplyOpen, ReplyStatfs, ReplyWrite, Request, Session, TimeOrNow,
};

/// The kernel answers `stat` from its cache for this long, even once the server is dead.
const CACHED: Duration = Duration::from_mins(10);

struct Folder {
    /// The path of each inode, from the root's on.
    inodes: Vec<PathBuf>,
    /// The calls of `statfs` that are never answered, if the mount is to hang.
    unanswered: Option<Vec<ReplyStatfs>>,
}

/// Serves `source` at `target` until that is unmounted.
pub(crate) fn mount(source: &Path, target: &Path, hangs: bool) -> io::Result<()> {
    let folder = Folder { inodes: vec![source.to_owned()], unanswered: hangs.then(Vec::new) };
    let options = [MountOption::AllowOther, MountOption::FSName(source.to_string_lossy().into_owned())];
    let mut session = Session::new(folder, target, &options)?;
    std::thread::spawn(move || {
        let _ = session.run();
        // Dropping it would unmount whatever has been mounted there since.
        std::mem::forget(session);
    });
    Ok(())
}

/// The source and the target of each mount that an earlier process has made of a folder in `volumes`.
pub(crate) fn mounts_of(volumes: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let table = fs::read_to_string("/proc/self/mounts")?;
    let pairs = table.lines().filter_map(|line| line.split(' ').next().zip(line.split(' ').nth(1)));
    let own = pairs.filter(|(source, _)| Path::new(source).starts_with(volumes));
    Ok(own.map(|(source, target)| (source.into(), target.into())).collect())
}

impl Folder {
    fn path(&self, inode: u64) -> io::Result<&PathBuf> {
        let index = usize::try_from(inode - FUSE_ROOT_ID).map_err(io::Error::other)?;
        self.inodes.get(index).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn entry(&mut self, parent: u64, name: &OsStr) -> io::Result<FileAttr> {
        let path = self.path(parent)?.join(name);
        let index = self.inodes.iter().position(|known| *known == path).unwrap_or_else(|| {
            self.inodes.push(path);
            self.inodes.len() - 1
        });
        self.attributes(index as u64 + FUSE_ROOT_ID)
    }

    fn attributes(&self, ino: u64) -> io::Result<FileAttr> {
        let metadata = fs::metadata(self.path(ino)?)?;
        let kind = if metadata.is_dir() { FileType::Directory } else { FileType::RegularFile };
        let (atime, mtime, ctime, crtime) = (UNIX_EPOCH, UNIX_EPOCH, UNIX_EPOCH, UNIX_EPOCH);
        let (blocks, perm, nlink, uid, gid, rdev, blksize, flags) = (0, 0o777, 1, 0, 0, 0, 4096, 0);
        let size = metadata.len();
        Ok(FileAttr {
            ino,
            size,
            blocks,
            atime,
            mtime,
            ctime,
            crtime,
            kind,
            perm,
            nlink,
            uid,
            gid,
            rdev,
            blksize,
            flags,
        })
    }

    fn file(&self, inode: u64) -> io::Result<File> {
        File::options().read(true).write(true).open(self.path(inode)?)
    }
}

fn code(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or(rustix::io::Errno::IO.raw_os_error())
}

impl Filesystem for Folder {
    fn lookup(&mut self, _: &Request<'_>, parent: u64, name: &OsStr, reply: ReplyEntry) {
        match self.entry(parent, name) {
            Ok(attributes) => reply.entry(&CACHED, &attributes, 0),
            Err(error) => reply.error(code(&error)),
        }
    }

    fn getattr(&mut self, _: &Request<'_>, inode: u64, _: Option<u64>, reply: ReplyAttr) {
        match self.attributes(inode) {
            Ok(attributes) => reply.attr(&CACHED, &attributes),
            Err(error) => reply.error(code(&error)),
        }
    }

    fn setattr(
        &mut self,
        request: &Request<'_>,
        inode: u64,
        _: Option<u32>,
        _: Option<u32>,
        _: Option<u32>,
        size: Option<u64>,
        _: Option<TimeOrNow>,
        _: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<u64>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<u32>,
        reply: ReplyAttr,
    ) {
        match size.map_or(Ok(()), |size| self.file(inode)?.set_len(size)) {
            Ok(()) => self.getattr(request, inode, None, reply),
            Err(error) => reply.error(code(&error)),
        }
    }

    fn create(&mut self, _: &Request<'_>, parent: u64, name: &OsStr, _: u32, _: u32, _: i32, reply: ReplyCreate) {
        let created = self.path(parent).and_then(|folder| File::create(folder.join(name)));
        match created.and_then(|_| self.entry(parent, name)) {
            Ok(attributes) => reply.created(&CACHED, &attributes, 0, 0, FOPEN_DIRECT_IO),
            Err(error) => reply.error(code(&error)),
        }
    }

    fn open(&mut self, _: &Request<'_>, _: u64, _: i32, reply: ReplyOpen) {
        reply.opened(0, FOPEN_DIRECT_IO);
    }

    fn read(
        &mut self,
        _: &Request<'_>,
        inode: u64,
        _: u64,
        at: i64,
        size: u32,
        _: i32,
        _: Option<u64>,
        reply: ReplyData,
    ) {
        let mut data = vec![0; size as usize];
        match self.file(inode).and_then(|file| file.read_at(&mut data, at.unsigned_abs())) {
            Ok(length) => reply.data(&data[..length]),
            Err(error) => reply.error(code(&error)),
        }
    }

    fn write(
        &mut self,
        _: &Request<'_>,
        inode: u64,
        _: u64,
        at: i64,
        data: &[u8],
        _: u32,
        _: i32,
        _: Option<u64>,
        reply: ReplyWrite,
    ) {
        match self.file(inode).and_then(|file| file.write_all_at(data, at.unsigned_abs())) {
            Ok(()) => reply.written(data.len().try_into().unwrap_or(u32::MAX)),
            Err(error) => reply.error(code(&error)),
        }
    }

    fn fsync(&mut self, _: &Request<'_>, _: u64, _: u64, _: bool, reply: ReplyEmpty) {
        reply.ok();
    }

    fn statfs(&mut self, _: &Request<'_>, _: u64, reply: ReplyStatfs) {
        match &mut self.unanswered {
            Some(unanswered) => unanswered.push(reply),
            None => reply.statfs(1024, 512, 512, 64, 32, 4096, 255, 4096),
        }
    }
}
