//! What is stored of the cluster's settings.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::object::keys::FORMAT;
use crate::render::observer::ObservedConfig;

/// The observed settings, stored so that they outlast a restart of the operator.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ObservedRecord {
    /// StorageConfig's spec as last seen, which stays in force when the resource is deleted.
    pub spec: Value,
    pub values: ObservedConfig,
}

impl ObservedRecord {
    pub fn parse(text: &str) -> Result<Self, String> {
        let damaged = || "it is damaged".to_owned();
        let stored: Value = serde_json::from_str(text).map_err(|_| damaged())?;
        let format = stored["format"].as_u64().ok_or_else(damaged)?;
        if format > FORMAT.into() {
            return Err(format!("its format is {format}, and this operator knows only {FORMAT}"));
        }
        let values = Map::deserialize(&stored["values"]).map_err(|_| damaged())?;
        Ok(Self { spec: stored["spec"].clone(), values: ObservedConfig::from_json(values) })
    }

    pub fn text(&self) -> String {
        json!({"format": FORMAT, "spec": self.spec, "values": self.values.json()}).to_string()
    }
}
