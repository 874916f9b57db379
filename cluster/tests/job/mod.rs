//! Runs a test's body on the ranks of MPI jobs on this machine, by starting the test program again under `mpirun`.

use std::process::{Command, Output};

use cerium::BoxError;
use cerium_cluster::Cluster;

const INSIDE: &str = "CERIUM_TEST_RANK";
const PASSED: &str = "this rank passed";
pub const SHARED_MEMORY: &str = "memory";
const TCP: &str = "tcp";

pub type Outcome = Result<(), BoxError>;

/// On each of these numbers of ranks, over shared memory and over loopback TCP.
pub fn on_ranks(sizes: &[usize], body: impl Fn(Cluster) -> Outcome) {
    for (&size, transport) in sizes.iter().flat_map(|size| [(size, SHARED_MEMORY), (size, TCP)]) {
        passes(size, transport, &body);
    }
}

pub fn passes(size: usize, transport: &str, body: impl Fn(Cluster) -> Outcome) {
    let output = run(size, transport, body);
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let passed = output.status.success() && out.matches(PASSED).count() == size;
    assert!(passed, "on {size} ranks over {transport}: {}\n{out}\n{err}", output.status);
}

/// In a rank, this runs the body and ends the process.
pub fn run(size: usize, transport: &str, body: impl Fn(Cluster) -> Outcome) -> Output {
    if std::env::var_os(INSIDE).is_some() {
        body(Cluster::start().unwrap()).unwrap();
        println!("{PASSED}");
        std::process::exit(0);
    }
    // Jobs that start together would race to make one folder.
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let folder = std::env::temp_dir().join(format!("cerium-{}-{test}", std::process::id()));
    std::fs::create_dir_all(&folder).unwrap();
    let mut mpirun = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/job/launch"));
    mpirun.args([&size.to_string(), transport]).arg(std::env::current_exe().unwrap());
    mpirun.args(["--exact", &test, "--nocapture"]);
    let output = mpirun.env(INSIDE, "1").env("TMPDIR", &folder).output().unwrap();
    std::fs::remove_dir_all(folder).unwrap();
    output
}
