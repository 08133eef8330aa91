//! A stand-in for CSI's external-resizer. It grows the claims of two classes, and leaves all others waiting.

use serde_json::{Value, json};

use crate::api::Api;
use crate::stand_in::persist;
use crate::text;

/// The class whose disks grow while they are mounted.
pub const GROWING: &str = "growing";
/// The class whose file systems would grow only at their pods' next start.
pub const OFFLINE: &str = "offline";

pub(crate) fn on_claim(api: &Api, claim: &Value) {
    let (spec, status) = (&claim["spec"], &claim["status"]);
    let size = &spec["resources"]["requests"]["storage"];
    if status["phase"] != "Bound" || status["capacity"]["storage"] == *size {
        return;
    }
    let grown = match spec["storageClassName"].as_str() {
        Some(GROWING) => json!({"capacity": {"storage": size}}),
        Some(OFFLINE) => json!({"conditions": [{"type": "FileSystemResizePending", "status": "True"}]}),
        _ => return,
    };
    let (api, name) = (api.within(&text(&claim["metadata"]["namespace"])), text(&claim["metadata"]["name"]));
    persist(|| {
        api.patch(&format!("pv/{}", text(&spec["volumeName"])), json!({"spec": {"capacity": {"storage": size}}}))
    });
    persist(|| api.patch(&format!("pvc/{name}/status"), json!({"status": grown})));
}
