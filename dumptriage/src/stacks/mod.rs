//! Every thread, with its stack unwound and named.

mod model;

use std::sync::Arc;

pub use heapwalk::code::{Method, MethodKind};
pub use model::*;

use crate::Session;
use crate::fact::{Fact, Unavailable};

impl Fact for Stacks {
    fn compute(_session: &Session) -> Result<Self, Unavailable> {
        Err(Unavailable::missing("stacks are not unwound yet", "None."))
    }
}

#[doc(hidden)]
impl Session {
    /// The method that a MethodDesc describes.
    pub fn method_of(&self, _method_desc: u64) -> Option<Arc<Method>> {
        None
    }

    /// The method whose code holds `address`, or whose entry stub starts there.
    pub fn method_at(&self, _address: u64) -> Option<Arc<Method>> {
        None
    }
}
