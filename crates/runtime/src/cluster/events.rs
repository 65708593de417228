//! Recording events on a resource.

use csikeeper_core::Object;
use csikeeper_core::reconcile::events::Event;
use http::Method;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::connection::Connection;

/// The API server accepts events about cluster-scoped objects only here.
const PATH: &str = "/api/v1/namespaces/default/events";
const MAX_MESSAGE_CHARS: usize = 1000;

/// Events are a courtesy: one that cannot be written is logged, and fails nothing.
pub(crate) async fn publish(connection: &Connection, resource: &Object, events: &[Event]) {
    for event in events {
        let (source, message) = if event.verbatim {
            (event.component.clone(), event.message.clone())
        } else {
            (
                format!("{}/{}", connection.identity.name, event.component),
                format!("{}: {}", event.component, event.message),
            )
        };
        let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
        if event.warning {
            tracing::warn!(reason = %event.reason, "{}", message.replace('\n', "; "));
        }
        let now = Time(Timestamp::now());
        let prefix: String = resource.name().chars().take(200).collect();
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.{:x}", prefix.trim_end_matches(['.', '-']), now.0.as_nanosecond())},
            "involvedObject": {
                "apiVersion": resource.api_version(),
                "kind": resource.kind(),
                "name": resource.name(),
                "uid": resource.text("/metadata/uid"),
            },
            "source": {"component": source},
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": message,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        if let Err(error) = connection.api.write(Method::POST, PATH, &body).await {
            tracing::warn!("cannot record the event {}: {error}", event.reason);
        }
    }
}
