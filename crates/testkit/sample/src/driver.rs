//! The CSI driver. A volume is a folder on the node, made when it is first mounted there. So attaching, staging, growing
//! and snapshots move no data, and only answer as a real driver would.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::ensure;
use clap::ValueEnum;
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags};
use tonic::transport::Server;
use tonic::{Request, Response, Status};

use crate::proto::controller_server::{Controller, ControllerServer};
use crate::proto::identity_server::{Identity, IdentityServer};
use crate::proto::node_server::{Node, NodeServer};
use crate::proto::{self, Capabilities, Empty, volume_capability::AccessType};
use crate::{fuse, socket};

/// A key of the plugin's manifest that tells the registrar to keep away from the kubelet. An error from the driver
/// could not give this fault, because a registrar whose registration fails exits.
pub(crate) const NEVER_REGISTER: &str = "never-register";

const NODE_LABEL: &str = "sample.csikeeper.io/node";

// The numbers of capabilities in the CSI specification.
const CONTROLLER_SERVICE: i32 = 1;
const VOLUME_ACCESSIBILITY_CONSTRAINTS: i32 = 2;
const CREATE_DELETE_VOLUME: i32 = 1;
const PUBLISH_UNPUBLISH_VOLUME: i32 = 2;
const CREATE_DELETE_SNAPSHOT: i32 = 5;
const EXPAND_VOLUME: i32 = 9;
const STAGE_UNSTAGE_VOLUME: i32 = 1;

/// What a volume's node stage Secret must hold under `password`, if it has such a Secret.
const PASSWORD: &str = "open-sesame";
const LARGEST_BYTES: i64 = 1 << 30;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The socket to serve on. Volumes are kept in the folder `volumes` beside it.
    #[arg(long, env = "CSI_ENDPOINT", default_value = "unix:///csi/csi.sock")]
    endpoint: String,
    /// This node's name. A controller needs none.
    #[arg(long, env = "NODE_NAME")]
    nodeid: Option<String>,
    /// The CSI driver's name.
    #[arg(long, env = "DRIVER_NAME", default_value = "sample.csikeeper.io")]
    drivername: String,
    /// Have the kubelet stage each volume before it mounts it.
    #[arg(long)]
    stages: bool,
    /// Serve each volume through FUSE, so that its mounts die with this process.
    #[arg(long)]
    fuse: bool,
    /// A fault to show.
    #[arg(long)]
    misbehave: Option<Fault>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Fault {
    Crash,
    NeverRegister,
    FailMounts,
    ForgetVolumes,
    LoseData,
    HangMounts,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    ensure!(args.misbehave != Some(Fault::Crash), "crashing, as --misbehave=crash asks");
    let path = socket::path(&args.endpoint);
    let folder = if args.misbehave == Some(Fault::LoseData) { "other-volumes" } else { "volumes" };
    let driver = Arc::new(Driver { volumes: path.with_file_name(folder), args, own: Mutex::default() });
    if driver.args.misbehave == Some(Fault::HangMounts) {
        for (source, target) in fuse::mounts_of(&driver.volumes)? {
            unmount(&target)?;
            fuse::mount(&source, &target, true)?;
        }
    }
    let services = Server::builder()
        .add_service(IdentityServer::from_arc(driver.clone()))
        .add_service(ControllerServer::from_arc(driver.clone()))
        .add_service(NodeServer::from_arc(driver));
    socket::serve(services, &path).await
}

struct Driver {
    args: Args,
    volumes: PathBuf,
    /// The volumes whose folder this process has made.
    own: Mutex<HashSet<String>>,
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Identity for Driver {
    async fn get_plugin_info(&self, _: Request<Empty>) -> Reply<proto::PluginInfo> {
        let fault = (self.args.misbehave == Some(Fault::NeverRegister)).then(|| (NEVER_REGISTER.into(), "true".into()));
        Ok(Response::new(proto::PluginInfo {
            name: self.args.drivername.clone(),
            vendor_version: env!("CARGO_PKG_VERSION").into(),
            manifest: fault.into_iter().collect(),
        }))
    }

    async fn get_plugin_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        Ok(capabilities(&[CONTROLLER_SERVICE, VOLUME_ACCESSIBILITY_CONSTRAINTS]))
    }

