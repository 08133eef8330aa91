//! What the trash decides: whether a disk is kept and for how long, and what then happens to its volume.

pub mod belonging;
pub mod cap;
mod evidence;
pub mod fate;
pub mod lifecycle;
mod occasion;
pub mod scope;

pub use self::occasion::Occasion;
