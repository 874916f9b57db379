//! A small cache on disk, for what is slow to work out again.
//!
//! Each entry is one file: a format mark, a checksum, the key's length, the key and the value. It appears by a
//! rename, so processes share the folder without a lock. Anything wrong with a file makes it a miss.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use crate::events::report;

/// Starts every entry, and changes whenever their layout does.
const FORMAT: &[u8] = b"cerium cache 1\n";
/// Ends the name of every file of ours, finished or not. No other file in the folder is ever removed.
const SUFFIX: &str = ".cerium-cache";
const MAX_BYTES: u64 = 256 << 20;
/// What a file is taken to cost at least, which also bounds their number.
const MIN_FILE_BYTES: u64 = 64 << 10;

/// Values by key in a folder, of which the least recently used go when it is full. No failure is reported.
#[derive(Clone, Debug)]
pub struct DiskCache {
    dir: PathBuf,
    max_bytes: u64,
}

/// It may differ between releases of Rust, which costs only a miss.
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

impl DiskCache {
    /// A cache in this folder, which is made when something is first put there.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), max_bytes: MAX_BYTES }
    }

    fn path(&self, key: &[u8]) -> PathBuf {
        self.dir.join(format!("{:016x}{SUFFIX}", hash(key)))
    }

    /// The value that was last put under exactly this key, if it is still there and whole.
    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        let path = self.path(key);
        fs::metadata(&path).ok().filter(|found| found.is_file() && found.len() <= self.max_bytes)?;
        let bytes = fs::read(&path).ok()?;
        let (checksum, body) = bytes.strip_prefix(FORMAT)?.split_first_chunk()?;
        let value = body.strip_prefix(&(key.len() as u64).to_le_bytes())?.strip_prefix(key)?;
        if *checksum != hash(body).to_le_bytes() {
            return None;
        }
        let _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(value.to_vec())
    }

    /// Keeps a value, if it can.
    pub fn put(&self, key: &[u8], value: &[u8]) {
        if let Err(error) = self.write(key, value).and_then(|()| self.trim()) {
            report(|| tracing::debug!(%error, dir = %self.dir.display(), "the cache could not be written"));
        }
    }

    fn write(&self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let body = [&(key.len() as u64).to_le_bytes(), key, value].concat();
        let entry = [FORMAT, &hash(&body).to_le_bytes(), &body].concat();
        if entry.len() as u64 > self.max_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        fs::create_dir_all(&self.dir)?;
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.dir)?;
        file.write_all(&entry)?;
        file.persist(self.path(key))?;
        Ok(())
    }

    /// Removes the oldest files, among them those that a killed process left unfinished, until the rest fit.
    fn trim(&self) -> io::Result<()> {
        let mut files: Vec<_> = fs::read_dir(&self.dir)?
            .filter_map(|entry| {
                let entry =
                    entry.ok().filter(|entry| entry.file_name().to_string_lossy().ends_with(SUFFIX))?;
                let found = entry.metadata().ok()?;
                Some((found.modified().ok()?, found.len().max(MIN_FILE_BYTES), entry.path()))
            })
            .collect();
        files.sort_unstable();
        let mut total = 0u64;
        for (_, bytes, path) in files.into_iter().rev() {
            total = total.saturating_add(bytes);
            if total > self.max_bytes {
                // Another process may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_file_cut_or_changed_anywhere_is_a_miss_and_can_be_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(dir.path().join("made/later"));
        assert_eq!(cache.get(b"key"), None);
        cache.put(b"key", b"value");
        assert_eq!(cache.get(b"key").unwrap(), b"value");
        let whole = fs::read(cache.path(b"key")).unwrap();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [&whole[..at], &changed] {
                fs::write(cache.path(b"key"), damaged).unwrap();
                assert_eq!(cache.get(b"key"), None, "damaged at {at}");
            }
        }
        fs::write(cache.path(b"kez"), &whole).unwrap();
        assert_eq!(cache.get(b"kez"), None, "the entry of another key");
        cache.put(b"key", b"other");
        assert_eq!(cache.get(b"key").unwrap(), b"other");
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_an_empty_cache() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = DiskCache::new(file.path().join("below a file"));
        cache.put(b"key", b"value");
        assert_eq!(cache.get(b"key"), None);
    }

    #[test]
    fn the_least_recently_used_go_and_strangers_stay() {
        let dir = tempfile::tempdir().unwrap();
        let cache = DiskCache { dir: dir.path().into(), max_bytes: 3 * MIN_FILE_BYTES };
        fs::write(dir.path().join("notes.txt"), vec![0; 1 << 20]).unwrap();
        for key in 0..3 {
            cache.put(&[key], b"value");
            let file = File::options().write(true).open(cache.path(&[key])).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1000 * u64::from(key))).unwrap();
        }
        cache.get(&[0]).unwrap();
        cache.put(&[3], b"value");
        cache.put(&[4], &vec![0; 1 << 20]);
        assert_eq!([0, 1, 2, 3, 4].map(|key| cache.get(&[key]).is_some()), [true, false, true, true, false]);
        assert!(dir.path().join("notes.txt").exists());
    }

    #[test]
    fn writers_that_race_leave_a_whole_value() {
        let dir = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for writer in 0..4 {
                let cache = DiskCache::new(dir.path());
                scope.spawn(move || {
                    for _ in 0..50 {
                        cache.put(b"key", &[writer; 10_000]);
                        let value = cache.get(b"key").unwrap();
                        assert_eq!(value, [value[0]; 10_000]);
                    }
                });
            }
        });
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }
}
