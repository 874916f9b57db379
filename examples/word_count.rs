//! Counts lines, words and bytes, as `wc` does: `word_count [FILE [THREADS]]`.
//!
//! An I/O worker reads blocks while the CPU workers count earlier ones. A word is a run of bytes that
//! are not ASCII white space. With no file, it counts a text whose counts it knows.

use std::fs::File;
use std::io::Read;

use cerium::stream::{self, Stream};
use cerium::{BoxError, Out, Scheduler};

const BLOCK: usize = 1 << 20;

#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Tally {
    lines: u64,
    words: u64,
    bytes: u64,
    // 1 or 0. They tell when a word straddles two blocks, and so was counted twice.
    starts_in_word: u64,
    ends_in_word: u64,
}

fn in_word(byte: u8) -> bool {
    (byte != b' ') & !(b'\t'..=b'\r').contains(&byte)
}

#[cerium::task(check(!text.is_empty() && tally.len() == 1, "it takes some text and one tally"))]
fn count(text: &[u8], mut tally: Out<Tally>) {
    let starts_in_word = u64::from(in_word(text[0]));
    let (mut lines, mut words) = (u64::from(text[0] == b'\n'), starts_in_word);
    // Sums of so few fit a byte, which lets the compiler count a whole vector at a time.
    for (before, bytes) in text.chunks(192).zip(text[1..].chunks(192)) {
        let starts = before.iter().zip(bytes).map(|(&before, &byte)| !in_word(before) & in_word(byte));
        words += u64::from(starts.map(u8::from).sum::<u8>());
        lines += u64::from(bytes.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>());
    }
    let ends_in_word = u64::from(in_word(text[text.len() - 1]));
    tally[0] = Tally { lines, words, bytes: text.len() as u64, starts_in_word, ends_in_word };
}

fn count_all(scheduler: &Scheduler, text: impl Read + Send) -> cerium::Result<[u64; 3]> {
    let mut total = Tally::default();
    Stream::new(BLOCK).output_len(1).run(
        scheduler,
        stream::reader::<u8>(text),
        |block, tally| Ok(scheduler.spawn(count(block, tally)).map(|_| 1)?),
        |tally: &[Tally]| {
            total.lines += tally[0].lines;
            total.words += tally[0].words - (total.ends_in_word & tally[0].starts_in_word);
            total.bytes += tally[0].bytes;
            total.ends_in_word = tally[0].ends_in_word;
            Ok(())
        },
    )?;
    println!("{} {} {}", total.lines, total.words, total.bytes);
    Ok([total.lines, total.words, total.bytes])
}

fn main() -> Result<(), BoxError> {
    let scheduler = match std::env::args_os().nth(2) {
        Some(threads) => {
            let threads = threads.to_string_lossy().parse().map_err(|_| "THREADS must be a number")?;
            cerium::builder().threads(threads).start()?
        }
        None => cerium::start()?,
    };
    if let Some(path) = std::env::args_os().nth(1) {
        let file = File::open(&path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
        count_all(&scheduler, file)?;
    } else {
        // The line's length is odd, so blocks end at every place in it: inside words, before and after.
        const LINE: &str = "to be,\tor  not\r\n ";
        let text = LINE.repeat(BLOCK + 1);
        let expected = [1, 4, LINE.len()].map(|each| (each * (BLOCK + 1)) as u64);
        assert_eq!(count_all(&scheduler, text.as_bytes())?, expected);
    }
    Ok(())
}
