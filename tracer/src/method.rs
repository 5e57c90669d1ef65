//! How a program is observed.

/// What watches the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Tracer {
    /// A preloaded library, which sees allocator calls but no accesses.
    #[default]
    Preload,
    /// The same library, to which code from [`Clang`](crate::Clang) reports its accesses.
    Llvm,
    /// [`DynamoRio`](crate::DynamoRio), which sees all that an unmodified program does. Of the
    /// command, it keeps the arguments, environment and folder, but no redirection.
    DynamoRio,
    /// A library inside a guest. The command is QEMU's, and gets options added at its end.
    Qemu,
}

/// How records leave a guest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Channel {
    /// An I/O port, a byte at a time.
    #[default]
    Port,
    /// A ring in the guest's RAM, which heapsmith then backs. It is much faster.
    Memory,
}

/// Which memory accesses are recorded. The numbers follow `c/protocol.h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Accesses {
    /// Allocator calls only.
    #[default]
    None = 0,
    /// Those in periodic windows.
    Sampled = 1,
    /// Every one.
    All = 2,
}
