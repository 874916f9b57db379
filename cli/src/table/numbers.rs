//! Numbers as people and spreadsheets write them.

use cerium::formula::{Cell, CellError};
use unicode_normalization::UnicodeNormalization;

use super::Dialect;

/// How a file writes its numbers.
#[derive(Clone, Copy)]
pub struct Notation {
    decimal_comma: bool,
    /// Whether `1,234` is known to be a thousand and more, or to be one and a bit; likewise `1.234`.
    sure_of_comma: bool,
    sure_of_point: bool,
}

impl Notation {
    /// The decimal mark is never guessed. Some of the file's `cells` show whether to trust it where both marks
    /// would make a number.
    pub fn new(dialect: Dialect, delimiter: u8, cells: impl Iterator<Item = impl AsRef<str>>) -> Self {
        let Dialect { decimal_comma, decimal_point, .. } = dialect;
        let (mut has_points, mut has_commas) = (false, false);
        for cell in cells {
            let (point, comma) = (number(cell.as_ref(), '.'), number(cell.as_ref(), ','));
            has_points |= point.is_some() && comma.is_none();
            has_commas |= comma.is_some() && point.is_none();
        }
        let (only_points, only_commas) = (has_points && !has_commas, has_commas && !has_points);
        let points_are_likely = match delimiter {
            b',' => true,
            // Spreadsheets save with semicolons where the comma is the decimal mark.
            b';' => only_points,
            _ => !only_commas,
        };
        Self {
            decimal_comma,
            sure_of_comma: decimal_comma || decimal_point || only_points,
            sure_of_point: if decimal_comma { !only_points } else { decimal_point || points_are_likely },
        }
    }

    /// What a cell holds, or why that is not certain.
    pub fn read(self, text: &str) -> Result<Cell, &'static str> {
        let (mark, other) = if self.decimal_comma { (',', '.') } else { ('.', ',') };
        let is_simple = |byte: u8| matches!(byte, b'0'..=b'9' | b'-' | b'.' | b'e' | b'E');
        if (!self.decimal_comma && self.sure_of_point || !text.contains('.'))
            && text.bytes().all(is_simple)
            && let Ok(number) = text.parse()
        {
            return Ok(Cell::Number(number));
        }
        let text = text.trim();
        let sure = if text.contains(',') { self.sure_of_comma } else { self.sure_of_point };
        let ours = number(text, mark);
        let theirs = if ours.is_some() && sure { None } else { number(text, other) };
        match (ours, theirs) {
            (Some(ours), Some(theirs)) if ours != theirs && self.decimal_comma => {
                Err("may have a decimal point, as other cells do; if so, leave out --decimal-comma")
            }
            (Some(ours), Some(theirs)) if ours != theirs => Err(
                "can be read in two ways: if this file has decimal commas, use --decimal-comma; if not, use \
                 --decimal-point",
            ),
            (Some(number), _) => Ok(Cell::Number(number)),
            (None, Some(_)) if self.decimal_comma => Err("has a decimal point; leave out --decimal-comma"),
            (None, Some(_)) => Err("is a number only if the decimal mark is a comma; use --decimal-comma"),
            _ if text.is_empty() => Ok(Cell::Empty),
            _ if text.eq_ignore_ascii_case("true") => Ok(Cell::Number(1.0)),
            _ if text.eq_ignore_ascii_case("false") => Ok(Cell::Number(0.0)),
            _ => Ok(error(text).map_or(Cell::Text, Cell::Error)),
        }
    }

    /// Appends a result, in the fewest digits that read back exactly.
    pub fn write(self, result: f64, delimiter: u8, out: &mut Vec<u8>) {
        let start = out.len();
        match Cell::from(result) {
            Cell::Error(error) => out.extend(error.to_string().bytes()),
            // Adding zero drops the sign of a negative zero.
            _ => out.extend(ryu::Buffer::new().format(result + 0.0).trim_end_matches(".0").bytes()),
        }
        if self.decimal_comma {
            out[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|point| *point = b',');
        }
        if out[start..].contains(&delimiter) {
            out.insert(start, b'"');
            out.push(b'"');
        }
    }
}

/// Errors that formulas here do not know, such as `#SPILL!` or `#WERT!`, become `#VALUE!`: a range would skip text.
fn error(text: &str) -> Option<CellError> {
    let name = text.strip_prefix('#').and_then(|rest| rest.strip_suffix(['!', '?']));
    let is_other = name
        .is_some_and(|name| name.contains(char::is_uppercase) && !name.contains(char::is_lowercase))
        || text == "#GETTING_DATA"
        || text.strip_prefix("Err:").is_some_and(|code| code.parse::<u16>().is_ok());
    CellError::from_text(text).or(is_other.then_some(CellError::Value))
}

/// The value of `text` with this decimal mark. It may have grouped digits, a currency or per cent sign, and a minus
/// as typographers or accountants write it.
pub fn number(text: &str, mark: char) -> Option<f64> {
    if !text.is_ascii() {
        // Full-width digits and no-break spaces become plain ones; 10² must not become 102.
        let plain = |c: char| match c {
            '−' | '–' => '-',
            '€' | '£' | '¥' => '$',
            '’' => '\'',
            '\u{a0}' | '\u{2009}' | '\u{202f}' | '\u{ff00}'..='\u{ff5e}' => c.nfkc().next().unwrap_or(c),
            _ => c,
        };
        let text: String = text.chars().map(plain).collect();
        return text.is_ascii().then(|| number(&text, mark))?;
    }
    let (negative, text) = match text.trim().as_bytes() {
        [b'(', .., b')'] => (true, text.trim().get(1..text.trim().len() - 1)?),
        _ => unsigned(text),
    };
    let text = text.trim();
    let (negative, text) = match text.strip_prefix('$').or(text.strip_suffix('$')) {
        Some(amount) if !negative => unsigned(amount),
        amount => (negative, amount.unwrap_or(text)),
    };
    let (text, shift) = text.strip_suffix('%').map_or((text, 0), |text| (text, -2));
    let (digits, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    if !is_grouped(whole) || !fraction.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let exponent = exponent.parse::<i32>().ok()?.saturating_add(shift);
    let mut plain: String = whole.chars().filter(char::is_ascii_digit).collect();
    plain.extend([".", fraction, "e", &exponent.to_string()]);
    plain.parse().ok().map(|size: f64| if negative { -size } else { size })
}

fn unsigned(text: &str) -> (bool, &str) {
    let text = text.trim();
    match text.strip_prefix('-').or(text.strip_suffix('-')) {
        Some(size) => (true, size),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// Whether it is bare digits, or digits in threes (or in India's twos and a three) with one kind of separator.
fn is_grouped(whole: &str) -> bool {
    let Some(separator) = whole.chars().find(|c| !c.is_ascii_digit()) else { return true };
    let groups: Vec<&str> = whole.split(separator).collect();
    let (first, middle, last) = (groups[0], &groups[1..groups.len() - 1], groups[groups.len() - 1]);
    let all_are = |len| middle.iter().all(|group| group.len() == len);
    ",.' ".contains(separator)
        && groups.iter().all(|group| group.bytes().all(|digit| digit.is_ascii_digit()))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && (all_are(3) || separator == ',' && all_are(2))
}
