//! Writes. Each one that changes an object is guarded by its UID or its resource version.

use kube::core::params::{DeleteParams, Patch, PatchParams, Preconditions};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::request::{Call, Operation};
use super::{Cluster, Error, Problem, unless};
use crate::model::user::{Permission, Right};
use crate::model::{Kind, Meta, PartialObject, Ref, User, Workload, keys};

/// The name of Holdfast's field manager. The API server takes it from the client's user agent.
pub const FIELD_MANAGER: &str = "holdfast";

/// A permission: a verb on a kind, or on one of its subresources.
#[derive(Clone, Copy)]
pub struct Access {
    pub verb: &'static str,
    pub kind: Kind,
    pub subresource: &'static str,
}

fn delete_options(uid: &str, dry_run: bool) -> DeleteParams {
    let preconditions = Some(Preconditions { uid: Some(uid.into()), resource_version: None });
    DeleteParams { dry_run, preconditions, ..DeleteParams::default() }
}

fn patching(patch: Patch<Value>) -> Operation {
    Operation::Patch { patch, params: PatchParams::default() }
}

fn creation(kind: Kind, namespace: &str, object: Value, dry_run: bool) -> Call<'_> {
    Call::collection(kind, namespace, Operation::Create { body: typed(kind, object), dry_run })
}

fn unchanged_since(read: &Meta, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = json!(read.resource_version);
    patch
}

impl Cluster {
    /// Applies a merge patch, which fails with a conflict if the object has changed since it was read.
    pub async fn patch(&self, kind: Kind, read: &Meta, patch: Value) -> Result<Meta, Error> {
        self.patch_as(kind, read, patch).await.map(|written: PartialObject| written.metadata)
    }

    /// The same, for a caller who wants more than the metadata of what was written.
    pub async fn patch_as<T: DeserializeOwned>(&self, kind: Kind, read: &Meta, patch: Value) -> Result<T, Error> {
        self.exchange(&Call::object(&read.to_ref(kind), patching(Patch::Merge(unchanged_since(read, patch))))).await
    }

    /// Applies a merge patch that does not depend on what was read. A UID in it must be the object's.
    pub async fn merge(&self, object: &Ref, patch: Value, dry_run: bool) -> Result<(), Error> {
        let params = PatchParams { dry_run, ..PatchParams::default() };
        self.send(Call::object(object, Operation::Patch { patch: Patch::Merge(patch), params })).await
    }

    pub async fn set_finalizer(&self, kind: Kind, read: &Meta, name: &str, is_wanted: bool) -> Result<Meta, Error> {
        let others = read.finalizers.iter().map(String::as_str).filter(|other| *other != name);
        let finalizers: Vec<&str> = others.chain(is_wanted.then_some(name)).collect();
        self.patch(kind, read, json!({"metadata": {"finalizers": finalizers}})).await
    }

    /// Sets or, with null, removes annotations. It fails if the name has passed to another object.
    pub async fn annotate(&self, object: &Ref, uid: &str, annotations: Value) -> Result<Meta, Error> {
        let patch = patching(Patch::Merge(json!({"metadata": {"uid": uid, "annotations": annotations}})));
        self.exchange(&Call::object(object, patch)).await.map(|written: PartialObject| written.metadata)
    }

    /// Approves the object's deletion. The webhook stamps an approval only when a write changes it, so this always
    /// writes a new placeholder.
    pub async fn approve(&self, object: &Ref, uid: &str, reason: Option<&str>) -> Result<Meta, Error> {
        let placeholder = format!("unstamped since {}", self.now());
        let approval = json!({keys::APPROVE: uid, keys::APPROVED_AT: placeholder, keys::APPROVAL_REASON: reason});
        self.annotate(object, uid, approval).await
    }

    /// Has its controller look at a set again, unless the set has changed since it was read. The value must be new, or
    /// nothing is written.
    pub async fn wake(&self, set: &Workload) -> Result<(), Error> {
        let patch = json!({"metadata": {"annotations": {keys::WOKEN_AT: self.now()}}});
        self.annotate_set(&set.to_ref(), unchanged_since(&set.metadata, patch)).await
    }

    /// Patches a set's metadata through `/status`, where the write cannot touch the spec, so no generation or revision
    /// moves.
    pub async fn annotate_set(&self, set: &Ref, patch: Value) -> Result<(), Error> {
        self.send(Call::object(set, Operation::PatchStatus(patch))).await
    }

