//! A scratch folder to run commands in.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use heapsmith_trace::{Access, Origin, Request, ThreadId, TraceWriter};
use serde_json::Value;
use tempfile::TempDir;

pub const HEAPSMITH: &str = env!("CARGO_BIN_EXE_heapsmith");

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// How many have their working folder here.
    pub fn processes(&self) -> usize {
        let folder = |entry: std::fs::DirEntry| std::fs::read_link(entry.path().join("cwd")).ok();
        let all = std::fs::read_dir("/proc").unwrap().flatten().filter_map(folder);
        all.filter(|folder| folder.starts_with(&self.0)).count()
    }

    /// A shell in the folder, with `heapsmith` on its path and the repository in `$REPO`.
    /// A pipeline fails if any stage does, so no stage may stop reading early, as `grep -q` does.
    pub fn shell(&self, script: &str) -> Command {
        let path = format!(
            "{}:{}",
            Path::new(HEAPSMITH).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut command = Command::new("timeout");
        command
            .args(["--kill-after=10", "600", "bash", "-eo", "pipefail", "-c", script])
            .current_dir(&self.0);
        command.env("PATH", path).env("REPO", in_repository("")).env("PORT", free_port());
        let compiler = in_repository("cli/tests/cached-cc.sh").display().to_string();
        command.env("HOSTCC", &*shlex::try_quote(&compiler).unwrap());
        command.env("COMPILED", concat!(env!("CARGO_TARGET_TMPDIR"), "/compiled"));
        command
    }

    pub fn output(&self, script: &str) -> Output {
        self.shell(script).output().unwrap()
    }

    /// Standard output of a script that must succeed.
    pub fn run(&self, script: &str) -> String {
        let output = self.output(script);
        assert!(output.status.success(), "{script}\n{}\n{}", output.status, text(&output.stderr));
        text(&output.stdout)
    }

    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.run(script)).unwrap()
    }

    /// The script must fail with one message, which names `cause`.
    pub fn refuses(&self, script: &str, cause: &str) {
        let output = self.output(script);
        let message = text(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{script}\n{message}");
        assert!(
            message.starts_with("heapsmith: error: ") && message.contains(cause),
            "{script}\n{message}"
        );
        assert_eq!(message.lines().count(), 1, "{script}\n{message}");
    }

    /// Links `source` to SQLite's, which is prepared once for all tests since that takes half a minute.
    pub fn with_sqlite_source(self) -> Self {
        static SOURCE: LazyLock<PathBuf> = LazyLock::new(|| {
            let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sqlite");
            let script =
                "rm -rf \"$1\"; mkdir -p \"$1\"; cd \"$1\"; \"$REPO/examples/sqlite/source.sh\"";
            let output = Scratch::new().shell(script).arg("bash").arg(&folder).output().unwrap();
            assert!(output.status.success(), "{}", text(&output.stderr));
            folder.join("source")
        });
        std::os::unix::fs::symlink(&*SOURCE, self.path("source")).unwrap();
        self
    }

    /// Builds `tests/programs/SOURCE` as `output`.
    pub fn compile(&self, source: &str, output: &str, flags: &str) {
        let compiler = if source.ends_with(".cpp") { "c++ -std=c++17" } else { "cc" };
        self.run(&format!("{compiler} -fno-builtin -pthread {flags} \"$REPO/cli/tests/programs/{source}\" -o '{output}'"));
    }

    /// As [`fill_trace`](Self::fill_trace), with a write to each new object and a read before its free.
    pub fn touched_trace(&self, name: &str, count: usize, size: u64) {
        let mut writer = TraceWriter::create(&self.path(name), &Origin::default()).unwrap();
        let touch = |writer: &mut TraceWriter, object, is_write| {
            let access = Access::new(Some(object), 0, 8, is_write).unwrap();
            writer.access(ThreadId(0), &[access]).unwrap();
        };
        let mut objects = Vec::new();
        for index in 0..count {
            objects.push(writer.allocate(ThreadId(0), Request::plain(size)).unwrap());
            touch(&mut writer, objects[index], true);
        }
        for object in objects {
            touch(&mut writer, object, false);
            writer.free(ThreadId(0), object).unwrap();
        }
        writer.finish().unwrap();
    }

    /// Writes a trace that allocates `count` objects of `size` and then frees them.
    pub fn fill_trace(&self, name: &str, count: usize, size: u64) {
        let origin = Origin::new(vec!["<script>&".into()], "test");
        let mut writer = TraceWriter::create(&self.path(name), &origin).unwrap();
        let objects: Vec<_> = (0..count)
            .map(|_| writer.allocate(ThreadId(0), Request::plain(size)).unwrap())
            .collect();
        objects.into_iter().for_each(|object| writer.free(ThreadId(0), object).unwrap());
        writer.finish().unwrap();
    }
}
