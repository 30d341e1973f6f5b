//! How every value gets into a template.

use std::fmt;

use askama::filters::{self, Html};

use crate::text::clean_lines;

/// Escapes HTML, and also removes the controls that would reorder the text around a value.
#[derive(Clone, Copy)]
pub struct Escaper;

impl filters::Escaper for Escaper {
    fn write_escaped_str<W: fmt::Write>(&self, page: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(page, &clean_lines(text))
    }
}
