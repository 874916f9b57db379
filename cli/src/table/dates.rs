//! Dates and times as numbers of days, counted as spreadsheets count them.

use jiff::civil::{Date, Time, date};
use jiff::fmt::strtime::{self, BrokenDownTime};

const DAY_ZERO: Date = date(1899, 12, 30);
const SECONDS_IN_DAY: f64 = 86_400.0;

/// Forms that mean the same everywhere. Those with a four-digit year come before their two-digit twins.
const CERTAIN: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %b %Y",
    "%d %b %y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
];
/// `24-01-31` is in neither, since its year could be at either end.
const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y"];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y", "%m/%d/%y", "%m.%d.%y"];
const CLOCKS: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%I %p"];

/// The value of a date, a time or both: if the day comes first, and if the month does.
pub fn days(text: &str) -> [Option<f64>; 2] {
    // With an offset, `08:00-10` would be a time, and it is more likely two.
    let time = || duration(text).or_else(|| clock(text).filter(|_| !text.contains('-')));
    match moment(CERTAIN, text).or_else(|| Some(time()? / SECONDS_IN_DAY)) {
        Some(days) => [Some(days); 2],
        None => [DAY_FIRST, MONTH_FIRST].map(|forms| moment(forms, text)),
    }
}

fn moment(forms: &[&str], text: &str) -> Option<f64> {
    forms.iter().find_map(|form| {
        let (mut fields, length) = BrokenDownTime::parse_prefix(form, text).ok()?;
        match fields.year()? {
            // `%Y` takes fewer than four digits too.
            ..1000 => return None,
            // `%y` takes one digit too, as in `1.2.3`.
            _ if form.contains("%y") && !text.as_bytes()[length - 2].is_ascii_digit() => return None,
            // To a spreadsheet, two digits are a year from 1930 to 2029.
            year @ 2030.. if form.contains("%y") => fields.set_year(Some(year - 100)).ok()?,
            _ => {}
        }
        let seconds = match text.get(length..)? {
            "" => 0.0,
            rest => clock(rest.strip_prefix(['T', ' ', ','])?.trim_start())?,
        };
        Some(
            fields.to_date().ok()?.duration_since(DAY_ZERO).as_secs_f64() / SECONDS_IN_DAY
                + seconds / SECONDS_IN_DAY,
        )
    })
}

/// The seconds since midnight, in UTC if the time has an offset.
fn clock(text: &str) -> Option<f64> {
    CLOCKS.iter().find_map(|form| {
        let (fields, length) = BrokenDownTime::parse_prefix(form, text).ok()?;
        let offset = match text.get(length..)?.trim_start() {
            "" | "Z" | "UTC" | "GMT" => 0,
            rest => {
                ["%:::z", "%z"].iter().find_map(|form| strtime::parse(form, rest).ok())?.offset()?.seconds()
            }
        };
        Some(fields.to_time().ok()?.duration_since(Time::midnight()).as_secs_f64() - f64::from(offset))
    })
}

/// The seconds in `37:30` or `-0:15`, whose hours no clock shows.
fn duration(text: &str) -> Option<f64> {
    let (sign, text) = text.strip_prefix('-').map_or((1.0, text), |size| (-1.0, size));
    let (hours, rest) = text.split_once(':')?;
    let hours = f64::from(hours.parse::<u32>().ok()?);
    let fields = ["%M:%S%.f", "%M"].iter().find_map(|form| strtime::parse(form, rest).ok())?;
    let seconds =
        f64::from(fields.second().unwrap_or(0)) + f64::from(fields.subsec_nanosecond().unwrap_or(0)) / 1e9;
    Some(sign * (3600.0 * hours + 60.0 * f64::from(fields.minute()?) + seconds))
}
