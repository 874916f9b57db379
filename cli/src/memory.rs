//! Makes a lack of memory an error that names the file, wherever it happens. Rust would abort.
//! It also asks for huge pages.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Mutex;

#[global_allocator]
static ALLOCATOR: Reporting = Reporting;

static FILES: Mutex<String> = Mutex::new(String::new());

/// Sets the files that the error names, and how many more are waiting.
pub fn name_files<'a>(paths: impl IntoIterator<Item = &'a Path>, waiting: usize) {
    let names = Vec::from_iter(paths.into_iter().map(Path::to_string_lossy)).join(" and ");
    let names = if waiting == 0 { names } else { format!("{names} ({waiting} more were not begun)") };
    // Nothing is allocated under the lock, which a failed allocation takes.
    let names = if names.is_empty() { names } else { format!(" for {names}") };
    if let Ok(mut files) = FILES.lock() {
        *files = names;
    }
}

/// About the most bytes, up to `wanted`, that the system grants at once. Nothing else should be allocating.
pub fn room(wanted: usize) -> usize {
    let is_granted = |&bytes: &usize| {
        Layout::array::<u8>(bytes).is_ok_and(|layout| {
            // SAFETY: the size is not zero. Without `black_box`, the compiler assumes that an unused allocation succeeds.
            let memory = std::hint::black_box(unsafe { System.alloc(layout) });
            // SAFETY: it has just come from there.
            NonNull::new(memory).map(|memory| unsafe { System.dealloc(memory.as_ptr(), layout) }).is_some()
        })
    };
    let sizes = std::iter::successors(Some(wanted), |bytes| Some(bytes / 8 * 7));
    sizes.take_while(|&bytes| bytes > 0).find(is_granted).unwrap_or(0)
}

struct Reporting;

// SAFETY: every call goes to the system's allocator unchanged, and none unwinds.
unsafe impl GlobalAlloc for Reporting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` asks for.
        or_exit(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        or_exit(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`, and `old` came from `System`.
        or_exit(unsafe { System.realloc(old, layout, size) }, size)
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: as in `realloc`.
        unsafe { System.dealloc(old, layout) }
    }
}

#[inline]
fn or_exit(memory: *mut u8, bytes: usize) -> *mut u8 {
    if memory.is_null() {
        exit(bytes)
    }
    #[cfg(target_os = "linux")]
    prefer_huge_pages(memory, bytes);
    memory
}

/// Touching a photograph's planes for the first time takes longer than filtering them, if their pages are small.
#[cfg(target_os = "linux")]
#[inline]
fn prefer_huge_pages(memory: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes >= 4 * HUGE_PAGE {
        let skipped = memory.align_offset(HUGE_PAGE);
        // SAFETY: the range lies in the allocation, and the advice changes none of its bytes. A refusal does no harm.
        unsafe {
            libc::madvise(
                memory.add(skipped).cast(),
                (bytes - skipped) / HUGE_PAGE * HUGE_PAGE,
                libc::MADV_HUGEPAGE,
            )
        };
    }
}

/// Allocates nothing. An output replaces its old file only once it is whole, so no file is left damaged.
#[cold]
fn exit(bytes: usize) -> ! {
    // The lock is kept, so that only one thread reports.
    let mut errors = io::stderr().lock();
    let files = FILES.lock();
    let files = files.as_deref().map_or("", String::as_str);
    let _ = writeln!(errors, "cerium: there is not enough memory{files}: {bytes} more bytes were refused");
    // SAFETY: it only ends the process. Unlike `exit`, it runs no driver's handlers, which could allocate.
    unsafe { libc::_exit(1) }
}
