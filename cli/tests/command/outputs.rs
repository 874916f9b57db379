//! An output appears whole or not at all, and is an ordinary file of its owner's.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use crate::common::{Folder, ends_with, error_of};
use crate::fixtures::{assert_says, copy, npy};

const PICTURE: &[u8] = b"P5\n2 1\n255\n\x01\x09";
const OLD: &[u8] = b"an earlier result";

fn with_picture() -> Folder {
    let folder = Folder::new();
    folder.write("in.pgm", PICTURE);
    folder
}

#[test]
fn the_output_may_be_the_input() {
    let folder = with_picture();
    folder.succeeds(&["box-max", "in.pgm", "in.pgm"]);
    assert_eq!(folder.read("in.pgm"), b"P5\n2 1\n255\n\x09\x09");
    folder.write("in.f32", bytemuck::cast_slice(&vec![1f32; 3_000_000]));
    folder.succeeds(&["polynomial", "in.f32", "in.f32"]);
    assert!(folder.read("in.f32") == bytemuck::cast_slice::<_, u8>(&vec![10f32; 3_000_000]));
    assert_eq!(folder.names(), ["in.f32", "in.pgm"]);
}

#[test]
fn a_new_file_obeys_the_umask_and_an_old_one_keeps_its_mode() {
    let folder = with_picture();
    let mode = || fs::metadata(folder.path("out.pgm")).unwrap().permissions().mode() & 0o777;
    ends_with(0, &mut folder.command_after("umask 027", &copy("in.pgm", "out.pgm")));
    assert_eq!(mode(), 0o640);
    fs::set_permissions(folder.path("out.pgm"), Permissions::from_mode(0o606)).unwrap();
    folder.succeeds(&copy("in.pgm", "out.pgm"));
    assert_eq!(mode(), 0o606);
}

#[test]
fn links_are_followed_and_kept_even_when_they_dangle() {
    let folder = with_picture();
    fs::create_dir(folder.path("deep")).unwrap();
    symlink("deep/link", folder.path("out.pgm")).unwrap();
    symlink("target", folder.path("deep/link")).unwrap();
    for _ in 0..2 {
        folder.succeeds(&copy("in.pgm", "out.pgm"));
        assert_eq!(folder.read("deep/target"), PICTURE);
        assert!(folder.path("out.pgm").is_symlink() && folder.path("deep/link").is_symlink());
        folder.write("deep/target", OLD);
    }
}

#[test]
fn a_named_pipe_is_written_and_not_replaced() {
    let folder = with_picture();
    ends_with(0, Command::new("mkfifo").arg(folder.path("pipe.pgm")));
    let mut pipe = File::options().read(true).write(true).open(folder.path("pipe.pgm")).unwrap();
    folder.succeeds(&copy("in.pgm", "pipe.pgm"));
    assert!(!folder.path("pipe.pgm").is_file());
    let mut received = [0; PICTURE.len()];
    pipe.read_exact(&mut received).unwrap();
    assert_eq!(received, PICTURE);
}

#[test]
fn standard_output_is_appended_to() {
    let folder = Folder::new();
    folder.write("in.f32", [0; 4]);
    folder.write("log", OLD);
    let log = File::options().append(true).open(folder.path("log")).unwrap();
    ends_with(0, folder.command(&["polynomial", "in.f32", "/dev/stdout"]).stdout(log));
    assert_eq!(folder.read("log"), [OLD, &5f32.to_le_bytes()].concat());
}

#[test]
fn an_output_that_cannot_be_made_is_named() {
    let folder = with_picture();
    symlink("loop.png", folder.path("loop.png")).unwrap();
    for (name, cause) in
        [("absent/out.png", "No such"), ("in.pgm/out.png", "directory"), ("loop.png", "links")]
    {
        assert_says(&folder.fails(1, &copy("in.pgm", name)), &["cannot write", name, cause]);
    }
}

#[test]
fn a_full_disk_leaves_the_old_output_and_no_litter() {
    let folder = Folder::new();
    folder.write("in.npy", npy("<f4", &[300, 300], &vec![1f32; 90_000]));
    folder.write("in.f32", [0; 90_000]);
    folder.write("in.csv", "1\n".repeat(90_000));
    for (start, name) in [
        (&["box-min", "in.npy"][..], "out.pgm"),
        (&["highpass", "in.npy"], "out.tif"),
        (&["fft", "in.npy"], "out.npy"),
        (&["polynomial", "in.f32"], "out"),
        (&["calc", "in.csv", "A2", "--output"], "out.csv"),
    ] {
        folder.write(name, OLD);
        let names = folder.names();
        // Past this limit a write fails, as on a full disk.
        let mut command =
            folder.command_after("trap '' XFSZ; ulimit -f 16", &[start, &[name, "--on", "cpu"]].concat());
        assert_says(&error_of(1, &mut command), &["cannot write", name, "too large"]);
        assert_eq!((folder.read(name), folder.names()), (OLD.into(), names));
    }
    let full = File::options().write(true).open("/dev/full").unwrap();
    assert_says(&error_of(1, folder.command(&["tasks"]).stdout(full)), &["standard output", "No space"]);
}

#[test]
fn an_interruption_leaves_the_old_output_and_no_litter() {
    let folder = Folder::new();
    folder.write("out.f32", OLD);
    for signal in [2, 9, 15] {
        // A shell starts background jobs with interrupts ignored, and these tests may be one.
        let mut command = Command::new("env");
        command.args(["--default-signal", crate::common::CERIUM, "polynomial", "/dev/stdin", "--on", "cpu"]);
        let mut child =
            command.arg(folder.path("out.f32")).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // It cannot take in this much without having written some, and the open pipe keeps it from finishing.
        let mut input = child.stdin.take().unwrap();
        input.write_all(&vec![0; 40 << 20]).unwrap();
        ends_with(0, Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]));
        let ended = child.wait_with_output().unwrap();
        assert_eq!((ended.status.signal(), ended.stderr), (Some(signal), vec![]));
        assert_eq!((folder.read("out.f32"), folder.names()), (OLD.into(), vec!["out.f32".into()]));
    }
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let folder = Folder::new();
    folder.write("in.npy", npy("<f4", &[50_000, 2], &vec![1f32; 100_000]));
    folder.write("in.csv", "x\n1\n");
    for arguments in [
        &["tasks"][..],
        &["devices"],
        &["completions", "bash"],
        &["dot", "in.npy", "in.npy"],
        &["calc", "in.csv", "A2"],
        &["polynomial", "/dev/zero", "/dev/stdout"],
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        assert_eq!(error_of(0, folder.command(arguments).stdout(closed)), "");
    }
    let (_, closed) = std::io::pipe().unwrap();
    ends_with(1, folder.command(&["fft", "absent.npy", "out.npy"]).stderr(closed));
}

#[test]
fn a_report_that_nobody_reads_loses_no_output() {
    for report in [&["--stats"][..], &["--trace", "/dev/stdout"], &["--graph", "/dev/stderr"]] {
        let (folder, (_, closed)) = (with_picture(), std::io::pipe().unwrap());
        let other = if report[0] == "--graph" { "--trace" } else { "--graph" };
        let mut command = folder.command(&[&copy("in.pgm", "out.pgm"), report, &[other, "report"]].concat());
        ends_with(0, command.stdout(closed.try_clone().unwrap()).stderr(closed));
        assert_eq!(folder.names(), ["in.pgm", "out.pgm", "report"], "{report:?}");
        assert_eq!(folder.read("out.pgm"), PICTURE);
    }
}
