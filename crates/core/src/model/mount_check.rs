//! A pod that asks a node's mounts whether they answer, and what it reports.

use std::fmt;

use serde_json::Value;

use crate::object::clock::seconds;
use crate::object::items;

/// As a label, the resource whose mounts the pod checks.
pub const LABEL: &str = "csikeeper.io/checks-mounts-of";
/// The variable that lists the mounts, each as `POD_UID/VOLUME`, with spaces between them.
pub const MOUNTS_VARIABLE: &str = "CSIKEEPER_MOUNTS";
/// The folder in which the container that checks leaves its answers for the one that reports.
pub const RESULT_FOLDER: &str = "/result";
/// The container whose termination message holds an [`Answer`] for each mount, with spaces between them.
pub(crate) const REPORTER: &str = "report";

#[derive(Debug, PartialEq, Eq)]
pub struct MountCheck {
    pub owner: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) created: i64,
    pub(crate) mounts: Vec<String>,
    pub(crate) stage: CheckStage,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum CheckStage {
    /// With the reason for which a container has not started, if that is not the usual one.
    Running(Option<String>),
    /// One answer for each mount.
    Reported(Vec<Answer>),
    Failed(String),
}

/// What came of asking one mount for its statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// With the minor number of its device, which changes when a volume is mounted anew.
    Alive(u32),
    /// With the number of the error.
    Dead(i32),
    Hung,
    Absent,
    /// It is a FUSE mount that lets only another user in, and tells root the same whether it is dead or alive.
    Private,
}

impl MountCheck {
    pub fn of(pod: &Value) -> Option<Self> {
        let (metadata, status) = (&pod["metadata"], &pod["status"]);
        let variables = items(&pod["spec"]["containers"]).iter().flat_map(|container| items(&container["env"]));
        let lists = variables.filter(|it| it["name"] == MOUNTS_VARIABLE).filter_map(|it| it["value"].as_str());
        let mounts: Vec<String> = lists.flat_map(str::split_whitespace).map(Into::into).collect();

        let states = || items(&status["containerStatuses"]).iter();
        let ended = states().find(|it| it["name"] == REPORTER).map(|it| &it["state"]["terminated"]);
        let words = ended.and_then(|ended| ended["message"].as_str()).unwrap_or_default().split_whitespace();
        let answers: Option<Vec<Answer>> = words.map(Answer::parse).collect();
        let has_ended = ended.is_some_and(Value::is_object) || status["phase"] == "Failed";
        let stage = match answers.filter(|answers| answers.len() == mounts.len()) {
            Some(answers) if has_ended => CheckStage::Reported(answers),
            _ if has_ended => CheckStage::Failed(status["reason"].as_str().unwrap_or("it gave no report").to_owned()),
            _ => {
                let mut reasons = states().filter_map(|it| it["state"]["waiting"]["reason"].as_str());
                CheckStage::Running(reasons.find(|reason| *reason != "ContainerCreating").map(Into::into))
            }
        };
        Some(Self {
            owner: metadata["labels"][LABEL].as_str()?.to_owned(),
            name: metadata["name"].as_str()?.to_owned(),
            uid: metadata["uid"].as_str()?.to_owned(),
            created: seconds(&metadata["creationTimestamp"]).unwrap_or(0),
            mounts,
            stage,
        })
    }

    /// `None` if it has not reported, or was not asked about this mount.
    pub(crate) fn answer(&self, mount: &str) -> Option<Answer> {
        let CheckStage::Reported(answers) = &self.stage else { return None };
        answers.get(self.mounts.iter().position(|listed| listed == mount)?).copied()
    }
}

impl Answer {
    fn parse(word: &str) -> Option<Self> {
        match word.split_at_checked(1)? {
            ("a", device) => device.parse().ok().map(Self::Alive),
            ("d", error) => error.parse().ok().map(Self::Dead),
            ("h", "") => Some(Self::Hung),
            ("n", "") => Some(Self::Absent),
            ("p", "") => Some(Self::Private),
            _ => None,
        }
    }
}

/// A few characters, since a termination message holds only 4 KiB.
impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Alive(device) => write!(f, "a{device}"),
            Self::Dead(error) => write!(f, "d{error}"),
            Self::Hung => f.write_str("h"),
            Self::Absent => f.write_str("n"),
            Self::Private => f.write_str("p"),
        }
    }
}
