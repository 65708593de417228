//! OCI image archives, written with no container engine. The same input gives the same bytes.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::{command, digest, tools};

/// Numeric, because the kubelet cannot check `runAsNonRoot` against a name.
pub(crate) const NON_ROOT_USER: &str = "65532:65532";

/// Writes to `out` a non-root image whose entrypoint is `binary`, with any shared libraries that it needs.
pub fn from_binary(name_and_tag: &str, binary: &Path, out: &Path) -> Result<()> {
    with_files(name_and_tag, binary, Layer::default(), out)
}

/// As [`from_binary`], with a static Helm and this machine's root certificates, which Helm needs to fetch a chart.
pub fn with_helm(name_and_tag: &str, binary: &Path, helm: &Path, out: &Path) -> Result<()> {
    const ROOTS: &str = "etc/ssl/certs/ca-certificates.crt";
    let roots = fs::read(Path::new("/").join(ROOTS))
        .with_context(|| format!("cannot read /{ROOTS}; install ca-certificates"))?;
    let mut layer = Layer::default();
    layer.add_program("helm", helm)?;
    layer.add(Path::new(ROOTS), Entry::Data(roots));
    with_files(name_and_tag, binary, layer, out)
}

fn with_files(name_and_tag: &str, binary: &Path, mut layer: Layer, out: &Path) -> Result<()> {
    let name = binary.file_name().with_context(|| format!("{} is not a file", binary.display()))?.to_string_lossy();
    layer.add_program(&name, binary)?;
    let image = Image { name: name_and_tag, entrypoint: &[&format!("/{name}")], user: NON_ROOT_USER };
    write(&layer, &[image], out)
}

/// The shared libraries that `binary` loads, the dynamic linker included. A static binary has none.
pub fn libraries(binary: &Path) -> Result<Vec<PathBuf>> {
    // ldd fails on some static binaries, so its status says nothing.
    let listing = Command::new("ldd").arg(binary).env_remove("LD_LIBRARY_PATH").output().context("cannot start ldd")?;
    let listing = String::from_utf8_lossy(&listing.stdout);
    ensure!(!listing.contains("not found"), "{} needs libraries that are missing:\n{listing}", binary.display());
    Ok(listing.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect())
}

/// One name for a layer, with what to run in it.
pub(crate) struct Image<'a> {
    pub(crate) name: &'a str,
    pub(crate) entrypoint: &'a [&'a str],
    pub(crate) user: &'a str,
}

/// The files of an image, by relative path.
#[derive(Default)]
pub(crate) struct Layer(BTreeMap<PathBuf, Entry>);

enum Entry {
    Folder { mode: u32 },
    Program(Vec<u8>),
    Data(Vec<u8>),
    Link(&'static str),
}

impl Layer {
    pub(crate) fn add_program(&mut self, path: &str, source: &Path) -> Result<()> {
        let read = |file: &Path| fs::read(file).with_context(|| format!("cannot read {}", file.display()));
        self.add(Path::new(path), Entry::Program(read(source)?));
        for library in libraries(source)? {
            self.add(library.strip_prefix("/")?, Entry::Program(read(&library)?));
        }
        Ok(())
    }

    /// Adds a shell, the usual commands and `/tmp`.
    pub(crate) fn add_busybox(&mut self) -> Result<()> {
        let busybox = tools::system::program("busybox")?;
        for applet in command::output(Command::new(&busybox).arg("--list"))?.lines() {
            self.add(&Path::new("bin").join(applet), Entry::Link("busybox"));
        }
        self.add(Path::new("tmp"), Entry::Folder { mode: 0o1777 });
        self.add_program("bin/busybox", &busybox)
    }

    fn add(&mut self, path: &Path, entry: Entry) {
        for folder in path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
            self.0.entry(folder.into()).or_insert(Entry::Folder { mode: 0o755 });
        }
        self.0.insert(path.into(), entry);
    }

