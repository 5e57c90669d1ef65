//! Text, numbers and tables for any medium. Nothing here knows what they are about.

pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod units;
