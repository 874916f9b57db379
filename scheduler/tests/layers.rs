//! The scheduler's top-level modules are layers: each uses only those before it.

use std::path::{Path, PathBuf};

const LAYERS: [&str; 14] = [
    "error",
    "events",
    "failure",
    "worker_id",
    "disk_cache",
    "raw",
    "data",
    "task",
    "placement",
    "graph",
    "trace",
    "device",
    "runtime",
    "api",
];

fn files_under(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// What a file that is `depth` modules below the crate's root names there. Comments may link to anything.
fn names_at_root(source: &str, depth: usize) -> Vec<&str> {
    let (mut names, mut depth) = (Vec::new(), depth);
    for line in source.lines() {
        let code = line.split("//").next().unwrap_or_default();
        if code.contains("mod ") && code.ends_with('{') && !code.starts_with(' ') {
            depth += 1;
        }
        for root in ["crate::".to_owned(), "super::".repeat(depth)] {
            let after_root = code.split(&root).skip(1);
            names.extend(
                after_root.filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next()),
            );
        }
    }
    names
}

#[test]
fn no_module_uses_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut faults = Vec::new();
    for file in files_under(&root).into_iter().filter(|file| !file.ends_with("lib.rs")) {
        let module = file.strip_prefix(&root).unwrap().with_extension("");
        let own = module.iter().next().unwrap();
        let layer = LAYERS.iter().position(|layer| own == *layer).expect("every module is in the list");
        let depth = module.iter().filter(|name| *name != "mod").count();
        for name in names_at_root(&std::fs::read_to_string(&file).unwrap(), depth) {
            // A name that the root re-exports is refused too, since it would hide its layer.
            if !LAYERS[..=layer].contains(&name) {
                faults.push(format!("{} uses `crate::{name}`", module.display()));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn every_way_to_name_another_module_is_seen() {
    let source =
        "use crate::api::Call; // crate::comment\nsuper::super::runtime::f(crate::Task);\nuse crate::{a, b};";
    assert_eq!(names_at_root(source, 2), ["api", "Task", "runtime", ""]);
}