    async fn probe(&self, _: Request<Empty>) -> Reply<Empty> {
        Ok(Response::new(Empty {}))
    }
}

#[tonic::async_trait]
impl Controller for Driver {
    async fn create_volume(&self, request: Request<proto::CreateVolumeRequest>) -> Reply<proto::CreateVolumeResponse> {
        let request = request.into_inner();
        self.folder(&request.name)?;
        if request.volume_capabilities.iter().any(|wanted| matches!(wanted.access_type, Some(AccessType::Block(_)))) {
            return Err(refuse(&request.name, Status::invalid_argument("block volumes are not supported")));
        }
        eprintln!("created volume {}", request.name);
        let volume = proto::Volume {
            capacity_bytes: request.capacity_range.map_or(0, |range| range.required_bytes),
            volume_id: request.name,
            volume_context: request.parameters,
            accessible_topology: request.accessibility_requirements.unwrap_or_default().requisite,
        };
        Ok(Response::new(proto::CreateVolumeResponse { volume: Some(volume) }))
    }

    async fn delete_volume(&self, request: Request<proto::DeleteVolumeRequest>) -> Reply<Empty> {
        let id = request.into_inner().volume_id;
        done_if_absent(fs::remove_dir_all(self.folder(&id)?))?;
        eprintln!("deleted volume {id}");
        Ok(Response::new(Empty {}))
    }

    async fn controller_publish_volume(&self, request: Request<proto::AttachRequest>) -> Reply<Empty> {
        let proto::AttachRequest { volume_id, node_id } = request.into_inner();
        eprintln!("attached volume {volume_id} to {node_id}");
        Ok(Response::new(Empty {}))
    }

    async fn controller_unpublish_volume(&self, request: Request<proto::AttachRequest>) -> Reply<Empty> {
        let proto::AttachRequest { volume_id, node_id } = request.into_inner();
        eprintln!("detached volume {volume_id} from {node_id}");
        Ok(Response::new(Empty {}))
    }

    async fn controller_expand_volume(&self, request: Request<proto::ExpandRequest>) -> Reply<proto::ExpandResponse> {
        let proto::ExpandRequest { volume_id, capacity_range } = request.into_inner();
        let capacity_bytes = capacity_range.unwrap_or_default().required_bytes;
        if capacity_bytes > LARGEST_BYTES {
            return Err(refuse(&volume_id, Status::out_of_range("no volume can be larger than 1Gi")));
        }
        Ok(Response::new(proto::ExpandResponse { capacity_bytes }))
    }

    async fn create_snapshot(
        &self,
        request: Request<proto::CreateSnapshotRequest>,
    ) -> Reply<proto::CreateSnapshotResponse> {
        let proto::CreateSnapshotRequest { source_volume_id, name } = request.into_inner();
        eprintln!("took snapshot {name} of volume {source_volume_id}");
        let snapshot = proto::Snapshot { snapshot_id: name, ready_to_use: true };
        Ok(Response::new(proto::CreateSnapshotResponse { snapshot: Some(snapshot) }))
    }

    async fn controller_get_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        Ok(capabilities(&[CREATE_DELETE_VOLUME, PUBLISH_UNPUBLISH_VOLUME, CREATE_DELETE_SNAPSHOT, EXPAND_VOLUME]))
    }
}

#[tonic::async_trait]
impl Node for Driver {
    async fn node_stage_volume(&self, request: Request<proto::StageRequest>) -> Reply<Empty> {
        let proto::StageRequest { volume_id, secrets } = request.into_inner();
        // Like some real drivers, it repeats the password in its error.
        match secrets.get("password").filter(|given| *given != PASSWORD) {
            Some(given) => {
                Err(refuse(&volume_id, Status::unauthenticated(format!("the server does not know {given}"))))
            }
            None => Ok(Response::new(Empty {})),
        }
    }

    async fn node_unstage_volume(&self, _: Request<proto::UnpublishRequest>) -> Reply<Empty> {
        Ok(Response::new(Empty {}))
    }

