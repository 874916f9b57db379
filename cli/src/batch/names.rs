//! Names the outputs in a folder, so that none replaces an input or another output.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use unicode_normalization::UnicodeNormalization;

use crate::files::{Format, cannot_read, extension};
use crate::output::{cannot_write, follow_links};
use crate::usage;

/// Whether it is a folder, or is named as one.
pub fn is_folder(path: &Path) -> bool {
    path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator)
}

/// Checks that OUT is a folder, or can be made one.
pub fn check_is_folder(folder: &Path) -> Result<()> {
    // The last of `*.jpg` is no place to write.
    let is_named_as_file = Format::from_extension(&extension(folder)).is_some() || extension(folder) == "npy";
    if !is_folder(folder) && (folder.exists() || is_named_as_file) {
        return Err(usage(format!(
            "{} is not a folder, which OUT must be for these inputs",
            folder.display()
        )));
    }
    Ok(())
}

/// The inputs with each folder's files in its place, and the errors of the folders that gave none.
pub fn files_in(inputs: &[PathBuf]) -> (Vec<PathBuf>, Vec<anyhow::Error>) {
    let (mut files, mut errors) = (Vec::new(), Vec::new());
    for input in inputs {
        match input.is_dir().then(|| pictures_in(input)) {
            None => files.push(input.clone()),
            Some(Ok(pictures)) => files.extend(pictures),
            Some(Err(error)) => errors.push(error.context(cannot_read(input))),
        }
    }
    (files, errors)
}

/// Each file with its output. The folder is made if it is missing.
pub fn in_folder(files: Vec<PathBuf>, folder: &Path, format: Option<&str>) -> Result<Vec<[PathBuf; 2]>> {
    let real_folder = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
    let real_folder = real_folder.with_context(|| cannot_write(folder.display()))?;

    let name = |input: &Path, number: usize| {
        let mut name = input.file_stem().unwrap_or_default().to_owned();
        name.push(if number > 1 { format!("-{number}.") } else { ".".into() });
        name.push(format.unwrap_or(if extension(input) == "npy" { "npy" } else { "png" }));
        name
    };
    let mut taken = HashSet::<_>::from_iter(files.iter().map(|file| identity(file)));
    let mut take = |input: &Path, number| taken.insert(identity(&real_folder.join(name(input, number))));
    // Files get their own names first, so that no numbered name displaces one.
    let mut numbers = Vec::from_iter(files.iter().map(|input| usize::from(take(input, 1))));
    let mut last_numbers = HashMap::new();
    for (input, number) in files.iter().zip(&mut numbers).filter(|(_, number)| **number == 0) {
        let last = last_numbers.entry(name(input, 1)).or_insert(1);
        *last = (*last + 1..).find(|&number| take(input, number)).expect("some number is free");
        *number = *last;
        let output = folder.join(name(input, *number));
        // The work goes on whether or not anybody reads this.
        let _ = writeln!(
            io::stderr(),
            "cerium: the name is taken, so {} becomes {}",
            input.display(),
            output.display()
        );
    }
    let outputs =
        Vec::from_iter(files.iter().zip(numbers).map(|(input, number)| folder.join(name(input, number))));
    Ok(files.into_iter().zip(outputs).map(Into::into).collect())
}

/// The same for all the names of one file, also where a file system ignores case and the form of accents.
fn identity(path: &Path) -> Vec<u8> {
    // A file that is yet to be written has no real path, but its folder has.
    let in_real_folder = |path: PathBuf| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let path = path
        .canonicalize()
        .ok()
        .or_else(|| in_real_folder(follow_links(path)))
        .unwrap_or_else(|| path.into());
    match path.to_str() {
        Some(text) => text.nfc().collect::<String>().to_lowercase().into_bytes(),
        None => path.into_os_string().into_encoded_bytes(),
    }
}

/// The files that are named as pictures or arrays, and are not hidden, in the order of their names.
fn pictures_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_picture = |path: &PathBuf| {
        let (extension, name) = (extension(path), path.file_name().unwrap_or_default());
        let is_known = image::ImageFormat::from_extension(&extension).is_some()
            || ["heic", "npy"].contains(&&*extension);
        // Opening a pipe would wait for ever. A broken link stays, to be reported.
        is_known && !name.as_encoded_bytes().starts_with(b".") && (path.is_file() || !path.exists())
    };
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(is_picture);
    ensure!(!paths.is_empty(), "the folder holds no picture");
    paths.sort();
    Ok(paths)
}
