//! Opening the nodes that a resource had closed when it went without the operator, as when its finalizer was removed.

use csikeeper_core::model::closure;
use csikeeper_core::model::kind::NODE;
use csikeeper_core::object::keys::EVICTING;

use crate::cluster::client::{Api, Error, Query};

/// Opens each closed node for whose mark `is_abandoned` holds, and returns their names.
pub async fn open_nodes(api: &Api, is_abandoned: impl Fn(&str) -> bool) -> Result<Vec<String>, Error> {
    let mut opened = Vec::new();
    for node in api.list_matching(&NODE, Query::labels(EVICTING)).await?.objects {
        if node.label(EVICTING).is_some_and(&is_abandoned) {
            api.merge(&NODE, &node.id(), &closure::opening(&node)).await?;
            opened.push(node.name().to_owned());
        }
    }
    Ok(opened)
}
