//! Plain data: the few fields of each Kubernetes object that Holdfast reads, its config, and its trash record.

pub mod affinity;
pub mod backing;
pub mod claim;
pub mod config;
pub mod custom;
pub mod entry;
pub mod kept_volume;
pub mod keys;
pub mod kind;
pub mod labels;
pub mod mark;
pub mod meta;
pub mod node;
pub mod pod;
pub mod record;
pub mod registration;
pub mod rule;
pub mod text;
pub mod units;
pub mod user;
pub mod volume;
pub mod workload;

pub use claim::Claim;
pub use config::{Config, TrashScope};
pub use custom::CustomKind;
pub use entry::Entry;
pub use kept_volume::KeptVolume;
pub use kind::{Kind, Ref};
pub use meta::{Meta, OwnerRef, PartialObject};
pub use node::{Attachment, Node};
pub use pod::Pod;
pub use record::Record;
pub use rule::{Action, Decision, Mode, Rule};
pub use user::User;
pub use volume::{ReclaimPolicy, Volume};
pub use workload::Workload;
