//! Why a disk does not return by itself.

use std::fmt;
use std::time::Duration;

use crate::model::units::show_duration;
use crate::model::{Mode, keys};

#[derive(Clone, Debug, PartialEq)]
pub enum WhyStays {
    /// The new claim's own label asks for a fresh start.
    ClaimSaysOff,
    /// The namespace's label or the config does.
    TurnedOff,
    Mode(Mode),
    GivenUp,
    OtherApplication,
    /// The sources of the old claim and of the new.
    UnknownApplication([Option<String>; 2]),
    NotDeletedByDeployer,
    Retained,
    /// It had not lived for this long.
    TooYoung(Duration),
    EarlierNamespace,
    Superseded,
    Expired,
    /// Its volume is terminating, or only the backstop holds it.
    NotReady,
    BeingRestored,
    NotCreatedByDeployer,
    BackupTool,
    /// The new claim names a volume, a selector or a data source.
    Particular,
    /// What the new claim asks for that the disk cannot give.
    Misfit(String),
    /// Its operator would write over it.
    Initialised,
    DeadNode(String),
    Unreachable,
    /// Another claim of its group has no disk in the trash.
    MemberMissing(String),
    /// Another claim of its group has been made again without its disk.
    MemberReplaced(String),
    /// The disk of another claim of its group stays, for this reason.
    MemberStays(String, Box<Self>),
}

impl WhyStays {
    /// Whether a new disk in this one's place is what its user wants, or none of the new claim's business.
    pub fn is_harmless(&self) -> bool {
        matches!(self, Self::ClaimSaysOff | Self::GivenUp | Self::OtherApplication | Self::TooYoung(_))
    }
}

/// The rest of a sentence that ends in "as", where "it" is the disk.
impl fmt::Display for WhyStays {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClaimSaysOff => write!(f, "the claim is labelled {}=off", keys::AUTO_RESTORE),
            Self::TurnedOff => write!(f, "automatic restore is off in this namespace"),
            Self::Mode(mode) => write!(f, "the mode is {mode}"),
            Self::GivenUp => write!(f, "it was given up on purpose"),
            Self::OtherApplication => write!(f, "it is another application's"),
            Self::UnknownApplication(sources) => {
                let [old, new] = sources.each_ref().map(|source| source.as_deref().unwrap_or("no known source"));
                write!(f, "it is from {old} and the claim from {new}, and no label shows that they are one application")
            }
            Self::NotDeletedByDeployer => write!(f, "no deployer deleted it"),
            Self::Retained => write!(f, "its volume was Retain to begin with"),
            Self::TooYoung(least) => write!(f, "it lived for less than {}", show_duration(*least)),
            Self::EarlierNamespace => write!(f, "a later namespace of this name may be someone else's"),
            Self::Superseded => write!(f, "its application has run on another disk since"),
            Self::Expired => write!(f, "its time in the trash is over"),
            Self::NotReady => write!(f, "its volume is terminating, or only the backstop holds it"),
            Self::BeingRestored => write!(f, "someone has begun a restore"),
            Self::NotCreatedByDeployer => write!(f, "neither a deployer nor a StatefulSet creates its claim"),
            Self::BackupTool => write!(f, "a backup tool created the claim, and would write over it"),
            Self::Particular => write!(f, "the claim names a volume, a selector or a data source"),
            Self::Misfit(lack) => write!(f, "the claim asks for {lack}"),
            Self::Initialised => write!(f, "its operator would write over it"),
            Self::DeadNode(node) => write!(f, "it is on node {node}, which is gone"),
            Self::Unreachable => write!(f, "the StatefulSet's selector or affinity rules its nodes out"),
            Self::MemberMissing(claim) => write!(f, "it belongs with the disk of claim {claim}, which is not kept"),
            Self::MemberReplaced(claim) => write!(f, "it belongs with the disk of claim {claim}, which got a new one"),
            Self::MemberStays(claim, why) => write!(f, "it belongs with the disk of claim {claim}, which stays: {why}"),
        }
    }
}
