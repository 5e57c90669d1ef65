//! DynamoRIO, and heapsmith's two clients for it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use heapsmith_runner::cache::{self, fetch_crate, last_lines, output_of, require};

use super::Notify;
use super::sources::{build_once, folder_for};

const VERSION: &str = "11.90.1";
const LIBRARY: &str = "lib64/release/libdynamorio.so";
const EXTENSIONS: [&str; 5] = ["drbbdup", "drwrap", "drutil", "drreg", "drmgr"];
const BUILD_TOOLS: [(&str, &str); 5] =
    [("cargo", "cargo"), ("cmake", "cmake"), ("make", "make"), ("g++", "g++"), ("perl", "perl")];

/// A DynamoRIO: the one that `DYNAMORIO_HOME` names, or else heapsmith's own build.
#[derive(Clone, Debug)]
pub struct DynamoRio {
    home: PathBuf,
    clients: PathBuf,
}

impl DynamoRio {
    /// Fails, saying what to do, if it is neither there nor possible to build. Builds nothing.
    pub fn find() -> Result<Self> {
        Self::locate().context("the dynamorio tracer is not available")
    }

    fn locate() -> Result<Self> {
        ensure!(cfg!(target_arch = "x86_64"), "it runs on x86-64 only");
        let (home, api) = match std::env::var_os("DYNAMORIO_HOME").filter(|home| !home.is_empty()) {
            Some(home) => {
                let home = std::path::absolute(home)?;
                for part in [LIBRARY, "ext/include/drbbdup.h"] {
                    ensure!(
                        home.join(part).exists(),
                        "DYNAMORIO_HOME ({}) has no {part}",
                        home.display()
                    );
                }
                // One that is replaced in place needs new clients.
                let api = fs::read(home.join("include/dr_api.h")).ok();
                (home, api)
            }
            None => (cache::folder(&format!("dynamorio-{VERSION}"))?, None),
        };
        require(if home.exists() { &[("gcc", "gcc")] } else { &BUILD_TOOLS })?;
        Ok(Self { clients: folder_for("clients", (&home, api))?, home })
    }

    /// Where it is, or will be.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Whether [`build`](Self::build) has nothing left to do.
    pub fn is_built(&self) -> bool {
        self.home.exists() && self.clients.exists()
    }

    /// Builds whatever is not there yet.
    pub fn build(self, notify: Notify) -> Result<Self> {
        build_once(&self.home, |scratch, built| build_dynamorio(scratch, built, notify))
            .context("cannot build DynamoRIO; DYNAMORIO_HOME can name one that is built")?;
        build_once(&self.clients, |scratch, built| {
            ["client_program", "client_replayer"].into_iter().try_for_each(|client| {
                output_of(
                    self.compiler()
                        .arg(scratch.join(format!("dynamorio/{client}.c")))
                        .args(self.libraries())
                        .arg("-o")
                        .arg(built.join(format!("{client}.so"))),
                )
                .map(drop)
            })
        })
        .context(
            "cannot build heapsmith's client for DynamoRIO, which needs glibc 2.35 or later",
        )?;
        self.try_out()?;
        Ok(self)
    }

    /// DynamoRIO depends on the insides of glibc, which an upgrade can change at any time. Its crash
    /// must not pass for the program's.
    fn try_out(&self) -> Result<()> {
        let mut shell = self.command("client_program", "idle", Path::new("/bin/sh"))?;
        let output = shell.arg0("sh").args(["-c", ":"]).output().context("cannot run DynamoRIO")?;
        ensure!(
            output.status.success(),
            "the DynamoRIO in {} cannot run even an idle shell here ({}). If an older heapsmith built it, \
             delete that folder. Otherwise name a newer one in DYNAMORIO_HOME, or use `--tracer llvm`{}",
            self.home.display(),
            output.status,
            format!("\n{}", last_lines(&output.stderr)).trim_end()
        );
        Ok(())
    }

    fn compiler(&self) -> Command {
        let mut gcc = Command::new("gcc");
        gcc.args(["-std=gnu11", "-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-builtin"]);
        gcc.args(["-fno-stack-protector", "-static-libgcc", "-Wl,--wrap=_dl_find_object"]);
        gcc.args(["-DLINUX", "-DX86_64", "-DDR_DO_NOT_DEFINE_bool"]);
        for folder in ["include", "ext/include"] {
            gcc.arg("-isystem").arg(self.home.join(folder));
        }
        gcc
    }

    fn libraries(&self) -> Vec<OsString> {
        let extensions = self.home.join("ext/lib64/release");
        let mut flags: Vec<OsString> = ["-Xlinker", "-rpath", "-Xlinker"].map(Into::into).into();
        flags.extend([extensions.clone().into(), "-L".into(), extensions.into()]);
        flags.extend(EXTENSIONS.map(|name| format!("-l{name}").into()));
        flags.push(self.home.join(LIBRARY).into());
        flags
    }

    /// Runs `program`, an ELF file, so that each of its accesses goes to the file at `journal`.
    pub fn journalling(&self, program: &Path, journal: &Path) -> Result<Command> {
        self.command("client_replayer", &journal.to_string_lossy(), program)
    }

