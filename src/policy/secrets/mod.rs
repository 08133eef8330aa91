//! A Secret belongs to its disk. [`Usage`] says which disks depend on a Secret, and [`Versions`] says which version of
//! it each disk needs. `policy::restore` chooses what to put back.

mod lifetime;
mod notes;
mod usage;
mod versions;

pub use self::lifetime::{Lifetime, lifetime};
pub use self::notes::Notes;
pub use self::usage::{Consumer, Dependent, Usage, Use};
pub use self::versions::{LINKS_BYTES, Live, Relation, Version, Versions};
