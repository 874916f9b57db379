//! Runs the built command in a scratch folder.

// Each test program uses its own part of this.
#![allow(dead_code)]

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::LazyLock;

use tempfile::TempDir;

pub const CERIUM: &str = env!("CARGO_BIN_EXE_cerium");

/// A working folder, with a cache folder of its own elsewhere.
pub struct Folder {
    files: TempDir,
    cache: TempDir,
}

impl Folder {
    pub fn new() -> Self {
        Self { files: TempDir::new().unwrap(), cache: TempDir::new().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    pub fn cache(&self) -> PathBuf {
        self.cache.path().into()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names in the folder, hidden ones too, in order.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.files.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(CERIUM, arguments)
    }

    /// The command, started by a shell after `setup`, such as a `ulimit`.
    pub fn command_after(&self, setup: &str, arguments: &[&str]) -> Command {
        self.program("sh", &[&["-c", &format!("{setup}; exec \"$0\" \"$@\""), CERIUM], arguments].concat())
    }

    fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.files.path()).env("XDG_CACHE_HOME", self.cache.path());
        // PoCL would follow XDG_CACHE_HOME, and build every kernel again for every test.
        command.env("POCL_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/pocl"));
        command
    }

    /// Returns standard output.
    #[track_caller]
    pub fn succeeds(&self, arguments: &[&str]) -> String {
        String::from_utf8(ends_with(0, &mut self.command(arguments)).stdout).unwrap()
    }

    /// Returns standard error.
    #[track_caller]
    pub fn fails(&self, code: i32, arguments: &[&str]) -> String {
        error_of(code, &mut self.command(arguments))
    }
}

/// Runs a command that must exit with `code`, without a panic.
#[track_caller]
pub fn ends_with(code: i32, command: &mut Command) -> Output {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(code) && !errors.contains("panicked"),
        "{command:?}: {}: {errors}",
        output.status
    );
    output
}

/// The standard error of a command that must exit with `code`.
#[track_caller]
pub fn error_of(code: i32, command: &mut Command) -> String {
    String::from_utf8(ends_with(code, command).stderr).unwrap()
}

/// The values of `--on` to test: the CPU, and OpenCL where there is a device.
pub fn placements() -> Vec<&'static str> {
    static HAS_OPENCL: LazyLock<bool> = LazyLock::new(|| {
        let devices = Folder::new().succeeds(&["devices"]);
        let found = devices.contains("opencl:0");
        if !found {
            let required = std::env::var_os("CERIUM_REQUIRE_OPENCL").is_some_and(|value| value == "1");
            assert!(!required, "CERIUM_REQUIRE_OPENCL is set, and there is no device:\n{devices}");
            // Written directly, since the test harness hides what a passing test prints.
            let _ = writeln!(std::io::stderr(), "skipped the OpenCL cases: there is no device");
        }
        found
    });
    if *HAS_OPENCL { vec!["cpu", "opencl"] } else { vec!["cpu"] }
}
