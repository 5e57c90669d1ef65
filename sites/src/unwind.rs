//! Where a call's frame ends on the stack, from the unwind tables of x86-64 files on this machine.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};
use heapsmith_trace::{Frame, Module};
use object::elf::{DT_NEEDED, DT_SONAME, PT_INTERP};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, Endianness, Object, ObjectSection};

/// How to get from a call to the return address of the function that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameRule {
    /// Whether the frame is measured from rbp, not from rsp.
    pub from_rbp: bool,
    /// From there to just above the return address.
    pub words: u16,
    /// How far below that the caller's rbp was saved; 0 if it is still in the register.
    pub rbp_slot: u8,
}

struct File {
    bytes: Vec<u8>,
    /// The names that others need it by, and those that it needs.
    names: Vec<Vec<u8>>,
    needed: Vec<Vec<u8>>,
    is_program: bool,
}

/// Those of a trace's modules that are still on disk as they ran, and that are loaded at start-up.
pub struct UnwindTables(Vec<Option<File>>);

fn read(module: &Module) -> Option<File> {
    std::path::Path::new(&module.path).is_file().then_some(())?;
    let bytes = std::fs::read(&module.path).ok()?;
    let elf = ElfFile64::<Endianness>::parse(&*bytes).ok()?;
    (elf.architecture() == Architecture::X86_64
        && hex::encode(elf.build_id().ok()??) == module.build_id)
        .then_some(())?;
    let table = elf.elf_dynamic_table().ok()?;
    let strings = |tag| -> Vec<Vec<u8>> {
        let entries = table.iter().filter(|entry| entry.tag == tag);
        entries.filter_map(|entry| Some(table.string(entry).ok()?.to_vec())).collect()
    };
    let (mut names, needed) = (strings(DT_SONAME), strings(DT_NEEDED));
    // libc names an interpreter too.
    let is_program = names.is_empty()
        && elf.elf_program_headers().iter().any(|part| part.p_type(elf.endian()) == PT_INTERP);
    names.extend(module.path.rsplit('/').next().map(Vec::from));
    Some(File { bytes, names, needed, is_program })
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

impl UnwindTables {
    /// A library that came by `dlopen` is left out, since another may take its addresses.
    pub fn read(modules: &[Module]) -> Self {
        let mut waiting: Vec<Option<File>> = modules.iter().map(read).collect();
        let mut loaded: Vec<Option<File>> = modules.iter().map(|_| None).collect();
        loop {
            let is_loaded = |file: &File| {
                let mut needed = loaded.iter().flatten().flat_map(|user| &user.needed);
                file.is_program
                    || needed.any(|name| file.names.iter().any(|own| own == file_name(name)))
            };
            let Some(next) = waiting.iter().position(|file| file.as_ref().is_some_and(is_loaded))
            else {
                return Self(loaded);
            };
            loaded[next] = waiting[next].take();
        }
    }

    /// Whether the frame's module is one of them.
    pub fn covers(&self, frame: Frame) -> bool {
        self.0[frame.module.0 as usize].is_some()
    }

    /// Nothing for a frame that is unusual, such as a signal's or one that is realigned.
    pub fn rule(&self, frame: Frame) -> Option<FrameRule> {
        let elf = ElfFile64::<Endianness>::parse(&*self.0[frame.module.0 as usize].as_ref()?.bytes)
            .ok()?;
        let (index, tables) =
            (elf.section_by_name(".eh_frame_hdr")?, elf.section_by_name(".eh_frame")?);
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(index.address())
            .set_eh_frame(tables.address());
        let index = EhFrameHdr::new(index.data().ok()?, LittleEndian).parse(&bases, 8).ok()?;
        let (tables, mut context) =
            (EhFrame::new(tables.data().ok()?, LittleEndian), UnwindContext::new());
        let row = (index.table()?)
            .unwind_info_for_address(
                &tables,
                &bases,
                &mut context,
                frame.offset,
                EhFrame::cie_from_offset,
            )
            .ok()?;

        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
        let words = |bytes: i64| (bytes > 0 && bytes % 8 == 0).then_some(bytes / 8);
        let rbp_slot = match row.register(X86_64::RBP) {
            None | Some(RegisterRule::SameValue) => 0,
            Some(RegisterRule::Offset(offset)) => words(-offset)?.try_into().ok()?,
            _ => return None,
        };
        let is_usual = [X86_64::RSP, X86_64::RBP].contains(&register)
            && row.register(X86_64::RSP).is_none()
            && row.register(X86_64::RA) == Some(RegisterRule::Offset(-8));
        let words = words(offset)?.try_into().ok()?;
        is_usual.then_some(FrameRule { from_rbp: register == X86_64::RBP, words, rbp_slot })
    }
}
