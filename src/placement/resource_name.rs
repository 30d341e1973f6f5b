//! The name of a resource, such as `cpu`. Placement compares these in its innermost loops, so each exists once.

use std::{fmt, ops::Deref};

use internment::ArcIntern;
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceName {
    text: ArcIntern<Box<str>>,
    is_device: bool,
}

impl ResourceName {
    pub fn new(text: &str) -> Self {
        Self { text: ArcIntern::new(text.into()), is_device: text.contains('/') }
    }

    /// An extended resource, such as a GPU.
    pub fn is_device(&self) -> bool {
        self.is_device
    }
}

impl Deref for ResourceName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl PartialEq<str> for ResourceName {
    fn eq(&self, text: &str) -> bool {
        **self == *text
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self)
    }
}

impl Serialize for ResourceName {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self)
    }
}