    fn to_tar(&self) -> Result<Vec<u8>> {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, entry) in &self.0 {
            match entry {
                Entry::Folder { mode } => tar.append_data(&mut header(EntryType::Directory, *mode, 0), path, &[][..]),
                Entry::Program(bytes) => {
                    tar.append_data(&mut header(EntryType::Regular, 0o755, bytes.len()), path, &bytes[..])
                }
                Entry::Data(bytes) => {
                    tar.append_data(&mut header(EntryType::Regular, 0o644, bytes.len()), path, &bytes[..])
                }
                Entry::Link(target) => tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target),
            }?;
        }
        Ok(tar.into_inner()?)
    }
}

/// Writes one archive of `images`, which share `layer`.
pub(crate) fn write(layer: &Layer, images: &[Image<'_>], out: &Path) -> Result<()> {
    let mut files = Files::default();
    let layer = files.add_blob("layer.v1.tar", layer.to_tar()?);
    let (mut index, mut docker_index) = (Vec::new(), Vec::new());
    for image in images {
        let (name, tag) = qualify(image.name)?;
        let config = json!({
            "architecture": tools::architecture(),
            "os": "linux",
            "config": {"Entrypoint": image.entrypoint, "User": image.user, "Env": ["PATH=/bin:/"]},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        });
        let config = files.add_blob("config.v1+json", config.to_string().into());
        let manifest = json!({
            "schemaVersion": 2, "mediaType": media_type("manifest.v1+json"), "config": config, "layers": [layer],
        });
        let mut manifest = files.add_blob("manifest.v1+json", manifest.to_string().into());
        let reference = format!("{name}:{tag}");
        manifest["annotations"] =
            json!({"io.containerd.image.name": reference, "org.opencontainers.image.ref.name": tag});
        index.push(manifest);
        docker_index
            .push(json!({"Config": blob_path(&config), "RepoTags": [reference], "Layers": [blob_path(&layer)]}));
    }
    files.add_json("oci-layout", &json!({"imageLayoutVersion": "1.0.0"}));
    let index = json!({"schemaVersion": 2, "mediaType": media_type("index.v1+json"), "manifests": index});
    files.add_json("index.json", &index);
    // `docker load` reads this instead of the index, unless Docker uses containerd's image store.
    files.add_json("manifest.json", &docker_index.into());
    files.save(out).with_context(|| format!("cannot write {}", out.display()))
}

/// The contents of an archive.
#[derive(Default)]
struct Files(BTreeMap<String, Vec<u8>>);

impl Files {
    /// Returns the blob's descriptor.
    fn add_blob(&mut self, kind: &str, bytes: Vec<u8>) -> Value {
        let digest = format!("sha256:{}", digest::sha256(&bytes));
        let descriptor = json!({"mediaType": media_type(kind), "digest": digest, "size": bytes.len()});
        self.0.insert(blob_path(&descriptor), bytes);
        descriptor
    }

    fn add_json(&mut self, path: &str, value: &Value) {
        self.0.insert(path.into(), value.to_string().into());
    }

    /// Replaces `out` in one step, because another test process may be reading it.
    fn save(&self, out: &Path) -> Result<()> {
        let out = std::path::absolute(out)?;
        let folder = out.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(folder)?;
        let mut tar = tar::Builder::new(BufWriter::new(file.as_file()));
        for (path, bytes) in &self.0 {
            tar.append_data(&mut header(EntryType::Regular, 0o644, bytes.len()), path, &bytes[..])?;
        }
        tar.into_inner()?.flush()?;
        file.persist(&out)?;
        Ok(())
    }
}

fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

fn blob_path(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().unwrap_or_default().replace(':', "/"))
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

/// Splits an image reference into its full name and its tag. containerd stores a name as given, but looks up a
/// pod's image by the full one.
pub fn qualify(reference: &str) -> Result<(String, &str)> {
    let (name, tag) = reference.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((reference, "latest"));
    let plain = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-:".contains(letter))
    };
    let valid = name.split('/').chain([tag]).all(plain) && name == name.to_lowercase();
    ensure!(valid, "{reference:?} is not an image name; use lower-case NAME:TAG, such as example.com/csikeeper:v1");
    let name = match name.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => name.into(),
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    };
    Ok((name, tag))
}
