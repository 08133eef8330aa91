//! The planner of restores. [`choice`] picks the disks, [`Plan`] says what is done with them and in which order, and
//! [`Planner::next`] gives one disk's next step. An administrator, a team and the server all ask here.

mod action;
pub mod automatic;
pub mod choice;
pub mod fit;
mod group;
pub mod handover;
mod home;
mod new_claim;
pub mod obstacle;
mod order;
mod plan;
mod refusal;
mod removal;
mod secrets;
mod source;
mod step;
mod why_stays;

pub use self::action::Action;
pub use self::group::is_restored;
pub use self::home::Stamp;
pub use self::new_claim::NewClaim;
pub use self::order::{Pass, Stage};
pub use self::plan::{DiskPlan, NamespacePlan, Plan};
pub use self::refusal::Refusal;
pub use self::removal::{Removal, RemovalPlan};
pub use self::secrets::{Parties, SecretAction, SecretStep, WhyLeft};
pub use self::source::Source;
pub use self::step::{Goal, Planner, Step};
pub use self::why_stays::WhyStays;
