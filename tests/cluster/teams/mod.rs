//! A team that has only the role `edit` or `admin`, in one namespace.

mod cap;
mod disk_requests;
mod limits;
mod undoing;
mod views;

use std::ops::Deref;

use holdfast_support::api::Api;
use holdfast_support::manifests::*;
use holdfast_support::process::Ran;
use holdfast_support::{Cluster, Namespace, Value, eventually, json, text};

use crate::cluster;
use crate::trash::kept_claim;

const MEMBER: &str = "member";

/// Derefs to the namespace as an administrator sees it, for setting up and for looking at disks.
struct Team<'a> {
    ns: Namespace<'a>,
    api: Api,
    kubeconfig: String,
}

impl<'a> Deref for Team<'a> {
    type Target = Namespace<'a>;

    fn deref(&self) -> &Self::Target {
        &self.ns
    }
}

impl<'a> Team<'a> {
    fn new(cluster: &'a Cluster, role: &str) -> Self {
        Self::of(cluster.namespace(), role)
    }

    fn of(ns: Namespace<'a>, role: &str) -> Self {
        let (api, plane) = (ns.grant(role, MEMBER), &ns.cluster.plane);
        eventually("the role to be aggregated", || api.call("GET", "kept", &Value::Null).is_ok());
        Self { kubeconfig: plane.kubeconfig(&plane.url, plane.user(MEMBER, &[]), &ns.name), api, ns }
    }

    /// Runs a shell line as the member.
    fn types(&self, line: &str) -> Ran {
        self.shell(&format!("export KUBECONFIG={}; {line}", self.kubeconfig))
    }

    #[track_caller]
    fn view(&self, volume: &str, state: &str) -> Value {
        self.wait(&format!("kept/{volume}"), |view| view["status"]["state"] == state)
    }

    /// The spec of a DiskRequest to keep a claim's disk.
    fn keep(&self, claim: &str) -> Value {
        json!({"keep": {"claim": claim, "uid": self.uid(&format!("pvc/{claim}")), "purpose": "Replace", "reason": "test"}})
    }

    /// Makes a DiskRequest, and returns its answer.
    #[track_caller]
    fn request(&self, fields: Value) -> Value {
        let made =
            self.api.create(&with(json!({"kind": "DiskRequest", "metadata": {"generateName": "ask-"}}), fields)).ok();
        self.wait(&format!("request/{}", text(&made["metadata"]["name"])), |it| it["status"].is_object())["status"]
            .take()
    }

    /// Asks for a restore with kubectl alone, and waits until the server has begun it.
    #[track_caller]
    fn ask_to_restore(&self, volume: &str, name: &str) {
        self.view(volume, "kept");
        self.api.patch(&format!("kept/{volume}"), json!({"spec": {"restoreAs": name}})).ok();
        self.view(volume, "restoring");
    }

    /// Asks for something on a KeptVolume, and returns why that was refused.
    #[track_caller]
    fn is_refused(&self, volume: &str, spec: Value) -> String {
        let object = format!("kept/{volume}");
        self.api.patch(&object, json!({"spec": spec})).ok();
        let view = self.wait(&object, |view| view["spec"].is_null());
        assert_eq!(view["status"]["refused"], true, "{view}");
        text(&view["status"]["message"])
    }

    /// The trash steps in the audit log that name the member.
    fn steps(&self) -> Vec<String> {
        let is_theirs = |record: &&Value| record["operation"] == "TRASH" && record["user"] == MEMBER;
        self.audit().iter().filter(is_theirs).map(|record| text(&record["rules"][0])).collect()
    }
}