    async fn node_publish_volume(&self, request: Request<proto::PublishRequest>) -> Reply<Empty> {
        if self.args.misbehave == Some(Fault::FailMounts) {
            return Err(Status::internal("failing the mount, as --misbehave=fail-mounts asks"));
        }
        let proto::PublishRequest { volume_id, target_path, readonly } = request.into_inner();
        self.recall(&volume_id)?;
        mount(&self.folder(&volume_id)?, Path::new(&target_path), readonly, self.args.fuse)
            .map_err(|error| Status::internal(format!("cannot mount {volume_id} at {target_path}: {error}")))?;
        eprintln!("mounted volume {volume_id} at {target_path}");
        Ok(Response::new(Empty {}))
    }

    async fn node_unpublish_volume(&self, request: Request<proto::UnpublishRequest>) -> Reply<Empty> {
        let proto::UnpublishRequest { volume_id, target_path } = request.into_inner();
        self.recall(&volume_id)?;
        unmount(Path::new(&target_path))?;
        done_if_absent(fs::remove_dir(&target_path))?;
        eprintln!("unmounted volume {volume_id} from {target_path}");
        Ok(Response::new(Empty {}))
    }

    async fn node_get_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        Ok(capabilities(if self.args.stages { &[STAGE_UNSTAGE_VOLUME] } else { &[] }))
    }

    async fn node_get_info(&self, _: Request<Empty>) -> Reply<proto::NodeInfo> {
        let node = self.args.nodeid.clone().ok_or_else(|| Status::failed_precondition("--nodeid is not set"))?;
        let segments = HashMap::from([(NODE_LABEL.into(), node.clone())]);
        Ok(Response::new(proto::NodeInfo { node_id: node, accessible_topology: Some(proto::Topology { segments }) }))
    }
}

impl Driver {
    /// With `--misbehave=forget-volumes`, it fails for a volume that an earlier process has mounted.
    fn recall(&self, id: &str) -> Result<(), Status> {
        let mut own = self.own.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.folder(id)?.exists() {
            own.insert(id.to_owned());
        }
        if self.args.misbehave == Some(Fault::ForgetVolumes) && !own.contains(id) {
            return Err(refuse(
                id,
                Status::not_found(format!("there is no volume {id}, as --misbehave=forget-volumes asks")),
            ));
        }
        Ok(())
    }

    fn folder(&self, id: &str) -> Result<PathBuf, Status> {
        if id.is_empty() || id.starts_with('.') || id.contains('/') {
            return Err(Status::invalid_argument(format!("{id:?} is not a volume's name")));
        }
        Ok(self.volumes.join(id))
    }
}

fn refuse(volume: &str, status: Status) -> Status {
    eprintln!("refused a call for volume {volume}: {}", status.message());
    status
}

fn capabilities(numbers: &[i32]) -> Response<Capabilities> {
    let capability = |&number| proto::Capability { supported: Some(proto::CapabilityType { number }) };
    Response::new(Capabilities { capabilities: numbers.iter().map(capability).collect() })
}

fn mount(source: &Path, target: &Path, read_only: bool, through_fuse: bool) -> io::Result<()> {
    fs::create_dir_all(source)?;
    // Not its parents: if they are missing, the pod does not have the kubelet's folder, and no pod would see the mount.
    fs::create_dir(target).or_else(|error| if target.is_dir() { Ok(()) } else { Err(error) })?;
    // The kubelet may repeat a call, which must not stack a second mount.
    unmount(target)?;
    if through_fuse {
        return fuse::mount(source, target, false);
    }
    rustix::mount::mount_bind(source, target)?;
    if read_only {
        rustix::mount::mount_remount(target, MountFlags::BIND | MountFlags::RDONLY, "")?;
    }
    Ok(())
}

fn unmount(target: &Path) -> io::Result<()> {
    // A process that waits for a hung mount keeps it busy.
    match rustix::mount::unmount(target, UnmountFlags::DETACH) {
        // Nothing is mounted there.
        Err(Errno::INVAL | Errno::NOENT) => Ok(()),
        result => Ok(result?),
    }
}

fn done_if_absent(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
