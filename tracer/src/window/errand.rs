//! What a borrowed thread runs: it calls the recorder, and then puts itself back as it was. Since it
//! needs nobody's help for that, heapsmith may die at any moment.

use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bytemuck::{Pod, Zeroable};

/// A function may keep data this far below its stack pointer.
pub(super) const RED_ZONE: u64 = 128;
const PATH_BYTES: usize = 320;
/// The registers of x87, SSE, AVX and AVX-512, which is all that glibc uses, and the room for them.
const SAVED_FEATURES: u32 = 0xff;
const SAVED_BYTES: u32 = 4096;

/// The thread's stack pointer is at this when it starts, and the red zone follows.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Orders {
    /// Where the thread goes on afterwards.
    pub resumption: u64,
    /// `dlopen`, `dlsym` and `__errno_location`.
    functions: [u64; 3],
    /// It starts as all signals, and is exchanged for the thread's own.
    signal_mask: u64,
    entry_point: [u8; 16],
    library: [u8; PATH_BYTES],
    argument: [u8; PATH_BYTES],
}

impl Orders {
    /// Both paths must be shorter than [`PATH_BYTES`].
    pub fn new(functions: [u64; 3], library: &Path, argument: &Path) -> Self {
        let [library, argument] = [library, argument].map(|path| {
            let mut text = [0; PATH_BYTES];
            text[..path.as_os_str().len()].copy_from_slice(path.as_os_str().as_bytes());
            text
        });
        let entry_point = *b"heapsmith_visit\0";
        Self { resumption: 0, functions, signal_mask: u64::MAX, entry_point, library, argument }
    }
}

std::arch::global_asm!(
    ".pushsection .rodata.heapsmith_errand, \"a\"",
    ".globl heapsmith_errand_start, heapsmith_errand_end",
    ".hidden heapsmith_errand_start, heapsmith_errand_end",
    "heapsmith_errand_start:",
    "pushfq",
    ".irp register, rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11,rbx,r12,r13,rbp",
    "push \\register",
    ".endr",
    "mov rbp, rsp",
    "lea rbx, [rsp + 14 * 8]",
    "cld",
    "call 3f",
    // The header of the area must be zero.
    "sub rsp, {saved_bytes}",
    "and rsp, -64",
    "xor eax, eax",
    "lea rdi, [rsp + 512]",
    "mov ecx, 8",
    "rep stosq",
    "xor edx, edx",
    "mov eax, {saved_features}",
    "xsave64 [rsp]",
    "call [rbx + {functions} + 16]",
    "mov r12, rax",
    "mov r13d, [rax]",
    "lea rdi, [rbx + {library}]",
    "mov esi, {bind_now}",
    "call [rbx + {functions}]",
    "test rax, rax",
    "jz 2f",
    "mov rdi, rax",
    "lea rsi, [rbx + {entry_point}]",
    "call [rbx + {functions} + 8]",
    "test rax, rax",
    "jz 2f",
    "lea rdi, [rbx + {argument}]",
    "call rax",
    "2:",
    "mov [r12], r13d",
    "xor edx, edx",
    "mov eax, {saved_features}",
    "xrstor64 [rsp]",
    "call 3f",
    "mov rsp, rbp",
    ".irp register, rbp,r13,r12,rbx,r11,r10,r9,r8,rdi,rsi,rdx,rcx,rax",
    "pop \\register",
    ".endr",
    "popfq",
    "ret {rest_of_frame}",
    // Exchanges the signal masks.
    "3:",
    "mov eax, {sigprocmask}",
    "mov edi, {set_mask}",
    "lea rsi, [rbx + {signal_mask}]",
    "mov rdx, rsi",
    "mov r10d, 8",
    "syscall",
    "ret",
    "heapsmith_errand_end:",
    ".popsection",
    saved_bytes = const SAVED_BYTES,
    saved_features = const SAVED_FEATURES,
    functions = const offset_of!(Orders, functions),
    library = const offset_of!(Orders, library),
    entry_point = const offset_of!(Orders, entry_point),
    argument = const offset_of!(Orders, argument),
    signal_mask = const offset_of!(Orders, signal_mask),
    rest_of_frame = const (size_of::<Orders>() - size_of::<u64>()) as u64 + RED_ZONE,
    bind_now = const libc::RTLD_NOW,
    sigprocmask = const libc::SYS_rt_sigprocmask,
    set_mask = const libc::SIG_SETMASK,
);

/// It runs at any address.
pub(super) fn code() -> &'static [u8] {
    unsafe extern "C" {
        static heapsmith_errand_start: u8;
        static heapsmith_errand_end: u8;
    }
    let (start, end) = (&raw const heapsmith_errand_start, &raw const heapsmith_errand_end);
    // SAFETY: the two labels enclose bytes in one section of constants.
    unsafe { std::slice::from_raw_parts(start, end.addr() - start.addr()) }
}
