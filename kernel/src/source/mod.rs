//! The text of a program, and what is put before it.

mod function;
mod helper;

use std::borrow::Cow;

use cerium_scheduler::{Error, ErrorKind, Result};

pub use function::RustFunction;
pub use helper::{Helper, RegisteredHelper};

const PRELUDE: &str = include_str!("prelude.cl");

/// OpenCL C text, with the macros and the [`Helper`]s that go before it.
///
/// A line `#pragma cerium use first, second` in the text names [registered](crate::opencl::register_helper) helpers.
#[derive(Clone, Debug)]
pub struct Source {
    text: Cow<'static, str>,
    defines: Vec<(&'static str, String)>,
    helpers: Vec<&'static Helper>,
    functions: Vec<(&'static str, RustFunction)>,
}

impl Source {
    /// Takes a literal, or a generated `String`. It is run unchecked, so it must hold no text from outside.
    pub fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self { text: text.into(), defines: Vec::new(), helpers: Vec::new(), functions: Vec::new() }
    }

    /// Defines a macro, for the text and its helpers. A later value replaces an earlier one.
    #[must_use]
    pub fn define(mut self, name: &'static str, value: impl Define) -> Self {
        self.defines.retain(|(defined, _)| *defined != name);
        self.defines.push((name, value.spell()));
        self
    }

    /// Puts a helper, and those that it uses, before the text.
    #[must_use]
    pub fn helper(mut self, helper: &'static Helper) -> Self {
        self.helpers.push(helper);
        self
    }

    /// Lets the text and its helpers call a function that is written in Rust, by this `name`. A later function
    /// replaces an earlier one. It takes and returns numbers or `bool`s, and must have no check that can fail.
    #[must_use]
    pub fn function(mut self, name: &'static str, function: RustFunction) -> Self {
        self.functions.retain(|(defined, _)| *defined != name);
        self.functions.push((name, function));
        self
    }

    /// All that the compiler gets, on any device: the prelude, the macros, the functions, the helpers and the text.
    ///
    /// # Errors
    /// A `#pragma cerium` line is wrong, two different helpers have one name, or a function is unfit.
    pub fn expand(&self) -> Result<String> {
        let invalid = |message: String| Error::new(ErrorKind::InvalidArgument, message);
        let mut named = self.helpers.clone();
        let mut body = String::new();
        // A byte-order mark is allowed only at the very start, which this no longer is.
        for (index, line) in self.text.trim_start_matches('\u{feff}').lines().enumerate() {
            match pragma(line) {
                Some(words) => {
                    let at_line = |cause| invalid(format!("source:{}: {cause}", index + 1));
                    named.extend(requested_helpers(&words).map_err(at_line)?);
                }
                None => body += line,
            }
            body.push('\n');
        }
        let helpers = helper::in_order(named).map_err(invalid)?;
        let mut all = format!("#line 1 \"prelude\"\n{PRELUDE}");
        // No macro of the text's may change a function.
        if !self.functions.is_empty() {
            all += &format!("#line 1 \"functions\"\n{}", function::print(&self.functions).map_err(invalid)?);
        }
        all.extend(self.defines.iter().map(|(name, value)| format!("#define {name} {value}\n")));
        all.extend(helpers.iter().map(|helper| section(helper, helper.declaration)));
        all.extend(helpers.iter().map(|helper| section(helper, helper.definition)));
        Ok(all + "#line 1 \"source\"\n" + &body)
    }
}

impl From<&'static str> for Source {
    fn from(text: &'static str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Source {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

/// The words after `#pragma cerium`, if the line is one.
fn pragma(line: &str) -> Option<Vec<&str>> {
    let directive = line.trim_start().strip_prefix('#')?;
    let code = directive.split("//").next()?.split("/*").next()?;
    let mut words = code.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    (words.next()? == "pragma" && words.next()? == "cerium").then(|| words.collect())
}

/// The helpers that the words of a pragma ask for.
fn requested_helpers(words: &[&str]) -> std::result::Result<Vec<&'static Helper>, String> {
    let names = match words {
        ["use", names @ ..] if !names.is_empty() => names,
        _ => return Err("expected `#pragma cerium use` and the names of helpers".into()),
    };
    let mut helpers = Vec::new();
    for name in names {
        helpers.extend(helper::registered(name)?);
    }
    Ok(helpers)
}

/// Part of a helper, under its own name in the compiler's log.
fn section(helper: &Helper, text: &str) -> String {
    let mut section = format!("#line 1 \"helper {}\"\n{text}\n", helper.name.escape_default());
    for (needed, feature) in [(helper.fp64, "CERIUM_FP64"), (helper.fp16, "CERIUM_FP16")] {
        if needed {
            section = format!("#ifdef {feature}\n{section}#endif\n");
        }
    }
    section
}

/// The value of a macro: a number, a `bool` (1 or 0), or a string that is part of the program.
pub trait Define: sealed::Spell {}

mod sealed {
    pub trait Spell {
        /// The value in OpenCL C.
        fn spell(&self) -> String;
    }
}

macro_rules! defines {
    ($($($type:ty),+ => |$value:ident| $spelling:expr;)*) => {$($(
        impl Define for $type {}

        impl sealed::Spell for $type {
            fn spell(&self) -> String {
                let $value = *self;
                $spelling
            }
        }
    )+)*};
}

defines! {
    u8, u16, u32, u64, usize, i8, i16, i32, i64, isize => |value| integer(value as i128);
    f32 => |value| float(value.into(), format!("{value:e}f"));
    f64 => |value| float(value, format!("{value:e}"));
    bool => |value| u8::from(value).to_string();
    &'static str => |value| value.replace('\n', " \\\n");
}

/// Bare digits wherever that is right, so that the macro can be pasted into a name.
fn integer(value: i128) -> String {
    match i64::try_from(value) {
        Ok(i64::MIN) => format!("({} - 1)", i64::MIN + 1),
        Ok(..0) => format!("({value})"),
        Ok(_) => value.to_string(),
        Err(_) => format!("{value}UL"),
    }
}

fn float(value: f64, literal: String) -> String {
    match value {
        f64::INFINITY => "INFINITY".into(),
        f64::NEG_INFINITY => "(-INFINITY)".into(),
        _ if value.is_nan() => "NAN".into(),
        _ => format!("({literal})"),
    }
}
