//! Which kinds the API server serves. A hit is remembered; a miss is asked again, since CRDs come and go.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::client::{Api, Error, Kind, group_path, version_path};
use super::watch::lock;

/// Discovery can lag behind a CRD's becoming established, which is the last change that a watch shows.
pub(crate) const TRIES: u32 = 3;

#[derive(Default)]
pub(crate) struct Discovery {
    kinds: Mutex<HashMap<(String, String), Arc<Kind>>>,
}

impl Discovery {
    pub(crate) async fn kind(&self, api: &Api, api_version: &str, name: &str) -> Result<Option<Arc<Kind>>, Error> {
        let key = (api_version.to_owned(), name.to_owned());
        if let Some(kind) = lock(&self.kinds).get(&key) {
            return Ok(Some(kind.clone()));
        }
        let list: Value = api.get_path(&version_path(api_version)).await?.unwrap_or_default();
        let mut kinds = lock(&self.kinds);
        for resource in list["resources"].as_array().into_iter().flatten() {
            if let (Some(name), Some(plural)) = (resource["kind"].as_str(), resource["name"].as_str())
                && !plural.contains('/')
            {
                let kind = Kind::new(api_version, name, plural, resource["namespaced"] == true);
                kinds.insert((api_version.to_owned(), name.to_owned()), Arc::new(kind));
            }
        }
        Ok(kinds.get(&key).cloned())
    }

    /// The kind, if an earlier answer has named it.
    pub(crate) fn known(&self, api_version: &str, name: &str) -> Option<Arc<Kind>> {
        lock(&self.kinds).get(&(api_version.to_owned(), name.to_owned())).cloned()
    }

    /// The resource name of a kind that an earlier answer has named, in any version.
    pub(crate) fn plural(&self, group: &str, name: &str) -> Option<String> {
        let kinds = lock(&self.kinds);
        kinds.values().find(|kind| kind.name == name && kind.group() == group).map(|kind| kind.plural.to_string())
    }

    /// The kind in the given version or, if that is no longer served, in any other.
    pub(crate) async fn any_version(
        &self,
        api: &Api,
        api_version: &str,
        name: &str,
    ) -> Result<Option<Arc<Kind>>, Error> {
        let found = self.kind(api, api_version, name).await?;
        let (None, Some((group, _))) = (&found, api_version.split_once('/')) else { return Ok(found) };
        let group: Value = api.get_path(&group_path(group)).await?.unwrap_or_default();
        for version in group["versions"].as_array().into_iter().flatten() {
            if let Some(kind) = self.kind(api, version["groupVersion"].as_str().unwrap_or_default(), name).await? {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    pub(crate) fn forget(&self, kind: &Kind) {
        lock(&self.kinds).remove(&(kind.api_version.to_string(), kind.name.to_string()));
    }
}
