//! Copies the manual's pages for rustdoc (see `src/manual.rs`), with their links rewritten to work there.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=docs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for entry in fs::read_dir("docs")? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "md") {
            fs::write(out.join(entry.file_name()), relink(&fs::read_to_string(entry.path())?))?;
        }
    }
    Ok(())
}

/// Rewrites each `[text](target)` of a page, outside its blocks of code.
fn relink(page: &str) -> String {
    let mut result = String::new();
    for (index, mut rest) in page.split("```").enumerate() {
        if index % 2 == 1 {
            result += &format!("```{rest}```");
            continue;
        }
        while let Some((before, after)) = rest.split_once("](")
            && let Some((prose, text)) = before.rsplit_once('[')
            && let Some((target, after)) = after.split_once(')')
        {
            match rustdoc_target(target) {
                Some(target) => result += &format!("{prose}[{text}]({target})"),
                None => result += &format!("{}{text}", prose.trim_end_matches('!')),
            }
            rest = after;
        }
        result += rest;
    }
    result
}

/// Where a link leads in rustdoc. Files of the repository that are not pages, such as examples, have no address there.
fn rustdoc_target(target: &str) -> Option<String> {
    if target.starts_with('#') || target.contains("://") {
        return Some(target.to_owned());
    }
    let (page, anchor) = target.split_once(".md").filter(|(page, _)| !page.contains('/'))?;
    Some(format!("crate::manual::{}{anchor}", page.replace('-', "_")))
}
