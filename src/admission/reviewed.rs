//! The few fields of a reviewed object that say what a request does.
//!
//! Anyone can send these, so no field may take much more memory than its text did.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::application::is_telling;
use crate::model::meta::StringMap;
use crate::model::pod::PodVolume;
use crate::model::volume::ClaimRef;
use crate::model::workload::{Ordinals, Retention};
use crate::model::{Meta, OwnerRef, keys};
use crate::policy::approval::ApprovalAnnotations;

const LONGEST_LIST: usize = 4096;

/// A list of bounded length; null is empty.
pub struct Bounded<T>(pub Vec<T>);

impl<T> Default for Bounded<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Bounded<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = Bounded<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "a list of at most {LONGEST_LIST} items")
            }

            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(Bounded::default())
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
                let mut items = Vec::new();
                while let Some(item) = seq.next_element()? {
                    if items.len() == LONGEST_LIST {
                        return Err(de::Error::invalid_length(LONGEST_LIST + 1, &self));
                    }
                    items.push(item);
                }
                Ok(Bounded(items))
            }
        }

        deserializer.deserialize_any(Items(PhantomData))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reviewed {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

/// Nothing else is decoded: not the fields of a custom resource, which may have any shape, nor a Secret's data.
#[derive(Default, Deserialize)]
pub struct MetadataOnly {
    pub metadata: Metadata,
}

impl From<MetadataOnly> for Reviewed {
    fn from(MetadataOnly { metadata }: MetadataOnly) -> Self {
        Self { metadata, ..Self::default() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub generate_name: String,
    pub uid: String,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub annotations: Option<Annotations>,
    pub finalizers: Bounded<String>,
    labels: Option<Labels>,
}

/// The metadata of a new claim or namespace, as far as it tells whose that is.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NewMetadata {
    pub name: String,
    pub generate_name: String,
    labels: Option<Telling>,
    annotations: Option<Telling>,
    owner_references: Bounded<OwnerRef>,
}

impl NewMetadata {
    pub fn has_annotations(&self) -> bool {
        self.annotations.is_some()
    }

    pub fn into_meta(self, namespace: &str) -> Meta {
        let [labels, annotations] = [self.labels, self.annotations].map(|map| map.unwrap_or_default().0);
        let (name, namespace, owner_references) = (self.name, namespace.into(), self.owner_references.0);
        Meta { name, namespace, labels, annotations, owner_references, ..Meta::default() }
    }
}

/// The few labels or annotations that automatic restore goes by. The rest are skipped.
#[derive(Default)]
struct Telling(StringMap);

impl<'de> Deserialize<'de> for Telling {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Telling {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("labels or annotations")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if is_telling(&key) || [keys::AUTO_RESTORE, keys::EARLIER_NAMESPACES, keys::VELERO_RESTORE].contains(&&*key)
            {
                self.0.insert(key, map.next_value()?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "holdfast.dev/protect")]
    protect: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "holdfast.dev/approve-deletion")]
    approve: Option<String>,
    #[serde(rename = "holdfast.dev/approved-by")]
    approved_by: Option<String>,
    #[serde(rename = "holdfast.dev/approved-at")]
    approved_at: Option<String>,
    #[serde(rename = "holdfast.dev/trash-record")]
    trash_record: Option<String>,
    #[serde(rename = "holdfast.dev/request")]
    pub request: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub volumes: Bounded<PodVolume>,
    /// A Scale leaves it out at zero.
    pub replicas: u32,
    pub ordinals: Ordinals,
    pub persistent_volume_claim_retention_policy: Retention,
    pub persistent_volume_reclaim_policy: crate::model::ReclaimPolicy,
    pub claim_ref: Option<ClaimRef>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub phase: String,
}

impl Metadata {
    pub fn is_protected(&self) -> bool {
        self.labels.as_ref().is_some_and(|labels| labels.protect.as_deref() == Some("true"))
    }

    pub fn has_protection_finalizer(&self) -> bool {
        self.finalizers.0.iter().any(|name| name == keys::CLAIM_PROTECTION || name == keys::VOLUME_PROTECTION)
    }

    pub fn trash_record(&self) -> Option<&str> {
        self.annotations.as_ref()?.trash_record.as_deref()
    }

    pub fn approval(&self) -> ApprovalAnnotations<'_> {
        self.annotations.as_ref().map_or_else(ApprovalAnnotations::default, |annotations| ApprovalAnnotations {
            uid: annotations.approve.as_deref(),
            by: annotations.approved_by.as_deref(),
            at: annotations.approved_at.as_deref(),
        })
    }
}
