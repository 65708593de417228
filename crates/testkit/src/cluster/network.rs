//! Where a cluster's components listen.
//!
//! A control plane alone uses the host's loopback. With nodes, it runs in a network namespace (the hub) that
//! bridges those of the nodes and has no route out. The namespaces have no names, so they end with their processes.

use std::ffi::OsStr;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use anyhow::{Context, Result};

use super::supervisor::Supervisor;
use crate::command;
use crate::tools::system;

pub(super) const HUB_ADDRESS: &str = "10.200.0.254";
pub(super) const POD_RANGE: &str = "10.201.0.0/16";
pub(super) const SERVICE_RANGE: &str = "10.96.0.0/16";
pub(super) const API_SERVICE_ADDRESS: &str = "10.96.0.1";
/// A node's number is one byte of its addresses.
pub(super) const MAX_NODES: usize = 253;

#[derive(Debug)]
pub(super) struct Network {
    /// A process in the hub's namespace.
    hub: Option<u32>,
    /// The API server's port, both on the host's loopback and in the hub.
    port: u16,
}

impl Network {
    pub(super) fn host() -> Result<Self> {
        Ok(Self { hub: None, port: TcpListener::bind("127.0.0.1:0")?.local_addr()?.port() })
    }

    /// Makes the hub, and a way in from the host's loopback through a Unix socket. The relays are processes, not
    /// threads, so that a kept cluster stays reachable.
    pub(super) fn isolated(supervisor: &Supervisor) -> Result<Self> {
        let (dir, port) = (supervisor.dir(), Self::host()?.port);
        let mut inner = bare("unshare");
        inner.current_dir(dir).args(["--net", "socat", "UNIX-LISTEN:api.sock,fork,backlog=128"]);
        let hub = supervisor.spawn("hub-relay", inner.arg(format!("TCP:{HUB_ADDRESS}:{port},nodelay")))?;
        // Until the socket exists the process may still be in the host's namespace, which must not be configured.
        supervisor.wait_for("the cluster's network", || Ok(fs::metadata(dir.join("api.sock"))?))?;
        let script = format!(
            "ip link set lo up
             ip link add nodes address 02:00:00:00:00:fe type bridge
             ip address add {HUB_ADDRESS}/24 dev nodes
             ip link set nodes up
             echo 1 >/proc/sys/net/ipv4/ip_forward"
        );
        configure(hub, &script)?;

        let listen = format!("TCP-LISTEN:{port},bind=127.0.0.1,fork,nodelay,backlog=128");
        supervisor.spawn("host-relay", bare("socat").current_dir(dir).args([&listen, "UNIX-CONNECT:api.sock"]))?;
        supervisor.wait_for("the relay to the API server", || Ok(TcpStream::connect(("127.0.0.1", port))?))?;
        Ok(Self { hub: Some(hub), port })
    }

    /// Joins the network namespace of the process `node` to the hub.
    pub(super) fn attach(&self, number: usize, node: u32) -> Result<()> {
        let (address, pods) = (node_address(number), pod_range(number));
        let in_hub = format!(
            "ip link add node{number} type veth peer name eth0 netns {node}
             ip link set node{number} master nodes up
             ip route add {pods} via {address}"
        );
        configure(self.hub.context("nodes need an isolated network")?, &in_hub)?;
        let on_node = format!(
            "ip link set lo up
             ip address add {address}/24 dev eth0
             ip link set eth0 up
             ip route add default via {HUB_ADDRESS}"
        );
        configure(node, &on_node)
    }

    /// `program`, to be run where the control plane is.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        match self.hub {
            Some(hub) => in_namespace(hub, program),
            None => bare(program),
        }
    }

    pub(super) fn is_isolated(&self) -> bool {
        self.hub.is_some()
    }

    pub(super) fn api_address(&self) -> &'static str {
        if self.is_isolated() { HUB_ADDRESS } else { "127.0.0.1" }
    }

    pub(super) fn api_port(&self) -> u16 {
        self.port
    }

    pub(super) fn server_from_host(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub(super) fn server_from_inside(&self) -> String {
        format!("https://{}:{}", self.api_address(), self.port)
    }
}

pub(super) fn node_address(number: usize) -> String {
    format!("10.200.0.{number}")
}

pub(super) fn pod_range(number: usize) -> String {
    format!("10.201.{number}.0/24")
}

/// `program` without the user's environment, whose proxies and `ETCD_*` settings would mislead a component.
pub(super) fn bare(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", system::search_path());
    // The components are Go programs, and whoever runs many clusters at once tunes them with these.
    command.envs(["GOGC", "GOMAXPROCS"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

pub(super) fn in_namespace(process: u32, program: impl AsRef<OsStr>) -> Command {
    let mut nsenter = bare("nsenter");
    nsenter.arg(format!("--target={process}")).arg("--net").arg(program);
    nsenter
}

fn configure(process: u32, script: &str) -> Result<()> {
    command::output(in_namespace(process, "sh").args(["-ec", script])).map(drop)
}
