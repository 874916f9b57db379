//! Progress on standard error: drawn only on a terminal, and cleared when dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Shows that work of unknown length goes on.
pub fn spinner(doing: &'static str) -> ProgressBar {
    show(ProgressBar::new_spinner().with_message(doing), "{spinner} {msg}, {elapsed}")
}

/// Counts bytes, out of `total` where that is known.
pub fn bytes(total: Option<u64>) -> ProgressBar {
    match total {
        Some(total) => show(ProgressBar::new(total), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
        None => show(ProgressBar::new_spinner(), "{spinner} {bytes}, {bytes_per_sec}"),
    }
}

/// Counts files.
pub fn files(total: usize) -> ProgressBar {
    show(ProgressBar::new(total as u64), "{wide_bar} {pos} of {len} files, {eta} left")
}

fn show(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates above are valid");
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}
