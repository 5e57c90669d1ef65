//! The rule for one stack frame, as text with a checksum.
//!
//! It is the one thing in a design that could crash a program if it were wrong, and it cannot be
//! checked without the binary. The checksum catches an edit to it, its offset or its build id.

use heapsmith_sites::FrameRule;

/// As [`FrameRule`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Unwind {
    pub from_rbp: bool,
    pub words: u16,
    pub rbp_slot: u8,
}

impl From<FrameRule> for Unwind {
    fn from(FrameRule { from_rbp, words, rbp_slot, .. }: FrameRule) -> Self {
        Self { from_rbp, words, rbp_slot }
    }
}

impl Unwind {
    /// Such as `rsp 4 2 89abcdef`.
    pub fn seal(self, build_id: &str, offset: u32) -> String {
        let register = if self.from_rbp { "rbp" } else { "rsp" };
        let rule = format!("{register} {} {}", self.words, self.rbp_slot);
        let sealed = format!("{rule} {} {offset}", build_id.to_ascii_lowercase());
        format!("{rule} {:08x}", crc32fast::hash(sealed.as_bytes()))
    }

    pub fn unseal(text: &str, build_id: &str, offset: u32) -> Option<Self> {
        let mut fields = text.split(' ');
        let rule = Self {
            from_rbp: fields.next()?.eq_ignore_ascii_case("rbp"),
            words: fields.next()?.parse().ok()?,
            rbp_slot: fields.next()?.parse().ok()?,
        };
        rule.seal(build_id, offset).eq_ignore_ascii_case(text).then_some(rule)
    }
}