    /// As `original`, with its arguments, environment and folder, but recorded into `folder`.
    pub(crate) fn recording(&self, original: &Command, folder: &Path) -> Result<Command> {
        let name = original.get_program();
        let here = original.get_current_dir().unwrap_or(Path::new("."));
        let program = which::which_in(name, std::env::var_os("PATH"), std::path::absolute(here)?)
            .with_context(|| format!("cannot run `{}`", name.display()))?;
        let mut magic = [0; 4];
        let is_elf = File::open(&program).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
            && magic == *b"\x7fELF";
        let entry = format!("HEAPSMITH_RING_FOLDER={}", folder.display());
        // DynamoRIO starts no script itself, but follows a program that does.
        let mut command = self.command(
            "client_program",
            &entry,
            if is_elf { &program } else { Path::new("/bin/sh") },
        )?;
        if is_elf {
            command.arg0(name);
        } else {
            command.arg0("sh").args(["-c", "exec \"$0\" \"$@\""]).arg(program);
        }
        command.args(original.get_args()).current_dir(here);
        for (key, value) in original.get_envs() {
            match value {
                Some(value) => command.env(key, value),
                None => command.env_remove(key),
            };
        }
        Ok(command)
    }

    fn command(&self, client: &str, argument: &str, program: &Path) -> Result<Command> {
        let client = self.clients.join(format!("{client}.so")).display().to_string();
        for text in [&client, argument] {
            ensure!(
                !text.contains([';', '\'', '"', '`']),
                "DynamoRIO's options cannot hold {text}; choose an XDG_CACHE_HOME and TMPDIR without quotes or semicolons"
            );
        }
        let mut command = Command::new(self.home.join(LIBRARY));
        let options = format!("-code_api -disable_traces -client_lib '{client};0;{argument}'");
        command.env("DYNAMORIO_EXE_PATH", program).env("DYNAMORIO_OPTIONS", options);
        Ok(command)
    }
}

fn build_dynamorio(scratch: &Path, built: &Path, notify: Notify) -> Result<()> {
    notify(&format!(
        "building DynamoRIO {VERSION} from the dynamorio-sys crate, once; this takes a minute or two"
    ));
    let (source, tree) =
        (fetch_crate(scratch, "dynamorio-sys", VERSION)?.join("dynamorio"), scratch.join("tree"));
    adapt(&source, scratch).context("cannot adapt its source")?;
    let parts =
        ["CLIENTS", "DOCS", "SAMPLES", "TESTS", "TOOLS"].map(|part| format!("-DBUILD_{part}=NO"));
    let mut configure = Command::new("cmake");
    configure.arg("-S").arg(source).arg("-B").arg(&tree).args(parts);
    output_of(
        configure
            .args(["-GUnix Makefiles", "-DDISABLE_WARNINGS=ON"])
            // From gcc 15 on the default is C23, whose `bool` misleads the configuration.
            .envs([("CC", "gcc -std=gnu17"), ("CXX", "g++"), ("CFLAGS", "-g0")]),
    )?;

    let errors = scratch.join("errors");
    let mut make = Command::new("make")
        .arg(format!("-j{}", std::thread::available_parallelism()?))
        .args(EXTENSIONS)
        .current_dir(&tree)
        .env_remove("MAKEFLAGS")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(File::create(&errors)?)
        .spawn()?;
    let lines =
        BufReader::new(make.stdout.take().expect("it is piped")).lines().map_while(Result::ok);
    let mut shown = 0;
    for percent in lines.filter_map(|line| line.get(1..4)?.trim().parse::<u32>().ok()) {
        if percent >= shown + 10 {
            shown = percent;
            notify(&format!("building DynamoRIO: {percent} %"));
        }
    }
    ensure!(make.wait()?.success(), "`make` failed:\n{}", last_lines(&fs::read(errors)?));
    fs::create_dir(built.join("ext"))?;
    for part in ["include", "lib64", "ext/include", "ext/lib64"] {
        fs::rename(tree.join(part), built.join(part))?;
    }
    Ok(())
}

/// Makes this release fit systems that came after it.
fn adapt(source: &Path, scratch: &Path) -> Result<()> {
    // We use neither. CMake 4 refuses drgui wherever Qt 5 is installed, and drsyms needs more packages.
    for extension in ["drgui", "drsyms"] {
        fs::write(source.join("ext").join(extension).join("CMakeLists.txt"), "")?;
    }
    fs::copy(scratch.join("dynamorio/tls_fields.h"), source.join("core/unix/tls_fields.h"))?;
    let loader = source.join("core/unix/loader.c");
    let text = fs::read_to_string(&loader)?;
    let at = text.find("size_t val = 4096").context("loader.c does not fill in the TLS fields")?;
    let call = "find_tls_fields((size_t *)glro, (void *)get_proc_address_from_os_data(\
        &ld_opd->os_data, ld_opd->load_delta, \"_dl_get_tls_static_info\", NULL), \
        &GLRO_dl_tls_static_size_OFFS, &GLRO_dl_tls_static_align_OFFS);";
    Ok(fs::write(loader, ["#include \"tls_fields.h\"\n", &text[..at], call, &text[at..]].concat())?)
}