    /// Applies a merge patch to an object's status, which fails with a conflict if it has changed since it was read.
    pub async fn patch_status<T: DeserializeOwned>(&self, kind: Kind, read: &Meta, status: Value) -> Result<T, Error> {
        let (object, patch) = (read.to_ref(kind), unchanged_since(read, json!({"status": status})));
        self.exchange(&Call::object(&object, Operation::PatchStatus(patch))).await
    }

    /// Sets nothing but the `caBundle` of the named entries.
    pub async fn set_ca_bundle(&self, kind: Kind, read: &Meta, entries: &[&str], bundle: &str) -> Result<(), Error> {
        let entries: Vec<Value> =
            entries.iter().map(|name| json!({"name": name, "clientConfig": {"caBundle": bundle}})).collect();
        let (object, patch) = (read.to_ref(kind), unchanged_since(read, json!({"webhooks": entries})));
        self.send(Call::object(&object, patching(Patch::Strategic(patch)))).await
    }

    /// Makes an object if it is missing. Unlike a POST, an apply names it, so RBAC can allow just that name.
    pub async fn ensure<T: DeserializeOwned>(&self, object: &Ref, mut metadata: Value) -> Result<T, Error> {
        metadata["name"] = json!(object.name);
        let patch = Patch::Apply(typed(object.kind, json!({"metadata": metadata})));
        self.exchange(&Call::object(
            object,
            Operation::Patch { patch, params: PatchParams::apply(FIELD_MANAGER).force() },
        ))
        .await
    }

    pub async fn create(&self, kind: Kind, namespace: &str, object: Value) -> Result<(), Error> {
        self.create_as::<IgnoredAny>(kind, namespace, object).await.map(drop)
    }

    /// The same, for a caller who wants what was stored.
    pub async fn create_as<T: DeserializeOwned>(&self, kind: Kind, namespace: &str, object: Value) -> Result<T, Error> {
        self.exchange(&creation(kind, namespace, object, false)).await
    }

    /// Has the API server admit a creation, and store nothing. Returns the object as it would be stored. None if
    /// its name is taken, which is found last.
    pub async fn rehearse_creation(&self, kind: Kind, namespace: &str, object: Value) -> Result<Option<Value>, Error> {
        unless(Error::is_conflict, self.exchange(&creation(kind, namespace, object, true)).await)
    }

    /// As [`Self::create`], but returns false if the name is taken.
    pub async fn create_if_missing(&self, kind: Kind, namespace: &str, object: Value) -> Result<bool, Error> {
        Ok(unless(Error::is_conflict, self.create(kind, namespace, object).await)?.is_some())
    }

    /// Whether the API server reaches the webhook from this namespace. It creates a claim as a dry run, with a stamp
    /// that Holdfast removes in every mode.
    pub async fn reaches_webhook(&self, namespace: &str) -> Result<bool, Error> {
        let metadata = json!({"generateName": "holdfast-check-", "annotations": {keys::APPROVED_BY: "holdfast check"}});
        Ok(self.rehearse_claim(namespace, metadata).await?.metadata.annotation(keys::APPROVED_BY).is_none())
    }

    /// Whether the backstop's admission policy is in force. It refuses this one dry run too, to show that.
    pub async fn has_backstop(&self, namespace: &str) -> Result<bool, Error> {
        let metadata = json!({"generateName": "holdfast-check-", "labels": {keys::COVERED: "true"}});
        match self.rehearse_claim(namespace, metadata).await {
            // The API server passes on nothing of a policy but its message, which the chart sets.
            Err(Error { problem: Problem::Refused { message, .. }, .. }) if message.contains("[backstop]") => Ok(true),
            result => result.map(|_| false),
        }
    }

    /// Whether the policy that confines the server is in force. It refuses the server this one dry run too, to show that.
    /// Anyone but the server must impersonate its account.
    pub async fn confines_server(&self, namespace: &str, impersonated: Option<&str>) -> Result<bool, Error> {
        let event = json!({"metadata": {"name": "holdfast-check"}, "involvedObject": {"namespace": namespace}});
        let mut call = creation(Kind::Event, namespace, event, true);
        call.impersonated = impersonated;
        match self.send(call).await {
            Err(Error { problem: Problem::Refused { message, .. }, .. }) if message.contains("[confined]") => Ok(true),
            result => result.map(|()| false),
        }
    }

