//! One request, with all that it is judged by.

use super::facts::Facts;
use super::request::Request;
use crate::model::{Config, PartialObject};

/// What a rule is given.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub request: &'a Request,
    pub facts: &'a Facts,
    pub config: &'a Config,
    /// The namespace whose mode applies, if it could be read.
    pub namespace: Option<&'a PartialObject>,
}
