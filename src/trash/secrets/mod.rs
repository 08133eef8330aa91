//! Copies of the Secrets that disks depend on. The server makes them, and a restore puts them back.

mod copies;
mod inventory;
mod keep;
mod restore;
mod serve;
mod turns;

pub use self::copies::{Copies, Room};
pub use self::inventory::Inventory;
pub use self::keep::{Trigger, worth_keeping};
pub use self::restore::{NOT_KEPT, Planner};
pub use self::turns::Turns;