    async fn rehearse_claim(&self, namespace: &str, metadata: Value) -> Result<PartialObject, Error> {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1"}}});
        self.exchange(&creation(Kind::Claim, namespace, json!({"metadata": metadata, "spec": spec}), true)).await
    }

    /// Deletes an object. The server's RBAC allows that for Holdfast's own kinds alone.
    pub async fn delete(&self, object: &Ref, uid: &str, dry_run: bool) -> Result<(), Error> {
        self.send(Call::object(object, Operation::Delete(delete_options(uid, dry_run)))).await
    }

    /// Deletes an object and leaves its dependents. It fails with a conflict if the object has changed since it was read.
    pub async fn orphan(&self, kind: Kind, read: &Meta, dry_run: bool) -> Result<(), Error> {
        let resource_version = Some(read.resource_version.clone()).filter(|version| !version.is_empty());
        let preconditions = Some(Preconditions { uid: Some(read.uid.clone()), resource_version });
        let options = DeleteParams { dry_run, preconditions, ..DeleteParams::orphan() };
        self.send(Call::object(&read.to_ref(kind), Operation::Delete(options))).await
    }

    /// Evicts a pod. Only the commands do this. A PodDisruptionBudget answers 429.
    pub async fn evict(&self, pod: &Ref, uid: &str, dry_run: bool) -> Result<(), Error> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": delete_options(uid, dry_run),
        });
        let result = self.send(Call::object(pod, Operation::Evict(eviction))).await;
        result.map_err(|error| Error { action: format!("evict {pod} in {}", pod.namespace).into(), ..error })
    }

    pub async fn allows(&self, access: &Access, namespace: &str) -> Result<bool, Error> {
        self.allows_user(None, access, namespace).await
    }

    /// The same for another user, if one is named.
    pub async fn allows_user(&self, user: Option<&str>, access: &Access, namespace: &str) -> Result<bool, Error> {
        let api = access.kind.api();
        let attributes = json!({
            "verb": access.verb, "group": api.group, "resource": api.plural,
            "subresource": access.subresource, "namespace": namespace,
        });
        match user {
            Some(user) => {
                self.review_access(Kind::SubjectReview, json!({"user": user, "resourceAttributes": attributes})).await
            }
            None => self.review_access(Kind::AccessReview, json!({"resourceAttributes": attributes})).await,
        }
    }

    /// Whether another user has a permission.
    pub async fn grants(&self, Permission { user, namespace, right }: &Permission) -> Result<bool, Error> {
        let mut attributes = match right {
            Right::Wildcard => json!({"verb": "update", "resource": "no-such-resource"}),
            Right::Impersonate => json!({"verb": "impersonate", "resource": "serviceaccounts"}),
            Right::Update(owner, subresource) => {
                let Some(served) = self.locate(owner.group(), &owner.kind).await? else { return Ok(false) };
                let (group, resource) = (owner.group(), served.resource.plural);
                json!({"verb": "update", "group": group, "resource": resource, "subresource": subresource, "name": owner.name})
            }
        };
        attributes["namespace"] = json!(namespace);
        let spec = json!({"user": user.name, "groups": user.groups, "resourceAttributes": attributes});
        self.review_access(Kind::SubjectReview, spec).await
    }

    async fn review_access(&self, kind: Kind, spec: Value) -> Result<bool, Error> {
        let answer: Value = self.exchange(&creation(kind, "", json!({"spec": spec}), false)).await?;
        Ok(answer["status"]["allowed"] == true)
    }

    pub async fn whoami(&self) -> Result<User, Error> {
        let call = creation(Kind::SelfReview, "", json!({}), false);
        let answer: Value = self.exchange(&call).await.map_err(|e| Error { action: "sign in".into(), ..e })?;
        let user = &answer["status"]["userInfo"];
        let name = user["username"].as_str().ok_or_else(|| call.error(Problem::Undecodable))?;
        let groups = Vec::deserialize(&user["groups"]).unwrap_or_default();
        Ok(User { name: name.into(), groups, has_credentials: !user["uid"].is_null() || !user["extra"].is_null() })
    }

    async fn send(&self, call: Call<'_>) -> Result<(), Error> {
        self.exchange::<IgnoredAny>(&call).await.map(drop)
    }
}

fn typed(kind: Kind, mut object: Value) -> Value {
    object["apiVersion"] = json!(kind.api().version);
    object["kind"] = json!(kind.api().kind);
    object
}
