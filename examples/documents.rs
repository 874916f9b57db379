//! A pipeline that is not numeric: reads documents, parses them, indexes their words, and reports.
//!
//! `documents [FILE]…` Without files it makes up a few, one of which arrives late.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cerium::{BoxError, CommuteValue, Limit, Many, On};

/// For each word, the numbers of the documents that have it.
type Index = BTreeMap<String, BTreeSet<usize>>;

#[cerium::task]
fn read(path: &Path) -> Result<String, String> {
    std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))
}

#[cerium::task]
fn parse(text: &str) -> Vec<String> {
    text.split(|it: char| !it.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// The index is the same in any order, so a slow document holds up no other.
#[cerium::task]
fn add_to_index(document: usize, words: &Vec<String>, index: CommuteValue<Index>) {
    for word in words {
        index.entry(word.clone()).or_default().insert(document);
    }
}

#[cerium::task]
fn report(index: &Index, documents: Many<&Vec<String>>) -> String {
    let everywhere = index.iter().filter(|(_, found)| found.len() == documents.len());
    let everywhere: Vec<_> = everywhere.map(|(word, _)| word).take(10).collect();
    let words: usize = documents.iter().map(|words| words.len()).sum();
    format!("{words} words, {} different; in every document: {everywhere:?}", index.len())
}

fn summarise(paths: &[PathBuf]) -> cerium::Result<String> {
    let scheduler = cerium::start()?;
    let (index, open_files, mut documents) = (scheduler.value(Index::new()), Limit::new(2), Vec::new());
    for (number, path) in paths.iter().enumerate() {
        let reading = read(path).on(On::Io).limit(&open_files).retry(8, Duration::from_millis(10));
        // The text is dropped as soon as it has been parsed.
        let words = scheduler.spawn(parse(&scheduler.spawn(reading)?))?;
        scheduler.spawn(add_to_index(number, &words, &index))?;
        documents.push(words);
    }
    scheduler.spawn(report(&index, &documents))?.join()
}

fn main() -> Result<(), BoxError> {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if !paths.is_empty() {
        println!("{}", summarise(&paths)?);
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let [late, on_its_way, second, third] = ["1", "1.part", "2", "3"].map(|name| folder.path().join(name));
    std::fs::write(&on_its_way, "A task waits for its data.")?;
    std::fs::write(&second, "The data moves to the task.")?;
    std::fs::write(&third, "No task, no data!")?;
    let paths = [late.clone(), second, third];
    let summary = std::thread::spawn(move || summarise(&paths));
    std::thread::sleep(Duration::from_millis(30));
    std::fs::rename(on_its_way, late)?;

    let summary = summary.join().expect("it does not panic")?;
    println!("{summary}");
    assert_eq!(summary, r#"16 words, 10 different; in every document: ["data", "task"]"#);
    Ok(())
}
