//! The rules. Each is one `check`: facts in, a typed objection out. Its wording is in `wording`.

mod cascade;
mod claim_in_use;
mod claim_needed;
mod claim_terminating;
mod excuse;
mod force_delete;
mod protected;
mod still_mounted;
mod volume_bound;

use super::context::Context;
use super::objection::Excuse;
use super::{Change, Known, Objection, Request};
use crate::model::{Kind, Rule};

/// What a rule found. With an excuse, it is a warning at most.
pub struct Concern {
    pub objection: Objection,
    pub excuse: Option<Excuse>,
}

impl From<Objection> for Concern {
    fn from(objection: Objection) -> Self {
        Self { objection, excuse: None }
    }
}

pub struct RuleProperties {
    pub name: Rule,
    pub applies_to: fn(&Request) -> bool,
    pub check: fn(&Context) -> Known<Option<Concern>>,
    /// Whether the rule applies to Kubernetes' own controllers and to the kubelets.
    pub judges_control_plane: bool,
    /// Whether an approval or an exemption lifts it.
    pub can_be_waived: bool,
    /// Whether a namespace's mode label can make it more lenient than the global mode.
    pub namespace_can_relax: bool,
    /// Whether the rule applies in a terminating namespace. A rule that refused the namespace controller would leave
    /// the namespace stuck.
    pub holds_in_terminating_namespace: bool,
}

const fn rule(
    name: Rule,
    applies_to: fn(&Request) -> bool,
    check: fn(&Context) -> Known<Option<Concern>>,
) -> RuleProperties {
    RuleProperties {
        name,
        applies_to,
        check,
        judges_control_plane: true,
        can_be_waived: true,
        namespace_can_relax: true,
        holds_in_terminating_namespace: false,
    }
}

impl RuleProperties {
    /// A rule that does not apply to Kubernetes' own controllers, and can therefore apply in a terminating namespace
    /// too.
    const fn for_people_anywhere(self) -> Self {
        Self { judges_control_plane: false, holds_in_terminating_namespace: true, ..self }
    }
}

/// The rules, in the order in which they are asked. The first refusal ends that, so cheaper rules come first.
pub const RULES: [RuleProperties; 10] = [
    RuleProperties {
        can_be_waived: false,
        namespace_can_relax: false,
        ..rule(Rule::Protected, Request::may_delete_claims, protected::check)
    },
    rule(Rule::ClaimNeeded, |request| request.deletes(Kind::Claim), claim_needed::check),
    rule(Rule::ClaimInUse, |request| request.deletes(Kind::Claim), claim_in_use::check),
    // It only warns, so it comes after the rules that can refuse.
    RuleProperties {
        judges_control_plane: false,
        ..rule(Rule::ClaimNeeded, |request| request.deletes(Kind::Claim), claim_needed::check_owner)
    },
    rule(Rule::Cascade, |request| request.may_delete_claims() && !request.deletes(Kind::Claim), cascade::check),
    RuleProperties {
        holds_in_terminating_namespace: true,
        ..rule(
            Rule::ClaimTerminating,
            |request| matches!(request.change, Change::CreatePod { .. }),
            claim_terminating::check,
        )
    },
    rule(Rule::StillMounted, still_mounted::applies_to, still_mounted::check).for_people_anywhere(),
    rule(Rule::VolumeBound, volume_bound::applies_to, volume_bound::check).for_people_anywhere(),
    rule(Rule::VolumeBound, volume_bound::deletes_disks, volume_bound::check_disks).for_people_anywhere(),
    rule(Rule::ForceDelete, |request| matches!(request.change, Change::ForceDelete), force_delete::check)
        .for_people_anywhere(),
];
