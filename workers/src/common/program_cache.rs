//! Keeps built programs on disk. An entry is a text that describes the kernels, a NUL, and the driver's binary.

use cerium_kernel::worker::{BuildError, Function};
use cerium_scheduler::WorkerId;
use cerium_scheduler::device::Span;

use super::DiskCache;

/// A description, and a binary.
pub(crate) type Entry = (String, Vec<u8>);

/// Whether a source can change while its text does not, so that its program must not be kept on disk.
pub(crate) fn includes_a_file(source: &str) -> bool {
    let mut directives = source.lines().filter_map(|line| line.trim_start().strip_prefix('#'));
    directives.any(|directive| directive.trim_start().starts_with("include"))
}

/// `settings` are all that decides the program beside its source. `compile` is told whether an entry would be kept.
pub(crate) fn load_or_compile(
    device: WorkerId,
    cache: Option<&DiskCache>,
    settings: &[&str],
    source: &str,
    load: impl FnOnce(&str, &[u8]) -> Option<Vec<Function>>,
    compile: impl FnOnce(bool) -> Result<(Vec<Function>, Option<Entry>), BuildError>,
) -> Result<Vec<Function>, BuildError> {
    let span = Span::new(|| tracing::info_span!("build", %device, cached = tracing::field::Empty)).entered();
    let (cache, key) =
        (cache.filter(|_| !includes_a_file(source)), [settings, &[source]].concat().join("\0"));
    let cached = cache.and_then(|cache| {
        let bytes = cache.get(key.as_bytes())?;
        let nul = bytes.iter().position(|&byte| byte == 0)?;
        load(str::from_utf8(&bytes[..nul]).ok()?, &bytes[nul + 1..])
    });
    span.record("cached", cached.is_some());
    if let Some(functions) = cached {
        return Ok(functions);
    }
    let (functions, entry) = compile(cache.is_some())?;
    if let Some((cache, (text, binary))) = cache.zip(entry) {
        cache.put(key.as_bytes(), &[text.as_bytes(), &[0], &binary].concat());
    }
    Ok(functions)
}
