//! The policy: synchronous functions from facts to a verdict, with no client, clock or log.
//!
//! A function that lacks a fact returns the reads that would supply it, as [`Missing`], and is asked again once they
//! are made. So the order of a rule's lines is the order of its reads, and it pays for none that it does not reach.

pub mod approval;
mod collection;
mod context;
mod dead_node;
mod deletion;
mod deployers;
mod evaluation;
mod facts;
pub mod hazards;
pub mod lineage;
mod objection;
mod operators;
pub mod owners;
pub mod protection;
mod request;
pub mod resize;
pub mod restore;
mod rules;
pub mod secrets;
pub mod trash;
mod verdict;
pub mod wording;

#[cfg(test)]
mod tests;

pub use self::approval::Waiver;
pub use self::evaluation::judge;
pub use self::facts::{Facts, Known, Missing, Need, Object, Users, each, if_readable};
pub use self::objection::Objection;
pub use self::request::{Change, Hints, Reclaim, Request};
pub use self::verdict::Verdict;
