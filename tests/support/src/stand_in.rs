//! Plays the two parts that a control plane lacks: the kubelet and a storage provisioner.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::{Api, Reply};
use crate::provisioner::Provisioner;
use crate::text;

/// On a pod: the kubelet neither starts it nor finishes its deletion. On a node: nothing is provisioned for it.
pub const STUCK: &str = "stand-in.test/stuck";

/// Its threads end once it is stopped or dropped, and their connections have closed.
#[derive(Default)]
pub struct StandIn {
    is_stopped: Arc<AtomicBool>,
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.stop();
    }
}

impl StandIn {
    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    pub fn play_kubelet(&self, admin: &Api) {
        self.follow(admin.as_user("system:node:stand-in", &["system:nodes"]), "pod", run_pod);
    }

    pub fn play_provisioner(&self, admin: &Api, provisioner: &Arc<Provisioner>) {
        provisioner.create_classes(admin);
        let (for_claims, for_volumes) = (provisioner.clone(), provisioner.clone());
        self.follow(provisioner.api.clone(), "pvc", move |api, claim| {
            for_claims.on_claim(claim);
            crate::resizer::on_claim(api, claim);
        });
        self.follow(provisioner.api.clone(), "pv", move |_, volume| for_volumes.on_volume(volume));
    }

    fn follow(&self, api: Api, kind: &'static str, act: impl Fn(&Api, &Value) + Send + 'static) {
        let is_stopped = self.is_stopped.clone();
        std::thread::spawn(move || {
            while !is_stopped.load(Ordering::Relaxed) {
                api.within("").watch(kind, |event, object| match event {
                    "ADDED" | "MODIFIED" => act(&api.within(&text(&object["metadata"]["namespace"])), object),
                    "ERROR" => eprintln!("stand-in: the watch on {kind} failed: {}", object["message"]),
                    _ => {}
                });
                std::thread::sleep(Duration::from_millis(200));
            }
        });
    }
}

/// Each event is seen once, so a call that fails by chance is repeated, as the real ones would.
pub(crate) fn persist(call: impl Fn() -> Reply) -> Reply {
    for _ in 0..10 {
        let reply = call();
        if !matches!(reply.code, 0 | 429 | 500..) {
            return reply;
        }
        eprintln!("stand-in: {}: {}", reply.code, reply.message());
        std::thread::sleep(Duration::from_millis(200));
    }
    call()
}

fn run_pod(api: &Api, pod: &Value) {
    let (meta, object) = (&pod["metadata"], format!("pod/{}", text(&pod["metadata"]["name"])));
    if pod["spec"]["nodeName"].is_null() || !meta["annotations"][STUCK].is_null() {
        return;
    }
    if !meta["deletionTimestamp"].is_null() {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}});
        persist(|| api.call("DELETE", &object, &options));
    } else if pod["status"]["phase"] == "Pending" {
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        let patch = json!({"metadata": {"resourceVersion": meta["resourceVersion"]}, "status": status});
        persist(|| api.patch(&format!("{object}/status"), patch.clone()));
    }
}
