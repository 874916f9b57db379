//! Reads a compiler's log.

/// Puts the places that `#line` gives into the log of a compiler that ignores it, as NVIDIA's does.
pub(super) fn relocate(log: &str, expanded: &str) -> String {
    let place = |line: usize| {
        let before: Vec<_> = expanded.lines().take(line.checked_sub(1)?).collect();
        before.iter().rev().enumerate().find_map(|(distance, text)| {
            let name = text.strip_prefix("#line 1 \"")?.strip_suffix('"')?;
            Some(format!("{name}:{}", distance + 1))
        })
    };
    let relocate = |message: &str| {
        let (line, rest) = message.strip_prefix("<kernel>:")?.split_once(':')?;
        Some(format!("{}:{rest}", place(line.parse().ok()?)?))
    };
    log.split_inclusive('\n').map(|message| relocate(message).unwrap_or_else(|| message.into())).collect()
}

/// Whether a compiler's log has an error at a place such as `source:12:`.
pub(super) fn blames_a_line(log: &str) -> bool {
    let has_place = |message: &str| message.split(':').skip(1).any(|part| part.parse::<u32>().is_ok());
    log.lines().any(|message| message.contains("error") && has_place(message))
}

#[cfg(test)]
mod tests {
    use cerium_kernel::opencl::{Helper, Source};

    use super::*;

    #[test]
    fn a_log_in_lines_of_the_whole_text_is_given_the_users_lines() {
        static HELPER: Helper = Helper::new("h", "", "\nwrong helper").fp64();
        let expanded = Source::new("\n\nwrong kernel").define("N", 1).helper(&HELPER).expand().unwrap();
        let [helper, kernel] = ["wrong helper", "wrong kernel"]
            .map(|text| 1 + expanded.lines().position(|line| line == text).unwrap());
        let log = format!("<kernel>:{helper}:1: error: a\n<kernel>:{kernel}:7: error: b\n ^");
        assert_eq!(relocate(&log, &expanded), "helper h:2:1: error: a\nsource:3:7: error: b\n ^");
    }
}
