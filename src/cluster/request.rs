//! What a call asks of the API server, and the HTTP request that says it.

use kube::core::params::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, WatchParams};
use kube::core::subresource::LogParams;
use kube::core::{ApiResource, DynamicObject, Request, Resource};
use serde_json::Value;

use super::error::Needed;
use super::{Error, Problem};
use crate::model::{Kind, OwnerRef, Ref};

pub(super) enum Operation {
    Get { metadata_only: bool },
    Log(LogParams),
    List { params: ListParams, metadata_only: bool },
    Watch { params: WatchParams, version: String, metadata_only: bool },
    Create { body: Value, dry_run: bool },
    Evict(Value),
    Patch { patch: Patch<Value>, params: PatchParams },
    PatchStatus(Value),
    Delete(DeleteParams),
}

pub(super) struct Call<'a> {
    pub kind: Kind,
    namespace: &'a str,
    /// The object's name, or empty for a collection.
    name: &'a str,
    operation: Operation,
    /// Set for an owner of any kind, which `kind` then does not describe.
    owner: Option<&'a OwnerRef>,
    pub impersonated: Option<&'a str>,
}

impl<'a> Call<'a> {
    pub fn collection(kind: Kind, namespace: &'a str, operation: Operation) -> Self {
        Self { kind, namespace, name: "", operation, owner: None, impersonated: None }
    }

    pub fn object(object: &'a Ref, operation: Operation) -> Self {
        Self { name: &object.name, ..Self::collection(object.kind, &object.namespace, operation) }
    }

    /// Gets an owner's metadata.
    pub fn owner(namespace: &'a str, owner: &'a OwnerRef) -> Self {
        let (kind, operation) = (owner.built_in().unwrap_or(Kind::Definition), Operation::Get { metadata_only: true });
        Self { name: &owner.name, owner: Some(owner), ..Self::collection(kind, namespace, operation) }
    }

    /// The group and kind, if they must be found by discovery.
    pub fn custom_kind(&self) -> Option<(&str, &str)> {
        match self.owner {
            Some(owner) => owner.built_in().is_none().then(|| (owner.group(), owner.kind.as_str())),
            None if matches!(self.kind, Kind::KeptVolume | Kind::DiskRequest | Kind::Disk(_)) => {
                Some((self.kind.api().group, self.kind.api().kind))
            }
            None => self.kind.custom().map(|custom| (custom.group.as_str(), custom.kind.as_str())),
        }
    }

    /// The verb as RBAC has it, and `list-next` for a list's later pages.
    pub fn verb(&self) -> &'static str {
        match &self.operation {
            Operation::Get { .. } | Operation::Log(_) => "get",
            Operation::List { params, .. } if params.continue_token.is_some() => "list-next",
            Operation::List { .. } => "list",
            Operation::Watch { .. } => "watch",
            Operation::Create { .. } | Operation::Evict(_) => "create",
            Operation::Patch { .. } | Operation::PatchStatus(_) => "patch",
            Operation::Delete(_) => "delete",
        }
    }

    pub fn to_http(&self, resource: &ApiResource) -> Result<http::Request<Vec<u8>>, Problem> {
        // A review may name any string as its namespace, which goes into the path as it is.
        if !self.namespace.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(Problem::NotFound);
        }
        let namespace = Some(self.namespace).filter(|namespace| !namespace.is_empty());
        let (api, name) = (Request::new(DynamicObject::url_path(resource, namespace)), self.name);
        let request = match &self.operation {
            Operation::Get { metadata_only: false } => api.get(name, &GetParams::default()),
            Operation::Get { metadata_only: true } => api.get_metadata(name, &GetParams::default()),
            Operation::Log(params) => api.logs(name, params),
            Operation::List { params, metadata_only: false } => api.list(params),
            Operation::List { params, metadata_only: true } => api.list_metadata(params),
            Operation::Watch { params, version, metadata_only: false } => api.watch(params, version),
            Operation::Watch { params, version, metadata_only: true } => api.watch_metadata(params, version),
            Operation::Create { body, dry_run } => {
                api.create(&PostParams { dry_run: *dry_run, ..PostParams::default() }, body.to_string().into())
            }
            Operation::Evict(body) => {
                api.create_subresource("eviction", name, &PostParams::default(), body.to_string().into())
            }
            Operation::Patch { patch, params } => api.patch(name, params, patch),
            Operation::PatchStatus(patch) => {
                api.patch_subresource("status", name, &PatchParams::default(), &Patch::Merge(patch))
            }
            Operation::Delete(params) => api.delete(name, params),
        };
        let mut request = request.map_err(|error| Problem::Unreachable(error.to_string()))?;
        if let Some(user) = self.impersonated {
            request.headers_mut().insert("impersonate-user", user.parse().map_err(|_| Problem::Undecodable)?);
        }
        Ok(request)
    }

    /// Words a problem as `cannot get pods/db-0 in shop: ...`.
    pub fn error(&self, problem: Problem) -> Error {
        let what = self.owner.map_or(self.kind.api().plural, |owner| &owner.kind);
        let verb = self.verb().trim_end_matches("-next");
        let mut action = format!("{verb} {what}");
        for (joint, part) in [("/", self.name), (" in ", self.namespace)] {
            if !part.is_empty() {
                action.extend([joint, part]);
            }
        }
        let needed = Needed { verb, kind: self.kind, is_cluster_wide: self.namespace.is_empty() };
        Error { needed: Some(needed), ..Error::new(action, problem) }
    }
}

/// Where the API server serves a built-in kind.
pub(super) fn built_in(kind: Kind) -> ApiResource {
    let api = kind.api();
    ApiResource {
        group: api.group.into(),
        version: api.version.rsplit('/').next().unwrap_or_default().into(),
        api_version: api.version.into(),
        kind: api.kind.into(),
        plural: api.plural.into(),
    }
}
