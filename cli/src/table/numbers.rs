//! Numbers as people and spreadsheets write them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use iso_currency::Currency;
use unicode_normalization::UnicodeNormalization;

/// A number's text, which has a value once its decimal mark is known.
pub struct Numeral<'a> {
    /// With their marks and exponent.
    digits: Cow<'a, str>,
    is_negative: bool,
    is_per_cent: bool,
}

impl<'a> Numeral<'a> {
    /// It may have a currency or a per cent sign, and a minus as typographers or accountants write it.
    pub fn new(text: &'a str) -> Option<Self> {
        if text.is_ascii() {
            return Self::of_plain(text);
        }
        let text: String = text.chars().filter_map(plain).collect();
        let Numeral { digits, is_negative, is_per_cent } = Numeral::of_plain(&text)?;
        Some(Self { digits: digits.into_owned().into(), is_negative, is_per_cent })
    }

    fn of_plain(text: &'a str) -> Option<Self> {
        let is_digit = |c: char| c.is_ascii_digit();
        let (mut start, mut end) = (text.find(is_digit)?, text.rfind(is_digit)? + 1);
        // The point of `$.50` is a decimal point, and that of `Rs.50` is not.
        let unmarked = text[..start].strip_suffix(['.', ',']);
        start -= usize::from(unmarked.is_some_and(|before| !before.ends_with(char::is_alphabetic)));
        let has_last_mark = text[end..].starts_with(['.', ',']);
        end += usize::from(has_last_mark);
        let (before, digits, after) = (&text[..start], &text[start..end], &text[end..]);
        // `12,-` is twelve and no cents.
        let after = if has_last_mark { after.trim_start_matches('-') } else { after };

        let is_sign = |c: char| "+-()".contains(c);
        let [signs_before, signs_after] =
            [before, after].map(|text| text.matches(is_sign).collect::<String>());
        let is_negative = match (&*signs_before, &*signs_after) {
            ("" | "+", "") => false,
            ("-", "") | ("", "-") | ("(", ")") => true,
            _ => return None,
        };
        let units = [before, after].map(|text| text.trim_matches(|c: char| is_sign(c) || c.is_whitespace()));
        let is_letter = |unit: &str| unit.len() == 1 && unit.starts_with(char::is_alphabetic);
        match units {
            ["", "" | "%"] => {}
            // `R 5` and `R5.50` are money, but `R5` may be a name, and `5 M` millions.
            [unit, ""] if is_letter(unit) && !before.ends_with(' ') && digits.chars().all(is_digit) => {
                return None;
            }
            ["", unit] if is_letter(unit) => return None,
            [unit, ""] | ["", unit] if is_currency(unit) => {}
            _ => return None,
        }
        Some(Self { digits: digits.into(), is_negative, is_per_cent: units[1] == "%" })
    }

    /// Its value with this decimal mark, if it has one. The digits before the mark may be grouped.
    pub fn value(&self, mark: char) -> Option<f64> {
        let exponential = self.digits.split_once(['e', 'E']);
        let (digits, exponent) = exponential.unwrap_or((&self.digits, "0"));
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
        let is_whole = are_digits(whole) || exponential.is_none() && is_grouped(whole);
        if !is_whole || !are_digits(fraction) {
            return None;
        }
        let exponent = exponent.parse::<i32>().ok()?.saturating_sub(if self.is_per_cent { 2 } else { 0 });
        let mut plain: String = whole.chars().filter(char::is_ascii_digit).collect();
        plain.extend([".", fraction, "e", &exponent.to_string()]);
        plain.parse().ok().map(|size: f64| if self.is_negative { -size } else { size })
    }
}

/// Full-width characters and no-break spaces become plain ones, and marks of direction go; 10² must not become 102.
pub fn plain(c: char) -> Option<char> {
    match c {
        '−' | '–' | '—' => Some('-'),
        '’' => Some('\''),
        '\u{200e}' | '\u{200f}' => None,
        '\u{a0}' | '\u{2009}' | '\u{202f}' | '\u{ff00}'..='\u{ff5e}' | '\u{ffe0}'..='\u{ffe6}' => {
            c.nfkc().next()
        }
        _ => Some(c),
    }
}

fn are_digits(text: &str) -> bool {
    text.bytes().all(|digit| digit.is_ascii_digit())
}

/// Whether it is digits in threes (or in India's twos and a three), with one kind of separator.
fn is_grouped(whole: &str) -> bool {
    let Some(separator) = whole.chars().find(|&c| ",.' ".contains(c)) else { return false };
    let groups: Vec<&str> = whole.split(separator).collect();
    let (first, middle, last) = (groups[0], &groups[1..groups.len() - 1], groups[groups.len() - 1]);
    let all_are = |len| middle.iter().all(|group| group.len() == len);
    groups.iter().all(|group| are_digits(group))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && (all_are(3) || separator == ',' && all_are(2))
}

/// Whether it is an ISO 4217 code or a currency's symbol. `M€` and `k$` are not, since they change the value.
fn is_currency(unit: &str) -> bool {
    const OTHERS: &str = "A$ Fr SFr Rs Kr TL lei RMB Euro 円 元 원 руб р грн";
    static UNITS: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let mut units: HashSet<String> = OTHERS.split(' ').map(Into::into).collect();
        // Unicode's block of currency symbols.
        units.extend(('\u{20a0}'..='\u{20c1}').map(String::from));
        for currency in (0..1000).filter_map(Currency::from_numeric) {
            let (code, symbol) = (currency.code(), currency.symbol().symbol);
            if let Some(sign) = symbol.chars().find(|&sign| "$£¥".contains(sign)) {
                units.extend(
                    [&code[..2], code]
                        .map(|name| [format!("{name}{sign}"), format!("{sign}{name}")])
                        .concat(),
                );
            }
            units.extend([code.into(), symbol.trim_end_matches('.').into()]);
        }
        units
    });
    UNITS.contains(unit.trim_end_matches('.'))
}
